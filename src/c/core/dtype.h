// Facts about element types. With a constant argument each folds away.
#pragma once

#include "pynorm.h"

// Inlining a body with constant arguments specialises it. Unoptimised, the copies would be huge.
#if defined(PN_SCALAR) || defined(PN_UNSPECIALISED) || !defined(__OPTIMIZE__)
#define PN_INLINE static inline
#else
#define PN_INLINE static inline __attribute__((always_inline))
#endif

PN_INLINE int pn_size(pn_dtype dtype) {
    switch (dtype) {
    case PN_BOOL:
    case PN_U8:
    case PN_I8: return 1;
    case PN_F32:
    case PN_U32:
    case PN_I32: return 4;
    case PN_F64:
    case PN_U64:
    case PN_I64: return 8;
    default: return 2;
    }
}

PN_INLINE bool pn_is_float(pn_dtype dtype) { return dtype <= PN_F64; }
PN_INLINE bool pn_is_signed_int(pn_dtype dtype) { return dtype >= PN_U8 && dtype % 2 == 1; }
PN_INLINE bool pn_is_small_int(pn_dtype dtype) {
    return (dtype >= PN_U8 && dtype <= PN_I16) || dtype == PN_BOOL;
}
PN_INLINE bool pn_is_64_bit_int(pn_dtype dtype) { return dtype == PN_U64 || dtype == PN_I64; }

// The bits of the value that every other beats, as a maximum or as a minimum.
PN_INLINE uint64_t pn_neutral_extreme(pn_dtype dtype, bool greatest) {
    uint64_t top = 1ull << (8 * pn_size(dtype) - 1);
    if (pn_is_signed_int(dtype)) return greatest ? top : top - 1;
    if (!pn_is_float(dtype)) return greatest ? 0 : 2 * top - 1;
    int fraction_bits = dtype == PN_F16 ? 10 : dtype == PN_BF16 ? 7 : dtype == PN_F32 ? 23 : 52;
    return (top - (1ull << fraction_bits)) | (greatest ? top : 0);
}

// `precision` is PN_F32 or PN_F64.
PN_INLINE void pn_set_real(void *array, int64_t at, double value, pn_dtype precision) {
    if (precision == PN_F32)
        ((float *)array)[at] = (float)value;
    else
        ((double *)array)[at] = value;
}

PN_INLINE int64_t pn_min(int64_t a, int64_t b) { return a < b ? a : b; }
PN_INLINE int64_t pn_max(int64_t a, int64_t b) { return a > b ? a : b; }
PN_INLINE int64_t pn_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
PN_INLINE int64_t pn_round_up(int64_t a, int64_t b) { return pn_ceil_div(a, b) * b; }

// Where share `index` of `shares` starts, without forming total * index.
PN_INLINE int64_t pn_share_start(int64_t total, int64_t index, int64_t shares) {
    return total / shares * index + total % shares * index / shares;
}
