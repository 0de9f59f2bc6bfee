# The usual tensor: floats on the CPU, with no gaps. It is read into a struct, with no Python object
# made and no error raised, for calls that have a slower way to take any other.

cdef enum:
    MOST_DENSE_AXES = 8

cdef enum Packing:
    UNUSUAL  # not such a tensor
    WITH_GAPS  # such a tensor, once it has been made contiguous
    CONTIGUOUS
    CHANNELS_LAST  # of 4 or 5 axes, and not also contiguous

cdef struct Dense:
    char *data
    pn_dtype dtype
    Packing packing
    int rank
    int64_t count
    int64_t shape[MOST_DENSE_AXES]
    int64_t steps[MOST_DENSE_AXES]  # in elements


cdef Packing read_dense(Torch torch, tensor, Dense *dense) except *:
    dense.packing = UNUSUAL
    if type(tensor) is not torch.tensor_type and type(tensor) is not torch.parameter_type:
        return UNUSUAL
    try:
        if not describe_on_cpu(torch, tensor, dense):
            return UNUSUAL
    except (RuntimeError, BufferError, TypeError, ValueError):  # sparse, nested, batched, ...
        return UNUSUAL
    cdef int i, size = capi.pn_size(dense.dtype)
    dense.count = 1
    for i in range(dense.rank):
        dense.count *= dense.shape[i]
    if (
        capi.pn_is_float(dense.dtype)
        and dense.count
        and has_memory(tensor, dense.data, size)
        and not tensor.is_neg()
    ):
        if takes_packing(dense, CONTIGUOUS):
            dense.packing = CONTIGUOUS
        elif 4 <= dense.rank <= 5 and takes_packing(dense, CHANNELS_LAST):
            dense.packing = CHANNELS_LAST
        else:
            dense.packing = WITH_GAPS
    return dense.packing


cdef inline bint describe_on_cpu(Torch torch, tensor, Dense *dense) except -1:
    cdef capi.pn_dlpack_tensor given
    cdef int i
    if not torch.dlpack:
        return describe_by_attributes(torch, tensor, dense)
    torch.dlpack.describe(<PyObject *>tensor, &given)
    cdef int code = capi.pn_find_dtype(given.type_code, given.bits)
    if code < 0 or given.rank > MOST_DENSE_AXES or given.device_type != capi.PN_DLPACK_CPU:
        return False
    dense.data, dense.dtype, dense.rank = given.data + given.byte_offset, <pn_dtype>code, given.rank
    for i in range(given.rank):
        dense.shape[i], dense.steps[i] = given.shape[i], given.strides[i]
    return True


cdef bint describe_by_attributes(Torch torch, tensor, Dense *dense) except -1:
    cdef Array array = Array.__new__(Array)
    cdef int i
    if not torch.read_attributes(array, tensor, "x") or array.view.rank > MOST_DENSE_AXES:
        return False
    dense.data, dense.dtype, dense.rank = array.view.data, array.type.code, array.view.rank
    for i in range(dense.rank):
        dense.shape[i] = array.view.shape[i]
        dense.steps[i] = array.view.strides[i] // array.view.itemsize
    return True


cdef inline bint takes_packing(Dense *dense, Packing packing) noexcept:
    """Whether it lies that way. Axes of size 1, whose steps say nothing, get that packing's."""
    cdef int64_t step = 1
    cdef int i, axis
    for i in reversed(range(dense.rank)):
        axis = i if packing == CONTIGUOUS or i == 0 else 1 if i == dense.rank - 1 else i + 1
        if dense.shape[axis] != 1 and dense.steps[axis] != step:
            return False
        dense.steps[axis] = step
        step *= dense.shape[axis]
    return True


cdef inline bint is_aligned(Dense *dense) noexcept:
    """Weights that are mapped from a safetensors file, as GPT-2's are, need not be."""
    return not <uintptr_t>dense.data & (capi.pn_size(dense.dtype) - 1)


cdef inline bint has_sizes(Dense *dense, int64_t *shape, int rank) noexcept:
    cdef int i
    if dense.rank != rank:
        return False
    for i in range(rank):
        if dense.shape[i] != shape[i]:
            return False
    return True


cdef object new_dense(Torch torch, Dense *like, void **data):
    cdef Dense made
    tensor = torch.allocate(like.rank, like.shape, like.steps, like.dtype)
    describe_on_cpu(torch, tensor, &made)
    data[0] = made.data
    pn_ask_for_huge_pages(made.data, like.count * capi.pn_size(like.dtype))
    return tensor
