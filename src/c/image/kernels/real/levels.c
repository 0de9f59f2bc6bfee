// From grey levels to a network's floats.
#include "image/kernels/kernels.h"
#include "simd/real.h"

// Three vectors hold a whole number of pixels, so their means and gains repeat.
typedef struct {
    vreal mean[3], gain[3];
} pattern;

PN_INLINE vreal scaled(const uint8_t *bytes, const pattern *by, int turn) {
    vreal levels = v_load(bytes + turn * LANES, PN_U8, LANES);
    return v_mul(v_sub(levels, by->mean[turn]), by->gain[turn]);
}

PN_INLINE void scale_row(const uint8_t *bytes, pattern by, char *out, int64_t ahead, pn_dtype dtype,
                         int64_t count) {
    int step = LANES * pn_size(dtype);
    for (; count > 0; count -= 3 * LANES, bytes += 3 * LANES, out += 3 * step) {
        // All are loaded before any is stored, which lets an in-order core overlap them.
        vreal values[] = {scaled(bytes, &by, 0), scaled(bytes, &by, 1), scaled(bytes, &by, 2)};
        if (count < 3 * LANES) {
#pragma GCC unroll 3
            for (int turn = 0; turn < 3; turn++) {
                int some = (int)pn_min(LANES, count - turn * LANES);
                if (some > 0) v_store(out + turn * step, values[turn], dtype, some);
            }
            return;
        }
        v_prefetch(out, ahead), v_prefetch(out + 2 * step, ahead);
#pragma GCC unroll 3
        for (int turn = 0; turn < 3; turn++) v_store(out + turn * step, values[turn], dtype, LANES);
    }
}

void PN_DEFINE_REAL_KERNEL(pn_scale_levels)(const uint8_t *bytes, const pn_scaling_pattern *given,
                                            char *out, int64_t ahead, pn_dtype dtype,
                                            int64_t count) {
    _Static_assert(LANES + 2 <= PN_PATTERN, "a vector may start at any of three channels");
    const real *means = (const real *)given, *gains = means + PN_PATTERN;
    pattern by;
    for (int turn = 0; turn < 3; turn++) {
        by.mean[turn] = v_load(means + turn * LANES % 3, PN_REAL, LANES);
        by.gain[turn] = v_load(gains + turn * LANES % 3, PN_REAL, LANES);
    }
    if (PN_REAL_BITS == 64 || dtype == PN_F32)
        scale_row(bytes, by, out, ahead, PN_REAL, count);
    else if (dtype == PN_F16)
        scale_row(bytes, by, out, ahead, PN_F16, count);
    else
        scale_row(bytes, by, out, ahead, PN_BF16, count);
}
