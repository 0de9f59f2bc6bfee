// Channels first: each row is one channel of one group.
#include "gradient/kernels/real/terms.h"

PN_INLINE terms plane_terms(const pn_gradient_terms *t, int64_t row) {
    terms c = group_terms(t, 0);
    c.weight = repeated(t->weight, row), c.bias = repeated(t->bias, row);
    return c;
}

PN_INLINE void sum_tile(pn_gradient_tile t, double *g, double *gn, int64_t step, variant k) {
    for (int64_t r = 0; r < t.rows; r++) {
        terms c = plane_terms(&t.terms, r);
        vf64 g_total = vf64_set(0), gn_total = g_total;
        for (int64_t i = 0; i < t.width;) {
            int64_t end = pn_min(t.width, i + PAIRS_PER_FLUSH * 2 * LANES);
            row_sums s = no_row_sums();
            for (; i + 2 * LANES <= end; i += 2 * LANES)
                s = add_pair(s, read_and_keep(&t, along(&t, r, i, 2, LANES, k), c, k), 2);
            for (; i < end; i += LANES) {
                int count = (int)pn_min(LANES, end - i);
                s = add_pair(s, read_and_keep(&t, along(&t, r, i, 1, count, k), c, k), 1);
            }
            g_total = flushed(g_total, s.g), gn_total = flushed(gn_total, s.gn);
        }
        g[r * step] = vf64_sum_lanes(g_total), gn[r * step] = vf64_sum_lanes(gn_total);
    }
}

PN_INLINE void write_tile(pn_gradient_tile t, variant k) {
    if (k.is_activated && k.dtype == PN_REAL) return; // with_kept_g has removed the activation
    for (int64_t r = 0; r < t.rows; r++) {
        terms c = plane_terms(&t.terms, r);
        c.minus_mean = repeated(t.terms.minus_mean, 0);
        c.minus_slope = repeated(t.terms.minus_slope, 0);
        int64_t i = 0;
        for (; i + 2 * LANES <= t.width; i += 2 * LANES)
            write_pair(&t, along(&t, r, i, 2, LANES, k), c, c, k);
        for (; i < t.width; i += LANES)
            write_pair(&t, along(&t, r, i, 1, (int)pn_min(LANES, t.width - i), k), c, c, k);
    }
}

void PN_DEFINE_REAL_KERNEL(pn_sum_planes)(const pn_gradient_tile *tile, double *g, double *gn,
                                          int64_t step) {
    FOR_VARIANT(sum_tile, *tile, g, gn, step);
}

void PN_DEFINE_REAL_KERNEL(pn_write_planes)(const pn_gradient_tile *tile) {
    pn_gradient_tile t = with_kept_g(*tile);
    FOR_VARIANT(write_tile, t);
}
