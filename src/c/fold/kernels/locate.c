#include "fold/kernels/locate.h"

#include "core/keys.h"
#include "fold/kernels/moments.h"
#include "simd/simd.h"

PN_INLINE uint64_t top_bit(int bits) { return 1ull << (bits - 1); }

// Elements [at, at + count) of a row, in the processor's byte order.
PN_INLINE vint load(const char *row, int64_t at, int count, int bits, bool swapped) {
    vint v = vi_load_some(row + at * (bits / 8), count, VECTOR_BYTES * 8 / bits, bits / 8);
    return bits > 8 && swapped ? vi_swap_bytes(v, bits) : v;
}

// ---- Searching rows ----

// An element matches if min(element & kept_bits, ceiling) equals `value`. Dropping the sign makes
// both zeros match, and the ceiling makes every NaN, or every true bool, one value.
typedef struct {
    vint kept_bits, ceiling, value;
} target;

PN_INLINE bool is_zero_or_nan(uint64_t value, pn_dtype dtype, int bits) {
    uint64_t magnitude = value & (top_bit(bits) - 1);
    return pn_is_float(dtype) && (magnitude == 0 || magnitude > pn_infinity_bits(dtype));
}

PN_INLINE target target_of(uint64_t value, pn_dtype dtype, int bits) {
    uint64_t magnitude_bits = top_bit(bits) - 1, magnitude = value & magnitude_bits;
    uint64_t kept = ~0ull, ceiling = dtype == PN_BOOL ? 1 : bits == 8 ? 255 : magnitude_bits;
    if (dtype == PN_BOOL) value = value != 0;
    if (is_zero_or_nan(value, dtype, bits)) {
        kept = magnitude_bits, ceiling = pn_infinity_bits(dtype) + 1;
        value = magnitude ? ceiling : 0;
    }
    return (target){vi_set(kept, bits), vi_set(ceiling, bits), vi_set(value, bits)};
}

typedef struct {
    const char *x;
    const uint8_t *mask;
    int64_t width;
    target target;
    int bits;
    bool swapped, last;
    bool drops_bits, has_ceiling; // else those steps of a match change nothing
} search;

PN_INLINE vint matches(const search *s, int64_t at, int count) {
    vint v = load(s->x, at, count, s->bits, s->swapped);
    if (s->drops_bits) v = vi_and(v, s->target.kept_bits);
    if (s->has_ceiling) v = vi_extreme(v, s->target.ceiling, s->bits, s->bits > 8, false);
    v = vi_equal(v, s->target.value, s->bits);
    return s->mask ? vi_and_not(v, vi_load_unselected(s->mask + at, count, s->bits)) : v;
}

// The matches of a whole vector, `done` elements from the end where the search starts.
PN_INLINE vint matches_after(const search *s, int64_t done) {
    int lanes = VECTOR_BYTES * 8 / s->bits;
    return matches(s, s->last ? s->width - lanes - done : done, lanes);
}

PN_INLINE int64_t column_of(const search *s, int64_t at, uint64_t lanes_found) {
    return at + (s->last ? 63 - __builtin_clzll(lanes_found) : __builtin_ctzll(lanes_found));
}

PN_INLINE int64_t search_row(const search *s) {
    int lanes = VECTOR_BYTES * 8 / s->bits;
    if (s->width < lanes) {
        int count = (int)s->width & (lanes - 1);
        uint64_t found = vi_mask_bits(matches(s, 0, count), s->bits) & ((1ull << count) - 1);
        return found ? column_of(s, 0, found) : -1;
    }
    // A long row is passed over four vectors at a time, up to those that hold a match.
    int64_t done = 0, end = s->width;
    for (; end > 16 * lanes && done + 4 * lanes < end; done += 4 * lanes) {
        vint any =
            vi_or(vi_or(matches_after(s, done), matches_after(s, done + lanes)),
                  vi_or(matches_after(s, done + 2 * lanes), matches_after(s, done + 3 * lanes)));
        if (!vi_any(any)) continue;
        end = done + 4 * lanes;
        break;
    }
    // What is left is read against the search's direction, so that the match met last is the one
    // wanted. That needs no branch on the data, which would be mispredicted once a row.
    int64_t nearest = 0;
    uint64_t lanes_found = 0;
    for (int64_t next = end - lanes;; next -= lanes) {
        int64_t after = pn_max(next, 0);
        uint64_t found = vi_mask_bits(matches_after(s, after), s->bits), taken = -(uint64_t)!!found;
        nearest ^= (nearest ^ after) & (int64_t)taken, lanes_found = found | (lanes_found & ~taken);
        if (next <= done) break;
    }
    if (!lanes_found) return -1;
    return column_of(s, s->last ? s->width - lanes - nearest : nearest, lanes_found);
}

// Most rows are searched forwards, for one pattern of bits, and get a loop of their own.
PN_INLINE void search_tile(pn_tile t, const char *targets, bool last, int64_t *columns, int bits) {
    bool is_plain = !t.mask && !t.swapped && !last;
    for (int64_t r = 0; r < t.rows; r++) {
        uint64_t value = load_word(targets + r * (bits / 8), bits / 8);
        search s = {.x = t.x + r * t.x_stride, .width = t.width, .bits = bits};
        if (is_plain && (bits == 8 || !is_zero_or_nan(value, t.dtype, bits))) {
            s.has_ceiling = bits == 8;
            s.target = target_of(value, bits == 8 ? t.dtype : PN_I64, bits);
            columns[r] = search_row(&s);
            continue;
        }
        s.target = target_of(value, t.dtype, bits), s.drops_bits = s.has_ceiling = true;
        s.mask = t.mask ? t.mask + r * t.mask_stride : NULL, s.swapped = t.swapped, s.last = last;
        columns[r] = search_row(&s);
    }
}

static void search_rows(const pn_tile *t, const char *targets, bool last, int64_t *columns) {
    switch (pn_size(t->dtype)) {
    case 1: search_tile(*t, targets, last, columns, 8); break;
    case 2: search_tile(*t, targets, last, columns, 16); break;
    case 4: search_tile(*t, targets, last, columns, 32); break;
    default: search_tile(*t, targets, last, columns, 64);
    }
}

// ---- Across rows: each lane follows one column, and notes the row of each new best ----

// Constants that choose a specialisation. `as` is PN_F16 for both half types, PN_F32, PN_F64, or a
// signed integer. A guarded tile has a mask, skips NaN or is swapped.
typedef struct {
    pn_dtype as;
    bool guarded;
} variant;

// Flipping bits turns a minimum into a maximum, and unsigned order into signed.
typedef struct {
    vint flip, nan_is_dropped;
    vint ceiling; // of bytes: 1 for bools. Of half floats: infinity
} order;

PN_INLINE int bits_of(variant k) { return 8 * pn_size(k.as); }

// Half floats are compared as integers. This goes between sign and magnitude and two's complement,
// in either direction. Unlike pn_flip_negatives it makes the two zeros equal.
PN_INLINE vint negate_if_signed(vint magnitude, vint signs) {
    vint negative = vi_greater(vi_zero(), signs, 16);
    return vi_sub(vi_xor(magnitude, negative), negative, 16);
}

PN_INLINE vint is_nan(vint v, order o, variant k) {
    if (k.as == PN_F16) return vi_greater(vi_and(v, vi_set(0x7fff, 16)), o.ceiling, 16);
    if (k.as == PN_F32) return vf32_unordered(vf32_from_bits(v), vf32_from_bits(v));
    return vf64_unordered(vf64_from_bits(v), vf64_from_bits(v));
}

PN_INLINE vint to_rank(vint v, order o, variant k) {
    if (k.as == PN_I8) v = vi_extreme(v, o.ceiling, 8, false, false);
    v = vi_xor(v, o.flip);
    if (k.as != PN_F16) return v;
    vint greatest = vi_set(0x7fff, 16);
    return vi_select(is_nan(v, o, k), greatest, negate_if_signed(vi_and(v, greatest), v));
}

PN_INLINE vint from_rank(vint v, order o, variant k) {
    if (k.as == PN_F16) v = vi_or(negate_if_signed(v, v), vi_and(v, vi_set(0x8000, 16)));
    return vi_xor(v, o.flip);
}

PN_INLINE vint is_better(vint v, vint best, variant k) {
#define OF(V)                                                                                      \
    vi_and_not(V##_equal(V##_from_bits(best), V##_from_bits(best)),                                \
               V##_less_equal(V##_from_bits(v), V##_from_bits(best)))
    if (k.as == PN_F32) return OF(vf32);
    if (k.as == PN_F64) return OF(vf64);
#undef OF
    return vi_greater(v, best, bits_of(k));
}

// The best element so far of each of a vector's columns.
typedef struct {
    vint rank, row;
} leaders;

PN_INLINE leaders challenge(leaders best, const pn_tile *t, int64_t row, vint number, int64_t at,
                            int count, order o, variant k) {
    int bits = bits_of(k);
    vint v = load(t->x + row * t->x_stride, at, count, bits, k.guarded && t->swapped);
    vint rank = to_rank(v, o, k), wins = is_better(rank, best.rank, k);
    if (k.guarded) {
        wins = vi_or(wins, vi_equal(best.row, vi_ones(), bits));
        if (pn_is_float(k.as)) wins = vi_and_not(wins, vi_and(is_nan(v, o, k), o.nan_is_dropped));
        if (t->mask)
            wins = vi_and_not(wins,
                              vi_load_unselected(t->mask + row * t->mask_stride + at, count, bits));
    }
    if (k.guarded || k.as == PN_F32 || k.as == PN_F64 || k.as == PN_I64)
        return (leaders){vi_select(wins, rank, best.rank), vi_select(wins, number, best.row)};
    // Row numbers only grow, and on x86 a maximum costs less than a selection.
    return (leaders){vi_extreme(best.rank, rank, bits, true, true),
                     vi_extreme(best.row, vi_and(wins, number), bits, false, true)};
}

PN_INLINE leaders open_strip(const pn_tile *t, int64_t row, int64_t at, int count,
                             const char *extremes, const char *rows, order o, variant k) {
    int size = pn_size(k.as);
    if (row) return (leaders){vi_load(extremes + at * size), vi_load(rows + at * size)};
    if (k.guarded) return (leaders){vi_zero(), vi_ones()};
    return (leaders){to_rank(load(t->x, at, count, 8 * size, false), o, k), vi_zero()};
}

// Until the last band of rows is done, `extremes` holds ranks.
PN_INLINE void close_strip(leaders best, bool is_last, char *extremes, char *rows, order o,
                           variant k) {
    vi_store(extremes, is_last ? from_rank(best.rank, o, k) : best.rank);
    vi_store(rows, best.row);
}

// Follows `count` columns, and those of a further whole vector if `pair`, down rows [row, end).
PN_INLINE void locate_strip(const pn_tile *t, int64_t row, int64_t end, int64_t at, int count,
                            bool pair, char *extremes, char *rows, order o, variant k) {
    int size = pn_size(k.as), lanes = VECTOR_BYTES / size;
    leaders a = open_strip(t, row, at, count, extremes, rows, o, k);
    leaders b = pair ? open_strip(t, row, at + lanes, lanes, extremes, rows, o, k) : a;
    for (vint number = vi_set((uint64_t)row, 8 * size); row < end; row++) {
        a = challenge(a, t, row, number, at, count, o, k);
        if (pair) b = challenge(b, t, row, number, at + lanes, lanes, o, k);
        number = vi_sub(number, vi_ones(), 8 * size);
    }
    extremes += at * size, rows += at * size;
    close_strip(a, end == t->rows, extremes, rows, o, k);
    if (pair) close_strip(b, end == t->rows, extremes + VECTOR_BYTES, rows + VECTOR_BYTES, o, k);
}

PN_INLINE void locate_tile(pn_tile t, bool greatest, char *extremes, char *rows, variant k) {
    int bits = bits_of(k), lanes = VECTOR_BYTES * 8 / bits;
    uint64_t ceiling = k.as == PN_F16 ? pn_infinity_bits(t.dtype) : t.dtype == PN_BOOL ? 1 : 255;
    order o = {vi_set(pn_order_flip(t.dtype, !greatest), bits), t.skipna ? vi_ones() : vi_zero(),
               vi_set(ceiling, bits)};
    for (int64_t r = 0; r < t.rows; r += t.band) {
        int64_t end = pn_min(r + t.band, t.rows), at = 0;
        for (; at + 2 * lanes <= t.width; at += 2 * lanes)
            locate_strip(&t, r, end, at, lanes, true, extremes, rows, o, k);
        for (; at < t.width; at += lanes)
            locate_strip(&t, r, end, at, (int)pn_min(lanes, t.width - at), false, extremes, rows, o,
                         k);
    }
}

typedef void tile_locator(const pn_tile *t, bool greatest, char *extremes, char *rows);

#define VARIANT(name, as, guarded)                                                                 \
    PN_VARIANT void name(const pn_tile *t, bool greatest, char *extremes, char *rows) {            \
        locate_tile(*t, greatest, extremes, rows, (variant){as, guarded});                         \
    }
#define VARIANTS(name, as) VARIANT(locate_##name, as, false) VARIANT(guarded_##name, as, true)

VARIANTS(halves, PN_F16)
VARIANTS(f32, PN_F32)
VARIANTS(f64, PN_F64)
VARIANTS(8, PN_I8)
VARIANTS(16, PN_I16)
VARIANTS(32, PN_I32)
VARIANTS(64, PN_I64)

static tile_locator *locator_of(pn_dtype dtype, bool guarded) {
    switch (dtype) {
    case PN_F16:
    case PN_BF16: return guarded ? guarded_halves : locate_halves;
    case PN_F32: return guarded ? guarded_f32 : locate_f32;
    case PN_F64: return guarded ? guarded_f64 : locate_f64;
    case PN_BOOL:
    case PN_U8:
    case PN_I8: return guarded ? guarded_8 : locate_8;
    case PN_U16:
    case PN_I16: return guarded ? guarded_16 : locate_16;
    case PN_U32:
    case PN_I32: return guarded ? guarded_32 : locate_32;
    case PN_U64:
    case PN_I64: return guarded ? guarded_64 : locate_64;
    }
    __builtin_unreachable();
}

static void locate_across(const pn_tile *t, bool greatest, char *extremes, char *rows) {
    locator_of(t->dtype, t->mask || t->skipna || t->swapped)(t, greatest, extremes, rows);
}

// ---- One entry for each result, in loops that the compiler vectorises ----

PN_INLINE void indices_of(const void *positions, int size, int64_t results, int64_t first,
                          int64_t step, int64_t *indices) {
    int64_t low_bits = size == 8 ? -1 : (1ll << 8 * size % 64) - 1;
    if (step == 1) { // AVX2 and NEON cannot multiply 64-bit integers
        EACH_RESULT(i) {
            int64_t position = pn_key_at(positions, i, size);
            indices[i] = position == -1 ? -1 : first + (position & low_bits);
        }
        return;
    }
    for (int64_t i = 0; i < results; i++) {
        int64_t position = pn_key_at(positions, i, size);
        indices[i] = position == -1 ? -1 : first + (position & low_bits) * step;
    }
}

static void to_indices(const void *positions, int size, int64_t count, int64_t first, int64_t step,
                       int64_t *indices) {
    switch (size) {
    case 1: indices_of(positions, 1, count, first, step, indices); break;
    case 2: indices_of(positions, 2, count, first, step, indices); break;
    case 4: indices_of(positions, 4, count, first, step, indices); break;
    default: indices_of(positions, 8, count, first, step, indices);
    }
}

PN_INLINE void keys_of(const char *values, pn_dtype dtype, int size, bool greatest, int64_t results,
                       int64_t *keys) {
    int unused_bits = 64 - 8 * size;
    int64_t flip = (int64_t)(pn_order_flip(dtype, !greatest) << unused_bits) >> unused_bits;
    int64_t magnitude_bits = INT64_MAX >> unused_bits, infinity = (int64_t)pn_infinity_bits(dtype);
    if (size > 1 && pn_is_float(dtype)) {
        EACH_RESULT(i) {
            int64_t value = pn_key_at(values, i, size) ^ flip, magnitude = value & magnitude_bits;
            keys[i] = magnitude > infinity ? INT64_MAX : value < 0 ? -magnitude : magnitude;
        }
    } else if (size == 1 && dtype == PN_BOOL) {
        EACH_RESULT(i) keys[i] = (values[i] != 0) == greatest;
    } else {
        EACH_RESULT(i) keys[i] = pn_key_at(values, i, size) ^ flip;
    }
}

static void to_keys(const char *values, pn_dtype dtype, bool greatest, int64_t count,
                    int64_t *keys) {
    switch (pn_size(dtype)) {
    case 1: keys_of(values, dtype, 1, greatest, count, keys); break;
    case 2: keys_of(values, dtype, 2, greatest, count, keys); break;
    case 4: keys_of(values, dtype, 4, greatest, count, keys); break;
    default: keys_of(values, dtype, 8, greatest, count, keys);
    }
}

static void merge(int64_t *best_keys, int64_t *best_indices, const int64_t *keys,
                  const int64_t *indices, int64_t results) {
    EACH_RESULT(i) {
        int64_t key = keys[i], index = indices[i], old_key = best_keys[i], old = best_indices[i];
        bool wins = (index >= 0) & pn_beats(key, index, old_key, old);
        best_keys[i] = wins ? key : old_key, best_indices[i] = wins ? index : old;
    }
}

const pn_locate_kernels PN_DEFINE_KERNEL(pn_locators) = {search_rows, locate_across, to_indices,
                                                         to_keys, merge};
