// A mask's logits: first at the prototypes' cells, then between them.
#include "simd/pixels.h"
#include "yolo/kernels/real/staging.h"

// A vector of cells. Four partial sums hide the latency of the additions.
PN_INLINE vf32 weigh_prototypes(const char *cells, int64_t pitch, int64_t ahead,
                                const float *coefficients) {
    vf32 sums[] = {v_set(0), v_set(0), v_set(0), v_set(0)};
    for (int first = 0; first < PN_COEFFICIENTS; first += 4) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++, cells += pitch) {
            if (ahead) v_prefetch(cells, ahead);
            sums[i] = v_fma(v_load(cells, PN_F32, LANES), v_set(coefficients[first + i]), sums[i]);
        }
    }
    return v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3]));
}

static void combine(const pn_strip *prototypes, const float *coefficients, int64_t cells,
                    float *staging, float *logits) {
    if (prototypes->dtype == PN_F32 && prototypes->field_stride == sizeof(float) &&
        cells >= LANES) {
        for (int64_t done = 0; done < cells; done += LANES) {
            int64_t at = pn_min(done, cells - LANES); // the last vector overlaps the one before
            v_put(logits + at,
                  weigh_prototypes(pn_skip_fields(*prototypes, at).data, prototypes->box_stride,
                                   prototypes->ahead, coefficients));
        }
        return;
    }
    for (int64_t done = 0; done < cells; done += PN_TILE) {
        int64_t some = pn_min(PN_TILE, cells - done), pitch = staged_rows(staging, some).pitch;
        pn_strip rest = pn_skip_fields(*prototypes, done);
        stage_rows(&rest, pn_all_of(PN_COEFFICIENTS), some, 0, staging);
        for (int64_t i = 0; i < some; i += LANES)
            v_put(logits + done + i,
                  weigh_prototypes((char *)(staging + i), pitch, 0, coefficients));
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
    for (; at < whole; at += VECTOR_BYTES)
        vi_store(pixels + at, threshold_vector(upper, lower, v_set(share), at));
    if (at < count)
        vi_store_some(pixels + at, threshold_vector(upper, lower, v_set(share), at),
                      (int)(count - at), VECTOR_BYTES, 1);
}

const pn_mask_kernels PN_DEFINE_KERNEL(pn_masks) = {combine, stretch, threshold};
