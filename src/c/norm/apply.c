#include "norm/apply.h"

#include <string.h>

#include "core/schedule.h"
#include "move/rows.h"

enum { STAGE_LENGTH = 2048, SPACED_PIECE = 32768 };

typedef struct {
    const pn_apply_plan *plan;
    pn_dim loops[PN_MAX_RANK];
    pn_coefficients stats, pattern;
    void *pattern_scale;
    bool may_premultiply, joins_rows;
    void *pattern_weight, *pattern_bias; // the parameters of a pattern that may not premultiply
    pn_offsets pattern_at;
    int64_t pattern_turns; // of `along`; 0 before the first pattern
    char *raw, *reals;
    pn_backlog *backlog; // if not NULL, it takes the unit's one tile
    int byte_step;       // as in pn_affine_tile
    bool converts;       // x is in another dtype than y, which the kernel does not take
} applier;

static int64_t pattern_length(const pn_apply_plan *p) {
    return p->patterned ? p->piece * p->inner_turns : p->joined_rows;
}

static void carve(applier *a, const pn_apply_plan *p, uintptr_t *cursor) {
    int64_t bytes = pattern_length(p) * pn_size(p->args->real) + 32;
    a->pattern.minus_pivot = pn_carve(cursor, bytes);
    a->pattern.factor = pn_carve(cursor, bytes);
    a->pattern.offset = pn_carve(cursor, bytes);
    a->pattern_scale = pn_carve(cursor, bytes);
    a->pattern_weight = pn_carve(cursor, p->premultiplies ? bytes : 0);
    a->pattern_bias = pn_carve(cursor, p->premultiplies ? bytes : 0);
    bool is_direct = p->is_dense && p->args->x_dtype == p->args->y_dtype;
    a->raw = pn_carve(cursor, is_direct ? 0 : STAGE_LENGTH * 8);
    a->reals = pn_carve(cursor, is_direct ? 0 : STAGE_LENGTH * 8);
}

int64_t pn_apply_scratch_bytes(const pn_apply_plan *plan) {
    applier a;
    uintptr_t measured = 0;
    carve(&a, plan, &measured);
    return pn_carved_bytes(measured);
}

// ---- Calling the kernel ----

// Up to STAGE_LENGTH elements whose x or y is strided, or in a dtype that the kernel does not pair.
static void run_staged(const applier *a, pn_affine_tile t) {
    const pn_norm_args *args = a->plan->args;
    pn_dim step = a->plan->element;
    int x_size = pn_size(args->x_dtype), y_size = pn_size(args->y_dtype);
    int64_t count = t.rows * t.width, y_stride = t.y_stride;
    bool converts = a->converts, stores = converts && args->y_dtype != args->real;
    char *staged_y = a->byte_step ? a->reals : a->raw; // never where a narrower x is
    char *y = t.y;
    if (t.byte_step) t.byte_step = 1;
    bool has_gaps = t.rows > 1 && t.x_stride != t.width * x_size;
    if (step.step[PN_X] != x_size || args->x_is_swapped || (converts && has_gaps)) {
        pn_strided row = {t.x, step.step[PN_X], args->x_dtype, args->x_is_swapped};
        for (int64_t r = 0; r < t.rows; r++, row.start += t.x_stride)
            pn_pack_row(a->raw + r * t.width * x_size, row, t.width);
        t.x = a->raw, t.x_stride = t.width * x_size;
    }
    if (converts) {
        PN_REAL_KERNEL(pn_load_reals, args->real)(a->reals, t.x, args->x_dtype, count);
        t.x = a->reals, t.dtype = args->real, t.x_stride = t.width * pn_size(args->real);
    }
    if (stores || step.step[PN_Y] != y_size)
        t.y = stores ? a->reals : staged_y, t.y_stride = t.width * pn_size(t.dtype);
    t.uncached &= t.y == y, t.prefetch = 0;
    pn_affine(&t);
    if (stores) PN_REAL_KERNEL(pn_store_reals, args->real)(a->raw, a->reals, args->y_dtype, count);
    for (int64_t r = 0; r < t.rows && t.y != y; r++)
        PN_KERNEL(pn_copy)(y + r * y_stride, step.step[PN_Y], staged_y + r * t.width * y_size,
                           y_size, y_size, t.width);
}

// The rows are usually the channels of the same pixels, so they share a piece while it is in cache.
static void run_spaced(const pn_affine_tile *t) {
    pn_affine_tile part = *t;
    int64_t pieces = pn_ceil_div(t->width, SPACED_PIECE);
    for (int64_t piece = 0, at = 0; piece < pieces; piece++, at += part.width) {
        part.x = t->x + at * t->byte_step, part.y = t->y + at * (int64_t)sizeof(float);
        part.width = pn_share_start(t->width, piece + 1, pieces) - at;
        pn_affine(&part);
    }
}

static void run_tile(const applier *a, const pn_affine_tile *t) {
    const pn_apply_plan *p = a->plan;
    pn_dtype real = p->args->real;
    if (p->is_dense && !a->converts) {
        if (a->backlog && pn_can_defer(t))
            a->backlog->rows = *t;
        else
            pn_affine(t);
        return;
    }
    if (t->byte_step > 1 && t->width >= PN_MIN_SPACED_ROW) {
        run_spaced(t);
        return;
    }
    // Rows that interleave in x or y take turns, a piece at a time, while it is in cache.
    bool interleaved = llabs(t->x_stride) < llabs(p->element.step[PN_X]) ||
                       llabs(t->y_stride) < llabs(p->element.step[PN_Y]);
    int64_t height = pn_max(STAGE_LENGTH / t->width, 1), bands = pn_ceil_div(t->rows, height);
    int64_t pieces = pn_ceil_div(t->width, STAGE_LENGTH);
    for (int64_t turn = 0; turn < bands * pieces; turn++) {
        int64_t r = (interleaved ? turn % bands : turn / pieces) * height;
        int64_t at = (interleaved ? turn / bands : turn % pieces) * STAGE_LENGTH;
        int64_t param = t->params_by_column ? at : r * t->params_step;
        pn_affine_tile part = *t;
        part.rows = pn_min(height, t->rows - r), part.width = pn_min(STAGE_LENGTH, t->width - at);
        part.x += r * t->x_stride + at * p->element.step[PN_X],
            part.y += r * t->y_stride + at * p->element.step[PN_Y];
        part.stats =
            pn_skip_coefficients(t->stats, t->stats_by_column ? at : r * t->stats_step, real);
        part.weight = pn_skip_reals(t->weight, param, real),
        part.bias = pn_skip_reals(t->bias, param, real);
        run_staged(a, part);
    }
}

// ---- Patterns ----

static void spread_param(void *to, const void *param, const pn_pattern *shape, pn_dtype real) {
    for (int64_t i = 0; param && i < shape->outer.size; i++)
        PN_KERNEL(pn_copy)(pn_skip_reals(to, i * shape->inner.size, real), pn_size(real),
                           pn_skip_reals(param, i * shape->outer.step[PN_PARAM], real),
                           shape->inner.step[PN_PARAM] * pn_size(real), pn_size(real),
                           shape->inner.size);
}

// Writes the entries of `dim` and of the inner loops from `depth` on; returns where they end.
static int64_t write_pattern(applier *a, int64_t to, pn_offsets at, pn_dim dim, int depth) {
    const pn_apply_plan *p = a->plan;
    pn_dtype real = p->args->real;
    int deeper = p->inner.rank - depth;
    if (deeper > 1) {
        for (int64_t i = 0; i < dim.size; i++)
            to = write_pattern(a, to, pn_advance(at, &dim, i), p->inner.dims[depth], depth + 1);
        return to;
    }
    pn_pattern pattern = {
        pn_skip_coefficients(a->pattern, to, real),
        pn_skip_coefficients(a->stats, at.offset[PN_RESULT], real),
        p->params_in_pattern ? pn_skip_reals(p->args->weight, at.offset[PN_PARAM], real) : NULL,
        p->params_in_pattern ? pn_skip_reals(p->args->bias, at.offset[PN_PARAM], real) : NULL,
        deeper ? dim : pn_single_turn,
        deeper ? p->inner.dims[depth] : dim,
    };
    if (!a->may_premultiply) {
        spread_param(pn_skip_reals(a->pattern_weight, to, real), pattern.weight, &pattern, real);
        spread_param(pn_skip_reals(a->pattern_bias, to, real), pattern.bias, &pattern, real);
        pattern.weight = pattern.bias = NULL;
    }
    PN_REAL_KERNEL(pn_write_pattern, real)(&pattern);
    return to + pattern.outer.size * pattern.inner.size;
}

static void write_repeating_pattern(applier *a, pn_offsets at, int64_t times) {
    int64_t bytes =
        write_pattern(a, 0, at, a->plan->inner.dims[0], 1) * pn_size(a->plan->args->real);
    pn_repeat(a->pattern.minus_pivot, bytes, times);
    pn_repeat(a->pattern.factor, bytes, times);
    pn_repeat(a->pattern.offset, bytes, times);
    if (a->pattern.scale) pn_repeat(a->pattern.scale, bytes, times);
    if (a->may_premultiply) return;
    pn_repeat(a->pattern_weight, bytes, times);
    if (a->plan->args->bias) pn_repeat(a->pattern_bias, bytes, times);
}

PN_INLINE pn_coefficients pattern_for(applier *a, pn_offsets at, pn_dim along) {
    const pn_apply_plan *p = a->plan;
    if (!p->inner.rank && along.step[PN_RESULT] == 1 && !p->params_in_pattern)
        return pn_skip_coefficients(a->stats, at.offset[PN_RESULT], p->args->real);
    bool is_known =
        along.size <= a->pattern_turns && at.offset[PN_RESULT] == a->pattern_at.offset[PN_RESULT] &&
        (!p->params_in_pattern || at.offset[PN_PARAM] == a->pattern_at.offset[PN_PARAM]);
    if (!is_known) {
        if (pn_is_uniform(&along))
            write_repeating_pattern(a, at, along.size);
        else
            write_pattern(a, 0, at, along, 0);
        a->pattern_at = at, a->pattern_turns = along.size;
    }
    return a->pattern;
}

// ---- Walking ----

// Inlined, as structs that are copied for a call just after they were filled stall the processor.
PN_INLINE void apply_rows(applier *a, pn_offsets at, pn_dim rows, pn_dim along) {
    const pn_apply_plan *p = a->plan;
    const pn_norm_args *args = p->args;
    const void *weight = pn_skip_reals(args->weight, at.offset[PN_PARAM], args->real);
    const void *bias = pn_skip_reals(args->bias, at.offset[PN_PARAM], args->real);
    bool params_by_column = along.step[PN_PARAM];
    if (p->patterned && p->params_in_pattern) {
        params_by_column = !a->may_premultiply;
        weight = params_by_column ? a->pattern_weight : NULL;
        bias = params_by_column && bias ? a->pattern_bias : NULL;
    }
    run_tile(a, &(pn_affine_tile){
                    .x = (const char *)args->x + at.offset[PN_X],
                    .y = (char *)args->y + at.offset[PN_Y],
                    .rows = rows.size,
                    .width = along.size * p->inner_turns,
                    .x_stride = rows.step[PN_X],
                    .y_stride = rows.step[PN_Y],
                    .dtype = args->y_dtype,
                    .byte_step = a->byte_step,
                    .activation = args->activation,
                    .stats = p->patterned
                                 ? pattern_for(a, at, along)
                                 : pn_skip_coefficients(a->stats, at.offset[PN_RESULT], args->real),
                    .weight = weight,
                    .bias = bias,
                    .stats_by_column = p->patterned,
                    .params_by_column = params_by_column,
                    .stats_step = rows.step[PN_RESULT],
                    .params_step = rows.step[PN_PARAM],
                    .may_premultiply = a->may_premultiply,
                    .prefetch = p->prefetch,
                    .uncached = p->uncached,
                });
}

PN_INLINE void apply_plane(applier *a, pn_offsets at, pn_dim rows, pn_dim along) {
    const pn_apply_plan *p = a->plan;
    int64_t piece = p->patterned ? p->piece : along.size, done = 0, size = along.size;
    if (p->patterned && pn_is_uniform(&along) && size >= piece) {
        // The pieces are alike, so they are the rows of one call.
        along.size = piece, done = size / piece * piece;
        apply_rows(a, at,
                   (pn_dim){.size = size / piece,
                            .step = {[PN_X] = piece * along.step[PN_X],
                                     [PN_Y] = piece * along.step[PN_Y]}},
                   along);
    }
    for (; done < size; done += piece) {
        along.size = pn_min(piece, size - done);
        apply_rows(a, pn_advance(at, &along, done), rows, along);
    }
}

// The channels of several groups are the rows of one call, each with premultiplied coefficients.
static void apply_joined_rows(applier *a, pn_offsets at, const pn_dim *loops) {
    const pn_apply_plan *p = a->plan;
    const pn_norm_args *args = p->args;
    pn_dim groups = loops[0], rows = loops[1];
    int64_t most = p->joined_rows / rows.size;
    for (int64_t done = 0; done < loops[0].size; done += most) {
        pn_offsets first = pn_advance(at, &groups, done);
        groups.size = pn_min(most, loops[0].size - done);
        PN_REAL_KERNEL(pn_write_pattern, args->real)(&(pn_pattern){
            a->pattern, pn_skip_coefficients(a->stats, first.offset[PN_RESULT], args->real),
            pn_skip_reals(args->weight, first.offset[PN_PARAM], args->real),
            pn_skip_reals(args->bias, first.offset[PN_PARAM], args->real), groups, rows});
        run_tile(a, &(pn_affine_tile){
                        .x = (const char *)args->x + first.offset[PN_X],
                        .y = (char *)args->y + first.offset[PN_Y],
                        .rows = groups.size * rows.size,
                        .width = loops[2].size,
                        .x_stride = rows.step[PN_X],
                        .y_stride = rows.step[PN_Y],
                        .dtype = args->y_dtype,
                        .byte_step = a->byte_step,
                        .activation = args->activation,
                        .stats = a->pattern,
                        .stats_step = 1,
                        .may_premultiply = true,
                        .prefetch = p->prefetch,
                        .uncached = p->uncached,
                    });
    }
}

// Each turn of the loops outside the last two is a plane.
static void walk(applier *a, int rank, pn_offsets at) {
    const pn_dim *loops = a->loops;
    int64_t turn[PN_MAX_RANK];
    int outside = rank - 2 - a->joins_rows;
    for (int d = 0; d < outside; d++) turn[d] = 0;
    for (;;) {
        if (a->joins_rows)
            apply_joined_rows(a, at, loops + outside);
        else
            apply_plane(a, at, loops[rank - 2], loops[rank - 1]);
        int d = outside - 1;
        for (; d >= 0 && ++turn[d] == loops[d].size; d--)
            at = pn_advance(at, &loops[d], 1 - loops[d].size), turn[d] = 0;
        if (d < 0) return;
        at = pn_advance(at, &loops[d], 1);
    }
}

static bool may_premultiply(const pn_apply_plan *p, const pn_coefficients *stats, int64_t results) {
    if (!p->premultiplies) return true;
    pn_magnitudes factors =
        PN_REAL_KERNEL(pn_find_magnitudes, p->args->real)(stats->factor, results);
    if (pn_may_premultiply(factors, p->params, p->args->real)) return true;
    pn_note_schedule("apply: weights kept apart");
    return false;
}

void pn_apply(const pn_apply_plan *p, const pn_fold_unit *unit, const pn_coefficients *stats,
              int64_t begin, int64_t end, int64_t shares, pn_backlog *backlog, void *scratch) {
    applier a;
    carve(&a, p, &(uintptr_t){(uintptr_t)scratch});
    a.plan = p, a.stats = *stats, a.pattern_turns = 0;
    a.pattern.scale = stats->scale ? a.pattern_scale : NULL;
    a.pattern.is_centred = stats->is_centred;
    a.byte_step = stats->scale ? 0 : p->byte_step;
    a.converts = p->args->x_dtype != p->args->y_dtype && !a.byte_step;
    a.may_premultiply = may_premultiply(p, stats, unit->results);
    a.joins_rows = p->joined_rows && a.may_premultiply && end - begin == shares;
    a.backlog = end - begin == shares && (a.joins_rows || !p->joined_rows) ? backlog : NULL;
    memcpy(a.loops, p->outer.dims, (size_t)p->outer.rank * sizeof(pn_dim));
    if (p->result_loop >= 0)
        a.loops[p->result_loop].size = unit->results / a.loops[p->result_loop].step[PN_RESULT];
    pn_offsets at = unit->at;
    at.offset[PN_RESULT] = 0;
    if (end - begin < shares) {
        pn_dim *cut = &a.loops[p->cut_loop];
        int64_t first = pn_share_start(cut->size, begin, shares);
        cut->size = pn_share_start(cut->size, end, shares) - first;
        at = pn_advance(at, cut, first);
        if (!cut->size) return;
    }
    walk(&a, p->outer.rank, at);
    if (p->uncached && !p->defers) PN_KERNEL(pn_fence)();
}
