// What the YOLO schedules in ops/ ask of their kernels.
#pragma once

#include <string.h>

#include "fold/kernels/copy.h"
#include "platform/dispatch.h"
#include "yolo/api.h"

// ---- Boxes in a head ----

// A tile is as many boxes as a 64-bit mask has bits. A strip is up to PN_STRIP_TILES tiles.
enum { PN_TILE = 64, PN_STRIP_TILES = 16 };

// Evenly spaced boxes of one anchor, from some field on.
typedef struct {
    const char *data;
    pn_dtype dtype;
    int64_t count, box_stride, field_stride;
    float scale, zero_point;
    // A tile's memory is dozens of short runs, more than hardware prefetchers follow. So whatever
    // reads it asks for the bytes this much further on, where the next tile lies.
    int64_t ahead;
} pn_strip;

PN_INLINE pn_strip pn_skip_fields(pn_strip strip, int64_t fields) {
    strip.data += fields * strip.field_stride;
    return strip;
}

// A bit for each of a tile's boxes.
PN_INLINE uint64_t pn_all_of(int64_t count) { return UINT64_MAX >> (PN_TILE - count); }

// Up to `most` boxes, from `first` on.
PN_INLINE pn_strip pn_slice(pn_strip strip, int64_t first, int64_t most) {
    strip.data += first * strip.box_stride;
    strip.count = pn_min(most, strip.count - first);
    return strip;
}

// Kernels stage class scores as one row of whole vectors per box: for a whole tile, unless that
// would crowd the cache.
PN_INLINE int64_t pn_row_pitch(int64_t classes) { return (classes + 7) & -8; }
PN_INLINE int64_t pn_staged_rows(int64_t classes) { return classes <= 256 ? PN_TILE : 8; }
PN_INLINE int64_t pn_staging_bytes(int64_t classes, pn_dtype dtype) {
    return pn_staged_rows(classes) * pn_row_pitch(classes) * pn_size(dtype);
}

// ---- Region ----

// One anchor's boxes in one tile. The first lies in `cell`, and goes to `out`.
typedef struct {
    pn_strip boxes;
    int64_t cell, anchor;
    char *out;
    int64_t out_ahead;
} pn_region_tile;

typedef void pn_region_kernel(const pn_region_args *args, const pn_region_tile *tile,
                              void *staging);
PN_DECLARE_KERNEL(pn_region_kernel, pn_decode_tile_f32);
PN_DECLARE_KERNEL(pn_region_kernel, pn_decode_tile_f64);

// ---- Ranking ----

// Items rank by rising key, then by rising index.
typedef struct {
    uint64_t key;
    int64_t index;
} pn_ranked;

// Keys fall as scores rise. Adding zero makes -0 equal to +0.
PN_INLINE uint64_t pn_key_of_score(double score) {
    uint64_t bits;
    score += 0.0;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 63 ? bits : bits ^ INT64_MAX;
}

PN_INLINE double pn_score_of_key(uint64_t key) {
    double score;
    key = key >> 63 ? key : key ^ INT64_MAX;
    memcpy(&score, &key, sizeof score);
    return score;
}

// ---- Detect ----

// The stored values that cannot matter: those whose bits b have (last - b) <= span, in unsigned
// arithmetic of the element's width. As that wraps, one form serves integers and floats alike.
typedef struct {
    uint64_t last, span;
} pn_quiet_range;

// Sets one bit per box, a word per tile: whether any of `fields` values lies outside the range.
typedef void pn_screen_kernel(const pn_strip *strip, int64_t fields, pn_quiet_range quiet,
                              uint64_t *live);
PN_DECLARE_KERNEL(pn_screen_kernel, pn_screen);

typedef struct {
    pn_ranked *items; // index = box * classes + class
    int64_t count, capacity;
    float stray_score;
} pn_candidates;

// Appends the scores above the threshold among a tile's live boxes, which are numbered from
// `first_box` in steps of `box_step`. False if it met a stray score.
typedef bool pn_score_kernel(const pn_detect_args *args, const pn_strip *tile, uint64_t live,
                             int64_t first_box, int64_t box_step, float *staging,
                             pn_candidates *found);
PN_DECLARE_KERNEL(pn_score_kernel, pn_score_tile);

// Gives x1, y1, x2, y2 of the strip's first box, in input pixels.
typedef void pn_box_kernel(const pn_detect_args *args, const pn_level *level, const pn_strip *box,
                           int64_t row, int64_t col, int64_t anchor, float *corners);
PN_DECLARE_KERNEL(pn_box_kernel, pn_decode_box);

// ---- Suppression ----

// The kept boxes of a class form a chain of blocks, in the order they were kept. A block is this
// header and then five planes of reals: x1, y1, x2, y2 and area, zero where unused.
typedef struct {
    int64_t next; // byte offset in the pool, or 0
    int64_t used;
    int64_t padding[2];
} pn_block;

enum { PN_BLOCK_BOXES = 16, PN_SUPPRESSED = -1 };

typedef struct {
    // Tests a box against the chain from `block` on. Gives PN_SUPPRESSED, or the last block.
    int64_t (*test)(const char *pool, int64_t block, const void *box, double iou_threshold);
    void (*append)(pn_block *block, const void *box);
} pn_overlap_kernels;
PN_DECLARE_KERNEL(const pn_overlap_kernels, pn_overlap_f32);
PN_DECLARE_KERNEL(const pn_overlap_kernels, pn_overlap_f64);
