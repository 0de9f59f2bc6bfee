// The C API of YOLO decoding. Callers check arguments; nothing here does.
#pragma once

#include "pynorm.h"

#ifdef __cplusplus
extern "C" {
#endif

// A network's output seen as (image, row, column, anchor, field), whatever its layout.
typedef struct {
    const void *data;
    pn_dtype dtype;
    // In bytes; may be negative, zero or no multiple of the element's size.
    int64_t image_stride, row_stride, col_stride, anchor_stride, field_stride;
} pn_head;

// ---- Region: decode every box ----

typedef struct {
    pn_head head; // the fields are tx, ty, tw, th, objectness, then the classes
    int64_t images, rows, cols, anchors, classes;
    // (image, box, field), where box = (row * cols + col) * anchors + anchor. Disjoint from head.
    void *out;
    pn_dtype out_dtype; // the arithmetic is float64 for PN_F64, and float32 otherwise
    int64_t out_image_stride, out_box_stride, out_field_stride; // bytes
    const double *anchor_sizes; // (anchors, 2): width and height, as fractions of the input's
    double scale_xy;
    double object_threshold, class_threshold; // rounded to the type of the arithmetic
    bool new_coords, softmax;
} pn_region_args;

pn_status pn_region(const pn_region_args *args);

// ---- Non-maximum suppression ----

typedef struct {
    int64_t count, max_kept;
    const void *boxes, *scores;      // (count, 4) and (count,), packed and aligned
    pn_dtype box_dtype, score_dtype; // PN_F32 or PN_F64; the boxes' is that of the arithmetic
    const int64_t *class_ids;        // may be NULL
    double iou_threshold;
} pn_nms_args;

// Writes at most max_kept indices. Returns how many, or -1 if memory ran out.
int64_t pn_nms(const pn_nms_args *args, int64_t *kept);

// ---- Detect: test scores, suppress, and decode only the boxes that this asks for ----

typedef enum {
    PN_EXP_SIZES,     // tx, ty, tw, th; size = exp(tw) * anchor
    PN_SQUARED_SIZES, // tx, ty, tw, th; size = (2 * sigmoid(tw))^2 * anchor
    PN_BINNED_SIDES,  // left, top, right, bottom: PN_BINS logits each
    PN_PIXELS,        // centre and size, in input pixels
} pn_box_coding;

enum { PN_BINS = 16 };

// Some fields of a head. Each stands for (stored - zero_point) * scale, in float32.
typedef struct {
    pn_head head;
    float scale, zero_point;
} pn_fields;

// What the network gives at one grid size.
typedef struct {
    pn_fields boxes;
    pn_fields scores; // the objectness if there is one, then the classes
    int64_t rows, cols, anchors;
    const double *anchor_sizes; // as in pn_region_args
    double scale_xy;
} pn_level;

// Where an image lies in the input: image = (input - pad) / gain, clipped to size. x, then y.
typedef struct {
    double pad[2], gain[2], size[2];
} pn_placement;

typedef struct {
    const pn_level *levels; // equal scores rank by level, then box, then class
    int64_t level_count, images, classes;
    double input_size[2]; // width, height
    pn_box_coding coding;
    bool objectness, softmax, activated;

    float score_threshold, iou_threshold;
    bool multi_label, class_agnostic;
    int64_t max_detections;
    const pn_placement *placements; // one per image, or NULL
} pn_detect_args;

// One image's result. Start it zeroed, and pass it to pn_free_detections whatever the status.
typedef struct {
    int64_t count;
    int64_t *class_ids;
    float *boxes, *scores;
    // Under `activated`, a score outside [0, 1] ends the image's search.
    const pn_level *stray_level; // NULL if none was met
    float stray_score;
} pn_detections;

pn_status pn_detect(const pn_detect_args *args, pn_detections *per_image);
void pn_free_detections(pn_detections *detections);

#ifdef __cplusplus
}
#endif
