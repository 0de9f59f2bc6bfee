#include "image/resize.h"

#include <string.h>

#include "core/schedule.h"

// A resized pixel lies between pixel `index` of the plane and the next, along one axis.
typedef struct {
    int64_t index;
    int16_t minus_share; // of the next, in Q15; 0 where there is no next
} tap;

// Pixels' centres correspond, and the edge repeats, as in OpenCV's INTER_LINEAR.
static tap find_tap(const pn_placement *place, int axis, int64_t at, int subsampling) {
    int64_t size = place->size[axis];
    double centre = ((double)at + 0.5) * (double)size / (double)place->scaled[axis] - 0.5;
    int64_t q15 = pn_min((size - 1) << 15, pn_max(0, (int64_t)(centre * 0x1p15 + 0.5)));
    int64_t index = q15 >> 15;
    // An even pixel of the picture has the same chroma as the next.
    bool same = subsampling && index % 2 == 0;
    return (tap){index >> subsampling, (int16_t)(same ? 0 : -(q15 & 0x7fff))};
}

static uint8_t *take(uint8_t **scratch, int64_t bytes) {
    *scratch += bytes;
    return *scratch - bytes;
}

uint8_t *pn_start_resizing(pn_resizer *self, const pn_plane *plane, const pn_placement *placement,
                           int64_t first, int64_t count, uint8_t *scratch) {
    int slot = plane->channels == 3 ? 4 : plane->channels;
    int64_t width = placement->size[0] >> plane->subsampling, stride = plane->col_stride;
    bool dense = (slot == 1 || plane->channel_stride == 1) && stride >= plane->channels &&
                 stride <= slot && width * stride <= UINT32_MAX;
    pn_note_schedule(dense ? "resize dense" : "resize strided");
    *self = (pn_resizer){
        .kernels = PN_KERNEL(pn_pixels),
        .placement = placement,
        .plane = *plane,
        .slot = slot,
        .step = dense ? (int)stride : slot,
        .count = count,
        .held = {-1, -1},
    };
    self->offsets = (uint32_t *)take(&scratch, 4 * PN_STRIP_COLUMNS);
    self->across = (int16_t *)take(&scratch, 2 * slot * PN_STRIP_COLUMNS);
    for (int i = 0; i < 2; i++)
        self->pairs[i] = take(&scratch, 2 * slot * PN_STRIP_COLUMNS + PN_ROW_SLACK);

    int64_t row_bytes = dense ? (width - 1) * stride + plane->channels : 0;
    for (int64_t i = 0; i < count; i++) {
        tap left = find_tap(placement, 0, first + i, plane->subsampling);
        bool direct = dense && left.index * stride + 2 * slot <= row_bytes;
        self->direct += direct;
        self->offsets[i] = (uint32_t)(direct ? left.index * stride : left.index);
        for (int byte = 0; byte < slot; byte++) self->across[i * slot + byte] = left.minus_share;
    }
    return scratch;
}

static int64_t offset_of_row(const pn_plane *plane, int64_t row) {
    row += plane->first_row;
    return plane->paired_rows ? row / 2 * plane->row_stride + row % 2 * plane->half_row
                              : row * plane->row_stride;
}

static void gather_bytewise(const pn_resizer *self, const uint8_t *row, uint8_t *pairs) {
    pn_plane plane = self->plane;
    int64_t last = (self->placement->size[0] >> plane.subsampling) - 1;
    int slot = self->slot, step = self->step;
    for (int64_t i = self->direct, count = self->count; i < count; i++) {
        int64_t index = self->offsets[i];
        const uint8_t *left = row + index * plane.col_stride;
        const uint8_t *right = index < last ? left + plane.col_stride : left;
        for (int c = 0; c < plane.channels; c++) {
            pairs[2 * slot * i + c] = left[c * plane.channel_stride];
            pairs[2 * slot * i + step + c] = right[c * plane.channel_stride];
        }
    }
}

// Neighbouring rows differ in parity, so they never evict each other.
static const uint8_t *pairs_of(pn_resizer *self, int64_t row, int64_t next_needed) {
    uint8_t *pairs = self->pairs[row % 2];
    if (self->held[row % 2] == row) return pairs;
    self->held[row % 2] = row;
    int64_t offset = offset_of_row(&self->plane, row);
    int64_t ahead = offset_of_row(&self->plane, next_needed) - offset;
    const uint8_t *pixels = self->plane.data + offset;
    self->kernels->gather(pixels, self->offsets, self->slot, ahead, pairs, self->direct);
    gather_bytewise(self, pixels, pairs);
    return pairs;
}

void pn_resize_row(pn_resizer *self, int64_t row, uint8_t *pixels) {
    tap upper = find_tap(self->placement, 1, row, self->plane.subsampling);
    // Shrinking skips rows, which hardware prefetchers do not foresee.
    int64_t next = find_tap(self->placement, 1, row + 1, self->plane.subsampling).index;
    pn_blend blend = {
        .upper = pairs_of(self, upper.index, next),
        .slot = self->slot,
        .step = self->step,
        .across = self->across,
        .down = upper.minus_share,
    };
    blend.lower = blend.down ? pairs_of(self, upper.index + 1, next + 1) : blend.upper;
    self->kernels->blend(&blend, pixels, self->count);
}
