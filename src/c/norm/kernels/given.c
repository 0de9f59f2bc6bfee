#include "norm/kernels/given.h"

#include "fold/kernels/moments.h"
#include "simd/simd.h"

PN_INLINE double given_scale(double mean, double std, pn_dtype precision) {
    double limit = pn_unscaled_limit(precision);
    double up = (fabs(std) < 1 / limit) & (std != 0) & (fabs(mean) < 1) ? 0x1p60 : 1;
    return (fabs(mean) > limit) | (fabs(std) > limit) ? 0x1p-60 : up;
}

PN_INLINE void set_given(pn_coefficients out, int64_t i, double mean, double std,
                         pn_dtype precision) {
    mean = std == 0 ? 0 : mean; // the result is 0, even where x - mean would overflow
    double factor = std == 0 ? 0 : 1 / std, pivot = rounded_to(precision, mean);
    pn_set_real(out.minus_pivot, i, -pivot, precision);
    pn_set_real(out.factor, i, factor, precision);
    pn_set_real(out.offset, i, (pivot - mean) * factor, precision);
}

PN_INLINE pn_coefficients fill_given(const double *mean, const double *std, int64_t results,
                                     pn_coefficients out, pn_dtype precision) {
    int64_t any_scaled = 0;
    EACH_RESULT(i) any_scaled |= given_scale(mean[i], std[i], precision) != 1 ? -1 : 0;
    EACH_RESULT(i) set_given(out, i, mean[i], std[i], precision);
    for (int64_t i = 0; any_scaled && i < results; i++) {
        double scale = given_scale(mean[i], std[i], precision);
        set_given(out, i, mean[i] * scale, std[i] * scale, precision);
        pn_set_real(out.scale, i, scale, precision);
        if (isinf(mean[i])) pn_set_real(out.offset, i, 0, precision);
    }
    out.scale = any_scaled ? out.scale : NULL;
    return out;
}

void PN_DEFINE_KERNEL(pn_coefficients_given)(const double *mean, const double *std, int64_t results,
                                             pn_dtype precision, pn_coefficients *out) {
    *out = precision == PN_F32 ? fill_given(mean, std, results, *out, PN_F32)
                               : fill_given(mean, std, results, *out, PN_F64);
}

PN_INLINE bool find_zero(const char *values, int64_t bytes, bool is_float, int bits) {
    vint magnitude = vi_set(UINT64_MAX >> (64 - bits + is_float), bits), found = vi_zero();
    for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, values += VECTOR_BYTES)
        found = vi_or(found, vi_equal(vi_and(vi_load(values), magnitude), vi_zero(), bits));
    vint rest = vi_and(vi_load_some(values, (int)bytes, VECTOR_BYTES, 1), magnitude);
    return vi_any(
        vi_or(found, vi_and(vi_equal(rest, vi_zero(), bits), vi_first_bytes((int)bytes))));
}

bool PN_DEFINE_KERNEL(pn_find_zero)(const char *values, pn_dtype dtype, int64_t count) {
    switch (pn_size(dtype)) {
    case 1: return find_zero(values, count, false, 8);
    case 2: return find_zero(values, 2 * count, pn_is_float(dtype), 16);
    case 4: return find_zero(values, 4 * count, pn_is_float(dtype), 32);
    default: return find_zero(values, 8 * count, pn_is_float(dtype), 64);
    }
}
