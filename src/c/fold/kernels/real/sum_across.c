// Sums of floats and of wide integers across rows.
#include "fold/kernels/real/sum_terms.h"
#include "simd/in_order.h"

enum { ROWS_PER_STEP = 4, ROWS_PER_FLUSH = STEPS_PER_FLUSH * ROWS_PER_STEP };
enum { DOUBLES = VECTOR_BYTES / sizeof(double) };

PN_INLINE void flush_doubles(double *total, vf64 v, bool resume) {
    vf64_store(total, resume ? v_add(v, vf64_load(total, PN_F64, DOUBLES)) : v, PN_F64, DOUBLES);
}

PN_INLINE void flush(double *total, vreal v, bool resume) {
#if PN_REAL_BITS == 32
    flush_doubles(total, vf64_from_f32(v, 0), resume);
    flush_doubles(total + DOUBLES, vf64_from_f32(v, 1), resume);
#else
    flush_doubles(total, v, resume);
#endif
}

PN_INLINE void flush_sums(const pn_sums *out, int64_t at, sums s, vint counts, bool resume,
                          variant k) {
    flush(out->sum + at, s.first, resume);
    if (has_second(k)) flush((k.squares ? out->squares : out->lower_sum) + at, s.second, resume);
#if PN_REAL_BITS == 32
    if (k.guarded) flush(out->count + at, vf32_from_i32(counts), resume);
#else
    if (k.guarded) flush(out->count + at, vf64_from_u52(counts, 0), resume);
#endif
}

PN_INLINE pivots pivots_at(const pn_sums *out, int64_t at, variant k) {
    return (pivots){k.pivoted ? v_load((const real *)out->minus_pivot + at, PN_REAL, LANES)
                              : v_set(0),
                    k.guarded ? v_load((const real *)out->scale + at, PN_REAL, LANES) : v_set(1)};
}

// One vector's lanes.
typedef struct {
    sums sums;
    vint counts;
} strip;

PN_INLINE strip empty_strip(void) { return (strip){no_sums(), vi_zero()}; }

// Between bands the scratch holds only the parts that the variant has, so that it stays in L1.
PN_INLINE vint *kept_at(const pn_sums *out, int64_t at, variant k) {
    return (vint *)((real *)out->scratch + at * (1 + has_second(k) + k.guarded));
}

PN_INLINE strip load_strip(const pn_sums *out, int64_t at, variant k) {
    const vint *kept = kept_at(out, at, k);
    return (strip){{v_from_bits(kept[0]), has_second(k) ? v_from_bits(kept[1]) : v_set(0)},
                   k.guarded ? kept[1 + has_second(k)] : vi_zero()};
}

PN_INLINE void keep_strip(const pn_sums *out, int64_t at, strip s, variant k) {
    vint *kept = kept_at(out, at, k);
    kept[0] = v_bits(s.sums.first);
    if (has_second(k)) kept[1] = v_bits(s.sums.second);
    if (k.guarded) kept[1 + has_second(k)] = s.counts;
}

// A step's rows are summed apart and then added, so steps overlap, and roundings are few.
PN_INLINE void add_step(strip *a, strip *b, const pn_tile *t, source row, int64_t rows, int64_t at,
                        int count, bool pair, pivots f, pivots g, variant k) {
    sums left = first_vector(&a->counts, row, at, count, f, k);
    sums right = pair ? first_vector(&b->counts, row, at + LANES, LANES, g, k) : left;
    for (int i = 1; i < rows; i++) {
        row = rows_later(row, t, 1, k);
        left = add_vector(left, &a->counts, row, at, count, f, k);
        if (pair) right = add_vector(right, &b->counts, row, at + LANES, LANES, g, k);
    }
    a->sums = add_sums(a->sums, left);
    if (pair) b->sums = add_sums(b->sums, right);
}

PN_INLINE void add_rows(strip *a, strip *b, const pn_tile *t, source row, int64_t rows, int64_t at,
                        int count, bool pair, pivots f, pivots g, variant k) {
    if (pair) {
#pragma GCC unroll 2
        for (; rows >= ROWS_PER_STEP;
             rows -= ROWS_PER_STEP, row = rows_later(row, t, ROWS_PER_STEP, k)) {
            add_step(a, b, t, row, ROWS_PER_STEP, at, LANES, true, f, g, k);
            if (PN_MAY_BE_IN_ORDER) v_hold_loads();
        }
    }
#pragma GCC unroll 1
    for (; rows > 0; rows -= ROWS_PER_STEP, row = rows_later(row, t, ROWS_PER_STEP, k))
        add_step(a, b, t, row, pn_min(rows, ROWS_PER_STEP), at, count, pair, f, g, k);
}

// Folds a strip of `count` lanes, and of a further whole vector if `pair`, down a band's `rows`.
PN_INLINE void sum_strip(const pn_tile *band, int64_t rows, const pn_sums *out, int64_t at,
                         int count, bool pair, variant k) {
    pivots f = pivots_at(out, at, k), g = pair ? pivots_at(out, at + LANES, k) : f;
    strip a = load_strip(out, at, k), b = pair ? load_strip(out, at + LANES, k) : a;
    add_rows(&a, &b, band, first_row(band), rows, at, count, pair, f, g, k);
    keep_strip(out, at, a, k);
    if (pair) keep_strip(out, at + LANES, b, k);
}

PN_INLINE void sum_band(const pn_tile *band, const pn_sums *out, variant k) {
    int64_t at = 0, size = pn_size(k.dtype);
    // With its height as a constant, a band's strips are one loop with nothing to set up.
    bool is_common = pn_is_float(k.dtype) && !k.guarded && !k.swapped;
    if (is_common && band->rows == PN_SPREAD_BAND && !band->next_tile)
        for (; at + 2 * LANES <= band->width; at += 2 * LANES)
            sum_strip(band, PN_SPREAD_BAND, out, at, LANES, true, k);
    for (; at + 2 * LANES <= band->width; at += 2 * LANES) {
        pn_prefetch_strip(band, at * size, 2 * LANES * pn_size(k.dtype));
        sum_strip(band, band->rows, out, at, LANES, true, k);
    }
    for (; at < band->width; at += LANES)
        sum_strip(band, band->rows, out, at, (int)pn_min(LANES, band->width - at), false, k);
}

PN_INLINE void sum_tile(pn_tile t, pn_sums out, variant k) {
    t.band = (int)pn_min(t.band, 16); // divides ROWS_PER_FLUSH
    for (int64_t at = 0; at < t.width; at += LANES) keep_strip(&out, at, empty_strip(), k);
    for (int64_t done = 0; done < t.rows;) {
        const pn_tile band = pn_band_of(&t, done);
        sum_band(&band, &out, k);
        done += band.rows;
        if (done % ROWS_PER_FLUSH && done < t.rows) continue;
        for (int64_t at = 0; at < t.width; at += LANES) {
            strip s = load_strip(&out, at, k);
            flush_sums(&out, at, s.sums, s.counts, done > ROWS_PER_FLUSH, k);
            keep_strip(&out, at, empty_strip(), k);
        }
    }
}

#include "fold/kernels/real/sum_variants.inc"

void PN_DEFINE_REAL_KERNEL(pn_sum_across)(const pn_tile *tile, const pn_sums *out) {
    variant_for(tile, out)(tile, out);
}

// ---- Across a few rows, straight to the results ----

// Returns the lanes whose sums are not finite.
PN_INLINE vint finish_strip(const pn_tile *t, int64_t at, int count, bool pair, int divisor,
                            char *results, pn_dtype dtype) {
    strip a = empty_strip(), b = a;
    pivots plain = {v_set(0), v_set(1)};
    add_rows(&a, &b, t, first_row(t), t->rows, at, count, pair, plain, plain,
             (variant){.dtype = dtype, .swapped = dtype == PN_REAL && t->swapped});
    vreal left = a.sums.first, right = b.sums.first, by = v_set((real)divisor);
    if (divisor > 1) left = v_div(left, by), right = v_div(right, by);
    v_store(results + at * pn_size(dtype), left, dtype, count);
    if (pair) v_store(results + (at + LANES) * pn_size(dtype), right, dtype, LANES);
    return vi_or(v_bits(v_sub(left, left)), v_bits(v_sub(right, right)));
}

PN_INLINE bool finish_rows(pn_tile t, int divisor, char *results, pn_dtype dtype) {
    vint spoiled = vi_zero();
    int64_t at = 0;
    for (; at + 2 * LANES <= t.width; at += 2 * LANES)
        spoiled = vi_or(spoiled, finish_strip(&t, at, LANES, true, divisor, results, dtype));
    for (; at < t.width; at += LANES)
        spoiled = vi_or(spoiled, finish_strip(&t, at, (int)pn_min(LANES, t.width - at), false,
                                              divisor, results, dtype));
    return !vi_any(spoiled);
}

bool PN_DEFINE_REAL_KERNEL(pn_sum_few_rows)(const pn_tile *t, int divisor, char *results) {
#define CASE(dtype, ...)                                                                           \
    case dtype:                                                                                    \
        return pn_sum_precision(dtype) == PN_REAL && finish_rows(*t, divisor, results, dtype);
    switch (t->dtype) { PN_FLOAT_DTYPES(CASE) PN_CASE_INTEGERS break; }
#undef CASE
    return false;
}
