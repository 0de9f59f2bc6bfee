#define _DEFAULT_SOURCE
#include "platform/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

bool pn_is_resident(const void *address) {
    uintptr_t page = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    char state;
    return mincore((void *)page, 1, (void *)&state) != 0 || state & 1;
}
