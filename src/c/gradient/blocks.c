// From the sums of blocks to the gradients of the weight and the bias.
#include "gradient/job.h"
#include "platform/parallel.h"

enum { TASK_COLUMNS = 512 };

typedef struct {
    const pn_gradient_args *args;
    const char *g, *gn;
    pn_dtype dtype;
    int64_t blocks, pitch, tasks_per_sample;
} schedule;

// In order, so the bits depend on the shape alone.
static void add_columns(const schedule *s, double *restrict totals, const char *first,
                        int64_t columns) {
    memset(totals, 0, (size_t)columns * sizeof(double));
    for (int64_t block = 0; block < s->blocks; block++, first += s->pitch * pn_size(s->dtype))
        if (s->dtype == PN_F32)
            for (int64_t i = 0; i < columns; i++) totals[i] += ((const float *)first)[i];
        else
            for (int64_t i = 0; i < columns; i++) totals[i] += ((const double *)first)[i];
}

static void run_tasks(void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const schedule *s = context;
    const pn_gradient_args *args = s->args;
    for (int64_t task = begin; task < end; task++) {
        int64_t sample = task / s->tasks_per_sample;
        int64_t column = task % s->tasks_per_sample * TASK_COLUMNS;
        int64_t columns = pn_min(TASK_COLUMNS, args->channels - column);
        int64_t from = (sample * s->blocks * s->pitch + column) * pn_size(s->dtype);
        int64_t to = sample * args->channels + column;
        if (args->dweight) add_columns(s, args->dweight + to, s->gn + from, columns);
        if (args->dbias) add_columns(s, args->dbias + to, s->g + from, columns);
    }
}

void pn_add_blocks(const pn_gradient_args *args, const void *g, const void *gn, pn_dtype dtype,
                   int64_t blocks, int64_t pitch) {
    schedule s = {args, g, gn, dtype, blocks, pitch, pn_ceil_div(args->channels, TASK_COLUMNS)};
    int64_t samples = args->layout == PN_ROWS ? args->samples : 1;
    int64_t tasks = samples * s.tasks_per_sample;
    int64_t work = 2 * samples * blocks * args->channels * (int64_t)sizeof(double);
    pn_parallel_balanced(tasks, pn_threads_for(tasks, work), work, run_tasks, &s);
}
