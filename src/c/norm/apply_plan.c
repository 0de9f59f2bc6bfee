#include "core/schedule.h"
#include "norm/apply.h"
#include "norm/stores.h"

enum {
    MIN_ROW = 16,         // shorter rows are joined, if they follow each other
    MIN_STRIDED_ROW = 8,  // and otherwise a longer loop takes their place
    MIN_REUSED_ROW = 256, // where a pattern is needed anyway, or serves many rows, rows this short
                          // are joined too
};

static const pn_operands in_x_and_y = PN_IN(PN_X) | PN_IN(PN_Y);

// Of the kept loop that units cut up.
static int64_t results_per_turn(const pn_fold_plan *fold) { return pn_max(fold->inner_results, 1); }

// A unit's loops by falling |y|. `result` becomes the step through the unit's coefficients.
static void collect_loops(pn_nest *loops, const pn_norm_args *args, const pn_fold_plan *fold) {
    loops->rank = 0;
    for (int d = 0; d < args->nest->rank; d++) {
        pn_dim dim = args->nest->dims[d];
        if (dim.step[PN_RESULT] && !fold->inner_results &&
            (dim.step[PN_RESULT] != fold->result_loop.step[PN_RESULT] || fold->tile == 1))
            continue;
        if (dim.step[PN_RESULT]) dim.step[PN_RESULT] /= fold->result_loop.step[PN_RESULT];
        if (dim.step[PN_RESULT] == results_per_turn(fold))
            dim.size = fold->tile / dim.step[PN_RESULT];
        if (!args->weight && !args->bias) dim.step[PN_PARAM] = 0;
        int at = loops->rank++;
        for (; at > 0 && llabs(loops->dims[at - 1].step[PN_Y]) < llabs(dim.step[PN_Y]); at--)
            loops->dims[at] = loops->dims[at - 1];
        loops->dims[at] = dim;
    }
    int rank = loops->rank;
    loops->rank = 0;
    for (int d = 0; d < rank; d++) {
        if (loops->dims[d].step[PN_RESULT])
            pn_append(loops, loops->dims[d]);
        else
            pn_append_merged_in(loops, loops->dims[d],
                                in_x_and_y | PN_IN(PN_RESULT) | PN_IN(PN_PARAM));
    }
}

// Moves short inner loops into the pattern, and returns the loop outside them.
static pn_dim join_rows(pn_apply_plan *p, const pn_fold_plan *fold) {
    pn_nest *loops = &p->outer;
    pn_dim along = p->element = pn_remove(loops, loops->rank - 1);
    while (loops->rank && p->inner.rank < PN_MOST_INNER_LOOPS) {
        pn_dim next = loops->dims[loops->rank - 1];
        int64_t width = p->inner_turns * along.size;
        bool joins_more = p->inner.rank || pn_is_uniform(&next) ||
                          (loops->rank > 1 && pn_is_uniform(&loops->dims[loops->rank - 2]));
        bool is_cut = along.step[PN_RESULT] == results_per_turn(fold) && fold->tiles > 1;
        if (is_cut || !pn_continues(&next, &p->element, width, in_x_and_y) ||
            width >= (joins_more ? MIN_REUSED_ROW : MIN_ROW / 2))
            break;
        for (int d = p->inner.rank++; d > 0; d--) p->inner.dims[d] = p->inner.dims[d - 1];
        p->inner.dims[0] = along, p->inner_turns = width;
        along = pn_remove(loops, loops->rank - 1);
    }
    int longest = pn_longest(loops);
    if (p->inner_turns * along.size >= MIN_STRIDED_ROW || longest < 0 ||
        loops->dims[longest].size < MIN_ROW)
        return along;
    pn_dim strided = p->element = pn_remove(loops, longest);
    pn_append(loops, along);
    for (int d = 0; d < p->inner.rank; d++) pn_append(loops, p->inner.dims[d]);
    p->inner.rank = 0, p->inner_turns = 1;
    return strided;
}

static void choose_pattern(pn_apply_plan *p, pn_dim along) {
    p->patterned = p->inner.rank || along.step[PN_RESULT] || along.step[PN_PARAM] > 1;
    p->params_in_pattern = along.step[PN_PARAM];
    for (int d = 0; d < p->inner.rank; d++)
        p->params_in_pattern |= p->inner.dims[d].step[PN_PARAM] != 0;
    p->piece = pn_min(along.size, PN_MAX_PATTERN / p->inner_turns);
    if (!p->patterned || !pn_is_uniform(&along)) return;
    // Repeat the inner loops until they fill whole cache lines, and enough of them.
    int64_t piece = 1;
    while (2 * piece <= p->piece &&
           (piece * p->inner_turns % 16 || piece * p->inner_turns < MIN_REUSED_ROW))
        piece *= 2;
    p->piece = piece;
}

// One kernel call covers the next loop out too, unless the pattern changes along it.
static pn_dim take_rows(pn_apply_plan *p, const pn_fold_plan *fold, pn_dim along) {
    if (!p->outer.rank) return pn_single_turn;
    pn_dim next = p->outer.dims[p->outer.rank - 1];
    bool changes = p->patterned ? pn_is_uniform(&along) || next.step[PN_RESULT] ||
                                      (next.step[PN_PARAM] && p->params_in_pattern)
                                : next.step[PN_PARAM] && along.step[PN_PARAM];
    // Small samples are in cache together, so one group of each can be the rows instead.
    if (changes && !p->patterned && fold->inner_results && p->outer.rank == 2 &&
        !p->outer.dims[0].step[PN_PARAM])
        return pn_remove(&p->outer, 0);
    return changes ? pn_single_turn : pn_remove(&p->outer, p->outer.rank - 1);
}

// A group of small planes is too little for a kernel call, so the groups' loop joins the channels'.
static int64_t choose_joined_rows(const pn_apply_plan *p) {
    if (p->patterned || p->outer.rank < 3) return 0;
    const pn_dim *groups = &p->outer.dims[p->outer.rank - 3], *rows = groups + 1, *along = rows + 1;
    if (along->step[PN_PARAM] || rows->size > PN_MAX_PATTERN ||
        !pn_continues(groups, rows, rows->size, in_x_and_y))
        return 0;
    pn_note_schedule("apply: joined rows");
    return pn_min(groups->size * rows->size, PN_MAX_PATTERN);
}

static void find_special_loops(pn_apply_plan *p, const pn_fold_plan *fold) {
    p->result_loop = -1, p->cut_loop = pn_longest(&p->outer);
    for (int d = p->outer.rank - 1; d >= 0; d--) {
        if (p->outer.dims[d].step[PN_RESULT] == results_per_turn(fold)) p->result_loop = d;
        if (p->outer.dims[d].size >= 4 * fold->chunks) p->cut_loop = d;
    }
}

// The kernel takes dense bytes, and one channel of RGB or RGBA pixels.
static int choose_byte_step(const pn_apply_plan *p) {
    const pn_norm_args *args = p->args;
    if (args->x_dtype != PN_U8 || args->y_dtype != PN_F32 || args->weight || args->bias ||
        args->activation != PN_IDENTITY)
        return 0;
    int64_t step = p->element.step[PN_X];
    bool is_spaced =
        (step == 3 || step == 4) && !p->patterned && p->element.step[PN_Y] == pn_size(PN_F32);
    if (is_spaced) pn_note_schedule("apply: one channel of pixels");
    return is_spaced ? (int)step : 1;
}

// A bias alone is safe to take in: adding an offset to it cannot overflow.
static void measure_params(pn_apply_plan *p, pn_dim along) {
    const pn_norm_args *args = p->args;
    p->premultiplies =
        args->weight && (p->patterned ? p->params_in_pattern : !along.step[PN_PARAM]);
    if (p->premultiplies) p->params = pn_measure_params(args);
}

static int64_t row_bytes(const pn_apply_plan *p) {
    int64_t turns = p->patterned ? p->piece : p->outer.dims[p->outer.rank - 1].size;
    return turns * p->inner_turns * pn_size(p->args->y_dtype);
}

// The distance from x of what the kernel should fetch as it goes, or 0.
static int64_t choose_prefetch(const pn_apply_plan *p, const pn_fold_plan *fold, int64_t bytes) {
    if (bytes < PN_BEYOND_L2_BYTES / 2) return 0;
    int64_t next_unit = fold->tiles > 1   ? fold->tile * fold->result_loop.step[PN_X]
                        : fold->kept.rank ? fold->kept.dims[fold->kept.rank - 1].step[PN_X]
                                          : 0;
    int64_t unit_bytes = fold->args.kind == PN_FOLD_NOTHING ? INT64_MAX : bytes / fold->units;
    // While a unit is written from cache, the next is fetched, so that reads and writes overlap.
    if (pn_is_from_memory(bytes)) return unit_bytes <= 4 << 20 ? next_unit : PN_NEAR_PREFETCH / 2;
    // An activation leaves time for that even from the last cache.
    if (pn_is_costly(p->args->activation))
        return unit_bytes <= 2 * PN_REVISITED_TILE_BYTES ? next_unit : PN_NEAR_PREFETCH;
    return 0;
}

// Only where the norm waits for data, and not for arithmetic, is there anything to overlap.
static bool should_defer(const pn_apply_plan *p, const pn_fold_plan *fold, int64_t bytes) {
    const pn_norm_args *args = p->args;
    const pn_dim *loops = p->outer.dims, *along = &loops[p->outer.rank - 1];
    if (!PN_OVERLAPS_PASSES || bytes < PN_BEYOND_L2_BYTES || fold->units < 2) return false;
    bool is_one_tile = p->joined_rows
                           ? p->outer.rank == 3 && p->joined_rows == loops[0].size * loops[1].size
                           : p->outer.rank == 2 && !p->patterned;
    bool sums_plainly = fold->summed == PN_F32 && !fold->across && !fold->stage_x && !fold->counted;
    bool writes_plainly = args->y_dtype == PN_F32 && args->activation == PN_IDENTITY &&
                          p->is_dense && args->x != args->y &&
                          (!p->uncached || pn_has_aligned_rows(args, row_bytes(p)));
    return is_one_tile && sums_plainly && writes_plainly && pn_backlog_suits_params(args, along);
}

void pn_plan_apply(pn_apply_plan *p, const pn_norm_args *args, const pn_fold_plan *fold) {
    p->args = args, p->inner.rank = 0, p->inner_turns = 1;
    collect_loops(&p->outer, args, fold);
    pn_dim along = join_rows(p, fold);
    choose_pattern(p, along);
    pn_append(&p->outer, take_rows(p, fold, along));
    pn_append(&p->outer, along);
    find_special_loops(p, fold);
    p->joined_rows = choose_joined_rows(p);

    int size = pn_size(args->y_dtype);
    p->byte_step = choose_byte_step(p);
    measure_params(p, along);
    p->is_dense = !args->x_is_swapped && p->element.step[PN_X] == pn_size(args->x_dtype) &&
                  p->element.step[PN_Y] == size;
    int64_t bytes = pn_turns(args->nest) * size;
    p->uncached = pn_should_bypass_cache(args, row_bytes(p));
    p->prefetch = choose_prefetch(p, fold, bytes);
    p->defers = should_defer(p, fold, bytes);
    if (p->defers) pn_note_schedule("apply: beside the next sums");
}
