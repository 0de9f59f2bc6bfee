// Folding a block into minima and maxima, or into the indices where they lie.
#pragma once

#include "fold/block.h"

void pn_compare_block(pn_folder *folder, const pn_block *block, pn_totals totals);

// For plans that stop early: whether no later element can change any of these results.
bool pn_is_settled(const pn_fold_plan *plan, pn_totals totals, int64_t results);

// Whether such a plan has one result, which its first few elements settle.
bool pn_settles_at_once(const pn_fold_plan *plan);
