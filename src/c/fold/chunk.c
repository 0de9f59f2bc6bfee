// Folding a chunk block by block, and summing a block again where that keeps it accurate.
#include "fold/chunk.h"

#include <math.h>

// Down: any difference of finite values can be squared and summed. Up: the square of the least
// subnormal is normal. Beyond safe_pivot, the square of one unit in its last place exceeds `least`.
static const pn_frame_rules f32_rules = {0x1p126, 0x1p-100, 0x1p-26, 0x1p-80,
                                         0x1p90,  PN_F32,   false};
static const pn_frame_rules f64_rules = {0x1p900, 0x1p-800, 0x1p-340, 0x1p-600,
                                         0x1p600, PN_F64,   false};

// Two changes of scale and three of pivot are the most that a finite result needs.
enum { MAX_ATTEMPTS = 6 };

static pn_frame_rules rules_of(const pn_fold_plan *p) {
    pn_frame_rules rules = p->summed <= PN_F32 ? f32_rules : f64_rules;
    rules.integer_pivot = !pn_is_float(p->summed);
    if (!pn_is_float(p->summed) || p->args.dtype == PN_F16 || p->args.ignore_underflow)
        rules.least = 0;
    return rules;
}

static void sum_moments(pn_folder *f, const pn_block *block, pn_totals t,
                        const pn_frame_rules *rules) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    const pn_fold_plan *p = f->plan;
    int64_t results = block->unit.results;
    pn_sum_block(f, block);
    for (int attempt = 1; attempt < MAX_ATTEMPTS && pn_is_framed(p->args.kind, p->summed);
         attempt++) {
        bool rescaled = math->rescale(t, &f->sums, results, rules);
        bool moved = !rescaled && p->args.kind == PN_FOLD_MOMENTS &&
                     math->recentre(t, &f->sums, results, rules, 1);
        if (!rescaled && !moved) break;
        f->is_scaled |= rescaled, f->is_pivoted |= moved;
        pn_set_frames(f, t.pivot, t.scale, results);
        pn_sum_block(f, block);
    }
}

// A few elements give a pivot near enough to the mean that whole blocks are seldom summed twice.
static void guess_pivots(pn_folder *f, const pn_block *block, pn_totals t,
                         const pn_frame_rules *rules) {
    const pn_fold_plan *p = f->plan;
    int64_t steps = p->across ? pn_round_up(pn_ceil_div(32, p->run * p->copies / p->steps_per_row),
                                            p->steps_per_row)
                              : 64;
    if (block->steps < (p->across ? 4 : 32) * steps) return;
    pn_sum_block(f, &(pn_block){block->unit, steps});
    // A pivot of 0 saves an addition. Across rows, one result of many would take that away anyway.
    double reach = p->across ? 0 : 0.8;
    f->is_pivoted =
        PN_KERNEL(pn_totals_math)->recentre(t, &f->sums, block->unit.results, rules, reach);
    if (f->is_pivoted) pn_set_frames(f, t.pivot, t.scale, block->unit.results);
}

// A float32 sum can overflow where the total, or the mean, does not.
static void sum_again_scaled(pn_folder *f, const pn_block *block, pn_totals t) {
    int64_t results = block->unit.results;
    pn_reset_frames(t, results);
    for (int64_t i = 0; i < results; i++)
        if (!isfinite(f->sums.sum[i])) t.scale[i] = 0x1p-16;
    pn_set_frames(f, t.pivot, t.scale, results);
    f->is_scaled = true;
    pn_sum_block(f, block);
    f->is_scaled = false;
    for (int64_t i = 0; i < results; i++) f->sums.sum[i] /= t.scale[i];
    pn_reset_frames(t, results);
    pn_set_frames(f, t.pivot, t.scale, results);
}

static void sum_values(pn_folder *f, const pn_block *block, pn_totals t) {
    pn_dtype dtype = f->plan->summed;
    pn_sum_block(f, block);
    if ((dtype == PN_F32 || dtype == PN_BF16) &&
        PN_KERNEL(pn_totals_math)->newly_spoiled(t.sum, f->sums.sum, block->unit.results))
        sum_again_scaled(f, block, t);
}

// Only sums of 64-bit integers have a second part.
static bool is_split(const pn_fold_plan *p) {
    return p->args.kind == PN_FOLD_SUM && pn_is_64_bit_int(p->summed);
}

pn_totals pn_folded_totals(const pn_folder *f, pn_totals t) {
    if (!f->plan->is_one_block || pn_is_extreme(f->plan->args.kind)) return t;
    t.count = f->sums.count, t.sum = f->sums.sum, t.squares = f->sums.squares;
    if (is_split(f->plan)) t.sum_lo = f->sums.lower_sum;
    t.lo_is_zero = !is_split(f->plan);
    return t;
}

static void add_block(const pn_folder *f, pn_totals t, int64_t results) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    math->add_plain(t.count, f->sums.count, results);
    math->add(t.sum, t.sum_lo, f->sums.sum, results);
    if (f->plan->args.kind >= PN_FOLD_SQUARES)
        math->add(t.squares, t.squares_lo, f->sums.squares, results);
    if (is_split(f->plan)) math->add(t.sum, t.sum_lo, f->sums.lower_sum, results);
}

// A result that has left the neutral value has seen an element. Only otherwise is counting needed.
static void note_selected(pn_folder *f, const pn_block *block, pn_totals t) {
    const pn_fold_plan *p = f->plan;
    int size = pn_size(p->summed);
    uint64_t neutral = pn_neutral_extreme(p->summed, p->args.kind == PN_FOLD_MAX);
    bool in_doubt = false;
    for (int64_t i = 0; i < block->unit.results; i++) {
        if (t.count[i] > 0) continue;
        const char *value = (char *)t.sum + i * size;
        bool is_neutral = true;
        for (int b = 0; b < size; b++) is_neutral &= value[b] == (char)(neutral >> 8 * b);
        t.count[i] = !is_neutral, in_doubt |= is_neutral;
    }
    if (!in_doubt) return;
    pn_sum_block(f, block);
    PN_KERNEL(pn_totals_math)->add_plain(t.count, f->sums.count, block->unit.results);
}

static void start_chunk(pn_folder *f, pn_totals t) {
    const pn_fold_plan *p = f->plan;
    pn_fold_kind kind = p->args.kind;
    // The totals of one block are never added to, so their zeros last; its extremes overwrite.
    if (!f->totals_are_clear) pn_clear_totals(t, p->tile, kind, p->summed, p->counted);
    f->totals_are_clear = p->is_one_block && !(pn_is_extreme(kind) && p->counted);
    f->is_scaled = f->is_pivoted = false;
    if (f->frames_are_plain || pn_is_small_int(p->summed) ||
        (kind < PN_FOLD_SQUARES && !p->counted))
        return;
    pn_reset_frames(t, p->tile);
    pn_set_frames(f, t.pivot, t.scale, p->tile);
    f->frames_are_plain = true;
}

// Where a chunk starts among a unit's steps.
static int64_t chunk_start(const pn_fold_plan *p, int64_t chunk) {
    if (chunk == 0) return 0;
    int64_t all = pn_turns(&p->reduced) * p->steps.size,
            granule = p->across ? p->steps_per_row : 64;
    return chunk == p->chunks ? all : pn_share_start(all, chunk, p->chunks) & -granule;
}

void pn_fold_chunk(pn_folder *f, const pn_unit *unit, int64_t chunk, const pn_totals *totals) {
    const pn_totals t = *totals;
    const pn_fold_plan *p = f->plan;
    pn_fold_kind kind = p->args.kind;
    pn_frame_rules rules = rules_of(p);
    start_chunk(f, t);
    int64_t begin = chunk_start(p, chunk), end = chunk_start(p, chunk + 1);
    int64_t row = begin / p->steps.size, step = begin % p->steps.size;
    for (int64_t done = begin; done < end;) {
        pn_block block = {
            {pn_advance(pn_locate(unit->at, &p->reduced, row), &p->steps, step), unit->results},
            pn_min(p->block, pn_min(p->steps.size - step, end - done))};
        if (block.steps > p->steps_per_row) block.steps &= -p->steps_per_row;
        if (pn_is_extreme(kind)) {
            pn_extreme_block(f, &block, (char *)t.sum);
            if (p->counted) note_selected(f, &block, t);
        } else {
            if (done == begin && kind == PN_FOLD_MOMENTS) guess_pivots(f, &block, t, &rules);
            if (kind == PN_FOLD_SUM)
                sum_values(f, &block, t);
            else
                sum_moments(f, &block, t, &rules);
            if (!p->is_one_block) add_block(f, t, unit->results);
        }
        done += block.steps, step += block.steps;
        if (step == p->steps.size) row++, step = 0;
    }
}
