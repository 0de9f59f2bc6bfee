// One box against the kept ones, a lane each.
#include <math.h>

#include "yolo/kernels/real/staging.h"

enum { X1, Y1, X2, Y2, AREA };

typedef struct {
    real corners[4], area;
} measured;

// The area is 0 where it would not be positive and finite: such a box overlaps nothing, and
// keeping it out of the tests keeps NaN out of them.
PN_INLINE measured measure(const void *corners) {
    measured box;
    memcpy(box.corners, corners, sizeof box.corners);
    real width = box.corners[X2] - box.corners[X1];
    box.area = width * (box.corners[Y2] - box.corners[Y1]);
    if (!(width > 0 && box.area > 0 && box.area < INFINITY)) box.area = 0;
    return box;
}

typedef struct {
    vreal shared, covered;
} overlap;

// Where the boxes are apart, `shared` is zero or negative.
PN_INLINE overlap overlap_with(measured box, const real *kept) {
#define KEPT(plane) v_get(kept + plane * PN_BLOCK_BOXES)
#define COMMON(low, high)                                                                          \
    v_sub(v_min(v_set(box.corners[high]), KEPT(high)), v_max(v_set(box.corners[low]), KEPT(low)))
    vreal shared = v_mul(v_max(v_set(0), COMMON(X1, X2)), COMMON(Y1, Y2));
    return (overlap){shared, v_sub(v_add(v_set(box.area), KEPT(AREA)), shared)};
}

static int64_t test(const char *pool, int64_t offset, const void *corners, double iou_threshold) {
    measured box = measure(corners);
    if (box.area == 0) return offset;
    vreal threshold = v_set((real)iou_threshold), nearly = v_set((real)(iou_threshold * 0.999999));
    for (;;) {
        const pn_block *block = (const pn_block *)(pool + offset);
        const real *kept = (const real *)(block + 1);
        // A product, with a margin for its rounding, spares most divisions.
        vint likely = vi_zero();
#pragma GCC unroll 2
        for (int i = 0; i < PN_BLOCK_BOXES; i += LANES) {
            overlap o = overlap_with(box, kept + i);
            likely = vi_or(likely, v_less(v_mul(nearly, o.covered), o.shared));
        }
        if (__builtin_expect(vi_any(likely), 0)) {
            for (int i = 0; i < PN_BLOCK_BOXES; i += LANES) {
                overlap o = overlap_with(box, kept + i);
                if (vi_any(v_less(threshold, v_div(o.shared, o.covered)))) return PN_SUPPRESSED;
            }
        }
        if (!block->next) return offset;
        offset = block->next;
    }
}

static void append(pn_block *block, const void *corners) {
    measured box = measure(corners);
    if (box.area == 0) return;
    real *slot = (real *)(block + 1) + block->used++;
    for (int plane = X1; plane <= Y2; plane++) slot[plane * PN_BLOCK_BOXES] = box.corners[plane];
    slot[AREA * PN_BLOCK_BOXES] = box.area;
}

const pn_overlap_kernels PN_DEFINE_REAL_KERNEL(pn_overlap) = {test, append};
