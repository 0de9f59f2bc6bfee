// For the files in kernels/real/, which are compiled once per precision: `real` is float or double.
#pragma once

#include "platform/dispatch.h"
#include "simd/simd.h"

#if PN_REAL_BITS == 32
typedef float real;
typedef vf32 vreal;
#define PN_REAL PN_F32
#define REAL_WORD(word) vf32_##word
#define PN_DEFINE_REAL_KERNEL(name) PN_DEFINE_KERNEL(name##_f32)
#else
typedef double real;
typedef vf64 vreal;
#define PN_REAL PN_F64
#define REAL_WORD(word) vf64_##word
#define PN_DEFINE_REAL_KERNEL(name) PN_DEFINE_KERNEL(name##_f64)
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };

#define v_set REAL_WORD(set)
#define v_from_bits REAL_WORD(from_bits)
#define v_encode REAL_WORD(encode)
#define v_load REAL_WORD(load)
#define v_store REAL_WORD(store)

// Lanes of float64 with the same total.
PN_INLINE vf64 widened_sums(vreal sums) {
#if PN_REAL_BITS == 32
    return v_add(vf64_from_f32(sums, 0), vf64_from_f32(sums, 1));
#else
    return sums;
#endif
}

#if PN_VECTOR_BYTES == 32
// The sum of each vector's lanes. It takes two roundings in float32.
PN_INLINE vf64 sums_of_lanes(vreal a, vreal b, vreal c, vreal d) {
    vreal ab = v_add_pairs(a, b), cd = v_add_pairs(c, d);
#if PN_REAL_BITS == 32
    return widened_sums(v_add_pairs(ab, cd));
#else
    return v_add(v_from_bits(vi_join(v_bits(ab), v_bits(cd), 0)),
                 v_from_bits(vi_join(v_bits(ab), v_bits(cd), 1)));
#endif
}
#endif
