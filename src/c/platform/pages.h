#pragma once

#include <stdbool.h>

// Whether memory stands behind this address already, so that a write to it will not fault. True
// where the system cannot say. It takes a system call.
bool pn_is_resident(const void *address);
