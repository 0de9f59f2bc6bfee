// Part of pixels.h, on AVX2.
#pragma once

PN_INLINE vint vi_unpack_q7(vint v, int part) { return _mm256_slli_epi16(vi_widen(v, part, 8), 7); }

PN_INLINE vint vi_times_q15(vint v, vint factor) { return _mm256_mulhrs_epi16(v, factor); }

PN_INLINE vint vi_pack_rounded(vint part0, vint part1, int shift) {
    vint factor = vi_set(1 << (15 - shift), 16);
    return _mm256_packus_epi16(vi_times_q15(part0, factor), vi_times_q15(part1, factor));
}

PN_INLINE vint vi_look_up(const uint8_t *low, const uint8_t *high, vint picks) {
#define PIECES(at)                                                                                 \
    _mm256_loadu2_m128i((const __m128i_u *)(high + at), (const __m128i_u *)(low + at))
    // A pick in the other piece gets its top bit set, and so selects zero.
    return vi_or(_mm256_shuffle_epi8(PIECES(0), vi_add(picks, vi_set(0x70, 8), 8)),
                 _mm256_shuffle_epi8(PIECES(16), vi_sub(picks, vi_set(16, 8), 8)));
#undef PIECES
}

PN_INLINE vint vi_blend_pairs(vint pairs, vint factor) {
    vint first = _mm256_maddubs_epi16(pairs, vi_set(0x0040, 16)); // 64 a
    vint fall = _mm256_maddubs_epi16(pairs, vi_set(0xc040, 16));  // 64 a - 64 b
    return vi_add(first, vi_times_q15(fall, factor), 16);
}

// The bytes of one channel that fall in 16-byte `piece` of its half's triples, with zeros between.
PN_INLINE vint spread_channel(vint v, int channel, int piece) {
#define SOURCE(i) (char)((16 * piece + i) % 3 == channel ? (16 * piece + i) / 3 : -1)
#define SOURCES(i) SOURCE(i), SOURCE(i + 1), SOURCE(i + 2), SOURCE(i + 3)
#define HALF SOURCES(0), SOURCES(4), SOURCES(8), SOURCES(12)
    return _mm256_shuffle_epi8(v, _mm256_setr_epi8(HALF, HALF));
#undef HALF
#undef SOURCES
#undef SOURCE
}

PN_INLINE void vi_store_triples(uint8_t *p, vint a, vint b, vint c) {
#pragma GCC unroll 3
    for (int piece = 0; piece < 3; piece++, p += 16) {
        vint bytes = vi_or(spread_channel(a, 0, piece), spread_channel(b, 1, piece));
        bytes = vi_or(bytes, spread_channel(c, 2, piece));
        _mm256_storeu2_m128i((__m128i_u *)(p + 48), (__m128i_u *)p, bytes);
    }
}

PN_INLINE vint vi_pack_masks(vint a, vint b, vint c, vint d) {
    vint by_halves = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    return _mm256_permutevar8x32_epi32(by_halves, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
