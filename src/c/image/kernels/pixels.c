// Resizing and colour, in 16-bit fixed point.
#include "simd/pixels.h"

#include "image/kernels/kernels.h"

// ---- Resizing ----

// One plain load and store moves both neighbours. NEON has no gather instruction.
PN_INLINE void gather_pairs(const uint8_t *row, const uint32_t *offsets, int bytes, int64_t ahead,
                            uint8_t *pairs, int64_t count) {
    enum { GROUP = 8 };
    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        v_prefetch(row + offsets[i], ahead);
        if (bytes == 8) v_prefetch(row + offsets[i + GROUP / 2], ahead);
#pragma GCC unroll 8
        for (int j = 0; j < GROUP; j++)
            memcpy(pairs + (i + j) * bytes, row + offsets[i + j], (size_t)bytes);
    }
    for (; i < count; i++) memcpy(pairs + i * bytes, row + offsets[i], (size_t)bytes);
}

static void gather(const uint8_t *row, const uint32_t *offsets, int bytes, int64_t ahead,
                   uint8_t *pairs, int64_t count) {
    if (bytes == 2)
        gather_pairs(row, offsets, 2, ahead, pairs, count);
    else if (bytes == 4)
        gather_pairs(row, offsets, 4, ahead, pairs, count);
    else
        gather_pairs(row, offsets, 8, ahead, pairs, count);
}

// Two groups, in Q6. Rounding in both directions together errs by under 1/40 of a grey level.
PN_INLINE vint blend_groups(const pn_blend *from, const pn_taps *taps, int first, bool two_rows) {
    vint picks = vi_load(taps->picks[first]), across = vi_load(taps->across[first]);
    uint32_t low = taps->starts[first], high = taps->starts[first + 1];
    v_prefetch(from->upper + taps->starts[first / 2], from->ahead);
    vint upper = vi_blend_pairs(vi_look_up(from->upper + low, from->upper + high, picks), across);
    if (!two_rows) return upper;
    v_prefetch(from->lower + taps->starts[first / 2], from->ahead);
    vint lower = vi_blend_pairs(vi_look_up(from->lower + low, from->lower + high, picks), across);
    vint down = vi_set((uint16_t)from->down, 16);
    return vi_add(upper, vi_times_q15(vi_sub(upper, lower, 16), down), 16);
}

PN_INLINE void blend_rows(pn_blend from, uint8_t *row, int64_t bytes, bool two_rows) {
    const pn_taps *taps = from.taps;
    for (int64_t at = 0; at < bytes; at += 4 * PN_GROUP, taps++) {
        vint even = blend_groups(&from, taps, 0, two_rows);
        vi_store(row + at, vi_pack_rounded(even, blend_groups(&from, taps, 2, two_rows), 6));
    }
}

static void blend(const pn_blend *from, uint8_t *row, int64_t bytes) {
    if (from->down)
        blend_rows(*from, row, bytes, true);
    else
        blend_rows(*from, row, bytes, false);
}

// ---- Channels ----

PN_INLINE void split_pixels(const uint8_t *pixels, int channels, uint8_t *const planes[],
                            int64_t count) {
    uint8_t *to[] = {planes[0], planes[1], planes[channels - 1]};
    for (int64_t i = 0; i < count; i += VECTOR_BYTES) {
#pragma GCC unroll 3
        for (int c = 0; c < channels; c++)
            vi_store(to[c] + i,
                     vi_load_every((const char *)pixels + i * channels + c, channels, 8));
    }
}

static void split(const uint8_t *pixels, int channels, uint8_t *const planes[], int64_t count) {
    if (channels == 2)
        split_pixels(pixels, 2, planes, count);
    else
        split_pixels(pixels, 3, planes, count);
}

static void interleave(const uint8_t *const planes[3], uint8_t *pixels, int64_t count) {
    const uint8_t *a = planes[0], *b = planes[1], *c = planes[2];
    for (int64_t i = 0; i < count; i += VECTOR_BYTES)
        vi_store_triples(pixels + 3 * i, vi_load(a + i), vi_load(b + i), vi_load(c + i));
}

// From Q7 to Q5, which has room for a colour that is far outside a byte.
PN_INLINE vint times(vint q7, double factor) {
    return vi_times_q15(q7, vi_set((uint64_t)(factor * (1 << 13) + 0.5), 16));
}

PN_INLINE vint less(vint bytes, int part, int level) {
    return vi_sub(vi_unpack_q7(bytes, part), vi_set((uint64_t)level << 7, 16), 16);
}

// BT.601 with limited range, to the three decimals that OpenCV uses.
static void yuv_to_rgb(uint8_t *const planes[3], int64_t count) {
    uint8_t *first = planes[0], *second = planes[1], *third = planes[2];
    for (int64_t i = 0; i < count; i += VECTOR_BYTES) {
        vint y = vi_extreme(vi_load(first + i), vi_set(16, 8), 8, false, true);
        vint u = vi_load(second + i), v = vi_load(third + i), red[2], green[2], blue[2];
#pragma GCC unroll 2
        for (int part = 0; part < 2; part++) {
            vint luma = times(less(y, part, 16), 1.164);
            vint cb = less(u, part, 128), cr = less(v, part, 128);
            red[part] = vi_add(luma, times(cr, 1.596), 16);
            green[part] = vi_sub(luma, vi_add(times(cb, 0.391), times(cr, 0.813), 16), 16);
            blue[part] = vi_add(luma, times(cb, 2.018), 16);
        }
        vi_store(first + i, vi_pack_rounded(red[0], red[1], 5));
        vi_store(second + i, vi_pack_rounded(green[0], green[1], 5));
        vi_store(third + i, vi_pack_rounded(blue[0], blue[1], 5));
    }
}

// ---- Integer results ----

// Takes each of the four bytes of a 32-bit lane in turn, so nothing has to be widened or packed.
static void quantize(const uint8_t *plane, pn_quantizer how, uint8_t *to, int64_t count) {
    float least = how.dtype == PN_I8 ? -128 : 0;
    vint low_byte = vi_set(0xff, 32);
    for (int64_t i = 0; i < count; i += VECTOR_BYTES) {
        vint bytes = vi_load(plane + i), result = vi_zero();
#pragma GCC unroll 4
        for (int shift = 0; shift < 32; shift += 8) {
            vf32 v = vf32_from_i32(vi_and(vi_shift_right(bytes, shift, 32), low_byte));
            v = v_fma(v_sub(v, vf32_set(how.mean)), vf32_set(how.gain), vf32_set(how.zero_point));
            v = v_min(vf32_set(least + 255), v_max(vf32_set(least), v));
            // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
            vint rounded = vi_and(v_bits(v_add(v, vf32_set(0x1.8p23f))), low_byte);
            result = vi_or(result, vi_shift_left(rounded, shift, 32));
        }
        vi_store(to + i, result);
    }
}

static void add(const uint8_t *plane, uint8_t addend, uint8_t *to, int64_t count) {
    for (int64_t i = 0; i < count; i += VECTOR_BYTES)
        vi_store(to + i, vi_add(vi_load(plane + i), vi_set(addend, 8), 8));
}

const pn_pixel_kernels PN_DEFINE_KERNEL(pn_pixels) = {gather,   blend, split,     yuv_to_rgb,
                                                      quantize, add,   interleave};
