// The vocabulary in portable C: the fallback, and the definition of what each word means.
// Arguments named `bits` (a lane's width), `bytes` and `shift` are constants. tests/simd checks
// each instruction set against this file.
#pragma once

#include <math.h>
#include <string.h>

#define PN_PLAIN_C
// 32 here, on AVX2 and on NEON, and 64 on AVX-512. tests/simd sets it to the width under test.
#ifndef PN_VECTOR_BYTES
#define PN_VECTOR_BYTES 32
#endif

// Where C has an operator for a word, it works on pieces of 16 bytes, which most CPUs can hold in
// a register. Any other word is a loop over lanes. Those stay out of line: inlining them would
// double the time that this instruction set takes to compile.
#define PN_LOOP_WORD static __attribute__((noinline, unused))
#define PIECE_OF(type) type __attribute__((vector_size(16)))
enum { PIECE_COUNT = PN_VECTOR_BYTES / 16 };

typedef union {
    PIECE_OF(float) piece[PIECE_COUNT];
    float lane[PN_VECTOR_BYTES / 4];
} vf32;
typedef union {
    PIECE_OF(double) piece[PIECE_COUNT];
    double lane[PN_VECTOR_BYTES / 8];
} vf64;
// Integers of any width. Comparisons give masks: lanes of all ones or all zeros.
typedef union {
    PIECE_OF(uint64_t) piece[PIECE_COUNT];
    uint8_t u8[PN_VECTOR_BYTES];
    uint16_t u16[PN_VECTOR_BYTES / 2];
    uint32_t u32[PN_VECTOR_BYTES / 4];
    uint64_t u64[PN_VECTOR_BYTES / 8];
} vint;

// These return a vector whose piece, or lane, i has the bits of `value`. Pieces are spelt out,
// since a loop keeps a vector in memory until it is unrolled.
#define SET_PIECE(at, value)                                                                       \
    if (at < PIECE_COUNT) {                                                                        \
        enum { i = at % PIECE_COUNT };                                                             \
        result.piece[i] = (__typeof__(result.piece[0]))(value);                                    \
    }
#define EACH_PIECE(type, value)                                                                    \
    do {                                                                                           \
        type result;                                                                               \
        SET_PIECE(0, value)                                                                        \
        SET_PIECE(1, value) SET_PIECE(2, value) SET_PIECE(3, value) return result;                 \
    } while (0)
#define EACH_LANE(bits, value)                                                                     \
    vint result;                                                                                   \
    for (int i = 0; i < 8 * PN_VECTOR_BYTES / bits; i++) result.u##bits[i] = (value);              \
    return result
#define EACH_REAL(type, value)                                                                     \
    type result;                                                                                   \
    for (int i = 0; i < (int)(PN_VECTOR_BYTES / sizeof result.lane[0]); i++)                       \
        result.lane[i] = (value);                                                                  \
    return result

// Applies an operator to unsigned (`kind` is uint) or signed (int) lanes.
#define AS(type, v) (PIECE_OF(type)) v.piece[i]
#define BY_WIDTH(kind, a, operator, b)                                                             \
    if (bits == 8) EACH_PIECE(vint, AS(kind##8_t, a) operator AS(kind##8_t, b));                   \
    if (bits == 16) EACH_PIECE(vint, AS(kind##16_t, a) operator AS(kind##16_t, b));                \
    if (bits == 32) EACH_PIECE(vint, AS(kind##32_t, a) operator AS(kind##32_t, b));                \
    EACH_PIECE(vint, AS(kind##64_t, a) operator AS(kind##64_t, b))

// The lanes in the 8 bytes v.u64[at], as a piece of a type twice as wide.
#define WIDENED(v, at, from, to)                                                                   \
    __builtin_convertvector((from __attribute__((vector_size(8))))v.u64[at], PIECE_OF(to))
// Piece i comes from v.u64[at].
#define EACH_WIDENED(kind, at)                                                                     \
    if (bits == 8) EACH_PIECE(vint, WIDENED(v, at, kind##8_t, kind##16_t));                        \
    if (bits == 16) EACH_PIECE(vint, WIDENED(v, at, kind##16_t, kind##32_t));                      \
    EACH_PIECE(vint, WIDENED(v, at, kind##32_t, kind##64_t))

// ---- Memory: no alignment is needed ----

// The first 4, 8 or 16 bytes, or more up to a vector. What a load leaves in the others is
// unspecified.
PN_INLINE vint vi_load_low(const void *p, int bytes) {
    vint v = {.u8 = {0}};
    memcpy(&v, p, pn_min(bytes, sizeof v));
    return v;
}
PN_INLINE void vi_store_low(void *p, vint v, int bytes) { memcpy(p, &v, pn_min(bytes, sizeof v)); }
// Stores half a vector or a whole one past the caches, at a multiple of 16, if
// PN_HAS_UNCACHED_STORES. v_fence() shows them to other threads.
PN_INLINE void vi_store_uncached(void *p, vint v, int bytes) { vi_store_low(p, v, bytes); }
PN_INLINE void v_fence(void) {}
enum { PN_HAS_UNCACHED_STORES = false };
enum { PN_FOLLOWS_STREAMS = true }; // the hardware prefetches four runs of reads at once

// The first `bytes` of at most `most`, a constant, and then zeros. Memory past them is not touched.
// simd.h does without these two on an instruction set that leaves the macro undefined.
#define PN_HAS_PARTIAL_VECTORS
PN_LOOP_WORD vint vi_load_bytes(const void *p, int bytes, int most) {
    vint v = {.u8 = {0}};
    memcpy(&v, p, pn_min(bytes, most));
    return v;
}
PN_LOOP_WORD void vi_store_bytes(void *p, vint v, int bytes, int most) {
    memcpy(p, &v, pn_min(bytes, most));
}
// The first `count` 32-bit words, then zeros. Only where PN_HAS_MASKED_LOAD.
PN_INLINE vint vi_load_words(const void *p, int count) {
    return vi_load_bytes(p, 4 * count, PN_VECTOR_BYTES);
}
// 16 aligned bytes into each piece, by loads that the compiler may not hoist or share. Only where
// PN_HAS_LOAD_AFRESH.
PN_INLINE vint vi_load_afresh(const void *p) {
    vint low = vi_load_low(p, 16);
    EACH_PIECE(vint, low.piece[0]);
}

// Every second, third or fourth element of up to 32 bits, out of `step` vectors. Not on AVX-512.
PN_INLINE vint vi_load_every(const char *p, int step, int bits) {
    vint v;
    for (int at = 0; at < PN_VECTOR_BYTES; at += bits / 8)
        memcpy(v.u8 + at, p + at * step, bits / 8);
    return v;
}

// Three vectors of interleaved channels of 8 or 16 bits, as a vector of each channel. Kernels use
// it only where PN_HAS_STRUCTURE_LOADS is defined.
PN_INLINE void vi_load_triples(vint channels[3], const void *p, int bits) {
    for (int c = 0; c < 3; c++)
        channels[c] = vi_load_every((const char *)p + c * bits / 8, 3, bits);
}

// As many bytes as there are 32-bit lanes, `step` apart, one in each lane. `step` is 3 or 4, and
// need not be a constant. Memory past the last of them is not touched.
PN_LOOP_WORD vint vi_load_spaced_bytes(const char *p, int step) {
    EACH_LANE(32, (uint8_t)p[i * step]);
}

// ---- Integers ----

PN_INLINE vint vi_set(uint64_t value, int bits) {
    uint64_t ones = ~0ull >> (64 - bits), repeated = ~0ull / ones * (value & ones);
    EACH_PIECE(vint, ((PIECE_OF(uint64_t)){repeated, repeated}));
}
// Not on AVX-512.
PN_INLINE vint vi_from_words(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    return (vint){.piece = {{a, b}, {c, d}}};
}
PN_INLINE uint64_t vi_first_word(vint v) { return v.piece[0][0]; }
PN_INLINE bool vi_any(vint v) {
    for (int i = 1; i < PIECE_COUNT; i++) v.piece[0] |= v.piece[i];
    return v.piece[0][0] | v.piece[0][1];
}

PN_INLINE vint vi_and(vint a, vint b) { EACH_PIECE(vint, a.piece[i] & b.piece[i]); }
PN_INLINE vint vi_and_not(vint a, vint b) { EACH_PIECE(vint, a.piece[i] & ~b.piece[i]); }
PN_INLINE vint vi_or(vint a, vint b) { EACH_PIECE(vint, a.piece[i] | b.piece[i]); }
PN_INLINE vint vi_xor(vint a, vint b) { EACH_PIECE(vint, a.piece[i] ^ b.piece[i]); }
PN_INLINE vint vi_select(vint mask, vint a, vint b) {
    EACH_PIECE(vint, (a.piece[i] & mask.piece[i]) | (b.piece[i] & ~mask.piece[i]));
}

PN_INLINE vint vi_add(vint a, vint b, int bits) { BY_WIDTH(uint, a, +, b); }
PN_INLINE vint vi_sub(vint a, vint b, int bits) { BY_WIDTH(uint, a, -, b); }
PN_INLINE vint vi_equal(vint a, vint b, int bits) { BY_WIDTH(uint, a, ==, b); }
// Signed.
PN_INLINE vint vi_greater(vint a, vint b, int bits) { BY_WIDTH(int, a, >, b); }
PN_INLINE vint unsigned_greater(vint a, vint b, int bits) { BY_WIDTH(uint, a, >, b); }
// The lesser or the greater. Lanes of 64 bits are signed.
PN_INLINE vint vi_extreme(vint a, vint b, int bits, bool is_signed, bool greatest) {
    vint is_greater = is_signed ? vi_greater(a, b, bits) : unsigned_greater(a, b, bits);
    return greatest ? vi_select(is_greater, a, b) : vi_select(is_greater, b, a);
}
// Logical shifts of 32- or 64-bit lanes.
PN_INLINE vint vi_shift_left(vint v, int shift, int bits) {
    if (bits == 32) EACH_PIECE(vint, AS(uint32_t, v) << shift);
    EACH_PIECE(vint, v.piece[i] << shift);
}
PN_INLINE vint vi_shift_right(vint v, int shift, int bits) {
    if (bits == 32) EACH_PIECE(vint, AS(uint32_t, v) >> shift);
    EACH_PIECE(vint, v.piece[i] >> shift);
}

// Brings bytes [bytes, 2 * bytes) to the front, for a power of two; if that is less than 16, then
// within each 16 bytes. The rest is unspecified.
PN_LOOP_WORD vint vi_slide_down(vint v, int bytes) {
    memmove(v.u8, v.u8 + bytes, PN_VECTOR_BYTES - bytes);
    return v;
}

// The first half of the lanes, at twice the width.
PN_INLINE vint doubled(vint v, int bits, bool is_signed) {
    if (is_signed) {
        EACH_WIDENED(int, i);
    }
    EACH_WIDENED(uint, i);
}
// The first lanes, made `to` bits wide.
PN_INLINE vint vi_extend(vint v, int bits, int to, bool is_signed) {
    if (bits <= 8 && to > 8) v = doubled(v, 8, is_signed);
    if (bits <= 16 && to > 16) v = doubled(v, 16, is_signed);
    return bits <= 32 && to > 32 ? doubled(v, 32, is_signed) : v;
}
// The upper 16 bits of each 32-bit lane, in the first half of a vector.
PN_LOOP_WORD vint vi_upper_halves(vint v) {
    for (int i = 0; i < PN_VECTOR_BYTES / 4; i++) v.u16[i] = v.u16[2 * i + 1];
    return v;
}
// The reverse, with zeros in the lower halves.
PN_INLINE vint vi_into_upper_halves(vint v) { return vi_shift_left(doubled(v, 16, false), 16, 32); }

// ---- Widening, lane by lane ----
// Unsigned lanes doubled in width fill two vectors, `part` 0 and 1. Part 0 takes the first half
// of each 16 bytes, which is what the instruction sets do fastest; vi_join restores the order.

// Of lanes of 8, 16 or 32 bits. NEON has it only within the two words below.
PN_INLINE vint vi_widen(vint v, int part, int bits) { EACH_WIDENED(uint, 2 * i + part); }
PN_INLINE vint vi_add_widened(vint sum, vint v, int part, int bits) {
    return vi_add(sum, vi_widen(v, part, bits), 2 * bits);
}
// Of lanes of 8 or 16 bits.
PN_INLINE vint vi_widened_square(vint v, int part, int bits) {
    vint wide = vi_widen(v, part, bits);
    if (bits == 8) EACH_PIECE(vint, AS(uint16_t, wide) * AS(uint16_t, wide));
    EACH_PIECE(vint, AS(uint32_t, wide) * AS(uint32_t, wide));
}
// The first (`half` 0) or last halves of a and of b, taking turns by 16 bytes.
PN_INLINE vint vi_join(vint a, vint b, int half) {
    EACH_PIECE(vint, (i % 2 ? b : a).piece[(half * PIECE_COUNT + i) / 2]);
}

// ---- Widening two rows of bytes at once ----

// The bytes of a and of b that vi_widen's `part` takes, alternating.
PN_INLINE vint vi_zip_u8(vint a, vint b, int part) {
    return vi_or(vi_widen(a, part, 8), vi_shift_left(vi_widen(b, part, 8), 8, 64));
}
// Each pair of bytes goes into its 16-bit lane.
PN_INLINE vint vi_add_pairs_u8(vint sum, vint v) {
    EACH_PIECE(vint, AS(uint16_t, sum) + (AS(uint16_t, v) & 255) + (AS(uint16_t, v) >> 8));
}
PN_INLINE vint add_pairs_u16(vint sum, vint v) {
    EACH_PIECE(vint, AS(uint32_t, sum) + (AS(uint32_t, v) & 0xffff) + (AS(uint32_t, v) >> 16));
}
// The squares of the pairs that vi_widen's `part` takes go into 32-bit lanes.
PN_INLINE vint vi_add_squared_pairs_u8(vint sum, vint v, int part) {
    return add_pairs_u16(sum, vi_widened_square(v, part, 8));
}

// The same for lanes of 16 bits. Kernels use them only where PN_HAS_PAIRS_OF_SHORTS is defined.
PN_INLINE vint vi_zip_u16(vint a, vint b, int part) {
    return vi_or(vi_widen(a, part, 16), vi_shift_left(vi_widen(b, part, 16), 16, 32));
}
PN_INLINE vint vi_add_pairs_u16(vint sum, vint v) { return add_pairs_u16(sum, v); }
PN_INLINE vint vi_add_squared_pairs_u16(vint sum, vint v, int part) {
    vint squares = vi_widened_square(v, part, 16);
    EACH_PIECE(vint, AS(uint64_t, sum) + (AS(uint64_t, squares) & 0xffffffff) +
                         (AS(uint64_t, squares) >> 32));
}

// ---- Widening into a total ----
// Only the sum over the result's lanes is specified; a lane takes at most 8 inputs a call. Of
// AVX-512's two variants, only that with dot products has these and vi_add_squared_pairs_u8.

// Into 32-bit lanes.
PN_INLINE vint vi_total_u8(vint sum, vint v) {
    return add_pairs_u16(sum, vi_add_pairs_u8(vi_set(0, 16), v));
}
// Of v * (v - PN_SQUARES_BIAS), which the caller corrects with the sum.
enum { PN_SQUARES_BIAS = 0 };
PN_INLINE vint vi_total_squares_u8(vint sum, vint v) {
    return vi_add_squared_pairs_u8(vi_add_squared_pairs_u8(sum, v, 0), v, 1);
}
PN_INLINE vint vi_total_i16(vint sum, vint v) {
    EACH_PIECE(vint, AS(uint32_t, sum) +
                         (PIECE_OF(uint32_t))(((PIECE_OF(int32_t))(AS(uint32_t, v) << 16) >> 16) +
                                              (AS(int32_t, v) >> 16)));
}
// Into 64-bit lanes.
PN_INLINE uint32_t square_of(int16_t value) { return (uint32_t)(value * value); }
PN_LOOP_WORD vint vi_total_squares_i16(vint sum, vint v) {
    EACH_LANE(64, sum.u64[i] + square_of(v.u16[4 * i]) + square_of(v.u16[4 * i + 1]) +
                      square_of(v.u16[4 * i + 2]) + square_of(v.u16[4 * i + 3]));
}

// ---- Floats ----
// fma(a, b, c) is a * b + c. Processors that run this file often cannot fuse it, so float32 goes
// through float64 and float64 rounds twice: algorithms must tolerate that.
// min and max give NaN if b is NaN; a must not be, and the sign of a zero result is unspecified.
// minimum is IEEE 754's: NaN if either is, and -0 below +0. If PN_MIN_IS_MINIMUM, so are min and
// max.
enum { PN_MIN_IS_MINIMUM = false };

#define REAL_WORDS(V, T, bits)                                                                     \
    PN_INLINE V V##_from_bits(vint v) { EACH_PIECE(V, v.piece[i]); }                               \
    PN_INLINE vint V##_bits(V v) { EACH_PIECE(vint, v.piece[i]); }                                 \
    PN_INLINE V V##_set(T value) { EACH_PIECE(V, value - (PIECE_OF(T)){0}); }                      \
    PN_INLINE V V##_add(V a, V b) { EACH_PIECE(V, a.piece[i] + b.piece[i]); }                      \
    PN_INLINE V V##_sub(V a, V b) { EACH_PIECE(V, a.piece[i] - b.piece[i]); }                      \
    PN_INLINE V V##_mul(V a, V b) { EACH_PIECE(V, a.piece[i] * b.piece[i]); }                      \
    PN_INLINE V V##_div(V a, V b) { EACH_PIECE(V, a.piece[i] / b.piece[i]); }                      \
    PN_INLINE V V##_neg(V v) { EACH_PIECE(V, -v.piece[i]); }                                       \
    PN_INLINE V V##_abs(V v) { EACH_PIECE(V, AS(uint##bits##_t, v) << 1 >> 1); }                   \
    PN_INLINE vint V##_less(V a, V b) { EACH_PIECE(vint, a.piece[i] < b.piece[i]); }               \
    PN_INLINE vint V##_less_equal(V a, V b) { EACH_PIECE(vint, a.piece[i] <= b.piece[i]); }        \
    PN_INLINE vint V##_equal(V a, V b) { EACH_PIECE(vint, a.piece[i] == b.piece[i]); }             \
    PN_INLINE vint V##_unordered(V a, V b) {                                                       \
        EACH_PIECE(vint, (a.piece[i] != a.piece[i]) | (b.piece[i] != b.piece[i]));                 \
    }                                                                                              \
    PN_INLINE V V##_min(V a, V b) {                                                                \
        return V##_from_bits(vi_select(V##_less(a, b), V##_bits(a), V##_bits(b)));                 \
    }                                                                                              \
    PN_INLINE V V##_max(V a, V b) {                                                                \
        return V##_from_bits(vi_select(V##_less(b, a), V##_bits(a), V##_bits(b)));                 \
    }                                                                                              \
    PN_INLINE V V##_minimum(V a, V b) {                                                            \
        return V##_from_bits(vi_or(V##_bits(V##_min(a, b)), V##_bits(V##_min(b, a))));             \
    }

REAL_WORDS(vf32, float, 32)
REAL_WORDS(vf64, double, 64)

#define IN_DOUBLE(v) __builtin_convertvector(v.piece[i], double __attribute__((vector_size(32))))
PN_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    EACH_PIECE(
        vf32, __builtin_convertvector(IN_DOUBLE(a) * IN_DOUBLE(b) + IN_DOUBLE(c), PIECE_OF(float)));
}
// A product may overflow although the sum does not. The C library's slow fma knows which.
PN_LOOP_WORD vf64 vf64_fma(vf64 a, vf64 b, vf64 c) {
    EACH_REAL(vf64, isinf(a.lane[i] * b.lane[i]) ? fma(a.lane[i], b.lane[i], c.lane[i])
                                                 : a.lane[i] * b.lane[i] + c.lane[i]);
}

// In each 16 bytes, the sums of a's neighbouring lanes, and then those of b's. Not on AVX-512.
PN_LOOP_WORD vf32 vf32_add_pairs(vf32 a, vf32 b) {
    EACH_REAL(vf32, (i & 2 ? b : a).lane[i / 4 * 4 + i % 2 * 2] +
                        (i & 2 ? b : a).lane[i / 4 * 4 + i % 2 * 2 + 1]);
}
PN_LOOP_WORD vf64 vf64_add_pairs(vf64 a, vf64 b) {
    EACH_REAL(vf64, (i & 1 ? b : a).lane[i & -2] + (i & 1 ? b : a).lane[i | 1]);
}

// ---- Conversions: the narrower side fills the first lanes; rounding is to nearest even ----

PN_INLINE vf32 vf32_from_i32(vint v) {
    EACH_PIECE(vf32, __builtin_convertvector(AS(int32_t, v), PIECE_OF(float)));
}
PN_INLINE vf64 vf64_from_i32(vint v) { EACH_PIECE(vf64, WIDENED(v, i, int32_t, double)); }
PN_INLINE vf64 vf64_from_f32(vf32 v, int half) {
    EACH_PIECE(vf64, WIDENED(vf32_bits(v), half * PIECE_COUNT + i, float, double));
}
// Zeros follow.
PN_LOOP_WORD vf32 vf32_from_f64(vf64 v) {
    vf32 narrow = vf32_set(0);
    for (int i = 0; i < PN_VECTOR_BYTES / 8; i++) narrow.lane[i] = (float)v.lane[i];
    return narrow;
}

PN_INLINE float float_of_half(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? fraction * 0x1p-24f
                                 : (1024 + fraction) * 0x1p-25f * (1 << exponent);
    return half >> 15 ? -size : size;
}

PN_INLINE uint16_t half_of_float(float value) {
    int sign = signbit(value) ? 0x8000 : 0, exponent;
    float size = fabsf(value);
    if (!(size < 65520)) return (uint16_t)(sign | (isnan(size) ? 0x7e00 : 0x7c00));
    frexpf(fmaxf(size, 0x1p-14f), &exponent);
    // The leading bit, and a carry out of the fraction, each add one to the exponent field.
    return (uint16_t)(sign | (((exponent + 13) << 10) + (int)rintf(ldexpf(size, 11 - exponent))));
}

PN_LOOP_WORD vf32 vf32_from_f16(vint v) { EACH_REAL(vf32, float_of_half(v.u16[i])); }
PN_LOOP_WORD vint vf32_to_f16(vf32 v) {
    EACH_LANE(16, i < PN_VECTOR_BYTES / 4 ? half_of_float(v.lane[i]) : 0);
}

// ---- Searching and rearranging ----

// One bit per lane of a mask, the first lane lowest.
PN_LOOP_WORD uint64_t vi_mask_bits(vint mask, int bits) {
    uint64_t packed = 0;
    for (int at = 0, i = 0; at < PN_VECTOR_BYTES; at += bits / 8, i++)
        packed |= (mask.u8[at] & 1ull) << i;
    return packed;
}

// The greater of the two, or `top` where v is NaN.
PN_INLINE vf32 vf32_raise(vf32 top, vf32 v) {
    return vf32_from_bits(vi_select(vf32_less(top, v), vf32_bits(v), vf32_bits(top)));
}
PN_INLINE vf64 vf64_raise(vf64 top, vf64 v) {
    return vf64_from_bits(vi_select(vf64_less(top, v), vf64_bits(v), vf64_bits(top)));
}

PN_INLINE float vf32_first(vf32 v) { return v.lane[0]; }
PN_INLINE double vf64_first(vf64 v) { return v.lane[0]; }

// Stores four vectors of 32- or 64-bit lanes side by side: lane i of each goes to p + i * pitch.
PN_INLINE void vi_store_columns(char *p, int64_t pitch, vint a, vint b, vint c, vint d, int bits) {
    const vint columns[] = {a, b, c, d};
    int size = bits / 8;
    for (int i = 0; i < PN_VECTOR_BYTES / size; i++)
        for (int j = 0; j < 4; j++)
            memcpy(p + i * pitch + j * size, columns[j].u8 + i * size, (size_t)size);
}

// Reverses the bytes within each lane of 16, 32 or 64 bits.
PN_LOOP_WORD vint vi_swap_bytes(vint v, int bits) { EACH_LANE(8, v.u8[i ^ (bits / 8 - 1)]); }

#undef AS
#undef EACH_WIDENED
#undef IN_DOUBLE
#undef WIDENED
