#include "fold/chunk.h"

#include "core/schedule.h"
#include "fold/compare.h"
#include "fold/sums.h"
#include "platform/interrupt.h"

pn_totals pn_folded_totals(const pn_folder *f, pn_totals t) {
    if (!f->plan->is_one_block || pn_is_extreme(f->plan->args.kind)) return t;
    t.count = f->sums.count, t.sum = f->sums.sum, t.squares = f->sums.squares;
    t.lo_is_zero = !pn_sums_have_two_parts(f->plan);
    if (!t.lo_is_zero) t.sum_lo = f->sums.lower_sum;
    return t;
}

// Where each unit is one block, its totals are mostly overwritten or never written, so one
// clearing serves all units. These folds are the exceptions.
static bool adds_to_totals(const pn_fold_plan *p) {
    if (!p->is_one_block) return true;
    if (pn_finds_index(p->args.kind)) return pn_has_extra_columns(p);
    return pn_is_extreme(p->args.kind) && p->counted;
}

static void start_chunk(pn_folder *f, pn_totals t) {
    const pn_fold_plan *p = f->plan;
    pn_fold_kind kind = p->args.kind;
    if (p->has_bare_sums)
        memset(t.sum, 0, (size_t)p->tile * sizeof(double));
    else if (!f->totals_are_clear)
        pn_clear_totals(t, p->tile, kind, p->summed, p->counted);
    f->totals_are_clear = !adds_to_totals(p);
    f->is_scaled = f->is_pivoted = f->totals_are_scaled = false;
    // The float kernels read pivots if they square or count.
    bool reads_pivots = !pn_is_small_int(p->summed) && !pn_finds_index(kind) &&
                        (pn_has_squares(kind) || p->counted);
    if (f->pivots_are_plain || !reads_pivots) return;
    pn_reset_pivots(t, p->tile);
    pn_set_pivots(f, t.pivot, t.scale, p->tile);
    f->pivots_are_plain = true;
}

// Where a chunk starts among a unit's steps.
static int64_t chunk_start(const pn_fold_plan *p, int64_t chunk) {
    if (chunk == 0) return 0;
    int64_t all = pn_turns(&p->reduced) * p->steps.size,
            granule = p->across ? p->steps_per_row : 64;
    return chunk == p->chunks ? all : pn_share_start(all, chunk, p->chunks) & -granule;
}

void pn_fold_chunks(pn_folder *f, const pn_fold_unit *unit, int64_t first, int64_t count,
                    const pn_totals *totals) {
    const pn_totals t = *totals;
    const pn_fold_plan *p = f->plan;
    start_chunk(f, t);
    int64_t begin = chunk_start(p, first), end = chunk_start(p, first + count);
    int64_t row = begin / p->steps.size, step = begin % p->steps.size;
    for (int64_t done = begin, unpolled = 0; done < end;) {
        pn_offsets at = pn_advance(pn_locate(unit->at, &p->reduced, row), &p->steps, step);
        pn_block block = {.unit = {at, unit->results},
                          .steps = pn_min(p->block, pn_min(p->steps.size - step, end - done))};
        if (block.steps > p->steps_per_row) block.steps &= -p->steps_per_row;
        if (pn_is_extreme(p->args.kind))
            pn_compare_block(f, &block, t);
        else
            pn_add_block(f, &block, t, done == begin);
        done += block.steps, step += block.steps;
        if (step == p->steps.size) row++, step = 0;
        if (p->stops_early && !p->is_one_block && pn_is_settled(p, t, unit->results)) {
            pn_note_schedule("fold: stopped early");
            return;
        }
        if (pn_should_stop_after(&unpolled, block.steps * unit->results * 8)) return;
    }
}
