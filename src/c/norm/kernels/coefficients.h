// From statistics to what the affine kernel applies.
#pragma once

#include "fold/kernels/totals.h"
#include "norm/kernels/affine.h"

// Also fills the mean and rstd to save.
typedef void pn_totals_to_coefficients(pn_totals t, int64_t results, const pn_norm_args *args,
                                       pn_coefficients *out, void *mean, void *rstd);
PN_DECLARE_KERNEL(pn_totals_to_coefficients, pn_coefficients_of_totals);

// ---- Short rows of float32, with the sums of one block each ----

enum { PN_MOST_BATCH_ROWS = 64 };

typedef struct {
    double sum[PN_MOST_BATCH_ROWS], squares[PN_MOST_BATCH_ROWS]; // about the pivot
    float minus_pivot[PN_MOST_BATCH_ROWS], factor[PN_MOST_BATCH_ROWS], offset[PN_MOST_BATCH_ROWS];
    float mean[PN_MOST_BATCH_ROWS];
} pn_row_batch;

// The factors that pn_settle_rows gives lie between these.
#define PN_LEAST_ROW_FACTOR 0x1p-63
#define PN_GREATEST_ROW_FACTOR 0x1p50

// A row is *settled* if its mean lies within a standard deviation of its pivot, and its squares are
// in range. Each other row gets a factor of 0, and its mean as its pivot. Returns whether all are
// settled. Unless `is_pivoted`, the pivots are taken to have been 0.
typedef bool pn_row_settler(pn_row_batch *batch, int64_t rows, int64_t width,
                            const pn_norm_args *args, bool is_pivoted);
PN_DECLARE_KERNEL(pn_row_settler, pn_settle_rows);
