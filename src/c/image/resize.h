// Bilinear resizing of one plane of a frame, a row at a time, in a strip of columns.
#pragma once

#include "image/api.h"
#include "image/kernels/kernels.h"

// The most columns in a strip. This bounds the scratch, which can then lie on the stack.
enum { PN_STRIP_COLUMNS = 640 };

// A frame's pixels, or its luma, or some of its chroma.
typedef struct {
    const uint8_t *data;
    int64_t row_stride, col_stride, channel_stride;
    int channels;    // 1, 2 or 3
    int subsampling; // 1 where a pixel serves two rows and two columns of the picture; else 0
    // I420 stores its rows of chroma two to a row of the frame, `half_row` bytes apart. Those of V
    // follow those of U, from number `first_row` on.
    bool paired_rows;
    int64_t half_row, first_row;
} pn_plane;

typedef struct {
    const pn_pixel_kernels *kernels;
    const pn_placement *placement;
    pn_plane plane;
    int64_t count; // of pixels
    pn_taps *taps;

    // Windows lie in the frame itself where they can. Otherwise each pixel's pair of neighbours is
    // first copied to a dense row, and the rest is in use.
    bool is_staged;
    int pair_bytes, step; // the right neighbour starts `step` bytes into its pair
    // The first `whole` pairs are copied in one piece. Any other would pass the row's end, or has
    // bytes that are not adjacent.
    int64_t whole;
    uint32_t *offsets; // of each left neighbour: in bytes if whole, and otherwise in pixels
    uint8_t *pairs[2]; // the last two rows copied, which rows of the result often share
    int64_t held[2];
} pn_resizer;

// Scratch for all the planes of a frame, which have three channels between them. A channel takes
// taps, and at most an offset and two rows of pairs.
enum {
    PN_RESIZING_BYTES = 3 *
    (PN_STRIP_COLUMNS / 32 * sizeof(pn_taps) + 8 * PN_STRIP_COLUMNS + 2 * PN_ROW_SLACK)
};

// Prepares for `count` columns of the scaled picture from `first` on. Takes its memory from
// `scratch`, which is zeroed and aligned to 64 bytes, and returns what is left.
uint8_t *pn_start_resizing(pn_resizer *self, const pn_plane *plane, const pn_placement *placement,
                           int64_t first, int64_t count, uint8_t *scratch);

// Writes that row of the scaled picture.
void pn_resize_row(pn_resizer *self, int64_t row, uint8_t *pixels);
