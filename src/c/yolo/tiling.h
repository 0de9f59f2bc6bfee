// Cuts one image's grid into tiles of evenly spaced cells.
#pragma once

#include <stdlib.h>

#include "yolo/kernels/kernels.h"

// A run is the whole grid, or one row where the rows do not follow on from each other.
typedef struct {
    int64_t run_cells, run_tiles, tiles, cell_stride;
} pn_tiling;

PN_INLINE pn_tiling pn_tile_grid(const pn_head *head, int64_t rows, int64_t cols) {
    bool one_run = cols == 1 || head->row_stride == cols * head->col_stride;
    int64_t cells = one_run ? rows * cols : cols, tiles = pn_ceil_div(cells, PN_TILE);
    return (pn_tiling){cells, tiles, one_run ? tiles : rows * tiles,
                       cols == 1 ? head->row_stride : head->col_stride};
}

// One anchor's boxes, from a tile to the end of its run. Also gives the tile's first cell.
PN_INLINE pn_strip pn_rest_of_run(const pn_head *head, const pn_tiling *tiling, int64_t image,
                                  int64_t tile, int64_t anchor, int64_t *cell) {
    int64_t run = tile / tiling->run_tiles, first = tile % tiling->run_tiles * PN_TILE;
    *cell = run * tiling->run_cells + first;
    return (pn_strip){
        .data = (const char *)head->data + image * head->image_stride + run * head->row_stride +
                first * tiling->cell_stride + anchor * head->anchor_stride,
        .dtype = head->dtype,
        .count = tiling->run_cells - first,
        .box_stride = tiling->cell_stride,
        .field_stride = head->field_stride,
        .scale = 1,
    };
}

// `bytes` is a multiple of the cache line, so threads share none.
PN_INLINE void *pn_allocate_staging(int threads, int64_t bytes) {
    return aligned_alloc(64, (size_t)pn_max(64, threads * bytes));
}
