#include "norm/short_rows.h"

#include "core/nest.h"
#include "core/schedule.h"
#include "fold/tuning.h"
#include "norm/kernels/backlog.h"
#include "norm/kernels/coefficients.h"
#include "norm/premultiply.h"
#include "norm/stores.h"
#include "platform/parallel.h"

enum {
    MIN_WIDTH = 16,
    MAX_WIDTH = 8192, // a wider row is worth guessing a pivot for
    MIN_PLANE = 8,
    MIN_SAMPLE = 512,       // smaller samples are better joined
    MOST_PLANES = 512,      // of a batch
    BATCH_BYTES = 64 << 10, // layer_norm of (1500, 384): 1.15 times as long at 16 KB
};

typedef struct {
    const pn_norm_args *args;
    pn_status (*any_norm)(const pn_norm_args *);
    pn_dim samples, rows, planes, plane; // the loops, of which any but the last may be one turn
    int64_t width;                       // of a row
    int64_t batch, batches;              // its rows, and how many a sample has
    int64_t prefetch;
    bool uncached, defers;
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

typedef struct {
    pn_row_batch rows;
    float of_planes[3][MOST_PLANES + 8]; // their coefficients
    pn_backlog backlog;
} workspace;

PN_INLINE pn_affine_tile tile_to_write(const job *j, workspace *w, pn_offsets at,
                                       pn_coefficients stats, int64_t rows) {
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
    if (j->planes.size > 1) {
        t.stats = (pn_coefficients){w->of_planes[0], w->of_planes[1], w->of_planes[2], NULL,
                                    stats.is_centred};
        pn_dim groups = j->rows;
        groups.size = rows, groups.step[PN_RESULT] = 1;
        PN_KERNEL(pn_write_pattern_f32)(
            &(pn_pattern){t.stats, stats, t.weight, t.bias, groups, j->planes});
        t.rows *= j->planes.size, t.x_stride = t.y_stride = j->planes.step[PN_X];
        t.weight = t.bias = NULL;
    }
    return t;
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

static void normalise_batch(job *j, workspace *w, pn_offsets at, int64_t rows) {
    enum { MOST_PIVOTS = 3 }; // 0, the mean as float32 sums give it, and the float nearest to it
    static const float zeros[PN_MOST_BATCH_ROWS];
    const pn_norm_args *args = j->args;
    pn_row_batch *b = &w->rows;
    pn_tile tile = {.x = (const char *)args->x + at.offset[PN_X],
                    .rows = rows,
                    .width = j->width,
                    .x_stride = j->rows.step[PN_X],
                    .dtype = args->x_dtype};
    pn_sums sums = {.sum = b->sum, .squares = b->squares};
    bool is_settled = false;
    for (int attempt = 0; attempt < MOST_PIVOTS && !is_settled; attempt++) {
        sums.is_pivoted = attempt > 0, sums.minus_pivot = attempt ? b->minus_pivot : zeros;
        if (!j->defers || !PN_KERNEL(pn_sum_and_write)(&w->backlog, &tile, &sums))
            PN_KERNEL(pn_sum_along_f32)(&tile, &sums);
        pn_finish_backlog(&w->backlog); // its coefficients are about to be replaced
        is_settled = PN_KERNEL(pn_settle_rows)(b, rows, j->width, args, sums.is_pivoted);
    }
    for (int64_t r = 0; args->saved_mean && r < rows; r++) {
        int64_t result = at.offset[PN_RESULT] + r * j->rows.step[PN_RESULT];
        ((float *)args->saved_mean)[result] = b->mean[r];
        ((float *)args->saved_rstd)[result] = b->factor[r];
    }
    pn_coefficients stats = {b->minus_pivot, b->factor, b->offset, NULL, !sums.is_pivoted};
    int64_t together = is_settled ? rows : 1;
    for (int64_t r = 0; r < rows; r += together, at = pn_advance(at, &j->rows, 1)) {
        if (b->factor[r] == 0) {
            hand_row_over(j, at);
            continue;
        }
        w->backlog.rows = tile_to_write(j, w, at, pn_skip_coefficients(stats, r, PN_F32), together);
        if (!is_settled || !j->defers || !pn_can_defer(&w->backlog.rows))
            pn_finish_backlog(&w->backlog);
    }
}

static void run_batches(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    job *j = context;
    workspace w;
    w.backlog.rows.rows = w.backlog.column = 0;
    int64_t sample = begin / j->batches, first = begin % j->batches * j->batch;
    for (int64_t task = begin; task < end; task++) {
        pn_offsets at =
            pn_advance(pn_advance((pn_offsets){0}, &j->samples, sample), &j->rows, first);
        normalise_batch(j, &w, at, pn_min(j->batch, j->rows.size - first));
        if ((first += j->batch) >= j->rows.size) sample++, first = 0;
    }
    pn_finish_backlog(&w.backlog);
    if (j->uncached) PN_KERNEL(pn_fence)();
}

// Each row is normalised by itself, so this cut changes no bits, and may depend on the threads.
static void cut(job *j, int threads) {
    int64_t row_bytes = j->width * pn_size(j->args->x_dtype);
    int64_t most = pn_min(PN_MOST_BATCH_ROWS, MOST_PLANES / j->planes.size);
    most = pn_min(most, pn_max(BATCH_BYTES / row_bytes, 1));
    int64_t batches = pn_ceil_div(j->rows.size, most);
    if (j->samples.size % threads) batches = pn_round_up(batches, threads);
    j->batch = pn_ceil_div(j->rows.size, batches);
    if (j->batch > 16)
        j->batch = pn_min(pn_round_up(j->batch, 4), most); // as the kernels take them
    j->batches = pn_ceil_div(j->rows.size, j->batch);
}

static void choose_traffic(job *j, int64_t bytes) {
    const pn_norm_args *args = j->args;
    int64_t size = pn_size(args->x_dtype);
    // An activation leaves time to prefetch even from the last cache.
    if (pn_is_costly(args->activation) ? bytes >= PN_BEYOND_L2_BYTES / 2 : pn_is_from_memory(bytes))
        j->prefetch = j->batch * j->rows.step[PN_X];
    j->uncached = pn_should_bypass_cache(args, j->plane.size * size);
    j->defers = PN_OVERLAPS_PASSES && args->x_dtype == PN_F32 && args->x != args->y &&
                !pn_is_narrow(j->width, PN_F32) && pn_backlog_suits_params(args, &j->plane) &&
                (!j->uncached || pn_has_aligned_rows(args, j->plane.size * size));
    if (j->defers) pn_note_schedule("apply: beside the next sums");
}

bool pn_try_short_rows(const pn_norm_args *args, pn_status any_norm(const pn_norm_args *),
                       pn_status *status) {
    job j = {.args = args, .any_norm = any_norm};
    if (!has_usual_options(args) || !find_loops(&j) || !has_usual_weights(&j)) return false;
    pn_note_schedule("norm: short rows");
    int64_t bytes = pn_turns(args->nest) * pn_size(args->x_dtype);
    int64_t work = bytes * (2 + pn_cost_of_applying(args));
    int threads = pn_threads_for(j.samples.size * j.rows.size, work);
    cut(&j, threads);
    choose_traffic(&j, bytes);
    pn_parallel_balanced(j.samples.size * j.batches, threads, work, run_batches, &j);
    *status = j.status;
    return true;
}
