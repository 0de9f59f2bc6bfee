# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""The CUDA kernels. Callers check arguments; every CUDA call runs with the GIL released.

Device memory travels as addresses, with 0 for none, and host memory as typed memoryviews.
A `call` is the address of the arguments that pynorm._native has checked and laid out.
`reserve(bytes)` gives the address of scratch memory that lasts until the queued work has run.
"""

from libc.stdint cimport uint8_t, uintptr_t

cimport capi
cimport cuda_capi as cuda
cimport yolo_capi

from pynorm._native import BackendError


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


cdef int check_loops(const capi.pn_nest *nest) except -1:
    if nest.rank > cuda.PN_CUDA_MAX_LOOPS:
        raise BackendError(
            f"x has more than {cuda.PN_CUDA_MAX_LOOPS} axes that do not merge, which CUDA "
            "cannot loop over: make it contiguous, with the axes to reduce side by side"
        )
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

    def norm(self, uintptr_t call, capi.pn_dtype weight_dtype, capi.pn_dtype bias_dtype, reserve):
        cdef const capi.pn_norm_args *args = <capi.pn_norm_args *>call
        cdef cuda.pn_cuda_workspace workspace = cuda.pn_cuda_workspace(NULL, 0)
        check_loops(args.nest)
        while True:
            with nogil:
                status = cuda.pn_cuda_norm(args, weight_dtype, bias_dtype, self.queue, &workspace)
            if not must_retry(status, &workspace, reserve):
                return

    def reduce(self, uintptr_t call, uintptr_t nothing_selected, reserve):
        cdef const capi.pn_reduce_args *args = <capi.pn_reduce_args *>call
        cdef cuda.pn_cuda_workspace workspace = cuda.pn_cuda_workspace(NULL, 0)
        cdef uint8_t *flag = <uint8_t *>nothing_selected
        check_loops(args.nest)
        while True:
            with nogil:
                status = cuda.pn_cuda_reduce(args, flag, self.queue, &workspace)
            if not must_retry(status, &workspace, reserve):
                return

    def region(self, uintptr_t call, uintptr_t anchor_sizes):
        cdef yolo_capi.pn_region_args args = (<yolo_capi.pn_region_args *>call)[0]
        args.anchor_sizes = <const double *>anchor_sizes
        with nogil:
            status = cuda.pn_cuda_region(&args, self.queue)
        check(status)
