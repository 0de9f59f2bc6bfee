// Loading any dtype as floats, and storing floats as any float dtype. Part of simd.h.
// `dtype` is a constant; `count` is the number of elements, at most a vector's lanes.
#pragma once

// Rounds to nearest even by carrying into the upper half.
PN_INLINE vint vf32_to_bf16(vf32 v) {
    vint odd = vi_and(vi_shift_right(v_bits(v), 16, 32), vi_set(1, 32));
    vint rounded = vi_add(v_bits(v), vi_add(odd, vi_set(0x7fff, 32), 32), 32);
    return vi_upper_halves(vi_select(v_equal(v, v), rounded, vi_ones()));
}

// For dtypes of up to 16 bits, PN_F32 and PN_I32.
PN_INLINE vf32 vf32_decode(vint raw, pn_dtype dtype) {
    if (dtype == PN_F32) return vf32_from_bits(raw);
    if (dtype == PN_F16) return vf32_from_f16(raw);
    if (dtype == PN_BF16) return vf32_from_bits(vi_into_upper_halves(raw));
    return vf32_from_i32(vi_extend(raw, 8 * pn_size(dtype), 32, pn_is_signed_int(dtype)));
}

PN_INLINE vint vf32_encode(vf32 v, pn_dtype dtype) {
    return dtype == PN_F16 ? vf32_to_f16(v) : dtype == PN_BF16 ? vf32_to_bf16(v) : v_bits(v);
}

// Unsigned 64-bit lanes below 2^52, times 2^shift: they become the fraction of 2^(52 + shift).
PN_INLINE vf64 vf64_from_u52(vint v, int shift) {
    vint power = vi_set((uint64_t)(1023 + 52 + shift) << 52, 64);
    return v_sub(vf64_from_bits(vi_or(v, power)), vf64_from_bits(power));
}

// A 64-bit integer is exactly the sum of these two.
PN_INLINE vf64 vf64_from_lower_bits(vint v) {
    return vf64_from_u52(vi_and(v, vi_set(0xffffffff, 64)), 0);
}
PN_INLINE vf64 vf64_from_upper_bits(vint v, bool is_signed) {
    if (!is_signed) return vf64_from_u52(vi_shift_right(v, 32, 64), 32);
    vint biased = vi_shift_right(vi_xor(v, vi_set(1ull << 63, 64)), 32, 64);
    return v_sub(vf64_from_bits(vi_or(biased, v_bits(vf64_set(0x1p84)))),
                 vf64_set(0x1p84 + 0x1p63));
}

PN_INLINE vf64 vf64_decode(vint raw, pn_dtype dtype) {
    if (dtype == PN_F64) return vf64_from_bits(raw);
    if (pn_is_float(dtype)) return vf64_from_f32(vf32_decode(raw, dtype), 0);
    if (dtype == PN_U32) return vf64_from_u52(vi_extend(raw, 32, 64, false), 0);
    bool is_signed = pn_is_signed_int(dtype);
    if (pn_size(dtype) < 8) return vf64_from_i32(vi_extend(raw, 8 * pn_size(dtype), 32, is_signed));
    return v_add(vf64_from_upper_bits(raw, is_signed), vf64_from_lower_bits(raw));
}

PN_INLINE vint vf64_encode(vf64 v, pn_dtype dtype) {
    return dtype == PN_F64 ? v_bits(v) : vf32_encode(vf32_from_f64(v), dtype);
}

PN_INLINE vf32 vf32_load(const void *p, pn_dtype dtype, int count) {
    return vf32_decode(vi_load_some(p, count, VECTOR_BYTES / 4, pn_size(dtype)), dtype);
}
PN_INLINE vf64 vf64_load(const void *p, pn_dtype dtype, int count) {
    return vf64_decode(vi_load_some(p, count, VECTOR_BYTES / 8, pn_size(dtype)), dtype);
}
PN_INLINE void vf32_store(void *p, vf32 v, pn_dtype dtype, int count) {
    vi_store_some(p, vf32_encode(v, dtype), count, VECTOR_BYTES / 4, pn_size(dtype));
}
PN_INLINE void vf64_store(void *p, vf64 v, pn_dtype dtype, int count) {
    vi_store_some(p, vf64_encode(v, dtype), count, VECTOR_BYTES / 8, pn_size(dtype));
}
