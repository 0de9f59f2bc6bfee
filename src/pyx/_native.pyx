# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""The CPU kernels. Callers check arguments; every kernel runs with the GIL released."""

from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memset

cimport capi
cimport numpy as cnp

cnp.import_array()


cdef class Nest:
    """A loop nest, built once per plan from (size, x, y, mask, result, param) tuples."""

    cdef capi.pn_nest nest
    cdef readonly tuple loops

    def __init__(self, tuple loops):
        self.loops = loops
        self.nest.rank = len(loops)
        for i, (size, x, y, mask, result, param) in enumerate(loops):
            self.nest.dims[i] = capi.pn_dim(size, [x, result, mask, y, param, 0])


cdef void *first_element(object array) except? NULL:
    # A typed memoryview has one rank and one type, and cannot hold bfloat16, so arrays of any
    # shape come as plain addresses. The caller's reference keeps the data in place.
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray?>array)


cdef const void *first_real(object array, capi.pn_dtype real) except? NULL:
    cdef const float[::1] singles
    cdef const double[::1] doubles
    if array is None:
        return NULL
    if real == capi.PN_F32:
        singles = array
        return &singles[0]
    doubles = array
    return &doubles[0]


cdef bint succeeded(capi.pn_status status) except -1:
    if status == capi.PN_NO_MEMORY:
        raise MemoryError("pynorm could not allocate its scratch memory")
    return status == capi.PN_OK


def address(array):
    return <uintptr_t>first_element(array)


cdef capi.pn_norm_args norm_args(plan, bint y_is_reused) except *:
    cdef capi.pn_norm_args args
    memset(&args, 0, sizeof(args))
    args.nest = &(<Nest?>plan.nest).nest
    args.x_dtype, args.y_dtype, args.real, args.scaling, args.activation = plan.codes
    args.y_is_reused = y_is_reused
    return args


def norm(plan, x, y, weight, bias, double eps, given, saved, bint y_is_reused):
    cdef capi.pn_norm_args args = norm_args(plan, y_is_reused)
    args.x = first_element(x)
    args.y = first_element(y)
    args.eps = eps
    args.weight = first_real(weight, args.real)
    args.bias = first_real(bias, args.real)
    if given is not None:
        args.given_mean = first_real(given[0], capi.PN_F64)
        args.given_std = first_real(given[1], capi.PN_F64)
        args.mean_dtype = args.std_dtype = capi.PN_F64
    if saved is not None:
        args.saved_mean = first_element(saved[0])
        args.saved_rstd = first_element(saved[1])
    with nogil:
        status = capi.pn_norm(&args)
    succeeded(status)


cdef capi.pn_finish_args finish_args(plan, initial, double ddof, result, std) except *:
    cdef capi.pn_finish_args args
    args.op, args.x_dtype, args.result_dtype = plan.codes
    args.skipna = plan.skipna
    args.ddof = ddof
    args.initial = first_element(initial)
    args.result = first_element(result)
    args.std = <double *>first_element(std)
    args.std_squared = False
    return args


cdef capi.pn_reduce_args reduce_args(plan) except *:
    return capi.pn_reduce_args(
        &(<Nest?>plan.nest).nest, NULL, NULL, NULL, finish_args(plan, None, 0, None, None)
    )


def reduce(plan, x, mask, initial, double ddof, result, std, double[:, ::1] partials=None):
    cdef capi.pn_reduce_args args = reduce_args(plan)
    args.x = first_element(x)
    args.mask = <const uint8_t *>first_element(mask)
    args.partials = NULL if partials is None else <capi.pn_partial *>&partials[0, 0]
    args.finish = finish_args(plan, initial, ddof, result, std)
    with nogil:
        status = capi.pn_reduce(&args)
    return succeeded(status)


def finish(
    plan, const double[:, ::1] partials, initial, double ddof, result, std, bint squared=False
):
    cdef capi.pn_finish_args args = finish_args(plan, initial, ddof, result, std)
    cdef int64_t count = partials.shape[0]
    args.std_squared = squared
    with nogil:
        status = capi.pn_finish(&args, <const capi.pn_partial *>&partials[0, 0], count)
    return succeeded(status)


def merge(plan, double[:, ::1] into, const double[:, ::1] other):
    cdef capi.pn_reduction op = plan.codes[0]
    cdef capi.pn_dtype x_dtype = plan.codes[1]
    with nogil:
        status = capi.pn_merge(
            op,
            x_dtype,
            <capi.pn_partial *>&into[0, 0],
            <const capi.pn_partial *>&other[0, 0],
            into.shape[0],
        )
    succeeded(status)


include "shortcut.pxi"


def isa():
    return capi.pn_isa().decode()


def set_isa(bytes name):
    return capi.pn_set_isa(name)


def has_openmp():
    return capi.pn_has_openmp()


def set_num_threads(int count):
    capi.pn_set_num_threads(count)


def get_num_threads():
    return capi.pn_get_num_threads()


def note_fork():
    capi.pn_note_fork()


def watch_schedules(bint watch):
    """For tests: return the names of the schedules chosen while watching, and start or stop."""
    names = []
    while capi.pn_noted_schedule(len(names)):
        names.append(capi.pn_noted_schedule(len(names)).decode())
    capi.pn_watch_schedules(watch)
    return set(names)


include "threads.pxi"
include "isa.pxi"
include "yolo.pxi"
