// Exact sums of 8- and 16-bit integers and of their squares. Each loop knows one signedness; the
// other is reached by flipping the top bit, which moves every value by `bias`.
#include "fold/kernels/fold.h"
#include "simd/simd.h"

// Constants that choose a specialisation.
typedef struct {
    int bits;
    bool squares, masked;
    bool recoded; // bytes are bools, or 16-bit values swapped; where masked, known only at run time
} variant;

// Loads elements [at, at + count) of a row; those not selected are 0 and marked in `dropped`.
PN_INLINE vint load(const char *x, const uint8_t *mask, int64_t at, int count, vint flip,
                    vint *dropped, variant k) {
    int size = k.bits / 8, lanes = VECTOR_BYTES / size;
    vint v = vi_load_some(x + at * size, count, lanes, size);
    if (k.recoded)
        v = k.bits == 8 ? vi_extreme(v, vi_set(1, 8), 8, false, false) : vi_swap_bytes(v, 16);
    v = vi_xor(v, flip);
    if (k.masked) return vi_and_not(v, *dropped = vi_load_unselected(mask + at, count, k.bits));
    return count == lanes ? v : vi_and(v, vi_first_bytes(count * size));
}

// From the sums of x - bias to those of x. Every term is an integer below 2^53.
PN_INLINE void remove_bias(const pn_sums *out, int64_t outputs, int64_t all, double bias,
                           variant k) {
    for (int64_t i = 0; i < outputs; i++) {
        double shift = bias * (k.masked ? out->count[i] : (double)all);
        if (k.squares) out->squares[i] += bias * (2 * out->sum[i] + shift);
        out->sum[i] += shift;
    }
}

// ---- Along rows: bytes are unsigned, 16-bit values signed ----

typedef struct {
    vint sum, squares, kept;
} totals;

PN_INLINE totals add_values(totals s, vint v, vint dropped, variant k) {
    vint kept = vi_and_not(vi_set(1, k.bits), dropped);
    if (k.bits == 8) {
        s.sum = vi_total_u8(s.sum, v);
        if (k.squares) s.squares = vi_total_squares_u8(s.squares, v);
        if (k.masked) s.kept = vi_total_u8(s.kept, kept);
    } else {
        s.sum = vi_total_i16(s.sum, v);
        if (k.squares) s.squares = vi_total_squares_i16(s.squares, v);
        if (k.masked) s.kept = vi_total_i16(s.kept, kept);
    }
    return s;
}

PN_INLINE totals add_to_totals(totals s, const char *x, const uint8_t *mask, int64_t at, int count,
                               vint flip, variant k) {
    vint dropped = vi_zero(), v = load(x, mask, at, count, flip, &dropped, k);
    return add_values(s, v, dropped, k);
}

PN_INLINE void store_totals(const pn_sums *out, int64_t result, totals s, variant k) {
    int32_t sum = (int32_t)vi_sum_lanes(s.sum, 32);
    out->sum[result] = sum;
    if (k.squares) {
        uint64_t squares = vi_sum_lanes(s.squares, 4 * k.bits);
        if (k.bits == 8) squares = (uint32_t)(squares + (uint64_t)sum * PN_SQUARES_BIAS);
        out->squares[result] = (double)(int64_t)squares;
    }
    if (k.masked) out->count[result] = (int32_t)vi_sum_lanes(s.kept, 32);
}

// Rows too short to be read as streams themselves are taken from the four quarters of the tile,
// side by side. They also share the cost of the loop. Returns how many it has summed.
PN_INLINE int64_t sum_quarters(const pn_tile *t, const pn_sums *out, variant k) {
    int64_t bytes = t->width * (k.bits / 8), last = bytes - VECTOR_BYTES, quarter = t->rows / 4;
    // Squares keep the arithmetic busy with one stream.
    if (k.squares || last < 0 || pn_stream_bytes(bytes)) return 0;
    int64_t apart = quarter * t->x_stride;
#define EACH_QUARTER(i) _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++)
    for (int64_t r = 0; r < quarter; r++) {
        const char *x = t->x + r * t->x_stride;
        totals none = {vi_zero(), vi_zero(), vi_zero()}, s[4] = {none, none, none, none};
        int64_t at = last > 16 * VECTOR_BYTES ? -(uintptr_t)x % VECTOR_BYTES : 0;
        if (at) EACH_QUARTER(i) { // the rest is then aligned
                vint head = vi_and(vi_load(x + i * apart), vi_first_bytes((int)at));
                s[i] = add_values(s[i], head, vi_zero(), k);
            }
#pragma GCC unroll 2
        for (; at < last; at += VECTOR_BYTES) {
            v_read_streams_ahead(x + at, apart);
            EACH_QUARTER(i) s[i] = add_values(s[i], vi_load(x + at + i * apart), vi_zero(), k);
        }
        // The last vector ends with the row, and so overlaps the one before it.
        vint seen = vi_first_bytes((int)(at - last));
        EACH_QUARTER(i) {
            vint rest = vi_and_not(vi_load(x + last + i * apart), seen);
            store_totals(out, r + i * quarter, add_values(s[i], rest, vi_zero(), k), k);
        }
    }
#undef EACH_QUARTER
    return 4 * quarter;
}

PN_INLINE void sum_rows(const pn_tile *t, int64_t first, const pn_sums *out, vint flip, variant k) {
    int lanes = VECTOR_BITS / k.bits;
    for (int64_t r = first; r < t->rows; r++) {
        const char *x = t->x + r * t->x_stride;
        const uint8_t *mask = k.masked ? t->mask + r * t->mask_stride : NULL;
        totals a = {vi_zero(), vi_zero(), vi_zero()}, b = a;
        int64_t i = 0, width = t->width, size = k.bits / 8,
                stream = pn_stream_bytes(width * size) / size;
        for (; i < stream; i += lanes) {
            v_read_streams_ahead(x + i * size, stream * size);
            a = add_to_totals(a, x, mask, i, lanes, flip, k);
            b = add_to_totals(b, x, mask, i + stream, lanes, flip, k);
            a = add_to_totals(a, x, mask, i + 2 * stream, lanes, flip, k);
            b = add_to_totals(b, x, mask, i + 3 * stream, lanes, flip, k);
        }
        i *= 4;
#pragma GCC unroll 2
        for (; i + 2 * lanes <= width; i += 2 * lanes) {
            v_read_ahead(x + i * size, 2 * VECTOR_BYTES);
            a = add_to_totals(a, x, mask, i, lanes, flip, k);
            b = add_to_totals(b, x, mask, i + lanes, lanes, flip, k);
        }
        if (i + lanes <= width) a = add_to_totals(a, x, mask, i, lanes, flip, k), i += lanes;
        if (i < width) b = add_to_totals(b, x, mask, i, (int)(width - i) & (lanes - 1), flip, k);
        store_totals(out, r,
                     (totals){vi_add(a.sum, b.sum, 32), vi_add(a.squares, b.squares, 4 * k.bits),
                              vi_add(a.kept, b.kept, 32)},
                     k);
    }
}

// `count` elements from `at` on, of which it takes up to three vectors.
PN_INLINE vtriple load_channels(const char *x, int64_t at, int count, vint flip, variant k) {
    int lanes = VECTOR_BITS / k.bits;
    vtriple v;
#ifdef PN_HAS_STRUCTURE_LOADS
    if (count == 3 * lanes) {
        vi_load_triples(v.at, x + at * (k.bits / 8), k.bits);
        return (vtriple){{vi_xor(v.at[0], flip), vi_xor(v.at[1], flip), vi_xor(v.at[2], flip)}};
    }
#endif
#pragma GCC unroll 3
    for (int i = 0; i < 3; i++) {
        int some = (int)pn_min(count - i * lanes, lanes);
        v.at[i] = some > 0 ? load(x, NULL, at + i * lanes, some, flip, NULL, k) : vi_zero();
    }
    return separate_channels(v, k.bits);
}

PN_INLINE void add_triple(totals *s, const char *x, int64_t at, int count, vint flip, variant k) {
    vtriple v = load_channels(x, at, count, flip, k);
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++) s[c] = add_values(s[c], v.at[c], vi_zero(), k);
}

PN_INLINE void sum_triples(const pn_tile *t, const pn_sums *out, vint flip, variant k) {
    int step = 3 * VECTOR_BITS / k.bits;
    for (int64_t r = 0; r < t->rows; r++) {
        const char *x = t->x + r * t->x_stride;
        totals none = {vi_zero(), vi_zero(), vi_zero()}, s[3] = {none, none, none};
        int64_t i = 0;
        for (; i + step <= t->width; i += step) {
            v_read_ahead(x + i * (k.bits / 8), 3 * VECTOR_BYTES);
            add_triple(s, x, i, step, flip, k);
        }
        if (i < t->width) add_triple(s, x, i, (int)(t->width - i), flip, k);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) store_totals(out, 3 * r + c, s[c], k);
    }
}

// ---- Across rows: everything is unsigned ----

// Lanes of twice the width, in vi_widen's order.
typedef struct {
    vint part0, part1;
} widened;

PN_INLINE widened add_widened_parts(widened sum, vint v, int bits) {
    return (widened){vi_add_widened(sum.part0, v, 0, bits), vi_add_widened(sum.part1, v, 1, bits)};
}

// The sums of one vector's lanes. It fits PN_SCRATCH_PER_COLUMN.
typedef struct {
    widened sum, squares0, squares1;
    vint dropped; // minus their number
} strip;

// Interleaving two rows of bytes lets one instruction widen and add both.
PN_INLINE strip add_rows_of_bytes(strip s, vint a, vint b, variant k) {
    vint zipped0 = vi_zip_u8(a, b, 0), zipped1 = vi_zip_u8(a, b, 1);
    s.sum = (widened){vi_add_pairs_u8(s.sum.part0, zipped0), vi_add_pairs_u8(s.sum.part1, zipped1)};
    if (!k.squares) return s;
    s.squares0 = (widened){vi_add_squared_pairs_u8(s.squares0.part0, zipped0, 0),
                           vi_add_squared_pairs_u8(s.squares0.part1, zipped0, 1)};
    s.squares1 = (widened){vi_add_squared_pairs_u8(s.squares1.part0, zipped1, 0),
                           vi_add_squared_pairs_u8(s.squares1.part1, zipped1, 1)};
    return s;
}

PN_INLINE strip add_row(strip s, vint v, variant k) {
    s.sum = add_widened_parts(s.sum, v, k.bits);
    if (!k.squares) return s;
    s.squares0 = add_widened_parts(s.squares0, vi_widened_square(v, 0, k.bits), 2 * k.bits);
    s.squares1 = add_widened_parts(s.squares1, vi_widened_square(v, 1, k.bits), 2 * k.bits);
    return s;
}

// Without squares, zipping would cost the instructions that it saves.
PN_INLINE strip add_rows_of_shorts(strip s, vint a, vint b, variant k) {
#ifdef PN_HAS_PAIRS_OF_SHORTS
    if (k.squares) {
        vint zipped0 = vi_zip_u16(a, b, 0), zipped1 = vi_zip_u16(a, b, 1);
        s.sum = (widened){vi_add_pairs_u16(s.sum.part0, zipped0),
                          vi_add_pairs_u16(s.sum.part1, zipped1)};
        s.squares0 = (widened){vi_add_squared_pairs_u16(s.squares0.part0, zipped0, 0),
                               vi_add_squared_pairs_u16(s.squares0.part1, zipped0, 1)};
        s.squares1 = (widened){vi_add_squared_pairs_u16(s.squares1.part0, zipped1, 0),
                               vi_add_squared_pairs_u16(s.squares1.part1, zipped1, 1)};
        return s;
    }
#endif
    return add_row(add_row(s, a, k), b, k);
}

PN_INLINE strip add_two_rows(strip s, vint a, vint b, variant k) {
    return k.bits == 8 ? add_rows_of_bytes(s, a, b, k) : add_rows_of_shorts(s, a, b, k);
}

PN_INLINE vint load_row(const pn_tile *t, int64_t row, int64_t at, int count, vint flip, strip *s,
                        variant k) {
    vint dropped = vi_zero();
    vint v = load(t->x + row * t->x_stride, k.masked ? t->mask + row * t->mask_stride : NULL, at,
                  count, flip, &dropped, k);
    if (k.masked) s->dropped = vi_add(s->dropped, dropped, k.bits);
    return v;
}

PN_INLINE void sum_strip(const pn_tile *t, int64_t rows, bool resume, int64_t at, int count,
                         strip *kept, vint flip, variant k) {
    widened zero = {vi_zero(), vi_zero()};
    strip s = {resume ? kept->sum : zero, k.squares && resume ? kept->squares0 : zero,
               k.squares && resume ? kept->squares1 : zero,
               k.masked && resume ? kept->dropped : vi_zero()};
    int64_t row = 0;
#pragma GCC unroll 2
    for (; rows >= 2; rows -= 2, row += 2) {
        vint a = load_row(t, row, at, count, flip, &s, k),
             b = load_row(t, row + 1, at, count, flip, &s, k);
        s = add_two_rows(s, a, b, k);
    }
    if (rows) {
        vint last = load_row(t, row, at, count, flip, &s, k);
        s = add_row(s, last, k);
    }
    kept->sum = s.sum;
    if (k.squares) kept->squares0 = s.squares0, kept->squares1 = s.squares1;
    if (k.masked) kept->dropped = s.dropped;
}

// Stores unsigned lanes, which are below 2^31 unless they have 64 bits, as doubles.
PN_INLINE void store_lanes(double *to, vint v, int bits) {
    enum { DOUBLES = VECTOR_BYTES / 8 };
    char lanes[VECTOR_BYTES];
    vi_store(lanes, v);
    for (int i = 0; i < VECTOR_BITS / bits; i += DOUBLES) {
        vint some = vi_load_low(lanes + i * bits / 8, DOUBLES * bits / 8);
        vf64_store(to + i,
                   bits == 64 ? vf64_from_u52(some, 0)
                              : vf64_from_i32(vi_extend(some, bits, 32, false)),
                   PN_F64, DOUBLES);
    }
}

PN_INLINE widened joined(vint a, vint b) { return (widened){vi_join(a, b, 0), vi_join(a, b, 1)}; }

PN_INLINE void store_both(double *to, widened lanes, int bits) {
    store_lanes(to, lanes.part0, bits), store_lanes(to + VECTOR_BITS / bits, lanes.part1, bits);
}

PN_INLINE void store_strip(const pn_sums *out, int64_t at, const strip *s, int64_t rows,
                           variant k) {
    store_both(out->sum + at, joined(s->sum.part0, s->sum.part1), 2 * k.bits);
    if (k.squares) {
        // Squares were widened twice, so they are joined twice.
        widened even = joined(s->squares0.part0, s->squares1.part0);
        widened odd = joined(s->squares0.part1, s->squares1.part1);
        double *to = out->squares + at;
        store_both(to, joined(even.part0, odd.part0), 4 * k.bits);
        store_both(to + VECTOR_BITS / k.bits / 2, joined(even.part1, odd.part1), 4 * k.bits);
    }
    if (k.masked)
        store_lanes(out->count + at, vi_add(s->dropped, vi_set(rows, k.bits), k.bits), k.bits);
}

PN_INLINE void sum_across(const pn_tile *t, const pn_sums *out, strip *strips, vint flip,
                          variant k) {
    int lanes = VECTOR_BITS / k.bits, size = k.bits / 8;
    for (int64_t r = 0; r < t->rows; r += t->band) {
        const pn_tile band = pn_band_of(t, r);
        int64_t at = 0;
        strip *s = strips;
        if (band.rows == PN_SPREAD_BAND && r > 0 && !band.next_tile && !k.masked && !k.recoded)
            for (; at + lanes <= t->width; at += lanes)
                sum_strip(&band, PN_SPREAD_BAND, true, at, lanes, s++, flip, k);
        for (; at + lanes <= t->width; at += lanes) {
            if (at * size % CACHE_LINE == 0) pn_prefetch_strip(&band, at * size, CACHE_LINE);
            sum_strip(&band, band.rows, r > 0, at, lanes, s++, flip, k);
        }
        if (at < t->width)
            sum_strip(&band, band.rows, r > 0, at, (int)(t->width - at) & (lanes - 1), s, flip, k);
    }
    for (int64_t at = 0; at < t->width; at += lanes) store_strip(out, at, strips++, t->rows, k);
}

// ---- Along rows of four channels. Their vectors add up as a strip's rows do. ----

// Widening keeps each lane's channel, as its place among four. 16 bits hold the sum of 256 bytes.
PN_INLINE void sum_quadruples(const pn_tile *t, const pn_sums *out, vint flip, variant k) {
    int lanes = VECTOR_BITS / k.bits;
#define AT(i, count) load(x, NULL, i, count, flip, NULL, k)
    for (int64_t r = 0; r < t->rows; r++) {
        const char *x = t->x + r * t->x_stride;
        widened none = {vi_zero(), vi_zero()}, total = none;
        for (int64_t i = 0; i < t->width;) {
            strip s = {none, none, none, vi_zero()};
            int64_t end = k.bits == 8 ? pn_min(t->width, i + 256 * lanes) : t->width;
#pragma GCC unroll 2
            for (; i + 2 * lanes <= end; i += 2 * lanes) {
                v_read_ahead(x + i * (k.bits / 8), 2 * VECTOR_BYTES);
                s = add_two_rows(s, AT(i, lanes), AT(i + lanes, lanes), k);
            }
            for (; i < end; i += lanes) s = add_row(s, AT(i, (int)pn_min(lanes, end - i)), k);
            total = k.bits == 16 ? s.sum
                                 : add_widened_parts(add_widened_parts(total, s.sum.part0, 16),
                                                     s.sum.part1, 16);
        }
        uint32_t sums[VECTOR_BYTES / 4];
        vi_store(sums, vi_add(total.part0, total.part1, 32));
        for (int i = 4; i < VECTOR_BYTES / 4; i++) sums[i % 4] += sums[i];
        for (int c = 0; c < 4; c++) out->sum[4 * r + c] = sums[c];
    }
#undef AT
}

// ---- Variants. They take copies of the tile and the sums, which stores cannot alias. ----

// What moves every value so that it is signed, or unsigned, as a loop needs.
PN_INLINE int bias_for(bool loop_is_signed, pn_dtype dtype, variant k) {
    return (1 << (k.bits - 1)) * (loop_is_signed - pn_is_signed_int(dtype));
}

PN_INLINE vint flip_for(int bias, variant k) {
    return vi_set(bias ? 1 << (k.bits - 1) : 0, k.bits);
}

// Only the commonest cases get a copy of their loop that flips nothing.
PN_INLINE bool is_common(int bias, variant k) { return !k.masked && !k.recoded && !bias; }

PN_INLINE void sum_tile_along(const pn_tile t, const pn_sums out, variant k) {
    int channels = k.masked || k.recoded || !t.channels ? 1 : t.channels;
    int bias = bias_for(k.bits == 16 && channels != 4, t.dtype, k);
    if (channels == 4 && !k.squares && is_common(bias, k))
        sum_quadruples(&t, &out, vi_zero(), k);
    else if (channels == 4 && !k.squares)
        sum_quadruples(&t, &out, flip_for(bias, k), k);
    else if (channels == 3)
        sum_triples(&t, &out, flip_for(bias, k), k);
    else if (is_common(bias, k))
        sum_rows(&t, sum_quarters(&t, &out, k), &out, vi_zero(), k);
    else
        sum_rows(&t, 0, &out, flip_for(bias, k), k);
    if (bias) remove_bias(&out, t.rows * channels, t.width / channels, bias, k);
}

PN_INLINE void sum_tile_across(const pn_tile t, const pn_sums out, variant k) {
    int bias = bias_for(false, t.dtype, k);
    if (is_common(bias, k))
        sum_across(&t, &out, out.scratch, vi_zero(), k);
    else
        sum_across(&t, &out, out.scratch, flip_for(bias, k), k);
    if (bias) remove_bias(&out, t.width, t.rows, bias, k);
}

// Along or across rows, and with or without squares.
#define VARIANTS(name, bits, masked, recoded)                                                      \
    VARIANT(name##_along, sum_tile_along, bits, false, masked, recoded)                            \
    VARIANT(name##_across, sum_tile_across, bits, false, masked, recoded)                          \
    VARIANT(name##_squares_along, sum_tile_along, bits, true, masked, recoded)                     \
    VARIANT(name##_squares_across, sum_tile_across, bits, true, masked, recoded)                   \
    static pn_sum_kernel *const name[2][2] = {{name##_along, name##_across},                       \
                                              {name##_squares_along, name##_squares_across}};
#define VARIANT(name, loop, ...)                                                                   \
    PN_VARIANT void name(const pn_tile *t, const pn_sums *out) {                                   \
        loop(*t, *out, (variant){__VA_ARGS__});                                                    \
    }

VARIANTS(bytes, 8, false, false)
VARIANTS(bools, 8, false, true)
VARIANTS(masked_bytes, 8, true, t->dtype == PN_BOOL)
VARIANTS(shorts, 16, false, false)
VARIANTS(swapped_shorts, 16, false, true)
VARIANTS(masked_shorts, 16, true, t->swapped)

void PN_DEFINE_KERNEL(pn_sum_integers)(const pn_tile *t, const pn_sums *out) {
    pn_sum_kernel *const(*variants)[2] = t->mask      ? masked_shorts
                                         : t->swapped ? swapped_shorts
                                                      : shorts;
    if (pn_size(t->dtype) == 1)
        variants = t->mask ? masked_bytes : t->dtype == PN_BOOL ? bools : bytes;
    variants[out->squares != NULL][t->across](t, out);
}
