// Part of pixels.h, in plain C: the definition of each word. "Qn" is a signed 16-bit lane that
// holds a number times 2^n.
#pragma once

// The bytes that vi_widen's `part` takes, as Q7.
PN_INLINE vint vi_unpack_q7(vint v, int part) { return vi_shift_left(vi_widen(v, part, 8), 7, 32); }

// The reverse, from both parts in Q5 or Q6: rounds half up, and clamps to a byte.
PN_INLINE vint vi_pack_rounded(vint part0, vint part1, int shift) {
    vint bytes;
    for (int i = 0; i < 32; i++) {
        int16_t lane = (int16_t)(i & 8 ? part1 : part0).u16[i / 16 * 8 + i % 8];
        bytes.u8[i] = (uint8_t)pn_min(255, pn_max(0, (lane + (1 << (shift - 1))) >> shift));
    }
    return bytes;
}

// Signed 16-bit lanes times Q15 factors, rounded half up. No lane of v is -32768.
PN_INLINE vint vi_times_q15(vint v, vint factor) {
    for (int i = 0; i < 16; i++)
        v.u16[i] = (uint16_t)(((int16_t)v.u16[i] * (int16_t)factor.u16[i] + (1 << 14)) >> 15);
    return v;
}

// Each half of `picks` chooses bytes, numbered 0 to 31, from the 32 at its own address.
PN_INLINE vint vi_look_up(const uint8_t *low, const uint8_t *high, vint picks) {
    for (int i = 0; i < 32; i++) picks.u8[i] = (i < 16 ? low : high)[picks.u8[i]];
    return picks;
}

// For each pair of bytes a and b, a + (a - b) * factor as Q6, rounded as vi_times_q15 does.
PN_INLINE vint vi_blend_pairs(vint pairs, vint factor) {
    vint first, fall;
    for (int i = 0; i < 16; i++) {
        first.u16[i] = (uint16_t)(64 * pairs.u8[2 * i]);
        fall.u16[i] = (uint16_t)(64 * (pairs.u8[2 * i] - pairs.u8[2 * i + 1]));
    }
    return vi_add(first, vi_times_q15(fall, factor), 16);
}

// Stores three vectors' bytes in turn: a[0], b[0], c[0], a[1] and so on.
PN_INLINE void vi_store_triples(uint8_t *p, vint a, vint b, vint c) {
    for (int i = 0; i < 32; i++) p[3 * i] = a.u8[i], p[3 * i + 1] = b.u8[i], p[3 * i + 2] = c.u8[i];
}

// Four masks of 32-bit lanes as one mask of bytes, in order.
PN_INLINE vint vi_pack_masks(vint a, vint b, vint c, vint d) {
    const vint masks[] = {a, b, c, d};
    vint bytes;
    for (int i = 0; i < 32; i++) bytes.u8[i] = (uint8_t)masks[i / 8].u32[i % 8];
    return bytes;
}
