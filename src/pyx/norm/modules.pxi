# The quick way in for pynorm.torch. Inside a model the caches are cold, so a small norm's time goes
# with the code that it touches. This path goes straight from dense tensors to the kernels.
#
# Each entry gives None where the caller must take a slower way: for unusual tensors, for arguments
# that torch might refuse, and while something traces or transforms the call. Results are laid out
# as torch's are. `settings` is (kind, size, eps, activation), as in pynorm/torch/_ops.py.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free, malloc


cdef extern from "core/nest.h" nogil:
    void pn_append_merged(pn_nest *nest, capi.pn_dim dim)


cdef enum Kind:
    LAYER_NORM, RMS_NORM, GROUP_NORM, INSTANCE_NORM

cdef tuple KINDS = ("layer_norm", "rms_norm", "group_norm", "instance_norm")

cdef struct DenseNorm:
    Kind kind
    int64_t size
    Dense x, weight, bias  # an absent parameter has no data
    gradient_capi.pn_gradient_args args  # the sizes and options, for the forward pass too


# ---- Calls from a model ----
#
# `record(x, weight, bias, settings, (y, stats))` tells autograd of a call that needs gradients, and
# returns y. It may be None.


cpdef object quick_rows(x, shape, weight, bias, eps, bint subtracts_mean, record):
    """Layer norm or RMS norm, over last axes that must have `shape`."""
    cdef DenseNorm norm
    if type(shape) is not tuple:
        return None
    norm.kind, norm.size = LAYER_NORM if subtracts_mean else RMS_NORM, len(<tuple>shape)
    return offer(&norm, x, weight, bias, eps, None, shape, record)


cpdef object quick_groups(x, num_groups, weight, bias, eps, activation, record):
    """Group norm, or with `num_groups` None, instance norm."""
    cdef DenseNorm norm
    cdef int overflows
    if num_groups is None:
        norm.kind, norm.size = INSTANCE_NORM, 0
    elif type(num_groups) is int:
        norm.kind, norm.size = GROUP_NORM, PyLong_AsLongAndOverflow(num_groups, &overflows)
    else:
        return None
    return offer(&norm, x, weight, bias, eps, activation, (), record)


def quick_rows_of(module, x, bint subtracts_mean, record, /):
    weight = parameter_of(module, "weight")
    bias = parameter_of(module, "bias") if subtracts_mean else None
    return quick_rows(x, module.normalized_shape, weight, bias, module.eps, subtracts_mean, record)


def quick_groups_of(module, x, activation, record, /):
    weight, bias = parameter_of(module, "weight"), parameter_of(module, "bias")
    return quick_groups(x, module.num_groups, weight, bias, module.eps, activation, record)


cpdef object parameter_of(module, str name):
    """A module finds one only after an AttributeError, which takes as long as a small norm."""
    found = module._parameters.get(name, module)
    return getattr(module, name) if found is module else found


cdef object offer(DenseNorm *norm, x, weight, bias, eps, activation, tuple last_sizes, record):
    cdef Torch torch = the_torch()
    cdef Py_ssize_t i
    if type(x) is not torch.tensor_type or not x.is_cpu or torch.is_watched():
        return None
    cdef Packing packing = read_dense(torch, x, &norm.x)
    if packing == WITH_GAPS or (packing == CHANNELS_LAST and norm.kind != GROUP_NORM):
        if norm.kind == RMS_NORM:  # whose layout `_layout` chooses
            return None
        x = x.contiguous()
        read_dense(torch, x, &norm.x)
    if not plan_dense(norm, torch, weight, bias, eps, activation):
        return None
    for i in range(len(last_sizes)):
        if last_sizes[i] != norm.x.shape[norm.x.rank - norm.size + i]:
            return None
    if not torch.is_grad_enabled() or not (
        x.requires_grad
        or (weight is not None and weight.requires_grad)
        or (bias is not None and bias.requires_grad)
    ):
        return run_dense(norm, torch, NULL)
    if record is None:
        return None
    settings = KINDS[<int>norm.kind], norm.size, norm.args.eps, activation
    return record(x, weight, bias, settings, run_saving_stats(norm, torch))


# ---- Calls from autograd, and from torch.ops.pynorm ----


def quick_forward(x, weight, bias, tuple settings, bint saves_stats, /):
    """(y, None), or with `saves_stats`, y and the bytes of the means and then the rstds."""
    cdef Torch torch = the_torch()
    cdef DenseNorm norm
    if not take_settings(&norm, torch, x, weight, bias, settings):
        return None
    return run_saving_stats(&norm, torch) if saves_stats else (run_dense(&norm, torch, NULL), None)


def quick_backward(dy, x, weight, bias, tuple settings, bytes stats, /):
    """(dx, dweight, dbias), which nothing records. `stats` is None, or from `quick_forward`."""
    cdef Torch torch = the_torch()
    cdef DenseNorm norm
    cdef Dense incoming
    if not (
        take_settings(&norm, torch, x, weight, bias, settings)
        and read_dense(torch, dy, &incoming) == norm.x.packing
        and incoming.dtype == norm.x.dtype
        and is_aligned(&incoming)
        and has_sizes(&incoming, norm.x.shape, norm.x.rank)
    ):
        return None
    norm.args.dy = incoming.data
    if stats is not None and len(stats) == 2 * bytes_of_means(&norm):
        norm.args.mean, norm.args.rstd = <char *>stats, <char *>stats + bytes_of_means(&norm)
    return differentiate_dense(&norm, torch)


cdef bint take_settings(DenseNorm *norm, Torch torch, x, weight, bias, tuple settings) except -1:
    if torch.is_watched():  # and then the size may be a symbol
        return False
    kind, norm.size, eps, activation = settings
    norm.kind = <Kind><int>KINDS.index(kind)
    if read_dense(torch, x, &norm.x) == CHANNELS_LAST and norm.kind != GROUP_NORM:
        return False
    return plan_dense(norm, torch, weight, bias, eps, activation)


# ---- What both share ----


cdef bint plan_dense(DenseNorm *norm, Torch torch, weight, bias, eps, activation) except -1:
    """Given the kind, the size and x, reads the rest and fills in `args`."""
    cdef gradient_capi.pn_gradient_args *args = &norm.args
    cdef Dense *x = &norm.x
    cdef int i, first_axis = 1, axes = 1  # those of the parameters
    if x.packing != CONTIGUOUS and x.packing != CHANNELS_LAST or not is_aligned(x):
        return False
    memset(args, 0, sizeof(args[0]))
    args.x, args.dtype = x.data, x.dtype
    args.real = capi.PN_F64 if x.dtype == capi.PN_F64 else capi.PN_F32
    args.scaling = capi.PN_RMS if norm.kind == RMS_NORM else capi.PN_EPS_INSIDE
    args.activation = capi.PN_IDENTITY
    if activation is not None:
        if type(activation) is not str or activation not in ACTIVATIONS:
            return False
        args.activation = ACTIVATIONS[activation]
    if eps is None and norm.kind == RMS_NORM:
        args.eps = DBL_EPSILON if args.real == capi.PN_F64 else FLT_EPSILON
    elif type(eps) is float and 0 <= <double>eps < INFINITY:
        args.eps = eps
    else:
        return False

    if norm.kind == LAYER_NORM or norm.kind == RMS_NORM:
        if not 0 < norm.size <= x.rank or activation is not None:
            return False
        axes, first_axis = <int>norm.size, x.rank - <int>norm.size
        args.layout, args.samples, args.channels = gradient_capi.PN_ROWS, 1, 1
        for i in range(first_axis, x.rank):
            args.channels *= x.shape[i]
        args.positions = x.count // args.channels
    else:
        if x.rank < 2:
            return False
        args.samples, args.channels = x.shape[0], x.shape[1]
        args.groups = norm.size if norm.kind == GROUP_NORM else args.channels
        args.positions = x.count // (args.samples * args.channels)
        if args.groups < 1 or args.channels % args.groups or x.count == args.samples * args.groups:
            return False
        args.layout = gradient_capi.PN_PLANES
        if x.packing == CHANNELS_LAST or args.positions == 1:
            args.layout = gradient_capi.PN_PIXELS
    return read_parameter(torch, weight, &norm.weight, &x.shape[first_axis], axes) and (
        read_parameter(torch, bias, &norm.bias, &x.shape[first_axis], axes)
    )


cdef inline bint read_parameter(
    Torch torch, tensor, Dense *dense, int64_t *shape, int rank
) except -1:
    dense.data = NULL
    return tensor is None or (
        read_dense(torch, tensor, dense) == CONTIGUOUS and has_sizes(dense, shape, rank)
    )


cdef inline int64_t bytes_of_means(DenseNorm *norm) noexcept:
    cdef gradient_capi.pn_gradient_args *args = &norm.args
    cdef int64_t in_sample = args.positions if args.layout == gradient_capi.PN_ROWS else args.groups
    return args.samples * in_sample * capi.pn_size(args.real)


cdef inline bint needs_a_copy(Dense *parameter, pn_dtype real) noexcept:
    return parameter.data != NULL and (parameter.dtype != real or not is_aligned(parameter))


cdef inline void *as_real(Dense *parameter, pn_dtype real, double *room) noexcept:
    if not needs_a_copy(parameter, real):
        return parameter.data
    capi.pn_convert(room, real, parameter.data, parameter.dtype, parameter.count)
    return room


cdef double *new_doubles(int64_t count) except NULL:
    cdef double *room = <double *>malloc(count * sizeof(double))
    if not room:
        raise MemoryError("pynorm could not allocate its scratch memory")
    return room


cdef inline void add_loop(
    pn_nest *nest, int64_t size, int64_t bytes, int64_t result_step, int64_t parameter_step
) noexcept:
    cdef capi.pn_dim loop
    memset(&loop, 0, sizeof(loop))
    loop.size, loop.step[<int>capi.PN_X], loop.step[<int>capi.PN_Y] = size, bytes, bytes
    loop.step[<int>capi.PN_RESULT], loop.step[<int>capi.PN_PARAM] = result_step, parameter_step
    if size > 1:
        pn_append_merged(nest, loop)


cdef inline void nest_of_dense(pn_nest *nest, DenseNorm *norm) noexcept:
    """The nest that `Norm.launch` would make, and so the same bits."""
    cdef gradient_capi.pn_gradient_args *args = &norm.args
    cdef int64_t size = capi.pn_size(args.dtype), row = args.channels * size
    cdef int64_t is_affine = norm.weight.data != NULL or norm.bias.data != NULL
    nest.rank = 0
    if args.layout == gradient_capi.PN_ROWS:
        add_loop(nest, args.positions, row, 1, 0)
        add_loop(nest, args.channels, size, 0, is_affine)
        return
    cdef bint is_planar = args.layout == gradient_capi.PN_PLANES
    cdef int64_t width = args.channels // args.groups
    cdef int64_t channel = args.positions * size if is_planar else size
    add_loop(nest, args.samples, args.positions * row, args.groups, 0)
    add_loop(nest, 1 if is_planar else args.positions, row, 0, 0)
    add_loop(nest, args.groups, width * channel, 1, width * is_affine)
    add_loop(nest, width, channel, 0, is_affine)
    add_loop(nest, args.positions if is_planar else 1, size, 0, 0)


cdef object run_dense(DenseNorm *norm, Torch torch, char *stats):
    cdef capi.pn_norm_args args
    cdef pn_nest nest
    cdef double *room = NULL
    memset(&args, 0, sizeof(args))
    nest_of_dense(&nest, norm)
    args.nest, args.x, args.real, args.eps = &nest, norm.x.data, norm.args.real, norm.args.eps
    args.x_dtype = args.y_dtype = norm.x.dtype
    args.scaling, args.activation = norm.args.scaling, norm.args.activation
    if stats:
        args.saved_mean, args.saved_rstd = stats, stats + bytes_of_means(norm)
    y = new_dense(torch, &norm.x, &args.y)
    args.weight, args.bias = norm.weight.data, norm.bias.data
    if needs_a_copy(&norm.weight, args.real) or needs_a_copy(&norm.bias, args.real):
        room = new_doubles(2 * norm.args.channels)
        args.weight = as_real(&norm.weight, args.real, room)
        args.bias = as_real(&norm.bias, args.real, room + norm.args.channels)
    if norm.x.count < BRIEF_COUNT:
        status = capi.pn_norm(&args)
    else:
        with nogil:
            pn_open_watch()
            status = capi.pn_norm(&args)
    if room:
        free(room)
    succeeded(status)
    return y


cdef tuple run_saving_stats(DenseNorm *norm, Torch torch):
    cdef bytes stats = PyBytes_FromStringAndSize(NULL, 2 * bytes_of_means(norm))
    return run_dense(norm, torch, stats), stats


cdef tuple differentiate_dense(DenseNorm *norm, Torch torch):
    cdef gradient_capi.pn_gradient_args *args = &norm.args
    dx = new_dense(torch, &norm.x, &args.dx)
    cdef double *room = new_doubles(4 * args.channels)
    try:
        args.weight = as_real(&norm.weight, args.real, room)
        args.bias = as_real(&norm.bias, args.real, room + args.channels)
        args.dweight = room + 2 * args.channels if args.weight else NULL
        args.dbias = room + 3 * args.channels if args.bias else NULL
        with nogil:
            pn_open_watch()
            status = gradient_capi.pn_gradient(args)
        succeeded(status)
        dweight = rounded_like(torch, &norm.weight, args.dweight)
        return dx, dweight, rounded_like(torch, &norm.bias, args.dbias)
    finally:
        free(room)


cdef object rounded_like(Torch torch, Dense *parameter, double *sums):
    cdef void *data
    if not sums:
        return None
    tensor = new_dense(torch, parameter, &data)
    capi.pn_convert(data, parameter.dtype, sums, capi.PN_F64, parameter.count)
    return tensor
