// Part of swap.h, on AVX2.
#pragma once

PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    __m128i in_order = _mm_set_epi64x(0x0f0e0d0c0b0a0908, 0x0706050403020100);
    return _mm256_shuffle_epi8(
        v, vi_xor(_mm256_broadcastsi128_si256(in_order), vi_set(bits / 8 - 1, 8)));
}
