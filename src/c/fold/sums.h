// Adding a block to the totals of its unit, and summing it again where that keeps them accurate.
#pragma once

#include "fold/block.h"

void pn_add_block(pn_folder *folder, const pn_block *block, pn_totals totals, bool is_first);
