// Chooses how a nest meets the kernels.
#include "core/schedule.h"
#include "fold/fold.h"
#include "fold/kernels/locate.h"

// The operands that a fold reads.
static const pn_operands in_input = PN_IN(PN_X) | PN_IN(PN_MASK);

static bool runs_on(const pn_dim *outer, const pn_dim *inner, int64_t turns) {
    return pn_continues(outer, inner, turns, in_input);
}

static pn_dim innermost(const pn_nest *nest) {
    return nest->rank ? nest->dims[nest->rank - 1] : pn_single_turn;
}

static int64_t longest_size(const pn_nest *nest) {
    return nest->rank ? nest->dims[pn_longest(nest)].size : 1;
}

// Reduced loops that differ only in y or the weights are one loop here.
static void sort_loops(pn_fold_plan *p) {
    p->kept.rank = p->reduced.rank = 0;
    pn_operands walked = in_input | (pn_finds_index(p->args.kind) ? PN_IN(PN_INDEX) : 0);
    for (int d = 0; d < p->args.nest->rank; d++) {
        pn_dim dim = p->args.nest->dims[d];
        if (dim.step[PN_RESULT])
            pn_append(&p->kept, dim);
        else
            pn_append_merged_in(&p->reduced, dim, walked);
    }
}

// In a group norm of small samples, one sample's groups are too few for a unit, so the loop over
// samples joins the loop over groups. Only the weights had kept the two apart, and a unit of whole
// samples starts at the first weight anyway.
static void join_small_samples(pn_fold_plan *p) {
    if (p->kept.rank != 2) return;
    pn_dim outer = p->kept.dims[0], *inner = &p->kept.dims[1];
    int64_t sample_bytes = inner->size * pn_turns(&p->reduced) * pn_size(p->summed);
    if (!p->args.revisited || inner->size > PN_MAX_TILE_ROWS / 4 ||
        sample_bytes > PN_STAGE_BYTES / 2 || outer.step[PN_PARAM] ||
        !pn_continues(&outer, inner, inner->size, in_input | PN_IN(PN_Y) | PN_IN(PN_RESULT)))
        return;
    pn_note_schedule("fold: joined samples");
    p->inner_results = inner->size;
    inner->size *= outer.size, inner->step[PN_PARAM] = 0;
    pn_remove(&p->kept, 0);
}

static void take_loops(pn_fold_plan *p, bool across, int kept, int steps) {
    p->across = across;

    p->result_loop = pn_remove(&p->kept, kept);
    p->steps = pn_remove(&p->reduced, steps);
    p->element = across ? p->result_loop : p->steps;
}

// The innermost loop is reduced but short, and another reduced loop is long: channels-last
// groups, small feature maps, narrow crops. Its elements become columns, added up after each block.
static bool take_runs(pn_fold_plan *p) {
    if (p->reduced.rank < 2) return false;
    pn_dim run = innermost(&p->reduced), kept = innermost(&p->kept);
    // Indices keep apart loops that lie together in memory, so the next one out may be short too.
    int next = p->reduced.rank - 2, longest = pn_longest(&p->reduced);
    if (pn_finds_index(p->args.kind) && p->reduced.dims[next].size < 8 && longest < next)
        next = longest;
    pn_dim steps = p->reduced.dims[next];
    bool side_by_side = p->kept.rank && runs_on(&kept, &run, run.size);
    // A block for each row costs more than comparing it, even if the row is fairly long.
    int64_t longest_run = pn_is_extreme(p->args.kind) ? 4 * PN_MAX_RUN / pn_size(p->summed) : 0;
    if (run.size > pn_max(PN_MAX_RUN, longest_run) || steps.size < 8 ||
        (!side_by_side && run.size > 4 * steps.size) || p->inner_results)
        return false;
    pn_note_schedule("fold: runs");
    p->reduced.rank--;
    take_loops(p, true, side_by_side ? p->kept.rank - 1 : -1, next);
    p->run = run.size, p->element = run;
    return true;
}

// RGB or RGBA pixels, summed or compared exactly. Folding them across would leave a hundred or more
// columns to gather for each pixel of results, which costs as much as an image's row.
static bool take_pixels(pn_fold_plan *p) {
    pn_dim channels = innermost(p->args.nest), pixels = innermost(&p->reduced);
    int64_t size = pn_size(p->summed), count = channels.size;
    pn_fold_kind kind = p->args.kind;
    if (!channels.step[PN_RESULT] || channels.step[PN_X] != size ||
        pixels.step[PN_X] != count * size || pixels.size < PN_MIN_PIXELS || p->counted ||
        p->args.swapped || pn_finds_index(kind) || p->inner_results ||
        !pn_takes_pixels(count, p->summed, pn_is_extreme(kind), pn_has_squares(kind)))
        return false;
    pn_note_schedule("fold: pixels");
    take_loops(p, false, p->kept.rank - 1, p->reduced.rank - 1);
    p->channels = (int)count, p->element = channels;
    // An image's rows join the channels, so that one tile can hold many. Each result then counts
    // for its share of a row.
    pn_dim rows = innermost(&p->kept);
    if (p->kept.rank && !p->args.revisited && !p->args.result_group &&
        rows.step[PN_X] % count == 0 && rows.step[PN_RESULT] == count * channels.step[PN_RESULT]) {
        p->result_loop.size *= pn_remove(&p->kept, p->kept.rank - 1).size;
        p->result_loop.step[PN_X] = rows.step[PN_X] / count;
    }
    return true;
}

static void choose_loops(pn_fold_plan *p) {
    pn_dim kept = innermost(&p->kept), reduced = innermost(&p->reduced);
    int last_kept = p->kept.rank - 1, last_reduced = p->reduced.rank - 1;
    if (p->args.result_group) {
        take_loops(p, true, last_kept, pn_longest(&p->reduced));
    } else if (p->args.kind == PN_FOLD_NOTHING) {
        take_loops(p, true, last_kept, last_reduced);
    } else if (take_pixels(p)) {
        return;
    } else if (innermost(p->args.nest).step[PN_RESULT]) {
        bool interleaved =
            runs_on(&reduced, &kept, kept.size) && kept.size * reduced.size >= PN_MIN_INTERLEAVED;
        int steps = interleaved || reduced.size >= PN_MIN_TILE_WIDTH ? last_reduced
                                                                     : pn_longest(&p->reduced);
        if (kept.size >= PN_MIN_TILE_WIDTH / 2 || interleaved)
            take_loops(p, true, last_kept, steps);
    } else if (!take_runs(p) && reduced.size >= PN_MIN_TILE_WIDTH) {
        take_loops(p, false, last_kept, last_reduced);
    }
    if (p->steps.size) return;
    // The innermost loop is short, so a long one is copied into rows.
    if (longest_size(&p->reduced) >= pn_min(4 * PN_MIN_TILE_WIDTH, longest_size(&p->kept)))
        take_loops(p, false, last_kept, pn_longest(&p->reduced));
    else
        take_loops(p, true, kept.size >= 4 * PN_MIN_TILE_WIDTH ? last_kept : pn_longest(&p->kept),
                   last_reduced);
}

// As few equal pieces as keep each within `most`, rounded up to `granule` if there are several.
static int64_t even_piece(int64_t total, int64_t most, int64_t granule) {
    if (total <= most) return total;
    return pn_min(most, pn_round_up(pn_ceil_div(total, pn_ceil_div(total, most)), granule));
}

// Narrow rows that follow each other, such as RGB pixels, are folded as one wider row: a whole
// row of a narrow crop, or else as many as fill whole vectors.
static void choose_copies(pn_fold_plan *p, int64_t most) {
    int64_t width = p->tile * p->run, size = pn_size(p->summed);
    if (p->tile < p->result_loop.size || !runs_on(&p->steps, &p->element, width)) return;
    p->copy_index_step = p->steps.step[PN_INDEX];
    if (innermost(&p->reduced).size >= PN_MIN_TILE_WIDTH && width * p->steps.size <= most &&
        p->steps.size <= PN_MAX_RUN) {
        pn_note_schedule("fold: a loop in each row");
        p->copies = p->steps.size;
        p->steps = pn_remove(&p->reduced, p->reduced.rank - 1);
        return;
    }
    // Whole vectors, or pairs of them. The order of float additions follows from this.
    int64_t strip = pn_is_extreme(p->args.kind) ? 128 : 64;
    while (p->copies * width * size % strip && 2 * p->copies * width <= PN_MAX_COPIED_WIDTH &&
           8 * p->copies <= p->steps.size)
        p->copies *= 2;
    // The prefetcher follows one stream of reads in each page. Rows of a page or more are read as
    // several streams at once, which gains more than the wider sums cost.
    bool from_memory =
        p->steps.size * width * size >= 2 * PN_CACHE_BYTES && !p->stage_x && !p->stage_mask;
    while (from_memory && p->copies * width * size < PN_PAGE_BYTES) p->copies *= 2;
    p->steps_per_row = p->copies;
    if (p->copies > 1)
        pn_note_schedule(from_memory ? "fold: a page in each row" : "fold: steps in each row");
}

static int64_t whole_samples(const pn_fold_plan *p, int64_t results) {
    return p->inner_results ? pn_max(results / p->inner_results, 1) * p->inner_results : results;
}

// A norm of only a few units has them made smaller, until they divide among the usual numbers of
// cores. No sum changes by that.
static int64_t evenly_shared(const pn_fold_plan *p, int64_t tile) {
    int64_t size = p->result_loop.size, tiles = tile < size ? pn_ceil_div(size, tile) : 1;
    if (!p->args.revisited || tiles < 3 || tiles * pn_turns(&p->kept) >= PN_FEW_UNITS) return tile;
    return pn_ceil_div(size, (int64_t)2 << (63 - __builtin_clzll((uint64_t)tiles - 1)));
}

// One channels-last sample. Threads should share its pixels, not its channels: where they write
// parts of the same rows, each one's prefetcher takes lines from the others.
static bool is_lone_sample(const pn_fold_plan *p) {
    return p->args.revisited && p->run > 1 && !p->kept.rank;
}

static bool only_compares(const pn_fold_plan *p) {
    return pn_is_extreme(p->args.kind) && !p->counted && !pn_finds_index(p->args.kind);
}

static void size_blocks(pn_fold_plan *p, int64_t all_steps) {
    int size = pn_size(p->summed);
    bool staged = p->stage_x || p->stage_mask, extreme = pn_is_extreme(p->args.kind);
    bool locates = pn_finds_index(p->args.kind), finds_both = p->args.kind == PN_FOLD_MIN_MAX;
    int64_t stage_room = PN_STAGE_BYTES / size;
    if (p->across) {
        int64_t most = staged             ? pn_min(PN_MAX_STAGED_WIDTH, stage_room / 16)
                       : only_compares(p) ? pn_max(PN_MAX_TILE_WIDTH, PN_MAX_EXTREMES_BYTES / size)
                       : all_steps >= PN_MANY_STEPS    ? PN_MAX_TILE_WIDTH
                       : !pn_has_squares(p->args.kind) ? PN_MAX_SHALLOW_SUMS
                                                       : PN_MAX_SHALLOW_MOMENTS;
        if (most == PN_MAX_TILE_WIDTH && is_lone_sample(p) && all_steps < 128) most *= 2;
        p->tile = whole_samples(
            p, even_piece(p->result_loop.size, pn_max(most / p->run, 1), p->run > 1 ? 8 : 64));
        choose_copies(p, most);
        int64_t rows = locates                              ? pn_most_located_rows(size)
                       : only_compares(p)                   ? 1 << 20
                       : pn_is_float(p->summed) && !extreme ? PN_MAX_FLOAT_ROWS
                                                            : PN_MAX_INTEGER_ROWS;
        int64_t width = p->copies * p->tile * p->run;
        if (finds_both) rows = pn_min(rows, pn_max(16, PN_REREAD_BYTES / (width * size)));
        if (staged) rows = pn_min(rows, stage_room / pn_round_up(width, 8));
        p->block = rows * p->steps_per_row;
        return;
    }
    int64_t most = size <= 2 && !pn_is_float(p->summed)  ? PN_MAX_INTEGER_WIDTH
                   : size <= 4 && pn_is_float(p->summed) ? PN_MAX_F32_WIDTH
                                                         : PN_MAX_F64_WIDTH;
    if (only_compares(p)) most = p->steps.size;
    if (locates || finds_both) most = pn_min(PN_REREAD_BYTES / size, p->counted ? most : INT64_MAX);
    int64_t row = p->steps.size * size;
    int64_t rows = PN_REVISITED_TILE_BYTES / all_steps / size;
    if (!p->args.revisited) {
        int64_t share = locates || finds_both ? 0 : pn_turns(p->args.nest) * size / PN_FEW_UNITS;
        rows = pn_max(PN_MIN_CHUNK_BYTES, pn_min(share, PN_MAX_TILE_BYTES)) / row;
    }
    // Interleaved results share cache lines, so they are copied out together.
    bool interleaved =
        p->result_loop.step[PN_X] && llabs(p->result_loop.step[PN_X]) < llabs(p->steps.step[PN_X]);
    if (staged) rows = interleaved ? 8 : pn_min(rows, stage_room / pn_round_up(p->steps.size, 8));
    int64_t granule = pn_max(p->channels, 1);
    rows = pn_round_up(pn_max(1, pn_min(rows, PN_MAX_TILE_ROWS)), granule);
    p->tile = whole_samples(p, even_piece(p->result_loop.size, rows, granule));
    if (!staged && !p->channels) p->tile = whole_samples(p, evenly_shared(p, p->tile));
    p->block = pn_min(p->steps.size, staged ? stage_room / p->tile / 8 * 8 : most);
}

static void choose_reading(pn_fold_plan *p, int64_t all_steps) {
    int64_t pitch = llabs(p->steps_per_row * p->steps.step[PN_X]), size = pn_size(p->args.dtype);
    bool is_in_place = p->across && !p->stage_x;
    bool is_from_memory = pn_turns(p->args.nest) * size >= 3 * PN_CACHE_BYTES;
    bool has_gaps = pitch != p->copies * p->tile * p->run * size;
    p->spreads_bands = is_in_place && !pn_finds_index(p->args.kind) && pitch >= PN_SPREAD_PITCH &&
                       p->steps.size / p->steps_per_row > PN_WIDE_BAND &&
                       !(is_from_memory && has_gaps);
    p->band = p->spreads_bands                   ? PN_SPREAD_BAND
              : !p->stage_x && pitch % 1024 == 0 ? PN_ALIASED_BAND
              : pitch >= 512                     ? PN_WIDE_BAND
                                                 : PN_NARROW_BAND;
    bool is_followed =
        p->spreads_bands || all_steps <= PN_FOLLOWED_FRAMES || pitch % PN_PAGE_BYTES == 0;
    p->reads_ahead = is_in_place && is_from_memory && (PN_ALWAYS_READS_AHEAD || !is_followed);
}

static int64_t choose_chunks(const pn_fold_plan *p, int64_t all_steps) {
    // A tile of several rows that are read in place has only been made so large for speed.
    bool has_many_rows = !p->across && !p->stage_x && !p->stage_mask &&
                         p->tile > pn_max(p->channels, 1) && !p->reduced.rank;
    if (p->units >= PN_MOST_TASKS || has_many_rows) return 1;
    int64_t chunks = pn_ceil_div(PN_MOST_TASKS, p->units);
    int64_t unit_bytes = all_steps * p->tile * p->run * pn_size(p->args.dtype);
    if (p->args.kind == PN_FOLD_NOTHING) unit_bytes *= 4; // chunks cost nothing, and y may be wider
    bool has_small_totals = p->has_bare_sums || only_compares(p);
    int64_t least_steps = p->args.kind == PN_FOLD_NOTHING ? 1
                          : has_small_totals              ? PN_MIN_LIGHT_CHUNK_STEPS
                                                          : PN_MIN_CHUNK_STEPS;
    chunks =
        pn_min(chunks, pn_min(unit_bytes / PN_MIN_CHUNK_BYTES, all_steps * p->run / least_steps));
    chunks = pn_min(chunks, pn_min(pn_turns(&p->reduced) * p->steps.size,
                                   PN_MAX_SPLIT_RESULTS / (p->units * p->tile)));
    if (p->across && p->args.kind != PN_FOLD_NOTHING) {
        chunks = pn_min(chunks, all_steps / p->copies / 64);
        // Fewer rows hardly repay a merge, but a lone sample has nothing else to share.
        if (chunks < 2 && is_lone_sample(p) && all_steps >= PN_MANY_STEPS &&
            unit_bytes >= 3 * PN_MIN_CHUNK_BYTES)
            chunks = 2;
        // Clearing and merging wide totals takes microseconds, so the number of chunks grows only
        // as the square root of the work.
        while (chunks * chunks * (PN_MIN_CHUNK_BYTES / 4) > unit_bytes) chunks--;
    }
    // A power of two divides evenly among the usual numbers of cores.
    return chunks < 2 ? 1 : (int64_t)1 << (63 - __builtin_clzll((uint64_t)chunks));
}

// Up to 2^24 terms, a double holds a sum of 16-bit integers exactly, and adds an error of at most
// 2^-29 to one of float32.
static bool may_have_bare_sums(const pn_fold_plan *p) {
    bool is_narrow = pn_is_small_int(p->summed) || pn_sum_precision(p->summed) == PN_F32;
    return p->args.kind == PN_FOLD_SUM && !p->counted && is_narrow &&
           pn_terms_per_result(p) <= 1 << 24;
}

static bool is_read_in_place(const pn_fold_args *args) {
    // Minima and maxima that leave elements out count the rest with a sum kernel.
    bool sums = !pn_is_extreme(args->kind) || args->mask || args->skipna;
    return !args->swapped || pn_kernels_can_swap(args->dtype, !sums);
}

// Along rows, one bool can settle a result. An index is settled only if all later ones are higher.
static bool can_stop_early(const pn_fold_plan *p) {
    if (p->summed != PN_BOOL || !pn_is_extreme(p->args.kind) || p->across) return false;
    return !pn_finds_index(p->args.kind) || (!p->reduced.rank && p->steps.step[PN_INDEX] > 0);
}

void pn_plan_fold(pn_fold_plan *p, const pn_fold_args *args) {
    p->args = *args;
    p->args.swapped &= pn_size(args->dtype) > 1;
    p->summed = args->in_f64 && pn_is_float(args->dtype) ? PN_F64 : args->dtype;
    p->counted = args->mask || args->skipna;
    p->inner_results = args->result_group;
    p->steps.size = p->copy_index_step = 0, p->copies = p->run = p->steps_per_row = 1;
    p->channels = 0;
    sort_loops(p);
    join_small_samples(p);
    choose_loops(p);

    bool is_row = (p->across ? p->result_loop.size * p->run : p->steps.size) > 1 &&
                  args->kind != PN_FOLD_NOTHING;
    p->stage_x = p->summed != args->dtype ||
                 (args->kind != PN_FOLD_NOTHING && !is_read_in_place(&p->args)) ||
                 (is_row && p->element.step[PN_X] != pn_size(args->dtype));
    p->stage_mask = args->mask && is_row && p->element.step[PN_MASK] != 1;

    int64_t all_steps = pn_turns(&p->reduced) * p->steps.size;
    size_blocks(p, all_steps);
    choose_reading(p, all_steps);
    p->tiles = pn_ceil_div(p->result_loop.size, p->tile);
    p->units = pn_turns(&p->kept) * p->tiles;
    p->has_bare_sums = may_have_bare_sums(p);
    p->chunks = choose_chunks(p, all_steps);
    p->is_one_block = !p->reduced.rank && p->chunks == 1 && p->steps.size <= p->block &&
                      (p->steps.size < p->steps_per_row || p->steps.size % p->steps_per_row == 0);
    p->has_bare_sums &= !p->is_one_block;
    p->stops_early = can_stop_early(p);
    if (args->kind == PN_FOLD_NOTHING) return;
    pn_note_schedule(p->across ? "fold: across" : "fold: along");
    if (p->spreads_bands) pn_note_schedule("fold: spread bands");
    if (p->has_bare_sums) pn_note_schedule("fold: bare sums");
    if (p->reads_ahead) pn_note_schedule("fold: reads ahead");
    if (p->stage_x) pn_note_schedule("fold: staged x");
    if (p->stage_mask) pn_note_schedule("fold: staged mask");
}
