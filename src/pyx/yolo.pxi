# Part of _native.pyx: the kernels of pynorm.yolo.

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcpy

cimport yolo_capi as yolo

import numpy

cdef object empty = numpy.empty
cdef object FLOAT32 = numpy.dtype("float32"), INT64 = numpy.dtype("int64")


cdef yolo.pn_head describe_head(const void *data, capi.pn_dtype dtype, tuple strides) except *:
    return yolo.pn_head(data, dtype, strides[0], strides[1], strides[2], strides[3], strides[4])


cdef object copy_out(const void *data, int64_t size, shape, dtype):
    array = empty(shape, dtype)
    if size:
        memcpy(first_element(array), data, size)
    return array


cdef void *zeroed(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(count, size)
    succeeded(capi.PN_OK if memory else capi.PN_NO_MEMORY)
    return memory


cdef void *first_element(object array) except? NULL:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray?>array)


def nms(boxes, scores, const int64_t[::1] class_ids, double iou_threshold, int64_t max_kept):
    cdef yolo.pn_nms_args args
    cdef int64_t count
    args.count = len(scores)
    args.max_kept = max_kept
    args.box_dtype = capi.PN_F32 if boxes.itemsize == 4 else capi.PN_F64
    args.score_dtype = capi.PN_F32 if scores.itemsize == 4 else capi.PN_F64
    args.boxes = first_element(boxes)
    args.scores = first_element(scores)
    args.class_ids = NULL
    if class_ids is not None:
        args.class_ids = &class_ids[0]
    args.iou_threshold = iou_threshold
    cdef int64_t *kept = <int64_t *>zeroed(max_kept, sizeof(int64_t))
    try:
        with nogil:
            count = yolo.pn_nms(&args, kept)
        succeeded(capi.PN_NO_MEMORY if count < 0 else capi.PN_OK)
        return copy_out(kept, count * sizeof(int64_t), count, INT64)
    finally:
        PyMem_Free(kept)


def frame_key(list heads, quantization):
    """All that a plan depends on; in Python this would take as long as a frame's search."""
    cdef cnp.ndarray head
    cdef Py_ssize_t at = 0, pairs = 0 if quantization is None else len(quantization)
    cdef int axis
    cdef double *words = <double *>zeroed(1 + 11 * len(heads) + 3 * pairs, sizeof(double))
    try:
        for head in heads:
            words[at] = cnp.PyArray_NDIM(head)
            for axis in range(min(cnp.PyArray_NDIM(head), 5)):  # no plan has more
                words[at + 1 + axis] = cnp.PyArray_DIM(head, axis)
                words[at + 6 + axis] = cnp.PyArray_STRIDE(head, axis)
            at += 11
        words[at] = quantization is None
        at += 1
        for i in range(pairs):
            pair = quantization[i]
            if pair is not None:
                words[at] = 1
                words[at + 1], words[at + 2] = pair
            at += 3
        described = PyBytes_FromStringAndSize(<char *>words, at * sizeof(double))
    finally:
        PyMem_Free(words)
    return described, tuple([head.dtype for head in heads])


cdef yolo.pn_fields describe_fields(fields) except *:
    head = describe_head(NULL, fields.dtype, fields.strides)
    return yolo.pn_fields(head, fields.scale, fields.zero_point)


cdef const void *locate(list heads, fields) except? NULL:
    return <const char *>first_element(heads[fields[0]]) + <int64_t>fields[1]


cdef class DetectPlan:
    """All that stays the same from frame to frame. No call changes it."""

    cdef yolo.pn_detect_args args
    cdef yolo.pn_level *described
    cdef list levels  # which also keeps the anchors alive
    cdef readonly int64_t images

    def __cinit__(
        self, list levels, images, classes, input_shape, coding, objectness, softmax, activated
    ):
        self.levels = levels
        self.described = <yolo.pn_level *>zeroed(len(levels), sizeof(yolo.pn_level))
        for i, level in enumerate(levels):
            self.described[i] = yolo.pn_level(
                describe_fields(level.boxes),
                describe_fields(level.scores),
                level.rows,
                level.cols,
                level.anchors,
                <const double *>first_element(level.anchor_sizes),
                level.scale_xy,
            )
        self.args.level_count = len(levels)
        self.args.images = self.images = images
        self.args.classes = classes
        self.args.input_size[1], self.args.input_size[0] = input_shape
        self.args.coding = coding
        self.args.objectness = objectness
        self.args.softmax = softmax
        self.args.activated = activated

    def __dealloc__(self):
        PyMem_Free(self.described)

    def detect(
        self,
        list heads,
        float score_threshold,
        float iou_threshold,
        bint multi_label,
        bint class_agnostic,
        int64_t max_detections,
        list placements,
        type result_type,
    ):
        cdef yolo.pn_detect_args args = self.args
        args.score_threshold = score_threshold
        args.iou_threshold = iou_threshold
        args.multi_label = multi_label
        args.class_agnostic = class_agnostic
        args.max_detections = max_detections

        cdef yolo.pn_level *levels = NULL
        cdef yolo.pn_placement *places = NULL
        cdef yolo.pn_detections *found = NULL
        cdef int64_t i
        try:
            levels = <yolo.pn_level *>zeroed(args.level_count, sizeof(levels[0]))
            args.levels = levels
            for i in range(args.level_count):
                levels[i] = self.described[i]
                levels[i].boxes.head.data = locate(heads, self.levels[i][0])
                levels[i].scores.head.data = locate(heads, self.levels[i][1])
            if placements is not None:
                places = <yolo.pn_placement *>zeroed(args.images, sizeof(places[0]))
                for i in range(args.images):
                    describe_placement(placements[i], &places[i])
            args.placements = places
            found = <yolo.pn_detections *>zeroed(args.images, sizeof(found[0]))
            with nogil:
                status = yolo.pn_detect(&args, found)
            succeeded(status)
            return [self.result(&found[i], levels, result_type) for i in range(args.images)]
        finally:
            for i in range(args.images if found else 0):
                yolo.pn_free_detections(&found[i])
            PyMem_Free(found)
            PyMem_Free(places)
            PyMem_Free(levels)

    cdef object result(self, yolo.pn_detections *found, yolo.pn_level *levels, type result_type):
        if found.stray_level:
            raise ValueError(
                f"heads[{self.levels[found.stray_level - levels].scores.head}] holds a score of "
                f"{found.stray_score:.7g}, but activated=True needs scores from 0 to 1; "
                "if the model gives logits, use activated=False"
            )
        count = found.count
        return tuple.__new__(
            result_type,
            (
                copy_out(found.boxes, count * 4 * sizeof(float), (count, 4), FLOAT32),
                copy_out(found.scores, count * sizeof(float), count, FLOAT32),
                copy_out(found.class_ids, count * sizeof(int64_t), count, INT64),
            ),
        )


cdef int describe_placement(tuple given, yolo.pn_placement *place) except -1:
    place.pad[0], place.pad[1], place.gain[0], place.gain[1], place.size[0], place.size[1] = given
    return 0
