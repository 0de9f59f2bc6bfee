// The loops of the affine kernel. affine_variants.inc specialises them.
#pragma once

#include "norm/kernels/affine.h"
#include "simd/activation.h"
#include "simd/in_order.h"

enum { LONG_ROW_BYTES = 2048 };           // repays one more vector, to align the stores
enum { IS_FLOAT32 = PN_REAL_BITS == 32 }; // float64 is too rare to be worth every special loop

// Where the coefficients come from.
typedef enum {
    PER_ROW,             // all per row, so factor and offset are premultiplied: NCHW
    COLUMN_STATS,        // per column, premultiplied by the caller: channels-last
    COLUMN_WEIGHT,       // RMS norm
    COLUMN_PARAMS,       // layer norm
    COLUMN_STATS_PARAMS, // statistics per column, parameters per row: layer norm over channels
    ANY,                 // decided element by element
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
    return is_light(k) && k.form != PER_ROW && !k.from_bytes ? 2 : 1;
}

// A step loads all its vectors before it stores any, which an in-order core needs to overlap them.
// It has as many as fit the registers. x86 can take constants from memory, and gains more than that
// costs where conversions or GELU make each vector's chain of steps longer.
PN_INLINE int vectors_per_step(variant k) {
    if (k.form == ANY) return 1;
    bool is_long =
        IS_FLOAT32 && !PN_MAY_BE_IN_ORDER && (k.dtype != PN_REAL || k.activation == PN_GELU);
    return pn_is_costly(k.activation) && !is_long ? ACTIVATION_BATCH : MAX_BATCH;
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

// One coefficient of row r: `step` is 0 if it is absent or comes by column.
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
    int64_t step = t->params_by_column ? 0 : t->params_step;
    return (row_params){t->weight ? t->weight : &one, t->bias ? t->bias : &zero,
                        t->weight ? step : 0, t->bias ? step : 0};
}

PN_INLINE void start_row(row *c, const pn_affine_tile *t, row_params params, int64_t r, variant k) {
    int64_t step = k.form == ANY && t->stats_by_column ? 0 : t->stats_step;
    c->x = t->x + r * t->x_stride, c->y = t->y + r * t->y_stride;
    c->scale = k.form == ANY && t->stats.scale ? entry(t->stats.scale, r, step) : v_set(1);
    c->minus_pivot = entry(t->stats.minus_pivot, r, step);
    c->factor = entry(t->stats.factor, r, step);
    c->offset = entry(t->stats.offset, r, step);
    if (k.form == PER_ROW && !t->weight && !t->bias) {
        c->offset = v_add(c->offset, v_set(0)); // so that a constant gives +0
        return;
    }
    c->weight = entry(params.weight, r, params.weight_step);
    c->bias = entry(params.bias, r, params.bias_step);
    if (k.form == PER_ROW ||
        (k.form == ANY && t->may_premultiply && !t->stats_by_column && !t->params_by_column)) {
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
    bool column_stats =
        any ? t->stats_by_column : k.form == COLUMN_STATS || k.form == COLUMN_STATS_PARAMS;
    bool column_weight = any ? t->params_by_column && t->weight : k.form != COLUMN_STATS_PARAMS;
    bool column_bias = any ? t->params_by_column && t->bias : k.form == COLUMN_PARAMS;
#define COLUMN (at + i / k.height * LANES)
#define STAT(name, by_column)                                                                      \
    (by_column ? entries(t->stats.name, COLUMN, count) : band[i % k.height].name)
#define PARAM(name, by_column)                                                                     \
    (by_column ? entries(t->name, COLUMN, count) : band[i % k.height].name)
    vreal offsets[MAX_BATCH];
    // A conversion or an activation leaves no idle slots for the copies, or no registers.
    bool copies_early = PN_MAY_BE_IN_ORDER && !any && !column_stats && x_dtype(k) == PN_REAL &&
                        !pn_is_costly(k.activation);
    EACH_VECTOR(i) {
        v[i] = load_x(t, band[i % k.height].x, COLUMN, count, k);
        if (copies_early) offsets[i] = copied_now(band[i % k.height].offset);
    }
    keep_order();
    if (any) STEP(v[i] = v_mul(v[i], STAT(scale, column_stats && t->stats.scale)));
    if (!k.is_centred) STEP(v[i] = v_add(v[i], STAT(minus_pivot, column_stats)));
    STEP(v[i] = v_fma(v[i], STAT(factor, column_stats),
                      copies_early ? offsets[i] : STAT(offset, column_stats)));
    if (k.form == COLUMN_WEIGHT) STEP(v[i] = v_mul(v[i], PARAM(weight, true)));
    if (k.form == COLUMN_PARAMS || k.form == COLUMN_STATS_PARAMS || any)
        STEP(v[i] = v_fma(v[i], PARAM(weight, column_weight), PARAM(bias, column_bias)));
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

PN_INLINE void store_band(const row *band, int64_t at, const vreal *v, int n, bool uncached,
                          variant k) {
    int size = pn_size(k.dtype);
    EACH_VECTOR(i) {
        char *y = band[i % k.height].y + (at + i / k.height * LANES) * size;
        if (uncached)
            vi_store_uncached(y, encode(v[i], k), LANES * size);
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
                             bool uncached, variant k) {
    int n = vectors_per_step(k), columns = n / k.height * LANES;
    vreal v[MAX_BATCH];
    for (int64_t last = t->width - columns; at <= last; at += columns) {
        if (prefetches && !k.is_spaced) prefetch(t, band, at, columns, k);
        compute(v, t, band, at, n, LANES, k), store_band(band, at, v, n, uncached, k);
    }
    if (pn_is_costly(k.activation) && n > 2 && at + 2 * LANES <= t->width) {
        compute(v, t, band, at, 2, LANES, k), store_band(band, at, v, 2, uncached, k);
        at += 2 * LANES;
    }
    for (; columns > LANES && at + LANES <= t->width; at += LANES)
        compute(v, t, band, at, k.height, LANES, k), store_band(band, at, v, k.height, uncached, k);
}

// The first and last vectors overlap the aligned ones between them. They are computed before
// those and stored after, so that y may be x. A plain band neither aligns nor bypasses the cache.
PN_INLINE void apply_band(const pn_affine_tile *t, const row *band, bool is_plain, variant k) {
    int size = pn_size(k.dtype);
    uintptr_t y = (uintptr_t)band[0].y;
    bool uncached =
        !is_plain && k.height == 1 && PN_HAS_UNCACHED_STORES && t->uncached && y % size == 0;
    bool aligns = !is_plain && k.form == PER_ROW && t->width * sizeof(real) >= LONG_ROW_BYTES;
    int alignment = uncached ? 16 : aligns ? LANES * size : 1;
    int64_t start = (-y & (alignment - 1)) / size, last = t->width - LANES;
    bool has_tail = (t->width - start) & (LANES - 1);
    vreal head[MAX_BATCH], tail[MAX_BATCH];
    head[0] = head[1] = tail[0] = tail[1] = v_set(0);
    if (start) compute(head, t, band, 0, k.height, LANES, k);
    if (has_tail) compute(tail, t, band, last, k.height, LANES, k);
    // Idle prefetches and the test for uncached stores slow a light loop down on x86.
    if (is_plain ||
        (PN_HAS_UNCACHED_STORES && is_light(k) && k.form == PER_ROW && !t->prefetch && !uncached))
        apply_vectors(t, band, start, !is_light(k), false, k);
    else
        apply_vectors(t, band, start, true, uncached, k);
    if (start) store_band(band, 0, head, k.height, false, k);
    if (has_tail) store_band(band, last, tail, k.height, false, k);
}

// Takes whole bands from row `first` on, and returns where they end. Hardware follows only one
// stream in a page, so two rows come from the two halves of the tile.
PN_INLINE int64_t apply_bands(const pn_affine_tile *t, int64_t first, int height, bool is_plain,
                              variant k) {
    row_params params = row_params_of(t);
    int64_t bands = (t->rows - first) / height;
    k.height = height;
    for (int64_t r = first; r < first + bands; r++) {
        row band[2];
        start_row(&band[0], t, params, r, k);
        if (height == 2) start_row(&band[1], t, params, r + bands, k);
        apply_band(t, band, is_plain, k);
    }
    return first + bands * height;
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

// Rows of up to two vectors, such as planes of 4 × 4. The two are a band, and may overlap.
PN_INLINE void apply_small_planes(const pn_affine_tile *t, variant k) {
    row_params params = row_params_of(t);
    int64_t last = (t->width - LANES) * pn_size(k.dtype);
    k.height = 2;
    for (int64_t r = 0; r < t->rows; r++) {
        row band[2];
        vreal v[MAX_BATCH];
        start_row(&band[0], t, params, r, k);
        band[1] = band[0], band[1].x += last, band[1].y += last;
        compute(v, t, band, 0, 2, LANES, k), store_band(band, 0, v, 2, false, k);
    }
}

PN_INLINE void apply_tile(const pn_affine_tile *tile, variant k) {
    const pn_affine_tile t = *tile; // a copy, which stores to y cannot alias
    if (t.width < LANES && !k.is_spaced) {
        apply_narrow_rows(&t, k);
        return;
    }
    if (IS_FLOAT32 && k.form == PER_ROW && !k.from_bytes && k.activation != PN_GELU &&
        t.width <= 2 * LANES) {
        apply_small_planes(&t, k);
        return;
    }
    // Setting a row up is much of a short one's cost, so those get a plain loop.
    bool is_short = t.width * sizeof(real) < LONG_ROW_BYTES,
         uncached = PN_HAS_UNCACHED_STORES && t.uncached;
    int height = band_height(k);
    int64_t done = 0;
    if (is_light(k) ? !t.prefetch && !uncached && (is_short || height == 2)
                    : k.form == PER_ROW && !uncached && is_short)
        done = apply_bands(&t, 0, height, true, k);
    // Uncached rows go one at a time. Two would leave half-written lines in turn, which took up to
    // eight times as long on Zen 3 where y lies just past x within a page.
    else if (height == 2 && !uncached)
        done = apply_bands(&t, 0, 2, false, k);
    apply_bands(&t, done, 1, false, k);
}
