// Kernels that find where a minimum or maximum lies. Here -0 equals +0, every true bool equals
// every other, and a NaN beats any number, unless the tile skips it.
#pragma once

#include "fold/kernels/fold.h"

// A *key* is an integer that orders values so that the better one has the greater key. An index of
// -1 stands for no element. This tells whether one element should replace another.
PN_INLINE bool pn_beats(int64_t key, int64_t index, int64_t best_key, int64_t best_index) {
    return (key > best_key) | ((key == best_key) & ((uint64_t)index < (uint64_t)best_index));
}

// Across rows, a row's number has the size of an element, and all ones stands for none.
PN_INLINE int64_t pn_most_located_rows(int size) { return size == 1 ? 255 : 65535; }

// The tile without its first rows.
PN_INLINE pn_tile pn_rows_from(pn_tile t, int64_t row) {
    t.x += row * t.x_stride, t.rows -= row;
    if (t.mask) t.mask += row * t.mask_stride;
    return t;
}

typedef struct {
    // For each row, the column of the first selected element that equals the row's target, or of
    // the last; -1 if there is none. Targets have the tile's dtype, and are never swapped.
    void (*search_rows)(const pn_tile *tile, const char *targets, bool last, int64_t *columns);
    // For each column, its extreme and the first row that holds it.
    void (*locate_across)(const pn_tile *tile, bool greatest, char *extremes, char *rows);
    // first + position * step, for unsigned positions of `size` bytes; -1 for all ones.
    void (*to_indices)(const void *positions, int size, int64_t count, int64_t first, int64_t step,
                       int64_t *indices);
    void (*to_keys)(const char *values, pn_dtype dtype, bool greatest, int64_t count,
                    int64_t *keys);
    void (*merge)(int64_t *best_keys, int64_t *best_indices, const int64_t *keys,
                  const int64_t *indices, int64_t count);
} pn_locate_kernels;

PN_DECLARE_WIDE_KERNEL(const pn_locate_kernels, pn_locators);
