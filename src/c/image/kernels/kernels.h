// The steps that take one row from a frame to a network's input. Rows of bytes in between are the
// caller's scratch, which kernels read and write in whole vectors: each has PN_ROW_SLACK to spare.
#pragma once

#include "core/dtype.h"
#include "platform/dispatch.h"

enum { PN_ROW_SLACK = 64 };

// A resized pixel is a blend of two pairs of neighbours, one above the other. A pixel's channels
// fill a slot of 1, 2 or 4 bytes, and a pair takes two slots.
typedef struct {
    const uint8_t *upper, *lower; // a pair per pixel; the same row where `down` is 0
    int slot, step;               // the right neighbour starts `step` bytes into its pair
    // Minus the share of the right neighbour, for each byte of the result, and minus that of the
    // lower pair. Both are Q15, in which -1 fits and +1 does not.
    const int16_t *across;
    int16_t down;
} pn_blend;

// A byte becomes round((byte - mean) * gain + zero_point), clamped to the range of `dtype`.
typedef struct {
    float mean, gain, zero_point;
    pn_dtype dtype;
} pn_quantizer;

// `count` is in pixels. Planes hold one channel each.
typedef struct {
    // Copies the pair at each offset of `row`, and prefetches the same from the row `ahead` on.
    void (*gather)(const uint8_t *row, const uint32_t *offsets, int slot, int64_t ahead,
                   uint8_t *pairs, int64_t count);
    void (*blend)(const pn_blend *blend, uint8_t *pixels, int64_t count);
    // From slots of 2 bytes to two planes, or from slots of 4 to three.
    void (*split)(const uint8_t *pixels, int slot, uint8_t *const planes[], int64_t count);
    // Y, U and V become R, G and B, in place.
    void (*yuv_to_rgb)(uint8_t *const planes[3], int64_t count);
    void (*quantize)(const uint8_t *plane, pn_quantizer how, uint8_t *to, int64_t count);
    void (*add)(const uint8_t *plane, uint8_t addend, uint8_t *to, int64_t count);
    void (*interleave)(const uint8_t *const planes[3], uint8_t *pixels, int64_t count);
} pn_pixel_kernels;
PN_DECLARE_KERNEL(const pn_pixel_kernels, pn_pixels);

// Writes exactly `count` floats of `dtype`: (byte - mean) * gain. The bytes take turns at the three
// means and gains.
typedef void pn_levels_kernel(const uint8_t *bytes, const double mean[3], const double gain[3],
                              char *out, pn_dtype dtype, int64_t count);
PN_DECLARE_KERNEL(pn_levels_kernel, pn_scale_levels_f32);
PN_DECLARE_KERNEL(pn_levels_kernel, pn_scale_levels_f64);
