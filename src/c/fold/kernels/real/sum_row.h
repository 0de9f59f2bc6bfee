// The sums of one row of floats or of wide integers.
#pragma once

#include "fold/kernels/real/sum_terms.h"

// The includer's own work, if any. It is given a turn for each four vectors that are summed.
typedef struct companion companion;
PN_INLINE void keep_pace(companion *beside);

// Each stream's step: a cache line where it is prefetched. That would spill x86's 16 registers.
enum { TURN = PN_FOLLOWS_STREAMS ? LANES : 2 * LANES };

// A row's sums so far.
typedef struct {
    source row;
    pivots pivots;
    vf64 first, second;
    vint counts;
} row_totals;

PN_INLINE row_totals start_totals(source row, const pn_sums *out, int64_t output, variant k) {
    pivots f = {v_set(k.pivoted ? ((const real *)out->minus_pivot)[output] : 0),
                v_set(k.guarded ? ((const real *)out->scale)[output] : 1)};
    return (row_totals){row, f, vf64_set(0), vf64_set(0), vi_zero()};
}

PN_INLINE void store_totals(const pn_sums *out, int64_t output, const row_totals *t, variant k) {
    out->sum[output] = vf64_sum_lanes(t->first);
    if (has_second(k))
        (k.squares ? out->squares : out->lower_sum)[output] = vf64_sum_lanes(t->second);
    if (k.guarded) out->count[output] = (double)(int64_t)vi_sum_lanes(t->counts, PN_REAL_BITS);
}

// Four sums side by side, whose additions overlap.
typedef struct {
    sums a, b, c, d;
} chains;

PN_INLINE chains no_chains(void) { return (chains){no_sums(), no_sums(), no_sums(), no_sums()}; }

PN_INLINE chains add_four(chains s, row_totals *t, int64_t at, int64_t apart, variant k) {
    s.a = add_vector(s.a, &t->counts, t->row, at, LANES, t->pivots, k);
    s.b = add_vector(s.b, &t->counts, t->row, at + apart, LANES, t->pivots, k);
    s.c = add_vector(s.c, &t->counts, t->row, at + 2 * apart, LANES, t->pivots, k);
    s.d = add_vector(s.d, &t->counts, t->row, at + 3 * apart, LANES, t->pivots, k);
    return s;
}

// Adds the chains to the totals, with elements [at, end), which are fewer than four vectors.
PN_INLINE void flush_chains(row_totals *t, chains s, int64_t at, int64_t end, variant k) {
    sums all = add_sums(add_sums(s.a, s.b), add_sums(s.c, s.d));
    if (at < end) {
        sums rest = no_sums();
        for (; at + LANES <= end; at += LANES)
            rest = add_vector(rest, &t->counts, t->row, at, LANES, t->pivots, k);
        int count = (int)(end - at) & (LANES - 1);
        if (count) rest = add_vector(rest, &t->counts, t->row, at, count, t->pivots, k);
        all = add_sums(all, rest);
    }
    t->first = v_add(t->first, widened_sums(all.first));
    if (has_second(k)) t->second = v_add(t->second, widened_sums(all.second));
}

// Elements [i, width) of one row, and of another side by side unless that is NULL.
PN_INLINE void add_runs(row_totals *one, row_totals *other, int64_t i, int64_t width,
                        companion *beside, variant k) {
    int size = pn_size(k.dtype);
    do {
        chains s = no_chains(), z = s;
        int64_t end = pn_min(width, i + STEPS_PER_FLUSH * 4 * LANES);
        for (; i + 4 * LANES <= end; i += 4 * LANES) {
            v_read_ahead(one->row.x + i * size, 4 * LANES * size);
            s = add_four(s, one, i, LANES, k);
            if (other) v_read_ahead(other->row.x + i * size, 4 * LANES * size);
            if (other) z = add_four(z, other, i, LANES, k);
            keep_pace(beside);
        }
        flush_chains(one, s, i, end, k);
        if (other) flush_chains(other, z, i, end, k);
        i = end;
    } while (i < width);
}

PN_INLINE void sum_row(source row, int64_t width, const pn_sums *out, int64_t output,
                       companion *beside, variant k) {
    row_totals t = start_totals(row, out, output, k);
    int64_t size = pn_size(k.dtype), stream = pn_stream_bytes(width * size) / size, i = 0;
    while (i < stream) {
        chains s = no_chains();
        for (int64_t end = pn_min(stream, i + STEPS_PER_FLUSH * LANES); i < end; i += TURN) {
            v_read_streams_ahead(row.x + i * size, stream * size);
#pragma GCC unroll 2
            for (int step = 0; step < TURN; step += LANES) {
                s = add_four(s, &t, i + step, stream, k);
                keep_pace(beside);
                v_hold_loads();
            }
        }
        flush_chains(&t, s, 0, 0, k);
    }
    add_runs(&t, NULL, 4 * i, width, beside, k);
    store_totals(out, output, &t, k);
}
