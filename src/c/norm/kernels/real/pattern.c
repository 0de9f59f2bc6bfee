// Writing out per-result values as the per-column arrays that the affine kernel reads.
#include "norm/kernels/affine.h"
#include "simd/real.h"

// Entries at, at + step, ... of an array.
PN_INLINE vreal stretch_of(const real *array, int64_t at, int64_t step, int count) {
    if (step == 0) return v_set(array[at]);
    if (step == 1) return v_load(array + at, PN_REAL, count);
    real apart[LANES] = {0};
    for (int i = 0; i < count; i++) apart[i] = array[at + i * step];
    return v_load(apart, PN_REAL, LANES);
}

// With `is_short`, the inner loop fits one vector, and what the outer leaves alone is loaded once.
PN_INLINE void write_stretches(pn_pattern p, int64_t stat_step, int64_t param_step, bool is_short) {
    vreal minus_pivot = v_set(0), factor = v_set(0), offset = v_set(0), weight = v_set(1),
          bias = v_set(0);
    for (int64_t i = 0; i < p.outer.size; i++) {
        for (int64_t j = 0; j < (is_short ? 1 : p.inner.size); j += LANES) {
            int count = (int)pn_min(LANES, p.inner.size - j);
            int64_t stat = i * p.outer.step[PN_RESULT] + j * stat_step, to = i * p.inner.size + j;
            int64_t param = i * p.outer.step[PN_PARAM] + j * param_step;
#define STAT(name) stretch_of(p.from.name, stat, stat_step, count)
#define PUT(name, value) v_store((real *)p.to.name + to, value, PN_REAL, LANES)
            if (!is_short || i == 0 || p.outer.step[PN_RESULT])
                minus_pivot = STAT(minus_pivot), factor = STAT(factor), offset = STAT(offset);
            if (!is_short || i == 0 || p.outer.step[PN_PARAM]) {
                if (p.weight) weight = stretch_of(p.weight, param, param_step, count);
                if (p.bias) bias = stretch_of(p.bias, param, param_step, count);
            }
            PUT(minus_pivot, minus_pivot);
            PUT(factor, v_mul(factor, weight));
            PUT(offset, v_fma(offset, weight, bias));
            if (!is_short && p.from.scale) PUT(scale, STAT(scale));
#undef STAT
#undef PUT
        }
    }
}

void PN_DEFINE_REAL_KERNEL(pn_write_pattern)(const pn_pattern *p) {
    bool is_short = p->inner.size <= LANES && !p->from.scale;
    int64_t stat_step = p->inner.step[PN_RESULT], param_step = p->inner.step[PN_PARAM];
    if (is_short && stat_step == 0 && param_step == 0)
        write_stretches(*p, 0, 0, true);
    else if (is_short && stat_step == 1 && param_step == 0)
        write_stretches(*p, 1, 0, true);
    else if (stat_step == 0 && param_step == 1)
        write_stretches(*p, 0, 1, false);
    else
        write_stretches(*p, stat_step, param_step, false);
}
