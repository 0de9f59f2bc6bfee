#include "norm/kernels/clear.h"

#include "simd/simd.h"

// Where all are selected, y is not touched, and so need not come back from memory.
PN_INLINE void clear_some(char *y, const uint8_t *mask, int size, int count) {
    int lanes = VECTOR_BYTES / size;
    vint unselected = vi_load_unselected(mask, count, 8 * size);
    if (!vi_any(unselected)) return;
    vi_store_some(y, vi_and_not(vi_load_some(y, count, lanes, size), unselected), count, lanes,
                  size);
}

PN_INLINE void clear_sized(char *y, const uint8_t *mask, int size, int64_t count) {
    int64_t lanes = VECTOR_BYTES / size, at = 0;
    for (; at + lanes <= count; at += lanes) clear_some(y + at * size, mask + at, size, (int)lanes);
    if (at < count) clear_some(y + at * size, mask + at, size, (int)((count - at) & (lanes - 1)));
}

void PN_DEFINE_KERNEL(pn_clear_row)(char *y, const uint8_t *mask, int size, int64_t count) {
    if (size == 2)
        clear_sized(y, mask, 2, count);
    else if (size == 4)
        clear_sized(y, mask, 4, count);
    else
        clear_sized(y, mask, 8, count);
}
