// Whether a norm writes its result through the caches or past them.
#pragma once

#include "pynorm.h"

// Whether a result of this size, and an input as large, are taken not to fit the last cache.
bool pn_is_from_memory(int64_t bytes);

// Whether every kernel row of y is whole vectors, of any width, that uncached stores can write.
bool pn_has_aligned_rows(const pn_norm_args *args, int64_t row_bytes);

bool pn_should_bypass_cache(const pn_norm_args *args, int64_t row_bytes);
