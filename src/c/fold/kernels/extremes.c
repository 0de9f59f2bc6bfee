// Minima and maxima. The common dtypes have instructions of their own. The rest, and masked
// data, are found as the least signed *key*: flipping bits turns a maximum into a minimum and
// unsigned order into signed, and half floats are ordered as integers.
#include "fold/kernels/fold.h"
#include "move/kernels/keys.h"
#include "simd/simd.h"

// Constants that choose a specialisation. Values are compared as `dtype`, after flipping if
// `keyed`.
typedef struct {
    pn_dtype dtype;
    bool greatest, keyed, guarded;
} variant;

typedef struct {
    vint flip, nan_is_dropped;
    vint neutral; // the key that never wins; for keyed floats, infinity
} order;

PN_INLINE int lanes_of(variant k) { return VECTOR_BYTES / pn_size(k.dtype); }

PN_INLINE vint reorder_half(vint v) { return pn_flip_negatives(v, vi_set(0x7fff, 16), 16); }

PN_INLINE vint either_is_nan(vint a, vint b, variant k) {
    return k.dtype == PN_F32 ? vf32_unordered(vf32_from_bits(a), vf32_from_bits(b))
                             : vf64_unordered(vf64_from_bits(a), vf64_from_bits(b));
}

PN_INLINE vint is_nan(vint v, order o, variant k) {
    return k.dtype == PN_F16 ? vi_greater(vi_and(v, vi_set(0x7fff, 16)), o.neutral, 16)
                             : either_is_nan(v, v, k);
}

// A half-precision NaN becomes the least key of all.
PN_INLINE vint to_key(vint v, order o, variant k) {
    vint key = k.keyed ? vi_xor(v, o.flip) : v;
    return k.dtype == PN_F16 ? reorder_half(vi_or(key, is_nan(v, o, k))) : key;
}

PN_INLINE vint from_key(vint key, order o, variant k) {
    if (k.dtype == PN_F16) key = reorder_half(key);
    return k.keyed ? vi_xor(key, o.flip) : key;
}

// For floats, an unkeyed comparison is IEEE 754's only if PN_MIN_IS_MINIMUM.
PN_INLINE vint winner(vint a, vint b, variant k) {
#define OF(V)                                                                                      \
    V##_bits(k.keyed      ? V##_minimum(V##_from_bits(a), V##_from_bits(b))                        \
             : k.greatest ? V##_max(V##_from_bits(a), V##_from_bits(b))                            \
                          : V##_min(V##_from_bits(a), V##_from_bits(b)))
    if (k.dtype == PN_F32) return OF(vf32);
    if (k.dtype == PN_F64) return OF(vf64);
#undef OF
    return vi_extreme(a, b, 8 * pn_size(k.dtype), k.keyed || pn_is_signed_int(k.dtype), k.greatest);
}

// The keys of elements [at, at + count) of a row; neutral where not selected.
PN_INLINE vint load(const pn_tile *t, int64_t row, int64_t at, int count, order o, variant k) {
    int size = pn_size(k.dtype);
    vint v = vi_load_some(t->x + row * t->x_stride + at * size, count, lanes_of(k), size);
    if (k.guarded && size > 1 && t->swapped) v = vi_swap_bytes(v, 8 * size);
    vint key = to_key(v, o, k);
    if (count != lanes_of(k)) key = vi_select(vi_first_bytes(count * size), key, o.neutral);
    if (!k.guarded) return key;
    vint dropped = pn_is_float(k.dtype) ? vi_and(is_nan(v, o, k), o.nan_is_dropped) : vi_zero();
    if (t->mask)
        dropped = vi_or(dropped,
                        vi_load_unselected(t->mask + row * t->mask_stride + at, count, 8 * size));
    return vi_select(dropped, o.neutral, key);
}

// ---- Along rows ----

PN_INLINE bool may_lose_nan(variant k) {
    return !k.keyed && pn_is_float(k.dtype) && !PN_MIN_IS_MINIMUM;
}

PN_INLINE vint winner_of_two(const pn_tile *t, int64_t row, int64_t i, int64_t j, vint *nan,
                             order o, variant k) {
    vint a = load(t, row, i, lanes_of(k), o, k), b = load(t, row, j, lanes_of(k), o, k);
    if (may_lose_nan(k)) *nan = vi_or(*nan, either_is_nan(a, b, k));
    return winner(a, b, k);
}

// Brings the winners of `channels` interleaved results, among the first `bytes`, to the front.
PN_INLINE vint winning_lanes(vint v, int bytes, int channels, variant k) {
#pragma GCC unroll 6
    for (bytes /= 2; bytes >= channels * pn_size(k.dtype); bytes /= 2)
        v = winner(v, vi_slide_down(v, bytes), k);
    return v;
}

PN_INLINE vint winning_lane(vint v, int bytes, variant k) { return winning_lanes(v, bytes, 1, k); }

// Returns false if the value is a zero whose sign may be wrong.
PN_INLINE bool store_extreme(char *out, uint64_t word, variant k) {
    memcpy(out, &word, pn_size(k.dtype));
    return !may_lose_nan(k) || word << (65 - 8 * pn_size(k.dtype));
}

// Vectors may overlap, as seeing an element twice changes nothing. Returns false if the row needs
// the keyed comparison, for its NaN or for the sign of its zero.
PN_INLINE bool fold_row(const pn_tile *t, int64_t row, char *out, order o, variant k) {
    int size = pn_size(k.dtype), lanes = lanes_of(k);
    int64_t i = lanes, last = t->width - lanes;
    vint nan = vi_zero(), a;
    if (last < 0) {
        a = load(t, row, 0, (int)t->width & (lanes - 1), o, k);
        if (may_lose_nan(k)) nan = either_is_nan(a, a, k);
    } else {
        // The last vector waits its turn: a jump to it would throw the hardware prefetcher off.
        vint b = a = winner_of_two(t, row, 0, 0, &nan, o, k);
        if (last > 16 * lanes) i -= (uintptr_t)(t->x + row * t->x_stride) % VECTOR_BYTES / size;
        int64_t stream = pn_stream_bytes((t->width - i) * size) / size;
        for (int64_t end = i + stream; i < end; i += CACHE_LINE / size) {
            v_read_streams_ahead(t->x + row * t->x_stride + i * size, stream * size);
#pragma GCC unroll 2
            for (int64_t at = i; at < i + CACHE_LINE / size; at += lanes) {
                a = winner(a, winner_of_two(t, row, at, at + stream, &nan, o, k), k);
                b = winner(b, winner_of_two(t, row, at + 2 * stream, at + 3 * stream, &nan, o, k),
                           k);
            }
        }
        i += 3 * stream;
        for (; i + 3 * lanes <= last; i += 4 * lanes) {
            v_read_ahead(t->x + row * t->x_stride + i * size, 4 * VECTOR_BYTES);
            a = winner(a, winner_of_two(t, row, i, i + lanes, &nan, o, k), k);
            b = winner(b, winner_of_two(t, row, i + 2 * lanes, i + 3 * lanes, &nan, o, k), k);
        }
        for (; i < last; i += 2 * lanes)
            a = winner(a, winner_of_two(t, row, i, pn_min(i + lanes, last), &nan, o, k), k);
        a = winner(a, winner(b, winner_of_two(t, row, last, last, &nan, o, k), k), k);
    }
    uint64_t word = vi_first_word(from_key(winning_lane(a, VECTOR_BYTES, k), o, k));
    return store_extreme(out, word, k) && !(may_lose_nan(k) && vi_any(nan));
}

// Finding the winning lane is most of a short row's work, so this many rows share it: they are
// folded until each has 16 bytes of one vector.
enum { SHARING_ROWS = VECTOR_BYTES / 16, SHORT_ROW_VECTORS = 16 };

PN_INLINE vint fold_halves(vint a, vint b, variant k) {
    return winner(vi_join(a, b, 0), vi_join(a, b, 1), k);
}

// As fold_row, for rows of a vector or more.
PN_INLINE bool fold_short_rows(const pn_tile *t, int64_t row, char *out, order o, variant k) {
    int64_t lanes = lanes_of(k), last = t->width - lanes;
    vint nan = vi_zero(), best[4];
#define EACH_ROW(r) _Pragma("GCC unroll 4") for (int r = 0; r < SHARING_ROWS; r++)
    EACH_ROW(r) best[r] = winner_of_two(t, row + r, 0, last, &nan, o, k);
#pragma GCC unroll 1
    for (int64_t i = lanes; i < last; i += 2 * lanes) {
        int64_t next = pn_min(i + lanes, last);
        EACH_ROW(r) best[r] = winner(best[r], winner_of_two(t, row + r, i, next, &nan, o, k), k);
    }
    if (SHARING_ROWS == 4)
        best[0] = fold_halves(best[0], best[2], k), best[1] = fold_halves(best[1], best[3], k);
    char all[VECTOR_BYTES];
    vi_store(all, winning_lane(fold_halves(best[0], best[1], k), 16, k));
    bool is_right = !(may_lose_nan(k) && vi_any(nan));
    EACH_ROW(r)
    is_right &=
        store_extreme(out + r * pn_size(k.dtype), load_word(all + 16 * r, pn_size(k.dtype)), k);
#undef EACH_ROW
    return is_right;
}

// Three accumulators span a whole number of pixels, so the channels are separated only at the end.
PN_INLINE void fold_pixel_row(const pn_tile *t, int64_t row, char *out, order o, variant k) {
    int size = pn_size(k.dtype), lanes = lanes_of(k);
    vtriple best = {{o.neutral, o.neutral, o.neutral}};
    int64_t at = 0;
#define EACH_OF_THREE(i) _Pragma("GCC unroll 3") for (int i = 0; i < 3; i++)
    for (; at + 3 * lanes <= t->width; at += 3 * lanes) {
        v_read_ahead(t->x + row * t->x_stride + at * size, 3 * VECTOR_BYTES);
        EACH_OF_THREE(i)
        best.at[i] = winner(best.at[i], load(t, row, at + i * lanes, lanes, o, k), k);
    }
    EACH_OF_THREE(i) {
        int count = (int)pn_min(t->width - at - i * lanes, lanes);
        if (count > 0)
            best.at[i] = winner(best.at[i], load(t, row, at + i * lanes, count, o, k), k);
    }
    if (t->channels == 4) {
        vint all = winner(best.at[0], winner(best.at[1], best.at[2], k), k);
        vi_store_low(out, from_key(winning_lanes(all, VECTOR_BYTES, 4, k), o, k), 4 * size);
        return;
    }
    best = separate_channels(best, 8 * size);
    EACH_OF_THREE(c)
    store_extreme(out + c * size,
                  vi_first_word(from_key(winning_lane(best.at[c], VECTOR_BYTES, k), o, k)), k);
#undef EACH_OF_THREE
}

// Rows that are too short to be read as streams themselves are taken from the four quarters of the
// tile, side by side. Returns how many it has folded: none if one needs the keyed comparison.
PN_INLINE int64_t fold_quarters(const pn_tile *t, char *out, order o, variant k) {
    int64_t size = pn_size(k.dtype), lanes = lanes_of(k), last = t->width - lanes;
    int64_t quarter = pn_stream_bytes(t->width * size) ? 0 : t->rows / 4;
#define EACH_QUARTER(i) _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++)
#define TAKE(at)                                                                                   \
    EACH_QUARTER(i) v[i] = load(t, r + i * quarter, at, (int)lanes, o, k);                         \
    EACH_QUARTER(i) best[i] = winner(best[i], v[i], k);                                            \
    if (may_lose_nan(k))                                                                           \
    nan = vi_or(nan, vi_or(either_is_nan(v[0], v[1], k), either_is_nan(v[2], v[3], k)))
    for (int64_t r = 0; r < quarter; r++) {
        vint best[4] = {o.neutral, o.neutral, o.neutral, o.neutral}, v[4], nan = vi_zero();
        TAKE(0);
        int64_t aligned = lanes - (uintptr_t)(t->x + r * t->x_stride) % VECTOR_BYTES / size;
#pragma GCC unroll 2
        for (int64_t at = aligned; at < last; at += lanes) {
            v_read_streams_ahead(t->x + r * t->x_stride + at * size, quarter * t->x_stride);
            TAKE(at);
        }
        TAKE(last);
        bool is_right = !(may_lose_nan(k) && vi_any(nan));
        EACH_QUARTER(i)
        is_right &= store_extreme(out + (r + i * quarter) * size,
                                  vi_first_word(winning_lane(best[i], VECTOR_BYTES, k)), k);
        if (!is_right) return 0;
    }
#undef TAKE
#undef EACH_QUARTER
    return 4 * quarter;
}

// ---- Across rows ----

// Folds a strip of `count` lanes, and of a further whole vector if `pair`, down a band.
PN_INLINE void fold_strip(const pn_tile *t, int64_t rows, int64_t at, int count, bool pair,
                          bool resume, char *extremes, order o, variant k) {
    int64_t row = 0;
    int size = pn_size(k.dtype), lanes = lanes_of(k);
    char *out = extremes + at * size;
    vint a = resume ? to_key(vi_load(out), o, k) : o.neutral;
    vint b = resume && pair ? to_key(vi_load(out + VECTOR_BYTES), o, k) : o.neutral;
    for (; pair && !k.guarded && row + 4 <= rows; row += 4) {
#pragma GCC unroll 2
        for (int r = 0; r < 4; r += 2) {
            a = winner(
                a,
                winner(load(t, row + r, at, lanes, o, k), load(t, row + r + 1, at, lanes, o, k), k),
                k);
            b = winner(b,
                       winner(load(t, row + r, at + lanes, lanes, o, k),
                              load(t, row + r + 1, at + lanes, lanes, o, k), k),
                       k);
        }
    }
    for (; row < rows; row++) {
        a = winner(a, load(t, row, at, count, o, k), k);
        if (pair) b = winner(b, load(t, row, at + lanes, lanes, o, k), k);
    }
    vi_store(out, from_key(a, o, k));
    if (pair) vi_store(out + VECTOR_BYTES, from_key(b, o, k));
}

PN_INLINE order order_of(const pn_tile *t, bool greatest, variant k) {
    int bits = 8 * pn_size(k.dtype);
    uint64_t flip = k.keyed ? pn_order_flip(t->dtype, greatest) : 0;
    return (order){vi_set(flip, bits), t->skipna ? vi_ones() : vi_zero(),
                   vi_set(pn_neutral_extreme(k.keyed ? t->dtype : k.dtype, greatest) ^ flip, bits)};
}

// Returns how many rows it has folded.
PN_INLINE int64_t fold_tile(const pn_tile *tile, bool greatest, bool resume, char *out, variant k) {
    const pn_tile t = *tile; // a copy, which stores to the results cannot alias
    int lanes = lanes_of(k), size = pn_size(k.dtype);
    order o = order_of(&t, greatest, k);
    int64_t r = 0;
    if (!t.across) {
        if (!k.keyed && t.width > SHORT_ROW_VECTORS * lanes) r = fold_quarters(&t, out, o, k);
        if (!k.keyed && t.width >= lanes && t.width <= SHORT_ROW_VECTORS * lanes)
            while (r + SHARING_ROWS <= t.rows && fold_short_rows(&t, r, out + r * size, o, k))
                r += SHARING_ROWS;
        while (r < t.rows && fold_row(&t, r, out + r * size, o, k)) r++;
        return r;
    }
    for (; r < t.rows && !may_lose_nan(k); r += t.band, resume = true) {
        const pn_tile band = pn_band_of(&t, r);
        int64_t at = 0;
        if (band.rows == PN_SPREAD_BAND && resume && !band.next_tile && !k.guarded)
            for (; at + 2 * lanes <= t.width; at += 2 * lanes)
                fold_strip(&band, PN_SPREAD_BAND, at, lanes, true, true, out, o, k);
        for (; at + 2 * lanes <= t.width; at += 2 * lanes) {
            pn_prefetch_strip(&band, at * size, 2 * VECTOR_BYTES);
            fold_strip(&band, band.rows, at, lanes, true, resume, out, o, k);
        }
        for (; at < t.width; at += lanes)
            fold_strip(&band, band.rows, at, (int)pn_min(lanes, t.width - at), false, resume, out,
                       o, k);
    }
    return pn_min(r, t.rows);
}

// ---- Variants ----

typedef int64_t tile_folder(const pn_tile *t, bool greatest, bool resume, char *out);

#define VARIANT(name, ...)                                                                         \
    PN_VARIANT int64_t name(const pn_tile *t, bool greatest, bool resume, char *out) {             \
        return fold_tile(t, greatest, resume, out, (variant){__VA_ARGS__});                        \
    }
#define UNKEYED(name, dtype)                                                                       \
    VARIANT(least_##name, dtype, .greatest = false)                                                \
    VARIANT(greatest_##name, dtype, .greatest = true)

UNKEYED(u8, PN_U8)
UNKEYED(u16, PN_U16)
UNKEYED(i16, PN_I16)
UNKEYED(i32, PN_I32)
UNKEYED(f32, PN_F32)
UNKEYED(f64, PN_F64)

VARIANT(keyed_halves, PN_F16, .keyed = true)
VARIANT(keyed_f32, PN_F32, .keyed = true)
VARIANT(keyed_f64, PN_F64, .keyed = true)
VARIANT(keyed_8, PN_I8, .keyed = true)
VARIANT(keyed_64, PN_I64, .keyed = true)

VARIANT(guarded_halves, PN_F16, .keyed = true, .guarded = true)
VARIANT(guarded_f32, PN_F32, .keyed = true, .guarded = true)
VARIANT(guarded_f64, PN_F64, .keyed = true, .guarded = true)
VARIANT(guarded_8, PN_I8, .keyed = true, .guarded = true)
VARIANT(guarded_16, PN_I16, .keyed = true, .guarded = true)
VARIANT(guarded_32, PN_I32, .keyed = true, .guarded = true)
VARIANT(guarded_64, PN_I64, .keyed = true, .guarded = true)

typedef struct {
    tile_folder *least, *greatest; // NULL if the dtype has no instructions of its own
    tile_folder *keyed, *guarded;
} folders;

static folders folders_of(pn_dtype dtype) {
    switch (dtype) {
    case PN_F16:
    case PN_BF16: return (folders){NULL, NULL, keyed_halves, guarded_halves};
    case PN_F32: return (folders){least_f32, greatest_f32, keyed_f32, guarded_f32};
    case PN_F64: return (folders){least_f64, greatest_f64, keyed_f64, guarded_f64};
    case PN_BOOL:
    case PN_U8: return (folders){least_u8, greatest_u8, keyed_8, guarded_8};
    case PN_I8: return (folders){NULL, NULL, keyed_8, guarded_8};
    case PN_U16: return (folders){least_u16, greatest_u16, guarded_16, guarded_16};
    case PN_I16: return (folders){least_i16, greatest_i16, guarded_16, guarded_16};
    case PN_U32: return (folders){NULL, NULL, guarded_32, guarded_32};
    case PN_I32: return (folders){least_i32, greatest_i32, guarded_32, guarded_32};
    case PN_U64:
    case PN_I64: return (folders){NULL, NULL, keyed_64, guarded_64};
    }
    __builtin_unreachable();
}

PN_INLINE void fold_pixel_rows(pn_tile t, bool greatest, char *out, pn_dtype key) {
    variant k = {key, .keyed = true};
    order o = order_of(&t, greatest, k);
    for (int64_t r = 0; r < t.rows; r++)
        fold_pixel_row(&t, r, out + t.channels * r * pn_size(key), o, k);
}

PN_VARIANT void fold_pixels(const pn_tile *t, bool greatest, char *out) {
    if (pn_size(t->dtype) == 1) fold_pixel_rows(*t, greatest, out, PN_I8);
    if (pn_size(t->dtype) == 2) fold_pixel_rows(*t, greatest, out, PN_I16);
    if (pn_size(t->dtype) == 4) fold_pixel_rows(*t, greatest, out, PN_F32);
}

void PN_DEFINE_KERNEL(pn_find_extremes)(const pn_tile *t, bool greatest, bool resume, char *out) {
    if (t->channels) {
        fold_pixels(t, greatest, out);
        return;
    }
    folders f = folders_of(t->dtype);
    bool is_guarded = t->mask || t->skipna || t->swapped;
    tile_folder *unkeyed = is_guarded ? NULL : greatest ? f.greatest : f.least;
    int64_t done = unkeyed ? unkeyed(t, greatest, resume, out) : 0;
    if (done == t->rows) return;
    pn_tile rest = *t;
    rest.x += done * t->x_stride, rest.rows -= done;
    (is_guarded ? f.guarded : f.keyed)(&rest, greatest, resume, out + done * pn_size(t->dtype));
}
