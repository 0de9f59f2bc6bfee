// The reductions, and their partial results.
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "core/reductions.h"
#include "stats/few_rows.h"
#include "stats/finish.h"

static pn_fold_kind kind_of(pn_reduction op, pn_dtype dtype) {
    switch (pn_describe(op).gathers) {
    case PN_GATHERS_LEAST: return PN_FOLD_MIN;
    case PN_GATHERS_GREATEST: return PN_FOLD_MAX;
    case PN_GATHERS_SUM: return PN_FOLD_SUM;
    default: return pn_is_small_int(dtype) ? PN_FOLD_SQUARES : PN_FOLD_MOMENTS;
    }
}

// ---- Between totals and partial results ----

static void normalise(double total, double lo, double *hi_out, double *lo_out) {
    lo = isfinite(lo) ? lo : 0;
    double hi = total + lo, from_lo = hi - total;
    *hi_out = hi;
    *lo_out = isfinite(hi) ? (total - (hi - from_lo)) + (lo - from_lo) : 0;
}

static pn_partial partial_of(pn_totals t, int64_t i, pn_fold_kind kind, int size, bool counted) {
    pn_partial p = {.sum = {.count = counted || !pn_is_extreme(kind) ? t.count[i] : 1}};
    if (pn_is_extreme(kind)) {
        memcpy(p.extreme.value, (char *)t.sum + i * size, size);
    } else if (kind == PN_FOLD_MOMENTS) {
        double dropped;
        normalise(t.sum[i], t.sum_lo[i], &p.moments.s1, &dropped);
        normalise(t.squares[i], t.squares_lo[i], &p.moments.s2, &dropped);
        p.moments.pivot = t.pivot[i], p.moments.scale = t.scale[i];
    } else {
        normalise(t.sum[i], t.sum_lo[i], &p.sum.hi, &p.sum.lo);
        if (kind == PN_FOLD_SQUARES)
            normalise(t.squares[i], t.squares_lo[i], &p.sum.squares_hi, &p.sum.squares_lo);
    }
    return p;
}

static void load_partials(pn_totals t, const pn_partial *partials, int64_t results,
                          pn_fold_kind kind, pn_dtype dtype) {
    pn_clear_totals(t, results, kind, dtype, true);
    for (int64_t i = 0; i < results; i++) {
        const pn_partial *p = &partials[i];
        if (p->sum.count == 0) continue;
        t.count[i] = p->sum.count;
        if (pn_is_extreme(kind)) {
            memcpy((char *)t.sum + i * pn_size(dtype), p->extreme.value, pn_size(dtype));
        } else if (kind == PN_FOLD_MOMENTS) {
            t.sum[i] = p->moments.s1, t.squares[i] = p->moments.s2;
            t.pivot[i] = p->moments.pivot, t.scale[i] = p->moments.scale;
        } else {
            t.sum[i] = p->sum.hi, t.sum_lo[i] = p->sum.lo;
            t.squares[i] = p->sum.squares_hi, t.squares_lo[i] = p->sum.squares_lo;
        }
    }
}

// ---- Reducing ----

typedef struct {
    const pn_reduce_args *args;
    const pn_fold_plan *plan;
    atomic_bool lacks_result;
} reduction;

static void take_unit(void *context, const pn_unit *unit, const pn_totals *totals, int64_t begin,
                      int64_t end, void *scratch) {
    (void)begin, (void)end;
    reduction *r = context;
    const pn_finish_args *finish = &r->args->finish;
    bool counted = r->plan->counted;
    int64_t step = r->plan->result_loop.step[PN_RESULT];
    if (!r->args->partials) {
        if (!pn_finish_totals(finish, totals, unit->results, counted, unit->at.offset[PN_RESULT],
                              step, scratch))
            atomic_store(&r->lacks_result, true);
        return;
    }
    pn_fold_kind kind = r->plan->args.kind;
    pn_totals t = *totals;
    if (finish->op == PN_MOMENTS && kind == PN_FOLD_SQUARES) {
        // Merging into nothing moves the exact sums to a pivot at the mean.
        pn_totals centred = pn_carve_totals(&(uintptr_t){(uintptr_t)scratch}, unit->results);
        kind = PN_FOLD_MOMENTS;
        pn_clear_totals(centred, unit->results, kind, PN_F64, true);
        pn_merge_totals(centred, t, unit->results, kind, PN_F64, true);
        t = centred;
    }
    for (int64_t i = 0; i < unit->results; i++)
        r->args->partials[unit->at.offset[PN_RESULT] + i * step] =
            partial_of(t, i, kind, pn_size(finish->x_dtype), counted);
}

static int64_t totals_bytes(int64_t results) {
    uintptr_t measured = 0;
    pn_carve_totals(&measured, results);
    return pn_carved_bytes(measured);
}

pn_status pn_reduce(const pn_reduce_args *args) {
    pn_dtype dtype = args->finish.x_dtype;
    pn_fold_plan plan;
    pn_plan_fold(&plan, &(pn_fold_args){.nest = args->nest,
                                        .x = args->x,
                                        .mask = args->mask,
                                        .dtype = dtype,
                                        .kind = kind_of(args->finish.op, dtype),
                                        .skipna = args->finish.skipna});
    if (pn_try_few_rows(args, &plan)) return PN_OK;
    reduction r = {args, &plan, false};
    int64_t scratch = args->partials ? totals_bytes(plan.tile) : pn_finish_scratch_bytes(plan.tile);
    pn_status status = pn_fold(&plan, &(pn_consumer){take_unit, &r, scratch, 0});
    return status == PN_OK && r.lacks_result ? PN_NOTHING_SELECTED : status;
}

// ---- Partial results, a batch at a time ----

enum { BATCH = 256 };

pn_status pn_finish(const pn_finish_args *args, const pn_partial *partials, int64_t count) {
    char *memory = malloc((size_t)(pn_finish_scratch_bytes(BATCH) + totals_bytes(BATCH)));
    if (!memory) return PN_NO_MEMORY;
    pn_totals t =
        pn_carve_totals(&(uintptr_t){(uintptr_t)(memory + pn_finish_scratch_bytes(BATCH))}, BATCH);
    bool found = true;
    for (int64_t first = 0; first < count; first += BATCH) {
        int64_t results = pn_min(BATCH, count - first);
        load_partials(t, partials + first, results, kind_of(args->op, args->x_dtype),
                      args->x_dtype);
        found &= pn_finish_totals(args, &t, results, true, first, 1, memory);
    }
    free(memory);
    return found ? PN_OK : PN_NOTHING_SELECTED;
}

pn_status pn_merge(pn_reduction op, pn_dtype dtype, pn_partial *into, const pn_partial *from,
                   int64_t count) {
    char *memory = malloc((size_t)(2 * totals_bytes(BATCH)));
    if (!memory) return PN_NO_MEMORY;
    uintptr_t cursor = (uintptr_t)memory;
    pn_totals a = pn_carve_totals(&cursor, BATCH), b = pn_carve_totals(&cursor, BATCH);
    pn_fold_kind kind = kind_of(op, dtype);
    for (int64_t first = 0; first < count; first += BATCH) {
        int64_t results = pn_min(BATCH, count - first);
        load_partials(a, into + first, results, kind, dtype);
        load_partials(b, from + first, results, kind, dtype);
        pn_merge_totals(a, b, results, kind, dtype, true);
        for (int64_t i = 0; i < results; i++)
            into[first + i] = partial_of(a, i, kind, pn_size(dtype), true);
    }
    free(memory);
    return PN_OK;
}
