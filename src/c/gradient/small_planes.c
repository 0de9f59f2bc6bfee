// The schedule of PN_PLANES where a plane is a few vectors, and adding up a vector's lanes would
// cost as much as reading it.
//
// A task is a *slice* of neighbouring groups, in a block of samples. Each channel's sums stay
// vectors until the task ends. The cuts depend on the shape alone, and so do the bits.
#include "core/schedule.h"
#include "gradient/job.h"
#include "platform/parallel.h"

enum {
    SLICE_ELEMENTS = 4096,       // x and dy of a slice then stay in the L1 cache between the passes
    MOST_GROUP_ELEMENTS = 32768, // a larger group is worth sharing among threads
    ENOUGH_TASKS = 16,
};

typedef struct {
    const pn_gradient_job *job;
    int64_t width; // channels in a group
    int64_t slice_groups, slices, block_samples, blocks;
    double *g, *gn; // (blocks, channels)
    char *scratch;
    int64_t scratch_bytes; // for each thread
} schedule;

typedef struct {
    char *lanes; // as pn_small_plane_summer takes them
    void *minus_mean, *minus_slope;
} scratch;

static scratch carve_scratch(const schedule *s, uintptr_t *cursor) {
    int64_t mean_bytes = s->slice_groups * pn_size(s->job->args->real);
    scratch found = {.lanes = pn_carve(cursor, s->slice_groups * s->width * PN_LANE_SUM_BYTES)};
    found.minus_mean = pn_carve(cursor, mean_bytes);
    found.minus_slope = pn_carve(cursor, mean_bytes);
    return found;
}

static void run_task(const schedule *s, int64_t block, int64_t group, scratch own) {
    const pn_gradient_args *args = s->job->args;
    int64_t groups = pn_min(s->slice_groups, args->groups - group), channel = group * s->width;
    int64_t first = block * s->block_samples, end = pn_min(first + s->block_samples, args->samples);
    memset(own.lanes, 0, (size_t)(groups * s->width * PN_LANE_SUM_BYTES));
    for (int64_t sample = first; sample < end; sample++) {
        pn_gradient_tile tile = pn_gradient_tile_at(
            s->job, (sample * args->channels + channel) * args->positions, s->width,
            args->positions, args->positions, sample * args->groups + group);
        tile.groups = groups;
        tile.terms.weight = pn_real_at(args, s->job->weight, channel);
        tile.terms.bias = pn_real_at(args, s->job->bias, channel);
        tile.terms.minus_mean = own.minus_mean, tile.terms.minus_slope = own.minus_slope;
        PN_REAL_KERNEL(pn_sum_small_planes, args->real)(&tile, own.lanes, own.minus_mean,
                                                        own.minus_slope);
        PN_REAL_KERNEL(pn_write_planes, args->real)(&tile);
    }
    int64_t at = block * args->channels + channel;
    PN_REAL_KERNEL(pn_add_lanes, args->real)(own.lanes, groups * s->width, s->g + at, s->gn + at);
}

static void run_tasks(void *context, int64_t begin, int64_t end, int thread) {
    const schedule *s = context;
    scratch own =
        carve_scratch(s, &(uintptr_t){(uintptr_t)(s->scratch + thread * s->scratch_bytes)});
    for (int64_t task = begin; task < end; task++)
        run_task(s, task / s->slices, task % s->slices * s->slice_groups, own);
}

bool pn_has_small_planes(const pn_gradient_args *args) {
    return args->layout == PN_PLANES && args->scaling != PN_RMS &&
           args->positions <= PN_MAX_SMALL_PLANE &&
           args->channels / args->groups * args->positions <= MOST_GROUP_ELEMENTS;
}

// As few equal pieces as keep each within `most`.
static int64_t even_piece(int64_t total, int64_t most) {
    return pn_ceil_div(total, pn_ceil_div(total, pn_max(most, 1)));
}

pn_status pn_differentiate_small_planes(const pn_gradient_job *job) {
    const pn_gradient_args *args = job->args;
    pn_note_schedule("gradient of small planes");
    schedule s = {.job = job, .width = args->channels / args->groups};
    s.slice_groups = even_piece(args->groups, SLICE_ELEMENTS / (s.width * args->positions));
    s.slices = pn_ceil_div(args->groups, s.slice_groups);
    s.block_samples = even_piece(
        args->samples, pn_min(args->samples * s.slices / ENOUGH_TASKS, PN_MAX_SUMMED_SAMPLES));
    s.blocks = pn_ceil_div(args->samples, s.block_samples);
    int threads = pn_threads_for(s.blocks * s.slices, job->work);

    uintptr_t measured = 0;
    carve_scratch(&s, &measured);
    s.scratch_bytes = pn_carved_bytes(measured) + 64; // so that threads share no cache line
    int64_t sums = s.blocks * args->channels;
    s.g = malloc((size_t)(2 * sums * (int64_t)sizeof(double) + threads * s.scratch_bytes));
    if (!s.g) return PN_NO_MEMORY;
    s.gn = s.g + sums, s.scratch = (char *)(s.gn + sums);

    pn_parallel_balanced(s.blocks * s.slices, threads, job->work, run_tasks, &s);
    pn_add_blocks(args, s.g, s.gn, PN_F64, s.blocks, args->channels);
    free(s.g);
    return PN_OK;
}
