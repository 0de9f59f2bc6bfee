// Float sums and means across a few rows, written straight to the results. Taking each result
// through float64 totals would cost more than its few additions.
#pragma once

#include "fold/fold.h"

// Returns false if the call must be folded after all: it is of another kind, or some sum is not
// finite, and only the fold tells an overflow from an infinity.
bool pn_try_few_rows(const pn_finish_args *finish, const pn_fold_plan *plan);
