// The second pass of a norm:
//   y = activation(((x * scale + minus_pivot) * factor + offset) * weight + bias)
// The pivot is the `real` nearest the mean, so subtracting it is exact where it would cancel, and
// the offset carries the rest of the mean. A mean within one standard deviation of zero cannot
// cancel much, so there the pivot is 0, and a tile of such results skips the subtraction.
#pragma once

#include <stddef.h>

#include "core/dtypes.h"
#include "platform/dispatch.h"
#include "pynorm.h"

// Arrays in the kernel's precision.
typedef struct {
    void *minus_pivot, *factor, *offset;
    void *scale;     // NULL if all are 1
    bool is_centred; // every minus_pivot is -0
} pn_coefficients;

PN_INLINE void *pn_skip_reals(const void *array, int64_t entries, pn_dtype real) {
    return array ? (char *)array + entries * pn_size(real) : NULL;
}

PN_INLINE pn_coefficients pn_skip_coefficients(pn_coefficients c, int64_t entries, pn_dtype real) {
    int64_t bytes = entries * pn_size(real);
    return (pn_coefficients){(char *)c.minus_pivot + bytes, (char *)c.factor + bytes,
                             (char *)c.offset + bytes, pn_skip_reals(c.scale, entries, real),
                             c.is_centred};
}

// For each byte of x, in reads of it.
PN_INLINE int pn_cost_of_applying(const pn_norm_args *args) {
    return (pn_is_costly(args->activation) ? 6 : 2) * pn_size(args->real) / pn_size(args->x_dtype);
}

enum { PN_MIN_SPACED_ROW = 16, PN_NEAR_PREFETCH = 4096 };

typedef struct {
    const char *x;
    char *y; // x itself, or disjoint from it
    int64_t rows, width, x_stride, y_stride;
    pn_dtype dtype; // of x and y: the precision, or a half type if that is float32
    // If not 0, x is uint8 instead, with its elements this far apart: 1, or 3 or 4 in rows of
    // PN_MIN_SPACED_ROW or more that have their own statistics. Only for float32, with no scale,
    // parameter or activation.
    int byte_step;
    pn_activation activation;
    pn_coefficients stats;
    const void *weight, *bias; // each may be NULL
    // Each set has one entry per column if `by_column`, and otherwise one per row, `step` apart.
    bool stats_by_column, params_by_column;
    int64_t stats_step, params_step;
    bool may_premultiply; // a row's weight and bias into its factor and offset: see premultiply.h
    int64_t prefetch;     // how far from x the data lies that is wanted next, in bytes
    bool uncached;        // write y past the caches, which pn_fence must follow
} pn_affine_tile;

typedef void pn_affine_kernel(const pn_affine_tile *tile);
PN_DECLARE_WIDE_KERNEL(pn_affine_kernel, pn_affine_bytes);
PN_DECLARE_WIDE_KERNEL(pn_affine_kernel, pn_affine_f16);
PN_DECLARE_WIDE_KERNEL(pn_affine_kernel, pn_affine_bf16);
PN_DECLARE_WIDE_KERNEL(pn_affine_kernel, pn_affine_f32);
PN_DECLARE_WIDE_KERNEL(pn_affine_kernel, pn_affine_f64);

// Shows this thread's uncached writes to the others. It waits for memory, so call it seldom.
typedef void pn_fence_kernel(void);
PN_DECLARE_KERNEL(pn_fence_kernel, pn_fence);

static inline pn_affine_kernel *pn_affine_for(const pn_affine_tile *tile) {
    if (tile->byte_step) return PN_KERNEL(pn_affine_bytes);
    switch (tile->dtype) {
    case PN_F16: return PN_KERNEL(pn_affine_f16);
    case PN_BF16: return PN_KERNEL(pn_affine_bf16);
    case PN_F32:
    case PN_F64: PN_CASE_INTEGERS break;
    }
    return tile->activation == PN_IDENTITY ? PN_LIGHT_KERNEL(pn_affine, tile->dtype)
                                           : PN_REAL_KERNEL(pn_affine, tile->dtype);
}

static inline void pn_affine(const pn_affine_tile *tile) { pn_affine_for(tile)(tile); }

// Writes one entry of `to` per turn of two loops, premultiplied by the weight and bias. It may
// write 32 bytes past the last.
typedef struct {
    pn_coefficients to, from;
    const void *weight, *bias; // each may be NULL
    pn_dim outer, inner;
} pn_pattern;

typedef void pn_pattern_kernel(const pn_pattern *pattern);
PN_DECLARE_KERNEL(pn_pattern_kernel, pn_write_pattern_f32);
PN_DECLARE_KERNEL(pn_pattern_kernel, pn_write_pattern_f64);
