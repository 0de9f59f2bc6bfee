// Part of swap.h, on NEON.
#pragma once

PN_INLINE vint vi_swap_bytes(vint v, int bits) {
    return bits == 16   ? (vint){vrev16q_u8(v.lo), vrev16q_u8(v.hi)}
           : bits == 32 ? (vint){vrev32q_u8(v.lo), vrev32q_u8(v.hi)}
                        : (vint){vrev64q_u8(v.lo), vrev64q_u8(v.hi)};
}
