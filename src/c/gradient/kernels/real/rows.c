// Layer norm and RMS norm: each row is a group, and is read again while it is in the cache.
#include "gradient/kernels/real/terms.h"

typedef struct {
    real *g, *gn; // by column; `g` may be NULL
} columns;

PN_INLINE terms weighted(terms c, const pn_gradient_tile *t, int64_t at, int count) {
    c.weight = by_column(t->terms.weight, at, count);
    return c;
}

// Adds g and g * n to their columns, and the same times the weight to the row's sums.
PN_INLINE row_sums sum_pair(row_sums s, const pn_gradient_tile *t, int64_t row, int64_t at, int n,
                            int count, terms c, columns to, variant k) {
    pair p = read_pair(t, along(t, row, at, n, count, k), c, c, k);
    EACH_VECTOR(i) {
        int64_t column = at + i * LANES;
        vreal gn = v_fma(p.g.at[i], p.n.at[i], by_column(to.gn, column, LANES));
        v_store(to.gn + column, gn, PN_REAL, LANES);
        if (to.g)
            v_store(to.g + column, v_add(p.g.at[i], by_column(to.g, column, LANES)), PN_REAL,
                    LANES);
        p.g.at[i] = v_mul(p.g.at[i], by_column(t->terms.weight, column, count));
    }
    return add_pair(s, p, n);
}

PN_INLINE terms with_means(terms c, const pn_gradient_tile *t, int64_t row, bool subtracts_mean,
                           columns to, variant k) {
    vf64 g_total = vf64_set(0), gn_total = g_total;
    for (int64_t i = 0; i < t->width;) {
        int64_t end = pn_min(t->width, i + PAIRS_PER_FLUSH * 2 * LANES);
        row_sums s = no_row_sums();
        for (; i + 2 * LANES <= end; i += 2 * LANES) s = sum_pair(s, t, row, i, 2, LANES, c, to, k);
        for (; i < end; i += LANES)
            s = sum_pair(s, t, row, i, 1, (int)pn_min(LANES, end - i), c, to, k);
        g_total = flushed(g_total, s.g), gn_total = flushed(gn_total, s.gn);
    }
    double minus_share = -1 / (double)t->width;
    c.minus_mean = v_set(subtracts_mean ? (real)(vf64_sum_lanes(g_total) * minus_share) : 0);
    c.minus_slope = v_set((real)(vf64_sum_lanes(gn_total) * minus_share));
    return c;
}

PN_INLINE void differentiate_tile(pn_gradient_tile t, bool subtracts_mean, columns to, variant k) {
    for (int64_t r = 0; r < t.rows; r++) {
        terms c = with_means(group_terms(&t.terms, r), &t, r, subtracts_mean, to, k);
        int64_t i = 0;
        for (; i + 2 * LANES <= t.width; i += 2 * LANES) {
            span s = along(&t, r, i, 2, LANES, k);
            // This pass reads only the cache, so memory is free to bring the next row.
            v_prefetch(t.x + s.first, t.pitch), v_prefetch(t.dy + s.first, t.pitch);
            write_pair(&t, s, weighted(c, &t, i, LANES), weighted(c, &t, i + LANES, LANES), k);
        }
        for (; i < t.width; i += LANES) {
            int count = (int)pn_min(LANES, t.width - i);
            write_pair(&t, along(&t, r, i, 1, count, k), weighted(c, &t, i, count), c, k);
        }
    }
}

void PN_DEFINE_REAL_KERNEL(pn_differentiate_rows)(const pn_gradient_tile *tile, bool subtracts_mean,
                                                  void *g, void *gn) {
    size_t bytes = (size_t)pn_round_up(tile->width, LANES) * sizeof(real);
    memset(gn, 0, bytes);
    if (g) memset(g, 0, bytes);
    columns to = {g, gn};
    FOR_DTYPE(differentiate_tile, *tile, false, subtracts_mean, to);
}
