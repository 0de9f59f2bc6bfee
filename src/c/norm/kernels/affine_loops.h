// The affine kernel, for its includer to specialise: one file a dtype, which compile side by side.
#pragma once

#include "norm/kernels/affine.h"
#include "simd/activation.h"

enum { LONG_ROW_BYTES = 2048 }; // repays one more vector, to align the stores

// Where the coefficients come from.
typedef enum {
    FOLDED,            // all per row, so weight and bias fold into factor and offset: NCHW
    LANE_STATS,        // per column, folded by the caller: channels-last
    LANE_WEIGHT,       // RMS norm
    LANE_PARAMS,       // layer norm
    LANE_STATS_PARAMS, // statistics per column, parameters per row: layer norm over channels
    ANY,               // decided element by element
} form;

// Constants that choose a specialisation.
typedef struct {
    pn_dtype dtype;
    form form;
    pn_activation activation;
    bool is_centred;
    bool from_bytes, is_spaced; // x is uint8, and its elements are not adjacent
    int height;                 // of a band: the rows that are computed side by side
} variant;

PN_INLINE pn_dtype x_dtype(variant k) { return k.from_bytes ? PN_U8 : k.dtype; }
PN_INLINE bool is_light(variant k) { return k.form != ANY && k.activation == PN_IDENTITY; }

// Rows that are computed side by side load each coefficient once between them. That halves the
// traffic of weights too long for the L1 cache. An activation has no registers to spare for it.
PN_INLINE int band_height(variant k) {
    return is_light(k) && k.form != FOLDED && !k.from_bytes ? 2 : 1;
}

// A step loads all its vectors before it stores any, which an in-order core needs to overlap them.
// It has as many as fit the registers.
PN_INLINE int vectors_per_step(variant k) {
    return k.form == ANY ? 1 : k.activation < PN_SILU ? MAX_BATCH : ACTIVATION_BATCH;
}

// What is constant along one row.
typedef struct {
    const char *x;
    char *y;
    vreal scale, minus_pivot, factor, offset, weight, bias;
} row;

PN_INLINE vreal entries(const void *array, int64_t at, int count) {
    return v_load((const real *)array + at, PN_REAL, count);
}

// One coefficient of row r: `step` is 0 if it is absent or comes by lane.
PN_INLINE vreal entry(const void *array, int64_t r, int64_t step) {
    return v_set(((const real *)array)[r * step]);
}

// The tile's per-row parameters, with constants in the place of absent ones.
typedef struct {
    const void *weight, *bias;
    int64_t weight_step, bias_step;
} row_params;

PN_INLINE row_params row_params_of(const pn_affine_tile *t) {
    static const real one = 1, zero = 0;
    int64_t step = t->params_by_lane ? 0 : t->params_step;
    return (row_params){t->weight ? t->weight : &one, t->bias ? t->bias : &zero,
                        t->weight ? step : 0, t->bias ? step : 0};
}

PN_INLINE void start_row(row *c, const pn_affine_tile *t, row_params params, int64_t r, variant k) {
    int64_t step = k.form == ANY && t->stats_by_lane ? 0 : t->stats_step;
    c->x = t->x + r * t->x_stride, c->y = t->y + r * t->y_stride;
    c->scale = k.form == ANY && t->stats.scale ? entry(t->stats.scale, r, step) : v_set(1);
    c->minus_pivot = entry(t->stats.minus_pivot, r, step);
    c->factor = entry(t->stats.factor, r, step);
    c->offset = entry(t->stats.offset, r, step);
    c->weight = entry(params.weight, r, params.weight_step);
    c->bias = entry(params.bias, r, params.bias_step);
    if (k.form == FOLDED ||
        (k.form == ANY && t->may_fold && !t->stats_by_lane && !t->params_by_lane)) {
        c->factor = v_mul(c->factor, c->weight), c->offset = v_fma(c->offset, c->weight, c->bias);
        c->weight = v_set(1), c->bias = v_set(0);
    }
}

PN_INLINE vreal load_x(const pn_affine_tile *t, const char *x, int64_t at, int count, variant k) {
#if PN_REAL_BITS == 32
    if (k.is_spaced)
        return vf32_from_i32(vi_load_spaced_bytes(x + at * t->byte_step, t->byte_step));
#endif
    (void)t;
    return v_load(x + at * pn_size(x_dtype(k)), x_dtype(k), count);
}

// `n` vectors of `count` elements from column `at` on, numbered down each of the band's columns.
PN_INLINE void compute(vreal *v, const pn_affine_tile *t, const row *band, int64_t at, int n,
                       int count, variant k) {
    bool any = k.form == ANY;
    bool lane_stats = any ? t->stats_by_lane : k.form == LANE_STATS || k.form == LANE_STATS_PARAMS;
    bool lane_weight = any ? t->params_by_lane && t->weight : k.form != LANE_STATS_PARAMS;
    bool lane_bias = any ? t->params_by_lane && t->bias : k.form == LANE_PARAMS;
#define COLUMN (at + i / k.height * LANES)
#define STAT(name, by_lane)                                                                        \
    (by_lane ? entries(t->stats.name, COLUMN, count) : band[i % k.height].name)
#define PARAM(name, by_lane) (by_lane ? entries(t->name, COLUMN, count) : band[i % k.height].name)
    STEP(v[i] = load_x(t, band[i % k.height].x, COLUMN, count, k));
    if (any) STEP(v[i] = v_mul(v[i], STAT(scale, lane_stats && t->stats.scale)));
    if (!k.is_centred) STEP(v[i] = v_add(v[i], STAT(minus_pivot, lane_stats)));
    STEP(v[i] = v_fma(v[i], STAT(factor, lane_stats), STAT(offset, lane_stats)));
    if (k.form == LANE_WEIGHT) STEP(v[i] = v_mul(v[i], PARAM(weight, true)));
    if (k.form >= LANE_PARAMS)
        STEP(v[i] = v_fma(v[i], PARAM(weight, lane_weight), PARAM(bias, lane_bias)));
#undef COLUMN
#undef STAT
#undef PARAM
    activate(v, n, any ? t->activation : k.activation);
}

PN_INLINE vint encode(vreal v, variant k) {
#if PN_REAL_BITS == 32
    // Adding half a unit and truncating rounds to nearest, ties away from zero, in a third of the
    // operations that ties to even take.
    vreal leading_bit = v_keep(v, vi_set(0xff800000, 32));
    if (k.dtype == PN_BF16) return vi_upper_halves(v_bits(v_fma(leading_bit, v_set(0x1p-8f), v)));
#endif
    return v_encode(v, k.dtype);
}

PN_INLINE void put(const row *band, int64_t at, const vreal *v, int n, bool stream, variant k) {
    int size = pn_size(k.dtype);
    EACH_VECTOR(i) {
        char *y = band[i % k.height].y + (at + i / k.height * LANES) * size;
        if (stream)
            vi_stream_low(y, encode(v[i], k), LANES * size);
        else
            vi_store_low(y, encode(v[i], k), LANES * size);
    }
}

PN_INLINE void prefetch(const pn_affine_tile *t, const row *band, int64_t at, int columns,
                        variant k) {
    int size = pn_size(x_dtype(k));
    for (int r = 0; r < k.height; r++)
        for (int line = 0; line < columns * size; line += CACHE_LINE)
            v_prefetch(band[r].x + at * size, t->prefetch + line);
}

// Whole vectors from `at` on.
PN_INLINE void apply_vectors(const pn_affine_tile *t, const row *band, int64_t at, bool prefetches,
                             bool stream, variant k) {
    int n = vectors_per_step(k), columns = n / k.height * LANES;
    vreal v[MAX_BATCH];
    for (; at + columns <= t->width; at += columns) {
        if (prefetches && !k.is_spaced) prefetch(t, band, at, columns, k);
        compute(v, t, band, at, n, LANES, k), put(band, at, v, n, stream, k);
    }
    for (; columns > LANES && at + LANES <= t->width; at += LANES)
        compute(v, t, band, at, k.height, LANES, k), put(band, at, v, k.height, stream, k);
}

// The first and last vectors overlap the aligned ones between them. They are computed before
// those and stored after, so that y may be x. A plain band neither aligns nor streams.
PN_INLINE void apply_band(const pn_affine_tile *t, const row *band, bool is_plain, variant k) {
    int size = pn_size(k.dtype);
    uintptr_t y = (uintptr_t)band[0].y;
    bool stream = !is_plain && k.height == 1 && PN_CAN_STREAM && t->stream && y % size == 0;
    bool aligns = !is_plain && k.form == FOLDED && t->width * sizeof(real) >= LONG_ROW_BYTES;
    int alignment = stream ? 16 : aligns ? LANES * size : 1;
    int64_t start = (-y & (alignment - 1)) / size, last = t->width - LANES;
    bool has_tail = (t->width - start) & (LANES - 1);
    vreal head[MAX_BATCH], tail[MAX_BATCH];
    head[0] = head[1] = tail[0] = tail[1] = v_set(0);
    if (start) compute(head, t, band, 0, k.height, LANES, k);
    if (has_tail) compute(tail, t, band, last, k.height, LANES, k);
    // Idle prefetches and the test for streaming slow a light loop down on x86.
    if (is_plain || (PN_CAN_STREAM && is_light(k) && k.form == FOLDED && !t->prefetch && !stream))
        apply_vectors(t, band, start, !is_light(k), false, k);
    else
        apply_vectors(t, band, start, true, stream, k);
    if (start) put(band, 0, head, k.height, false, k);
    if (has_tail) put(band, last, tail, k.height, false, k);
}

// Takes whole bands from row r on, and returns where they end.
PN_INLINE int64_t apply_bands(const pn_affine_tile *t, int64_t r, int height, bool is_plain,
                              variant k) {
    row_params params = row_params_of(t);
    k.height = height;
    for (; r + height <= t->rows; r += height) {
        row band[2];
        start_row(&band[0], t, params, r, k);
        if (height == 2) start_row(&band[1], t, params, r + 1, k);
        apply_band(t, band, is_plain, k);
    }
    return r;
}

PN_INLINE void apply_narrow_rows(const pn_affine_tile *t, variant k) {
    row_params params = row_params_of(t);
    k.height = 1;
    int count = (int)t->width & (LANES - 1);
    for (int64_t r = 0; r < t->rows; r++) {
        row band[1];
        vreal v[MAX_BATCH];
        start_row(&band[0], t, params, r, k);
        compute(v, t, band, 0, 1, count, k);
        vi_store_some(band[0].y, encode(v[0], k), count, LANES, pn_size(k.dtype));
    }
}

PN_INLINE void apply_tile(const pn_affine_tile *tile, variant k) {
    const pn_affine_tile t = *tile; // a copy, which stores to y cannot alias
    if (t.width < LANES && !k.is_spaced) {
        apply_narrow_rows(&t, k);
        return;
    }
    // Setting a row up is much of a short one's cost, so those get a plain loop.
    bool is_short = t.width * sizeof(real) < LONG_ROW_BYTES, streams = PN_CAN_STREAM && t.stream;
    int height = band_height(k);
    int64_t done = 0;
    if (is_light(k) ? !t.prefetch && !streams && (is_short || height == 2)
                    : k.form == FOLDED && !streams && is_short)
        done = apply_bands(&t, 0, height, true, k);
    // Streamed rows go one at a time. Two would leave half-written lines in turn, which took up to
    // eight times as long on Zen 3 where y lies just past x within a page.
    else if (height == 2 && !streams)
        done = apply_bands(&t, 0, 2, false, k);
    apply_bands(&t, done, 1, false, k);
}

PN_INLINE void apply_either(const pn_affine_tile *t, pn_dtype dtype, form f,
                            pn_activation activation) {
    if (PN_REAL_BITS == 32 && t->stats.is_centred)
        apply_tile(t, (variant){dtype, f, activation, .is_centred = true});
    else
        apply_tile(t, (variant){dtype, f, activation, .is_centred = false});
}

PN_INLINE void apply_activated(const pn_affine_tile *t, pn_dtype dtype, form f) {
    switch (t->activation) {
    case PN_IDENTITY: apply_either(t, dtype, f, PN_IDENTITY); break;
    case PN_RELU: apply_tile(t, (variant){dtype, f, .activation = PN_RELU}); break;
    case PN_SILU: apply_tile(t, (variant){dtype, f, .activation = PN_SILU}); break;
    case PN_GELU: apply_tile(t, (variant){dtype, f, .activation = PN_GELU}); break;
    }
}

PN_INLINE form form_of(const pn_affine_tile *t) {
    bool has_params = t->weight || t->bias;
    if (t->stats.scale) return ANY;
    if (!t->stats_by_lane && !(has_params && t->params_by_lane)) return t->may_fold ? FOLDED : ANY;
    if (!has_params) return LANE_STATS;
    if (t->activation != PN_IDENTITY) return ANY;
    if (t->stats_by_lane) return t->params_by_lane ? ANY : LANE_STATS_PARAMS;
    return !t->weight ? ANY : t->bias ? LANE_PARAMS : LANE_WEIGHT;
}

PN_INLINE void apply_dtype(const pn_affine_tile *t, pn_dtype dtype) {
    switch (form_of(t)) {
    case FOLDED: apply_activated(t, dtype, FOLDED); break;
    case LANE_STATS: apply_activated(t, dtype, LANE_STATS); break;
    case LANE_WEIGHT: apply_either(t, dtype, LANE_WEIGHT, PN_IDENTITY); break;
    case LANE_PARAMS: apply_either(t, dtype, LANE_PARAMS, PN_IDENTITY); break;
    case LANE_STATS_PARAMS:
        apply_tile(t, (variant){dtype, LANE_STATS_PARAMS, .activation = PN_IDENTITY});
        break;
    case ANY: apply_tile(t, (variant){dtype, ANY, .activation = PN_IDENTITY}); break;
    }
    if (t->stream) v_fence();
}
