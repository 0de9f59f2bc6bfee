// Part of sort.h, on AVX-512.
#pragma once

PN_INLINE vint vi_load_pieces(const char *p, int64_t apart) {
    vint v = _mm512_inserti32x4(vi_load_low(p, 16), LOW(vi_load_low(p + apart, 16)), 1);
    v = _mm512_inserti32x4(v, LOW(vi_load_low(p + 2 * apart, 16)), 2);
    return _mm512_inserti32x4(v, LOW(vi_load_low(p + 3 * apart, 16)), 3);
}

PN_INLINE vint vi_zip(vint a, vint b, int part, int bits) {
    return part == 0 ? BY_WIDTH(unpacklo, a, b) : BY_WIDTH(unpackhi, a, b);
}

PN_INLINE vint vi_count_greater(vint counts, vint a, vint b, int bits) {
    return bits == 32
               ? _mm512_mask_sub_epi32(counts, _mm512_cmpgt_epi32_mask(a, b), counts, vi_ones())
               : _mm512_mask_sub_epi64(counts, _mm512_cmpgt_epi64_mask(a, b), counts, vi_ones());
}

// These compress into a register, because Zen 4 is slow at compressing into memory.
PN_INLINE int vi_store_chosen(char *p, vint v, vint mask) {
    __mmask16 chosen = _mm512_movepi32_mask(mask);
    vi_store(p, _mm512_mask_compress_epi32(v, chosen, v));
    return 4 * __builtin_popcount(chosen);
}

PN_INLINE int vi_store_split(char *start, char *end, vint v, vint pivot, int bits) {
#define STORE(type)                                                                                \
    unsigned above = _mm512_cmpgt_##type##_mask(v, pivot), count = __builtin_popcount(above);      \
    vi_store(start, _mm512_mask_compress_##type(v, ~above, v));                                    \
    _mm512_mask_storeu_##type(end - count * (bits / 8), (1u << count) - 1,                         \
                              _mm512_mask_compress_##type(v, above, v));                           \
    return VECTOR_BYTES - (int)count * (bits / 8)
    if (bits == 32) {
        STORE(epi32);
    }
    STORE(epi64);
#undef STORE
}

PN_INLINE vf64 vf64_sqrt(vf64 v) { return _mm512_sqrt_pd(v); }

PN_INLINE vint vi_negative(vint v, int bits) {
    return bits == 8    ? vi_greater(vi_zero(), v, 8)
           : bits == 16 ? _mm512_srai_epi16(v, 15)
           : bits == 32 ? _mm512_srai_epi32(v, 31)
                        : _mm512_srai_epi64(v, 63);
}

PN_INLINE vf64 vf64_pick_rows(const double *p, vint rows, int width) {
    vint starts = vi_shift_left(rows, __builtin_ctz((unsigned)width), 64);
    return _mm512_i64gather_pd(vi_add(starts, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), 64), p, 8);
}

PN_INLINE vint vi_load_once(const void *p) {
    vint v = vi_load(p);
    __asm__("" : "+v"(v));
    return v;
}

PN_INLINE char *step_pointer(char *p, int64_t step) {
    __asm__ volatile("" : "+r"(p));
    return p + step;
}
