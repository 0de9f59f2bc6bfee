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

// Each function is a long chain of steps that wait for each other. So they work on a batch of `n`
// vectors, a constant, and take each step on all of them before the next.
enum { MAX_BATCH = 4 };
typedef struct {
    vreal at[MAX_BATCH];
} vbatch;
#define EACH_VECTOR(i) _Pragma("GCC unroll 4") for (int i = 0; i < n; i++)

// The polynomial at sign * x, for a constant sign of 1 or -1.
PN_INLINE vbatch polynomials(int sign, vbatch x, int n, const real *coefficients, int terms) {
    vbatch sum = x;
    EACH_VECTOR(i) sum.at[i] = v_set(coefficients[terms - 1] * (terms % 2 ? 1 : sign));
#pragma GCC unroll 32
    for (int term = terms - 2; term >= 0; term--) {
        vreal coefficient = v_set(coefficients[term] * (term % 2 ? sign : 1));
        EACH_VECTOR(i) sum.at[i] = v_fma(sum.at[i], x.at[i], coefficient);
    }
    return sum;
}

// exp(x) = fraction * power, for x = m ln 2 + r: fraction = 2 exp(r) and power = 2^(m - 1).
// x must lie in [exp_lowest, exp_highest]. There the power is 0 at the bottom, which flushes
// results near and below the least normal number, and the product overflows at the top.
typedef struct {
    vbatch fraction, power;
} exp_factors;

// Of sign * x: the sign folds into the constants.
PN_INLINE exp_factors factor_exps(int sign, vbatch x, int n) {
    // Adding this rounds to an integer, and leaves the power's exponent field in the low bits.
    vreal rounder = v_set((real)(3ull << (FRACTION_BITS - 1)) + (EXPONENT_BIAS - 1));
    vbatch power = x, minus_m = x, r = x;
    EACH_VECTOR(i) power.at[i] = v_fma(x.at[i], v_set(sign * (real)1.4426950408889634), rounder);
    EACH_VECTOR(i) minus_m.at[i] = v_sub(rounder, power.at[i]);
#if PN_REAL_BITS == 32
    // ln 2 is within 2e-9 of a float.
    EACH_VECTOR(i) r.at[i] = v_fma(minus_m.at[i], v_set(sign * 0.693147181f), x.at[i]);
#else
    EACH_VECTOR(i) r.at[i] = v_fma(minus_m.at[i], v_set(sign * 0x1.62e42feep-1), x.at[i]);
    EACH_VECTOR(i) r.at[i] = v_fma(minus_m.at[i], v_set(sign * 0x1.a39ef35793c76p-33), r.at[i]);
#endif
    EACH_VECTOR(i) {
        power.at[i] = v_from_bits(vi_shift_left(v_bits(power.at[i]), FRACTION_BITS, PN_REAL_BITS));
    }
    return (exp_factors){polynomials(sign, r, n, twice_exp, sizeof twice_exp / sizeof(real)),
                         power};
}

PN_INLINE vreal v_exp(vreal x) {
    x = v_min(v_set(exp_highest), v_max(v_set(exp_lowest), x));
    exp_factors e = factor_exps(1, (vbatch){{x}}, 1);
    return v_mul(e.fraction.at[0], e.power.at[0]);
}

// numerator / (1 + exp(-x)), for -x within exp's range.
PN_INLINE vbatch over_one_plus_exp(vbatch numerator, vbatch x, int n) {
    exp_factors e = factor_exps(-1, x, n);
    EACH_VECTOR(i) x.at[i] = v_fma(e.fraction.at[i], e.power.at[i], v_set(1));
    EACH_VECTOR(i) x.at[i] = v_div(numerator.at[i], x.at[i]);
    return x;
}

PN_INLINE vbatch times_sigmoids(vbatch factor, vbatch x, int n) {
    EACH_VECTOR(i) x.at[i] = v_max(v_set(-exp_highest), x.at[i]);
    EACH_VECTOR(i) x.at[i] = v_min(v_set(-exp_lowest), x.at[i]);
    return over_one_plus_exp(factor, x, n);
}

PN_INLINE vreal v_times_sigmoid(vreal factor, vreal x) {
    return times_sigmoids((vbatch){{factor}}, (vbatch){{x}}, 1).at[0];
}
PN_INLINE vreal v_sigmoid(vreal x) { return v_times_sigmoid(v_set(1), x); }

PN_INLINE vbatch silus(vbatch x, int n) {
    if (PN_REAL_BITS == 64) return times_sigmoids(x, x, n);
    // Integer minima clamp each sign in turn, on pipes that x86's multiplications leave idle. They
    // lose a NaN, which the numerator keeps.
    vint most = v_bits(v_set(-exp_lowest)), least = v_bits(v_set(-exp_highest));
    vbatch clamped = x;
    EACH_VECTOR(i) clamped.at[i] = v_from_bits(vi_min(v_bits(x.at[i]), most, 32));
    EACH_VECTOR(i) {
        clamped.at[i] = v_from_bits(vi_extreme(v_bits(clamped.at[i]), least, 32, false, false));
    }
    return over_one_plus_exp(x, clamped, n);
}

// A mask, because max(0, -0) differs between instruction sets.
PN_INLINE vreal v_relu(vreal x) { return v_zero_if_at_most(x, v_set(0)); }

// x Phi(x) = relu(x) - a Phi(-a) for a = |x|, which does not cancel. log Phi(-a) is nearly a
// parabola, so one polynomial fits it; past tail_reach the term is below rounding, and dropped.
PN_INLINE vbatch gelus(vbatch x, int n) {
    vbatch a = x;
    EACH_VECTOR(i) a.at[i] = v_zero_unless_below(v_abs(x.at[i]), v_set(tail_reach));
    vbatch log_phi = polynomials(1, a, n, log_tail, sizeof log_tail / sizeof(real));
    exp_factors e = factor_exps(1, log_phi, n);
    EACH_VECTOR(i) a.at[i] = v_mul(a.at[i], e.fraction.at[i]);
    EACH_VECTOR(i) x.at[i] = v_fma(v_neg(a.at[i]), e.power.at[i], v_relu(x.at[i]));
    return x;
}

PN_INLINE vbatch activate(vbatch x, int n, pn_activation activation) {
    if (activation == PN_SILU) return silus(x, n);
    if (activation == PN_GELU) return gelus(x, n);
    if (activation == PN_RELU) EACH_VECTOR(i) x.at[i] = v_relu(x.at[i]);
    return x;
}
