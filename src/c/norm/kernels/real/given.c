#include "norm/kernels/given.h"
#include "simd/real.h"

// Returns the lanes that are out of range.
PN_INLINE vint convert(const real *means, const real *stds, int64_t at, int count,
                       pn_coefficients out) {
    vreal mean = v_load(means + at, PN_REAL, count), std = v_load(stds + at, PN_REAL, count);
    vreal factor = v_div(v_set(1), std), limit = v_set((real)pn_unscaled_limit(PN_REAL));
    v_store((real *)out.minus_pivot + at, v_neg(mean), PN_REAL, LANES);
    v_store((real *)out.factor + at, factor, PN_REAL, LANES);
    v_store((real *)out.offset + at, v_mul(v_set(0), factor), PN_REAL, LANES);
    vint beyond =
        vi_or(v_less(limit, v_abs(mean)), v_less_equal(limit, v_max(v_abs(std), v_abs(factor))));
    return count == LANES ? beyond : vi_and(beyond, vi_first_bytes(count * (int)sizeof(real)));
}

bool PN_DEFINE_REAL_KERNEL(pn_coefficients_of_reals)(const void *mean, const void *std,
                                                     int64_t lanes, pn_coefficients *out) {
    const pn_coefficients to = *out;
    vint beyond = vi_zero();
    int64_t at = 0;
    for (; at + LANES <= lanes; at += LANES)
        beyond = vi_or(beyond, convert(mean, std, at, LANES, to));
    if (at < lanes)
        beyond = vi_or(beyond, convert(mean, std, at, (int)(lanes - at) & (LANES - 1), to));
    if (vi_any(beyond)) return false;
    out->scale = NULL;
    return true;
}
