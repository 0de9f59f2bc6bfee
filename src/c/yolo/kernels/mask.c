// A mask's logits: first at the prototypes' cells, then between them.
#include "simd/pixels.h"
#include "yolo/kernels/real/staging.h"

// Each prototype is a row of at least LANES floats, `pitch` bytes after the one before. Those often
// lie a multiple of 4 KB apart and evict each other, so four vectors use up a cache line at once.
// The last vectors overlap those before them.
PN_INLINE void weigh_prototypes(const char *rows, int64_t pitch, int64_t ahead,
                                const float *coefficients, int64_t cells, float *logits) {
    enum { VECTORS = 4 };
    for (int64_t done = 0; done < cells; done += VECTORS * LANES) {
        vf32 sums[VECTORS];
        int64_t at[VECTORS];
        for (int i = 0; i < VECTORS; i++)
            sums[i] = v_set(0), at[i] = pn_min(done + i * LANES, cells - LANES);
        const char *row = rows;
        for (int k = 0; k < PN_COEFFICIENTS; k++, row += pitch) {
#pragma GCC unroll 4
            for (int i = 0; i < VECTORS; i++) {
                const char *p = row + at[i] * (int64_t)sizeof(float);
                if (i % 2 == 0) v_prefetch(p, ahead);
                sums[i] = v_fma(v_load(p, PN_F32, LANES), v_set(coefficients[k]), sums[i]);
            }
            v_prefetch(row + (at[VECTORS - 1] + LANES - 1) * (int64_t)sizeof(float), ahead);
        }
        for (int i = 0; i < VECTORS; i++) v_put(logits + at[i], sums[i]);
    }
}

static void combine(const pn_strip *prototypes, const float *coefficients, int64_t cells,
                    float *staging, float *logits) {
    if (prototypes->dtype == PN_F32 && prototypes->field_stride == sizeof(float) &&
        cells >= LANES) {
        weigh_prototypes(prototypes->data, prototypes->box_stride, prototypes->ahead, coefficients,
                         cells, logits);
        return;
    }
    for (int64_t done = 0; done < cells; done += PN_TILE) {
        int64_t some = pn_min(PN_TILE, cells - done);
        pn_strip rest = pn_skip_fields(*prototypes, done);
        stage_rows(&rest, pn_all_of(PN_COEFFICIENTS), some, 0, staging);
        weigh_prototypes((char *)staging, staged_rows(staging, some).pitch, 0, coefficients,
                         pn_max(LANES, some), logits + done);
    }
}

// A cell's last vector runs over into the next cell's pixels, which are written later.
static void stretch(const float *logits, const int64_t *starts, int64_t cells, const float *shares,
                    float *row) {
    for (int64_t cell = 0; cell < cells; cell++) {
        vf32 left = v_set(logits[cell]), rise = v_set(logits[cell + 1] - logits[cell]);
        for (int64_t i = starts[cell], end = starts[cell + 1]; i < end; i += LANES)
            v_put(row + i, v_fma(v_get(shares + i), rise, left));
    }
}

PN_INLINE vint is_positive(const float *upper, const float *lower, vf32 share, int64_t at) {
    vf32 top = v_get(upper + at);
    return v_less(v_set(0), v_fma(v_sub(v_get(lower + at), top), share, top));
}

PN_INLINE vint threshold_vector(const float *upper, const float *lower, vf32 share, int64_t at) {
#define MASK(i) is_positive(upper, lower, share, at + i * LANES)
    return vi_and(vi_pack_masks(MASK(0), MASK(1), MASK(2), MASK(3)), vi_set(1, 8));
}

static void threshold(const float *upper, const float *lower, float share, int64_t count,
                      int64_t room, uint8_t *pixels) {
    int64_t at = 0, whole = pn_min(count, room - VECTOR_BYTES + 1);
    for (; at < whole; at += VECTOR_BYTES) {
        v_prefetch(pixels + at, 2048); // a new mask's memory is seldom in the cache
        vi_store(pixels + at, threshold_vector(upper, lower, v_set(share), at));
    }
    if (at < count)
        vi_store_some(pixels + at, threshold_vector(upper, lower, v_set(share), at),
                      (int)(count - at), VECTOR_BYTES, 1);
}

const pn_mask_kernels PN_DEFINE_KERNEL(pn_masks) = {combine, stretch, threshold};
