// The vocabulary on Armv8.0 NEON. scalar.h defines each word. A vector is two registers, which
// gives AVX2's lanes, and so its bits, and lets an in-order core overlap the halves.
#pragma once

#include <arm_neon.h>
#include <string.h>

#define PN_NEON
#define PN_VECTOR_BYTES 32

typedef struct {
    float32x4_t lo, hi;
} vf32;
typedef struct {
    float64x2_t lo, hi;
} vf64;
typedef struct {
    uint8x16_t lo, hi;
} vint;

// A cast between vector types keeps the bits and costs nothing.
#define PAIR(lo, hi) ((vint){(uint8x16_t)(lo), (uint8x16_t)(hi)})
#define ON_ONE(op, T, v) PAIR(op((T)v.lo), op((T)v.hi))
#define ON_TWO(op, T, a, b) PAIR(op((T)a.lo, (T)b.lo), op((T)a.hi, (T)b.hi))
// `sign` is s or u, and `kind` int or uint to match.
#define BY_WIDTH(op, sign, kind, a, b)                                                             \
    (bits == 8    ? ON_TWO(op##_##sign##8, kind##8x16_t, a, b)                                     \
     : bits == 16 ? ON_TWO(op##_##sign##16, kind##16x8_t, a, b)                                    \
     : bits == 32 ? ON_TWO(op##_##sign##32, kind##32x4_t, a, b)                                    \
                  : ON_TWO(op##_##sign##64, kind##64x2_t, a, b))

// ---- Memory ----

PN_INLINE vint vi_load_low(const void *p, int bytes) {
    uint8x16_t zero = vdupq_n_u8(0);
    if (bytes == 32) return PAIR(vld1q_u8(p), vld1q_u8((const uint8_t *)p + 16));
    if (bytes == 16) return PAIR(vld1q_u8(p), zero);
    if (bytes == 8) return PAIR(vcombine_u8(vld1_u8(p), vdup_n_u8(0)), zero);
    uint32_t word;
    memcpy(&word, p, 4);
    return PAIR(vdupq_n_u32(word), zero);
}

PN_INLINE void vi_store_low(void *p, vint v, int bytes) {
    if (bytes == 32) vst1q_u8((uint8_t *)p + 16, v.hi);
    if (bytes >= 16) {
        vst1q_u8(p, v.lo);
    } else {
        uint64_t word = vgetq_lane_u64((uint64x2_t)v.lo, 0);
        memcpy(p, &word, bytes);
    }
}

#define PN_HAS_LOAD_AFRESH
PN_INLINE vint vi_load_afresh(const void *p) {
    typedef const volatile uint8x16_t __attribute__((may_alias)) source;
    uint8x16_t lo = *(source *)p, hi = *(source *)p;
    return PAIR(lo, hi);
}

// Arm cores stop allocating cache lines by themselves when they see a long run of stores.
PN_INLINE void vi_store_uncached(void *p, vint v, int bytes) { vi_store_low(p, v, bytes); }
PN_INLINE void v_fence(void) {}
enum { PN_HAS_UNCACHED_STORES = false, PN_FOLLOWS_STREAMS = false };

PN_INLINE uint8x16_t first_of_structures(const void *p, int step, int bits) {
#define LOAD(type)                                                                                 \
    (uint8x16_t)(step == 2   ? vld2q_##type(p).val[0]                                              \
                 : step == 3 ? vld3q_##type(p).val[0]                                              \
                             : vld4q_##type(p).val[0])
    return bits == 8 ? LOAD(u8) : bits == 16 ? LOAD(u16) : LOAD(u32);
#undef LOAD
}
PN_INLINE vint vi_load_every(const char *p, int step, int bits) {
    return PAIR(first_of_structures(p, step, bits), first_of_structures(p + 16 * step, step, bits));
}

#define PN_HAS_STRUCTURE_LOADS
PN_INLINE void vi_load_triples(vint channels[3], const void *p, int bits) {
#define LOAD(T, type)                                                                              \
    T lo = vld3q_##type(p), hi = vld3q_##type((const void *)((const char *)p + 48));               \
    for (int c = 0; c < 3; c++) channels[c] = PAIR(lo.val[c], hi.val[c])
    if (bits == 8) {
        LOAD(uint8x16x3_t, u8);
    } else {
        LOAD(uint16x8x3_t, u16);
    }
#undef LOAD
}

PN_INLINE vint vi_load_spaced_bytes(const char *p, int step) {
    uint32_t second = 7 * step - 15; // where the 16 bytes start that end with the last
    uint32x4_t source = (uint32x4_t){0, 1, 2, 3} * (uint32_t)step | ~0xffu; // the top bits give 0
    return PAIR(vqtbl1q_u8(vld1q_u8((const uint8_t *)p), (uint8x16_t)source),
                vqtbl1q_u8(vld1q_u8((const uint8_t *)p + second),
                           (uint8x16_t)(source + (4 * step - second))));
}

// ---- Integers ----

PN_INLINE vint vi_set(uint64_t value, int bits) {
    uint8x16_t v = bits == 8    ? vdupq_n_u8((uint8_t)value)
                   : bits == 16 ? (uint8x16_t)vdupq_n_u16((uint16_t)value)
                   : bits == 32 ? (uint8x16_t)vdupq_n_u32((uint32_t)value)
                                : (uint8x16_t)vdupq_n_u64(value);
    return PAIR(v, v);
}
PN_INLINE vint vi_from_words(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    return PAIR(vcombine_u64(vcreate_u64(a), vcreate_u64(b)),
                vcombine_u64(vcreate_u64(c), vcreate_u64(d)));
}
PN_INLINE uint64_t vi_first_word(vint v) { return vgetq_lane_u64((uint64x2_t)v.lo, 0); }
PN_INLINE bool vi_any(vint v) {
    uint32x4_t both = (uint32x4_t)vorrq_u8(v.lo, v.hi);
    return vgetq_lane_u64((uint64x2_t)vpmaxq_u32(both, both), 0) != 0;
}

PN_INLINE vint vi_and(vint a, vint b) { return ON_TWO(vandq_u8, uint8x16_t, a, b); }
PN_INLINE vint vi_and_not(vint a, vint b) { return ON_TWO(vbicq_u8, uint8x16_t, a, b); }
PN_INLINE vint vi_or(vint a, vint b) { return ON_TWO(vorrq_u8, uint8x16_t, a, b); }
PN_INLINE vint vi_xor(vint a, vint b) { return ON_TWO(veorq_u8, uint8x16_t, a, b); }
PN_INLINE vint vi_select(vint mask, vint a, vint b) {
    return PAIR(vbslq_u8(mask.lo, a.lo, b.lo), vbslq_u8(mask.hi, a.hi, b.hi));
}

// Unsigned, because GCC assumes that signed lanes do not overflow, and these must wrap.
PN_INLINE vint vi_add(vint a, vint b, int bits) { return BY_WIDTH(vaddq, u, uint, a, b); }
PN_INLINE vint vi_sub(vint a, vint b, int bits) { return BY_WIDTH(vsubq, u, uint, a, b); }
PN_INLINE vint vi_equal(vint a, vint b, int bits) { return BY_WIDTH(vceqq, u, uint, a, b); }
PN_INLINE vint vi_greater(vint a, vint b, int bits) { return BY_WIDTH(vcgtq, s, int, a, b); }
PN_INLINE vint vi_extreme(vint a, vint b, int bits, bool is_signed, bool greatest) {
#define OF(type, T) (greatest ? ON_TWO(vmaxq_##type, T, a, b) : ON_TWO(vminq_##type, T, a, b))
    if (bits == 8) return is_signed ? OF(s8, int8x16_t) : OF(u8, uint8x16_t);
    if (bits == 16) return is_signed ? OF(s16, int16x8_t) : OF(u16, uint16x8_t);
    if (bits == 32) return is_signed ? OF(s32, int32x4_t) : OF(u32, uint32x4_t);
    return vi_select(vi_greater(a, b, 64), greatest ? a : b, greatest ? b : a);
#undef OF
}
PN_INLINE vint vi_shift_left(vint v, int shift, int bits) {
    return bits == 32 ? PAIR((uint32x4_t)v.lo << shift, (uint32x4_t)v.hi << shift)
                      : PAIR((uint64x2_t)v.lo << shift, (uint64x2_t)v.hi << shift);
}
PN_INLINE vint vi_shift_right(vint v, int shift, int bits) {
    return bits == 32 ? PAIR((uint32x4_t)v.lo >> shift, (uint32x4_t)v.hi >> shift)
                      : PAIR((uint64x2_t)v.lo >> shift, (uint64x2_t)v.hi >> shift);
}

PN_INLINE vint vi_slide_down(vint v, int bytes) {
    return bytes == 16  ? PAIR(v.hi, v.lo)
           : bytes == 8 ? PAIR(vextq_u8(v.lo, v.lo, 8), vextq_u8(v.hi, v.hi, 8))
                        : vi_shift_right(v, 8 * bytes, 64);
}

// The first 16 bytes at twice the width.
PN_INLINE vint doubled(vint v, int bits, bool is_signed) {
#define DOUBLE(type, T) PAIR(vmovl_##type(vget_low_##type((T)v.lo)), vmovl_high_##type((T)v.lo))
    if (bits == 8) return is_signed ? DOUBLE(s8, int8x16_t) : DOUBLE(u8, uint8x16_t);
    if (bits == 16) return is_signed ? DOUBLE(s16, int16x8_t) : DOUBLE(u16, uint16x8_t);
    return is_signed ? DOUBLE(s32, int32x4_t) : DOUBLE(u32, uint32x4_t);
#undef DOUBLE
}
PN_INLINE vint vi_extend(vint v, int bits, int to, bool is_signed) {
    if (bits <= 8 && to > 8) v = doubled(v, 8, is_signed);
    if (bits <= 16 && to > 16) v = doubled(v, 16, is_signed);
    return bits <= 32 && to > 32 ? doubled(v, 32, is_signed) : v;
}

PN_INLINE vint vi_upper_halves(vint v) {
    return PAIR(vuzp2q_u16((uint16x8_t)v.lo, (uint16x8_t)v.hi), v.hi);
}
PN_INLINE vint vi_into_upper_halves(vint v) {
    uint16x8_t zero = vdupq_n_u16(0), halves = (uint16x8_t)v.lo;
    return PAIR(vzip1q_u16(zero, halves), vzip2q_u16(zero, halves));
}

// ---- Widening ----

PN_INLINE uint8x16_t add_widened(uint8x16_t sum, uint8x16_t v, int part, int bits) {
#define ADD(type, T, Wide)                                                                         \
    (uint8x16_t)(part == 0 ? vaddw_##type((Wide)sum, vget_low_##type((T)v))                        \
                           : vaddw_high_##type((Wide)sum, (T)v))
    return bits == 8    ? ADD(u8, uint8x16_t, uint16x8_t)
           : bits == 16 ? ADD(u16, uint16x8_t, uint32x4_t)
                        : ADD(u32, uint32x4_t, uint64x2_t);
#undef ADD
}
PN_INLINE vint vi_add_widened(vint sum, vint v, int part, int bits) {
    return PAIR(add_widened(sum.lo, v.lo, part, bits), add_widened(sum.hi, v.hi, part, bits));
}

PN_INLINE uint8x16_t widened_square(uint8x16_t v, int part, int bits) {
#define SQUARE(type, T)                                                                            \
    (uint8x16_t)(part == 0 ? vmull_##type(vget_low_##type((T)v), vget_low_##type((T)v))            \
                           : vmull_high_##type((T)v, (T)v))
    return bits == 8 ? SQUARE(u8, uint8x16_t) : SQUARE(u16, uint16x8_t);
#undef SQUARE
}
PN_INLINE vint vi_widened_square(vint v, int part, int bits) {
    return PAIR(widened_square(v.lo, part, bits), widened_square(v.hi, part, bits));
}
PN_INLINE vint vi_join(vint a, vint b, int half) {
    return half == 0 ? PAIR(a.lo, b.lo) : PAIR(a.hi, b.hi);
}

PN_INLINE vint add_pairs_u16(vint sum, vint v) {
    return PAIR(vpadalq_u16((uint32x4_t)sum.lo, (uint16x8_t)v.lo),
                vpadalq_u16((uint32x4_t)sum.hi, (uint16x8_t)v.hi));
}
PN_INLINE vint vi_zip_u8(vint a, vint b, int part) {
    return part == 0 ? ON_TWO(vzip1q_u8, uint8x16_t, a, b) : ON_TWO(vzip2q_u8, uint8x16_t, a, b);
}
PN_INLINE vint vi_add_pairs_u8(vint sum, vint v) {
    return PAIR(vpadalq_u8((uint16x8_t)sum.lo, v.lo), vpadalq_u8((uint16x8_t)sum.hi, v.hi));
}
PN_INLINE vint vi_add_squared_pairs_u8(vint sum, vint v, int part) {
    return add_pairs_u16(sum, vi_widened_square(v, part, 8));
}

#define PN_HAS_PAIRS_OF_SHORTS
PN_INLINE vint vi_zip_u16(vint a, vint b, int part) {
    return part == 0 ? ON_TWO(vzip1q_u16, uint16x8_t, a, b) : ON_TWO(vzip2q_u16, uint16x8_t, a, b);
}
PN_INLINE vint vi_add_pairs_u16(vint sum, vint v) { return add_pairs_u16(sum, v); }
PN_INLINE vint vi_add_squared_pairs_u16(vint sum, vint v, int part) {
    vint squares = vi_widened_square(v, part, 16);
    return PAIR(vpadalq_u32((uint64x2_t)sum.lo, (uint32x4_t)squares.lo),
                vpadalq_u32((uint64x2_t)sum.hi, (uint32x4_t)squares.hi));
}

enum { PN_SQUARES_BIAS = 0 };
#ifdef __ARM_FEATURE_DOTPROD
PN_INLINE vint add_dots(vint sum, vint a, vint b) {
    return PAIR(vdotq_u32((uint32x4_t)sum.lo, a.lo, b.lo),
                vdotq_u32((uint32x4_t)sum.hi, a.hi, b.hi));
}
PN_INLINE vint vi_total_u8(vint sum, vint v) { return add_dots(sum, v, vi_set(1, 8)); }
PN_INLINE vint vi_total_squares_u8(vint sum, vint v) { return add_dots(sum, v, v); }
#else
PN_INLINE vint vi_total_u8(vint sum, vint v) {
    return PAIR(vpadalq_u16((uint32x4_t)sum.lo, vpadalq_u8(vpaddlq_u8(v.lo), v.hi)), sum.hi);
}
PN_INLINE vint vi_total_squares_u8(vint sum, vint v) {
    return add_pairs_u16(add_pairs_u16(sum, vi_widened_square(v, 0, 8)),
                         vi_widened_square(v, 1, 8));
}
#endif

PN_INLINE vint vi_total_i16(vint sum, vint v) {
    return PAIR(vpadalq_s16((int32x4_t)sum.lo, (int16x8_t)v.lo),
                vpadalq_s16((int32x4_t)sum.hi, (int16x8_t)v.hi));
}
PN_INLINE uint64x2_t add_squares_i16(uint64x2_t sum, int16x8_t v) {
    // Two squares are at most 2^31: right when read as unsigned.
    int32x4_t pairs = vmlal_high_s16(vmull_s16(vget_low_s16(v), vget_low_s16(v)), v, v);
    return vpadalq_u32(sum, (uint32x4_t)pairs);
}
PN_INLINE vint vi_total_squares_i16(vint sum, vint v) {
    return PAIR(add_squares_i16((uint64x2_t)sum.lo, (int16x8_t)v.lo),
                add_squares_i16((uint64x2_t)sum.hi, (int16x8_t)v.hi));
}

// ---- Floats ----

enum { PN_MIN_IS_MINIMUM = true };

#define UNARY(V, name, op)                                                                         \
    PN_INLINE V V##_##name(V v) { return (V){op(v.lo), op(v.hi)}; }
#define BINARY(V, name, op)                                                                        \
    PN_INLINE V V##_##name(V a, V b) { return (V){op(a.lo, b.lo), op(a.hi, b.hi)}; }
#define COMPARISON(V, name, op)                                                                    \
    PN_INLINE vint V##_##name(V a, V b) { return PAIR(op(a.lo, b.lo), op(a.hi, b.hi)); }
#define REAL_WORDS(V, T, Half, f)                                                                  \
    PN_INLINE V V##_set(T value) { return (V){vdupq_n_##f(value), vdupq_n_##f(value)}; }           \
    PN_INLINE V V##_from_bits(vint v) { return (V){(Half)v.lo, (Half)v.hi}; }                      \
    PN_INLINE vint V##_bits(V v) { return PAIR(v.lo, v.hi); }                                      \
    PN_INLINE V V##_fma(V a, V b, V c) {                                                           \
        return (V){vfmaq_##f(c.lo, a.lo, b.lo), vfmaq_##f(c.hi, a.hi, b.hi)};                      \
    }                                                                                              \
    UNARY(V, neg, vnegq_##f)                                                                       \
    UNARY(V, abs, vabsq_##f)                                                                       \
    BINARY(V, add, vaddq_##f)                                                                      \
    BINARY(V, add_pairs, vpaddq_##f)                                                               \
    BINARY(V, sub, vsubq_##f)                                                                      \
    BINARY(V, mul, vmulq_##f)                                                                      \
    BINARY(V, div, vdivq_##f)                                                                      \
    BINARY(V, min, vminq_##f)                                                                      \
    BINARY(V, max, vmaxq_##f)                                                                      \
    BINARY(V, minimum, vminq_##f)                                                                  \
    COMPARISON(V, less, vcltq_##f)                                                                 \
    COMPARISON(V, less_equal, vcleq_##f)                                                           \
    COMPARISON(V, equal, vceqq_##f)                                                                \
    PN_INLINE vint V##_unordered(V a, V b) {                                                       \
        return vi_and_not(vi_set(~0u, 32), vi_and(V##_equal(a, a), V##_equal(b, b)));              \
    }

REAL_WORDS(vf32, float, float32x4_t, f32)
REAL_WORDS(vf64, double, float64x2_t, f64)

// ---- Conversions ----

PN_INLINE vf32 vf32_from_i32(vint v) { return vf32_from_bits(ON_ONE(vcvtq_f32_s32, int32x4_t, v)); }
PN_INLINE vf64 vf64_from_i32(vint v) {
    vint wide = doubled(v, 32, true);
    return vf64_from_bits(ON_ONE(vcvtq_f64_s64, int64x2_t, wide));
}
PN_INLINE vf64 vf64_from_f32(vf32 v, int half) {
    float32x4_t four = half == 0 ? v.lo : v.hi;
    return (vf64){vcvt_f64_f32(vget_low_f32(four)), vcvt_high_f64_f32(four)};
}
PN_INLINE vf32 vf32_from_f64(vf64 v) {
    return (vf32){vcvt_high_f32_f64(vcvt_f32_f64(v.lo), v.hi), vdupq_n_f32(0)};
}
PN_INLINE vf32 vf32_from_f16(vint v) {
    float16x8_t halves = (float16x8_t)v.lo;
    return (vf32){vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}
PN_INLINE vint vf32_to_f16(vf32 v) {
    return PAIR(vcvt_high_f16_f32(vcvt_f16_f32(v.lo), v.hi), vdupq_n_u8(0));
}

// ---- Searching and rearranging ----

// Narrows every lane to a byte, gives each byte its bit, and adds up each eight.
PN_INLINE uint32_t vi_mask_bits(vint mask, int bits) {
    uint8x16_t weights = (uint8x16_t)vdupq_n_u64(0x8040201008040201), bytes;
    if (bits == 8) {
        bytes = vpaddq_u8(vandq_u8(mask.lo, weights), vandq_u8(mask.hi, weights));
        bytes = vpaddq_u8(bytes, bytes);
        return vgetq_lane_u32((uint32x4_t)vpaddq_u8(bytes, bytes), 0);
    }
    bytes = vuzp1q_u8(mask.lo, mask.hi);
    for (int width = 16; width < bits; width *= 2) bytes = vuzp1q_u8(bytes, vdupq_n_u8(0));
    bytes = vandq_u8(bytes, weights);
    uint32_t low = vaddv_u8(vget_low_u8(bytes));
    return bits == 16 ? low | (uint32_t)vaddv_u8(vget_high_u8(bytes)) << 8 : low;
}

// Not FMAXNM, which a signalling NaN would get through.
PN_INLINE vf32 vf32_raise(vf32 top, vf32 v) {
    return vf32_from_bits(vi_select(vf32_less(top, v), vf32_bits(v), vf32_bits(top)));
}
PN_INLINE vf64 vf64_raise(vf64 top, vf64 v) {
    return vf64_from_bits(vi_select(vf64_less(top, v), vf64_bits(v), vf64_bits(top)));
}

PN_INLINE float vf32_first(vf32 v) { return vgetq_lane_f32(v.lo, 0); }
PN_INLINE double vf64_first(vf64 v) { return vgetq_lane_f64(v.lo, 0); }

PN_INLINE void store_half_columns(uint8_t *p, int64_t pitch, uint8x16_t a, uint8x16_t b,
                                  uint8x16_t c, uint8x16_t d, int bits) {
#define ZIP(part, lanes, T, x, y) (uint8x16_t) vzip##part##q_##lanes((T)x, (T)y)
    if (bits == 32) {
        uint8x16_t ac0 = ZIP(1, u32, uint32x4_t, a, c), ac1 = ZIP(2, u32, uint32x4_t, a, c);
        uint8x16_t bd0 = ZIP(1, u32, uint32x4_t, b, d), bd1 = ZIP(2, u32, uint32x4_t, b, d);
        vst1q_u8(p, ZIP(1, u32, uint32x4_t, ac0, bd0));
        vst1q_u8(p + pitch, ZIP(2, u32, uint32x4_t, ac0, bd0));
        vst1q_u8(p + 2 * pitch, ZIP(1, u32, uint32x4_t, ac1, bd1));
        vst1q_u8(p + 3 * pitch, ZIP(2, u32, uint32x4_t, ac1, bd1));
    } else {
        vi_store_low(p, PAIR(ZIP(1, u64, uint64x2_t, a, b), ZIP(1, u64, uint64x2_t, c, d)), 32);
        vi_store_low(p + pitch, PAIR(ZIP(2, u64, uint64x2_t, a, b), ZIP(2, u64, uint64x2_t, c, d)),
                     32);
    }
#undef ZIP
}

PN_INLINE void vi_store_columns(char *p, int64_t pitch, vint a, vint b, vint c, vint d, int bits) {
    store_half_columns((uint8_t *)p, pitch, a.lo, b.lo, c.lo, d.lo, bits);
    store_half_columns((uint8_t *)p + 128 / bits * pitch, pitch, a.hi, b.hi, c.hi, d.hi, bits);
}

PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    return bits == 16   ? (vint){vrev16q_u8(v.lo), vrev16q_u8(v.hi)}
           : bits == 32 ? (vint){vrev32q_u8(v.lo), vrev32q_u8(v.hi)}
                        : (vint){vrev64q_u8(v.lo), vrev64q_u8(v.hi)};
}
