// The schedule of the networks' usual norms, where each group is a short, dense row of floats.
//
// A *batch* of rows is summed about zero, and written. That needs none of the fold's plan, totals
// and checks, which cost a narrow row more than its elements do, and a cold call microseconds.
#pragma once

#include "pynorm.h"

// Returns false, with nothing done, if the call is of another kind. `any_norm` is given the rare
// rows whose squares are out of range.
bool pn_try_short_rows(const pn_norm_args *args, pn_status any_norm(const pn_norm_args *),
                       pn_status *status);
