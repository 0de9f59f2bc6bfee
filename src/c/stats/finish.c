#include "stats/finish.h"

#include <math.h>
#include <string.h>

#include "core/reductions.h"
#include "move/kernels/copy.h"

// ---- Integer results: rounded half to even, then saturated ----

static __int128 rounded_quotient(__int128 sum, int64_t count) {
    __int128 floor = sum / count - (sum % count < 0), twice_rest = 2 * (sum - floor * count);
    return floor + (twice_rest > count || (twice_rest == count && floor % 2));
}

// `value` is the result as a double.
static __int128 exact_result(const pn_finish_args *args, bool is_mean, pn_totals t, int64_t i,
                             double value) {
    if (pn_is_float(args->x_dtype))
        return isnan(value) ? 0 : (__int128)rint(fmax(-0x1p65, fmin(value, 0x1p65)));
    if (t.count[i] == 0) return 0;
    __int128 sum = (__int128)t.sum[i] + (__int128)t.sum_lo[i];
    return is_mean ? rounded_quotient(sum, (int64_t)t.count[i]) : sum;
}

static void store_integers(const pn_finish_args *args, bool is_mean, pn_totals t, int64_t results,
                           const double *values, char *out, int size) {
    int bits = 8 * size, is_signed = pn_is_signed_int(args->result_dtype);
    __int128 lowest = is_signed ? -((__int128)1 << (bits - 1)) : 0;
    __int128 highest = ((__int128)1 << (bits - is_signed)) - 1;
    double low = size == 8 ? is_signed * -0x1p51 : (double)(int64_t)lowest;
    double high = size == 8 ? 0x1p51 : (double)(int64_t)highest;
    if (PN_KERNEL(pn_totals_math)->round_small(t, values, results, low, high, out, size)) return;
    for (int64_t i = 0; i < results; i++) {
        __int128 exact = exact_result(args, is_mean, t, i, values[i]);
        uint64_t word = (uint64_t)(exact < lowest ? lowest : exact > highest ? highest : exact);
        memcpy(out + i * size, &word, size);
    }
}

// ---- Each kind of result ----

// Where the results of one unit go.
typedef struct {
    int64_t results, first, step;
    int size;
    double *spare;
} placing;

// Where to compute results for an array: in it, if they are neighbours there.
static char *dense_place(const placing *p, void *array) {
    return p->step == 1 || p->results == 1 ? (char *)array + p->first * p->size : (char *)p->spare;
}

static void place(const placing *p, void *array, const void *dense) {
    char *to = (char *)array + p->first * p->size;
    if (to != dense) PN_KERNEL(pn_copy)(to, p->step * p->size, dense, p->size, p->size, p->results);
}

static void finish_sums(const pn_finish_args *args, bool is_mean, pn_totals t, const placing *p,
                        double *values) {
    pn_dtype dtype = args->result_dtype;
    char *out = dense_place(p, args->result);
    if (t.lo_is_zero && !is_mean && !pn_sums_are_scaled(args->x_dtype))
        values = t.sum;
    else
        PN_KERNEL(pn_totals_math)
            ->sums_or_means(t, p->results, args->x_dtype, is_mean,
                            values = dtype == PN_F64 ? (double *)out : values);
    if (!pn_is_float(dtype))
        store_integers(args, is_mean, t, p->results, values, out, p->size);
    else if ((char *)values != out)
        PN_KERNEL(pn_store_reals_f64)(out, values, dtype, p->results);
    place(p, args->result, out);
}

static void finish_mean_std(const pn_finish_args *args, pn_totals t, const placing *p,
                            double *values) {
    char *out = dense_place(p, args->result);
    double *std = out == (char *)p->spare ? values : (double *)args->second + p->first;
    PN_KERNEL(pn_totals_math)->mean_std(t, p->results, args->ddof, false, (double *)out, std);
    place(p, args->second, std);
    place(p, args->result, out);
}

static void finish_spread(const pn_finish_args *args, bool is_variance, pn_totals t,
                          const placing *p, double *values) {
    char *out = dense_place(p, args->result);
    PN_KERNEL(pn_totals_math)->mean_std(t, p->results, args->ddof, is_variance, p->spare, values);
    PN_KERNEL(pn_store_reals_f64)(out, values, args->result_dtype, p->results);
    place(p, args->result, out);
}

static bool finish_extremes(const pn_finish_args *args, pn_totals t, char *extremes,
                            const placing *p, bool counted, void *array) {
    bool found = true;
    if (args->initial) {
        PN_KERNEL(pn_copy)((char *)p->spare, p->size, args->initial, 0, p->size, p->results);
        pn_merge_extremes(extremes, (char *)p->spare, p->results, args->x_dtype,
                          pn_describe(args->op).gathers == PN_GATHERS_GREATEST);
    }
    for (int64_t i = 0; counted && !args->initial && i < p->results; i++) {
        if (t.count[i] > 0) continue;
        if (!args->skipna)
            found = false;
        else
            PN_KERNEL(pn_store_reals_f64)(extremes + i * p->size, &(double){NAN}, args->x_dtype, 1);
    }
    if (args->x_dtype == PN_BOOL)
        for (int64_t i = 0, results = p->results; i < results; i++) extremes[i] = extremes[i] != 0;
    place(p, array, extremes);
    return found;
}

static bool finish_indices(const pn_finish_args *args, pn_totals t, const placing *p,
                           bool counted) {
    int64_t signs = 0;
    for (int64_t i = 0; counted && i < p->results; i++) signs |= t.indices[i];
    place(p, args->result, t.indices);
    return signs >= 0;
}

bool pn_finish_totals(const pn_finish_args *args, const pn_totals *totals, int64_t results,
                      bool counted, int64_t first, int64_t step, double *scratch) {
    pn_totals t = *totals;
    placing p = {results, first, step, pn_size(args->result_dtype), scratch + results};
    switch (args->op) {
    case PN_SUM: finish_sums(args, false, t, &p, scratch); break;
    case PN_MEAN: finish_sums(args, true, t, &p, scratch); break;
    case PN_MEAN_STD: finish_mean_std(args, t, &p, scratch); break;
    case PN_MOMENTS: break; // it has no outputs
    case PN_VAR: finish_spread(args, true, t, &p, scratch); break;
    case PN_STD: finish_spread(args, false, t, &p, scratch); break;
    case PN_MIN:
    case PN_MAX: return finish_extremes(args, t, t.extremes, &p, counted, args->result);
    case PN_MIN_MAX:
        finish_extremes(args, t, t.extremes, &p, counted, args->result);
        return finish_extremes(args, t, t.maxima, &p, counted, args->second);
    case PN_ARGMIN:
    case PN_ARGMAX: return finish_indices(args, t, &p, counted);
    }
    return true;
}
