#include <string.h>

#include "fold/fold.h"
#include "fold/kernels/copy.h"

pn_totals pn_carve_totals(uintptr_t *cursor, int64_t results) {
    int64_t room = pn_round_up(results, 8) + 8; // minima and maxima are stored a vector at a time
    double *arrays[7];
    for (int i = 0; i < 7; i++) arrays[i] = pn_carve(cursor, room * (int64_t)sizeof(double));
    return (pn_totals){arrays[0], arrays[1], arrays[2], arrays[3],
                       arrays[4], arrays[5], arrays[6], false};
}

void pn_reset_frames(pn_totals t, int64_t results) {
    memset(t.pivot, 0, (size_t)results * sizeof(double));
    PN_KERNEL(pn_totals_math)->fill(t.scale, 1, results);
}

void pn_clear_totals(pn_totals t, int64_t results, pn_fold_kind kind, pn_dtype dtype,
                     bool counted) {
    size_t bytes = (size_t)results * sizeof(double);
    if (counted || !pn_is_extreme(kind)) memset(t.count, 0, bytes);
    if (pn_is_extreme(kind)) {
        uint64_t neutral = pn_neutral_extreme(dtype, kind == PN_FOLD_MAX);
        PN_KERNEL(pn_copy)((char *)t.sum, pn_size(dtype), (char *)&neutral, 0, pn_size(dtype),
                           results);
        return;
    }
    memset(t.sum, 0, bytes), memset(t.sum_lo, 0, bytes);
    if (kind == PN_FOLD_SUM) return;
    memset(t.squares, 0, bytes), memset(t.squares_lo, 0, bytes);
    pn_reset_frames(t, results);
}

void pn_merge_totals(pn_totals into, pn_totals from, int64_t results, pn_fold_kind kind,
                     pn_dtype dtype, bool counted) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    if (pn_is_framed(kind, dtype)) {
        math->merge_moments(into, from, results, kind == PN_FOLD_MOMENTS);
        return;
    }
    if (counted || !pn_is_extreme(kind)) math->add_plain(into.count, from.count, results);
    if (pn_is_extreme(kind)) {
        pn_tile row = pn_dense_row(from.sum, results, dtype);
        PN_KERNEL(pn_find_extremes)(&row, kind == PN_FOLD_MAX, true, (char *)into.sum);
        return;
    }
    math->add_plain(into.sum_lo, from.sum_lo, results);
    math->add(into.sum, into.sum_lo, from.sum, results);
    if (kind == PN_FOLD_SUM) return;
    math->add_plain(into.squares_lo, from.squares_lo, results);
    math->add(into.squares, into.squares_lo, from.squares, results);
}
