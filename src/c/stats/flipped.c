#include "stats/flipped.h"

#include "core/schedule.h"
#include "fold/kernels/copy.h"

enum { LONGEST_GROUP = 32 }; // longer loops fill the vectors by themselves

bool pn_join_flipped(pn_joined *joined, const pn_nest *nest) {
    if (nest->rank < 2) return false;
    const pn_dim *inner = &nest->dims[nest->rank - 1], *outer = inner - 1;
    int64_t group = inner->size, step = inner->step[PN_RESULT];
    if (group > LONGEST_GROUP || llabs(step) != 1 || outer->step[PN_RESULT] != -group * step ||
        outer->step[PN_X] != group * inner->step[PN_X] ||
        outer->step[PN_MASK] != group * inner->step[PN_MASK])
        return false;
    pn_note_schedule("stats: reversed groups");
    pn_dim both = *inner;
    both.size *= outer->size, both.step[PN_RESULT] = -step;
    joined->nest.rank = 0, joined->group = group, joined->shift = (group - 1) * step;
    for (int d = 0; d < nest->rank - 2; d++) pn_append(&joined->nest, nest->dims[d]);
    pn_append_merged(&joined->nest, both);
    return true;
}

void pn_reverse_groups(const pn_finish_args *finish, const pn_fold_plan *p, const pn_unit *unit) {
    int64_t group = p->args.result_group, size = pn_size(finish->result_dtype);
    if (!group) return;
    int64_t lowest = unit->at.offset[PN_RESULT];
    if (p->result_loop.step[PN_RESULT] < 0) lowest -= unit->results - 1;
    char *arrays[] = {finish->result, (char *)finish->std, finish->maximum};
    for (int i = 0; i < 3; i++)
        if (arrays[i])
            PN_KERNEL(pn_reverse_each)(arrays[i] + lowest * size, (int)size, group,
                                       unit->results / group);
}
