#pragma once

#include "pynorm.h"

// The last step of a masked norm: sets y to 0 wherever the mask is 0.
void pn_clear_unselected(const pn_norm_args *args);
