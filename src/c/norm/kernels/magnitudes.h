#pragma once

#include <stdint.h>

#include "platform/dispatch.h"

// The least magnitude but 0, and the greatest. NaN is passed over.
typedef struct {
    double least, greatest;
} pn_magnitudes;

typedef pn_magnitudes pn_magnitudes_kernel(const void *reals, int64_t count);
PN_DECLARE_KERNEL(pn_magnitudes_kernel, pn_find_magnitudes_f32);
PN_DECLARE_KERNEL(pn_magnitudes_kernel, pn_find_magnitudes_f64);
