// Part of sort.h, on AVX2.
#pragma once

#include "simd/split_order.h"

PN_INLINE vint vi_load_pieces(const char *p, int64_t apart) {
    return _mm256_loadu2_m128i((const __m128i_u *)(p + apart), (const __m128i_u *)p);
}

PN_INLINE vint vi_zip(vint a, vint b, int part, int bits) {
    return part == 0 ? BY_WIDTH(unpacklo, a, b) : BY_WIDTH(unpackhi, a, b);
}

PN_INLINE vint vi_count_greater(vint counts, vint a, vint b, int bits) {
    return vi_sub(counts, vi_greater(a, b, bits), bits);
}

// Moves the chosen 32-bit words to the front. An entry holds each place's source in four bits.
PN_INLINE vint chosen_first(vint v, uint32_t chosen) {
#define SOURCE(m, i) (uint32_t)(i) << 4 * SPLIT_PLACE(m, i)
#define ENTRY(m)                                                                                   \
    (SOURCE(m, 1) | SOURCE(m, 2) | SOURCE(m, 3) | SOURCE(m, 4) | SOURCE(m, 5) | SOURCE(m, 6) |     \
     SOURCE(m, 7))
#define QUARTER(i)                                                                                 \
    SIXTEEN_ENTRIES(ENTRY, i), SIXTEEN_ENTRIES(ENTRY, i + 16), SIXTEEN_ENTRIES(ENTRY, i + 32),     \
        SIXTEEN_ENTRIES(ENTRY, i + 48)
    static const uint32_t sources[256] = {QUARTER(0), QUARTER(64), QUARTER(128), QUARTER(192)};
#undef QUARTER
#undef ENTRY
#undef SOURCE
    vint shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_permutevar8x32_epi32(v, _mm256_srlv_epi32(vi_set(sources[chosen], 32), shifts));
}

PN_INLINE int vi_store_chosen(char *p, vint v, vint mask) {
    uint32_t chosen = vi_mask_bits(mask, 32);
    vi_store(p, chosen_first(v, chosen));
    return 4 * __builtin_popcount(chosen);
}

PN_INLINE int vi_store_split(char *start, char *end, vint v, vint pivot, int bits) {
    uint32_t chosen = vi_mask_bits(vi_greater(v, pivot, bits), 32) ^ 255;
    v = chosen_first(v, chosen);
    vi_store(start, v);
    vi_store(end - VECTOR_BYTES, v);
    return 4 * __builtin_popcount(chosen);
}

PN_INLINE vf64 vf64_sqrt(vf64 v) { return _mm256_sqrt_pd(v); }

PN_INLINE vint vi_negative(vint v, int bits) { return vi_greater(vi_zero(), v, bits); }

// Plain loads: the gather instruction is slower on many cores.
PN_INLINE vf64 vf64_pick_rows(const double *p, vint rows, int width) {
    __v4di r = (__v4di)rows * width;
    return _mm256_setr_pd(p[r[0]], p[r[1] + 1], p[r[2] + 2], p[r[3] + 3]);
}

PN_INLINE vint vi_load_once(const void *p) {
    vint v = vi_load(p);
    __asm__("" : "+x"(v));
    return v;
}

PN_INLINE char *step_pointer(char *p, int64_t step) {
    __asm__ volatile("" : "+r"(p));
    return p + step;
}
