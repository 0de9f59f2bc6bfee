// Threads share out the tiles. Each fills a run of the result, all anchors together.
#include <stdlib.h>

#include "core/schedule.h"
#include "platform/parallel.h"
#include "yolo/tiling.h"

typedef struct {
    const pn_region_args *args;
    pn_tiling tiling;
    bool interleaved;
    pn_region_kernel *kernel;
    char *staging;
    int64_t staging_bytes;
} region_job;

// A task is a tile's worth of cells, and takes one turn for each anchor. Where all anchors' boxes
// are evenly spaced, as in NHWC, a turn takes the next of them in memory instead: then the head is
// read, and the result written, from start to end. The last turns may be empty.
static pn_region_tile locate(const region_job *job, int64_t task, int64_t turn) {
    const pn_region_args *args = job->args;
    int64_t image = task / job->tiling.tiles, tile = task % job->tiling.tiles, cell;
    int64_t anchor = job->interleaved ? 0 : turn;
    pn_strip run = pn_rest_of_run(&args->head, &job->tiling, image, tile, anchor, &cell);
    int64_t first = 0;
    if (job->interleaved) {
        run.count *= args->anchors, run.box_stride = args->head.anchor_stride;
        first = pn_min(turn * PN_TILE, run.count);
        cell += first / args->anchors, anchor = first % args->anchors;
    }
    char *out = (char *)args->out + image * args->out_image_stride +
                (cell * args->anchors + anchor) * args->out_box_stride;
    return (pn_region_tile){pn_slice(run, first, PN_TILE), job->interleaved, cell, anchor, out, 0};
}

static void decode_tiles(void *context, int64_t task, int64_t end, int thread) {
    const region_job *job = context;
    pn_region_tile next = locate(job, task, 0);
    for (int64_t turn = 0; task < end;) {
        pn_region_tile tile = next;
        if (++turn == job->args->anchors) turn = 0, task++;
        if (task < end) next = locate(job, task, turn);
        if (!tile.boxes.count) continue;
        tile.boxes.ahead = next.boxes.data - tile.boxes.data;
        tile.out_ahead = next.out - tile.out;
        job->kernel(job->args, &tile, job->staging + thread * job->staging_bytes);
    }
}

pn_status pn_region(const pn_region_args *args) {
    pn_dtype real = args->out_dtype == PN_F64 ? PN_F64 : PN_F32;
    region_job job = {
        .args = args,
        .tiling = pn_tile_grid(&args->head, args->rows, args->cols),
        .kernel = real == PN_F64 ? PN_KERNEL(pn_decode_tile_f64) : PN_KERNEL(pn_decode_tile_f32),
        .staging_bytes = pn_staging_bytes(args->classes, real),
    };
    job.interleaved =
        args->anchors > 1 && args->anchors * args->head.anchor_stride == job.tiling.cell_stride;
    if (job.interleaved) pn_note_schedule("region: anchors in turn");
    int64_t tasks = args->images * job.tiling.tiles;
    int64_t values = args->images * args->rows * args->cols * args->anchors * (5 + args->classes);
    // A sigmoid takes about as long as reading eight values.
    int64_t work = 8 * values * pn_size(real);
    int threads = pn_threads_for(tasks, work);
    job.staging = pn_allocate_staging(threads, job.staging_bytes);
    if (!job.staging) return PN_NO_MEMORY;
    pn_parallel_balanced(tasks, threads, work, decode_tiles, &job);
    free(job.staging);
    return PN_OK;
}
