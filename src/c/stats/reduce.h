#pragma once

#include "fold/fold.h"

// Plans the fold that `op` needs. Of args->finish it reads only x_dtype and skipna.
void pn_plan_reduction(pn_fold_plan *plan, pn_reduction op, const pn_reduce_args *args,
                       int64_t result_group);
