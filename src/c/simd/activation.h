// exp and the activations built on it. NaN gives NaN. tools/fit_polynomials.py prints the
// coefficients, and docs/numerics.md gives the worst errors.
#pragma once

#include "simd/real.h"

#if PN_REAL_BITS == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
static const real exp_lowest = -87.5f, exp_highest = 89, tail_reach = 6.5f;
static const real twice_exp[] = {2.0f,         1.99999942f,   0.999982984f,
                                 0.333352339f, 0.0837958721f, 0.0165834162f};
static const real log_tail[] = {-0.693142516f,  -0.797951265f,    -0.317997773f, -0.0370204502f,
                                0.00560006918f, -0.000532919384f, 2.291503e-5f};
#else
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
static const real exp_lowest = -708.5, exp_highest = 710, tail_reach = 9;
static const real twice_exp[] = {2,
                                 2.0000000000000112,
                                 0.99999999999995969,
                                 0.33333333333128934,
                                 0.083333333336402317,
                                 0.01666666676596783,
                                 0.0027777777058989006,
                                 0.00039682346091305128,
                                 4.9603799661547166e-5,
                                 5.5278403102468008e-6,
                                 5.4984292324419036e-7};
static const real log_tail[] = {
    -0.69314718055789176,    -0.79788456089758425,    -0.31830988466071145,
    -0.036335614724621276,   0.0047821714951686317,   3.6792266373041392e-5,
    -0.00021161376478237034, 5.1510707905215938e-5,   -8.5886976953462997e-7,
    -3.5179238685101587e-6,  1.3756137824215975e-6,   -3.0164136836303771e-7,
    4.0422876425547398e-8,   -2.2470654305701511e-9,  -3.0310164632724328e-10,
    8.4017485256688963e-11,  -9.0834570044992881e-12, 5.1115094056261067e-13,
    -1.2299541594479026e-14};
#endif

// The polynomial at sign * x, for a constant sign of 1 or -1.
PN_INLINE vreal v_polynomial(int sign, vreal x, const real *coefficients, int terms) {
    vreal sum = v_set(coefficients[terms - 1] * (terms % 2 ? 1 : sign));
#pragma GCC unroll 32
    for (int i = terms - 2; i >= 0; i--)
        sum = v_fma(sum, x, v_set(coefficients[i] * (i % 2 ? sign : 1)));
    return sum;
}

// exp(x) = fraction * power, for x = n ln 2 + r: fraction = 2 exp(r) and power = 2^(n - 1).
// x must lie in [exp_lowest, exp_highest]. There the power is 0 at the bottom, which flushes
// results near and below the least normal number, and the product overflows at the top.
typedef struct {
    vreal fraction, power;
} exp_factors;

// Of sign * x: the sign folds into the constants.
PN_INLINE exp_factors v_exp_factors(int sign, vreal x) {
    // Adding this rounds to an integer, and leaves the power's exponent field in the low bits.
    vreal rounder = v_set((real)(3ull << (FRACTION_BITS - 1)) + (EXPONENT_BIAS - 1));
    vreal rounded = v_fma(x, v_set(sign * (real)1.4426950408889634), rounder);
    vreal minus_n = v_sub(rounder, rounded);
#if PN_REAL_BITS == 32
    vreal r = v_fma(minus_n, v_set(sign * 0.693147181f), x); // ln 2 is within 2e-9 of a float
#else
    vreal r = v_fma(minus_n, v_set(sign * 0x1.a39ef35793c76p-33),
                    v_fma(minus_n, v_set(sign * 0x1.62e42feep-1), x));
#endif
    return (exp_factors){v_polynomial(sign, r, twice_exp, sizeof twice_exp / sizeof(real)),
                         v_from_bits(vi_shift_left(v_bits(rounded), FRACTION_BITS, PN_REAL_BITS))};
}

PN_INLINE vreal v_exp(vreal x) {
    exp_factors e = v_exp_factors(1, v_min(v_set(exp_highest), v_max(v_set(exp_lowest), x)));
    return v_mul(e.fraction, e.power);
}

// numerator / (1 + exp(-x)), for -x within exp's range.
PN_INLINE vreal over_one_plus_exp(vreal numerator, vreal x) {
    exp_factors e = v_exp_factors(-1, x);
    return v_div(numerator, v_fma(e.fraction, e.power, v_set(1)));
}

PN_INLINE vreal v_times_sigmoid(vreal factor, vreal x) {
    return over_one_plus_exp(factor, v_min(v_set(-exp_lowest), v_max(v_set(-exp_highest), x)));
}

PN_INLINE vreal v_sigmoid(vreal x) { return v_times_sigmoid(v_set(1), x); }
PN_INLINE vreal v_silu(vreal x) {
#if PN_REAL_BITS == 32
    // Integer minima clamp each sign in turn, on pipes that x86's multiplications leave idle. They
    // lose a NaN, which the numerator keeps.
    vint bits = vi_min(v_bits(x), v_bits(v_set(-exp_lowest)), 32);
    bits = vi_extreme(bits, v_bits(v_set(-exp_highest)), 32, false, false);
    return over_one_plus_exp(x, v_from_bits(bits));
#else
    return v_times_sigmoid(x, x);
#endif
}

// A mask, because max(0, -0) differs between instruction sets.
PN_INLINE vreal v_relu(vreal x) {
    return v_from_bits(vi_and_not(v_bits(x), v_less_equal(x, v_set(0))));
}

// x Phi(x) = relu(x) - a Phi(-a) for a = |x|, which does not cancel. log Phi(-a) is nearly a
// parabola, so one polynomial fits it; past tail_reach the term is below rounding, and dropped.
PN_INLINE vreal v_gelu(vreal x) {
    vreal a = v_keep(v_abs(x), v_less(v_abs(x), v_set(tail_reach)));
    exp_factors e = v_exp_factors(1, v_polynomial(1, a, log_tail, sizeof log_tail / sizeof(real)));
    return v_fma(v_mul(v_neg(a), e.fraction), e.power, v_relu(x));
}

PN_INLINE vreal v_activate(vreal x, pn_activation activation) {
    return activation == PN_RELU   ? v_relu(x)
           : activation == PN_SILU ? v_silu(x)
           : activation == PN_GELU ? v_gelu(x)
                                   : x;
}
