#include "norm/kernels/backlog.h"

#include "fold/kernels/real/sum_row.h"
#include "simd/activation.h"

enum { BATCH = PN_MIN_BACKLOG_WIDTH / LANES }; // the vectors in a step of sum_row

// Pointers move along the row, since a shared index costs GCC an address sum for every access.
struct companion {
    bool is_centred; // a constant
    const pn_affine_tile *tile;
    int64_t row, left; // `left` counts the row's elements
    const float *x;
    float *y;
    vf32 minus_pivot, factor, offset;
    bool uncached;
};

PN_INLINE void start_row(companion *c) {
    const pn_affine_tile *t = c->tile;
    int64_t stat = c->row * t->stats_step, param = c->row * t->params_step;
    c->x = (const float *)(t->x + c->row * t->x_stride);
    c->y = (float *)(t->y + c->row * t->y_stride);
    c->left = t->width;
    if (!c->is_centred) c->minus_pivot = v_set(((const float *)t->stats.minus_pivot)[stat]);
    c->factor = v_set(((const float *)t->stats.factor)[stat]);
    c->offset = v_set(((const float *)t->stats.offset)[stat]);
    vf32 weight = v_set(t->weight ? ((const float *)t->weight)[param] : 1);
    c->factor = v_mul(c->factor, weight);
    c->offset = v_fma(c->offset, weight, v_set(t->bias ? ((const float *)t->bias)[param] : 0));
}

PN_INLINE void move_on(companion *c, int64_t elements) {
    c->x += elements, c->y += elements, c->left -= elements;
}

PN_INLINE void write_vectors(companion *c, int n) {
    vf32 v[BATCH];
    STEP(v[i] = v_load(c->x + i * LANES, PN_F32, LANES));
    if (!c->is_centred) STEP(v[i] = v_add(v[i], c->minus_pivot));
    STEP(v[i] = v_fma(v[i], c->factor, c->offset));
    if (c->uncached)
        STEP(vi_store_uncached(c->y + i * LANES, v_bits(v[i]), VECTOR_BYTES));
    else
        STEP(vi_store(c->y + i * LANES, v_bits(v[i])));
    move_on(c, n * LANES);
}

// Ends a row, whose last vector may overlap the one before. Returns whether another has begun.
PN_INLINE bool change_rows(companion *c) {
    while (c->left) {
        if (c->left < LANES) move_on(c, c->left - LANES);
        write_vectors(c, 1);
    }
    if (c->row + 1 == c->tile->rows) return false;
    c->row++;
    start_row(c);
    return true;
}

PN_INLINE void keep_pace(companion *c) {
    if (__builtin_expect(c->left >= BATCH * LANES, true) || change_rows(c)) write_vectors(c, BATCH);
}

PN_INLINE void sum_and_write(pn_backlog *b, pn_tile t, pn_sums out, bool is_centred) {
    const pn_affine_tile rows = b->rows; // a copy, which stores to y cannot alias
    companion c = {is_centred, &rows, .uncached = PN_HAS_UNCACHED_STORES && rows.uncached};
    variant k = {PN_F32, .squares = true, .pivoted = !is_centred};
    start_row(&c);
    move_on(&c, b->column);
    for (int64_t r = 0; r < t.rows; r++)
        sum_row(rows_later(first_row(&t), &t, r, k), t.width, &out, r, &c, k);
    pn_drop_rows(&b->rows, c.row + !c.left);
    b->column = c.left ? rows.width - c.left : 0;
}

PN_VARIANT void about_pivots(pn_backlog *b, const pn_tile *tile, const pn_sums *out) {
    sum_and_write(b, *tile, *out, false);
}

PN_VARIANT void about_zero(pn_backlog *b, const pn_tile *tile, const pn_sums *out) {
    sum_and_write(b, *tile, *out, true);
}

bool PN_DEFINE_KERNEL(pn_sum_and_write)(void *backlog, const pn_tile *tile, const pn_sums *out) {
    pn_backlog *b = backlog;
    if (!b->rows.rows || pn_is_narrow(tile->width, PN_F32)) return false;
    (b->rows.stats.is_centred && !out->is_pivoted ? about_zero : about_pivots)(b, tile, out);
    return true;
}

void PN_DEFINE_KERNEL(pn_fence)(void) { v_fence(); }
