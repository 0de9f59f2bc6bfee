// Also compiled for: avx512
#include "stats/kernels/tally.h"

#include <string.h>

#include "fold/kernels/moments.h"

PN_INLINE bool needs_no_scale(double value) {
    double size = fabs(value);
    return !((size > PN_LARGEST_UNSCALED) | ((size < pn_f64_rules.safe_pivot) & (size > 0)));
}

PN_INLINE double power_of_two(int64_t exponent) {
    return (double_bits){.bits = (exponent + 1023) << 52}.real;
}

PN_INLINE int16_t exponent_of(double power) {
    return (int16_t)(((uint64_t)(double_bits){power}.bits >> 52) - 1023);
}

// ---- To and from totals ----

static void copy_or_clear(double *to, const double *from, int64_t results) {
    if (from)
        memcpy(to, from, (size_t)results * sizeof(double));
    else
        memset(to, 0, (size_t)results * sizeof(double));
}

static void load(pn_totals to, const pn_tally *tally) {
    const pn_tally from = *tally;
    int64_t results = from.size;
    copy_or_clear(to.count, from.counts, results);
    EACH_RESULT(i) to.count[i] += from.count;
    copy_or_clear(to.sum, from.sum, results), copy_or_clear(to.sum_lo, from.sum_lo, results);
    if (from.exponent) EACH_RESULT(i) to.scale[i] = power_of_two(from.exponent[i]);
    if (!from.pivot) return;
    // A merge keeps the smaller scale. Zeros are exact at any, so they yield to tiny values.
    EACH_RESULT(i) {
        double pivot = from.pivot[i], squares = from.squares[i];
        to.pivot[i] = pivot, to.squares[i] = squares, to.squares_lo[i] = 0;
        to.scale[i] = (pivot == 0) & (squares == 0) ? pn_f64_rules.up : to.scale[i];
    }
}

// The scale becomes 1 wherever float64 allows it, as add_frame needs that.
static void store_moments(pn_tally to, pn_totals from) {
    int64_t results = to.size;
    EACH_RESULT(i) {
        moments m = get(from, i), plain = scaled_to(m, 1);
        bool is_constant = (m.squares == 0) & needs_no_scale(m.pivot);
        bool fits = (plain.squares >= m.count * pn_f64_rules.least) &
                    (plain.squares <= pn_f64_rules.largest) &
                    (fabs(m.pivot) <= PN_LARGEST_UNSCALED);
        bool is_plain = is_constant | fits | (m.count == 0) | (m.sum != m.sum);
        double sum = whole(m.sum, m.sum_lo), squares = whole(m.squares, m.squares_lo);
        double by = is_plain ? inverse_of_power(m.scale) : 1;
        to.pivot[i] = m.count > 0 ? m.pivot : 0;
        to.sum[i] = sum * by, to.squares[i] = squares * by * by;
        to.exponent[i] = exponent_of(is_plain ? 1 : m.scale);
    }
}

static void store(const pn_tally *tally, pn_totals from) {
    const pn_tally to = *tally;
    int64_t results = to.size;
    if (to.counts) EACH_RESULT(i) to.counts[i] = from.count[i] - to.count;
    if (to.pivot) {
        store_moments(to, from);
        return;
    }
    if (to.exponent) EACH_RESULT(i) to.exponent[i] = exponent_of(from.scale[i]);
    if (!to.sum_lo) {
        EACH_RESULT(i) to.sum[i] = whole(from.sum[i], from.sum_lo[i]);
        return;
    }
    EACH_RESULT(i) {
        double a = from.sum[i], b = from.sum_lo[i];
        to.sum[i] = a + b, to.sum_lo[i] = rounding_error(a, b, a + b);
    }
}

static void centre(pn_totals to, pn_totals from, int64_t results) {
    EACH_RESULT(i) {
        moments m = get(from, i);
        put(to, i, moved_to(m, m.count > 0 ? mean_of(m) : 0));
    }
}

// ---- A frame at a time ----

// Welford's update, except that `sum` keeps what rounding the mean to a pivot leaves over. So a
// mean far larger than the std costs no accuracy. Moving the pivot by `shift` takes
// shift * (old sum + new sum) from the squares: about d^2 / n, so at most one bit cancels. The
// first element becomes the pivot exactly, and a constant gives d = 0 from then on.
PN_INLINE void add_element(pn_tally t, int64_t i, double d, double count, double per_element) {
    double pivot = t.pivot[i], sum = t.sum[i] + d;
    double mean = pivot + sum * per_element, shift = mean - pivot, rest = fma(-count, shift, sum);
    t.pivot[i] = mean, t.sum[i] = rest;
    t.squares[i] += d * d - shift * (sum + rest);
}

static bool add_frame(const pn_tally *tally, const double *x, const uint8_t *selected,
                      bool may_be_extreme) {
    const pn_tally t = *tally;
    int64_t results = t.size, any_extreme = 0;
    int16_t any_scaled = 0;
    EACH_RESULT(i) any_scaled |= t.exponent[i];
    if (may_be_extreme) EACH_RESULT(i) any_extreme |= needs_no_scale(x[i]) ? 0 : -1;
    if (any_scaled || any_extreme) return false;

    if (selected) {
        EACH_RESULT(i) {
            double further = t.counts[i] + (selected[i] ? 1 : 0), count = t.count + further;
            double d = x[i] - t.pivot[i];
            t.counts[i] = further;
            add_element(t, i, selected[i] ? d : 0, count, 1 / (count > 1 ? count : 1));
        }
    } else if (t.counts) {
        EACH_RESULT(i) {
            double count = t.count + t.counts[i] + 1;
            add_element(t, i, x[i] - t.pivot[i], count, 1 / count);
        }
    } else {
        double count = t.count + 1, per_element = 1 / count;
        EACH_RESULT(i) add_element(t, i, x[i] - t.pivot[i], count, per_element);
    }
    return true;
}

static void select_numbers(uint8_t *selected, const double *x, const uint8_t *mask,
                           int64_t results) {
    if (mask)
        EACH_RESULT(i) selected[i] = (x[i] == x[i]) & (mask[i] != 0);
    else
        EACH_RESULT(i) selected[i] = x[i] == x[i];
}

const pn_tally_kernels PN_DEFINE_KERNEL(pn_tally_math) = {load, store, centre, add_frame,
                                                          select_numbers};
