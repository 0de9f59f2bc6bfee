from capi cimport pn_dtype, pn_status
from libc.stdint cimport int64_t


cdef extern from "yolo/api.h" nogil:
    ctypedef struct pn_head:
        const void *data
        pn_dtype dtype
        int64_t image_stride, row_stride, col_stride, anchor_stride, field_stride

    ctypedef struct pn_region_args:
        pn_head head
        int64_t images, rows, cols, anchors, classes
        void *out
        pn_dtype out_dtype
        int64_t out_image_stride, out_box_stride, out_field_stride
        const double *anchor_sizes
        double scale_xy, object_threshold, class_threshold
        bint new_coords, softmax

    ctypedef struct pn_nms_args:
        int64_t count, max_kept
        const void *boxes
        const void *scores
        pn_dtype box_dtype, score_dtype
        const int64_t *class_ids
        double iou_threshold

    ctypedef enum pn_box_coding:
        pass

    ctypedef struct pn_fields:
        pn_head head
        float scale, zero_point

    ctypedef struct pn_level:
        pn_fields boxes, scores
        int64_t rows, cols, anchors
        const double *anchor_sizes
        double scale_xy

    ctypedef struct pn_placement:
        double pad[2]
        double gain[2]
        double size[2]

    ctypedef struct pn_detect_args:
        const pn_level *levels
        int64_t level_count, images, classes
        double input_size[2]
        pn_box_coding coding
        bint objectness, softmax, activated
        float score_threshold, iou_threshold
        bint multi_label, class_agnostic
        int64_t max_detections
        const pn_placement *placements

    ctypedef struct pn_detections:
        int64_t count
        int64_t *class_ids
        float *boxes
        float *scores
        const pn_level *stray_level
        float stray_score

    pn_status pn_region(const pn_region_args *args)
    int64_t pn_nms(const pn_nms_args *args, int64_t *kept)
    pn_status pn_detect(const pn_detect_args *args, pn_detections *per_image)
    void pn_free_detections(pn_detections *detections)
