// Writing one unit while the next is summed.
//
// A core can read memory and write it at once, but each pass of a norm does only one of the two. So
// the second pass is put off, and done inside the loop of the next unit's first. The arithmetic is
// that of the two kernels apart, and so are the bits.
#pragma once

#include "fold/kernels/fold.h"
#include "norm/kernels/affine.h"

enum { PN_MIN_BACKLOG_WIDTH = 32 };

// What is left of a tile. All zeros is an empty backlog.
typedef struct {
    pn_affine_tile rows; // those that are not yet whole
    int64_t column;      // how much of the first has been written
} pn_backlog;

// Of a dense float32 tile that does not overlap its x, and that if uncached has aligned rows.
PN_INLINE bool pn_can_defer(const pn_affine_tile *t) {
    bool has_column_params = t->params_by_column && (t->weight || t->bias);
    return t->activation == PN_IDENTITY && t->width >= PN_MIN_BACKLOG_WIDTH && !t->stats.scale &&
           !t->stats_by_column && (has_column_params ? !!t->weight : t->may_premultiply);
}

// Weights and biases that vary along a row must stay in L1 beside two units' streams.
PN_INLINE bool pn_backlog_suits_params(const pn_norm_args *args, const pn_dim *along) {
    return along->step[PN_PARAM] * along->size * (args->bias ? 2 : 1) * sizeof(float) <= 16 << 10;
}

PN_INLINE void pn_drop_rows(pn_affine_tile *t, int64_t rows) {
    int64_t params = t->params_by_column ? 0 : rows * t->params_step;
    t->x += rows * t->x_stride, t->y += rows * t->y_stride, t->rows -= rows;
    t->stats = pn_skip_coefficients(t->stats, rows * t->stats_step, PN_F32);
    t->weight = pn_skip_reals(t->weight, params, PN_F32);
    t->bias = pn_skip_reals(t->bias, params, PN_F32);
}

// Writes all that is left.
static inline void pn_finish_backlog(pn_backlog *b) {
    if (b->column) {
        pn_affine_tile end = b->rows;
        int64_t params = end.params_by_column ? b->column : 0, bytes = b->column * pn_size(PN_F32);
        end.x += bytes, end.y += bytes, end.rows = 1, end.width -= b->column;
        end.weight = pn_skip_reals(end.weight, params, PN_F32);
        end.bias = pn_skip_reals(end.bias, params, PN_F32);
        pn_affine(&end);
        pn_drop_rows(&b->rows, 1);
    }
    if (b->rows.rows) pn_affine(&b->rows);
    b->rows.rows = b->column = 0;
}

// Does what pn_sum_along does for unguarded float32 moments, and writes about as many elements of
// the backlog. Returns false, with nothing done, if that is empty.
typedef bool pn_sum_and_write_kernel(void *backlog, const pn_tile *tile, const pn_sums *sums);
PN_DECLARE_KERNEL(pn_sum_and_write_kernel, pn_sum_and_write);
