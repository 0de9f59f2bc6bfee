// From totals to results in their dtype.
#include "stats/finish.h"

#include <math.h>
#include <string.h>

#include "fold/kernels/copy.h"

int64_t pn_finish_scratch_bytes(int64_t results) {
    return 2 * results * (int64_t)sizeof(double) + 64;
}

// ---- Integer results: rounded half to even, then saturated ----

static __int128 rounded_quotient(__int128 sum, int64_t count) {
    __int128 floor = sum / count - (sum % count < 0), twice_rest = 2 * (sum - floor * count);
    return floor + (twice_rest > count || (twice_rest == count && floor % 2));
}

// `value` is the result as a double.
static __int128 exact_result(const pn_finish_args *args, pn_totals t, int64_t i, double value) {
    if (pn_is_float(args->x_dtype))
        return isnan(value) ? 0 : (__int128)rint(fmax(-0x1p65, fmin(value, 0x1p65)));
    if (t.count[i] == 0) return 0;
    __int128 sum = (__int128)t.sum[i] + (__int128)t.sum_lo[i];
    return args->op == PN_MEAN ? rounded_quotient(sum, (int64_t)t.count[i]) : sum;
}

static void store_integers(const pn_finish_args *args, pn_totals t, int64_t results,
                           const double *values, char *out, int size) {
    int bits = 8 * size, is_signed = pn_is_signed_int(args->result_dtype);
    __int128 lowest = is_signed ? -((__int128)1 << (bits - 1)) : 0;
    __int128 highest = ((__int128)1 << (bits - is_signed)) - 1;
    double low = fmax((double)lowest, -0x1p51), high = fmin((double)highest, 0x1p51);
    if (PN_KERNEL(pn_totals_math)->round_small(t, values, results, low, high, out, size)) return;
    for (int64_t i = 0; i < results; i++) {
        __int128 exact = exact_result(args, t, i, values[i]);
        uint64_t word = (uint64_t)(exact < lowest ? lowest : exact > highest ? highest : exact);
        memcpy(out + i * size, &word, size);
    }
}

// ---- Each kind of result ----

static void finish_sums(const pn_finish_args *args, pn_totals t, int64_t results, double *values,
                        char *out) {
    pn_dtype dtype = args->result_dtype;
    if (t.lo_is_zero && args->op == PN_SUM && pn_is_float(dtype)) {
        PN_KERNEL(pn_store_reals_f64)(out, t.sum, dtype, results);
        return;
    }
    PN_KERNEL(pn_totals_math)
        ->sums_or_means(t, results, args->op == PN_MEAN, dtype == PN_F64 ? (double *)out : values);
    if (!pn_is_float(dtype))
        store_integers(args, t, results, values, out, pn_size(dtype));
    else if (dtype != PN_F64)
        PN_KERNEL(pn_store_reals_f64)(out, values, dtype, results);
}

static bool finish_extremes(const pn_finish_args *args, pn_totals t, int64_t results, bool counted,
                            char *spare) {
    int size = pn_size(args->x_dtype);
    if (args->initial) {
        PN_KERNEL(pn_copy)(spare, size, args->initial, 0, size, results);
        pn_fold_kind kind = args->op == PN_MAX ? PN_FOLD_MAX : PN_FOLD_MIN;
        pn_merge_totals(t, (pn_totals){.sum = (double *)spare}, results, kind, args->x_dtype,
                        false);
        return true;
    }
    for (int64_t i = 0; counted && i < results; i++) {
        if (t.count[i] > 0) continue;
        if (!args->skipna) return false;
        PN_KERNEL(pn_store_reals_f64)((char *)t.sum + i * size, &(double){NAN}, args->x_dtype, 1);
    }
    return true;
}

bool pn_finish_totals(const pn_finish_args *args, const pn_totals *totals, int64_t results,
                      bool counted, int64_t first, int64_t step, void *scratch) {
    pn_totals t = *totals;
    int size = pn_size(args->result_dtype);
    char *result = (char *)args->result + first * size;
    double *values = scratch, *spare = values + results;
    bool is_dense = step == 1 || results == 1, found = true;
    char *dense = is_dense ? result : (char *)spare;
    if (args->op == PN_MEAN_STD) {
        double *std = args->std + first;
        PN_KERNEL(pn_totals_math)
            ->mean_std(t, results, args->ddof, args->std_squared, (double *)dense,
                       is_dense ? std : values);
        if (!is_dense)
            PN_KERNEL(pn_copy)((char *)std, step * size, (char *)values, size, size, results);
    } else if (args->op == PN_MIN || args->op == PN_MAX) {
        found = finish_extremes(args, t, results, counted, (char *)spare);
        dense = (char *)t.sum;
    } else {
        finish_sums(args, t, results, values, dense);
    }
    if (dense != result) PN_KERNEL(pn_copy)(result, step * size, dense, size, size, results);
    return found;
}
