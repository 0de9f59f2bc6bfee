// One vocabulary for every instruction set: what kernels include. The words below are built
// from those that scalar.h defines, and so give the same bits on each.
#pragma once

#include "core/dtypes.h"

#if defined(PN_VOCABULARY) // the header that the instruction set's row in CMake names
#include PN_VOCABULARY
#elif defined(__AVX512BW__) // a file compiled alone gets what its flags allow
#include "simd/avx512.h"
#elif defined(__AVX2__)
#include "simd/avx2.h"
#elif defined(__aarch64__)
#include "simd/neon.h"
#else
#include "simd/scalar.h"
#endif

enum { VECTOR_BYTES = sizeof(vint), VECTOR_BITS = 8 * VECTOR_BYTES, CACHE_LINE = 64 };

// ---- Names that serve vf32 and vf64 alike ----

#define BY_TYPE(v, word) _Generic((v), vf32: vf32_##word, vf64: vf64_##word)
#define v_bits(v) BY_TYPE(v, bits)(v)
#define v_neg(v) BY_TYPE(v, neg)(v)
#define v_abs(v) BY_TYPE(v, abs)(v)
#define v_add(a, b) BY_TYPE(a, add)(a, b)
#define v_add_pairs(a, b) BY_TYPE(a, add_pairs)(a, b)
#define v_sub(a, b) BY_TYPE(a, sub)(a, b)
#define v_mul(a, b) BY_TYPE(a, mul)(a, b)
#define v_div(a, b) BY_TYPE(a, div)(a, b)
#define v_min(a, b) BY_TYPE(a, min)(a, b)
#define v_max(a, b) BY_TYPE(a, max)(a, b)
#define v_fma(a, b, c) BY_TYPE(a, fma)(a, b, c)
#define v_less(a, b) BY_TYPE(a, less)(a, b)
#define v_less_equal(a, b) BY_TYPE(a, less_equal)(a, b)
#define v_equal(a, b) BY_TYPE(a, equal)(a, b)
#define v_raise(top, v) BY_TYPE(top, raise)(top, v)
#define v_first(v) BY_TYPE(v, first)(v)
#define v_slide_down(v, bytes) BY_TYPE(v, from_bits)(vi_slide_down(v_bits(v), bytes))
#define v_select(mask, a, b) BY_TYPE(a, from_bits)(vi_select(mask, v_bits(a), v_bits(b)))
// +0 outside the mask.
#define v_keep(v, mask) BY_TYPE(v, from_bits)(vi_and(v_bits(v), mask))

// v, or +0 where v <= limit; and +0 unless v < limit. They differ in what they do with NaN.
#define v_zero_if_at_most(v, limit) BY_TYPE(v, zero_if_at_most)(v, limit)
#define v_zero_unless_below(v, limit) BY_TYPE(v, zero_unless_below)(v, limit)
#ifndef PN_HAS_MASK_REGISTERS
#define ZEROING_WORDS(V)                                                                           \
    PN_INLINE V V##_zero_if_at_most(V v, V limit) {                                                \
        return V##_from_bits(vi_and_not(v_bits(v), v_less_equal(v, limit)));                       \
    }                                                                                              \
    PN_INLINE V V##_zero_unless_below(V v, V limit) { return v_keep(v, v_less(v, limit)); }
ZEROING_WORDS(vf32)
ZEROING_WORDS(vf64)
#endif

// ---- Whole and partial vectors of bytes ----

PN_INLINE vint vi_zero(void) { return vi_set(0, 32); }
PN_INLINE vint vi_ones(void) { return vi_set(~0u, 32); }
PN_INLINE vint vi_min(vint a, vint b, int bits) { return vi_extreme(a, b, bits, true, false); }
PN_INLINE vint vi_load(const void *p) { return vi_load_low(p, VECTOR_BYTES); }
PN_INLINE void vi_store(void *p, vint v) { vi_store_low(p, v, VECTOR_BYTES); }

// A mask of the first `bytes` bytes, up to a whole vector.
PN_INLINE vint vi_first_bytes(int bytes) {
    static const _Alignas(64)
        uint64_t window[16] = {~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull};
    return vi_load((const char *)window + 64 - bytes);
}

PN_INLINE uint64_t load_word(const char *p, int bytes) {
    uint64_t word = 0;
    memcpy(&word, p, bytes);
    return word;
}

#ifdef PN_HAS_MASK_REGISTERS
// A mask serves whole vectors too, which saves a branch where the count is not a constant.
#define IS_WHOLE(count, lanes) (__builtin_constant_p(count) && (count) == (lanes))
#else
#define IS_WHOLE(count, lanes) ((count) == (lanes))
#endif

#ifndef PN_HAS_PARTIAL_VECTORS
// The first 0 to 31 bytes, then zeros. Overlapping loads assemble it in registers: a copy through
// the stack would stall on store forwarding.
static __attribute__((noinline, unused)) vint load_few_bytes(const char *p, int bytes) {
    int rest = bytes % 8;
    uint64_t last = 0;
    if (bytes >= 8) {
        last = load_word(p + bytes - 8, 8) >> (63 - 8 * rest) >> 1;
    } else if (rest >= 4) {
        last = load_word(p, 4) | load_word(p + rest - 4, 4) << 8 * (rest - 4);
    } else if (rest > 0) {
        last = load_word(p, 1) | load_word(p + rest / 2, 1) << 8 * (rest / 2) |
               load_word(p + rest - 1, 1) << 8 * (rest - 1);
    }
    if (bytes < 8) return vi_from_words(last, 0, 0, 0);
    if (bytes < 16) return vi_from_words(load_word(p, 8), last, 0, 0);
    if (bytes < 24) return vi_from_words(load_word(p, 8), load_word(p + 8, 8), last, 0);
    return vi_from_words(load_word(p, 8), load_word(p + 8, 8), load_word(p + 16, 8), last);
}

// For piece <= bytes < 2 * piece.
PN_INLINE void copy_both_ends(char *to, const char *from, unsigned bytes, unsigned piece) {
    memcpy(to, from, piece);
    memcpy(to + bytes % piece, from + bytes % piece, piece);
}

static __attribute__((noinline, unused)) void store_few_bytes(char *p, vint v, int bytes) {
    char all[VECTOR_BYTES];
    vi_store(all, v);
    if (bytes >= 16)
        copy_both_ends(p, all, bytes, 16);
    else if (bytes >= 8)
        copy_both_ends(p, all, bytes, 8);
    else if (bytes >= 4)
        copy_both_ends(p, all, bytes, 4);
    else if (bytes >= 2)
        copy_both_ends(p, all, bytes, 2);
    else if (bytes == 1)
        *p = all[0];
}
#endif

// `count` elements of `size` bytes, out of the `lanes` that a full load takes; the missing ones
// read as zero. With count a constant equal to lanes this is one instruction.
PN_INLINE vint vi_load_some(const void *p, int count, int lanes, int size) {
    if (IS_WHOLE(count, lanes)) return vi_load_low(p, lanes * size);
#ifdef PN_HAS_PARTIAL_VECTORS
    return vi_load_bytes(p, count * size, lanes * size);
#else
#ifdef PN_HAS_MASKED_LOAD
    if (size >= 4) return vi_load_words(p, count * size / 4);
#endif
    return load_few_bytes(p, count * size);
#endif
}

PN_INLINE void vi_store_some(void *p, vint v, int count, int lanes, int size) {
    if (IS_WHOLE(count, lanes))
        vi_store_low(p, v, lanes * size);
    else
#ifdef PN_HAS_PARTIAL_VECTORS
        vi_store_bytes(p, v, count * size, lanes * size);
#else
        store_few_bytes(p, v, count * size);
#endif
}

// A mask, in lanes of `bits`, of the zeros among `count` bytes. Lanes past them count as zeros.
PN_INLINE vint vi_load_unselected(const uint8_t *p, int count, int bits) {
    vint bytes = vi_load_some(p, count, VECTOR_BITS / bits, 1);
    return vi_extend(vi_equal(bytes, vi_zero(), 8), 8, bits, true);
}

// Keeps the compiler from starting more loads early than NEON has registers for.
PN_INLINE void v_hold_loads(void) { __asm__ volatile("" ::: "memory"); }

PN_INLINE void v_prefetch(const void *p, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)p + offset), 0, 2);
}

// For a loop that reads `bytes` at p in each turn. x86 follows a stream better alone.
PN_INLINE void v_read_ahead(const void *p, int bytes) {
    for (int line = 0; line < bytes && !PN_FOLLOWS_STREAMS; line += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)p + 2048 + line));
}

// The same for a cache line of each of four streams.
PN_INLINE void v_read_streams_ahead(const void *first, int64_t apart) {
    for (int i = 0; i < 4 && !PN_FOLLOWS_STREAMS; i++)
        __builtin_prefetch((const void *)((uintptr_t)first + i * apart + 384));
}

// ---- Across lanes, in a fixed order ----

// The sum of 32- or 64-bit lanes, modulo their range.
PN_INLINE uint64_t vi_sum_lanes(vint v, int bits) {
    if (VECTOR_BYTES > 32) v = vi_add(v, vi_slide_down(v, 32), bits);
    v = vi_add(v, vi_slide_down(v, 16), bits);
    v = vi_add(v, vi_slide_down(v, 8), bits);
    return bits == 64 ? vi_first_word(v)
                      : (uint32_t)vi_first_word(vi_add(v, vi_slide_down(v, 4), 32));
}

// Only of four lanes, as the order of float additions must not depend on the width.
#if PN_VECTOR_BYTES == 32
PN_INLINE double vf64_sum_lanes(vf64 v) {
    v = v_add(v, vf64_from_bits(vi_slide_down(v_bits(v), 16)));
    v = v_add(v, vf64_from_bits(vi_slide_down(v_bits(v), 8)));
    uint64_t word = vi_first_word(v_bits(v));
    double sum;
    memcpy(&sum, &word, sizeof sum);
    return sum;
}
#endif

// ---- Interleaved channels ----

// Three neighbouring vectors of three interleaved channels, such as RGB pixels.
typedef struct {
    vint at[3];
} vtriple;

// A mask of lanes `first`, first + 3, and so on.
PN_INLINE vint every_third_lane(int first, int bits) {
    int size = bits / 8;
    char mask[VECTOR_BYTES];
#pragma GCC unroll 64
    for (int i = 0; i < VECTOR_BYTES; i++) mask[i] = i / size % 3 == first ? -1 : 0;
    return vi_load(mask);
}

// Gives each channel a vector, in no particular order of pixels. The number of lanes is no multiple
// of 3, so the three vectors hold three different channels in each lane, and nothing need move.
PN_INLINE vtriple separate_channels(vtriple v, int bits) {
    int shift = VECTOR_BITS / bits % 3;
    vtriple channels;
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++)
        channels.at[c] =
            vi_select(every_third_lane(c, bits), v.at[0],
                      vi_select(every_third_lane((c + 3 - shift) % 3, bits), v.at[1], v.at[2]));
    return channels;
}

#include "simd/convert.h"
