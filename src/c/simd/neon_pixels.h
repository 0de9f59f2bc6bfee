// Part of pixels.h, on NEON.
#pragma once

PN_INLINE vint vi_unpack_q7(vint v, int part) {
    return part == 0 ? PAIR(vshll_n_u8(vget_low_u8(v.lo), 7), vshll_n_u8(vget_low_u8(v.hi), 7))
                     : PAIR(vshll_high_n_u8(v.lo, 7), vshll_high_n_u8(v.hi, 7));
}

PN_INLINE vint vi_times_q15(vint v, vint factor) {
    return ON_TWO(vqrdmulhq_s16, int16x8_t, v, factor);
}

// The instruction needs a literal, so only the shifts in use are offered: 5 and 6.
PN_INLINE uint8x16_t pack_rounded(uint8x16_t a, uint8x16_t b, int shift) {
#define PACK(n) vqrshrun_high_n_s16(vqrshrun_n_s16((int16x8_t)a, n), (int16x8_t)b, n)
    return shift == 5 ? PACK(5) : PACK(6);
#undef PACK
}
PN_INLINE vint vi_pack_rounded(vint part0, vint part1, int shift) {
    return PAIR(pack_rounded(part0.lo, part1.lo, shift), pack_rounded(part0.hi, part1.hi, shift));
}

PN_INLINE vint vi_look_up(const uint8_t *low, const uint8_t *high, vint picks) {
    return PAIR(vqtbl2q_u8(vld1q_u8_x2(low), picks.lo), vqtbl2q_u8(vld1q_u8_x2(high), picks.hi));
}

PN_INLINE vint vi_blend_pairs(vint pairs, vint factor) {
    vint apart = PAIR(vuzp1q_u8(pairs.lo, pairs.hi), vuzp2q_u8(pairs.lo, pairs.hi));
    vint first = PAIR(vshll_n_u8(vget_low_u8(apart.lo), 6), vshll_high_n_u8(apart.lo, 6));
    vint second = PAIR(vshll_n_u8(vget_low_u8(apart.hi), 6), vshll_high_n_u8(apart.hi, 6));
    return vi_add(first, vi_times_q15(vi_sub(first, second, 16), factor), 16);
}

PN_INLINE void vi_store_triples(uint8_t *p, vint a, vint b, vint c) {
    uint8x16x3_t low = {{a.lo, b.lo, c.lo}}, high = {{a.hi, b.hi, c.hi}};
    vst3q_u8(p, low);
    vst3q_u8(p + 48, high);
}

PN_INLINE vint vi_pack_masks(vint a, vint b, vint c, vint d) {
    return PAIR(vuzp1q_u8(vuzp1q_u8(a.lo, a.hi), vuzp1q_u8(b.lo, b.hi)),
                vuzp1q_u8(vuzp1q_u8(c.lo, c.hi), vuzp1q_u8(d.lo, d.hi)));
}
