// Every norm: fold a unit's moments, turn them into coefficients, and apply those.

#include "core/schedule.h"
#include "move/kernels/copy.h"
#include "norm/apply.h"
#include "norm/elementwise.h"
#include "norm/kernels/coefficients.h"
#include "norm/kernels/given.h"
#include "norm/normalisers.h"
#include "norm/short_rows.h"
#include "norm/unselected.h"

typedef struct {
    const pn_norm_args *args;
    pn_fold_plan fold;
    pn_apply_plan apply;
    const pn_normalisers *normalisers; // for a first pass alone
} norm;

typedef struct {
    pn_coefficients stats;
    void *mean, *rstd, *for_apply;
    pn_backlog *backlog; // NULL unless the plan defers
} scratch;

static scratch carve(const norm *n, uintptr_t *cursor) {
    pn_backlog *backlog = n->apply.defers ? pn_carve(cursor, sizeof *backlog) : NULL;
    int64_t bytes = pn_round_up(n->fold.tile, 8) * pn_size(n->args->real);
    void *arrays[6];
    for (int i = 0; i < 6; i++) arrays[i] = pn_carve(cursor, bytes);
    return (scratch){{arrays[0], arrays[1], arrays[2], arrays[3], false},
                     arrays[4],
                     arrays[5],
                     pn_carve(cursor, 0),
                     backlog};
}

static void save(const norm *n, const pn_fold_unit *unit, void *saved, const void *values) {
    int size = pn_size(n->args->real);
    PN_KERNEL(pn_copy)((char *)saved + unit->at.offset[PN_RESULT] * size,
                       n->fold.result_loop.step[PN_RESULT] * size, values, size, size,
                       unit->results);
}

// Nothing was folded, so the totals are free to hold the values as doubles.
static void take_given(const pn_norm_args *args, const pn_fold_unit *unit, const pn_totals *spare,
                       pn_coefficients *out) {
    const char *mean =
        (const char *)args->given_mean + unit->at.offset[PN_RESULT] * pn_size(args->mean_dtype);
    const char *std =
        (const char *)args->given_std + unit->at.offset[PN_RESULT] * pn_size(args->std_dtype);
    if (args->mean_dtype == args->real && args->std_dtype == args->real &&
        PN_REAL_KERNEL(pn_coefficients_of_reals, args->real)(mean, std, unit->results, out))
        return;
    PN_KERNEL(pn_load_reals_f64)(spare->sum, mean, args->mean_dtype, unit->results);
    PN_KERNEL(pn_load_reals_f64)(spare->squares, std, args->std_dtype, unit->results);
    PN_KERNEL(pn_coefficients_given)(spare->sum, spare->squares, unit->results, args->real, out);
}

static void take_unit(void *context, const pn_fold_unit *unit, const pn_totals *totals,
                      int64_t begin, int64_t end, void *memory) {
    const norm *n = context;
    const pn_norm_args *args = n->args;
    scratch s = carve(n, &(uintptr_t){(uintptr_t)memory});
    if (s.backlog) pn_finish_backlog(s.backlog); // its coefficients are about to be replaced

    if (args->scaling == PN_GIVEN)
        take_given(args, unit, totals, &s.stats);
    else
        PN_KERNEL(pn_coefficients_of_totals)(*totals, unit->results, args, &s.stats, s.mean,
                                             s.rstd);
    if (args->saved_mean && begin == 0) {
        save(n, unit, args->saved_mean, s.mean);
        save(n, unit, args->saved_rstd, s.rstd);
    }
    pn_apply(&n->apply, unit, &s.stats, begin, end, n->fold.chunks, s.backlog, s.for_apply);
}

static void finish(void *memory) {
    pn_finish_backlog(memory);
    PN_KERNEL(pn_fence)();
}

static pn_fold_args fold_args(const pn_norm_args *args) {
    // With no division by the std, the mean's error counts in full, so it takes float64.
    bool in_f64 = args->real == PN_F64 || args->scaling == PN_MEAN_ONLY;
    double eps_on_variance = args->scaling == PN_EPS_OUTSIDE ? args->eps * args->eps : args->eps;
    bool about_zero = args->scaling == PN_RMS || pn_is_small_int(args->x_dtype);
    return (pn_fold_args){
        .nest = args->nest,
        .x = args->x,
        .mask = args->mask,
        .skipna = args->skipna,
        .dtype = args->x_dtype,
        .swapped = args->x_is_swapped,
        .kind = args->scaling == PN_GIVEN ? PN_FOLD_NOTHING
                : about_zero              ? PN_FOLD_SQUARES
                                          : PN_FOLD_MOMENTS,
        .in_f64 = in_f64,
        // What underflows is below 2^-126 or 2^-1022, and so under 2^-26 or 2^-222 of eps.
        .ignore_underflow =
            args->scaling == PN_MEAN_ONLY || eps_on_variance >= (in_f64 ? 0x1p-800 : 0x1p-100),
        .revisited = true,
    };
}

static __attribute__((noinline)) pn_status fold_and_apply(const pn_norm_args *args) {
    norm n;
    n.args = args;
    pn_fold_args fold = fold_args(args);
    pn_plan_fold(&n.fold, &fold);
    pn_plan_apply(&n.apply, args, &n.fold);
    uintptr_t measured = 0;
    carve(&n, &measured);
    int64_t bytes = pn_carved_bytes(measured) + pn_apply_scratch_bytes(&n.apply);
    pn_consumer consumer = {take_unit, &n, bytes, .cost = pn_cost_of_applying(args)};
    if (n.apply.defers) {
        consumer.backlog_bytes = sizeof(pn_backlog), consumer.finish = finish;
        consumer.sum_beside = PN_KERNEL(pn_sum_and_write);
    }
    pn_status status = pn_fold(&n.fold, &consumer);
    if (status == PN_OK && args->mask) pn_clear_unselected(args);
    return status;
}

pn_status pn_norm(const pn_norm_args *args) {
    pn_note_schedule("norm");
    pn_status status;
    if (pn_try_short_rows(args, fold_and_apply, &status)) return status;
    return pn_is_elementwise(args) ? pn_normalize_elementwise(args) : fold_and_apply(args);
}

static void take_normalisers(void *context, const pn_fold_unit *unit, const pn_totals *totals,
                             int64_t begin, int64_t end, void *memory) {
    (void)begin, (void)end;
    const norm *n = context;
    scratch s = carve(n, &(uintptr_t){(uintptr_t)memory});
    pn_coefficients found = s.stats;
    PN_KERNEL(pn_coefficients_of_totals)(*totals, unit->results, n->args, &found, s.mean, s.rstd);
    save(n, unit, n->normalisers->scale, s.stats.scale);
    save(n, unit, n->normalisers->minus_pivot, s.stats.minus_pivot);
    save(n, unit, n->normalisers->factor, s.stats.factor);
    save(n, unit, n->normalisers->offset, s.stats.offset);
    save(n, unit, n->normalisers->rstd, s.rstd);
    save(n, unit, n->normalisers->mean, s.mean);
}

pn_status pn_find_normalisers(const pn_norm_args *args, const pn_normalisers *out) {
    norm n;
    n.args = args, n.normalisers = out, n.apply.defers = false;
    pn_fold_args fold = fold_args(args);
    fold.revisited = false;
    pn_plan_fold(&n.fold, &fold);
    uintptr_t measured = 0;
    carve(&n, &measured);
    return pn_fold(
        &n.fold, &(pn_consumer){take_normalisers, &n, .scratch_bytes = pn_carved_bytes(measured)});
}

bool pn_has_zero(const void *values, pn_dtype dtype, int64_t count) {
    return PN_KERNEL(pn_find_zero)(values, dtype, count);
}
