#include "norm/kernels/backlog.h"

#include "fold/kernels/real/sum_row.h"
#include "simd/activation.h"

enum { BATCH = PN_MIN_BACKLOG_WIDTH / LANES }; // the vectors in a step of sum_row

typedef enum { ROW_PARAMS, COLUMN_WEIGHT, COLUMN_PARAMS } form;

// Pointers move along the row, since a shared index costs GCC an address sum for every access.
struct companion {
    form form; // a constant, as is the next
    bool is_centred;
    const pn_affine_tile *tile;
    int64_t row, left; // `left` counts the row's elements
    const float *x, *weight, *bias;
    float *y;
    vf32 minus_pivot, factor, offset;
    bool uncached;
};

PN_INLINE void start_row(companion *c) {
    const pn_affine_tile *t = c->tile;
    int64_t stat = c->row * t->stats_step, param = c->row * t->params_step;
    c->x = (const float *)(t->x + c->row * t->x_stride);
    c->y = (float *)(t->y + c->row * t->y_stride);
    c->weight = t->weight, c->bias = t->bias, c->left = t->width;
    if (!c->is_centred) c->minus_pivot = v_set(((const float *)t->stats.minus_pivot)[stat]);
    c->factor = v_set(((const float *)t->stats.factor)[stat]);
    c->offset = v_set(((const float *)t->stats.offset)[stat]);
    if (c->form != ROW_PARAMS) return;
    vf32 weight = v_set(c->weight ? c->weight[param] : 1);
    c->factor = v_mul(c->factor, weight);
    c->offset = v_fma(c->offset, weight, v_set(c->bias ? c->bias[param] : 0));
}

PN_INLINE void move_on(companion *c, int64_t elements) {
    c->x += elements, c->y += elements, c->left -= elements;
    if (c->form != ROW_PARAMS) c->weight += elements;
    if (c->form == COLUMN_PARAMS) c->bias += elements;
}

PN_INLINE void write_vectors(companion *c, int n) {
    vf32 v[BATCH];
    STEP(v[i] = v_load(c->x + i * LANES, PN_F32, LANES));
    if (!c->is_centred) STEP(v[i] = v_add(v[i], c->minus_pivot));
    STEP(v[i] = v_fma(v[i], c->factor, c->offset));
#define PARAM(name) v_load(c->name + i * LANES, PN_F32, LANES)
    if (c->form == COLUMN_WEIGHT) STEP(v[i] = v_mul(v[i], PARAM(weight)));
    if (c->form == COLUMN_PARAMS) STEP(v[i] = v_fma(v[i], PARAM(weight), PARAM(bias)));
#undef PARAM
    if (c->uncached)
        STEP(vi_store_uncached(c->y + i * LANES, v_bits(v[i]), VECTOR_BYTES));
    else
        STEP(vi_store(c->y + i * LANES, v_bits(v[i])));
    move_on(c, n * LANES);
}

// Ends a row, whose last vector may overlap the one before. Returns whether another has begun.
PN_INLINE bool change_rows(companion *c) {
    while (c->left) {
        if (c->left < LANES) move_on(c, c->left - LANES);
        write_vectors(c, 1);
    }
    if (c->row + 1 == c->tile->rows) return false;
    c->row++;
    start_row(c);
    return true;
}

PN_INLINE void keep_pace(companion *c) {
    if (__builtin_expect(c->left >= BATCH * LANES, true) || change_rows(c)) write_vectors(c, BATCH);
}

PN_INLINE void sum_and_write(pn_backlog *b, pn_tile t, pn_sums out, form f, bool is_centred) {
    const pn_affine_tile rows = b->rows; // a copy, which stores to y cannot alias
    companion c = {f, is_centred, &rows, .uncached = PN_HAS_UNCACHED_STORES && rows.uncached};
    variant k = {PN_F32, .squares = true, .pivoted = !is_centred};
    start_row(&c);
    move_on(&c, b->column);
    for (int64_t r = 0; r < t.rows; r++)
        sum_row(rows_later(first_row(&t), &t, r, k), t.width, &out, r, &c, k);
    pn_drop_rows(&b->rows, c.row + !c.left);
    b->column = c.left ? rows.width - c.left : 0;
}

// clang-format off
#define VARIANT(name, ...)                                                                         \
    PN_VARIANT void name(pn_backlog *b, const pn_tile *tile, const pn_sums *out) {                 \
        sum_and_write(b, *tile, *out, __VA_ARGS__);                                                \
    }

VARIANT(row_params,            ROW_PARAMS,    false)
VARIANT(row_params_centred,    ROW_PARAMS,    true)
VARIANT(column_weight,         COLUMN_WEIGHT, false)
VARIANT(column_weight_centred, COLUMN_WEIGHT, true)
VARIANT(column_params,         COLUMN_PARAMS, false)
VARIANT(column_params_centred, COLUMN_PARAMS, true)
// clang-format on

bool PN_DEFINE_KERNEL(pn_sum_and_write)(void *backlog, const pn_tile *tile, const pn_sums *out) {
    pn_backlog *b = backlog;
    if (!b->rows.rows || pn_is_narrow(tile->width, PN_F32)) return false;
#define EITHER(name) (b->rows.stats.is_centred && !out->is_pivoted ? name##_centred : name)
    (!b->rows.params_by_column || !b->rows.weight ? EITHER(row_params)
     : b->rows.bias                               ? EITHER(column_params)
                                                  : EITHER(column_weight))(b, tile, out);
    return true;
}

void PN_DEFINE_KERNEL(pn_fence)(void) { v_fence(); }
