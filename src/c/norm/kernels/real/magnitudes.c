#include "norm/kernels/magnitudes.h"

#include <math.h>

#include "simd/real.h"

static real greatest_of(vreal v) {
#pragma GCC unroll 4
    for (int bytes = VECTOR_BYTES / 2; bytes >= (int)sizeof(real); bytes /= 2)
        v = v_max(v, v_slide_down(v, bytes));
    return v_first(v);
}

pn_magnitudes PN_DEFINE_REAL_KERNEL(pn_find_magnitudes)(const void *reals, int64_t count) {
    vreal greatest = v_set(0), minus_least = v_set(-INFINITY);
    for (int64_t at = 0; at < count; at += LANES) {
        vreal v = v_abs(v_load((const real *)reals + at, PN_REAL, (int)pn_min(LANES, count - at)));
        greatest = v_raise(greatest, v);
        // The mask turns a 0 into NaN.
        minus_least =
            v_raise(minus_least, v_from_bits(vi_or(v_bits(v_neg(v)), v_equal(v, v_set(0)))));
    }
    return (pn_magnitudes){-greatest_of(minus_least), greatest_of(greatest)};
}
