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

// One vector in each of `n` rows.
PN_INLINE span down(const pn_gradient_tile *t, int64_t row, int64_t at, int n, int count,
                    variant k) {
    return (span){row * t->pitch + at * pn_size(k.dtype), t->pitch, n == 2, count};
}

// The processor cannot foresee the order of the strips. So each asks for its share of the next
// rows, in the order of their addresses.
PN_INLINE void fetch_next_rows(const pn_gradient_tile *t, int64_t row, int64_t at, bool writes,
                               variant k) {
    int size = pn_size(k.dtype);
    int64_t ahead = (row + STRIP_ROWS) * t->pitch + STRIP_ROWS * at * size;
    for (int line = 0; line < STRIP_ROWS * LANES * size; line += CACHE_LINE) {
        v_prefetch(t->x, ahead + line), v_prefetch(t->dy, ahead + line);
        if (writes) v_prefetch(t->dx, ahead + line);
    }
}

// Rows [r, end), `n` at a time.
PN_INLINE void sum_strip(const pn_gradient_tile *t, int64_t r, int64_t end, int64_t at, int n,
                         int count, real *g, real *gn, variant k) {
    terms c = column_terms(&t->terms, at);
    fetch_next_rows(t, r, at, k.is_activated && k.dtype == PN_REAL, k);
    row_sums s = no_row_sums();
    for (; r < end; r += n) s = add_pair(s, read_and_keep(t, down(t, r, at, n, count, k), c, k), n);
    v_store(g + at, v_add(by_column(g, at, LANES), v_add(s.g.at[0], s.g.at[1])), PN_REAL, LANES);
    v_store(gn + at, v_add(by_column(gn, at, LANES), v_add(s.gn.at[0], s.gn.at[1])), PN_REAL,
            LANES);
}

PN_INLINE void write_strip(const pn_gradient_tile *t, int64_t r, int64_t end, int64_t at, int n,
                           int count, variant k) {
    terms c = column_terms(&t->terms, at);
    fetch_next_rows(t, r, at, true, k);
    span s = down(t, r, at, n, count, k), beyond = down(t, end, at, n, count, k);
    for (; s.first < beyond.first; s.first += n * t->pitch) write_pair(t, s, c, c, k);
}

// Calls `strip` on pairs of rows, and on single ones for the last columns or an odd number of rows.
#define EACH_STRIP(strip, ...)                                                                     \
    for (int64_t r = 0; r < t.rows; r += STRIP_ROWS) {                                             \
        int64_t end = pn_min(r + STRIP_ROWS, t.rows), at = 0;                                      \
        for (; end % 2 == 0 && at + LANES <= t.width; at += LANES)                                 \
            strip(&t, r, end, at, 2, LANES, __VA_ARGS__);                                          \
        for (; at < t.width; at += LANES)                                                          \
            strip(&t, r, end, at, 1, (int)pn_min(LANES, t.width - at), __VA_ARGS__);               \
    }

PN_INLINE void sum_tile(pn_gradient_tile t, real *g, real *gn,
                        variant k){EACH_STRIP(sum_strip, g, gn, k)}

PN_INLINE void write_tile(pn_gradient_tile t, variant k) {
    if (k.is_activated && k.dtype == PN_REAL) return; // with_kept_g has removed the activation
    EACH_STRIP(write_strip, k)
}

VARIANTS(summer, pn_pixel_summer, sum_tile, (const pn_gradient_tile *t, void *g, void *gn), g, gn)
VARIANTS(writer, pn_gradient_writer, write_tile, (const pn_gradient_tile *t))

void PN_DEFINE_REAL_KERNEL(pn_sum_pixels)(const pn_gradient_tile *tile, void *g, void *gn) {
    size_t bytes = (size_t)pn_round_up(tile->width, LANES) * sizeof(real);
    memset(g, 0, bytes), memset(gn, 0, bytes);
    summer(tile)(tile, g, gn);
}

void PN_DEFINE_REAL_KERNEL(pn_write_pixels)(const pn_gradient_tile *tile) {
    pn_gradient_tile t = with_kept_g(*tile);
    writer (&t)(&t);
}
