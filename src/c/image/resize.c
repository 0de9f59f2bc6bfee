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

static int64_t width_of(const pn_resizer *self) {
    return self->placement->size[0] >> self->plane.subsampling;
}

// Where in a row one byte of the result finds its neighbours.
typedef struct {
    int64_t left, right;
    int16_t minus_share;
} source;

// False if the sources do not lie in one window of a row of that size.
static bool place_group(const source *sources, int count, int64_t row_bytes, int64_t number,
                        pn_taps *all) {
    pn_taps *taps = &all[number / 4];
    int at = (int[]){0, 2, 1, 3}[number % 4];
    int64_t start = row_bytes - PN_WINDOW;
    for (int i = 0; i < count; i++) start = pn_min(start, sources[i].left);
    taps->starts[at] = (uint32_t)start;
    for (int i = 0; i < count; i++) {
        if (start < 0 || sources[i].right - start >= PN_WINDOW) return false;
        taps->picks[at][i][0] = (uint8_t)(sources[i].left - start);
        taps->picks[at][i][1] = (uint8_t)(sources[i].right - start);
        taps->across[at][i] = sources[i].minus_share;
    }
    return true;
}

// `row_bytes` is the size of a row of the frame, or 0 if its pixels are not dense.
static bool place_taps(pn_resizer *self, int64_t first, int64_t row_bytes) {
    int64_t stride = self->plane.col_stride, groups = 0;
    int64_t limit = self->is_staged ? self->count * self->pair_bytes + PN_WINDOW : row_bytes;
    source sources[PN_GROUP];
    int pending = 0;
    for (int64_t i = 0; i < self->count; i++) {
        tap own = find_tap(self->placement, 0, first + i, self->plane.subsampling);
        int64_t left = own.index * stride;
        if (self->is_staged) {
            bool is_whole = row_bytes && left + self->pair_bytes <= row_bytes;
            self->whole += is_whole;
            self->offsets[i] = (uint32_t)(is_whole ? left : own.index);
            left = i * self->pair_bytes;
        }
        for (int c = 0; c < self->plane.channels; c++) {
            int64_t right = left + c + (own.minus_share ? self->step : 0);
            sources[pending++] = (source){left + c, right, own.minus_share};
            if (pending < PN_GROUP) continue;
            if (!place_group(sources, pending, limit, groups++, self->taps)) return false;
            pending = 0;
        }
    }
    return !pending || place_group(sources, pending, limit, groups, self->taps);
}

uint8_t *pn_start_resizing(pn_resizer *self, const pn_plane *plane, const pn_placement *placement,
                           int64_t first, int64_t count, uint8_t *scratch) {
    int channels = plane->channels, widest = channels == 3 ? 4 : channels;
    *self = (pn_resizer){
        .kernels = PN_KERNEL(pn_pixels),
        .placement = placement,
        .plane = *plane,
        .count = count,
        .pair_bytes = 2 * widest,
        .held = {-1, -1},
    };
    self->taps = (pn_taps *)take(&scratch, channels * PN_STRIP_COLUMNS / 32 * (int)sizeof(pn_taps));
    self->offsets = (uint32_t *)take(&scratch, 4 * PN_STRIP_COLUMNS);
    for (int i = 0; i < 2; i++)
        self->pairs[i] = take(&scratch, self->pair_bytes * PN_STRIP_COLUMNS + PN_ROW_SLACK);

    int64_t stride = plane->col_stride;
    bool is_dense = (channels == 1 || plane->channel_stride == 1) && stride >= channels &&
                    stride <= widest && width_of(self) * stride <= UINT32_MAX;
    int64_t row_bytes = is_dense ? (width_of(self) - 1) * stride + channels : 0;
    self->step = is_dense ? (int)stride : widest;
    if (!is_dense || !place_taps(self, first, row_bytes)) {
        self->is_staged = true;
        place_taps(self, first, row_bytes);
    }
    pn_note_schedule(!is_dense         ? "resize strided"
                     : self->is_staged ? "resize staged"
                                       : "resize direct");
    return scratch;
}

static int64_t offset_of_row(const pn_plane *plane, int64_t row) {
    row += plane->first_row;
    return plane->paired_rows ? row / 2 * plane->row_stride + row % 2 * plane->half_row
                              : row * plane->row_stride;
}

static void gather_bytewise(const pn_resizer *self, const uint8_t *row, uint8_t *pairs) {
    pn_plane plane = self->plane;
    int64_t last = width_of(self) - 1;
    int pair_bytes = self->pair_bytes, step = self->step;
    for (int64_t i = self->whole, count = self->count; i < count; i++) {
        int64_t index = self->offsets[i];
        const uint8_t *left = row + index * plane.col_stride;
        const uint8_t *right = index < last ? left + plane.col_stride : left;
        for (int c = 0; c < plane.channels; c++) {
            pairs[pair_bytes * i + c] = left[c * plane.channel_stride];
            pairs[pair_bytes * i + step + c] = right[c * plane.channel_stride];
        }
    }
}

// The row that windows lie in. Neighbouring rows differ in parity, so neither evicts the other.
static const uint8_t *source_row(pn_resizer *self, int64_t row, int64_t ahead) {
    const uint8_t *pixels = self->plane.data + offset_of_row(&self->plane, row);
    if (!self->is_staged) return pixels;
    uint8_t *pairs = self->pairs[row % 2];
    if (self->held[row % 2] == row) return pairs;
    self->held[row % 2] = row;
    self->kernels->gather(pixels, self->offsets, self->pair_bytes, ahead, pairs, self->whole);
    gather_bytewise(self, pixels, pairs);
    return pairs;
}

void pn_resize_row(pn_resizer *self, int64_t row, uint8_t *pixels) {
    const pn_plane *plane = &self->plane;
    tap upper = find_tap(self->placement, 1, row, plane->subsampling);
    // Shrinking skips rows, which hardware prefetchers do not foresee.
    int64_t next = find_tap(self->placement, 1, row + 1, plane->subsampling).index;
    int64_t ahead = offset_of_row(plane, next) - offset_of_row(plane, upper.index);
    pn_blend blend = {
        .taps = self->taps,
        .upper = source_row(self, upper.index, ahead),
        .lower = upper.minus_share ? source_row(self, upper.index + 1, ahead) : NULL,
        .down = upper.minus_share,
        .ahead = self->is_staged ? 0 : ahead,
    };
    self->kernels->blend(&blend, pixels, self->count * plane->channels);
}
