// From grey levels to a network's floats.
#include "image/kernels/kernels.h"
#include "simd/real.h"

// Three vectors hold a whole number of pixels, so their means and gains repeat.
typedef struct {
    vreal mean[3], gain[3];
} pattern;

PN_INLINE void scale_vector(const uint8_t *bytes, const pattern *by, int turn, char *out,
                            pn_dtype dtype, int count) {
    vreal v = v_mul(v_sub(v_load(bytes, PN_U8, LANES), by->mean[turn]), by->gain[turn]);
    v_store(out, v, dtype, count);
}

PN_INLINE void scale_row(const uint8_t *bytes, pattern by, char *out, pn_dtype dtype,
                         int64_t count) {
    int64_t at = 0;
    for (; at + 3 * LANES <= count; at += 3 * LANES) {
#pragma GCC unroll 3
        for (int turn = 0; turn < 3; turn++) {
            int64_t i = at + turn * LANES;
            scale_vector(bytes + i, &by, turn, out + i * pn_size(dtype), dtype, LANES);
        }
    }
#pragma GCC unroll 3
    for (int turn = 0; turn < 3; turn++, at += LANES) {
        if (at >= count) break;
        int some = (int)pn_min(LANES, count - at);
        scale_vector(bytes + at, &by, turn, out + at * pn_size(dtype), dtype, some);
    }
}

void PN_DEFINE_REAL_KERNEL(pn_scale_levels)(const uint8_t *bytes, const double mean[3],
                                            const double gain[3], char *out, pn_dtype dtype,
                                            int64_t count) {
    real means[LANES + 2], gains[LANES + 2];
    for (int i = 0; i < LANES + 2; i++) means[i] = (real)mean[i % 3], gains[i] = (real)gain[i % 3];
    pattern by;
    for (int turn = 0; turn < 3; turn++) {
        by.mean[turn] = v_load(means + turn * LANES % 3, PN_REAL, LANES);
        by.gain[turn] = v_load(gains + turn * LANES % 3, PN_REAL, LANES);
    }
    if (PN_REAL_BITS == 64 || dtype == PN_F32)
        scale_row(bytes, by, out, PN_REAL, count);
    else if (dtype == PN_F16)
        scale_row(bytes, by, out, PN_F16, count);
    else
        scale_row(bytes, by, out, PN_BF16, count);
}
