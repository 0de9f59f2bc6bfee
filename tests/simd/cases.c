// A case for each word of the SIMD vocabulary. harness.h defines the inputs and the SAME macros.
// Groups are inlined with constant arguments, as in a kernel. The build for scalar.h must have
// every case that any instruction set has.
#include <math.h>

#include "harness.h"
#include "simd/pixels.h"
#include "simd/sort.h"

// ---- Operands and summaries, made without the vocabulary ----

typedef union {
    vint v;
    vf32 f32;
    vf64 f64;
    uint8_t u8[VECTOR_BYTES];
    uint32_t u32[VECTOR_BYTES / 4];
    uint64_t u64[VECTOR_BYTES / 8];
    float floats[VECTOR_BYTES / 4];
    double doubles[VECTOR_BYTES / 8];
} lanes;
#define LANES_OF(vector) ((lanes){.v = (vector)})
#define HELPER static __attribute__((noinline, unused))

// A mask in lanes of `bits`. Each value of `from` gives another.
HELPER vint mask_of(int bits, int from) {
    lanes bytes = LANES_OF(byte_mask), mask;
    for (int at = 0; at < VECTOR_BYTES; at++)
        mask.u8[at] = bytes.u8[(at - at % (bits / 8) + from) % VECTOR_BYTES];
    return mask.v;
}

// Keeps these bits of each 64.
HELPER vint only(vint v, uint64_t kept) {
    lanes each = LANES_OF(v);
    for (int i = 0; i < VECTOR_BYTES / 8; i++) each.u64[i] &= kept;
    return each.v;
}

// The first `bytes` of each 16, or of the vector if that is more.
HELPER vint fronts(vint v, int bytes) {
    lanes each = LANES_OF(v);
    for (int at = 0; at < VECTOR_BYTES; at++)
        if ((bytes < 16 ? at % 16 : at) >= bytes) each.u8[at] = 0;
    return each.v;
}

HELPER vint nan_as(vint v, double value, int bits) {
    lanes each = LANES_OF(v);
    for (int i = 0; i < VECTOR_BITS / bits; i++) {
        if (bits == 32 && isnan(each.floats[i])) each.floats[i] = (float)value;
        if (bits == 64 && isnan(each.doubles[i])) each.doubles[i] = value;
    }
    return each.v;
}

// Of the lanes in some bytes, modulo their range. Their squares too, if `with_squares`.
HELPER uint64_t sum_of(const void *p, int bytes, int bits, bool with_squares) {
    uint64_t sum = 0;
    for (int at = 0; at < bytes; at += bits / 8) {
        uint64_t lane = 0;
        memcpy(&lane, (const char *)p + at, (size_t)bits / 8);
        sum += with_squares ? lane * (lane + 1) + lane : lane;
    }
    return bits == 32 ? (uint32_t)sum : sum;
}
#define TOTAL(v, bits) sum_of(&v, VECTOR_BYTES, bits, false)

// SIMD rounds a multiply-add once, where scalar.h may round twice. So from here on the C library
// defines it, and the activations built on it have one right answer.
#ifdef PN_PLAIN_C
HELPER vf32 fused_f32(vf32 x, vf32 y, vf32 z) {
    EACH_REAL(vf32, fmaf(x.lane[i], y.lane[i], z.lane[i]));
}
HELPER vf64 fused_f64(vf64 x, vf64 y, vf64 z) {
    EACH_REAL(vf64, fma(x.lane[i], y.lane[i], z.lane[i]));
}
#endif

// With few bits in each operand nothing rounds, so scalar.h's own word must agree.
static void exact_multiply_adds(void) {
    lanes x = LANES_OF(a), y = LANES_OF(b), wide_x, wide_y;
    for (int i = 0; i < VECTOR_BYTES / 4; i++) {
        wide_x.doubles[i / 2] = x.floats[i] = (int8_t)x.u32[i] / 8.f;
        wide_y.doubles[i / 2] = y.floats[i] = (int8_t)y.u32[i];
    }
    with("exact products");
    SAME(vf32_fma(x.f32, y.f32, x.f32));
    SAME(vf64_fma(wide_x.f64, wide_y.f64, wide_x.f64));
}

#ifdef PN_PLAIN_C
#define vf32_fma fused_f32
#define vf64_fma fused_f64
#endif
#include "simd/activation.h"

// ---- Memory ----

PN_INLINE void low_bytes(int bytes) {
    with("bytes %d", bytes);
    SAME_FIRST(vi_load_low(input(bytes), bytes), bytes);
    SAME_STORE(vi_store_low(out, a, bytes), bytes);
    if (2 * bytes >= VECTOR_BYTES) SAME_STORE(vi_store_uncached(out, a, bytes), bytes);
}

// `most` elements fill a vector of lanes of `bits`.
PN_INLINE void some_elements(int size, int bits) {
    int most = VECTOR_BITS / bits, count = up_to(most);
    with("size %d, lanes of %d bits", size, bits);
    SAME_FIRST(vi_load_some(input(count * size), count, most, size), most * size);
    SAME_FIRST(vi_load_some(input(most * size), most, most, size), most * size);
    SAME_STORE(vi_store_some(out, a, count, most, size), count * size);
    SAME_STORE(vi_store_some(out, a, most, most, size), most * size);
    if (size == 1) SAME(vi_load_unselected((const uint8_t *)input(count), count, bits));
}

static void memory(void) {
    int bytes = up_to(VECTOR_BYTES), step = 3 + up_to(1);
    with("");
    SAME(vi_load(input(VECTOR_BYTES + up_to(7))));
    SAME(vi_load_once(input(VECTOR_BYTES)));
    SAME_STORE(vi_store(out, a), VECTOR_BYTES);
    SAME(vi_first_bytes(bytes));
    SAME(vi_load_spaced_bytes(input((VECTOR_BYTES / 4 - 1) * step + 1), step));
    SAME(vi_load_pieces(input(16 + (VECTOR_BYTES / 16 - 1) * 21), 21));
    SAME_IN(step_pointer(output(8), step), result - output(8));
#ifdef PN_HAS_PARTIAL_VECTORS
    SAME(vi_load_bytes(input(bytes), bytes, VECTOR_BYTES));
    SAME(vi_load_bytes(input(bytes / 2), bytes / 2, VECTOR_BYTES / 2));
    SAME_STORE(vi_store_bytes(out, a, bytes, VECTOR_BYTES), bytes);
    SAME_STORE(vi_store_bytes(out, a, bytes / 2, VECTOR_BYTES / 2), bytes / 2);
#endif
#if defined(PN_PLAIN_C) || defined(PN_HAS_MASKED_LOAD)
    SAME(vi_load_words(input(bytes / 4 * 4), bytes / 4));
#endif
#if defined(PN_PLAIN_C) || defined(PN_HAS_LOAD_AFRESH)
    SAME(vi_load_afresh(input(16)));
#endif
#if defined(PN_PLAIN_C) || defined(PN_HAS_STRUCTURE_LOADS)
    SAME_STORE(vi_load_triples((vint *)out, input(3 * VECTOR_BYTES), 8), 3 * VECTOR_BYTES);
    SAME_STORE(vi_load_triples((vint *)out, input(3 * VECTOR_BYTES), 16), 3 * VECTOR_BYTES);
#endif

    // Hints change nothing, and may point past the end of memory.
    SAME_STORE(v_fence(), 0);
    SAME_STORE(v_hold_loads(), 0);
    SAME_STORE(v_prefetch(out, 64), 0);
    SAME_STORE(v_read_ahead(out, 128), 0);
    SAME_STORE(v_read_streams_ahead(out, 64), 0);

    low_bytes(4), low_bytes(8), low_bytes(16), low_bytes(32);
    if (VECTOR_BYTES == 64) low_bytes(VECTOR_BYTES);
    some_elements(1, 8), some_elements(1, 16), some_elements(1, 32), some_elements(1, 64);
    some_elements(2, 16), some_elements(2, 32), some_elements(2, 64);
    some_elements(4, 32), some_elements(4, 64), some_elements(8, 64);
}

// ---- Integers ----

static void whole_vectors(void) {
    lanes one_bit = {.u8 = {0}};
    one_bit.u8[up_to(VECTOR_BYTES - 1)] = (uint8_t)(1 << up_to(8));
    with("");
    SAME(vi_zero());
    SAME(vi_ones());
    SAME(vi_first_word(a));
    SAME(vi_any(one_bit.v));
    SAME(vi_and(a, b));
    SAME(vi_and_not(a, b));
    SAME(vi_or(a, b));
    SAME(vi_xor(a, b));
    SAME(vi_select(byte_mask, a, b));
    SAME_FIRST(vi_upper_halves(a), VECTOR_BYTES / 2);
    SAME(vi_into_upper_halves(a));
    SAME(vi_add_pairs_u8(a, b));
    SAME_IN(vi_slide_down(a, 1), fronts(result, 1));
    SAME_IN(vi_slide_down(a, 2), fronts(result, 2));
    SAME_IN(vi_slide_down(a, 4), fronts(result, 4));
    SAME_IN(vi_slide_down(a, 8), fronts(result, 8));
    SAME_IN(vi_slide_down(a, 16), fronts(result, 16));
    SAME_IN(vi_slide_down(a, VECTOR_BYTES / 2), fronts(result, VECTOR_BYTES / 2));
#if PN_VECTOR_BYTES == 32
    const uint64_t *words = (const uint64_t *)input(32);
    SAME(vi_from_words(words[0], words[1], words[2], words[3]));
#endif
}

PN_INLINE void lanes_of_width(int bits) {
    vtriple colours = {{a, b, c}};
    with("bits %d", bits);
    SAME(vi_set(LANES_OF(a).u64[0], bits));
    SAME(vi_add(a, b, bits));
    SAME(vi_sub(a, b, bits));
    SAME(vi_equal(a, b, bits));
    SAME(vi_greater(a, b, bits));
    SAME(vi_negative(a, bits));
    SAME(vi_min(a, b, bits));
    SAME(vi_extreme(a, b, bits, true, false));
    SAME(vi_extreme(a, b, bits, true, true));
    SAME(vi_extend(a, bits, 64, true));
    SAME(vi_extend(a, bits, 64, false));
    SAME_IN(vi_mask_bits(mask_of(bits, 0), bits), (uint64_t)result);
    SAME(vi_zip(a, b, 0, bits));
    SAME(vi_zip(a, b, 1, bits));
    SAME(separate_channels(colours, bits));
    if (bits > 8) SAME(vi_swap_bytes(a, bits));
    if (bits <= 32) {
        SAME(vi_extreme(a, b, bits, false, false));
        SAME(vi_extreme(a, b, bits, false, true));
        SAME(vi_extend(a, bits, 32, true));
        SAME(vi_extend(a, bits, 32, false));
#if PN_VECTOR_BYTES == 32
        SAME(vi_load_every(input(2 * VECTOR_BYTES), 2, bits));
        SAME(vi_load_every(input(3 * VECTOR_BYTES), 3, bits));
        SAME(vi_load_every(input(4 * VECTOR_BYTES), 4, bits));
#endif
    }
    if (bits <= 16) {
        SAME(vi_extend(a, bits, 16, true));
        SAME(vi_extend(a, bits, 16, false));
    }
}

// The order of the lanes on each side is unspecified.
typedef struct {
    uint64_t stored, low, high;
} sides;
HELPER sides sides_of(const char *start, const char *end, int stored, int bits) {
    int above = VECTOR_BYTES - stored;
    return (sides){(uint64_t)stored, sum_of(start, stored, bits, true),
                   sum_of(end - above, above, bits, true)};
}

HELPER vint chosen_lanes(const char *p, int stored) {
    lanes chosen = {.u8 = {0}};
    memcpy(&chosen, p, (size_t)stored);
    chosen.u8[0] ^= (uint8_t)stored;
    return chosen.v;
}

PN_INLINE void wide_lanes(int bits) {
    int count = VECTOR_BITS / bits, pitch = bits / 2 + 5, room = (1 + up_to(2)) * VECTOR_BYTES;
    with("bits %d", bits);
    SAME(vi_shift_left(a, 1, bits));
    SAME(vi_shift_left(a, bits - 9, bits));
    SAME(vi_shift_right(a, 1, bits));
    SAME(vi_shift_right(a, bits - 1, bits));
    SAME(vi_sum_lanes(a, bits));
    SAME(vi_count_greater(c, a, b, bits));
    SAME_STORE(vi_store_columns(out, pitch, a, b, c, d, bits), (count - 1) * pitch + bits / 2);
    char *p = output(VECTOR_BYTES);
    SAME_IN(vi_store_chosen(p, a, mask_of(bits, 0)), chosen_lanes(p, result));
    p = output(room);
    SAME_IN(vi_store_split(p, p + room, a, b, bits), sides_of(p, p + room, result, bits));
}

// AVX-512 has the totals only with dot products.
#if !defined(PN_AVX512) || defined(__AVX512VNNI__)
#define HAS_TOTALS
#endif

PN_INLINE void widening(int part) {
    with("part %d", part);
#ifndef PN_NEON
    SAME(vi_widen(a, part, 8));
    SAME(vi_widen(a, part, 16));
    SAME(vi_widen(a, part, 32));
#endif
    SAME(vi_add_widened(a, b, part, 8));
    SAME(vi_add_widened(a, b, part, 16));
    SAME(vi_add_widened(a, b, part, 32));
    SAME(vi_widened_square(a, part, 8));
    SAME(vi_widened_square(a, part, 16));
    SAME(vi_join(a, b, part));
    SAME(vi_zip_u8(a, b, part));
#if defined(PN_PLAIN_C) || defined(PN_HAS_PAIRS_OF_SHORTS)
    SAME(vi_zip_u16(a, b, part));
    SAME(vi_add_pairs_u16(a, b));
    SAME(vi_add_squared_pairs_u16(a, b, part));
#endif
#ifdef HAS_TOTALS
    SAME(vi_add_squared_pairs_u8(a, b, part));
#endif
}

static void totals(void) {
    with("");
#ifdef HAS_TOTALS
    SAME_IN(vi_total_u8(a, b), TOTAL(result, 32));
    SAME_IN(vi_total_squares_u8(a, b),
            (uint32_t)(TOTAL(result, 32) + PN_SQUARES_BIAS * TOTAL(b, 8)));
    SAME_IN(vi_total_i16(a, b), TOTAL(result, 32));
    SAME_IN(vi_total_squares_i16(a, b), TOTAL(result, 64));
#endif
}

// ---- Floats ----

// Adding +0 hides the sign of a zero.
#define REAL_CASES(V, member, bits)                                                                \
    do {                                                                                           \
        V x = LANES_OF(a).member, y = LANES_OF(b).member, z = LANES_OF(c).member;                  \
        V number = LANES_OF(nan_as(a, 3, bits)).member, zero = {0};                                \
        SAME(V##_set(V##_first(x)));                                                               \
        SAME(V##_first(x));                                                                        \
        SAME(V##_bits(x));                                                                         \
        SAME(V##_from_bits(a));                                                                    \
        SAME(V##_neg(x));                                                                          \
        SAME(V##_abs(x));                                                                          \
        SAME(V##_add(x, y));                                                                       \
        SAME(V##_sub(x, y));                                                                       \
        SAME(V##_mul(x, y));                                                                       \
        SAME(V##_div(x, y));                                                                       \
        SAME(V##_fma(x, y, z));                                                                    \
        SAME_IN(V##_min(number, y), v_add(result, zero));                                          \
        SAME_IN(V##_max(number, y), v_add(result, zero));                                          \
        SAME(V##_minimum(x, y));                                                                   \
        SAME(V##_raise(number, y));                                                                \
        SAME(V##_less(x, y));                                                                      \
        SAME(V##_less_equal(x, y));                                                                \
        SAME(V##_equal(x, y));                                                                     \
        SAME(V##_unordered(x, y));                                                                 \
        SAME(V##_zero_if_at_most(x, y));                                                           \
        SAME(V##_zero_unless_below(x, y));                                                         \
    } while (0)

static void floats(void) {
    with("");
    REAL_CASES(vf32, f32, 32);
    REAL_CASES(vf64, f64, 64);

    vf32 x = LANES_OF(a).f32, y = LANES_OF(b).f32, plain_nan = LANES_OF(nan_as(a, NAN, 32)).f32;
    vf64 wide = LANES_OF(a).f64;
    SAME(vf64_sqrt(wide));
    SAME(vf64_pick_rows((const double *)input(MEMORY_BYTES), only(a, 7), 16));
#if PN_VECTOR_BYTES == 32
    SAME(vf64_sum_lanes(wide));
    SAME(vf32_add_pairs(x, y));
    SAME(vf64_add_pairs(wide, LANES_OF(b).f64));
#endif
    SAME(vf32_from_i32(a));
    SAME(vf64_from_i32(a));
    SAME(vf64_from_f32(x, 0));
    SAME(vf64_from_f32(x, 1));
    SAME(vf32_from_f64(wide));
    SAME(vf32_from_f16(a));
    SAME_FIRST(vf32_to_f16(plain_nan), VECTOR_BYTES / 2);
    SAME_FIRST(vf32_to_bf16(x), VECTOR_BYTES / 2);
    SAME(vf64_from_u52(only(a, (1ull << 52) - 1), 3));
    SAME(vf64_from_lower_bits(a));
    SAME(vf64_from_upper_bits(a, true));
    SAME(vf64_from_upper_bits(a, false));

    SAME(v_exp(x));
    SAME(v_sigmoid(x));
    SAME(v_times_sigmoid(y, x));
    SAME(v_relu(x));
}

PN_INLINE void elements_of(pn_dtype dtype) {
    int size = pn_size(dtype), few = up_to(VECTOR_BYTES / 8), count = up_to(VECTOR_BYTES / 4);
    vf32 x = LANES_OF(nan_as(a, NAN, 32)).f32;
    vf64 wide = LANES_OF(nan_as(a, NAN, 64)).f64;
    with("dtype %d", dtype);
    SAME(vf64_decode(a, dtype));
    SAME(vf64_load(input(few * size), dtype, few));
    if (size < 8 && dtype != PN_U32) {
        SAME(vf32_decode(a, dtype));
        SAME(vf32_load(input(count * size), dtype, count));
    }
    if (!pn_is_float(dtype)) return;
    SAME_FIRST(vf64_encode(wide, dtype), VECTOR_BYTES / 8 * size);
    SAME_STORE(vf64_store(out, wide, dtype, few), few * size);
    if (size == 8) return;
    SAME_FIRST(vf32_encode(x, dtype), VECTOR_BYTES / 4 * size);
    SAME_STORE(vf32_store(out, x, dtype, count), count * size);
}

static void dtypes(void) {
    elements_of(PN_F16), elements_of(PN_BF16), elements_of(PN_F32), elements_of(PN_F64);
    elements_of(PN_U8), elements_of(PN_I8), elements_of(PN_U16), elements_of(PN_I16);
    elements_of(PN_U32), elements_of(PN_I32), elements_of(PN_U64), elements_of(PN_I64);
}

// ---- Pixels, whose kernels have no copy for AVX-512 ----

static void pixels(void) {
    with("");
#if PN_VECTOR_BYTES == 32
    const uint8_t *low = (const uint8_t *)input(75), *high = (const uint8_t *)input(32);
    vint odd = vi_or(a, vi_set(1, 16)); // and so not -32768
    SAME(vi_unpack_q7(a, 0));
    SAME(vi_unpack_q7(a, 1));
    SAME(vi_unpack_centred_q7(a, 0));
    SAME(vi_unpack_centred_q7(a, 1));
    SAME(vi_excess_u8(a, b));
    SAME(vf32_from_byte_of_lanes(a, 0));
    SAME(vf32_from_byte_of_lanes(a, 1));
    SAME(vf32_from_byte_of_lanes(a, 2));
    SAME(vf32_from_byte_of_lanes(a, 3));
    SAME(vi_merge_low_bytes(a, b, c, d));
    static const int weights[] = {9798, 19235, 3735};
    SAME(vi_weigh_bytes(a, b, c, weights));
    SAME(vi_pack_rounded(a, b, 2));
    SAME(vi_pack_rounded(a, b, 5));
    SAME(vi_pack_rounded(a, b, 6));
    SAME(vi_times_q15(odd, b));
    SAME(vi_pack_firsts(a, b));
    for (int channel = 0; channel < 3; channel++) {
        SAME(vi_split_pixels((const uint8_t *)input(64), 2).of[channel]);
        SAME(vi_split_pixels((const uint8_t *)input(96), 3).of[channel]);
        SAME(vi_split_pixels((const uint8_t *)input(128), 4).of[channel]);
    }
    SAME(vi_look_up(low, high, only(a, 0x1f1f1f1f1f1f1f1f)));
    SAME(vi_look_up_near((const uint8_t *)input(16), high, only(a, 0x0f0f0f0f0f0f0f0f)));
    SAME(vi_load_channel((const uint8_t *)input(36) + 4, 3));
    SAME(vi_load_channel((const uint8_t *)input(32), 4));
    SAME(vi_blend_pairs(a, b));
    SAME_STORE(vi_store_triples((uint8_t *)out, a, b, c), 3 * VECTOR_BYTES);
    SAME(vi_pack_masks(mask_of(32, 0), mask_of(32, 1), mask_of(32, 2), mask_of(32, 3)));
#endif
}

void run_cases(void) {
    memory();
    whole_vectors();
    lanes_of_width(8), lanes_of_width(16), lanes_of_width(32), lanes_of_width(64);
    wide_lanes(32), wide_lanes(64);
    widening(0), widening(1);
    totals();
    exact_multiply_adds();
    floats();
    dtypes();
    pixels();
}
