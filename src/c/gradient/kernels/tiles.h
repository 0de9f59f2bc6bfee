// The kernels of a norm's gradients. With n for the normalised x:
//   g  = dy * activation'(n * weight + bias)
//   dx = rstd * (g * weight - mean(g * weight) - n * mean(g * weight * n)), over a group
//   dweight = sum(g * n) and dbias = sum(g), over all that share the weight
// RMS norm lacks the first mean. So a first pass sums g and g * n, and a second writes dx.
#pragma once

#include "platform/dispatch.h"
#include "pynorm.h"

// Arrays in the kernel's precision. The kernels say how they are indexed.
typedef struct {
    const void *scale, *minus_pivot, *factor, *offset, *rstd; // as in pn_normalisers
    const void *minus_mean, *minus_slope;                     // minus the two means above
    const void *weight, *bias;
} pn_gradient_terms;

// Rows of contiguous elements. Where the dtype is the precision, the first pass leaves g in dx for
// the second; half types would lose digits, so for them it is computed twice.
typedef struct {
    const char *x, *dy;
    char *dx;
    int64_t rows, width, pitch; // the pitch is in bytes
    int64_t groups;             // of planes, each of `rows` rows
    pn_dtype dtype;
    pn_activation activation;
    pn_gradient_terms terms;
    bool is_plain; // every scale is 1, and every offset 0
} pn_gradient_tile;

// Past this many rows, sums down a column in the kernel's precision could pass their error bound.
enum { PN_MAX_PIXEL_ROWS = 256, PN_MAX_SUMMED_ROWS = 64 };
// The same for a lane that sums a plane, and then that plane of each sample.
enum { PN_MAX_SMALL_PLANE = 512, PN_MAX_SUMMED_SAMPLES = 16 };

// Arrays by column have room for this many more entries, since whole vectors are read and written.
enum { PN_GRADIENT_PADDING = 16 };

typedef void pn_gradient_writer(const pn_gradient_tile *tile);

// Planes: the weight and bias go by row, and the other terms by group. This summer takes one group.
// Its sums of g and g * n have one entry for each row, `step` apart.
typedef void pn_plane_summer(const pn_gradient_tile *tile, double *g, double *gn, int64_t step);
PN_DECLARE_KERNEL(pn_plane_summer, pn_sum_planes_f32);
PN_DECLARE_KERNEL(pn_plane_summer, pn_sum_planes_f64);
PN_DECLARE_KERNEL(pn_gradient_writer, pn_write_planes_f32);
PN_DECLARE_KERNEL(pn_gradient_writer, pn_write_planes_f64);

// Small planes: finds each group's means, and adds each row's sums of g and g * n to `lanes`, which
// has a vector of each for every row. pn_add_lanes then gives their totals.
enum { PN_LANE_SUM_BYTES = 2 * 32 };
typedef void pn_small_plane_summer(const pn_gradient_tile *tile, void *lanes, void *minus_mean,
                                   void *minus_slope);
PN_DECLARE_KERNEL(pn_small_plane_summer, pn_sum_small_planes_f32);
PN_DECLARE_KERNEL(pn_small_plane_summer, pn_sum_small_planes_f64);
typedef void pn_lane_adder(const void *lanes, int64_t rows, double *g, double *gn);
PN_DECLARE_KERNEL(pn_lane_adder, pn_add_lanes_f32);
PN_DECLARE_KERNEL(pn_lane_adder, pn_add_lanes_f64);

// Pixels: all terms go by column, as do the sums, which are in the kernel's precision.
typedef void pn_pixel_summer(const pn_gradient_tile *tile, void *g, void *gn);
PN_DECLARE_KERNEL(pn_pixel_summer, pn_sum_pixels_f32);
PN_DECLARE_KERNEL(pn_pixel_summer, pn_sum_pixels_f64);
PN_DECLARE_KERNEL(pn_gradient_writer, pn_write_pixels_f32);
PN_DECLARE_KERNEL(pn_gradient_writer, pn_write_pixels_f64);

// Rows that are groups, both passes: the weight and the sums go by column, and the normalisers by
// row. `g` may be NULL.
typedef void pn_row_differentiator(const pn_gradient_tile *tile, bool subtracts_mean, void *g,
                                   void *gn);
PN_DECLARE_KERNEL(pn_row_differentiator, pn_differentiate_rows_f32);
PN_DECLARE_KERNEL(pn_row_differentiator, pn_differentiate_rows_f64);
