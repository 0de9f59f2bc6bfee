#include "fold/kernels/copy.h"

#include "simd/simd.h"

// Picks one of 2 to 4 interleaved channels, and returns how many elements it copied. A vector
// load spans the gap after its last element, so the very last element is left to the caller.
PN_INLINE int64_t pick_channel(char *to, const char *from, int step, int size, int64_t count) {
    int lanes = VECTOR_BYTES / size;
    if (count <= lanes) return 0;
    int64_t last = count - 1 - lanes;
    for (int64_t i = 0; i < last; i += lanes)
        vi_store(to + i * size, vi_load_every(from + i * size * step, step, 8 * size));
    vi_store(to + last * size, vi_load_every(from + last * size * step, step, 8 * size));
    return count - 1;
}

PN_INLINE void copy_sized(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                          int size, int64_t count) {
    int64_t i = 0;
    if (to_stride == size && from_stride == 0) {
        vint repeated = vi_set(load_word(from, size), 8 * size);
        for (; (i + VECTOR_BYTES / size) <= count; i += VECTOR_BYTES / size)
            vi_store(to + i * size, repeated);
    } else if (to_stride == size && size <= 4) {
        if (from_stride == 2 * size) i = pick_channel(to, from, 2, size, count);
        if (from_stride == 3 * size) i = pick_channel(to, from, 3, size, count);
        if (from_stride == 4 * size) i = pick_channel(to, from, 4, size, count);
    }
    pn_copy_spaced(to + i * to_stride, to_stride, from + i * from_stride, from_stride, size,
                   count - i);
}

void PN_DEFINE_KERNEL(pn_copy)(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                               int size, int64_t count) {
    if (to_stride == size && from_stride == size)
        memcpy(to, from, count * size);
    else if (size == 1)
        copy_sized(to, to_stride, from, from_stride, 1, count);
    else if (size == 2)
        copy_sized(to, to_stride, from, from_stride, 2, count);
    else if (size == 4)
        copy_sized(to, to_stride, from, from_stride, 4, count);
    else
        copy_sized(to, to_stride, from, from_stride, 8, count);
}
