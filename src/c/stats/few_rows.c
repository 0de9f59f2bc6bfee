#include "stats/few_rows.h"

#include <stdatomic.h>

typedef struct {
    const pn_finish_args *finish;
    const pn_fold_plan *plan;
    atomic_bool is_spoiled;
} job;

static bool fits(const pn_reduce_args *args, const pn_fold_plan *p) {
    return p->args.kind == PN_FOLD_SUM && pn_is_float(p->summed) && !args->partials &&
           args->finish.result_dtype == p->summed && p->across && p->is_one_block &&
           p->steps.size <= p->group && p->copies * p->run == 1 &&
           p->result_loop.step[PN_RESULT] == 1 && !p->stage_x && !p->counted;
}

static void sum_unit(void *context, const pn_unit *unit, const pn_totals *totals, int64_t begin,
                     int64_t end, void *scratch) {
    (void)totals, (void)begin, (void)end, (void)scratch;
    job *j = context;
    const pn_fold_plan *p = j->plan;
    pn_tile tile = {.x = p->args.x + unit->at.offset[PN_X],
                    .rows = p->steps.size,
                    .width = unit->results,
                    .x_stride = p->steps.step[PN_X],
                    .dtype = p->summed};
    int divisor = j->finish->op == PN_MEAN ? (int)tile.rows : 1;
    char *results = (char *)j->finish->result + unit->at.offset[PN_RESULT] * pn_size(p->summed);
    pn_few_rows_kernel *sum = PN_REAL_KERNEL(pn_sum_few_rows, pn_sum_precision(p->summed));
    if (!j->is_spoiled && !sum(&tile, divisor, results)) j->is_spoiled = true;
}

bool pn_try_few_rows(const pn_reduce_args *args, pn_fold_plan *plan) {
    if (!fits(args, plan)) return false;
    job j = {&args->finish, plan, false};
    plan->args.kind = PN_FOLD_NOTHING;
    pn_status status = pn_fold(plan, &(pn_consumer){sum_unit, &j, 0, 0});
    plan->args.kind = PN_FOLD_SUM;
    return status == PN_OK && !j.is_spoiled;
}
