// The schedule of PN_ROWS. A task is a block of one sample's rows, with column sums of its own.
// Blocks are cut by shape alone and added in order, so the bits do not depend on the threads.
#include "core/schedule.h"
#include "gradient/job.h"
#include "platform/parallel.h"

typedef struct {
    const pn_gradient_job *job;
    int64_t block_rows, blocks, pitch; // the pitch is that of the column sums
    void *g, *gn;                      // (samples, blocks, pitch); `g` may be NULL
} schedule;

static void run_blocks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const schedule *s = context;
    const pn_gradient_args *args = s->job->args;
    for (int64_t task = begin; task < end; task++) {
        int64_t sample = task / s->blocks, first = task % s->blocks * s->block_rows;
        int64_t row = sample * args->positions + first, width = args->channels;
        pn_gradient_tile tile = pn_gradient_tile_at(
            s->job, row * width, pn_min(s->block_rows, args->positions - first), width, width, row);
        tile.terms.weight = pn_real_at(args, s->job->weight, sample * width);
        PN_REAL_KERNEL(pn_differentiate_rows, args->real)(
            &tile, args->scaling != PN_RMS, s->g ? pn_real_at(args, s->g, task * s->pitch) : NULL,
            pn_real_at(args, s->gn, task * s->pitch));
    }
}

pn_status pn_differentiate_each_row(const pn_gradient_job *job) {
    const pn_gradient_args *args = job->args;
    pn_note_schedule("gradient of rows");
    // Small blocks give threads more to share, but each has column sums to clear and to add.
    // A block is an even number of rows, since the kernel takes them in pairs.
    int64_t rows = args->samples * args->positions, least = args->channels < 16384 ? 16 : 4;
    schedule s = {.job = job,
                  .block_rows = pn_min(PN_MAX_SUMMED_ROWS, pn_max(rows / 32 * 2, least))};
    s.blocks = pn_ceil_div(args->positions, s.block_rows);
    s.pitch = pn_round_up(args->channels, PN_GRADIENT_PADDING);
    int64_t tasks = args->samples * s.blocks, bytes = tasks * s.pitch * pn_size(args->real);
    void *memory = malloc((size_t)(bytes * (args->dbias ? 2 : 1) + 128));
    if (!memory) return PN_NO_MEMORY;
    uintptr_t cursor = (uintptr_t)memory;
    s.gn = pn_carve(&cursor, bytes), s.g = args->dbias ? pn_carve(&cursor, bytes) : NULL;

    pn_parallel_balanced(tasks, pn_threads_for(tasks, job->work), job->work, run_blocks, &s);
    pn_add_blocks(args, s.g, s.gn, args->real, s.blocks, s.pitch);
    free(memory);
    return PN_OK;
}
