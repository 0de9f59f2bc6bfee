// Part of scan.h, on AVX-512.
#pragma once

PN_INLINE uint64_t vi_mask_bits(vint mask, int bits) {
    return bits == 8    ? _mm512_movepi8_mask(mask)
           : bits == 16 ? _mm512_movepi16_mask(mask)
           : bits == 32 ? _mm512_movepi32_mask(mask)
                        : _mm512_movepi64_mask(mask);
}

PN_INLINE vf32 vf32_raise(vf32 top, vf32 v) { return _mm512_max_ps(v, top); }
PN_INLINE vf64 vf64_raise(vf64 top, vf64 v) { return _mm512_max_pd(v, top); }

PN_INLINE float vf32_first(vf32 v) { return _mm512_cvtss_f32(v); }
PN_INLINE double vf64_first(vf64 v) { return _mm512_cvtsd_f64(v); }

PN_INLINE void store_quarters(char *p, int64_t apart, vint v) {
    _mm_storeu_si128((__m128i_u *)p, LOW(v));
    _mm_storeu_si128((__m128i_u *)(p + apart), _mm512_extracti32x4_epi32(v, 1));
    _mm_storeu_si128((__m128i_u *)(p + 2 * apart), _mm512_extracti32x4_epi32(v, 2));
    _mm_storeu_si128((__m128i_u *)(p + 3 * apart), _mm512_extracti32x4_epi32(v, 3));
}

PN_INLINE void vi_store_columns(char *p, int64_t pitch, vint a, vint b, vint c, vint d, int bits) {
    vint ab0 = BY_WIDTH(unpacklo, a, b), ab1 = BY_WIDTH(unpackhi, a, b);
    vint cd0 = BY_WIDTH(unpacklo, c, d), cd1 = BY_WIDTH(unpackhi, c, d);
    if (bits == 32) {
        store_quarters(p, 4 * pitch, _mm512_unpacklo_epi64(ab0, cd0));
        store_quarters(p + pitch, 4 * pitch, _mm512_unpackhi_epi64(ab0, cd0));
        store_quarters(p + 2 * pitch, 4 * pitch, _mm512_unpacklo_epi64(ab1, cd1));
        store_quarters(p + 3 * pitch, 4 * pitch, _mm512_unpackhi_epi64(ab1, cd1));
    } else {
        store_quarters(p, 2 * pitch, ab0), store_quarters(p + 16, 2 * pitch, cd0);
        store_quarters(p + pitch, 2 * pitch, ab1), store_quarters(p + pitch + 16, 2 * pitch, cd1);
    }
}
