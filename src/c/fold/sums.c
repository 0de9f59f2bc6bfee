#include "fold/sums.h"

#include <math.h>

#include "core/schedule.h"

// ---- Moments ----

// Scaled down, any difference of finite values can be squared and summed. Scaled up, the square of
// the least subnormal is normal. Beyond safe_pivot, the square of one unit in the pivot's last
// place exceeds `least`.
static const pn_pivot_rules f32_rules = {
    .largest = 0x1p126,
    .least = 0x1p-100,
    .safe_pivot = 0x1p-26,
    .down = 0x1p-80,
    .up = 0x1p90,
    .precision = PN_F32,
};

// Two changes of scale and three of pivot are the most that a finite result needs.
enum { MAX_ATTEMPTS = 6 };

static pn_pivot_rules rules_of(const pn_fold_plan *p) {
    pn_pivot_rules rules = pn_sum_precision(p->summed) == PN_F32 ? f32_rules : pn_f64_rules;
    rules.integer_pivot = !pn_is_float(p->summed);
    if (!pn_is_float(p->summed) || p->args.dtype == PN_F16 || p->args.ignore_underflow)
        rules.least = 0;
    return rules;
}

// The mean of a few elements is a pivot good enough that the whole block is seldom summed twice.
// Along rows these are the first 64 of a chunk.
static void guess_pivots_along(pn_folder *f, const pn_block *block, pn_totals t,
                               const pn_pivot_rules *rules) {
    enum { SAMPLE = 64 };
    if (block->steps < 32 * SAMPLE) return;
    pn_sum_block(f, &(pn_block){.unit = block->unit, .steps = SAMPLE});
    // A pivot of 0 saves an addition, so it stays unless the mean is nearly too far from it.
    f->is_pivoted =
        PN_KERNEL(pn_totals_math)->recentre(t, &f->sums, block->unit.results, rules, 0.8);
    if (f->is_pivoted) pn_set_pivots(f, t.pivot, t.scale, block->unit.results);
}

// Across rows the sample is spread over each block, because frames drift: a sensor warms, a dye
// bleaches. The sample then stands for the block, and the pivot moves to the mean that the totals
// will have.
static void guess_pivots_across(pn_folder *f, const pn_block *block, pn_totals t,
                                const pn_pivot_rules *rules, bool is_first) {
    const pn_fold_plan *p = f->plan;
    int64_t rows = block->steps / p->steps_per_row, results = block->unit.results;
    int64_t sampled = pn_max(pn_ceil_div(32, p->run * p->copies), rows / 32);
    // Where a row holds many elements of each result, later blocks are too cheap to sample.
    if (rows < 4 * sampled || (!is_first && p->run * p->copies >= 32)) return;
    // A network's groups of channels seldom lie far from zero. Sampling a few rows of them costs
    // more than now and then summing them twice.
    bool is_of_groups = p->args.revisited && p->run > 1;
    if (is_of_groups && rows < 128) return;
    // An odd distance does not meet only one half of frames that alternate.
    int64_t apart = (((rows - 1) / pn_max(sampled - 1, 1)) - 1) | 1;
    int64_t margin = (rows - 1 - (sampled - 1) * apart) / 2 * p->steps_per_row;
    pn_fold_unit start = {pn_advance(block->unit.at, &p->steps, margin), results};
    pn_sum_block(f, &(pn_block){start, sampled * p->steps_per_row, apart - 1});
    for (int64_t i = 0; !is_first && i < results; i++) {
        f->sums.count[i] *= (double)apart;
        f->sums.sum[i] *= (double)apart, f->sums.squares[i] *= (double)apart;
    }
    f->filled_count = 0;
    double reach = is_of_groups ? 0.8 : is_first ? 0 : 0.7;
    if (!PN_KERNEL(pn_totals_math)->recentre(t, &f->sums, results, rules, reach)) return;
    f->is_pivoted = true;
    pn_set_pivots(f, t.pivot, t.scale, results);
}

// Whether results [first, end) each have one value throughout a tile.
static bool are_constant(const pn_tile *t, int64_t first, int64_t end) {
    int64_t size = pn_size(t->dtype);
    for (int64_t r = 1; t->across && r < t->rows; r++) {
        const char *x = t->x + r * t->x_stride + first * size;
        if (memcmp(x, x - t->x_stride, (size_t)((end - first) * size))) return false;
    }
    for (int64_t r = first; !t->across && r < end; r++) {
        const char *x = t->x + r * t->x_stride;
        if (memcmp(x, x + size, (size_t)((t->width - 1) * size))) return false;
    }
    return true;
}

// Squares that are too small may have underflowed, but far more often every d is 0: padding, a dead
// channel. It is cheaper to make sure of that than to sum them again, scaled.
static bool are_small_sums_exact(const pn_folder *f, const pn_block *block, pn_totals t,
                                 double least) {
    enum { COLUMNS_PER_CALL = 32 }; // across, a shorter comparison costs more than it saves
    const pn_fold_plan *p = f->plan;
    if (p->stage_x || p->stage_mask || pn_has_extra_columns(p)) return false;
    const pn_tile tile = pn_tile_of(f, block);
    const pn_sums *s = &f->sums;
    int64_t results = block->unit.results, runs = 0;
    for (int64_t first = 0, end; first < results; first = end + 1) {
        for (end = first; end < results; end++) {
            double squares = t.squares[end] + s->squares[end];
            if (!(squares < (t.count[end] + s->count[end]) * least)) break;
            if (squares != 0 || s->sum[end] != 0) return false;
        }
        if (end == first) continue;
        if (p->across && runs++ > results / COLUMNS_PER_CALL) return false;
        if (!are_constant(&tile, first, end)) return false;
    }
    pn_note_schedule("fold: constants not scaled");
    return true;
}

static bool rescale(const pn_folder *f, const pn_block *block, pn_totals t, pn_pivot_rules rules) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    if (!math->is_out_of_range(t, &f->sums, block->unit.results, &rules)) return false;
    if (rules.least > 0 && are_small_sums_exact(f, block, t, rules.least)) rules.least = 0;
    return math->rescale(t, &f->sums, block->unit.results, &rules);
}

static void sum_moments(pn_folder *f, const pn_block *block, pn_totals t, bool is_first) {
    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    const pn_fold_plan *p = f->plan;
    int64_t results = block->unit.results;
    pn_pivot_rules rules = rules_of(p);
    bool has_pivots = p->args.kind == PN_FOLD_MOMENTS;
    if (has_pivots && p->across) guess_pivots_across(f, block, t, &rules, is_first);
    if (has_pivots && !p->across && is_first) guess_pivots_along(f, block, t, &rules);
    pn_sum_block(f, block);
    if (!pn_keeps_pivots(p->args.kind, p->summed)) return;
    for (int attempt = 1; attempt < MAX_ATTEMPTS; attempt++) {
        bool rescaled = rescale(f, block, t, rules);
        bool moved = !rescaled && has_pivots && math->recentre(t, &f->sums, results, &rules, 1);
        if (!rescaled && !moved) break;
        pn_note_schedule(rescaled ? "fold: again, scaled" : "fold: again, recentred");
        f->is_scaled |= rescaled, f->is_pivoted |= moved;
        pn_sum_block_again(f, block, t.pivot, t.scale);
    }
}

// ---- Plain sums ----

// A block's sum can overflow where the total, or the mean, does not. Such sums are taken again
// from scaled elements. A double has room to undo the scale of float32's. Those of float64 keep
// it, and their totals take it on.
static void sum_again_scaled(pn_folder *f, const pn_block *block, pn_totals t) {
    int64_t results = block->unit.results;
    bool stays_scaled = pn_sums_are_scaled(f->plan->summed);
    pn_totals again = {.pivot = t.pivot, .scale = t.squares}; // plain sums use neither array
    pn_note_schedule("fold: again, scaled");
    pn_reset_pivots(again, results);
    for (int64_t i = 0; i < results; i++)
        if (!(fabs(f->sums.sum[i]) < PN_LARGEST_PLAIN_SUM))
            again.scale[i] = stays_scaled ? PN_HUGE_SUM_SCALE : 0x1p-16;
    pn_set_pivots(f, again.pivot, again.scale, results);
    f->is_scaled = true;
    pn_sum_block(f, block);
    f->is_scaled = false;
    for (int64_t i = 0; i < results; i++) {
        double scale = stays_scaled ? fmin(t.scale[i], again.scale[i]) : 1;
        f->sums.sum[i] *= scale / again.scale[i];
        if (!stays_scaled) continue;
        t.sum[i] *= scale / t.scale[i], t.sum_lo[i] *= scale / t.scale[i];
        t.scale[i] = scale;
    }
    if (stays_scaled) f->totals_are_scaled = true, f->totals_are_clear = false;
    pn_reset_pivots(again, results);
    pn_set_pivots(f, again.pivot, again.scale, results);
}

static void sum_values(pn_folder *f, const pn_block *block, pn_totals t) {
    pn_dtype dtype = f->plan->summed;
    int64_t results = block->unit.results;
    pn_sum_block(f, block);
    if (!pn_is_float(dtype) || dtype == PN_F16) return;
    if (PN_KERNEL(pn_totals_math)->may_have_overflowed(t.sum, f->sums.sum, results))
        sum_again_scaled(f, block, t);
    else if (f->totals_are_scaled)
        for (int64_t i = 0; i < results; i++) f->sums.sum[i] *= t.scale[i];
}

void pn_add_block(pn_folder *f, const pn_block *block, pn_totals t, bool is_first) {
    const pn_fold_plan *p = f->plan;
    if (pn_has_squares(p->args.kind))
        sum_moments(f, block, t, is_first);
    else
        sum_values(f, block, t);
    if (p->is_one_block) return;

    const pn_totals_kernels *math = PN_KERNEL(pn_totals_math);
    int64_t results = block->unit.results;
    if (p->has_bare_sums) {
        math->add_plain(t.sum, f->sums.sum, results);
        return;
    }
    math->add_plain(t.count, f->sums.count, results);
    math->add(t.sum, t.sum_lo, f->sums.sum, results);
    if (pn_has_squares(p->args.kind)) math->add(t.squares, t.squares_lo, f->sums.squares, results);
    if (pn_sums_have_two_parts(p)) math->add(t.sum, t.sum_lo, f->sums.lower_sum, results);
}
