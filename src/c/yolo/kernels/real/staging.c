#include "yolo/kernels/real/staging.h"

// Runs a statement with `DTYPE` a constant, for each dtype that this precision reads.
#define DTYPE_CASE(constant, statement)                                                            \
    case constant: {                                                                               \
        const pn_dtype DTYPE = constant;                                                           \
        statement;                                                                                 \
    } break;
#if PN_REAL_BITS == 32
#define CASES(s)                                                                                   \
    DTYPE_CASE(PN_F16, s)                                                                          \
    DTYPE_CASE(PN_BF16, s)                                                                         \
    DTYPE_CASE(PN_F32, s)                                                                          \
    DTYPE_CASE(PN_F64, s)                                                                          \
    DTYPE_CASE(PN_U8, s) DTYPE_CASE(PN_I8, s) DTYPE_CASE(PN_U16, s) DTYPE_CASE(PN_I16, s)
#else
#define CASES(s)                                                                                   \
    DTYPE_CASE(PN_F64, s)                                                                          \
    DTYPE_CASE(PN_U32, s) DTYPE_CASE(PN_I32, s) DTYPE_CASE(PN_U64, s) DTYPE_CASE(PN_I64, s)
#endif
#define FOR_HEAD_DTYPE(dtype, s)                                                                   \
    switch (dtype) {                                                                               \
    default: CASES(s)                                                                              \
    }

// What to do with some boxes' fields.
typedef struct {
    pn_strip boxes;
    int64_t fields;
    score_rows rows;
    real padding, threshold;
    const real *objectness; // NULL copies the fields as they are
} job;

PN_INLINE vreal convert(const job *how, const char *p, int count, pn_dtype dtype) {
    v_prefetch(p, how->boxes.ahead);
#if PN_REAL_BITS == 32
    if (dtype == PN_F64) {
        vf32 low = vf32_from_f64(vf64_load(p, dtype, count < 4 ? count : 4));
        vf32 high = count > 4 ? vf32_from_f64(vf64_load(p + 32, dtype, count - 4)) : low;
        return v_from_bits(vi_join(v_bits(low), v_bits(high), 0));
    }
#endif
    vreal v = v_load(p, dtype, count);
    if (pn_is_float(dtype)) return v;
    return v_mul(v_sub(v, v_set(how->boxes.zero_point)), v_set(how->boxes.scale));
}

PN_INLINE vreal finish(const job *how, vreal v, vreal objectness, bool scoring) {
    return scoring ? v_cut(v_times_sigmoid(objectness, v), how->threshold) : v;
}

// ---- Each box's fields are adjacent ----

PN_INLINE void convert_rows(job how, uint64_t live, bool scoring, pn_dtype dtype) {
    FOR_EACH_BIT(box, live) {
        const char *p = how.boxes.data + (int64_t)box * how.boxes.box_stride;
        char *row = how.rows.data + (int64_t)box * how.rows.pitch;
        vreal objectness = v_set(scoring ? how.objectness[box] : 0);
        int64_t left = how.fields;
        for (; left >= LANES; left -= LANES, p += LANES * pn_size(dtype), row += VECTOR_BYTES) {
            if (scoring) v_prefetch(row, how.rows.ahead);
            v_store(row, finish(&how, convert(&how, p, LANES, dtype), objectness, scoring), PN_REAL,
                    LANES);
        }
        if (left == 0) continue;
        vreal last = finish(&how, convert(&how, p, (int)left, dtype), objectness, scoring);
        last = v_select(vi_first_bytes((int)(left * sizeof(real))), last, v_set(how.padding));
        v_store(row, last, PN_REAL, scoring ? (int)left : LANES);
    }
}

static void run_on_rows(const job *how, uint64_t live) {
    if (how->objectness) {
        FOR_HEAD_DTYPE(how->boxes.dtype, convert_rows(*how, live, true, DTYPE))
    } else {
        FOR_HEAD_DTYPE(how->boxes.dtype, convert_rows(*how, live, false, DTYPE))
    }
}

// ---- Each field's boxes are adjacent ----

PN_INLINE vint column(const job *how, int j, const char *plane, uint64_t box, bool exists,
                      bool scoring, pn_dtype dtype) {
    if (!exists) return v_bits(v_set(how->padding));
    if (scoring && (j == 2 || (j == 3 && !pn_is_float(dtype)))) v_hold_loads();
    vreal v = convert(how, plane + box * pn_size(dtype), LANES, dtype);
    return v_bits(finish(how, v, scoring ? v_get(how->objectness + box) : v, scoring));
}

// Transposes four planes at a time, for each vector of boxes that starts at a bit of `starts`.
// Going along a few planes uses up each cache line while it is there: planes often lie a power of
// two apart, and then only a few of their lines fit in the cache.
PN_INLINE void transpose(job how, uint64_t starts, bool scoring, pn_dtype dtype) {
    int64_t width = scoring ? pn_max(MIN_ROW, how.fields) : pn_row_pitch(how.fields);
    for (int64_t done = 0; done < width; done += 4) {
        int64_t field = pn_min(done, width - 4); // the last four may overlap those before
#define PLANE(j) (how.boxes.data + pn_min(field + j, how.fields - 1) * how.boxes.field_stride)
        const char *planes[] = {PLANE(0), PLANE(1), PLANE(2), PLANE(3)};
        FOR_EACH_BIT(box, starts) {
            char *row = how.rows.data + (int64_t)box * how.rows.pitch + field * sizeof(real);
            // A cache line takes four turns to fill, so each turn asks for a quarter of the rows.
            for (int i = 0; scoring && i < LANES / 4; i++)
                v_prefetch(row, how.rows.ahead + (done / 4 % 4 + 4 * i) * how.rows.pitch);
#define COLUMN(j) column(&how, j, planes[j], box, scoring || field + j < how.fields, scoring, dtype)
            vint a = COLUMN(0), b = COLUMN(1), c = COLUMN(2), d = COLUMN(3);
            vi_store_columns(row, how.rows.pitch, a, b, c, d, PN_REAL_BITS);
        }
    }
}

// One or two boxes are gathered faster.
PN_INLINE bool is_worth_transposing(uint64_t live) {
    live &= live - 1;
    return live & (live - 1);
}

// Returns the live boxes that are left.
static uint64_t run_on_planes(const job *how, uint64_t live) {
    uint64_t starts = 0, vector = (1 << LANES) - 1;
    for (int box = 0; box + LANES <= how->boxes.count; box += LANES)
        starts |= (uint64_t)is_worth_transposing(live >> box & vector) << box;
    if (!starts) return live;
    if (how->objectness) {
        FOR_HEAD_DTYPE(how->boxes.dtype, transpose(*how, starts, true, DTYPE))
    } else {
        FOR_HEAD_DTYPE(how->boxes.dtype, transpose(*how, starts, false, DTYPE))
    }
    return live & ~(starts * vector);
}

// ---- Any strides ----

static void run_on_gathered(const job *how, int64_t box) {
    int size = pn_size(how->boxes.dtype);
    char gathered[PN_TILE * sizeof(double)];
    job part = *how;
    part.boxes.data = gathered, part.boxes.ahead = 0;
    if (part.objectness) part.objectness += box;
    for (int64_t done = 0; done < how->fields; done += PN_TILE) {
        pn_strip from = pn_skip_fields(pn_slice(how->boxes, box, 1), done);
        part.fields = pn_min(PN_TILE, how->fields - done);
        part.rows.data = how->rows.data + box * how->rows.pitch + done * sizeof(real);
        PN_DEFINE_KERNEL(pn_copy)(gathered, size, from.data, from.field_stride, size, part.fields);
        run_on_rows(&part, 1);
    }
}

static void run(const job *how, uint64_t live) {
    int size = pn_size(how->boxes.dtype);
    if (how->boxes.box_stride == size && how->boxes.count >= LANES) live = run_on_planes(how, live);
    if (how->boxes.field_stride == size) {
        run_on_rows(how, live);
    } else {
        FOR_EACH_BIT(box, live) { run_on_gathered(how, (int64_t)box); }
    }
}

void stage_rows(const pn_strip *boxes, uint64_t live, int64_t fields, real padding, real *rows) {
    run(&(job){*boxes, fields, staged_rows(rows, fields), .padding = padding}, live);
}

void write_scores(const pn_strip *boxes, uint64_t live, int64_t fields, const real *objectness,
                  real threshold, score_rows rows) {
    run(&(job){*boxes, fields, rows, .threshold = threshold, .objectness = objectness}, live);
}

void load_values(const pn_strip *strip, int64_t stride, int64_t count, real *row) {
    if (stride == pn_size(strip->dtype)) {
        run_on_rows(&(job){*strip, count, .rows = staged_rows(row, count)}, 1);
    } else {
        job how = {*strip, count, .rows = staged_rows(row, count)};
        how.boxes.field_stride = stride;
        run_on_gathered(&how, 0);
    }
}

// ---- And back ----

void store_values(const real *row, int64_t count, char *out, int64_t stride, pn_dtype dtype) {
    int size = pn_size(dtype);
    pn_store_kernel *encode = PN_DEFINE_REAL_KERNEL(pn_store_reals);
    pn_copy_kernel *spread = PN_DEFINE_KERNEL(pn_copy);
    if (stride == size) return encode(out, row, dtype, count);
    if (dtype == PN_REAL) return spread(out, stride, (const char *)row, size, size, count);
    char encoded[PN_TILE * sizeof(real)];
    for (int64_t done = 0; done < count; done += PN_TILE) {
        int64_t some = pn_min(PN_TILE, count - done);
        encode(encoded, row + done, dtype, some);
        spread(out + done * stride, stride, encoded, size, size, some);
    }
}
