// What the schedules of the gradients share.
#pragma once

#include "core/nest.h"
#include "gradient/api.h"
#include "gradient/kernels/tiles.h"
#include "norm/normalisers.h"

typedef struct {
    const pn_gradient_args *args;
    pn_normalisers normalisers; // of each group, or under PN_ROWS of each row
    bool is_plain;              // as in pn_gradient_tile
    const void *weight, *bias;  // ones and zeros where the call has none
    int64_t work;               // as pn_threads_for counts it
} pn_gradient_job;

PN_INLINE void *pn_real_at(const pn_gradient_args *args, const void *array, int64_t index) {
    return (char *)array + index * pn_size(args->real);
}

PN_INLINE double pn_get_real(const void *array, int64_t at, pn_dtype real) {
    return real == PN_F32 ? ((const float *)array)[at] : ((const double *)array)[at];
}

// A tile of rows of `pitch` elements, from element `first` on, with the normalisers from `group`
// on.
pn_gradient_tile pn_gradient_tile_at(const pn_gradient_job *job, int64_t first, int64_t rows,
                                     int64_t width, int64_t pitch, int64_t group);

// Adds up blocks of sums of g and of g * n, and so gives those of dbias and dweight that the call
// wants. Each array is (blocks, pitch), and under PN_ROWS has that for each sample.
void pn_add_blocks(const pn_gradient_args *args, const void *g, const void *gn, pn_dtype dtype,
                   int64_t blocks, int64_t pitch);

bool pn_has_small_planes(const pn_gradient_args *args);
pn_status pn_differentiate_small_planes(const pn_gradient_job *job);
pn_status pn_differentiate_groups(const pn_gradient_job *job); // PN_PLANES and PN_PIXELS
pn_status pn_differentiate_each_row(const pn_gradient_job *job);
