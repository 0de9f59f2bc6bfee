// Part of swap.h, in plain C.
#pragma once

// Reverses the bytes within each lane of 16, 32 or 64 bits.
PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    vint swapped;
    for (int i = 0; i < VECTOR_BYTES; i++) swapped.u8[i] = v.u8[i ^ (bits / 8 - 1)];
    return swapped;
}
