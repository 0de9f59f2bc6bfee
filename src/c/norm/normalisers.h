// The first pass of a norm alone, for the gradients.
#pragma once

#include "pynorm.h"

// Arrays in the norm's precision, with one entry for each result. The normalised x is
// (x * scale + minus_pivot) * factor + offset, which norm/kernels/affine.h explains.
typedef struct {
    void *scale, *minus_pivot, *factor, *offset, *rstd, *mean;
} pn_normalisers;

// Reads only the nest, x and its dtype, real, scaling and eps.
pn_status pn_find_normalisers(const pn_norm_args *args, const pn_normalisers *out);
