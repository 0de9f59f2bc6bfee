// The vocabulary on AVX2, FMA and F16C. scalar.h defines each word.
#pragma once

#include <immintrin.h>
#include <string.h>

#define PN_AVX2
#define PN_VECTOR_BYTES 32

typedef __m256 vf32;
typedef __m256d vf64;
typedef __m256i vint;

#define LOW(v) _mm256_castsi256_si128(v)
#define HIGH(v) _mm256_extracti128_si256(v, 1)
#define BY_WIDTH(op, ...)                                                                          \
    (bits == 8    ? _mm256_##op##_epi8(__VA_ARGS__)                                                \
     : bits == 16 ? _mm256_##op##_epi16(__VA_ARGS__)                                               \
     : bits == 32 ? _mm256_##op##_epi32(__VA_ARGS__)                                               \
                  : _mm256_##op##_epi64(__VA_ARGS__))

// ---- Memory ----

PN_INLINE vint vi_load_low(const void *p, int bytes) {
    if (bytes == 32) return _mm256_loadu_si256((const __m256i_u *)p);
    if (bytes == 16) return _mm256_castsi128_si256(_mm_loadu_si128((const __m128i_u *)p));
    int64_t word = 0;
    memcpy(&word, p, bytes);
    return _mm256_castsi128_si256(_mm_cvtsi64_si128(word));
}

PN_INLINE void vi_store_low(void *p, vint v, int bytes) {
    if (bytes == 32) {
        _mm256_storeu_si256((__m256i_u *)p, v);
    } else if (bytes == 16) {
        _mm_storeu_si128((__m128i_u *)p, LOW(v));
    } else {
        int64_t word = _mm_cvtsi128_si64(LOW(v));
        memcpy(p, &word, bytes);
    }
}

PN_INLINE void vi_store_uncached(void *p, vint v, int bytes) {
    _mm_stream_si128((__m128i *)p, LOW(v));
    if (bytes == 32) _mm_stream_si128((__m128i *)p + 1, HIGH(v));
}
PN_INLINE void v_fence(void) { _mm_sfence(); }
enum { PN_HAS_UNCACHED_STORES = true, PN_FOLLOWS_STREAMS = true };

#define PN_HAS_MASKED_LOAD
PN_INLINE vint vi_load_words(const void *p, int count) {
    vint index = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_epi32(p, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), index));
}

PN_INLINE vint vi_load_every(const char *p, int step, int bits) {
#define SOURCE(i) (char)((i) / (bits / 8) * (bits / 8) * step + (i) % (bits / 8))
#define SOURCES(i) SOURCE(i), SOURCE(i + 1), SOURCE(i + 2), SOURCE(i + 3)
    vint source =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(SOURCES(0), SOURCES(4), SOURCES(8), SOURCES(12)));
#undef SOURCES
#undef SOURCE
    vint picked = _mm256_setzero_si256();
    for (int piece = 0; piece < step; piece++, p += 16) {
        vint bytes = _mm256_loadu2_m128i((const __m128i_u *)(p + 16 * step), (const __m128i_u *)p);
        // Sources outside this piece get their top bit set, and so select zero.
        vint index = _mm256_adds_epu8(_mm256_sub_epi8(source, _mm256_set1_epi8((char)(16 * piece))),
                                      _mm256_set1_epi8(0x70));
        picked = _mm256_or_si256(picked, _mm256_shuffle_epi8(bytes, index));
    }
    return picked;
}

PN_INLINE vint vi_load_spaced_bytes(const char *p, int step) {
    int second = 7 * step - 15; // where the 16 bytes start that end with the last
    vint bytes = _mm256_loadu2_m128i((const __m128i_u *)(p + second), (const __m128i_u *)p);
#define SOURCE(i) (~0xff | (i * step - (i < 4 ? 0 : second))) // the top bits select zeros
    return _mm256_shuffle_epi8(bytes,
                               _mm256_setr_epi32(SOURCE(0), SOURCE(1), SOURCE(2), SOURCE(3),
                                                 SOURCE(4), SOURCE(5), SOURCE(6), SOURCE(7)));
#undef SOURCE
}

// ---- Integers ----

PN_INLINE vint vi_set(uint64_t value, int bits) {
    return bits == 8    ? _mm256_set1_epi8((char)value)
           : bits == 16 ? _mm256_set1_epi16((short)value)
           : bits == 32 ? _mm256_set1_epi32((int)value)
                        : _mm256_set1_epi64x((long long)value);
}
PN_INLINE vint vi_from_words(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    return _mm256_setr_epi64x((long long)a, (long long)b, (long long)c, (long long)d);
}
PN_INLINE uint64_t vi_first_word(vint v) { return (uint64_t)_mm_cvtsi128_si64(LOW(v)); }
PN_INLINE bool vi_any(vint v) { return !_mm256_testz_si256(v, v); }

PN_INLINE vint vi_and(vint a, vint b) { return _mm256_and_si256(a, b); }
PN_INLINE vint vi_and_not(vint a, vint b) { return _mm256_andnot_si256(b, a); }
PN_INLINE vint vi_or(vint a, vint b) { return _mm256_or_si256(a, b); }
PN_INLINE vint vi_xor(vint a, vint b) { return _mm256_xor_si256(a, b); }
PN_INLINE vint vi_select(vint mask, vint a, vint b) { return _mm256_blendv_epi8(b, a, mask); }

PN_INLINE vint vi_add(vint a, vint b, int bits) { return BY_WIDTH(add, a, b); }
PN_INLINE vint vi_sub(vint a, vint b, int bits) { return BY_WIDTH(sub, a, b); }
PN_INLINE vint vi_equal(vint a, vint b, int bits) { return BY_WIDTH(cmpeq, a, b); }
PN_INLINE vint vi_greater(vint a, vint b, int bits) { return BY_WIDTH(cmpgt, a, b); }
PN_INLINE vint vi_extreme(vint a, vint b, int bits, bool is_signed, bool greatest) {
#define OF(type) (greatest ? _mm256_max_##type(a, b) : _mm256_min_##type(a, b))
    if (bits == 8) return is_signed ? OF(epi8) : OF(epu8);
    if (bits == 16) return is_signed ? OF(epi16) : OF(epu16);
    if (bits == 32) return is_signed ? OF(epi32) : OF(epu32);
    return vi_select(vi_greater(a, b, 64), greatest ? a : b, greatest ? b : a);
#undef OF
}
PN_INLINE vint vi_shift_left(vint v, int shift, int bits) {
    return bits == 32 ? _mm256_slli_epi32(v, shift) : _mm256_slli_epi64(v, shift);
}
PN_INLINE vint vi_shift_right(vint v, int shift, int bits) {
    return bits == 32 ? _mm256_srli_epi32(v, shift) : _mm256_srli_epi64(v, shift);
}

PN_INLINE vint vi_slide_down(vint v, int bytes) {
    return bytes == 16  ? _mm256_permute2x128_si256(v, v, 1)
           : bytes == 8 ? _mm256_unpackhi_epi64(v, v)
                        : _mm256_srli_epi64(v, 8 * bytes);
}

PN_INLINE vint vi_extend(vint v, int bits, int to, bool is_signed) {
#define EXTEND(a, b)                                                                               \
    if (bits == a && to == b)                                                                      \
    return is_signed ? _mm256_cvtepi##a##_epi##b(LOW(v)) : _mm256_cvtepu##a##_epi##b(LOW(v))
    EXTEND(8, 16);
    EXTEND(8, 32);
    EXTEND(8, 64);
    EXTEND(16, 32);
    EXTEND(16, 64);
    EXTEND(32, 64);
#undef EXTEND
    return v;
}

PN_INLINE vint vi_upper_halves(vint v) {
    v = _mm256_srli_epi32(v, 16);
    return _mm256_castsi128_si256(_mm_packus_epi32(LOW(v), HIGH(v)));
}
// Loading into both halves is free, which leaves one shuffle.
PN_INLINE vint vi_into_upper_halves(vint v) {
    vint source = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1,
                                    0xb0a, -1, 0xd0c, -1, 0xf0e);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(LOW(v)), source);
}

// ---- Widening ----

PN_INLINE vint vi_widen(vint v, int part, int bits) {
    vint zero = _mm256_setzero_si256();
    return part == 0 ? BY_WIDTH(unpacklo, v, zero) : BY_WIDTH(unpackhi, v, zero);
}
PN_INLINE vint vi_add_widened(vint sum, vint v, int part, int bits) {
    return vi_add(sum, vi_widen(v, part, bits), 2 * bits);
}
PN_INLINE vint vi_widened_square(vint v, int part, int bits) {
    vint wide = vi_widen(v, part, bits);
    return bits == 8 ? _mm256_mullo_epi16(wide, wide) : _mm256_mullo_epi32(wide, wide);
}
PN_INLINE vint vi_join(vint a, vint b, int half) {
    return half == 0 ? _mm256_permute2x128_si256(a, b, 0x20)
                     : _mm256_permute2x128_si256(a, b, 0x31);
}

PN_INLINE vint vi_zip_u8(vint a, vint b, int part) {
    return part == 0 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpackhi_epi8(a, b);
}
PN_INLINE vint vi_add_pairs_u8(vint sum, vint v) {
    return vi_add(sum, _mm256_maddubs_epi16(v, vi_set(1, 8)), 16);
}
PN_INLINE vint vi_add_squared_pairs_u8(vint sum, vint v, int part) {
    vint wide = vi_widen(v, part, 8);
    return vi_add(sum, _mm256_madd_epi16(wide, wide), 32);
}

enum { PN_SQUARES_BIAS = 0 };
PN_INLINE vint vi_total_u8(vint sum, vint v) {
    return vi_add(sum, _mm256_sad_epu8(v, _mm256_setzero_si256()), 32);
}
PN_INLINE vint vi_total_squares_u8(vint sum, vint v) {
    vint even = vi_and(v, vi_set(0xff, 16)), odd = _mm256_srli_epi16(v, 8);
    return vi_add(sum, vi_add(_mm256_madd_epi16(even, even), _mm256_madd_epi16(odd, odd), 32), 32);
}
PN_INLINE vint vi_total_i16(vint sum, vint v) {
    return vi_add(sum, _mm256_madd_epi16(v, vi_set(1, 16)), 32);
}
PN_INLINE vint vi_total_squares_i16(vint sum, vint v) {
    vint pairs = _mm256_madd_epi16(v, v); // at most 2^31: right when read as unsigned
    vint even = vi_and(pairs, vi_set(0xffffffff, 64));
    return vi_add(sum, vi_add(even, _mm256_srli_epi64(pairs, 32), 64), 64);
}

// ---- Floats ----

enum { PN_MIN_IS_MINIMUM = false };

#define REAL_WORDS(V, T, p)                                                                        \
    PN_INLINE V V##_set(T value) { return _mm256_set1_##p(value); }                                \
    PN_INLINE V V##_from_bits(vint v) { return _mm256_castsi256_##p(v); }                          \
    PN_INLINE vint V##_bits(V v) { return _mm256_cast##p##_si256(v); }                             \
    PN_INLINE V V##_add(V a, V b) { return _mm256_add_##p(a, b); }                                 \
    PN_INLINE V V##_add_pairs(V a, V b) { return _mm256_hadd_##p(a, b); }                          \
    PN_INLINE V V##_sub(V a, V b) { return _mm256_sub_##p(a, b); }                                 \
    PN_INLINE V V##_mul(V a, V b) { return _mm256_mul_##p(a, b); }                                 \
    PN_INLINE V V##_div(V a, V b) { return _mm256_div_##p(a, b); }                                 \
    PN_INLINE V V##_fma(V a, V b, V c) { return _mm256_fmadd_##p(a, b, c); }                       \
    PN_INLINE V V##_neg(V v) { return -v; }                                                        \
    PN_INLINE V V##_abs(V v) { return _mm256_andnot_##p(V##_set((T) - 0.0), v); }                  \
    PN_INLINE V V##_min(V a, V b) { return _mm256_min_##p(a, b); }                                 \
    PN_INLINE V V##_max(V a, V b) { return _mm256_max_##p(a, b); }                                 \
    PN_INLINE V V##_minimum(V a, V b) { return _mm256_or_##p(V##_min(a, b), V##_min(b, a)); }      \
    PN_INLINE vint V##_less(V a, V b) { return V##_bits(_mm256_cmp_##p(a, b, _CMP_LT_OQ)); }       \
    PN_INLINE vint V##_less_equal(V a, V b) { return V##_bits(_mm256_cmp_##p(a, b, _CMP_LE_OQ)); } \
    PN_INLINE vint V##_unordered(V a, V b) {                                                       \
        return V##_bits(_mm256_cmp_##p(a, b, _CMP_UNORD_Q));                                       \
    }                                                                                              \
    PN_INLINE vint V##_equal(V a, V b) { return V##_bits(_mm256_cmp_##p(a, b, _CMP_EQ_OQ)); }

REAL_WORDS(vf32, float, ps)
REAL_WORDS(vf64, double, pd)

// ---- Conversions ----

PN_INLINE vf32 vf32_from_i32(vint v) { return _mm256_cvtepi32_ps(v); }
PN_INLINE vf64 vf64_from_i32(vint v) { return _mm256_cvtepi32_pd(LOW(v)); }
PN_INLINE vf64 vf64_from_f32(vf32 v, int half) {
    return _mm256_cvtps_pd(half == 0 ? _mm256_castps256_ps128(v) : _mm256_extractf128_ps(v, 1));
}
PN_INLINE vf32 vf32_from_f64(vf64 v) { return _mm256_zextps128_ps256(_mm256_cvtpd_ps(v)); }
PN_INLINE vf32 vf32_from_f16(vint v) { return _mm256_cvtph_ps(LOW(v)); }
PN_INLINE vint vf32_to_f16(vf32 v) {
    return _mm256_castsi128_si256(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

// ---- Searching and rearranging ----

PN_INLINE uint32_t vi_mask_bits(vint mask, int bits) {
    if (bits == 8) return (uint32_t)_mm256_movemask_epi8(mask);
    if (bits == 16) return (uint32_t)_mm_movemask_epi8(_mm_packs_epi16(LOW(mask), HIGH(mask)));
    return (uint32_t)(bits == 32 ? _mm256_movemask_ps(vf32_from_bits(mask))
                                 : _mm256_movemask_pd(vf64_from_bits(mask)));
}

PN_INLINE vf32 vf32_raise(vf32 top, vf32 v) { return _mm256_max_ps(v, top); }
PN_INLINE vf64 vf64_raise(vf64 top, vf64 v) { return _mm256_max_pd(v, top); }

PN_INLINE float vf32_first(vf32 v) { return _mm256_cvtss_f32(v); }
PN_INLINE double vf64_first(vf64 v) { return _mm256_cvtsd_f64(v); }

PN_INLINE void store_halves(char *low, char *high, vint v) {
    _mm256_storeu2_m128i((__m128i_u *)high, (__m128i_u *)low, v);
}

PN_INLINE void vi_store_columns(char *p, int64_t pitch, vint a, vint b, vint c, vint d, int bits) {
    vint ab0 = BY_WIDTH(unpacklo, a, b), ab1 = BY_WIDTH(unpackhi, a, b);
    vint cd0 = BY_WIDTH(unpacklo, c, d), cd1 = BY_WIDTH(unpackhi, c, d);
    if (bits == 32) {
        store_halves(p, p + 4 * pitch, _mm256_unpacklo_epi64(ab0, cd0));
        store_halves(p + pitch, p + 5 * pitch, _mm256_unpackhi_epi64(ab0, cd0));
        store_halves(p + 2 * pitch, p + 6 * pitch, _mm256_unpacklo_epi64(ab1, cd1));
        store_halves(p + 3 * pitch, p + 7 * pitch, _mm256_unpackhi_epi64(ab1, cd1));
    } else {
        vi_store_low(p, vi_join(ab0, cd0, 0), 32);
        vi_store_low(p + pitch, vi_join(ab1, cd1, 0), 32);
        vi_store_low(p + 2 * pitch, vi_join(ab0, cd0, 1), 32);
        vi_store_low(p + 3 * pitch, vi_join(ab1, cd1, 1), 32);
    }
}

PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    __m128i in_order = _mm_set_epi64x(0x0f0e0d0c0b0a0908, 0x0706050403020100);
    return _mm256_shuffle_epi8(
        v, vi_xor(_mm256_broadcastsi128_si256(in_order), vi_set(bits / 8 - 1, 8)));
}
