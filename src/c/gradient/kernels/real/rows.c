// Layer norm and RMS norm: each row is a group, and is read again while it is in the cache. Rows go
// in pairs, which share the loads of the weight, the column sums, and the adding of lanes.
#include "gradient/kernels/real/terms.h"

typedef struct {
    real *g, *gn; // by column; `g` may be NULL
} columns;

// One or two neighbouring rows.
typedef struct {
    int64_t first;
    int n;
    terms a, b;
} band;

PN_INLINE span down(const pn_gradient_tile *t, const band *rows, int64_t at, int count, variant k) {
    return (span){rows->first * t->pitch + at * pn_size(k.dtype), t->pitch, rows->n == 2, count};
}

// Adds g and g * n to their columns, and the same times the weight to the rows' sums.
PN_INLINE row_sums sum_column(row_sums s, const pn_gradient_tile *t, const band *rows, int64_t at,
                              int count, columns to, variant k) {
    int n = rows->n;
    pair p = read_pair(t, down(t, rows, at, count, k), rows->a, rows->b, k);
    vreal gn = by_column(to.gn, at, LANES), weight = by_column(t->terms.weight, at, count);
    EACH_VECTOR(i) gn = v_fma(p.g.at[i], p.n.at[i], gn);
    v_store(to.gn + at, gn, PN_REAL, LANES);
    if (to.g) {
        vreal g = n == 2 ? v_add(p.g.at[0], p.g.at[1]) : p.g.at[0];
        v_store(to.g + at, v_add(g, by_column(to.g, at, LANES)), PN_REAL, LANES);
    }
    EACH_VECTOR(i) p.g.at[i] = v_mul(p.g.at[i], weight);
    return add_pair(s, p, n);
}

PN_INLINE void find_means(band *rows, const pn_gradient_tile *t, bool subtracts_mean, columns to,
                          variant k) {
    vf64 totals = vf64_set(0);
    for (int64_t i = 0; i < t->width;) {
        int64_t end = pn_min(t->width, i + PAIRS_PER_FLUSH * LANES);
        row_sums s = no_row_sums();
        for (; i + LANES <= end; i += LANES) s = sum_column(s, t, rows, i, LANES, to, k);
        if (i < end) s = sum_column(s, t, rows, i, (int)(end - i) & (LANES - 1), to, k), i = end;
        totals = v_add(totals, sums_of_lanes(s.g.at[0], s.g.at[1], s.gn.at[0], s.gn.at[1]));
    }
    real means[4];
    vf64_store(means, v_mul(totals, vf64_set(-1 / (double)t->width)), PN_REAL, 4);
    rows->a.minus_mean = v_set(subtracts_mean ? means[0] : 0),
    rows->a.minus_slope = v_set(means[2]);
    rows->b.minus_mean = v_set(subtracts_mean ? means[1] : 0),
    rows->b.minus_slope = v_set(means[3]);
}

PN_INLINE void write_column(const pn_gradient_tile *t, band *rows, int64_t at, int count,
                            variant k) {
    rows->a.weight = rows->b.weight = by_column(t->terms.weight, at, count);
    write_pair(t, down(t, rows, at, count, k), rows->a, rows->b, k);
}

PN_INLINE void differentiate_band(const pn_gradient_tile *t, int64_t r, int n, bool subtracts_mean,
                                  columns to, variant k) {
    band rows = {r, n, group_terms(&t->terms, r), group_terms(&t->terms, r + n - 1)};
    find_means(&rows, t, subtracts_mean, to, k);
    int64_t i = 0;
    for (; i + LANES <= t->width; i += LANES) {
        // This pass reads only the cache, so memory is free to bring the next two rows.
        int64_t ahead = (r + 2) * t->pitch + 2 * i * pn_size(k.dtype);
        v_prefetch(t->x, ahead), v_prefetch(t->dy, ahead);
        write_column(t, &rows, i, LANES, k);
    }
    if (i < t->width) write_column(t, &rows, i, (int)(t->width - i) & (LANES - 1), k);
}

PN_INLINE void differentiate_tile(pn_gradient_tile t, bool subtracts_mean, real *g, real *gn,
                                  variant k) {
    if (k.is_activated) return; // these norms have none
    columns to = {g, gn};
    int64_t r = 0;
    for (; r + 2 <= t.rows; r += 2) differentiate_band(&t, r, 2, subtracts_mean, to, k);
    if (r < t.rows) differentiate_band(&t, r, 1, subtracts_mean, to, k);
}

VARIANTS(differentiator, pn_row_differentiator, differentiate_tile,
         (const pn_gradient_tile *t, bool subtracts_mean, void *g, void *gn), subtracts_mean, g, gn)

void PN_DEFINE_REAL_KERNEL(pn_differentiate_rows)(const pn_gradient_tile *tile, bool subtracts_mean,
                                                  void *g, void *gn) {
    size_t bytes = (size_t)pn_round_up(tile->width, LANES) * sizeof(real);
    memset(gn, 0, bytes);
    if (g) memset(g, 0, bytes);
    differentiator(tile)(tile, subtracts_mean, g, gn);
}
