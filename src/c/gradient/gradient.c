// A norm's gradients. On data far from zero a mean that the forward pass saved is too coarse, and
// the statistics are found again from x.
#include "core/schedule.h"
#include "gradient/job.h"

typedef struct {
    int64_t size, step, result_step;
} loop;

// A nest of four loops, from the outermost in, over elements of `size` bytes.
static void nest_of(pn_nest *nest, const loop four[4], int size) {
    nest->rank = 0;
    for (int i = 0; i < 4; i++) {
        pn_dim dim = {four[i].size,
                      {[PN_X] = four[i].step * size, [PN_RESULT] = four[i].result_step}};
        if (dim.size > 1) pn_append_merged(nest, dim);
    }
}

pn_gradient_tile pn_gradient_tile_at(const pn_gradient_job *job, int64_t first, int64_t rows,
                                     int64_t width, int64_t pitch, int64_t group) {
    const pn_gradient_args *args = job->args;
    const pn_normalisers *n = &job->normalisers;
    int size = pn_size(args->dtype);
    return (pn_gradient_tile){.x = (const char *)args->x + first * size,
                              .dy = (const char *)args->dy + first * size,
                              .dx = (char *)args->dx + first * size,
                              .groups = 1,
                              .rows = rows,
                              .width = width,
                              .pitch = pitch * size,
                              .dtype = args->dtype,
                              .activation = args->activation,
                              .is_plain = job->is_plain,
                              .terms = {.scale = pn_real_at(args, n->scale, group),
                                        .minus_pivot = pn_real_at(args, n->minus_pivot, group),
                                        .factor = pn_real_at(args, n->factor, group),
                                        .offset = pn_real_at(args, n->offset, group),
                                        .rstd = pn_real_at(args, n->rstd, group)}};
}

static pn_status find_normalisers(const pn_gradient_args *a, const pn_normalisers *out) {
    int64_t c = a->channels, p = a->positions, groups = a->layout == PN_ROWS ? 1 : a->groups;
    int64_t width = c / groups;
    const loop layouts[][4] = {
        [PN_PLANES] = {{a->samples, c * p, groups},
                       {groups, width * p, 1},
                       {width, p, 0},
                       {p, 1, 0}},
        [PN_PIXELS] = {{a->samples, c * p, groups}, {p, c, 0}, {groups, width, 1}, {width, 1, 0}},
        [PN_ROWS] = {{1, 0, 0}, {a->samples, c * p, p}, {p, c, 1}, {c, 1, 0}},
    };
    pn_nest nest;
    nest_of(&nest, layouts[a->layout], pn_size(a->dtype));
    return pn_find_normalisers(&(pn_norm_args){.nest = &nest,
                                               .x = a->x,
                                               .x_dtype = a->dtype,
                                               .real = a->real,
                                               .scaling = a->scaling,
                                               .eps = a->eps},
                               out);
}

static int64_t count_groups(const pn_gradient_args *args) {
    return args->samples * (args->layout == PN_ROWS ? args->positions : args->groups);
}

// A rounded mean moves the normalised x by up to |mean| * rstd * 2^-24. So a mean within 8 stds of
// zero costs under 5e-7. An rstd in this range needs no scale, and a NaN fails the tests.
#define TAKE_STATISTICS(name, real)                                                                \
    static bool name(const real *mean, const real *rstd, int64_t groups, pn_normalisers out) {     \
        int are_coarse = 0;                                                                        \
        for (int64_t i = 0; i < groups; i++) {                                                     \
            real distance = mean[i] * rstd[i];                                                     \
            are_coarse |= !((distance <= 8) & (distance >= -8) & (rstd[i] >= (real)0x1p-60) &      \
                            (rstd[i] <= (real)0x1p60));                                            \
        }                                                                                          \
        if (are_coarse) return false;                                                              \
        for (int64_t i = 0; i < groups; i++) ((real *)out.minus_pivot)[i] = -mean[i];              \
        for (int64_t i = 0; i < groups; i++) ((real *)out.scale)[i] = 1;                           \
        memset(out.offset, 0, (size_t)groups * sizeof(real));                                      \
        memcpy(out.factor, rstd, (size_t)groups * sizeof(real));                                   \
        memmove(out.rstd, rstd, (size_t)groups * sizeof(real));                                    \
        return true;                                                                               \
    }
TAKE_STATISTICS(take_floats, float)
TAKE_STATISTICS(take_doubles, double)

static bool take_statistics(pn_gradient_job *job, const void *mean, const void *rstd) {
    int64_t groups = count_groups(job->args);
    return job->is_plain = job->args->real == PN_F32
                               ? take_floats(mean, rstd, groups, job->normalisers)
                               : take_doubles(mean, rstd, groups, job->normalisers);
}

static pn_status get_normalisers(pn_gradient_job *job) {
    const pn_gradient_args *args = job->args;
    if (args->mean && take_statistics(job, args->mean, args->rstd)) {
        pn_note_schedule("gradient from saved statistics");
        return PN_OK;
    }
    pn_status status = find_normalisers(args, &job->normalisers);
    if (status == PN_OK) take_statistics(job, job->normalisers.mean, job->normalisers.rstd);
    return status;
}

// Returns the memory of the ones and the zeros.
static void *carve(pn_gradient_job *job, int64_t parameters, uintptr_t *cursor) {
    const pn_gradient_args *args = job->args;
    int64_t groups = count_groups(args);
    void *arrays[6];
    for (int i = 0; i < 6; i++) arrays[i] = pn_carve(cursor, groups * pn_size(args->real));
    job->normalisers =
        (pn_normalisers){arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], arrays[5]};
    return pn_carve(cursor, 2 * parameters * pn_size(args->real));
}

pn_status pn_gradient(const pn_gradient_args *args) {
    bool is_rows = args->layout == PN_ROWS;
    int64_t parameters = args->channels * (is_rows ? args->samples : 1);
    int64_t elements = args->samples * args->positions * args->channels;
    pn_gradient_job job = {.args = args,
                           .work = elements * pn_size(args->real) *
                                   (args->activation == PN_IDENTITY ? 6 : 12)};
    uintptr_t measured = 0;
    carve(&job, parameters, &measured);
    void *memory = malloc((size_t)pn_carved_bytes(measured));
    if (!memory) return PN_NO_MEMORY;

    void *ones = carve(&job, parameters, &(uintptr_t){(uintptr_t)memory});
    void *zeros = pn_real_at(args, ones, parameters);
    for (int64_t i = 0; !args->weight && i < parameters; i++) pn_set_real(ones, i, 1, args->real);
    if (!args->bias && !is_rows) memset(zeros, 0, (size_t)(parameters * pn_size(args->real)));
    job.weight = args->weight ? args->weight : ones, job.bias = args->bias ? args->bias : zeros;

    pn_status status = get_normalisers(&job);
    if (status == PN_OK)
        status = is_rows                     ? pn_differentiate_each_row(&job)
                 : pn_has_small_planes(args) ? pn_differentiate_small_planes(&job)
                                             : pn_differentiate_groups(&job);
    free(memory);
    return status;
}
