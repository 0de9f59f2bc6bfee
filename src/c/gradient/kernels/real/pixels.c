// Channels last: each column is one channel. A strip of columns is taken down a few rows at a time,
// so that its terms stay in registers.
#include "gradient/kernels/real/terms.h"

// More rows of x, dy and dx side by side would evict each other from the L1 cache.
enum { STRIP_ROWS = 4 };

PN_INLINE terms column_terms(const pn_gradient_terms *t, int64_t at) {
#define OF(name) by_column(t->name, at, LANES)
    return (terms){OF(scale),      OF(minus_pivot), OF(factor), OF(offset), OF(rstd),
                   OF(minus_mean), OF(minus_slope), OF(weight), OF(bias)};
#undef OF
}

// The byte at which a strip's row starts. The processor cannot foresee this order, so the same
// place in the next rows is fetched meanwhile.
PN_INLINE int64_t start_of(const pn_gradient_tile *t, int64_t row, int64_t at, bool is_written,
                           variant k) {
    int64_t start = row * t->pitch + at * pn_size(k.dtype), ahead = STRIP_ROWS * t->pitch;
    v_prefetch(t->x + start, ahead), v_prefetch(t->dy + start, ahead);
    if (is_written) v_prefetch(t->dx + start, ahead);
    return start;
}

PN_INLINE void sum_strip(const pn_gradient_tile *t, int64_t first, int64_t at, int n, int count,
                         real *g, real *gn, variant k) {
    terms a = column_terms(&t->terms, at), b = column_terms(&t->terms, at + (n - 1) * LANES);
    row_sums s = no_row_sums();
    for (int64_t r = first; r < pn_min(first + STRIP_ROWS, t->rows); r++)
        s = add_pair(s,
                     read_and_keep(t, start_of(t, r, at, k.is_activated && k.dtype == PN_REAL, k),
                                   n, count, a, b, k),
                     n);
    EACH_VECTOR(i) {
        int64_t to = at + i * LANES;
        v_store(g + to, v_add(by_column(g, to, LANES), s.g.at[i]), PN_REAL, LANES);
        v_store(gn + to, v_add(by_column(gn, to, LANES), s.gn.at[i]), PN_REAL, LANES);
    }
}

PN_INLINE void write_strip(const pn_gradient_tile *t, int64_t first, int64_t at, int n, int count,
                           variant k) {
    terms a = column_terms(&t->terms, at), b = column_terms(&t->terms, at + (n - 1) * LANES);
    for (int64_t r = first; r < pn_min(first + STRIP_ROWS, t->rows); r++)
        write_pair(t, start_of(t, r, at, true, k), n, count, a, b, k);
}

PN_INLINE void sum_tile(pn_gradient_tile t, real *g, real *gn, variant k) {
    for (int64_t r = 0; r < t.rows; r += STRIP_ROWS) {
        int64_t at = 0;
        for (; at + 2 * LANES <= t.width; at += 2 * LANES) sum_strip(&t, r, at, 2, LANES, g, gn, k);
        for (; at < t.width; at += LANES)
            sum_strip(&t, r, at, 1, (int)pn_min(LANES, t.width - at), g, gn, k);
    }
}

PN_INLINE void write_tile(pn_gradient_tile t, variant k) {
    if (k.is_activated && k.dtype == PN_REAL) return; // with_kept_g has removed the activation
    for (int64_t r = 0; r < t.rows; r += STRIP_ROWS) {
        int64_t at = 0;
        for (; at + 2 * LANES <= t.width; at += 2 * LANES) write_strip(&t, r, at, 2, LANES, k);
        for (; at < t.width; at += LANES)
            write_strip(&t, r, at, 1, (int)pn_min(LANES, t.width - at), k);
    }
}

void PN_DEFINE_REAL_KERNEL(pn_sum_pixels)(const pn_gradient_tile *tile, void *g, void *gn) {
    size_t bytes = (size_t)pn_round_up(tile->width, LANES) * sizeof(real);
    memset(g, 0, bytes), memset(gn, 0, bytes);
    FOR_VARIANT(sum_tile, *tile, g, gn);
}

void PN_DEFINE_REAL_KERNEL(pn_write_pixels)(const pn_gradient_tile *tile) {
    pn_gradient_tile t = with_kept_g(*tile);
    FOR_VARIANT(write_tile, t);
}
