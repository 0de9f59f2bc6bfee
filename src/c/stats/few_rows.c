#include "stats/few_rows.h"

#include <stdatomic.h>

#include "core/schedule.h"
#include "move/kernels/copy.h"
#include "platform/parallel.h"
#include "stats/flipped.h"

enum { PIECE_BYTES = 4096 }; // of results that are computed together and then spread out

typedef struct {
    const pn_finish_args *finish;
    const pn_fold_plan *plan;
    atomic_bool is_spoiled;
} job;

static bool fits(const pn_finish_args *finish, const pn_fold_plan *p) {
    return (finish->op == PN_SUM || finish->op == PN_MEAN) && pn_is_float(p->summed) &&
           finish->result_dtype == p->summed && p->across && p->is_one_block &&
           p->steps.size <= p->band && p->copies * p->run == 1 && !p->stage_x && !p->counted;
}

static void sum_units(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    job *j = context;
    const pn_fold_plan *p = j->plan;
    pn_few_rows_kernel *sum = PN_LIGHT_KERNEL(pn_sum_few_rows, pn_sum_precision(p->summed));
    int size = pn_size(p->summed), divisor = j->finish->op == PN_MEAN ? (int)p->steps.size : 1;
    int64_t step = p->result_loop.step[PN_RESULT];
    _Alignas(64) char dense[PIECE_BYTES];
    int64_t piece = step == 1 ? p->tile : PIECE_BYTES / size;
    for (int64_t index = begin; index < end && !j->is_spoiled; index++) {
        pn_fold_unit unit = pn_unit_at(p, index);
        for (int64_t done = 0; done < unit.results; done += piece) {
            pn_tile tile = {.x = p->args.x + unit.at.offset[PN_X] + done * size,
                            .rows = p->steps.size,
                            .width = pn_min(piece, unit.results - done),
                            .x_stride = p->steps.step[PN_X],
                            .dtype = p->summed,
                            .swapped = p->args.swapped};
            char *results =
                (char *)j->finish->result + (unit.at.offset[PN_RESULT] + done * step) * size;
            if (!sum(&tile, divisor, step == 1 ? results : dense)) j->is_spoiled = true;
            if (step != 1) PN_KERNEL(pn_copy)(results, step * size, dense, size, size, tile.width);
        }
        pn_reverse_groups(j->finish, p, &unit);
    }
}

bool pn_try_few_rows(const pn_finish_args *finish, const pn_fold_plan *p) {
    if (!fits(finish, p)) return false;
    pn_note_schedule("stats: few rows");
    job j = {finish, p, false};
    int64_t elements = pn_turns(p->args.nest);
    int64_t work = elements * pn_size(p->summed) + 8 * (elements / p->steps.size);
    pn_parallel_balanced(p->units, pn_threads_for(p->units, work), work, sum_units, &j);
    return !j.is_spoiled;
}
