// Channels first: each row is one channel of one group.
#include "gradient/kernels/real/terms.h"

// The tile's first row is the current one, which leaves the loops few indices to keep.
PN_INLINE void next_plane(pn_gradient_tile *t) {
    t->x += t->pitch, t->dy += t->pitch, t->dx += t->pitch;
    t->terms.weight = (const real *)t->terms.weight + 1;
    t->terms.bias = (const real *)t->terms.bias + 1;
}

PN_INLINE terms in_plane(terms c, const pn_gradient_tile *t) {
    c.weight = repeated(t->terms.weight, 0), c.bias = repeated(t->terms.bias, 0);
    return c;
}

// A plane is whole pairs of vectors, and then its *end*: one or two more. The last vector ends with
// the plane, and so may overlap the one before. A plane narrower than a vector is only an end.
typedef struct {
    int64_t start; // in elements
    span place;
    vint unseen; // the lanes of the last vector that no other has
} plane_end;

PN_INLINE plane_end end_of_planes(int64_t width, variant k) {
    int64_t start = (width - 1) & -(2 * LANES), last = pn_max(width - LANES, 0);
    int size = pn_size(k.dtype), seen = width < LANES ? 0 : (int)(-width & (LANES - 1));
    bool is_pair = width - start > LANES;
    return (plane_end){start,
                       {(is_pair ? start : last) * size, (last - start) * size, is_pair,
                        (int)pn_min(width, LANES)},
                       vi_and_not(vi_ones(), vi_first_bytes(seen * (int)sizeof(real)))};
}

// With its form as constants.
PN_INLINE span as_pair(span s) { return (span){s.first, s.apart, true, LANES}; }
PN_INLINE span as_single(span s) { return (span){s.first, 0, false, s.count}; }

// ---- The first pass ----

PN_INLINE row_sums sum_pairs(row_sums s, const pn_gradient_tile *t, int64_t i, int64_t end, terms c,
                             variant k) {
    for (; i < end; i += 2 * LANES)
        s = add_pair(s, read_and_keep(t, along(t, 0, i, 2, LANES, k), c, k), 2);
    return s;
}

PN_INLINE row_sums sum_end(const pn_gradient_tile *t, const plane_end *end, terms c, variant k) {
    if (!end->place.is_pair) {
        pair p = read_and_keep(t, as_single(end->place), c, k);
        vreal g = v_keep(p.g.at[0], end->unseen);
        return (row_sums){{{g, v_set(0)}}, {{v_mul(g, p.n.at[0]), v_set(0)}}};
    }
    pair p = read_and_keep(t, as_pair(end->place), c, k);
    p.g.at[1] = v_keep(p.g.at[1], end->unseen);
    return (row_sums){p.g, {{v_mul(p.g.at[0], p.n.at[0]), v_mul(p.g.at[1], p.n.at[1])}}};
}

PN_INLINE void sum_tile(pn_gradient_tile t, double *g, double *gn, int64_t step, variant k) {
    enum { RUN = PAIRS_PER_FLUSH * 2 * LANES };
    const plane_end end = end_of_planes(t.width, k);
    for (int64_t r = 0; r < t.rows; r++, next_plane(&t)) {
        terms c = in_plane(group_terms(&t.terms, 0), &t);
        vf64 g_total = vf64_set(0), gn_total = g_total;
        for (int64_t i = 0; i < end.start; i += RUN) {
            row_sums s = sum_pairs(no_row_sums(), &t, i, pn_min(end.start, i + RUN), c, k);
            g_total = flushed(g_total, s.g), gn_total = flushed(gn_total, s.gn);
        }
        row_sums s = sum_end(&t, &end, c, k);
        g[r * step] = vf64_sum_lanes(flushed(g_total, s.g));
        gn[r * step] = vf64_sum_lanes(flushed(gn_total, s.gn));
    }
}

_Static_assert(PN_LANE_SUM_BYTES == 2 * sizeof(vreal), "a vector each for g and g * n");

// Adds a plane's sums to its own lanes, and the same times its weight to its group's.
PN_INLINE vreal add_plane(vreal of_group, real *lanes, vbatch sums, vreal weight) {
    vreal sum = v_add(sums.at[0], sums.at[1]);
    v_store(lanes, v_add(by_column(lanes, 0, LANES), sum), PN_REAL, LANES);
    return v_fma(sum, weight, of_group);
}

PN_INLINE void sum_small_tile(pn_gradient_tile t, real *lanes, real *minus_mean, real *minus_slope,
                              variant k) {
    const plane_end end = end_of_planes(t.width, k);
    vf64 minus_share = vf64_set(-1 / (double)(t.rows * t.width));
    for (int64_t group = 0; group < t.groups; group++) {
        terms c = group_terms(&t.terms, group);
        vf64 totals = vf64_set(0);
        for (int64_t done = 0; done < t.rows; done += PAIRS_PER_FLUSH) {
            vreal g = v_set(0), gn = g;
            const real *last = lanes + pn_min(t.rows - done, PAIRS_PER_FLUSH) * 2 * LANES;
            for (; lanes < last; lanes += 2 * LANES, next_plane(&t)) {
                c = in_plane(c, &t);
                row_sums s = sum_pairs(sum_end(&t, &end, c, k), &t, 0, end.start, c, k);
                g = add_plane(g, lanes, s.g, c.weight);
                gn = add_plane(gn, lanes + LANES, s.gn, c.weight);
            }
            totals = v_add(totals, sums_of_lanes(g, gn, g, gn));
        }
        real means[4];
        vf64_store(means, v_mul(totals, minus_share), PN_REAL, 4);
        minus_mean[group] = means[0], minus_slope[group] = means[1];
    }
}

// ---- The second pass ----

// The end is computed first, since g may lie in dx, where the pairs overwrite it.
PN_INLINE void write_plane(const pn_gradient_tile *t, span end, int64_t end_start, terms c,
                           variant k) {
    vbatch last = dx_of_pair(t, end, c, c, k);
    for (int64_t i = 0; i < end_start; i += 2 * LANES)
        write_pair(t, along(t, 0, i, 2, LANES, k), c, c, k);
    store_pair(t, end, last, k);
}

PN_INLINE void write_tile(pn_gradient_tile t, variant k) {
    if (k.is_activated && k.dtype == PN_REAL) return; // with_kept_g has removed the activation
    const plane_end end = end_of_planes(t.width, k);
    for (int64_t group = 0; group < t.groups; group++) {
        terms c = group_terms(&t.terms, group);
        c.minus_mean = repeated(t.terms.minus_mean, group);
        c.minus_slope = repeated(t.terms.minus_slope, group);
        for (int64_t r = 0; end.place.is_pair && r < t.rows; r++, next_plane(&t))
            write_plane(&t, as_pair(end.place), end.start, in_plane(c, &t), k);
        for (int64_t r = 0; !end.place.is_pair && r < t.rows; r++, next_plane(&t))
            write_plane(&t, as_single(end.place), end.start, in_plane(c, &t), k);
    }
}

VARIANTS(summer, pn_plane_summer, sum_tile,
         (const pn_gradient_tile *t, double *g, double *gn, int64_t step), g, gn, step)
VARIANTS(small_summer, pn_small_plane_summer, sum_small_tile,
         (const pn_gradient_tile *t, void *lanes, void *minus_mean, void *minus_slope), lanes,
         minus_mean, minus_slope)
VARIANTS(writer, pn_gradient_writer, write_tile, (const pn_gradient_tile *t))

void PN_DEFINE_REAL_KERNEL(pn_sum_planes)(const pn_gradient_tile *tile, double *g, double *gn,
                                          int64_t step) {
    summer(tile)(tile, g, gn, step);
}

void PN_DEFINE_REAL_KERNEL(pn_sum_small_planes)(const pn_gradient_tile *tile, void *lanes,
                                                void *minus_mean, void *minus_slope) {
    small_summer(tile)(tile, lanes, minus_mean, minus_slope);
}

void PN_DEFINE_REAL_KERNEL(pn_add_lanes)(const void *lanes, int64_t rows, double *g, double *gn) {
    for (int64_t r = 0; r < rows; r++) {
        g[r] = vf64_sum_lanes(widened_sums(by_column(lanes, 2 * r * LANES, LANES)));
        gn[r] = vf64_sum_lanes(widened_sums(by_column(lanes, (2 * r + 1) * LANES, LANES)));
    }
}

void PN_DEFINE_REAL_KERNEL(pn_write_planes)(const pn_gradient_tile *tile) {
    pn_gradient_tile t = with_kept_g(*tile);
    writer (&t)(&t);
}
