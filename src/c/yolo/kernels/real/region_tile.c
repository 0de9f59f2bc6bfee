// Boxes and objectness with a lane per box; then class scores with a lane per class.
#include "yolo/kernels/real/formulas.h"

enum { OBJECTNESS = 4, BOX_FIELDS = 5 };
typedef real box_planes[BOX_FIELDS][PN_TILE];

static void decode_centres(const pn_region_args *args, real *offsets, const real *cells,
                           int64_t extent, int64_t count) {
    vreal scale_xy = v_set((real)args->scale_xy), all = v_set((real)extent);
    for (int64_t i = 0; i < count; i += LANES) {
        vreal offset = args->new_coords ? v_get(offsets + i) : v_sigmoid(v_get(offsets + i));
        v_put(offsets + i, v_centre(offset, v_get(cells + i), scale_xy, all));
    }
}

// Each box's column, row, and its anchor's width and height.
typedef struct {
    real cols[PN_TILE + 2 * LANES], rows[PN_TILE + 2 * LANES], sizes[2][PN_TILE];
} places;

static void place_one_anchor(const pn_region_args *args, const pn_region_tile *tile, places *p) {
    static const real ramp[] = {0, 1, 2, 3, 4, 5, 6, 7};
    int64_t row = tile->cell / args->cols, col = tile->cell % args->cols;
    for (int64_t i = 0; i < tile->boxes.count + LANES - 1;) {
        v_put(p->cols + i, v_add(v_get(ramp), v_set((real)col)));
        v_put(p->rows + i, v_set((real)row));
        int64_t step = pn_min(LANES, args->cols - col);
        i += step, col += step;
        if (col == args->cols) col = 0, row++;
    }
    for (int axis = 0; axis < 2; axis++)
        for (int i = 0; i < PN_TILE; i += LANES)
            v_put(p->sizes[axis] + i, v_set((real)args->anchor_sizes[2 * tile->anchor + axis]));
}

static void place_all_anchors(const pn_region_args *args, const pn_region_tile *tile, places *p) {
    int64_t row = tile->cell / args->cols, col = tile->cell % args->cols, anchor = tile->anchor;
    real real_col = (real)col, real_row = (real)row;
    for (int64_t i = 0; i < pn_round_up(tile->boxes.count, LANES); i++) {
        p->cols[i] = real_col, p->rows[i] = real_row;
        p->sizes[0][i] = (real)args->anchor_sizes[2 * anchor];
        p->sizes[1][i] = (real)args->anchor_sizes[2 * anchor + 1];
        if (++anchor < args->anchors) continue;
        if (++col == args->cols) col = 0, real_row = (real)++row;
        anchor = 0, real_col = (real)col;
    }
}

static void decode_boxes(const pn_region_args *args, const pn_region_tile *tile,
                         box_planes planes) {
    int64_t count = tile->boxes.count;
    places p;
    (tile->interleaved ? place_all_anchors : place_one_anchor)(args, tile, &p);
    decode_centres(args, planes[0], p.cols, args->cols, count);
    decode_centres(args, planes[1], p.rows, args->rows, count);
    for (int axis = 0; axis < 2; axis++) {
        real *plane = planes[2 + axis];
        for (int64_t i = 0; i < count; i += LANES)
            v_put(plane + i,
                  v_extent(v_get(plane + i), v_get(p.sizes[axis] + i), args->new_coords));
    }
}

// Returns the boxes that can have a class score above the threshold.
static uint64_t decode_objectness(const pn_region_args *args, real *plane, int64_t count) {
    vreal cut = v_set((real)args->object_threshold), hopeless = v_set((real)args->class_threshold);
    uint64_t dead = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        vreal v = args->new_coords ? v_get(plane + i) : v_sigmoid(v_get(plane + i));
        v = v_from_bits(vi_and_not(v_bits(v), v_less(v, cut)));
        v_put(plane + i, v);
        // Under new_coords nothing keeps a class's value below 1.
        vint mask = args->new_coords ? v_equal(v, v_set(0)) : v_less_equal(v, hopeless);
        dead |= (uint64_t)vi_mask_bits(mask, PN_REAL_BITS) << i;
    }
    return pn_all_of(count) & ~dead;
}

static void decode_classes(const pn_region_args *args, const pn_strip *boxes, uint64_t live,
                           const real *objectness, score_rows out, real *rows) {
    int64_t classes = args->classes, stride = args->out_field_stride, pitch = pn_row_pitch(classes);
    real threshold = (real)args->class_threshold;
    bool sigmoid = !args->softmax && !args->new_coords,
         adjacent = stride == pn_size(args->out_dtype);
    bool direct = sigmoid && adjacent && args->out_dtype == PN_REAL && classes >= MIN_ROW;
    if (sigmoid)
        write_scores(boxes, live, classes, objectness, threshold,
                     direct ? out : staged_rows(rows, classes));
    else
        stage_rows(boxes, live, classes, -INFINITY, rows);

    FOR_EACH_BIT(i, pn_all_of(boxes->count) & (direct ? ~live : UINT64_MAX)) {
        real *row = rows + i * pitch;
        char *scores = out.data + (int64_t)i * out.pitch;
        for (int64_t at = 0; adjacent && at < classes * stride + CACHE_LINE; at += CACHE_LINE)
            v_prefetch(scores, out.ahead - BOX_FIELDS * stride + at);
        if (!(live >> i & 1)) {
            memset(adjacent ? scores : (char *)row, 0,
                   (size_t)classes * (adjacent ? (size_t)stride : sizeof(real)));
            if (adjacent) continue;
        } else if (!sigmoid) {
            scale_row(row, classes, objectness[i], args->softmax, threshold);
        }
        store_values(row, classes, scores, stride, args->out_dtype);
    }
}

void PN_DEFINE_REAL_KERNEL(pn_decode_tile)(const pn_region_args *args, const pn_region_tile *tile,
                                           void *staging) {
    int64_t count = tile->boxes.count, field_stride = args->out_field_stride;
    int64_t box_stride = (tile->interleaved ? 1 : args->anchors) * args->out_box_stride;
    _Alignas(VECTOR_BYTES) box_planes planes;
    for (int field = 0; field < BOX_FIELDS; field++) {
        pn_strip plane = pn_skip_fields(tile->boxes, field);
        load_values(&plane, plane.box_stride, count, planes[field]);
    }
    decode_boxes(args, tile, planes);
    uint64_t live = decode_objectness(args, planes[OBJECTNESS], count);

    int64_t step = pn_staged_rows(args->classes);
    for (int64_t first = 0; args->classes && first < count; first += step) {
        pn_strip boxes = pn_skip_fields(pn_slice(tile->boxes, first, step), BOX_FIELDS);
        score_rows out = {tile->out + first * box_stride + BOX_FIELDS * field_stride, box_stride,
                          tile->out_ahead};
        decode_classes(args, &boxes, live >> first & pn_all_of(step), planes[OBJECTNESS] + first,
                       out, staging);
    }
    for (int field = 0; field < BOX_FIELDS; field++)
        store_values(planes[field], count, tile->out + field * field_stride, box_stride,
                     args->out_dtype);
}
