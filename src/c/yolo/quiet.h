// Turns a score threshold into a range of stored values, which can be rejected as they are.
#pragma once

#include "yolo/kernels/kernels.h"

// Every value in the range is a valid score that would not pass. False if there is no such range.
bool pn_find_quiet_range(const pn_fields *scores, bool activated, float threshold,
                         pn_quiet_range *quiet);
