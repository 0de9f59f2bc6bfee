#include "norm/short_rows.h"

#include "core/nest.h"
#include "core/schedule.h"
#include "fold/tuning.h"
#include "norm/kernels/coefficients.h"
#include "norm/premultiply.h"
#include "norm/stores.h"
#include "platform/parallel.h"

enum {
    MIN_WIDTH = 16,
    MAX_WIDTH = 4096, // a wider row gains more from a guessed pivot, and from the backlog
    MIN_PLANE = 8,
    MIN_SAMPLE = 512,  // smaller samples are better joined
    MOST_PLANES = 256, // of a batch
    BATCH_BYTES = 16 << 10,
};

typedef struct {
    const pn_norm_args *args;
    pn_status (*any_norm)(const pn_norm_args *);
    pn_dim samples, rows, planes, plane; // the loops, of which any but the last may be one turn
    int64_t width;                       // of a row
    int64_t batch, batches;              // its rows, and how many a sample has
    int64_t prefetch;
    bool uncached;
    _Atomic pn_status status;
} job;

// ---- Which calls ----

static pn_dim take_loop(const pn_nest *nest, int *left, bool is_wanted(const pn_dim *)) {
    return *left && is_wanted(&nest->dims[*left - 1]) ? nest->dims[--*left] : pn_single_turn;
}

static bool is_reduced(const pn_dim *dim) { return !dim->step[PN_RESULT]; }
static bool is_kept(const pn_dim *dim) { return dim->step[PN_RESULT]; }

static bool is_dense(const pn_dim *dim, int64_t bytes) {
    return dim->size == 1 || (dim->step[PN_X] == bytes && dim->step[PN_Y] == bytes);
}

static bool find_loops(job *j) {
    const pn_nest *nest = j->args->nest;
    int left = nest->rank;
    j->plane = take_loop(nest, &left, is_reduced), j->planes = take_loop(nest, &left, is_reduced);
    j->rows = take_loop(nest, &left, is_kept), j->samples = take_loop(nest, &left, is_kept);
    j->width = j->planes.size * j->plane.size;
    int64_t size = pn_size(j->args->x_dtype);
    if (left || j->width < MIN_WIDTH || j->width > MAX_WIDTH || j->plane.size < MIN_PLANE ||
        !is_dense(&j->plane, size) || !is_dense(&j->planes, j->plane.size * size) ||
        (j->samples.size > 1 && j->rows.size * j->width < MIN_SAMPLE))
        return false;
    if (j->plane.step[PN_PARAM]) // a weight for each column
        return j->plane.step[PN_PARAM] == 1 && j->planes.size == 1 && !j->rows.step[PN_PARAM];
    return j->planes.size == 1 || (j->planes.step[PN_PARAM] == 1 && j->planes.size <= MOST_PLANES &&
                                   is_dense(&j->rows, j->width * size));
}

static bool has_usual_options(const pn_norm_args *a) {
    return a->real == PN_F32 && pn_is_float(a->x_dtype) && a->x_dtype == a->y_dtype &&
           !a->x_is_swapped && !a->mask && !a->skipna &&
           (a->scaling == PN_EPS_INSIDE || a->scaling == PN_RMS);
}

static bool has_usual_weights(const job *j) {
    const pn_magnitudes factors = {PN_LEAST_ROW_FACTOR, PN_GREATEST_ROW_FACTOR};
    return !j->args->weight || j->plane.step[PN_PARAM] ||
           pn_may_premultiply(factors, pn_measure_params(j->args), PN_F32);
}

// ---- One batch ----

static void write_rows(const job *j, pn_offsets at, pn_coefficients stats, int64_t rows) {
    const pn_norm_args *args = j->args;
    pn_affine_tile t = {.x = (const char *)args->x + at.offset[PN_X],
                        .y = (char *)args->y + at.offset[PN_Y],
                        .rows = rows,
                        .width = j->plane.size,
                        .x_stride = j->rows.step[PN_X],
                        .y_stride = j->rows.step[PN_Y],
                        .dtype = args->y_dtype,
                        .activation = args->activation,
                        .stats = stats,
                        .weight = pn_skip_reals(args->weight, at.offset[PN_PARAM], PN_F32),
                        .bias = pn_skip_reals(args->bias, at.offset[PN_PARAM], PN_F32),
                        .params_by_column = j->plane.step[PN_PARAM],
                        .stats_step = 1,
                        .params_step = j->rows.step[PN_PARAM],
                        .may_premultiply = true,
                        .prefetch = j->prefetch,
                        .uncached = j->uncached};
    float of_planes[3][MOST_PLANES + 8];
    if (j->planes.size > 1) {
        t.stats = (pn_coefficients){of_planes[0], of_planes[1], of_planes[2], NULL,
                                    stats.is_centred};
        pn_dim groups = j->rows;
        groups.size = rows, groups.step[PN_RESULT] = 1;
        PN_KERNEL(pn_write_pattern_f32)(
            &(pn_pattern){t.stats, stats, t.weight, t.bias, groups, j->planes});
        t.rows *= j->planes.size, t.x_stride = t.y_stride = j->planes.step[PN_X];
        t.weight = t.bias = NULL;
    }
    pn_affine(&t);
}

static __attribute__((noinline)) void hand_row_over(job *j, pn_offsets at) {
    pn_note_schedule("norm: a row out of range");
    pn_norm_args args = *j->args;
    pn_nest nest;
    nest.rank = 0;
    if (j->planes.size > 1) pn_append(&nest, j->planes);
    pn_append(&nest, j->plane);
    args.nest = &nest;
    args.x = (const char *)args.x + at.offset[PN_X], args.y = (char *)args.y + at.offset[PN_Y];
    args.weight = pn_skip_reals(args.weight, at.offset[PN_PARAM], PN_F32);
    args.bias = pn_skip_reals(args.bias, at.offset[PN_PARAM], PN_F32);
    args.saved_mean = pn_skip_reals(args.saved_mean, at.offset[PN_RESULT], PN_F32);
    args.saved_rstd = pn_skip_reals(args.saved_rstd, at.offset[PN_RESULT], PN_F32);
    pn_status status = j->any_norm(&args);
    if (status != PN_OK) j->status = status;
}

static void normalise_batch(job *j, pn_offsets at, int64_t rows) {
    enum { MOST_PIVOTS = 3 }; // 0, the mean as float32 sums give it, and the float nearest to it
    const pn_norm_args *args = j->args;
    pn_row_batch b;
    pn_tile tile = {.x = (const char *)args->x + at.offset[PN_X],
                    .rows = rows,
                    .width = j->width,
                    .x_stride = j->rows.step[PN_X],
                    .dtype = args->x_dtype};
    pn_sums sums = {.sum = b.sum, .squares = b.squares, .minus_pivot = b.minus_pivot};
    bool is_settled = false;
    for (int attempt = 0; attempt < MOST_PIVOTS && !is_settled; attempt++) {
        sums.is_pivoted = attempt > 0;
        PN_KERNEL(pn_sum_along_f32)(&tile, &sums);
        is_settled = PN_KERNEL(pn_settle_rows)(&b, rows, j->width, args, sums.is_pivoted);
    }
    for (int64_t r = 0; args->saved_mean && r < rows; r++) {
        int64_t result = at.offset[PN_RESULT] + r * j->rows.step[PN_RESULT];
        ((float *)args->saved_mean)[result] = b.mean[r];
        ((float *)args->saved_rstd)[result] = b.factor[r];
    }
    pn_coefficients stats = {b.minus_pivot, b.factor, b.offset, NULL, !sums.is_pivoted};
    if (is_settled) {
        write_rows(j, at, stats, rows);
        return;
    }
    for (int64_t r = 0; r < rows; r++, at = pn_advance(at, &j->rows, 1))
        if (b.factor[r] == 0)
            hand_row_over(j, at);
        else
            write_rows(j, at, pn_skip_coefficients(stats, r, PN_F32), 1);
}

static void run_batches(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    job *j = context;
    int64_t sample = begin / j->batches, first = begin % j->batches * j->batch;
    for (int64_t task = begin; task < end; task++) {
        pn_offsets at = pn_advance(pn_advance((pn_offsets){0}, &j->samples, sample), &j->rows, first);
        normalise_batch(j, at, pn_min(j->batch, j->rows.size - first));
        if ((first += j->batch) >= j->rows.size) sample++, first = 0;
    }
    if (j->uncached) PN_KERNEL(pn_fence)();
}

static void plan(job *j, int64_t bytes) {
    const pn_norm_args *args = j->args;
    int64_t size = pn_size(args->x_dtype);
    j->batch = pn_min(PN_MOST_BATCH_ROWS, MOST_PLANES / j->planes.size);
    j->batch = pn_min(j->batch, BATCH_BYTES / (j->width * size));
    if (j->batch > 4) j->batch &= -4; // the kernels take up to four rows at a time
    j->batches = pn_ceil_div(j->rows.size, j->batch);
    // An activation leaves time to prefetch even from the last cache.
    if (pn_is_costly(args->activation) ? bytes >= PN_BEYOND_L2_BYTES / 2 : pn_is_from_memory(bytes))
        j->prefetch = 2 * j->batch * j->rows.step[PN_X];
    j->uncached = pn_should_bypass_cache(args, j->plane.size * size);
}

bool pn_try_short_rows(const pn_norm_args *args, pn_status any_norm(const pn_norm_args *),
                       pn_status *status) {
    job j = {.args = args, .any_norm = any_norm};
    if (!has_usual_options(args) || !find_loops(&j) || !has_usual_weights(&j)) return false;
    pn_note_schedule("norm: short rows");
    int64_t bytes = pn_turns(args->nest) * pn_size(args->x_dtype);
    plan(&j, bytes);
    int64_t tasks = j.samples.size * j.batches, work = bytes * (2 + pn_cost_of_applying(args));
    pn_parallel_balanced(tasks, pn_threads_for(tasks, work), work, run_batches, &j);
    *status = j.status;
    return true;
}
