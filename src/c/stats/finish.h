#pragma once

#include "fold/fold.h"

int64_t pn_finish_scratch_bytes(int64_t results);

// Stores results `first`, `first + step`, ... False if a minimum or maximum had nothing to give.
bool pn_finish_totals(const pn_finish_args *args, const pn_totals *totals, int64_t results,
                      bool counted, int64_t first, int64_t step, void *scratch);
