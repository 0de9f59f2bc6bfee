// Float sums and means across a few rows, where a result's way through the totals would cost more
// than its sum.
#pragma once

#include "fold/fold.h"

// False if the call needs the totals after all: it is of another kind, or some sum is not finite,
// and only they tell an overflow from an infinity.
bool pn_try_few_rows(const pn_reduce_args *args, pn_fold_plan *plan);
