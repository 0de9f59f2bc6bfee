// The C API that makes a network's input from a camera frame. Callers check arguments.
#pragma once

#include "pynorm.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { PN_LETTERBOX, PN_LETTERBOX_FLOOR, PN_TOP_LEFT, PN_STRETCH } pn_resize;

// Where a picture lies in the network's input. Each pair is x, then y, in whole pixels.
typedef struct {
    int64_t size[2];   // of the picture
    int64_t scaled[2]; // of the picture in the input
    int64_t pad[2];    // to the left of it, and above it
    double gain[2];    // scaled / size
} pn_placement;

// Every side is from 1 to 2^31 - 1.
pn_placement pn_place(const int64_t size[2], const int64_t input_size[2], pn_resize resize);

typedef enum { PN_BGR, PN_RGB, PN_BGRA, PN_RGBA, PN_GRAY, PN_NV12, PN_I420 } pn_source;

typedef struct {
    // (row, column, channel). Under PN_NV12 and PN_I420, whose sides are even, half as many rows
    // of chroma follow the picture's.
    const uint8_t *frame;
    int64_t frame_strides[3];
    pn_source source;
    pn_placement placement;
    uint8_t fill;

    void *out;              // (row, column, channel), disjoint from the frame
    int64_t out_strides[3]; // bytes
    int64_t input_size[2];  // width, height
    pn_dtype dtype;         // a float, PN_U8 or PN_I8
    bool blue_first;
    // A channel's value is (level - mean) * gain + zero_point, which integers round and clamp.
    double mean[3], gain[3], zero_point;
} pn_preprocess_args;

// Allocates nothing, and so cannot fail.
void pn_preprocess(const pn_preprocess_args *args);

#ifdef __cplusplus
}
#endif
