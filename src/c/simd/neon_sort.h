// Part of sort.h, on NEON.
#pragma once

#include "simd/split_order.h"

PN_INLINE vint vi_load_pieces(const char *p, int64_t apart) {
    return PAIR(vld1q_u8((const uint8_t *)p), vld1q_u8((const uint8_t *)p + apart));
}

PN_INLINE vint vi_zip(vint a, vint b, int part, int bits) {
    return part == 0 ? BY_WIDTH(vzip1q, u, uint, a, b) : BY_WIDTH(vzip2q, u, uint, a, b);
}

PN_INLINE vint vi_count_greater(vint counts, vint a, vint b, int bits) {
    return vi_sub(counts, vi_greater(a, b, bits), bits);
}

// For each register of a mask, a number whose low four bits are its 32-bit words, and whose other
// bits count the bytes that are set. The two fill one word, which is one move from the vector unit.
PN_INLINE uint64_t describe_mask(vint mask) {
    uint32x4_t weights = {64 + 1, 64 + 2, 64 + 4, 64 + 8};
    uint32x4_t sums = vpaddq_u32((uint32x4_t)mask.lo & weights, (uint32x4_t)mask.hi & weights);
    return vgetq_lane_u64((uint64x2_t)vpaddq_u32(sums, sums), 0);
}

// Moves the chosen 32-bit words to the front.
PN_INLINE uint8x16_t chosen_first(uint8x16_t v, uint64_t chosen) {
#define IF_FROM(m, place, i) (SPLIT_PLACE(m, i) == (place) ? (i) : 0)
#define SOURCE(m, place)                                                                           \
    0x03020100u + 0x04040404u * (IF_FROM(m, place, 1) + IF_FROM(m, place, 2) + IF_FROM(m, place, 3))
#define ENTRY(m)                                                                                   \
    {                                                                                              \
        SOURCE(m, 0), SOURCE(m, 1), SOURCE(m, 2), SOURCE(m, 3)                                     \
    }
    static const uint32x4_t sources[16] = {SIXTEEN_ENTRIES(ENTRY, 0)};
#undef ENTRY
#undef SOURCE
#undef IF_FROM
    return vqtbl1q_u8(v, (uint8x16_t)sources[chosen % 16]);
}

PN_INLINE int vi_store_chosen(char *p, vint v, vint mask) {
    uint64_t both = describe_mask(mask);
    uint32_t first = (uint32_t)both / 16;
    vst1q_u8((uint8_t *)p, chosen_first(v.lo, both));
    vst1q_u8((uint8_t *)p + first, chosen_first(v.hi, both >> 32));
    return (int)(first + (both >> 36));
}

PN_INLINE int vi_store_split(char *start, char *end, vint v, vint pivot, int bits) {
    uint64_t both = describe_mask(vi_xor(vi_greater(v, pivot, bits), vi_ones()));
    uint32_t first = (uint32_t)both / 16;
    uint8x16_t lo = chosen_first(v.lo, both), hi = chosen_first(v.hi, both >> 32);
    vst1q_u8((uint8_t *)start, lo);
    vst1q_u8((uint8_t *)end - 16, lo);
    vst1q_u8((uint8_t *)start + first, hi);
    vst1q_u8((uint8_t *)end - 32 + first, hi);
    return (int)(first + (both >> 36));
}

PN_INLINE vf64 vf64_sqrt(vf64 v) { return (vf64){vsqrtq_f64(v.lo), vsqrtq_f64(v.hi)}; }

PN_INLINE vint vi_negative(vint v, int bits) { return vi_greater(vi_zero(), v, bits); }

PN_INLINE vf64 vf64_pick_rows(const double *p, vint rows, int width) {
    int64x2_t lo = (int64x2_t)rows.lo, hi = (int64x2_t)rows.hi;
    return (vf64){{p[lo[0] * width], p[lo[1] * width + 1]},
                  {p[hi[0] * width + 2], p[hi[1] * width + 3]}};
}

PN_INLINE vint vi_load_once(const void *p) { return vi_load(p); }

PN_INLINE char *step_pointer(char *p, int64_t step) { return p + step; }
