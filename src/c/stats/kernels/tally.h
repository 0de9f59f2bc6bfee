// Kernels that move a run of a tally's results to and from totals, or add a frame to them.
#pragma once

#include "fold/kernels/totals.h"
#include "stats/api.h"

// A tally's moments are in float64, which needs a scale for few values. Those that are 0, or lie
// between safe_pivot and this, have differences whose squares are 0 or safe to sum.
#define PN_LARGEST_UNSCALED 0x1p449

// Results [first, first + size) of a tally.
PN_INLINE pn_tally pn_tally_part(pn_tally t, int64_t first, int64_t size) {
#define SKIP(array) t.array = t.array ? t.array + first : 0
    SKIP(counts), SKIP(sum), SKIP(squares), SKIP(pivot), SKIP(sum_lo), SKIP(exponent);
#undef SKIP
    t.size = size;
    return t;
}

typedef struct {
    void (*load)(pn_totals to, const pn_tally *from);
    // The tally's `count` must be the new one already; `counts`, if any, gets the rest.
    void (*store)(const pn_tally *to, pn_totals from);
    // Moves each pivot to its mean, or to the whole number nearest that.
    void (*centre)(pn_totals to, pn_totals from, int64_t results, bool is_whole);
    // Moves whole pivots to 0 where that is exact, which gives the totals of a single call.
    void (*uncentre)(pn_totals totals, int64_t results);
    // Adds all but `count`. Returns false, and changes nothing, if some result has a scale.
    bool (*merge_unscaled)(const pn_tally *into, const pn_tally *from);
    // Adds one element to each result's moments, where `selected` is NULL or not 0. With it,
    // `counts` goes up; without, the caller adds to `count` afterwards. Returns false, and changes
    // nothing, if some result has or might need a scale.
    bool (*add_frame)(const pn_tally *to, const double *x, const uint8_t *selected,
                      bool may_be_extreme);
    // The same in two steps for several frames, and a tally that is not empty and has no `counts`.
    // The first adds a frame's d and d^2 to sums that start at zero. Each can refuse like
    // add_frame.
    bool (*gather_frame)(const pn_tally *to, const double *x, double *sums, double *squares);
    bool (*add_gathered)(const pn_tally *to, const double *sums, const double *squares,
                         int64_t frames);
    // Writes 0 where x is NaN, and elsewhere the mask's byte, or 1 if it is NULL.
    void (*select_numbers)(uint8_t *selected, const double *x, const uint8_t *mask,
                           int64_t results);
} pn_tally_kernels;

PN_DECLARE_WIDE_KERNEL(const pn_tally_kernels, pn_tally_math);
