// The schedule of PN_PLANES and PN_PIXELS.
//
// A *unit* is a group of planes, or a sample of pixels. It is cut into *parts*, each of which is
// summed, and once the unit's means are known, written. With enough units each thread takes whole
// ones, while they are in its cache; otherwise threads share the parts. The cuts depend on the
// shape alone, so both ways give the same bits.
#include "core/schedule.h"
#include "gradient/job.h"
#include "platform/parallel.h"

enum { PART_ELEMENTS = 32768, TERMS = sizeof(pn_gradient_terms) / sizeof(void *) };

typedef struct {
    const pn_gradient_job *job;
    const pn_gradient_args *args;
    bool is_planar;
    int64_t width; // channels in a group
    int64_t units, parts;
    // A part has `part_rows` rows. A long plane is cut into `pieces` parts instead.
    int64_t part_rows, pieces;
    int64_t pitch; // of arrays by channel that the pixel kernels use
    // Sums of each part's channels. Planes: float64 (samples, channels, pieces). Pixels: reals
    // (samples, parts, pitch).
    void *part_g, *part_gn;
    double *g, *gn;                 // (samples, channels)
    void *minus_mean, *minus_slope; // reals (samples, groups)
    void *spread_terms;             // pixels: reals (threads, TERMS, pitch)
} schedule;

// ---- Planes ----

// `sums` gets the index of the part's first sum.
static pn_gradient_tile plane_part(const schedule *s, int64_t group, int64_t part, int64_t *sums) {
    const pn_gradient_args *args = s->args;
    int64_t in_group = part / s->pieces * s->part_rows, piece = part % s->pieces;
    int64_t plane = group * s->width + in_group, start = piece * PART_ELEMENTS;
    pn_gradient_tile tile = pn_gradient_tile_at(
        s->job, plane * args->positions + start, pn_min(s->part_rows, s->width - in_group),
        pn_min(PART_ELEMENTS, args->positions - start), args->positions, group);
    tile.terms.weight = pn_real_at(args, s->job->weight, plane % args->channels);
    tile.terms.bias = pn_real_at(args, s->job->bias, plane % args->channels);
    tile.terms.minus_mean = pn_real_at(args, s->minus_mean, group);
    tile.terms.minus_slope = pn_real_at(args, s->minus_slope, group);
    *sums = plane * s->pieces + piece;
    return tile;
}

static void add_pieces(const schedule *s, int64_t group, const double *parts, double *totals) {
    for (int64_t plane = group * s->width; plane < (group + 1) * s->width; plane++) {
        totals[plane] = 0;
        for (int64_t i = 0; i < s->pieces; i++) totals[plane] += parts[plane * s->pieces + i];
    }
}

// ---- Pixels ----

// Gives each channel its group's entry.
PN_INLINE void spread_sized(char *to, const char *from, int64_t groups, int64_t width,
                            size_t size) {
    for (int64_t group = 0; group < groups; group++, from += size)
        for (int64_t i = 0; i < width; i++, to += size) memcpy(to, from, size);
}

// A sample's terms by channel, in the thread's scratch. Without `means`, those are not known yet.
static pn_gradient_terms spread_terms(const schedule *s, int64_t sample, bool means, int thread) {
    const pn_gradient_args *args = s->args;
    const pn_normalisers *n = &s->job->normalisers;
    const void *by_group[] = {n->scale, n->minus_pivot, n->factor,     n->offset,
                              n->rstd,  s->minus_mean,  s->minus_slope};
    char *to[TERMS];
    for (int i = 0; i < TERMS; i++)
        to[i] = pn_real_at(args, s->spread_terms, (thread * TERMS + i) * s->pitch);
    for (int i = 0; i < (means ? 7 : 4); i++) {
        const char *from = pn_real_at(args, by_group[i], sample * args->groups);
        if (args->real == PN_F32)
            spread_sized(to[i], from, args->groups, s->width, sizeof(float));
        else
            spread_sized(to[i], from, args->groups, s->width, sizeof(double));
    }
    memcpy(to[7], s->job->weight, (size_t)(args->channels * pn_size(args->real)));
    memcpy(to[8], s->job->bias, (size_t)(args->channels * pn_size(args->real)));
    return (pn_gradient_terms){to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7], to[8]};
}

static pn_gradient_tile pixel_part(const schedule *s, int64_t sample, int64_t part) {
    int64_t first = part * s->part_rows, positions = s->args->positions, c = s->args->channels;
    return pn_gradient_tile_at(s->job, (sample * positions + first) * c,
                               pn_min(s->part_rows, positions - first), c, c, 0);
}

static void add_parts(const schedule *s, int64_t sample, const void *parts, double *totals) {
    int64_t channels = s->args->channels;
    totals += sample * channels;
    memset(totals, 0, (size_t)channels * sizeof(double));
    for (int64_t part = 0; part < s->parts; part++) {
        const void *row = pn_real_at(s->args, parts, (sample * s->parts + part) * s->pitch);
        if (s->args->real == PN_F32)
            for (int64_t i = 0; i < channels; i++) totals[i] += ((const float *)row)[i];
        else
            for (int64_t i = 0; i < channels; i++) totals[i] += ((const double *)row)[i];
    }
}

// ---- The three steps of a unit ----

static void sum_parts(const schedule *s, int64_t unit, int64_t begin, int64_t end, int thread) {
    pn_dtype real = s->args->real;
    pn_gradient_terms terms = {0};
    if (!s->is_planar) terms = spread_terms(s, unit, false, thread);
    for (int64_t part = begin, at; part < end; part++) {
        if (s->is_planar) {
            pn_gradient_tile tile = plane_part(s, unit, part, &at);
            PN_REAL_KERNEL(pn_sum_planes, real)(&tile, (double *)s->part_g + at,
                                                (double *)s->part_gn + at, s->pieces);
        } else {
            pn_gradient_tile tile = pixel_part(s, unit, part);
            tile.terms = terms, at = (unit * s->parts + part) * s->pitch;
            PN_REAL_KERNEL(pn_sum_pixels, real)(&tile, pn_real_at(s->args, s->part_g, at),
                                                pn_real_at(s->args, s->part_gn, at));
        }
    }
}

static void find_group_means(const schedule *s, int64_t group) {
    const pn_gradient_args *args = s->args;
    const void *weight = pn_real_at(args, s->job->weight, group % args->groups * s->width);
    double g = 0, gn = 0, minus_share = -1 / ((double)s->width * (double)args->positions);
    for (int64_t i = 0; i < s->width; i++) {
        double w = pn_get_real(weight, i, args->real);
        g += w * s->g[group * s->width + i], gn += w * s->gn[group * s->width + i];
    }
    pn_set_real(s->minus_mean, group, args->scaling == PN_RMS ? 0 : g * minus_share, args->real);
    pn_set_real(s->minus_slope, group, gn * minus_share, args->real);
}

static void find_means(const schedule *s, int64_t unit) {
    if (s->is_planar)
        add_pieces(s, unit, s->part_g, s->g), add_pieces(s, unit, s->part_gn, s->gn);
    else
        add_parts(s, unit, s->part_g, s->g), add_parts(s, unit, s->part_gn, s->gn);
    int64_t groups = s->is_planar ? 1 : s->args->groups;
    for (int64_t group = unit * groups; group < (unit + 1) * groups; group++)
        find_group_means(s, group);
}

// From the last part back, since that is the likeliest to be in the cache.
static void write_parts(const schedule *s, int64_t unit, int64_t begin, int64_t end, int thread) {
    pn_dtype real = s->args->real;
    pn_gradient_terms terms = {0};
    if (!s->is_planar) terms = spread_terms(s, unit, true, thread);
    for (int64_t part = end - 1, unused; part >= begin; part--) {
        pn_gradient_tile tile =
            s->is_planar ? plane_part(s, unit, part, &unused) : pixel_part(s, unit, part);
        if (s->is_planar) {
            PN_REAL_KERNEL(pn_write_planes, real)(&tile);
        } else {
            tile.terms = terms;
            PN_REAL_KERNEL(pn_write_pixels, real)(&tile);
        }
    }
}

// ---- Threads ----

static void run_units(void *context, int64_t begin, int64_t end, int thread) {
    const schedule *s = context;
    for (int64_t unit = begin; unit < end; unit++) {
        sum_parts(s, unit, 0, s->parts, thread);
        find_means(s, unit);
        write_parts(s, unit, 0, s->parts, thread);
    }
}

typedef struct {
    const schedule *schedule;
    void (*step)(const schedule *s, int64_t unit, int64_t begin, int64_t end, int thread);
} shared_step;

static void run_parts(void *context, int64_t begin, int64_t end, int thread) {
    const shared_step *shared = context;
    int64_t parts = shared->schedule->parts;
    for (int64_t unit = begin / parts; unit * parts < end; unit++)
        shared->step(shared->schedule, unit, pn_max(begin - unit * parts, 0),
                     pn_min(end - unit * parts, parts), thread);
}

static void cut(schedule *s) {
    const pn_gradient_args *args = s->args;
    if (s->is_planar) {
        s->units = args->samples * args->groups;
        s->part_rows = pn_max(PART_ELEMENTS / args->positions, 1);
        s->pieces = pn_ceil_div(args->positions, PART_ELEMENTS);
        s->parts = pn_ceil_div(s->width, s->part_rows) * s->pieces;
    } else {
        s->units = args->samples;
        s->part_rows = pn_min(PN_MAX_PIXEL_ROWS, pn_max(PART_ELEMENTS / args->channels, 32));
        s->parts = pn_ceil_div(args->positions, s->part_rows);
        s->pitch = pn_round_up(args->channels, PN_GRADIENT_PADDING);
    }
}

static void carve(schedule *s, int threads, uintptr_t *cursor) {
    const pn_gradient_args *args = s->args;
    int64_t size = pn_size(args->real), planes = args->samples * args->channels;
    int64_t part_bytes =
        s->is_planar ? planes * s->pieces * 8 : s->units * s->parts * s->pitch * size;
    s->part_g = pn_carve(cursor, part_bytes), s->part_gn = pn_carve(cursor, part_bytes);
    s->g = pn_carve(cursor, planes * 8), s->gn = pn_carve(cursor, planes * 8);
    s->minus_mean = pn_carve(cursor, args->samples * args->groups * size);
    s->minus_slope = pn_carve(cursor, args->samples * args->groups * size);
    s->spread_terms = pn_carve(cursor, threads * TERMS * s->pitch * size);
}

pn_status pn_differentiate_groups(const pn_gradient_job *job) {
    const pn_gradient_args *args = job->args;
    schedule s = {.job = job,
                  .args = args,
                  .is_planar = args->layout == PN_PLANES,
                  .width = args->channels / args->groups};
    cut(&s);
    int threads = pn_threads_for(s.units * s.parts, job->work);
    uintptr_t measured = 0;
    carve(&s, threads, &measured);
    void *memory = malloc((size_t)pn_carved_bytes(measured));
    if (!memory) return PN_NO_MEMORY;
    carve(&s, threads, &(uintptr_t){(uintptr_t)memory});
    // The kernels compute on the padding too, where subnormal leftovers would be slow.
    memset(s.spread_terms, 0, (size_t)(threads * TERMS * s.pitch * pn_size(args->real)));

    pn_note_schedule(s.is_planar ? "gradient of planes" : "gradient of pixels");
    if (s.parts == 1 || !pn_should_split(s.units, threads, job->work)) {
        pn_parallel_balanced(s.units, threads, job->work, run_units, &s);
    } else {
        pn_note_schedule("gradient shared by parts");
        int64_t tasks = s.units * s.parts, half = job->work / 2;
        pn_parallel_balanced(tasks, threads, half, run_parts, &(shared_step){&s, sum_parts});
        for (int64_t unit = 0; unit < s.units; unit++) find_means(&s, unit);
        pn_parallel_balanced(tasks, threads, half, run_parts, &(shared_step){&s, write_parts});
    }
    pn_add_blocks(args, s.g, s.gn, PN_F64, args->samples, args->channels);
    free(memory);
    return PN_OK;
}
