#pragma once

#include <stdint.h>

#include "platform/dispatch.h"

// Sets to 0 those of `count` dense elements of `size` bytes whose byte in the mask is 0.
typedef void pn_clear_kernel(char *y, const uint8_t *mask, int size, int64_t count);
PN_DECLARE_KERNEL(pn_clear_kernel, pn_clear_row);
