// What each kind of fold keeps in pn_totals, and how totals start and merge.
#pragma once

#include "core/nest.h"
#include "fold/kernels/totals.h"

typedef enum {
    PN_FOLD_NOTHING, // only walk the units
    PN_FOLD_MIN,
    PN_FOLD_MAX,
    PN_FOLD_MIN_MAX,
    PN_FOLD_ARGMIN,
    PN_FOLD_ARGMAX,
    PN_FOLD_SUM,
    PN_FOLD_SQUARES, // about zero: for RMS, and exact for 8- and 16-bit integers
    PN_FOLD_MOMENTS, // about a pivot near the mean
} pn_fold_kind;

PN_INLINE bool pn_finds_index(pn_fold_kind kind) {
    return kind == PN_FOLD_ARGMIN || kind == PN_FOLD_ARGMAX;
}

// Whether the fold compares elements, and does not sum them.
PN_INLINE bool pn_is_extreme(pn_fold_kind kind) {
    return kind == PN_FOLD_MIN || kind == PN_FOLD_MAX || kind == PN_FOLD_MIN_MAX ||
           pn_finds_index(kind);
}

PN_INLINE bool pn_seeks_greatest(pn_fold_kind kind) {
    return kind == PN_FOLD_MAX || kind == PN_FOLD_ARGMAX;
}

PN_INLINE bool pn_has_squares(pn_fold_kind kind) {
    return kind == PN_FOLD_SQUARES || kind == PN_FOLD_MOMENTS;
}

// Whether each result has a pivot and a scale of its own.
PN_INLINE bool pn_keeps_pivots(pn_fold_kind kind, pn_dtype dtype) {
    return pn_has_squares(kind) && !pn_is_small_int(dtype);
}

// A plain sum has a scale only if it could overflow a double.
PN_INLINE bool pn_sums_are_scaled(pn_dtype dtype) { return dtype == PN_F64; }

// The doubles that pn_carve_totals takes from aligned memory. Each of its seven arrays has room for
// a further vector, as minima and maxima are stored a vector at a time.
#define PN_TOTALS_WORDS(results) (7 * (((results) + 7) / 8 * 8 + 8))

PN_INLINE pn_totals pn_carve_totals(uintptr_t *cursor, int64_t results) {
    int64_t room = PN_TOTALS_WORDS(results) / 7;
    double *all = pn_carve(cursor, 7 * room * (int64_t)sizeof(double));
#define ARRAY(i) (double *)((uintptr_t)all + (uintptr_t)(i * room) * sizeof(double))
    return (pn_totals){.count = all,
                       .sum = ARRAY(1),
                       .sum_lo = ARRAY(2),
                       .squares = ARRAY(3),
                       .squares_lo = ARRAY(4),
                       .pivot = ARRAY(5),
                       .scale = ARRAY(6)};
#undef ARRAY
}

void pn_reset_pivots(pn_totals totals, int64_t results); // to a pivot of 0 and a scale of 1
// Minima and maxima are `counted` only if elements may be left out; then count is just 0 or not.
void pn_clear_totals(pn_totals totals, int64_t results, pn_fold_kind kind, pn_dtype dtype,
                     bool counted);
void pn_merge_totals(pn_totals into, pn_totals from, int64_t results, pn_fold_kind kind,
                     pn_dtype dtype, bool counted);

// Folds one value of `dtype` for each result into those at `into`. Both arrays need room for whole
// vectors.
void pn_merge_extremes(char *into, const char *from, int64_t results, pn_dtype dtype,
                       bool greatest);
