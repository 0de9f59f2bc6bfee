// Shares units and chunks among threads.
#include <stdatomic.h>

#include "core/schedule.h"
#include "fold/chunk.h"
#include "fold/compare.h"
#include "platform/parallel.h"

typedef struct {
    const pn_fold_plan *plan;
    const pn_consumer *consumer;
    uintptr_t workspaces, chunk_totals;
    int64_t workspace_bytes, totals_bytes;
    atomic_uint_least64_t *settled; // for each split unit, a bit for each chunk that settled it
} job;

// It lies at the start of its thread's memory, and is set up by the thread's first task.
typedef struct {
    bool is_set_up;
    pn_folder folder;
    pn_totals unit, chunk;
    void *scratch;
} workspace;

static void carve_workspace(workspace *w, const job *j, uintptr_t *cursor) {
    pn_carve(cursor, sizeof *w);
    pn_carve_folder(&w->folder, j->plan, cursor);
    w->unit = pn_carve_totals(cursor, j->plan->tile);
    w->chunk = j->plan->chunks > 1 ? pn_carve_totals(cursor, j->plan->tile) : w->unit;
    w->scratch = pn_carve(cursor, j->consumer->scratch_bytes);
}

static workspace *place_of(const job *j, int thread) {
    return pn_carve(&(uintptr_t){j->workspaces + (uintptr_t)(thread * j->workspace_bytes)}, 0);
}

// Fills the arrays that folding will not touch.
static void complete_bare_sums(const pn_fold_plan *p, pn_totals *t) {
    PN_KERNEL(pn_totals_math)->fill(t->count, (double)pn_terms_per_result(p), p->tile);
    memset(t->sum_lo, 0, (size_t)p->tile * sizeof(double));
    t->lo_is_zero = true;
}

static workspace *workspace_of(const job *j, int thread) {
    workspace *w = place_of(j, thread);
    if (w->is_set_up) return w;
    carve_workspace(w, j, &(uintptr_t){(uintptr_t)w});
    if (j->consumer->finish) memset(w->scratch, 0, (size_t)j->consumer->backlog_bytes);
    if (j->plan->has_bare_sums) complete_bare_sums(j->plan, &w->unit);
    w->is_set_up = true;
    return w;
}

static pn_totals totals_of_task(const job *j, int64_t task) {
    return pn_carve_totals(&(uintptr_t){j->chunk_totals + (uintptr_t)(task * j->totals_bytes)},
                           j->plan->tile);
}

static void merge(const pn_fold_plan *p, pn_totals into, pn_totals from, int64_t results) {
    if (p->has_bare_sums)
        PN_KERNEL(pn_totals_math)->add_plain(into.sum, from.sum, results);
    else
        pn_merge_totals(into, from, results, p->args.kind, p->summed, p->counted);
}

// With enough units, each thread folds whole ones and consumes them while they are in its cache.
static void run_units(void *context, int64_t begin, int64_t end, int thread) {
    const job *j = context;
    const pn_fold_plan *p = j->plan;
    workspace *w = workspace_of(j, thread);
    w->folder.sum_beside = j->consumer->sum_beside, w->folder.backlog = w->scratch;
    bool folds = p->args.kind != PN_FOLD_NOTHING;
    pn_totals folded = folds ? pn_folded_totals(&w->folder, w->unit) : w->unit;
    for (int64_t index = begin; index < end; index++) {
        pn_fold_unit unit = pn_unit_at(p, index);
        // Comparing does not round, so its chunks need not be kept apart.
        int64_t together = pn_is_extreme(p->args.kind) ? p->chunks : 1;
        if (folds) pn_fold_chunks(&w->folder, &unit, 0, together, &w->unit);
        for (int64_t chunk = together; folds && chunk < p->chunks; chunk++) {
            pn_fold_chunks(&w->folder, &unit, chunk, 1, &w->chunk);
            merge(p, w->unit, w->chunk, unit.results);
        }
        j->consumer->take(j->consumer->context, &unit, &folded, 0, p->chunks, w->scratch);
    }
}

static void finish_units(void *context, int thread) {
    const job *j = context;
    j->consumer->finish(workspace_of(j, thread)->scratch);
}

// Otherwise a task is one chunk of one unit, first to fold and then to consume.
static void fold_chunks(void *context, int64_t begin, int64_t end, int thread) {
    const job *j = context;
    const pn_fold_plan *p = j->plan;
    workspace *w = workspace_of(j, thread);
    for (int64_t task = begin; task < end; task++) {
        pn_fold_unit unit = pn_unit_at(p, task / p->chunks);
        pn_totals totals = totals_of_task(j, task);
        uint64_t bit = 1ull << task % p->chunks;
        atomic_uint_least64_t *settled = &j->settled[task / p->chunks];
        if (p->stops_early && *settled & (bit - 1)) { // an earlier chunk has the answer
            pn_clear_totals(totals, unit.results, p->args.kind, p->summed, p->counted);
            continue;
        }
        pn_fold_chunks(&w->folder, &unit, task % p->chunks, 1, &totals);
        if (p->stops_early && pn_is_settled(p, totals, unit.results)) *settled |= bit;
    }
}

static void consume_chunks(void *context, int64_t begin, int64_t end, int thread) {
    const job *j = context;
    int64_t chunks = j->plan->chunks;
    workspace *w = workspace_of(j, thread);
    for (int64_t first = begin / chunks * chunks; first < end; first += chunks) {
        pn_fold_unit unit = pn_unit_at(j->plan, first / chunks);
        pn_totals merged = totals_of_task(j, first);
        pn_totals totals = j->plan->has_bare_sums ? w->unit : merged;
        totals.sum = merged.sum;
        j->consumer->take(j->consumer->context, &unit, &totals, pn_max(begin - first, 0),
                          pn_min(end - first, chunks), w->scratch);
        if (j->consumer->finish) j->consumer->finish(w->scratch);
    }
}

static void run_split(job *j, int threads, int64_t work) {
    const pn_fold_plan *p = j->plan;
    int64_t tasks = p->units * p->chunks;
    atomic_uint_least64_t settled[PN_MOST_TASKS] = {0};
    j->settled = settled;
    if (p->args.kind != PN_FOLD_NOTHING) {
        pn_parallel_balanced(tasks, threads, work / (1 + j->consumer->cost), fold_chunks, j);
        for (int64_t task = 0; task < tasks; task++)
            if (task % p->chunks)
                merge(p, totals_of_task(j, task - task % p->chunks), totals_of_task(j, task),
                      pn_unit_at(p, task / p->chunks).results);
    }
    pn_parallel_balanced(tasks, j->consumer->cost ? threads : 1, work, consume_chunks, j);
}

// Whether the sum kernels must turn each element into a float or a double first.
static bool is_converted(pn_dtype dtype) {
    return !pn_is_small_int(dtype) && dtype != pn_sum_precision(dtype);
}

pn_status pn_fold(const pn_fold_plan *p, const pn_consumer *consumer) {
    // A result costs about as much as reading this many bytes.
    int64_t results = pn_turns(&p->kept) * p->result_loop.size,
            per_result = p->args.kind == PN_FOLD_NOTHING            ? 8
                         : pn_is_extreme(p->args.kind) && p->across ? 2
                                                                    : 32;
    int64_t bytes = pn_turns(p->args.nest) * pn_size(p->args.dtype);
    bool is_heavy = pn_has_squares(p->args.kind) || p->counted || is_converted(p->summed);
    int64_t work = bytes * (1 + is_heavy + consumer->cost + 3 * p->stage_x) + results * per_result;
    if (p->chunks > 1 && pn_settles_at_once(p)) work = 0;
    int threads = pn_threads_for(p->units * p->chunks, work);
    bool split = p->chunks > 1 && pn_should_split(p->units, threads, work);

    pn_note_schedule(split ? "fold: split units" : "fold: whole units");

    job j = {.plan = p, .consumer = consumer};
    uintptr_t measured = 0;
    workspace unused;
    carve_workspace(&unused, &j, &measured);
    j.workspace_bytes = pn_carved_bytes(measured);
    measured = 0;
    if (split) pn_carve_totals(&measured, p->tile);
    j.totals_bytes = split ? pn_carved_bytes(measured) : 0;
    pn_scratch scratch;
    j.workspaces = pn_take_scratch(&scratch, threads * j.workspace_bytes +
                                                 p->units * p->chunks * j.totals_bytes);
    if (!j.workspaces) return PN_NO_MEMORY;
    j.chunk_totals = j.workspaces + (uintptr_t)(threads * j.workspace_bytes);

    for (int thread = 0; thread < threads; thread++) place_of(&j, thread)->is_set_up = false;
    if (split)
        run_split(&j, threads, work);
    else
        pn_parallel_then(p->units, threads, work, run_units, consumer->finish ? finish_units : NULL,
                         &j);
    pn_release_scratch(&scratch);
    return PN_OK;
}
