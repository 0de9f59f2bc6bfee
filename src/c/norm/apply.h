// The second pass of a norm, over one unit.
#pragma once

#include "fold/fold.h"
#include "norm/kernels/backlog.h"
#include "norm/premultiply.h"

enum { PN_MAX_PATTERN = 2048, PN_MOST_INNER_LOOPS = 12 };

// A kernel row is a stretch of the loop `along`, each turn of which covers the `inner` loops.
// If the coefficients vary within a row in any way but one weight per element, they are written
// out as a *pattern*, once for as many rows as share it.
typedef struct {
    const pn_norm_args *args;
    pn_nest outer; // every loop of a unit, with `rows` and `along` as the last two
    struct {
        int rank;
        pn_dim dims[PN_MOST_INNER_LOOPS];
    } inner;
    int result_loop, cut_loop; // in `outer`, or -1: the kept loop, and the one that threads share
    int64_t inner_turns;
    pn_dim element; // the strides within a kernel row
    bool patterned, params_in_pattern;
    int64_t piece;       // turns of `along` in one pattern
    int64_t joined_rows; // if not 0, the loop outside `rows` joins it, up to this many rows a call
    bool is_dense;       // x and y both are, along a kernel row
    int byte_step;       // as in pn_affine_tile, if the kernel can convert x itself where it has no
                         // scales
    bool premultiplies;  // where a unit's factors allow it, given these:
    pn_param_range params;
    int64_t prefetch;
    bool uncached;
    bool defers; // a unit is one tile, and is written while the next is folded
} pn_apply_plan;

PN_INLINE bool pn_is_uniform(const pn_dim *dim) {
    return !dim->step[PN_RESULT] && !dim->step[PN_PARAM];
}

void pn_plan_apply(pn_apply_plan *plan, const pn_norm_args *args, const pn_fold_plan *fold);
int64_t pn_apply_scratch_bytes(const pn_apply_plan *plan);

// Writes shares [begin, end) of a unit's `shares`. `stats` has one entry per result. If the plan
// defers, a whole unit may be left in the backlog, which reads `stats` and the scratch.
void pn_apply(const pn_apply_plan *plan, const pn_fold_unit *unit, const pn_coefficients *stats,
              int64_t begin, int64_t end, int64_t shares, pn_backlog *backlog, void *scratch);
