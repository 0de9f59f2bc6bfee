#pragma once

#include "fold/kernels/fold.h"

// The minimum and the maximum of each row in one pass, as pn_find_extremes gives them. Returns
// false, with nothing written, for a tile that it does not take.
typedef bool pn_min_max_kernel(const pn_tile *tile, char *minima, char *maxima);
PN_DECLARE_WIDE_KERNEL(pn_min_max_kernel, pn_min_max_along);
