# yolo.region, the one YOLO call that also runs on CUDA.

cimport yolo_capi


def region(
    Backend backend,
    head,
    out,
    find_grid,
    const double[:, ::1] anchor_sizes,
    double scale_xy,
    double object_threshold,
    double class_threshold,
    bint new_coords,
    bint softmax,
):
    """`find_grid(shape, strides)` sees a head as (image, row, column, anchor, field)."""
    cdef Library library = backend.library
    cdef Array source = library.take(head, "head"), result = None, readable, written
    cdef Type kind = floating(source.type)
    cdef yolo_capi.pn_region_args args
    cdef pn_view layout
    shape, strides = find_grid(source.shape, source.strides)
    args.images, args.rows, args.cols, args.anchors, fields = shape
    layout.rank, layout.itemsize = 3, itemsize_of(kind)
    layout.shape[:3] = [args.images, args.rows * args.cols * args.anchors, fields]
    layout.strides[2] = layout.itemsize
    layout.strides[1] = layout.shape[2] * layout.strides[2]
    layout.strides[0] = layout.shape[1] * layout.strides[1]
    if out is None:
        result = library.empty(&layout, kind, source)
    else:
        result = library.take_out(out)
        check_out(result, &layout, kind)
        check_apart(result, source, "head")

    args.classes, args.anchor_sizes, args.scale_xy = fields - 5, &anchor_sizes[0, 0], scale_xy
    args.object_threshold, args.class_threshold = object_threshold, class_threshold
    args.new_coords, args.softmax = new_coords, softmax
    try:
        if result.count():
            readable = source
            if source.type.code == capi.PN_BOOL and backend.device is None:
                readable = converted(plain_copy(source), capi.PN_F32)  # the kernels lack bools
            readable, written = backend.source(readable), backend.target(result)
            if readable is not source:
                _, strides = find_grid(readable.shape, readable.strides)
            image, row, col, anchor, field = strides
            args.head = yolo_capi.pn_head(
                readable.view.data, readable.type.code, image, row, col, anchor, field
            )
            args.out, args.out_dtype = written.view.data, written.type.code
            args.out_image_stride, args.out_box_stride, args.out_field_stride = written.strides
            if backend.device is None:
                with nogil:
                    status = yolo_capi.pn_region(&args)
                succeeded(status)
            else:
                backend.device.region(<uintptr_t>&args, numpy.asarray(anchor_sizes))
            backend.deliver(written)
    finally:
        backend.release()
    return library.give(result) if out is None else written_out(out)
