// Where a weight and a bias stay the same along a row, its coefficients are *premultiplied*:
//   (d * factor + offset) * weight + bias = d * (factor * weight) + (offset * weight + bias)
// That saves an operation an element, but the two new coefficients can leave the range of floats
// although no result does. Then the left side is computed as it stands.
#pragma once

#include <float.h>

#include "norm/kernels/magnitudes.h"
#include "pynorm.h"

typedef struct {
    pn_magnitudes weights;
    double greatest_bias;
} pn_param_range;

PN_INLINE pn_magnitudes pn_measure_param(const pn_norm_args *args, const void *param) {
    int64_t first = 0, last = 0;
    for (int d = 0; d < args->nest->rank; d++) {
        int64_t reach = (args->nest->dims[d].size - 1) * args->nest->dims[d].step[PN_PARAM];
        first += pn_min(reach, 0), last += pn_max(reach, 0);
    }
    return PN_REAL_KERNEL(pn_find_magnitudes, args->real)(
        (const char *)param + first * pn_size(args->real), last - first + 1);
}

// Of a norm that has a weight.
PN_INLINE pn_param_range pn_measure_params(const pn_norm_args *args) {
    return (pn_param_range){pn_measure_param(args, args->weight),
                            args->bias ? pn_measure_param(args, args->bias).greatest : 0};
}

PN_INLINE bool pn_may_premultiply(pn_magnitudes factors, pn_param_range params,
                                  pn_dtype precision) {
    double lowest = precision == PN_F32 ? FLT_MIN : DBL_MIN;
    double highest = precision == PN_F32 ? FLT_MAX : DBL_MAX;
    // An offset is at most about 1, as the pivot lies within a standard deviation of the mean.
    return factors.least * params.weights.least >= lowest &&
           factors.greatest * params.weights.greatest <= highest &&
           2 * params.weights.greatest + params.greatest_bias <= highest;
}
