// Three sieves, each dearer and finer than the last: a screen of the stored bits, exact scores of
// what passes it, and suppression, which alone decodes boxes.
#include <math.h>
#include <stdlib.h>

#include "core/schedule.h"
#include "platform/parallel.h"
#include "yolo/nms.h"
#include "yolo/quiet.h"
#include "yolo/tiling.h"

// What the search of a level needs, for any image.
typedef struct {
    pn_tiling tiling;
    int64_t first_tile, first_box;
    pn_quiet_range quiet;
    bool has_quiet;
} level_plan;

// One thread's finds, on cache lines of their own.
typedef struct {
    _Alignas(64) pn_candidates found;
    const pn_level *stray_level;
    bool out_of_memory;
} searcher;

typedef struct {
    const pn_detect_args *args;
    pn_scoring scoring;
    const level_plan *plans;
    int64_t tiles, image, staging_bytes;
    searcher *searchers;
    char *staging;
} image_job;

// ---- Finding candidates ----

static bool reserve(pn_candidates *found, int64_t more) {
    if (found->count + more <= found->capacity) return true;
    int64_t capacity = pn_max(2 * found->capacity, pn_max(256, found->count + more));
    pn_ranked *items = realloc(found->items, sizeof *items * (size_t)capacity);
    if (!items) return false;
    found->items = items, found->capacity = capacity;
    return true;
}

// Searches up to `most` tiles of one level. Returns how many, or 0 if the search must end.
static int64_t search_strip(const image_job *job, int64_t level_index, int64_t tile, int64_t most,
                            int thread) {
    const pn_scoring *args = &job->scoring;
    const pn_level *level = &job->args->heads->levels[level_index];
    const level_plan *plan = &job->plans[level_index];
    searcher *self = &job->searchers[thread];
    float *staging = (float *)(job->staging + thread * job->staging_bytes);

    int64_t tiles = 0, cell;
    for (int64_t anchor = 0; anchor < level->anchors; anchor++) {
        pn_strip strip =
            pn_rest_of_run(&level->scores.head, &plan->tiling, job->image, tile, anchor, &cell);
        strip = pn_slice(strip, 0, pn_min(most, PN_STRIP_TILES) * PN_TILE);
        strip.scale = level->scores.scale, strip.zero_point = level->scores.zero_point;
        tiles = pn_ceil_div(strip.count, PN_TILE);

        // No score exceeds its objectness, so where there is one the classes need no screen.
        uint64_t live[PN_STRIP_TILES];
        if (plan->has_quiet)
            PN_KERNEL(pn_screen)(&strip, args->objectness ? 1 : args->classes, plan->quiet, live);

        for (int64_t i = 0; i < tiles; i++) {
            if (plan->has_quiet && !live[i]) continue;
            pn_strip boxes = pn_slice(strip, i * PN_TILE, PN_TILE);
            uint64_t mask = plan->has_quiet ? live[i] : pn_all_of(boxes.count);
            if (!reserve(&self->found, PN_TILE * (args->multi_label ? args->classes : 1))) {
                self->out_of_memory = true;
                return 0;
            }
            int64_t box = plan->first_box + (cell + i * PN_TILE) * level->anchors + anchor;
            if (!PN_KERNEL(pn_score_tile)(args, &boxes, mask, box, level->anchors, staging,
                                          &self->found)) {
                self->stray_level = level;
                return 0;
            }
        }
    }
    return tiles;
}

static void search_tiles(void *context, int64_t begin, int64_t end, int thread) {
    const image_job *job = context;
    for (int64_t level = 0; begin < end;) {
        while (begin >= job->plans[level].first_tile + job->plans[level].tiling.tiles) level++;
        int64_t tile = begin - job->plans[level].first_tile;
        int64_t done = search_strip(job, level, tile, end - begin, thread);
        if (!done) return;
        begin += done;
    }
}

// Gathers every thread's candidates in `all`, which the caller frees.
static pn_status search_image(image_job *job, int threads, pn_candidates *all, pn_detections *out) {
    job->staging_bytes = pn_staging_bytes(job->scoring.classes, PN_F32);
    job->staging = pn_allocate_staging(threads, job->staging_bytes + (int64_t)sizeof(searcher));
    if (!job->staging) return PN_NO_MEMORY;
    job->searchers = (searcher *)(job->staging + threads * job->staging_bytes);
    memset(job->searchers, 0, sizeof(searcher) * (size_t)threads);
    pn_parallel_for(job->tiles, threads, search_tiles, job);

    pn_status status = PN_OK;
    *all = job->searchers[0].found;
    for (int thread = 0; thread < threads; thread++) {
        const searcher *each = &job->searchers[thread];
        if (each->out_of_memory) status = PN_NO_MEMORY;
        if (each->stray_level && !out->stray) {
            out->stray = PN_STRAY_SCORE;
            out->stray_output = each->stray_level->scores.output;
            out->stray_value = each->found.stray_score;
        }
        if (thread == 0) continue;
        if (!reserve(all, each->found.count)) {
            status = PN_NO_MEMORY;
        } else if (each->found.count) {
            memcpy(all->items + all->count, each->found.items,
                   sizeof(pn_ranked) * (size_t)each->found.count);
            all->count += each->found.count;
        }
        free(each->found.items);
    }
    free(job->staging);
    return status;
}

// ---- From candidates to detections ----

static pn_box_place locate(const image_job *job, pn_ranked item) {
    const pn_heads *heads = job->args->heads;
    int64_t box = item.index / job->scoring.classes, index = heads->level_count - 1;
    while (box < job->plans[index].first_box) index--;
    box -= job->plans[index].first_box;
    const pn_level *level = &heads->levels[index];
    // Most levels have one anchor, and a division takes as long as the rest of this.
    int64_t cell = level->anchors == 1 ? box : box / level->anchors;
    return (pn_box_place){level, job->image, cell / level->cols, cell % level->cols,
                          box - cell * level->anchors};
}

static void decode_boxes(const void *context, const pn_ranked *items, int64_t count, void *boxes,
                         int64_t *classes) {
    const image_job *job = context;
    const pn_model *model = job->args->model;
    int fields = pn_box_fields(model->task == PN_ORIENTED);
    for (int64_t i = 0; i < count; i++) {
        classes[i] = job->args->class_agnostic ? 0 : items[i].index % job->scoring.classes;
        pn_box_place at = locate(job, items[i]);
        PN_KERNEL(pn_decode)->box(model, &at, (float *)boxes + fields * i);
    }
}

// A final output names each row's class. Quantising blurs that number, so it is rounded.
static int64_t stated_class(const pn_model *model, const pn_box_place *at, pn_detections *out) {
    const pn_fields *fields = &at->level->scores;
    float stated = PN_KERNEL(pn_decode)->class_field(at), whole = rintf(stated);
    bool exact = stated == whole || !pn_is_float(fields->head.dtype);
    if (exact && whole >= 0 && whole < (double)model->classes) return (int64_t)whole;
    if (!out->stray)
        out->stray = PN_STRAY_CLASS, out->stray_output = fields->output, out->stray_value = stated;
    return 0;
}

// Maps `count` points, `step` floats apart, from the input to the picture.
static void map_back(const pn_placement *place, bool is_size, bool clip, float *points,
                     int64_t count, int step) {
    for (int axis = 0; axis < 2; axis++) {
        double size = (double)place->size[axis], gain = place->gain[axis];
        double pad = is_size ? 0 : (double)place->pad[axis];
        for (int64_t i = 0; i < count; i++) {
            double at = (points[i * step + axis] - pad) / gain;
            points[i * step + axis] = (float)(!clip ? at : at < 0 ? 0 : at > size ? size : at);
        }
    }
}

static void place_in_picture(const pn_model *model, const pn_placement *place, pn_detections *out) {
    if (model->task == PN_ORIENTED) {
        map_back(place, false, false, out->boxes, out->count, 5);
        map_back(place, true, false, out->boxes + 2, out->count, 5);
    } else {
        map_back(place, false, true, out->boxes, 2 * out->count, 2);
    }
    if (model->task == PN_POSE)
        map_back(place, false, true, out->extras,
                 out->count * model->extras / model->keypoint_fields, model->keypoint_fields);
}

static pn_status choose(const image_job *job, const pn_candidates *all, pn_detections *out) {
    const pn_detect_args *args = job->args;
    const pn_model *model = args->model;
    bool oriented = model->task == PN_ORIENTED, final = model->layout == PN_FINAL;
    int64_t most = pn_min(all->count, args->max_detections), fields = pn_box_fields(oriented);
    if (most == 0) return PN_OK;
    out->class_ids =
        malloc((sizeof(int64_t) + (size_t)(fields + 1) * sizeof(float)) * (size_t)most);
    if (!out->class_ids) return PN_NO_MEMORY;
    out->boxes = (float *)(out->class_ids + most);
    out->scores = out->boxes + fields * most;

    int64_t kept = pn_suppress(&(pn_suppress_args){
        .items = all->items,
        .count = all->count,
        .max_kept = most,
        .max_classes = args->class_agnostic ? 1 : job->scoring.classes,
        .real = PN_F32,
        .oriented = oriented,
        .iou_threshold = final ? 1 : args->iou_threshold,
        .fetch = decode_boxes,
        .context = job,
        .kept_boxes = out->boxes,
    });
    if (kept < 0) return PN_NO_MEMORY;
    if (model->task == PN_SEGMENT || model->task == PN_POSE) {
        int64_t floats = kept * model->extras + pn_row_pitch(model->extras);
        out->extras = malloc(sizeof(float) * (size_t)floats);
        if (!out->extras) return PN_NO_MEMORY;
    }
    for (int64_t i = 0; i < kept; i++) {
        out->scores[i] = (float)pn_score_of_key(all->items[i].key);
        out->class_ids[i] = all->items[i].index % job->scoring.classes;
        if (!final && !out->extras) continue;
        pn_box_place at = locate(job, all->items[i]);
        if (final) out->class_ids[i] = stated_class(model, &at, out);
        if (out->extras) PN_KERNEL(pn_decode)->extras(model, &at, out->extras + i * model->extras);
    }
    out->count = kept;
    if (args->placements) place_in_picture(model, &args->placements[job->image], out);
    return PN_OK;
}

// ---- The batch ----

typedef struct {
    image_job common;
    int threads_per_image;
    pn_detections *per_image;
    _Atomic bool out_of_memory;
} batch_job;

static void detect_images(void *context, int64_t begin, int64_t end, int thread) {
    batch_job *batch = context;
    (void)thread;
    image_job job = batch->common;
    for (job.image = begin; job.image < end; job.image++) {
        pn_detections *out = &batch->per_image[job.image];
        pn_candidates all = {0};
        pn_status status = search_image(&job, batch->threads_per_image, &all, out);
        if (status == PN_OK && !out->stray) status = choose(&job, &all, out);
        free(all.items);
        if (status != PN_OK) batch->out_of_memory = true;
    }
}

// What one box costs, in bytes read. A low threshold lets many boxes through to be scored.
static int64_t cost_per_box(const pn_scoring *args, const pn_level *level) {
    if (args->score_threshold < 0.05f) return 64 + 4 * args->classes;
    return args->objectness ? 32 : args->classes * pn_size(level->scores.head.dtype);
}

static pn_scoring scoring_of(const pn_detect_args *args) {
    const pn_model *model = args->model;
    bool one_score = model->objectness_only || model->layout == PN_FINAL;
    return (pn_scoring){
        .classes = one_score ? 1 : model->classes,
        .objectness = !one_score && model->kind != PN_V8 && model->kind != PN_V26,
        .softmax = !one_score && model->kind == PN_V2,
        .activated = model->activated,
        .multi_label = args->multi_label,
        .score_threshold = args->score_threshold,
    };
}

pn_status pn_detect(const pn_detect_args *args, pn_detections *per_image) {
    const pn_heads *heads = args->heads;
    pn_scoring scoring = scoring_of(args);
    level_plan *plans = malloc(sizeof *plans * (size_t)heads->level_count);
    if (!plans) return PN_NO_MEMORY;
    int64_t tiles = 0, boxes = 0, cost = 0;
    for (int64_t i = 0; i < heads->level_count; i++) {
        const pn_level *level = &heads->levels[i];
        int64_t level_boxes = level->rows * level->cols * level->anchors;
        plans[i].tiling = pn_tile_grid(&level->scores.head, level->rows, level->cols);
        plans[i].first_tile = tiles, plans[i].first_box = boxes;
        plans[i].has_quiet = pn_find_quiet_range(&level->scores, scoring.activated,
                                                 scoring.score_threshold, &plans[i].quiet);
        tiles += plans[i].tiling.tiles, boxes += level_boxes;
        cost += level_boxes * cost_per_box(&scoring, level);
    }

    // Whole images are the better tasks, since suppression then runs in parallel too. Only a few
    // large ones are worth cutting up.
    int64_t images = heads->images;
    bool by_image = images > 1 && (images >= pn_get_num_threads() || cost < 1 << 20);
    int threads = by_image ? pn_threads_for(images, images * cost) : pn_threads_for(tiles, cost);
    if (threads > 1) pn_note_schedule(by_image ? "detect by image" : "detect by tile");
    batch_job batch = {
        .common = {.args = args, .scoring = scoring, .plans = plans, .tiles = tiles},
        .threads_per_image = by_image ? 1 : threads,
        .per_image = per_image,
    };
    if (by_image)
        pn_parallel_for(images, threads, detect_images, &batch);
    else
        detect_images(&batch, 0, images, 0);
    free(plans);
    return batch.out_of_memory ? PN_NO_MEMORY : PN_OK;
}

void pn_free_detections(pn_detections *detections) {
    free(detections->class_ids), free(detections->extras);
}
