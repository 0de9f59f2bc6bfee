# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""The CUDA kernels. Callers check arguments; every CUDA call runs with the GIL released.

Device memory travels as addresses, with 0 for none, and host memory as typed memoryviews.
`reserve(bytes)` gives the address of scratch memory that lasts until the queued work has run.
"""

from libc.stdint cimport uint8_t, uintptr_t

cimport capi
cimport cuda_capi as cuda
cimport yolo_capi

from pynorm._errors import BackendError


cdef int check(int status) except -1:
    if status == 0:
        return 0
    message = f"{cuda.pn_cuda_error_name(status).decode()}: "
    message += cuda.pn_cuda_error_text(status).decode()
    raise (MemoryError if cuda.pn_cuda_is_out_of_memory(status) else BackendError)(message)


cdef bint must_retry(int status, cuda.pn_cuda_workspace *workspace, reserve) except -1:
    if status != cuda.PN_CUDA_NEEDS_WORKSPACE:
        return check(status)
    workspace.data = pointer(reserve(workspace.bytes))
    return True


cdef inline void *pointer(uintptr_t address) noexcept nogil:
    return <void *>address


cdef int fill_nest(capi.pn_nest *nest, loops) except -1:
    if len(loops) > cuda.PN_CUDA_MAX_LOOPS:
        raise BackendError(
            f"x has more than {cuda.PN_CUDA_MAX_LOOPS} axes that do not merge, which CUDA "
            "cannot loop over: make it contiguous, with the axes to reduce side by side"
        )
    nest.rank = len(loops)
    for i, (size, x, y, mask, result, param) in enumerate(loops):
        nest.dims[i] = capi.pn_dim(size, [x, result, mask, y, param, 0])
    return 0


def device_count():
    cdef int count = 0
    with nogil:
        status = cuda.pn_cuda_device_count(&count)
    check(status)
    return count


def current_device():
    cdef int device = 0
    with nogil:
        status = cuda.pn_cuda_current_device(&device)
    check(status)
    return device


cdef class Queue:
    """A stream of a device."""

    cdef cuda.pn_cuda_queue queue

    def __init__(self, int device, uintptr_t stream):
        self.queue = cuda.pn_cuda_queue(device, pointer(stream))

    def is_capturing(self):
        cdef cuda.c_bool capturing = False
        with nogil:
            status = cuda.pn_cuda_is_capturing(self.queue, &capturing)
        check(status)
        return capturing

    def allocate(self, size_t size):
        cdef void *data = NULL
        with nogil:
            status = cuda.pn_cuda_allocate(&data, size, self.queue.device)
        check(status)
        return <uintptr_t>data

    def free(self, uintptr_t address):
        # This fails only once the device is lost, which the call that found it has reported.
        with nogil:
            cuda.pn_cuda_free(pointer(address))

    def embed(self, uintptr_t to, const uint8_t[::1] host):
        with nogil:
            status = cuda.pn_cuda_embed(pointer(to), &host[0], host.shape[0], self.queue)
        check(status)

    def upload(self, uintptr_t to, const uint8_t[::1] host):
        with nogil:
            status = cuda.pn_cuda_copy(pointer(to), &host[0], host.shape[0], self.queue)
        check(status)

    def download(self, uint8_t[::1] host, uintptr_t source):
        with nogil:
            status = cuda.pn_cuda_copy(&host[0], pointer(source), host.shape[0], self.queue)
        check(status)

    def norm(self, loops, tuple codes, x, y, weight, bias, double eps, given, saved, reserve):
        """`weight` and `bias` are (address, dtype code); `given` and `saved` are two addresses."""
        cdef capi.pn_nest nest
        cdef capi.pn_norm_args args
        cdef capi.pn_dtype weight_dtype = weight[1], bias_dtype = bias[1]
        cdef cuda.pn_cuda_workspace workspace = cuda.pn_cuda_workspace(NULL, 0)
        fill_nest(&nest, loops)
        args.nest = &nest
        args.x_dtype, args.y_dtype, args.real, args.scaling, args.activation = codes
        args.x, args.y = pointer(x), pointer(y)
        args.weight, args.bias = pointer(weight[0]), pointer(bias[0])
        args.eps = eps
        args.given_mean = <const double *>pointer(given[0])
        args.given_std = <const double *>pointer(given[1])
        args.saved_mean, args.saved_rstd = pointer(saved[0]), pointer(saved[1])
        while True:
            with nogil:
                status = cuda.pn_cuda_norm(&args, weight_dtype, bias_dtype, self.queue, &workspace)
            if not must_retry(status, &workspace, reserve):
                return

    def reduce(
        self,
        loops,
        plan,
        x,
        mask,
        reserve,
        *,
        const uint8_t[::1] initial=None,
        double ddof=0,
        result=0,
        std=0,
        partials=0,
        uintptr_t nothing_selected=0,
    ):
        cdef capi.pn_nest nest
        cdef capi.pn_reduce_args args
        cdef cuda.pn_cuda_workspace workspace = cuda.pn_cuda_workspace(NULL, 0)
        fill_nest(&nest, loops)
        args.nest = &nest
        args.x, args.mask = pointer(x), <const uint8_t *>pointer(mask)
        args.partials = <capi.pn_partial *>pointer(partials)
        args.finish.op, args.finish.x_dtype, args.finish.result_dtype = plan.codes
        args.finish.skipna = plan.skipna
        args.finish.ddof = ddof
        args.finish.initial = NULL
        if initial is not None:
            args.finish.initial = &initial[0]
        args.finish.result, args.finish.std = pointer(result), <double *>pointer(std)
        while True:
            with nogil:
                status = cuda.pn_cuda_reduce(
                    &args, <uint8_t *>nothing_selected, self.queue, &workspace
                )
            if not must_retry(status, &workspace, reserve):
                return

    def region(self, head, out, anchor_sizes, params):
        """`head` and `out` are (address, dtype code, strides)."""
        cdef yolo_capi.pn_region_args args
        image, row, col, anchor, field = head[2]
        args.head = yolo_capi.pn_head(pointer(head[0]), head[1], image, row, col, anchor, field)
        args.images, args.rows, args.cols, args.anchors, fields = params.shape
        args.classes = fields - 5
        args.out, args.out_dtype = pointer(out[0]), out[1]
        args.out_image_stride, args.out_box_stride, args.out_field_stride = out[2]
        args.anchor_sizes = <const double *>pointer(anchor_sizes)
        args.scale_xy = params.scale_xy
        args.object_threshold = params.object_threshold
        args.class_threshold = params.class_threshold
        args.new_coords, args.softmax = params.new_coords, params.softmax
        with nogil:
            status = cuda.pn_cuda_region(&args, self.queue)
        check(status)
