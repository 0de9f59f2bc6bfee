// Each row of the result is made in the L1 cache: it is resized in the frame's own format, split
// into three planes of grey levels, and only then scaled and stored. So the frame is read once, the
// result is written once, and colours are converted only for the pixels that remain.
#include <string.h>

#include "core/schedule.h"
#include "fold/kernels/copy.h"
#include "image/resize.h"
#include "platform/parallel.h"

enum { ROW, COLUMN, CHANNEL };
enum { PLANE_BYTES = PN_STRIP_COLUMNS + PN_ROW_SLACK };

typedef struct {
    const pn_preprocess_args *args;
    const pn_pixel_kernels *kernels;
    pn_plane planes[3];
    int plane_count;
    int source_of[3]; // for each channel of the result, the plane of grey levels that it shows
    bool is_yuv, interleaved;
    pn_levels_kernel *scale;
    pn_scaling_pattern patterns[3]; // of each plane; or the first is of all three, interleaved
    pn_quantizer quantizers[3];
    int addends[3]; // where quantising a channel only adds a constant, that byte; otherwise -1
} job;

// ---- Planning ----

static void describe_frame(job *self) {
    const pn_preprocess_args *args = self->args;
    const int64_t *strides = args->frame_strides, *size = args->placement.size;
    pn_plane whole = {.data = args->frame,
                      .row_stride = strides[ROW],
                      .col_stride = strides[COLUMN],
                      .channel_stride = strides[CHANNEL],
                      .channels = 1};
    bool blue_first = args->source == PN_BGR || args->source == PN_BGRA;
    self->is_yuv = args->source == PN_NV12 || args->source == PN_I420;
    self->plane_count = args->source == PN_I420 ? 3 : self->is_yuv ? 2 : 1;
    if (self->is_yuv) {
        pn_plane chroma = whole;
        chroma.data += size[1] * strides[ROW];
        chroma.subsampling = 1;
        if (args->source == PN_NV12) {
            chroma.channels = 2;
            chroma.channel_stride = strides[COLUMN], chroma.col_stride = 2 * strides[COLUMN];
        } else {
            chroma.paired_rows = true, chroma.half_row = size[0] / 2 * strides[COLUMN];
        }
        self->planes[1] = self->planes[2] = chroma;
        self->planes[2].first_row = size[1] / 2;
    } else if (args->source != PN_GRAY) {
        whole.channels = 3;
        // A view such as frame[..., ::-1] is a dense frame of the other order.
        if (whole.channel_stride == -1)
            whole.data -= 2, whole.channel_stride = 1, blue_first = !blue_first;
    }
    self->planes[0] = whole;
    for (int c = 0; c < 3; c++)
        self->source_of[c] = args->source == PN_GRAY          ? 0
                             : blue_first == args->blue_first ? c
                                                              : 2 - c;
}

static void plan_scaling(job *self) {
    const pn_preprocess_args *args = self->args;
    pn_dtype real = args->dtype == PN_F64 ? PN_F64 : PN_F32;
    self->scale = PN_REAL_KERNEL(pn_scale_levels, real);
    for (int plane = 0; plane < 3; plane++) {
        for (int i = 0; i < PN_PATTERN; i++) {
            int c = self->interleaved ? i % 3 : plane;
            pn_set_real(&self->patterns[plane], i, args->mean[c], real);
            pn_set_real(&self->patterns[plane], PN_PATTERN + i, args->gain[c], real);
        }
    }
}

// The usual quantisation of a network's input gives back the pixels, or the pixels less 128.
static void plan_quantizing(job *self) {
    const pn_preprocess_args *args = self->args;
    uint8_t levels[256], stored[256];
    for (int level = 0; level < 256; level++) levels[level] = (uint8_t)level;
    for (int c = 0; c < 3; c++) {
        self->quantizers[c] = (pn_quantizer){(float)args->mean[c], (float)args->gain[c],
                                             (float)args->zero_point, args->dtype};
        self->kernels->quantize(levels, self->quantizers[c], stored, 256);
        bool adds = true;
        for (int level = 0; level < 256; level++)
            adds &= (uint8_t)(stored[0] + level) == stored[level];
        self->addends[c] = adds ? stored[0] : -1;
        pn_note_schedule(adds ? "preprocess offset" : "preprocess quantize");
    }
}

// ---- Storing ----

// Room for a strip of the widest floats, or of three planes and their interleaving.
typedef struct {
    _Alignas(64) uint8_t bytes[8 * PLANE_BYTES];
} staging;

static void quantize(const job *self, int c, const uint8_t *plane, uint8_t *to, int64_t count) {
    if (self->addends[c] >= 0)
        self->kernels->add(plane, (uint8_t)self->addends[c], to, count);
    else
        self->kernels->quantize(plane, self->quantizers[c], to, count);
}

static void store_interleaved(const job *self, const uint8_t *planes[3], char *out, int64_t count,
                              staging *spare) {
    const pn_preprocess_args *args = self->args;
    bool floats = pn_is_float(args->dtype);
    for (int c = 0; c < 3 && !floats; c++) {
        quantize(self, c, planes[c], spare->bytes + (3 + c) * PLANE_BYTES, count);
        planes[c] = spare->bytes + (3 + c) * PLANE_BYTES;
    }
    self->kernels->interleave(planes, spare->bytes, count);
    if (floats)
        self->scale(spare->bytes, self->patterns, out, args->out_strides[ROW], args->dtype,
                    3 * count);
    else
        memcpy(out, spare->bytes, (size_t)(3 * count));
}

static void store_plane(const job *self, int c, const uint8_t *plane, char *out, int64_t count,
                        staging *spare) {
    const pn_preprocess_args *args = self->args;
    int size = pn_size(args->dtype);
    bool dense = args->out_strides[COLUMN] == size;
    char *staged = (char *)spare->bytes;
    if (pn_is_float(args->dtype)) {
        self->scale(plane, &self->patterns[c], dense ? out : staged,
                    dense ? args->out_strides[ROW] : 0, args->dtype, count);
        if (dense) return;
    } else {
        quantize(self, c, plane, spare->bytes, count);
    }
    if (dense)
        memcpy(out, staged, (size_t)count);
    else
        PN_KERNEL(pn_copy)(out, args->out_strides[COLUMN], staged, size, size, count);
}

// `levels` has the three planes of up to a strip of pixels.
static void store(const job *self, uint8_t *const levels[3], int64_t row, int64_t col,
                  int64_t count, staging *spare) {
    const int64_t *strides = self->args->out_strides;
    char *out = (char *)self->args->out + row * strides[ROW] + col * strides[COLUMN];
    const uint8_t *planes[3];
    for (int c = 0; c < 3; c++) planes[c] = levels[self->source_of[c]];
    if (self->interleaved)
        store_interleaved(self, planes, out, count, spare);
    else
        for (int c = 0; c < 3; c++)
            store_plane(self, c, planes[c], out + c * strides[CHANNEL], count, spare);
}

// ---- Rows ----

// Rows and columns are the result's; each range lacks its end.
static void pad(const job *self, int64_t top, int64_t bottom, int64_t left, int64_t right) {
    staging spare;
    uint8_t fill[PLANE_BYTES];
    memset(fill, self->args->fill, sizeof fill);
    for (int64_t row = top; row < bottom; row++)
        for (int64_t col = left; col < right; col += PN_STRIP_COLUMNS)
            store(self, (uint8_t *[]){fill, fill, fill}, row, col,
                  pn_min(PN_STRIP_COLUMNS, right - col), &spare);
}

// Rows and columns are the scaled picture's.
static void draw_strip(const job *self, int64_t top, int64_t bottom, int64_t left, int64_t count) {
    const pn_placement *place = &self->args->placement;
    // Kernels compute whole vectors, so the bytes past a row's end must be initialised too.
    _Alignas(64) uint8_t scratch[PN_RESIZING_BYTES] = {0}, planes[3][PLANE_BYTES] = {{0}};
    staging spare = {{0}};
    uint8_t *levels[] = {planes[0], planes[1], planes[2]}, *unused = scratch;
    pn_resizer resizers[3];
    for (int i = 0; i < self->plane_count; i++)
        unused = pn_start_resizing(&resizers[i], &self->planes[i], place, left, count, unused);

    for (int64_t row = top; row < bottom; row++) {
        for (int i = 0; i < self->plane_count; i++) {
            int channels = self->planes[i].channels;
            pn_resize_row(&resizers[i], row, channels == 1 ? levels[i] : spare.bytes);
            if (channels > 1) self->kernels->split(spare.bytes, channels, levels + i, count);
        }
        if (self->is_yuv) self->kernels->yuv_to_rgb(levels, count);
        store(self, levels, place->pad[1] + row, place->pad[0] + left, count, &spare);
    }
}

// A task is a row of the scaled picture, with a like share of the padding above and below it.
static void run_rows(void *context, int64_t begin, int64_t end, int thread) {
    const job *self = context;
    (void)thread;
    const pn_placement *place = &self->args->placement;
    int64_t width = place->scaled[0], height = place->scaled[1];
    int64_t left = place->pad[0], above = place->pad[1];
    int64_t input_width = self->args->input_size[0];
    int64_t below = self->args->input_size[1] - above - height;

    pad(self, pn_share_start(above, begin, height), pn_share_start(above, end, height), 0,
        input_width);
    pad(self, above + begin, above + end, 0, left);
    for (int64_t col = 0; col < width; col += PN_STRIP_COLUMNS)
        draw_strip(self, begin, end, col, pn_min(PN_STRIP_COLUMNS, width - col));
    pad(self, above + begin, above + end, left + width, input_width);
    pad(self, above + height + pn_share_start(below, begin, height),
        above + height + pn_share_start(below, end, height), 0, input_width);
}

void pn_preprocess(const pn_preprocess_args *args) {
    int size = pn_size(args->dtype);
    job self = {
        .args = args,
        .kernels = PN_KERNEL(pn_pixels),
        .interleaved = args->out_strides[CHANNEL] == size && args->out_strides[COLUMN] == 3 * size,
    };
    pn_note_schedule(self.interleaved ? "preprocess interleaved" : "preprocess planar");
    describe_frame(&self);
    (pn_is_float(args->dtype) ? plan_scaling : plan_quantizing)(&self);

    // Resizing a pixel costs about as much as reading 32 bytes.
    const int64_t *scaled = args->placement.scaled;
    int64_t cost =
        32 * scaled[0] * scaled[1] + 3 * size * args->input_size[0] * args->input_size[1];
    pn_parallel_for(scaled[1], pn_threads_for(scaled[1], cost), run_rows, &self);
}
