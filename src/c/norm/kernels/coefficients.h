// From statistics to what the affine kernel applies.
#pragma once

#include "fold/kernels/totals.h"
#include "norm/kernels/affine.h"

// Also fills the mean and rstd to save.
typedef void pn_totals_to_coefficients(pn_totals t, int64_t results, const pn_norm_args *args,
                                       pn_coefficients *out, void *mean, void *rstd);
PN_DECLARE_KERNEL(pn_totals_to_coefficients, pn_coefficients_of_totals);
