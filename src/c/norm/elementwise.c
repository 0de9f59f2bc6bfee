#include "norm/elementwise.h"

#include "core/schedule.h"
#include "fold/kernels/copy.h"
#include "norm/kernels/given.h"
#include "platform/parallel.h"

enum { PIECE = 1024 }; // elements, so that those which are converted stay in the L1 cache

bool pn_is_elementwise(const pn_norm_args *args) {
    const pn_dim *loop = args->nest->dims;
    return args->scaling == PN_GIVEN && args->nest->rank == 1 && loop->step[PN_RESULT] == 1 &&
           loop->step[PN_X] == pn_size(args->x_dtype) && loop->step[PN_Y] == pn_size(args->y_dtype);
}

static bool fits_float32(pn_dtype dtype) { return dtype == PN_F32 || pn_size(dtype) <= 2; }

static const char *element(const void *values, pn_dtype dtype, int64_t index) {
    return (const char *)values + index * pn_size(dtype);
}

// The values themselves, or their copy in `room`.
static const void *as_reals(const char *values, pn_dtype dtype, int64_t count, pn_dtype real,
                            void *room) {
    if (dtype == real) return values;
    PN_REAL_KERNEL(pn_load_reals, real)(room, values, dtype, count);
    return room;
}

static void normalize_pieces(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pn_norm_args *args = context;
    pn_dtype real =
        fits_float32(args->mean_dtype) && fits_float32(args->std_dtype) ? args->real : PN_F64;
    double room[3][PIECE];
    for (int64_t at = begin * PIECE; at < end * PIECE; at += PIECE) {
        int64_t count = pn_min(PIECE, args->nest->dims[0].size - at);
        const char *x = element(args->x, args->x_dtype, at);
        const char *mean = element(args->given_mean, args->mean_dtype, at);
        const char *std = element(args->given_std, args->std_dtype, at);
        char *y = (char *)args->y + at * pn_size(args->y_dtype);
        if (args->x_is_swapped) {
            char *native = (char *)room[args->x_dtype == real ? 0 : 1];
            PN_KERNEL(pn_swap_bytes)(native, x, pn_size(args->x_dtype), count);
            x = native;
        }
        x = as_reals(x, args->x_dtype, count, real, room[0]);
        mean = as_reals(mean, args->mean_dtype, count, real, room[1]);
        std = as_reals(std, args->std_dtype, count, real, room[2]);
        char *reals = args->y_dtype == real ? y : (char *)room[0];
        PN_REAL_KERNEL(pn_standardise, real)(reals, x, mean, std, count);
        if (reals != y) PN_REAL_KERNEL(pn_store_reals, real)(y, reals, args->y_dtype, count);
    }
}

void pn_normalize_elementwise(const pn_norm_args *args) {
    pn_note_schedule("normalize: each element alone");
    int64_t count = args->nest->dims[0].size, pieces = pn_ceil_div(count, PIECE);
    int64_t bytes = count * (pn_size(args->x_dtype) + pn_size(args->mean_dtype) +
                             pn_size(args->std_dtype) + pn_size(args->y_dtype));
    pn_parallel_balanced(pieces, pn_threads_for(pieces, bytes), bytes, normalize_pieces,
                         (void *)args);
}
