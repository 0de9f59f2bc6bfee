// Kernels for sheets that hold one result's keys in each column.
#pragma once

#include "order/kernels/keys.h"

// The rows that sorting touches. Those past the sheet's own must hold the greatest key, and keep
// it.
PN_INLINE int64_t pn_padded_rows(int64_t rows) {
    return rows <= 4 ? 4 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)rows - 1));
}

// The memory that the next sheet will be filled from: `rows` pieces of `bytes`, `step` apart.
typedef struct {
    uintptr_t piece;
    int64_t rows, bytes, step;
    int64_t done; // bytes of this piece
} pn_upcoming_pieces;

// Sorts each column, with the least key in the first row. Memory would be idle meanwhile, so this
// also prefetches some of the upcoming pieces, and moves past them.
typedef void pn_sort_columns_kernel(const pn_sheet *keys, pn_upcoming_pieces *upcoming, int size);
PN_DECLARE_WIDE_KERNEL(pn_sort_columns_kernel, pn_sort_columns);

// Counts the keys of each sorted column that are not NaN. Returns false instead if all are.
typedef bool pn_count_numbers_kernel(int32_t *numbers, const pn_sheet *keys,
                                     const pn_key_format *format);
PN_DECLARE_WIDE_KERNEL(pn_count_numbers_kernel, pn_count_numbers);

// Stores the points that lie `weight` of the way from each `low` to its `high`, as a float dtype.
// A weight of NaN gives NaN. The three arrays are read up to a multiple of 64 bytes.
typedef struct {
    const double *low, *high, *weight;
    int64_t count;
    bool is_median; // weights are 0 or 0.5, and the result is (low + high) / 2
} pn_neighbours;
typedef void pn_interpolate_kernel(void *to, pn_dtype dtype, const pn_neighbours *neighbours);
PN_DECLARE_WIDE_KERNEL(pn_interpolate_kernel, pn_interpolate);
