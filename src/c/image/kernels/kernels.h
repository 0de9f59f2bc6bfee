// The steps that take one row from a frame to a network's input. Rows of bytes in between are the
// caller's scratch, which kernels read and write in whole vectors: each has PN_ROW_SLACK to spare.
#pragma once

#include "core/dtype.h"
#include "platform/dispatch.h"

enum { PN_ROW_SLACK = 64 };

// Each byte of a resized row is a blend of two neighbours in one row of the frame, and of the same
// two in the next. A group of 8 such bytes finds all its neighbours in one window of 32 bytes.
enum { PN_GROUP = 8, PN_WINDOW = 32 };

// For four groups. They are stored in the order 0, 2, 1, 3, in which vi_pack_rounded takes them.
typedef struct {
    uint8_t picks[4][PN_GROUP][2]; // where in the window the left and right neighbours lie
    // Minus the share of the right neighbour, in Q15, which can hold -1 but not +1.
    int16_t across[4][PN_GROUP];
    uint32_t starts[4]; // where in the row each window starts
    uint32_t padding[4];
} pn_taps;

typedef struct {
    const pn_taps *taps;
    const uint8_t *upper, *lower; // `lower` is not read where `down` is 0
    int16_t down;                 // minus the lower row's share, in Q15
    int64_t ahead;                // how far on the rows for the next call lie
} pn_blend;

// A byte becomes round((byte - mean) * gain + zero_point), clamped to the range of `dtype`.
typedef struct {
    float mean, gain, zero_point;
    pn_dtype dtype;
} pn_quantizer;

// `count` is in pixels. Planes hold one channel each.
typedef struct {
    // Copies 2, 4 or 8 `bytes` from each offset of `row`, and prefetches them `ahead` bytes on.
    void (*gather)(const uint8_t *row, const uint32_t *offsets, int bytes, int64_t ahead,
                   uint8_t *pairs, int64_t count);
    void (*blend)(const pn_blend *blend, uint8_t *row, int64_t bytes);
    // From pixels of two or three channels to as many planes.
    void (*split)(const uint8_t *pixels, int channels, uint8_t *const planes[], int64_t count);
    // Y, U and V become R, G and B, in place.
    void (*yuv_to_rgb)(uint8_t *const planes[3], int64_t count);
    void (*quantize)(const uint8_t *plane, pn_quantizer how, uint8_t *to, int64_t count);
    void (*add)(const uint8_t *plane, uint8_t addend, uint8_t *to, int64_t count);
    void (*interleave)(const uint8_t *const planes[3], uint8_t *pixels, int64_t count);
} pn_pixel_kernels;
PN_DECLARE_KERNEL(const pn_pixel_kernels, pn_pixels);

// The means and gains that a row's bytes take in turn. Both repeat every three, and are long enough
// to load a vector from any of the first three.
enum { PN_PATTERN = 10 };
typedef union {
    float singles[2][PN_PATTERN];
    double doubles[2][PN_PATTERN];
} pn_scaling_pattern;

// Writes exactly `count` floats of `dtype`, (byte - mean) * gain, and prefetches `ahead` of them.
typedef void pn_levels_kernel(const uint8_t *bytes, const pn_scaling_pattern *pattern, char *out,
                              int64_t ahead, pn_dtype dtype, int64_t count);
PN_DECLARE_KERNEL(pn_levels_kernel, pn_scale_levels_f32);
PN_DECLARE_KERNEL(pn_levels_kernel, pn_scale_levels_f64);
