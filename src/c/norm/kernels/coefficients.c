#include "norm/kernels/coefficients.h"

#include <stddef.h>

#include "fold/kernels/moments.h"

PN_INLINE pn_coefficients fill_coefficients(pn_totals t, int64_t results, pn_scaling scaling,
                                            double eps, bool zeroes_constants, pn_coefficients out,
                                            void *saved_mean, void *saved_rstd, pn_dtype precision,
                                            bool is_plain) {
    const double count = t.count[0];
    int64_t any_scaled = 0, any_pivot = 0;
    // For a constant, beyond which its factor becomes 0.
    double greatest_factor = !zeroes_constants     ? INFINITY
                             : precision == PN_F32 ? sqrt(FLT_MAX)
                                                   : sqrt(DBL_MAX);
    EACH_RESULT(i) {
        moments m = get(t, i);
        if (is_plain) m = (moments){count, m.sum, 0, m.squares, 0, m.pivot, 1};
        double mean = scaling == PN_RMS ? 0 : mean_of(m), share = 1 / m.count;
        double variance =
            scaling == PN_RMS ? whole(m.squares, m.squares_lo) * share : spread(m) * share * share;
        bool is_centred = (scaling != PN_MEAN_ONLY) & (mean * mean < variance) & (m.scale == 1);
        double pivot = is_centred ? 0 : precision == PN_F32 ? (float)mean : mean;
        double rest = scaling == PN_RMS ? 0 : sum_about(m, pivot) * share;
        // A constant needs no scale, and eps might not survive one.
        double scale = (variance == 0) | (scaling == PN_MEAN_ONLY) ? 1 : m.scale;
        double factor = scaling == PN_MEAN_ONLY     ? 1
                        : scaling == PN_EPS_OUTSIDE ? 1 / (sqrt(variance) + eps * scale)
                                                    : 1 / sqrt(variance + eps * scale * scale);
        pn_set_real(saved_mean, i, mean, precision);
        pn_set_real(saved_rstd, i, factor * scale, precision);
        // However small eps is, a constant's 0 * factor * weight must be 0.
        factor = (variance == 0) & (factor > greatest_factor) ? 0 : factor;
        rest = scale == m.scale ? rest : rest * inverse_of_power(m.scale);
        pn_set_real(out.minus_pivot, i, -pivot * scale, precision);
        pn_set_real(out.factor, i, factor, precision);
        pn_set_real(out.offset, i, -rest * factor, precision);
        pn_set_real(out.scale, i, scale, precision);
        any_scaled |= scale != 1 ? -1 : 0;
        any_pivot |= (double_bits){pivot}.bits;
    }
    out.scale = any_scaled ? out.scale : NULL, out.is_centred = !any_pivot;
    return out;
}

// Whether the totals are those of one block, with equal counts and no scales. That is usual for
// short rows, where the coefficients are much of the work, and it spares half of it.
static bool are_plain(pn_totals t, int64_t results) {
    if (!t.lo_is_zero) return false;
    int64_t odd = 0;
    EACH_RESULT(i) odd |= (t.count[i] != t.count[0]) | (t.scale[i] != 1) ? -1 : 0;
    return !odd;
}

PN_INLINE pn_coefficients coefficients_in(pn_totals t, int64_t results, const pn_norm_args *args,
                                          pn_coefficients out, void *mean, void *rstd,
                                          pn_dtype precision) {
    bool zeroes = args->eps > 0 || args->zeroes_constants;
    bool is_plain = precision == PN_F32 && are_plain(t, results);
#define FILL_IF(is_plain, scaling)                                                                 \
    fill_coefficients(t, results, scaling, args->eps, zeroes, out, mean, rstd, precision, is_plain)
#define FILL(scaling) (is_plain ? FILL_IF(true, scaling) : FILL_IF(false, scaling))
    switch (args->scaling) {
    case PN_EPS_INSIDE: return FILL(PN_EPS_INSIDE);
    case PN_EPS_OUTSIDE: return FILL(PN_EPS_OUTSIDE);
    case PN_RMS: return FILL(PN_RMS);
    case PN_MEAN_ONLY: return FILL_IF(false, PN_MEAN_ONLY);
    case PN_GIVEN: break; // given.c has it
    }
#undef FILL
#undef FILL_IF
    return out;
}

void PN_DEFINE_KERNEL(pn_coefficients_of_totals)(pn_totals t, int64_t results,
                                                 const pn_norm_args *args, pn_coefficients *out,
                                                 void *mean, void *rstd) {
    *out = args->real == PN_F32 ? coefficients_in(t, results, args, *out, mean, rstd, PN_F32)
                                : coefficients_in(t, results, args, *out, mean, rstd, PN_F64);
}

// The variance is at least half of the mean square, so subtracting loses one bit. Squares that
// underflow are below 2^-126, and so under 2^-26 of the variance plus eps.
PN_INLINE bool settle_rows(pn_row_batch *b, int64_t results, double share, double eps,
                           bool is_rms) {
    int64_t doubts = 0;
    EACH_RESULT(i) {
        double pivot = -(double)b->minus_pivot[i], squares = b->squares[i];
        double rest = is_rms ? 0 : b->sum[i] * share, variance = squares * share - rest * rest;
        double factor = 1 / sqrt(variance + eps), mean = pivot + rest;
        // Only a NaN in the row makes its squares NaN. That passes, and NaN is the result.
        bool is_doubtful =
            (rest * rest > variance) | (squares + eps > 0x1p126) | (variance + eps < 0x1p-100);
        double better_pivot = is_finite(mean) ? mean : pivot;
        b->minus_pivot[i] = (float)-(is_doubtful ? better_pivot : pivot);
        b->factor[i] = (float)(is_doubtful ? 0 : factor);
        b->offset[i] = (float)(-rest * factor), b->mean[i] = (float)mean;
        doubts |= (double_bits){is_doubtful ? 1 : 0}.bits; // as bits, which GCC vectorises
    }
    return !doubts;
}

bool PN_DEFINE_KERNEL(pn_settle_rows)(pn_row_batch *b, int64_t rows, int64_t width,
                                      const pn_norm_args *args, bool is_pivoted) {
    for (int64_t i = 0; !is_pivoted && i < rows; i++) b->minus_pivot[i] = -0.0f;
    double share = 1 / (double)width;
    return args->scaling == PN_RMS ? settle_rows(b, rows, share, args->eps, true)
                                   : settle_rows(b, rows, share, args->eps, false);
}
