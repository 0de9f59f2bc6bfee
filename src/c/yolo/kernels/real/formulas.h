// The arithmetic of decoding. `region` and `detect` both use it, and so agree to the bit.
#pragma once

#include <math.h>

#include "yolo/kernels/real/staging.h"

// ---- Boxes, as fractions of the input ----

PN_INLINE vreal v_centre(vreal offset, vreal cell, vreal scale_xy, vreal cells) {
    vreal half = v_set((real)0.5);
    return v_div(v_fma(v_sub(offset, half), scale_xy, v_add(cell, half)), cells);
}

PN_INLINE vreal v_extent(vreal t, vreal anchor, bool squared) {
    // By halves, because exp(t) alone may overflow where the result does not.
    vreal root = squared ? v_add(t, t) : v_exp(v_mul(t, v_set((real)0.5)));
    return v_mul(v_mul(root, anchor), root);
}

// ---- Staged rows ----

// No lane is NaN.
PN_INLINE real greatest_lane(vreal v) {
    v = v_max(v, v_slide_down(v, 16));
    v = v_max(v, v_slide_down(v, 8));
    return v_first(LANES == 8 ? v_max(v, v_slide_down(v, 4)) : v);
}

PN_INLINE real sum_of_lanes(vreal v) {
    v = v_add(v, v_slide_down(v, 16));
    v = v_add(v, v_slide_down(v, 8));
    return v_first(LANES == 8 ? v_add(v, v_slide_down(v, 4)) : v);
}

// Passes over NaN.
PN_INLINE real greatest(const real *row, int64_t count) {
    vreal top = v_set(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES) top = v_raise(top, v_get(row + i));
    return greatest_lane(top);
}

// exp(x - top), where infinite tops get 1 like any other.
PN_INLINE vreal v_softmax_weight(vreal x, vreal top) {
    return v_exp(v_from_bits(vi_and_not(v_bits(v_sub(x, top)), v_equal(x, top))));
}

// Replaces logits, padded with -inf, by their softmax weights, and returns the sum of those.
PN_INLINE real weigh(real *row, int64_t count) {
    enum { BLOCK = 16 * LANES }; // summed in float32; float64 takes over before the error grows
    real top = greatest(row, count);
    double total = 0;
    for (int64_t block = 0; block < count; block += BLOCK) {
        vreal sum = v_set(0);
        for (int64_t i = block; i < pn_min(count, block + BLOCK); i += LANES) {
            vreal weights = v_softmax_weight(v_get(row + i), v_set(top));
            v_put(row + i, weights);
            sum = v_add(sum, weights);
        }
        total += sum_of_lanes(sum);
    }
    return (real)(top == -INFINITY ? total - (double)(-count & (LANES - 1)) : total);
}

// Turns probabilities, or the logits of a softmax, into scores as write_scores gives them.
PN_INLINE void scale_row(real *row, int64_t count, real objectness, bool softmax, real threshold) {
    vreal factor = v_set(softmax ? objectness / weigh(row, count) : objectness);
    for (int64_t i = 0; i < count; i += LANES)
        v_put(row + i, v_cut(v_mul(factor, v_get(row + i)), threshold));
}
