// Decodes one box, with a lane for each of its four numbers or for each bin of a side.
#include "yolo/kernels/real/formulas.h"

PN_INLINE vf32 v_four(double a, double b, double c, double d) {
    float lanes[] = {(float)a, (float)b, (float)c, (float)d};
    uint64_t words[2];
    memcpy(words, lanes, sizeof words);
    return v_from_bits(vi_from_words(words[0], words[1], words[0], words[1]));
}

// The softmax-weighted mean of the bins' numbers.
PN_INLINE float expected_bin(const float *logits) {
    static const float numbers[PN_BINS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vf32 top = v_set(greatest(logits, PN_BINS));
    vf32 low = v_softmax_weight(v_get(logits), top);
    vf32 high = v_softmax_weight(v_get(logits + LANES), top);
    vf32 moments = v_fma(low, v_get(numbers), v_mul(high, v_get(numbers + LANES)));
    return sum_of_lanes(moments) / sum_of_lanes(v_add(low, high));
}

void PN_DEFINE_KERNEL(pn_decode_box)(const pn_detect_args *args, const pn_level *level,
                                     const pn_strip *box, int64_t row, int64_t col, int64_t anchor,
                                     float *corners) {
    float fields[4 * PN_BINS], centres[LANES], sizes[LANES];
    load_values(box, box->field_stride, args->coding == PN_BINNED_SIDES ? 4 * PN_BINS : 4, fields);

    if (args->coding == PN_BINNED_SIDES) {
        float centre[] = {(float)col + 0.5f, (float)row + 0.5f};
        float stride[] = {(float)(args->input_size[0] / (double)level->cols),
                          (float)(args->input_size[1] / (double)level->rows)};
#pragma GCC unroll 4
        for (int side = 0; side < 4; side++) {
            float distance = expected_bin(fields + side * PN_BINS);
            corners[side] =
                (centre[side % 2] + (side < 2 ? -distance : distance)) * stride[side % 2];
        }
        return;
    }

    vf32 raw = v_get(fields), centre = raw, size = raw;
    if (args->coding != PN_PIXELS) {
        bool squared = args->coding == PN_SQUARED_SIZES;
        const double *own = level->anchor_sizes + 2 * anchor, *input = args->input_size;
        vf32 squashed = args->activated ? raw : v_sigmoid(raw);
        vf32 pixels = v_four(input[0], input[1], input[0], input[1]);
        centre = v_mul(pixels, v_centre(squashed, v_four((double)col, (double)row, 0, 0),
                                        v_set((float)level->scale_xy),
                                        v_four((double)level->cols, (double)level->rows, 1, 1)));
        size = v_mul(pixels,
                     v_extent(squared ? squashed : raw, v_four(0, 0, own[0], own[1]), squared));
    }
    v_put(centres, centre);
    v_put(sizes, size);
    for (int axis = 0; axis < 2; axis++) {
        corners[axis] = centres[axis] - sizes[2 + axis] / 2;
        corners[2 + axis] = centres[axis] + sizes[2 + axis] / 2;
    }
}
