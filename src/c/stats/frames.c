// Adding a few frames to a tally. A fold would build full totals for each pixel and then merge
// them. Here each element updates its pixel in place.
#include <math.h>

#include "core/nest.h"
#include "core/schedule.h"
#include "fold/kernels/copy.h"
#include "platform/parallel.h"
#include "stats/kernels/tally.h"
#include "stats/tally.h"

enum { MOST_FRAMES = 4, MOST_GATHERED = 16, LEAST_RUN = 16 };

typedef struct {
    const pn_tally *tally;
    const pn_reduce_args *args;
    pn_nest kept, frames;
    pn_dim row; // the kept loop along which the results are neighbours
    int64_t runs_per_row;
} job;

// The way for values so large or small that they need a scale, and for infinities.
static void merge_frame(pn_tally part, const double *x, const uint8_t *selected) {
    double count[PN_TALLY_RUN], sum[PN_TALLY_RUN], squares[PN_TALLY_RUN], pivot[PN_TALLY_RUN];
    double scale[PN_TALLY_RUN], zeros[PN_TALLY_RUN] = {0};
    pn_note_schedule("tally: frames, scaled");
    for (int64_t i = 0; i < part.size; i++) {
        count[i] = !selected || selected[i];
        double value = count[i] ? x[i] : 0, size = fabs(value);
        pivot[i] = isfinite(value) ? value : 0;
        sum[i] = value - pivot[i], squares[i] = sum[i] * sum[i];
        scale[i] = size > PN_LARGEST_UNSCALED       ? pn_f64_rules.down
                   : size < pn_f64_rules.safe_pivot ? pn_f64_rules.up
                                                    : 1;
    }
    pn_totals frame = {.count = count,
                       .sum = sum,
                       .squares = squares,
                       .sum_lo = zeros,
                       .squares_lo = zeros,
                       .pivot = pivot,
                       .scale = scale};
    pn_tally_absorb(part, frame, !selected);
}

static void load_frame(const job *j, pn_place at, int64_t count, double *values) {
    pn_dtype dtype = j->args->finish.x_dtype;
    int size = pn_size(dtype);
    _Alignas(64) char staged[PN_TALLY_RUN * sizeof(double)];
    const char *x = (const char *)j->args->x + at.offset[PN_X];
    if (j->row.step[PN_X] != size) {
        PN_KERNEL(pn_copy)(staged, size, x, j->row.step[PN_X], size, count);
        x = staged;
    }
    if (j->args->x_is_swapped && size > 1) {
        PN_KERNEL(pn_swap_bytes)(staged, x, size, count);
        x = staged;
    }
    PN_KERNEL(pn_load_reals_f64)(values, x, dtype, count);
}

// Frames [first, end), which leave nothing out, in one update. False if some value needs a scale.
static bool add_together(const job *j, const pn_tally *part, pn_place at, int64_t first,
                         int64_t end) {
    const pn_tally_kernels *math = PN_KERNEL(pn_tally_math);
    _Alignas(64) double values[PN_TALLY_RUN], sums[PN_TALLY_RUN] = {0}, squares[PN_TALLY_RUN] = {0};
    pn_note_schedule("tally: frames together");
    for (int64_t frame = first; frame < end; frame++) {
        load_frame(j, pn_locate(at, &j->frames, frame), part->size, values);
        if (!math->gather_frame(part, values, sums, squares)) return false;
    }
    return math->add_gathered(part, sums, squares, end - first);
}

static void add_frame(const job *j, pn_tally *part, pn_place at) {
    const pn_tally_kernels *math = PN_KERNEL(pn_tally_math);
    const pn_reduce_args *args = j->args;
    _Alignas(64) double values[PN_TALLY_RUN];
    _Alignas(64) uint8_t selection[PN_TALLY_RUN];
    load_frame(j, at, part->size, values);

    const uint8_t *selected = args->mask ? args->mask + at.offset[PN_MASK] : NULL;
    if (selected && j->row.step[PN_MASK] != 1) {
        PN_KERNEL(pn_copy)((char *)selection, 1, (const char *)selected, j->row.step[PN_MASK], 1,
                           part->size);
        selected = selection;
    }
    if (args->finish.skipna) {
        math->select_numbers(selection, values, selected, part->size);
        selected = selection;
    }
    if (!math->add_frame(part, values, selected, pn_is_float(args->finish.x_dtype)))
        merge_frame(*part, values, selected);
    if (!selected) part->count++;
}

static void add_to_sums(const job *j, const pn_tally *part, pn_place at) {
    _Alignas(64) double values[PN_TALLY_RUN];
    load_frame(j, at, part->size, values);
    PN_KERNEL(pn_tally_math)->merge_unscaled(part, &(pn_tally){.size = part->size, .sum = values});
}

static void add_runs(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    for (int64_t run = begin; run < end; run++) {
        int64_t first = run % j->runs_per_row * PN_TALLY_RUN;
        pn_place at = pn_locate((pn_place){0}, &j->kept, run / j->runs_per_row);
        at = pn_advance(at, &j->row, first);
        pn_tally part = pn_tally_part(*j->tally, at.offset[PN_RESULT],
                                      pn_min(PN_TALLY_RUN, j->row.size - first));
        int64_t frame = 0, frames = pn_turns(&j->frames);
        if (!part.pivot) {
            for (; frame < frames; frame++) add_to_sums(j, &part, pn_locate(at, &j->frames, frame));
            continue;
        }
        if (part.count == 0) add_frame(j, &part, at), frame++;
        if (!part.counts && frames - frame > 1 && add_together(j, &part, at, frame, frames))
            continue;
        for (; frame < frames; frame++) add_frame(j, &part, pn_locate(at, &j->frames, frame));
    }
}

static int64_t most_frames(const pn_tally *tally, const pn_reduce_args *args) {
    // A 64-bit integer may not fit a double. The fold subtracts the pivot before it rounds.
    if (pn_is_64_bit_int(args->finish.x_dtype)) return 0;
    if (tally->pivot) return tally->counts ? MOST_FRAMES : MOST_GATHERED;
    // Narrow floats can be added to a double as they are.
    return tally->sum_lo || tally->exponent || args->mask || args->finish.skipna ? 0 : 2;
}

bool pn_try_frames(const pn_tally *tally, const pn_reduce_args *args) {
    int64_t frames = pn_turns(args->nest) / tally->size;
    if (frames > most_frames(tally, args)) return false;
    job j;
    j.tally = tally, j.args = args, j.kept.rank = j.frames.rank = 0, j.row = pn_single_turn;
    for (int d = 0; d < args->nest->rank; d++) {
        pn_dim dim = args->nest->dims[d];
        if (dim.step[PN_RESULT] == 1)
            j.row = dim;
        else
            pn_append(dim.step[PN_RESULT] ? &j.kept : &j.frames, dim);
    }
    if (j.row.size < LEAST_RUN) return false;
    pn_note_schedule(tally->pivot ? "tally: frames" : "tally: frames of sums");
    j.runs_per_row = pn_ceil_div(j.row.size, PN_TALLY_RUN);
    int64_t runs = pn_turns(&j.kept) * j.runs_per_row,
            work = tally->size * (32 + 16 * frames) / (tally->pivot ? 1 : 4);
    pn_parallel_balanced(runs, pn_threads_for(runs, work), work, add_runs, &j);
    return true;
}
