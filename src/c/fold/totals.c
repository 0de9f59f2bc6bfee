#include "fold/totals.h"

#include "core/nest.h"
#include "fold/kernels/locate.h"
#include "move/kernels/copy.h"

static void fill(void *array, uint64_t value, int size, int64_t results) {
    PN_KERNEL(pn_copy)(array, size, (char *)&value, 0, size, results);
}

void pn_reset_pivots(pn_totals t, int64_t results) {
    memset(t.pivot, 0, (size_t)results * sizeof(double));
    PN_KERNEL(pn_totals_math)->fill(t.scale, 1, results);
}

void pn_clear_totals(pn_totals t, int64_t results, pn_fold_kind kind, pn_dtype dtype,
                     bool counted) {
    if (pn_finds_index(kind)) {
        fill(t.keys, (uint64_t)INT64_MIN, 8, results), fill(t.indices, (uint64_t)-1, 8, results);
        return;
    }
    size_t bytes = (size_t)results * sizeof(double);
    if (counted || !pn_is_extreme(kind)) memset(t.count, 0, bytes);
    if (pn_is_extreme(kind)) {
        int size = pn_size(dtype);
        fill(t.extremes, pn_neutral_extreme(dtype, pn_seeks_greatest(kind)), size, results);
        if (kind == PN_FOLD_MIN_MAX) fill(t.maxima, pn_neutral_extreme(dtype, true), size, results);
        return;
    }
    memset(t.sum, 0, bytes), memset(t.sum_lo, 0, bytes);
    if (pn_has_squares(kind)) {
        memset(t.squares, 0, bytes), memset(t.squares_lo, 0, bytes);
        pn_reset_pivots(t, results);
    } else if (pn_sums_are_scaled(dtype)) {
        PN_KERNEL(pn_totals_math)->fill(t.scale, 1, results);
    }
}

void pn_merge_extremes(char *into, const char *from, int64_t results, pn_dtype dtype,
                       bool greatest) {
    pn_tile row = {.x = from,
                   .rows = 1,
                   .width = pn_round_up(results, 64 / pn_size(dtype)),
                   .dtype = dtype == PN_BOOL ? PN_U8 : dtype,
                   .across = true,
                   .band = 1};
    PN_KERNEL(pn_find_extremes)(&row, greatest, true, into);
}

void pn_merge_totals(pn_totals into, pn_totals from, int64_t results, pn_fold_kind kind,
                     pn_dtype dtype, bool counted) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    if (pn_finds_index(kind)) {
        PN_KERNEL(pn_locators)->merge(into.keys, into.indices, from.keys, from.indices, results);
        return;
    }
    if (pn_keeps_pivots(kind, dtype)) {
        math->merge_moments(into, from, results, kind == PN_FOLD_MOMENTS);
        return;
    }
    if (counted || !pn_is_extreme(kind)) math->add_plain(into.count, from.count, results);
    if (pn_is_extreme(kind)) {
        pn_merge_extremes(into.extremes, from.extremes, results, dtype, pn_seeks_greatest(kind));
        if (kind == PN_FOLD_MIN_MAX)
            pn_merge_extremes(into.maxima, from.maxima, results, dtype, true);
        return;
    }
    if (pn_sums_are_scaled(dtype)) {
        math->merge_scaled_sums(into, from, results);
        return;
    }
    math->add_plain(into.sum_lo, from.sum_lo, results);
    math->add(into.sum, into.sum_lo, from.sum, results);
    if (!pn_has_squares(kind)) return;
    math->add_plain(into.squares_lo, from.squares_lo, results);
    math->add(into.squares, into.squares_lo, from.squares, results);
}
