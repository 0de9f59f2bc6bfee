#include "fold/block.h"

#include <string.h>

#include "move/rows.h"

static pn_sum_kernel *sum_kernel(const pn_tile *t) {
    pn_dtype precision = pn_sum_precision(t->dtype);
    if (!pn_is_small_int(t->dtype))
        return t->across ? PN_LIGHT_KERNEL(pn_sum_across, precision)
                         : PN_REAL_KERNEL(pn_sum_along, precision);
    return PN_KERNEL(pn_sum_integers);
}

static void sum_tile(const pn_tile *t, const pn_sums *out) { sum_kernel(t)(t, out); }

static pn_sums carve_sums(uintptr_t *cursor, int64_t count) {
    int64_t bytes = (count + PN_OUTPUT_PADDING) * (int64_t)sizeof(double);
    pn_sums sums = {.sum = pn_carve(cursor, bytes)};
    sums.squares = sums.lower_sum = pn_carve(cursor, bytes);
    sums.count = pn_carve(cursor, bytes);
    return sums;
}

void pn_carve_folder(pn_folder *f, const pn_fold_plan *p, uintptr_t *cursor) {
    int64_t width = p->copies * p->tile * p->run, room = width + PN_OUTPUT_PADDING;
    f->plan = p;
    f->sums = carve_sums(cursor, p->tile);
    f->wide = pn_has_extra_columns(p) ? carve_sums(cursor, width) : f->sums;
    f->spare = pn_carve(cursor, pn_has_extra_columns(p) ? room * 8 : 0);
    f->minus_pivot = pn_carve(cursor, room * 8);
    f->scale = pn_carve(cursor, room * 8);
    f->is_scaled = f->is_pivoted = f->pivots_are_plain = f->totals_are_clear = false;
    f->filled_count = 0, f->sum_beside = NULL;
    f->scratch = pn_carve(cursor, p->across ? room * PN_SCRATCH_PER_COLUMN : 0);
    f->staged_x = pn_carve(cursor, p->stage_x ? PN_STAGE_BYTES : 0);
    f->unconverted = pn_carve(cursor, p->summed != p->args.dtype ? PN_STAGE_BYTES : 0);
    f->staged_mask = pn_carve(cursor, p->stage_mask ? PN_STAGE_BYTES : 0);
}

void pn_set_pivots(pn_folder *f, const double *pivot, const double *scale, int64_t results) {
    const pn_fold_plan *p = f->plan;
    pn_dtype precision = pn_sum_precision(p->summed);
    PN_LIGHT_KERNEL(pn_write_pivots, precision)(f->minus_pivot, f->scale, pivot, scale, results,
                                                p->run);
    f->pivots_are_plain = false;
    int64_t bytes = results * p->run * pn_size(precision);
    pn_repeat(f->minus_pivot, bytes, p->copies), pn_repeat(f->scale, bytes, p->copies);
}

// ---- Tiles ----

static void stage_x(const pn_folder *f, pn_tile *t) {
    const pn_fold_plan *p = f->plan;
    int64_t pitch = pn_round_up(t->width, 8) * pn_size(p->summed);
    for (int64_t r = 0; r < t->rows; r++) {
        pn_strided row = {t->x + r * t->x_stride, p->element.step[PN_X], t->dtype, t->swapped};
        if (p->summed == t->dtype)
            pn_pack_row(f->staged_x + r * pitch, row, t->width);
        else
            pn_convert_row(f->staged_x + r * pitch, p->summed, row, t->width, f->unconverted);
    }
    t->x = f->staged_x, t->x_stride = pitch, t->dtype = p->summed, t->swapped = false;
}

static void stage_mask(const pn_folder *f, pn_tile *t) {
    int64_t distinct_rows = t->mask_stride ? t->rows : 1;
    for (int64_t r = 0; r < distinct_rows; r++)
        PN_KERNEL(pn_copy)((char *)f->staged_mask + r * t->width, 1,
                           (const char *)t->mask + r * t->mask_stride,
                           f->plan->element.step[PN_MASK], 1, t->width);
    t->mask = f->staged_mask, t->mask_stride = t->mask_stride ? t->width : 0;
}

static int64_t copies_in(const pn_fold_plan *p, const pn_block *block) {
    return p->steps_per_row == 1 ? p->copies : pn_min(p->copies, block->steps);
}

pn_tile pn_tile_of(const pn_folder *f, const pn_block *block) {
    const pn_fold_plan *p = f->plan;
    int64_t copies = copies_in(p, block), per_row = pn_min(p->steps_per_row, block->steps);
    int64_t apart = per_row * (1 + block->skipped);
    pn_tile t = {
        .x = p->args.x + block->unit.at.offset[PN_X],
        .mask = p->args.mask ? p->args.mask + block->unit.at.offset[PN_MASK] : NULL,
        .rows = p->across ? block->steps / per_row : block->unit.results,
        .width = p->across ? copies * block->unit.results * p->run : block->steps,
        .x_stride = p->across ? apart * p->steps.step[PN_X] : p->result_loop.step[PN_X],
        .mask_stride = p->across ? apart * p->steps.step[PN_MASK] : p->result_loop.step[PN_MASK],
        .dtype = p->args.dtype,
        .across = p->across,
        .skipna = p->args.skipna,
        .swapped = p->args.swapped,
        .band = p->band,
        .spreads_bands = p->spreads_bands,
        .channels = p->channels,
    };
    if (p->channels) t.rows /= p->channels, t.width *= p->channels, t.x_stride *= p->channels;
    if (p->reads_ahead)
        t.next_tile = p->is_one_block && p->tiles > 1 ? p->tile * p->result_loop.step[PN_X]
                                                      : t.rows * t.x_stride;
    if (p->stage_x) stage_x(f, &t);
    if (p->stage_mask) stage_mask(f, &t);
    return t;
}

// ---- From the kernel's columns to one value per result ----

// Adds float64 sums, or compares values of x's dtype. Across rows it takes whole vectors, which
// the buffers have room for.
static void fold_dense(const pn_folder *f, pn_fold_kind kind, const void *from, int64_t rows,
                       int64_t width, bool across, void *to) {
    pn_dtype dtype = kind == PN_FOLD_SUM          ? PN_F64
                     : f->plan->summed == PN_BOOL ? PN_U8
                                                  : f->plan->summed;
    pn_tile t = {.x = from,
                 .rows = rows,
                 .width = across ? pn_round_up(width, 64 / pn_size(dtype)) : width,
                 .x_stride = width * pn_size(dtype),
                 .dtype = dtype,
                 .across = across,
                 .band = 16};
    if (kind == PN_FOLD_SUM)
        sum_tile(&t, &(pn_sums){.sum = to, .scratch = f->scratch});
    else
        PN_KERNEL(pn_find_extremes)(&t, kind == PN_FOLD_MAX, false, to);
}

// The copies of each column are folded together, in two rounds if there are many. Then each
// result's run of columns is.
void pn_fold_columns(const pn_folder *f, const pn_block *block, pn_fold_kind kind, void *wide,
                     void *to) {
    int64_t copies = copies_in(f->plan, block), run = f->plan->run,
            width = block->unit.results * run;
    void *spare = f->spare;
    if (copies > 8 && copies % 8 == 0) {
        fold_dense(f, kind, wide, 8, copies / 8 * width, true, spare);
        copies /= 8, spare = wide, wide = f->spare;
    }
    if (copies > 1 || run == 1) {
        fold_dense(f, kind, wide, copies, width, true, run == 1 ? to : spare);
        wide = spare;
    }
    if (run > 1) fold_dense(f, kind, wide, block->unit.results, run, false, to);
}

// ---- Sums ----

void pn_sum_block(pn_folder *f, const pn_block *block) {
    const pn_fold_plan *p = f->plan;
    pn_tile t = pn_tile_of(f, block);
    bool squares = pn_has_squares(p->args.kind), counted = p->counted;
    pn_sums out = {f->wide.sum,
                   squares ? f->wide.squares : NULL,
                   counted || f->is_scaled ? f->wide.count : NULL,
                   f->minus_pivot,
                   f->scale,
                   f->wide.lower_sum,
                   f->scratch,
                   f->is_pivoted};
    if (!f->sum_beside || out.count || !f->sum_beside(f->backlog, &t, &out)) sum_tile(&t, &out);

    if (pn_has_extra_columns(p)) {
        pn_fold_columns(f, block, PN_FOLD_SUM, f->wide.sum, f->sums.sum);
        if (squares || pn_is_64_bit_int(t.dtype))
            pn_fold_columns(f, block, PN_FOLD_SUM, f->wide.squares, f->sums.squares);
        if (counted) pn_fold_columns(f, block, PN_FOLD_SUM, f->wide.count, f->sums.count);
    }
    double count = (double)(block->steps * p->run * (p->copies / p->steps_per_row));
    if (!counted && (count != f->filled_count || f->is_scaled))
        PN_KERNEL(pn_totals_math)->fill(f->sums.count, count, p->tile);
    f->filled_count = counted || f->is_scaled ? 0 : count;
}

// Whether the kernel's pivot and scale of one float32 row differ from these.
static bool has_changed(const pn_folder *f, const double *pivot, const double *scale, int64_t row) {
    return ((float *)f->minus_pivot)[row] != (float)(-pivot[row] * scale[row]) ||
           ((float *)f->scale)[row] != (float)scale[row];
}

// Rows are summed apart, so one with an unusual mean or range need not cost the others a pass.
void pn_sum_block_again(pn_folder *f, const pn_block *block, const double *pivot,
                        const double *scale) {
    const pn_fold_plan *p = f->plan;
    int64_t results = block->unit.results;
    if (p->across || p->counted || p->stage_x || pn_sum_precision(p->summed) != PN_F32) {
        pn_set_pivots(f, pivot, scale, results);
        pn_sum_block(f, block);
        return;
    }
    pn_tile t = pn_tile_of(f, block);
    const char *x = t.x;
    f->pivots_are_plain = false;
    for (int64_t first = 0, end; first < results; first = end + 1) {
        float *minus_pivots = f->minus_pivot, *scales = f->scale;
        bool is_scaled = false;
        for (end = first; end < results && has_changed(f, pivot, scale, end); end++) {
            minus_pivots[end] = (float)(-pivot[end] * scale[end]), scales[end] = (float)scale[end];
            is_scaled |= scale[end] != 1;
        }
        if (end == first) continue;
        t.x = x + first * t.x_stride, t.rows = end - first;
        sum_tile(&t, &(pn_sums){.sum = f->sums.sum + first,
                                .squares = f->sums.squares + first,
                                .count = is_scaled ? f->sums.count + first : NULL,
                                .minus_pivot = minus_pivots + first,
                                .scale = scales + first,
                                .is_pivoted = true});
    }
}
