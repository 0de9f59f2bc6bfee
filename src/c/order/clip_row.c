// Sigma clipping of a row that is never sorted. One pass for each iteration counts the values below
// and within the bounds, and sums the latter. The counts give the rank of the next median.
#include "order/clip_row.h"

typedef struct {
    double sum, squares;
    int64_t below, up_to;
} totals;

typedef struct {
    pn_clip_source source;
    pn_ranking *ranking;
    pn_clip_terms terms; // of the pass under way
    double ranks_pivot;  // of find_ranks's pass, and its totals
    totals ranks_totals;
    totals chunks[PN_MOST_CHUNKS];
} clipped_row;

static totals join_parts(const pn_clip_sums *sums) {
    totals t = {0, 0, sums->below, sums->up_to};
    for (int i = 0; i < PN_CLIP_LANES; i++) t.sum += sums->sum[i], t.squares += sums->squares[i];
    return t;
}

static void sum_chunk(void *context, pn_chunk chunk) {
    clipped_row *c = context;
    pn_clip_sums sums = {0};
    for (int64_t first = chunk.start; first < chunk.end; first += PN_ROW_BLOCK) {
        _Alignas(64) double values[PN_ROW_BLOCK];
        int64_t count = pn_min(PN_ROW_BLOCK, chunk.end - first);
        pn_read_values(c->ranking->row, first, count, values);
        PN_KERNEL(pn_add_within)(&sums, values, pn_round_up(count, PN_CLIP_LANES), &c->terms);
    }
    c->chunks[chunk.index] = join_parts(&sums);
}

static totals take_totals(clipped_row *c, const pn_clip_state *s, double pivot, double scale) {
    c->terms = (pn_clip_terms){s->lower[0], s->upper[0], pivot, scale};
    const pn_ranking *r = c->ranking;
    totals t = {0};
    if (r->lacks_memory) return t;
    if (r->is_histogram) {
        pn_clip_sums sums = {0};
        pn_add_bins_within(&sums, &r->histogram, r->row->format, &c->terms);
        return join_parts(&sums);
    }
    pn_pass_over(r->row, pn_threads_for_pass(r->row), sum_chunk, c);
    for (const totals *part = c->chunks; part < c->chunks + pn_count_chunks(r->row); part++) {
        t.sum += part->sum, t.squares += part->squares;
        t.below += part->below, t.up_to += part->up_to;
    }
    return t;
}

static double value_of_rank(void *ranking, int64_t rank) {
    const pn_key_format *format = ((pn_ranking *)ranking)->row->format;
    _Alignas(64) char key[64] = {0};
    double value;
    pn_set_key(key, 0, pn_key_of_rank(ranking, rank), format->size);
    PN_KERNEL(pn_values_of_keys)(&value, &(pn_sheet){key, 1, 1, 0}, format);
    return value;
}

// The new median is not known yet, so the sums are taken round the last one.
static void find_ranks(pn_clip_source *source, pn_clip_state *s) {
    clipped_row *c = (clipped_row *)source;
    c->ranks_pivot = s->median[0];
    totals t = c->ranks_totals = take_totals(c, s, c->ranks_pivot, 1);
    s->first[0] = t.below, s->count[0] = pn_max(0, t.up_to - t.below);
}

// The sums of find_ranks serve, unless their pivot is so far from the mean that the variance would
// lose more than three bits.
static void find_sums(pn_clip_source *source, pn_clip_state *s) {
    clipped_row *c = (clipped_row *)source;
    totals t = c->ranks_totals;
    if (s->scale[0] == 1 && t.squares < 0x1p900 &&
        t.sum * t.sum <= 0.875 * (double)s->count[0] * t.squares)
        s->pivot[0] = c->ranks_pivot;
    else
        t = take_totals(c, s, s->pivot[0], s->scale[0]);
    s->sum[0] = t.sum, s->squares[0] = t.squares;
}

static void find_middles(pn_clip_source *source, pn_clip_state *s) {
    if (s->count[0] == 0) return;
    pn_ranking *ranking = ((clipped_row *)source)->ranking;
    s->low_middle[0] = value_of_rank(ranking, s->first[0] + (s->count[0] - 1) / 2);
    s->high_middle[0] = value_of_rank(ranking, s->first[0] + s->count[0] / 2);
}

static void find_deviations(pn_clip_source *source, pn_clip_state *s) {
    pn_find_deviations(s, 0, value_of_rank, ((clipped_row *)source)->ranking);
}

void pn_clip_row(const pn_clip_args *args, const pn_row *row, pn_ranking *ranking,
                 pn_clip_state *state) {
    // Clipping 2 % from one side moves the median's rank by 1 %. Deviations need ranks from all
    // over.
    pn_rank_row(ranking, row, &(double){0.5}, args->spread_is_mad ? 0 : 1, 0.01);
    memset(state, 0, sizeof *state);
    double middle = ranking->numbers ? value_of_rank(ranking, ranking->numbers / 2) : 0;
    state->median[0] = isfinite(middle) ? middle : 0;
    clipped_row c;
    c.source = (pn_clip_source){1, find_ranks, find_middles, find_deviations, find_sums};
    c.ranking = ranking;
    PN_KERNEL(pn_iterate_clipping)(args, &c.source, state);
}
