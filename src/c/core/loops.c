#include "core/loops.h"

#include "core/nest.h"

int64_t pn_element_count(const pn_view *view) {
    int64_t count = 1;
    for (int i = 0; i < view->rank; i++) count *= view->shape[i];
    return count;
}

// An axis whose stride says nothing, because it has one element or repeats one, stays just inside
// the axis before it.
static void sort_by_stride(int *order, const pn_view *view) {
    int64_t keys[PN_MAX_RANK], key = INT64_MAX;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis]) key = llabs(view->strides[axis]);
        int at = axis;
        for (; at > 0 && keys[at - 1] < key; at--)
            keys[at] = keys[at - 1], order[at] = order[at - 1];
        keys[at] = key, order[at] = axis;
    }
}

// ---- Overlap ----

typedef struct {
    uintptr_t low, high;
} span;

static span span_of(const pn_view *view) {
    span bytes = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)view->itemsize};
    for (int i = 0; i < view->rank; i++) {
        uintptr_t reach = (uintptr_t)(view->shape[i] - 1) * (uintptr_t)view->strides[i];
        *(view->strides[i] < 0 ? &bytes.low : &bytes.high) += reach;
    }
    return bytes;
}

bool pn_may_overlap(const pn_view *a, const pn_view *b) {
    span first = span_of(a), second = span_of(b);
    return first.low < second.high && second.low < first.high && pn_element_count(a) &&
           pn_element_count(b);
}

// No two elements overlap if each axis steps over all that the axes inside it span.
bool pn_may_overlap_itself(const pn_view *view) {
    int order[PN_MAX_RANK];
    sort_by_stride(order, view);
    int64_t spanned = view->itemsize;
    for (int i = view->rank - 1; i >= 0; i--) {
        int64_t size = view->shape[order[i]], stride = llabs(view->strides[order[i]]);
        if (size < 2) continue;
        if (stride < spanned) return pn_element_count(view) > 0;
        spanned += (size - 1) * stride;
    }
    return false;
}

bool pn_have_same_elements(const pn_view *a, const pn_view *b) {
    if (a->data != b->data || a->rank != b->rank || a->itemsize != b->itemsize) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i] || (a->shape[i] > 1 && a->strides[i] != b->strides[i]))
            return false;
    return true;
}

// ---- Loops ----

void pn_start_loops(pn_loops *loops, const pn_view *x) {
    loops->rank = x->rank;
    for (int i = 0; i < x->rank; i++) loops->axes[i] = (pn_dim){x->shape[i], {x->strides[i]}};
    sort_by_stride(loops->order, x);
}

void pn_add_operand(pn_loops *loops, int operand, const pn_view *view) {
    pn_dim *axes = loops->axes + loops->rank - view->rank;
    for (int i = 0; i < view->rank; i++)
        axes[i].step[operand] = view->shape[i] > 1 ? view->strides[i] : 0;
}

// The strides, in elements, of a dense array with x's sizes along `axes` and 1 along the others.
static void dense_strides(int64_t *strides, const pn_loops *loops, pn_axes axes, pn_order order) {
    int64_t stride = 1;
    for (int i = loops->rank - 1; i >= 0; i--) {
        int axis = order == PN_C_ORDER ? i : loops->order[i];
        strides[axis] = stride;
        if (pn_has_axis(axes, axis)) stride *= pn_max(loops->axes[axis].size, 1);
    }
}

void pn_add_dense_operand(pn_loops *loops, int operand, pn_axes axes, pn_order order) {
    int64_t strides[PN_MAX_RANK];
    dense_strides(strides, loops, axes, order);
    for (int i = 0; i < loops->rank; i++)
        loops->axes[i].step[operand] = pn_has_axis(axes, i) ? strides[i] : 0;
}

void pn_lay_out(pn_view *view, const pn_loops *loops, pn_axes axes, pn_order order, bool keepdims) {
    int64_t strides[PN_MAX_RANK];
    dense_strides(strides, loops, axes, order);
    view->rank = 0;
    for (int i = 0; i < loops->rank; i++) {
        if (!keepdims && !pn_has_axis(axes, i)) continue;
        view->shape[view->rank] = pn_has_axis(axes, i) ? loops->axes[i].size : 1;
        view->strides[view->rank++] = strides[i] * view->itemsize;
    }
}

bool pn_is_laid_out(const pn_view *view, const pn_loops *loops, pn_axes axes, pn_order order) {
    int64_t strides[PN_MAX_RANK];
    dense_strides(strides, loops, axes, order);
    for (int i = 0; i < loops->rank; i++) {
        int64_t size = pn_has_axis(axes, i) ? loops->axes[i].size : 1;
        if (view->shape[i] != size || (size > 1 && view->strides[i] != strides[i] * view->itemsize))
            return false;
    }
    return true;
}

void pn_split_axis(pn_loops *loops, int axis, int64_t outer) {
    pn_dim *split = &loops->axes[axis];
    memmove(split + 1, split, (size_t)(loops->rank - axis) * sizeof(pn_dim));
    split[0].size = outer, split[1].size /= outer;
    for (int i = 0; i < PN_MAX_OPERANDS; i++) split[0].step[i] *= split[1].size;
    int to = loops->rank++;
    for (int from = to - 1; from >= 0; from--) {
        int old = loops->order[from];
        loops->order[to--] = old + (old >= axis);
        if (old == axis) loops->order[to--] = axis;
    }
}

void pn_run_forwards(pn_loops *loops, pn_axes axes, int64_t *origin) {
    memset(origin, 0, PN_MAX_OPERANDS * sizeof *origin);
    for (int axis = 0; axis < loops->rank; axis++) {
        pn_dim *loop = &loops->axes[axis];
        if (loop->step[0] >= 0 || loop->size < 2 || !pn_has_axis(axes, axis)) continue;
        for (int i = 0; i < PN_MAX_OPERANDS; i++) {
            origin[i] += (loop->size - 1) * loop->step[i];
            loop->step[i] = -loop->step[i];
        }
    }
}

void pn_make_nest(pn_nest *nest, const pn_loops *loops) {
    nest->rank = 0;
    for (int i = 0; i < loops->rank; i++) {
        pn_dim loop = loops->axes[loops->order[i]];
        if (loop.size > 1) pn_append_merged(nest, loop);
    }
}
