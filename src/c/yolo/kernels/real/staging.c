enum { SCORING = 0 };
#include "yolo/kernels/real/staging_loops.h"

void stage_rows(const pn_strip *boxes, uint64_t live, int64_t fields, real padding, real *rows) {
    run(&(job){*boxes, fields, staged_rows(rows, fields), .padding = padding}, live);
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
