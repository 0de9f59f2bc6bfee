// Running totals, one entry per result, and the arithmetic on them. All of it is in float64.
#pragma once

#include "fold/kernels/fold.h"

// Sums of d = (x - pivot) * scale and of its square, each as the unevaluated sum of two doubles,
// which is exact for integers. Plain sums use the first three arrays. A minimum or maximum
// keeps values of x's dtype in the place of `sum`.
typedef struct {
    double *count, *sum, *sum_lo, *squares, *squares_lo, *pivot, *scale;
    bool lo_is_zero;
} pn_totals;

// What keeps the moments kernel accurate. The sums of squares must stay below `largest`, and
// their mean above `least` unless the pivot is so large that every d is 0 or safely squared.
typedef struct {
    double largest, least, safe_pivot;
    double down, up; // the scales that restore this
    pn_dtype precision;
    bool integer_pivot;
} pn_frame_rules;

typedef struct {
    // total + lo += addend, with the rounding error kept in lo.
    void (*add)(double *total, double *lo, const double *addend, int64_t results);
    void (*add_plain)(double *total, const double *addend, int64_t results);
    void (*fill)(double *array, double value, int64_t results);
    // Whether a block's sum is not finite in a result whose total still is.
    bool (*newly_spoiled)(const double *total, const double *block, int64_t results);

    // These two change the pivot or scale of results that `block` would make inaccurate. A pivot
    // moves if the mean lies `reach` standard deviations from it, which is at most 1. They return
    // whether the block must be summed again.
    bool (*rescale)(pn_totals t, const pn_sums *block, int64_t results,
                    const pn_frame_rules *rules);
    bool (*recentre)(pn_totals t, const pn_sums *block, int64_t results,
                     const pn_frame_rules *rules, double reach);
    // If `centred`, this leaves each pivot at the joint mean.
    void (*merge_moments)(pn_totals into, pn_totals from, int64_t results, bool centred);

    void (*sums_or_means)(pn_totals t, int64_t results, bool means, double *out);
    // Rounds values to integers of `size` bytes, clamped to [low, high]. False, with `out` not
    // to be trusted, unless every total is below 2^51, and no value is NaN.
    bool (*round_small)(pn_totals t, const double *values, int64_t results, double low, double high,
                        char *out, int size);
    void (*mean_std)(pn_totals t, int64_t results, double ddof, bool squared, double *mean,
                     double *std);
} pn_totals_kernels;

PN_DECLARE_KERNEL(const pn_totals_kernels, pn_totals_math);
