// The affine kernel, for its includer to specialise: one file a dtype, which compile side by side.
#pragma once

#include "norm/kernels/affine.h"
#include "simd/activation.h"

enum { LONG_ROW = 64 * LANES }; // repays one more vector, to align the stores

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
    bool is_centred, from_bytes;
} variant;

PN_INLINE pn_dtype x_dtype(variant k) { return k.from_bytes ? PN_U8 : k.dtype; }
PN_INLINE bool is_light(variant k) { return k.form != ANY && k.activation == PN_IDENTITY; }

// What is constant along one row.
typedef struct {
    const char *x;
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

PN_INLINE row start_row(const pn_affine_tile *t, row_params params, int64_t r, variant k) {
    int64_t step = k.form == ANY && t->stats_by_lane ? 0 : t->stats_step;
    row c = {t->x + r * t->x_stride,
             k.form == ANY && t->stats.scale ? entry(t->stats.scale, r, step) : v_set(1),
             entry(t->stats.minus_pivot, r, step),
             entry(t->stats.factor, r, step),
             entry(t->stats.offset, r, step),
             entry(params.weight, r, params.weight_step),
             entry(params.bias, r, params.bias_step)};
    if (k.form == FOLDED || (k.form == ANY && !t->stats_by_lane && !t->params_by_lane)) {
        c.factor = v_mul(c.factor, c.weight), c.offset = v_fma(c.offset, c.weight, c.bias);
        c.weight = v_set(1), c.bias = v_set(0);
    }
    return c;
}

PN_INLINE vreal normalise(const pn_affine_tile *t, row c, int64_t at, int count, variant k) {
    bool any = k.form == ANY;
    if (any ? t->stats_by_lane : k.form == LANE_STATS || k.form == LANE_STATS_PARAMS) {
        c.minus_pivot = entries(t->stats.minus_pivot, at, count);
        c.factor = entries(t->stats.factor, at, count);
        c.offset = entries(t->stats.offset, at, count);
        if (any && t->stats.scale) c.scale = entries(t->stats.scale, at, count);
    }
    if (any ? t->params_by_lane && t->weight : k.form == LANE_WEIGHT || k.form == LANE_PARAMS)
        c.weight = entries(t->weight, at, count);
    if (any ? t->params_by_lane && t->bias : k.form == LANE_PARAMS)
        c.bias = entries(t->bias, at, count);

    vreal v = v_load(c.x + at * pn_size(x_dtype(k)), x_dtype(k), count);
    if (!k.is_centred) v = v_add(any ? v_mul(v, c.scale) : v, c.minus_pivot);
    v = v_fma(v, c.factor, c.offset);
    if (k.form == LANE_WEIGHT) v = v_mul(v, c.weight);
    if (k.form >= LANE_PARAMS) v = v_fma(v, c.weight, c.bias);
    return v;
}

// `n` vectors from `at` on, of `count` elements each.
PN_INLINE vbatch compute_batch(const pn_affine_tile *t, row c, int64_t at, int n, int count,
                               variant k) {
    vbatch v = {0};
    EACH_VECTOR(i) v.at[i] = normalise(t, c, at + i * LANES, count, k);
    return activate(v, n, k.form == ANY ? t->activation : k.activation);
}

PN_INLINE vreal compute(const pn_affine_tile *t, row c, int64_t at, int count, variant k) {
    return compute_batch(t, c, at, 1, count, k).at[0];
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

PN_INLINE void put(char *y, int64_t at, vreal v, bool stream, variant k) {
    int size = pn_size(k.dtype);
    if (stream)
        vi_stream_low(y + at * size, encode(v, k), LANES * size);
    else
        vi_store_low(y + at * size, encode(v, k), LANES * size);
}

// Whole vectors from `at` on.
PN_INLINE void apply_vectors(const pn_affine_tile *t, row c, char *y, int64_t at, bool is_plain,
                             bool stream, variant k) {
    // A step loads all its vectors before it stores any, which an in-order core needs to overlap
    // them. It has as many as fit the registers.
    int n = k.form == ANY ? 1 : k.activation < PN_SILU || VECTOR_BYTES == 64 ? 4 : 2;
    int x_size = pn_size(x_dtype(k));
    for (; at + n * LANES <= t->width; at += n * LANES) {
        for (int line = 0; !is_plain && line < n * LANES * x_size; line += CACHE_LINE)
            v_prefetch(c.x + at * x_size, t->prefetch + line);
        vbatch v = compute_batch(t, c, at, n, LANES, k);
        EACH_VECTOR(i) put(y, at + i * LANES, v.at[i], stream, k);
    }
    for (; n > 1 && at + LANES <= t->width; at += LANES)
        put(y, at, compute(t, c, at, LANES, k), stream, k);
}

// The first and last vectors overlap the aligned ones between them. They are computed before
// those and stored after, so that y may be x.
PN_INLINE void apply_row(const pn_affine_tile *t, row c, char *y, bool is_plain, variant k) {
    int size = pn_size(k.dtype);
    bool stream = !is_plain && PN_CAN_STREAM && t->stream && (uintptr_t)y % size == 0;
    int alignment = stream                                                  ? 16
                    : !is_plain && k.form == FOLDED && t->width >= LONG_ROW ? LANES * size
                                                                            : 1;
    int64_t start = (-(uintptr_t)y & (alignment - 1)) / size, last = t->width - LANES;
    bool has_tail = (t->width - start) & (LANES - 1);
    vreal head = start ? compute(t, c, 0, LANES, k) : v_set(0);
    vreal tail = has_tail ? compute(t, c, last, LANES, k) : v_set(0);
    // Idle prefetches and the test for streaming slow a light loop down on x86.
    if (is_plain || (PN_CAN_STREAM && is_light(k) && !t->prefetch && !stream))
        apply_vectors(t, c, y, start, true, false, k);
    else
        apply_vectors(t, c, y, start, false, stream, k);
    if (start) put(y, 0, head, false, k);
    if (has_tail) put(y, last, tail, false, k);
}

PN_INLINE void apply_tile(const pn_affine_tile *tile, variant k) {
    const pn_affine_tile t = *tile; // a copy, which stores to y cannot alias
    row_params params = row_params_of(&t);
    // Short rows with little arithmetic get a loop that never aligns, prefetches or streams.
    if (t.width < LANES) {
        int count = (int)t.width & (LANES - 1);
        for (int64_t r = 0; r < t.rows; r++)
            vi_store_some(t.y + r * t.y_stride,
                          encode(compute(&t, start_row(&t, params, r, k), 0, count, k), k), count,
                          LANES, pn_size(k.dtype));
    } else if (is_light(k) && t.width < LONG_ROW && !t.prefetch && !t.stream) {
        for (int64_t r = 0; r < t.rows; r++)
            apply_row(&t, start_row(&t, params, r, k), t.y + r * t.y_stride, true, k);
    } else {
        for (int64_t r = 0; r < t.rows; r++)
            apply_row(&t, start_row(&t, params, r, k), t.y + r * t.y_stride, false, k);
    }
}

PN_INLINE void apply_either(const pn_affine_tile *t, pn_dtype dtype, form f,
                            pn_activation activation) {
    if (PN_REAL_BITS == 32 && t->stats.is_centred)
        apply_tile(t, (variant){dtype, f, activation, true, false});
    else
        apply_tile(t, (variant){dtype, f, activation, false, false});
}

PN_INLINE void apply_activated(const pn_affine_tile *t, pn_dtype dtype, form f) {
    switch (t->activation) {
    case PN_IDENTITY: apply_either(t, dtype, f, PN_IDENTITY); break;
    case PN_RELU: apply_tile(t, (variant){dtype, f, PN_RELU, false, false}); break;
    case PN_SILU: apply_tile(t, (variant){dtype, f, PN_SILU, false, false}); break;
    case PN_GELU: apply_tile(t, (variant){dtype, f, PN_GELU, false, false}); break;
    }
}

static form form_of(const pn_affine_tile *t) {
    bool has_params = t->weight || t->bias;
    if (t->stats.scale) return ANY;
    if (!t->stats_by_lane && !(has_params && t->params_by_lane)) return FOLDED;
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
        apply_tile(t, (variant){dtype, LANE_STATS_PARAMS, PN_IDENTITY, false, false});
        break;
    case ANY: apply_tile(t, (variant){dtype, ANY, PN_IDENTITY, false, false}); break;
    }
    if (t->stream) v_fence();
}
