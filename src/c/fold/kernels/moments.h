// Arithmetic on one result's totals. An EACH_RESULT loop has no branches that depend on a result,
// so that the compiler vectorises it. It may not reorder or fuse, so the bits are those of the
// scalar code.
#pragma once

#include <float.h>
#include <math.h>

#include "fold/kernels/totals.h"

#ifdef __clang__
#define EACH_RESULT(i)                                                                             \
    _Pragma("clang loop vectorize(assume_safety)") for (int64_t i = 0; i < results; i++)
// Conditions join with & and |, which do not branch.
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wbitwise-instead-of-logical"
#pragma clang diagnostic ignored "-Wbitwise-conditional-parentheses"
#else
#define EACH_RESULT(i) _Pragma("GCC ivdep") for (int64_t i = 0; i < results; i++)
#endif

PN_INLINE bool is_finite(double value) { return fabs(value) <= DBL_MAX; }

// An infinite total leaves NaN in its low word.
PN_INLINE double whole(double total, double lo) { return total + (is_finite(lo) ? lo : 0); }

// What rounding took from sum = a + b: Knuth's two-sum.
PN_INLINE double rounding_error(double a, double b, double sum) {
    double from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

typedef union {
    double real;
    int64_t bits;
} double_bits;

// Negates the exponent, which is cheaper than dividing.
PN_INLINE double inverse_of_power(double power_of_two) {
    return (double_bits){.bits = (2046ll << 52) - (double_bits){power_of_two}.bits}.real;
}

// Rounds to the precision's number of digits, whatever the exponent.
PN_INLINE double rounded_to(pn_dtype precision, double value) {
    int64_t unit = precision == PN_F32 ? 1 << 29 : 1;
    return (double_bits){.bits = (int64_t)((uint64_t)(double_bits){value}.bits + unit / 2) & -unit}
        .real;
}

// ---- One result's moments ----

typedef struct {
    double count, sum, sum_lo, squares, squares_lo, pivot, scale;
} moments;

PN_INLINE moments get(pn_totals t, int64_t i) {
    return (moments){t.count[i],      t.sum[i],   t.sum_lo[i], t.squares[i],
                     t.squares_lo[i], t.pivot[i], t.scale[i]};
}

PN_INLINE void put(pn_totals t, int64_t i, moments m) {
    t.count[i] = m.count, t.sum[i] = m.sum, t.sum_lo[i] = m.sum_lo, t.squares[i] = m.squares;
    t.squares_lo[i] = m.squares_lo, t.pivot[i] = m.pivot, t.scale[i] = m.scale;
}

// count^2 times the variance of d. The products' rounding errors are recovered, so for integers
// the subtraction is exact, and a constant gives 0.
PN_INLINE double spread(moments m) {
    double a = m.count * m.squares, b = m.sum * m.sum;
    double errors = fma(m.count, m.squares, -a) - fma(m.sum, m.sum, -b);
    double value =
        (a - b) + (errors + (m.count * m.squares_lo - m.sum_lo * (2 * m.sum + m.sum_lo)));
    return value < 0 ? 0 : value;
}

// The sum of d about another pivot.
PN_INLINE double sum_about(moments m, double pivot) {
    return whole(fma(-m.count, pivot * m.scale - m.pivot * m.scale, m.sum), m.sum_lo);
}

PN_INLINE moments moved_to(moments m, double pivot) {
    double sum = sum_about(m, pivot);
    double squares = (spread(m) + sum * sum) / (m.count > 0 ? m.count : 1);
    squares = pivot == m.pivot ? whole(m.squares, m.squares_lo) : squares;
    return (moments){m.count, sum, 0, squares, 0, pivot, m.scale};
}

PN_INLINE moments scaled_to(moments m, double scale) {
    double by = scale * inverse_of_power(m.scale); // its square may be out of range
    return (moments){
        m.count, m.sum * by, m.sum_lo * by, m.squares * by * by, m.squares_lo * by * by,
        m.pivot, scale};
}

PN_INLINE double mean_of(moments m) {
    return m.pivot + whole(m.sum, m.sum_lo) / (m.count * m.scale);
}
