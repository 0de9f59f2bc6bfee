// Part of swap.h, on AVX-512.
#pragma once

PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    vint in_order = _mm512_set4_epi32(0x0f0e0d0c, 0x0b0a0908, 0x07060504, 0x03020100);
    return _mm512_shuffle_epi8(v, vi_xor(in_order, vi_set(bits / 8 - 1, 8)));
}
