// Sums of floats and of wide integers along rows.
#include "fold/kernels/real/sum_row.h"

PN_INLINE void keep_pace(companion *c) { (void)c; }

// A row of 64-bit integers, without squares. Their sum wraps, but less the sum of their upper
// halves it is that of the lower. Flipping the top bit makes signed ones unsigned, 2^63 greater.
PN_INLINE void sum_wide_integers(const char *x, int64_t width, const pn_sums *out, int64_t output,
                                 bool is_signed) {
    vint flip = vi_set((uint64_t)is_signed << 63, 64), all = vi_zero(), upper = all;
    int64_t i = 0;
    for (; i + 2 * LANES <= width; i += 2 * LANES, x += 2 * VECTOR_BYTES) {
        v_read_ahead(x, 2 * VECTOR_BYTES);
        vint a = vi_xor(vi_load(x), flip), b = vi_xor(vi_load(x + VECTOR_BYTES), flip);
        all = vi_add(all, vi_add(a, b, 64), 64);
        upper = vi_add(upper, vi_add(vi_shift_right(a, 32, 64), vi_shift_right(b, 32, 64), 64), 64);
    }
    for (; i < width; i += LANES, x += VECTOR_BYTES) {
        vint a = vi_xor(vi_load_some(x, (int)pn_min(LANES, width - i), LANES, 8), flip);
        all = vi_add(all, a, 64), upper = vi_add(upper, vi_shift_right(a, 32, 64), 64);
    }
    uint64_t uppers = vi_sum_lanes(upper, 64);
    out->sum[output] = (double)((int64_t)uppers - (is_signed ? i << 31 : 0)) * 0x1p32;
    out->lower_sum[output] = (double)(int64_t)(vi_sum_lanes(all, 64) - (uppers << 32));
}

// Rows too short to be read as streams themselves are taken from the two halves of the tile, side
// by side. Squares leave no registers for that. Returns how many it has summed.
PN_INLINE int64_t sum_halves(const pn_tile *t, const pn_sums *out, variant k) {
    if (k.dtype != PN_REAL || k.squares || k.guarded || pn_stream_bytes(t->width * sizeof(real)))
        return 0;
    int64_t half = t->rows / 2;
    for (int64_t r = 0; r < half; r++) {
        row_totals one = start_totals(rows_later(first_row(t), t, r, k), out, r, k);
        row_totals other = start_totals(rows_later(one.row, t, half, k), out, r + half, k);
        add_runs(&one, &other, 0, t->width, NULL, k);
        store_totals(out, r, &one, k), store_totals(out, r + half, &other, k);
    }
    return 2 * half;
}

// ---- Narrow rows ----

#define EACH_ROW(r) _Pragma("GCC unroll 4") for (int r = 0; r < n; r++)

enum { STRETCH = STEPS_PER_FLUSH * LANES };
_Static_assert(PN_NARROW_ROW_BYTES <= 3 * STRETCH * sizeof(real), "or the roundings add up");

// Of elements [i, end) of `n` rows.
PN_INLINE void sum_stretch(sums *s, row_totals *rows, int n, int64_t i, int64_t end, variant k) {
    EACH_ROW(r) s[r] = no_sums();
#define ADD(count)                                                                                 \
    EACH_ROW(r) s[r] = add_vector(s[r], &rows[r].counts, rows[r].row, i, count, rows[r].pivots, k)
    for (; i + LANES <= end; i += LANES) ADD(LANES);
    if (i < end) ADD((int)(end - i) & (LANES - 1));
#undef ADD
}

// `n` is 4 or 1, which give a row the same bits. A term takes at most 11 roundings in its stretch,
// 2 as the stretches are added, and 2 as the lanes are.
PN_INLINE void sum_narrow_rows(const pn_tile *t, int64_t first, int n, const pn_sums *out,
                               variant k) {
    row_totals rows[4];
    sums s[4], more[4];
    EACH_ROW(r)
    rows[r] = start_totals(rows_later(first_row(t), t, first + r, k), out, first + r, k);
    // The first stretch has nothing to be added to, which is worth its own code only for four rows.
    int64_t i = n == 4 ? STRETCH : 0;
    sum_stretch(s, rows, n, 0, n == 4 ? pn_min(t->width, STRETCH) : 0, k);
    for (; i < t->width; i += STRETCH) {
        sum_stretch(more, rows, n, i, pn_min(t->width, i + STRETCH), k);
        EACH_ROW(r) s[r] = add_sums(s[r], more[r]);
    }
#define OF_ROWS(part) sums_of_lanes(s[0].part, s[1 % n].part, s[2 % n].part, s[3 % n].part)
    vf64 firsts = OF_ROWS(first), seconds = OF_ROWS(second);
#undef OF_ROWS
    if (n == 4) {
        vf64_store(out->sum + first, firsts, PN_F64, 4);
        if (k.squares) vf64_store(out->squares + first, seconds, PN_F64, 4);
        return;
    }
    out->sum[first] = v_first(firsts);
    if (k.squares) out->squares[first] = v_first(seconds);
    if (k.guarded) out->count[first] = (double)(int64_t)vi_sum_lanes(rows[0].counts, PN_REAL_BITS);
}

PN_INLINE void sum_tile(pn_tile t, pn_sums out, variant k) {
    if (pn_is_float(k.dtype) && pn_is_narrow(t.width, PN_REAL)) {
        int64_t r = 0;
        for (; !k.guarded && !k.swapped && r + 4 <= t.rows; r += 4)
            sum_narrow_rows(&t, r, 4, &out, k);
        for (; r < t.rows; r++) sum_narrow_rows(&t, r, 1, &out, k);
        return;
    }
    for (int64_t r = sum_halves(&t, &out, k); r < t.rows; r++) {
        source row = rows_later(first_row(&t), &t, r, k);
        if (is_split(k) && !k.squares && !k.guarded)
            sum_wide_integers(row.x, t.width, &out, r, k.dtype == PN_I64);
        else
            sum_row(row, t.width, &out, r, NULL, k);
    }
}

#include "fold/kernels/real/sum_variants.inc"

void PN_DEFINE_REAL_KERNEL(pn_sum_along)(const pn_tile *tile, const pn_sums *out) {
    variant_for(tile, out)(tile, out);
}
