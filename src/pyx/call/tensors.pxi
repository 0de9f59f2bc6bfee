# torch tensors. They are read without Tensor.numpy(), which is slow, and after which a tensor's
# storage can never be resized.

cdef extern from "platform/pages.h" nogil:
    void pn_ask_for_huge_pages(void *data, int64_t bytes)


cdef dict modules = sys.modules

# A tensor with no memory gives its offset into that memory as its address. No offset is this large.
cdef uintptr_t SURELY_MEMORY = 1ULL << 40


cdef inline bint has_memory(tensor, char *data, int itemsize) except -1:
    cdef uintptr_t address = <uintptr_t>data
    return address >= SURELY_MEMORY or address != <uintptr_t>tensor.storage_offset() * itemsize


# torch.Tensor, once a call has seen one. `Torch` holds the reference.
cdef PyTypeObject *known_tensor_type = NULL


cdef inline bint is_plain_tensor(value) noexcept:
    return (<PyObject *>value).ob_type == known_tensor_type


cpdef bint is_tensor(value) except -1:
    if is_plain_tensor(value):
        return True
    torch = modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


@cython.final
cdef class Torch:
    """What pynorm needs of the torch module."""

    cdef object module, tensor_type, parameter_type
    cdef object is_grad_enabled, is_tracing, dispatch_modes, has_function_mode, has_transforms
    cdef object forward_ad
    cdef tuple dtypes  # in the order of pn_dtype
    cdef const capi.pn_dlpack_api *dlpack  # NULL in a torch that is too old
    cdef TensorFactory factory  # None in such a torch too

    def __init__(self, bint use_dlpack=True):
        global known_tensor_type
        self.module = torch = modules["torch"]
        known_tensor_type = <PyTypeObject *>torch.Tensor
        self.tensor_type, self.parameter_type = torch.Tensor, torch.nn.Parameter
        self.is_grad_enabled, self.is_tracing = torch.is_grad_enabled, torch._C._is_tracing
        self.has_transforms = torch._C._are_functorch_transforms_active
        self.forward_ad = torch.autograd.forward_ad
        self.dispatch_modes = torch._C._len_torch_dispatch_stack
        self.has_function_mode = torch._C._is_torch_function_mode_enabled
        self.dtypes = tuple([getattr(torch, name) for name in TYPE_NAMES])
        self.dlpack, self.factory = NULL, None
        api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        if use_dlpack and PyCapsule_IsValid(api, "dlpack_exchange_api"):
            self.dlpack = <capi.pn_dlpack_api *>PyCapsule_GetPointer(api, "dlpack_exchange_api")
            if self.dlpack.major != 1 or not self.dlpack.describe:
                self.dlpack = NULL
        if self.dlpack:
            with contextlib.suppress(AttributeError):
                self.factory = TensorFactory(torch)

    cdef bint is_watched(self) except -1:
        """Whether a tracer, a mode, torch.func or forward-mode AD wants to see each op."""
        return (
            self.is_tracing()
            or self.dispatch_modes()
            or self.has_function_mode()
            or self.has_transforms()
            or self.forward_ad._current_level >= 0
        )

    cpdef refuse_tracing(self):
        """A tracer sees none of pynorm's work, and would record its result as a constant."""
        is_traced = self.is_tracing()
        if not is_traced and (self.dispatch_modes() or self.has_function_mode()):
            proxies = modules.get("torch.fx.experimental.proxy_tensor")
            is_traced = proxies is not None and proxies.get_proxy_mode() is not None
        if is_traced:
            raise TypeError(
                "x or another argument is a tensor that torch is tracing, and a trace cannot "
                "record this call: use the modules of pynorm.torch, or torch.compile"
            )

    cpdef refuse_gradient(self, tensor, str name):
        if tensor.requires_grad and self.is_grad_enabled():
            raise ValueError(
                f"{name} needs a gradient, which this call does not record: "
                f"pass {name}.detach(), use torch.no_grad(), or use the modules of pynorm.torch"
            )

    cpdef Array view(self, tensor, str name, bint on_device):
        cdef Array array = Array.__new__(Array)
        cdef bint is_on_cpu
        self.refuse_gradient(tensor, name)
        try:
            is_on_cpu = self.read(array, tensor, name)
            problem = self.problem_of(array, tensor, is_on_cpu or on_device)
        except (RuntimeError, BufferError) as error:
            problem = str(error).partition("\n")[0]
        if problem:
            place = "" if on_device else " on the CPU"
            raise TypeError(f"{name} must be a dense tensor of real numbers{place}: {problem}")
        array.on_device = on_device
        return array

    cdef str problem_of(self, Array array, tensor, bint is_in_place):
        if not is_in_place:
            return f"it is on {tensor.device}"
        if tensor.is_neg():
            return "it is lazily negated; call its resolve_neg()"
        if array.count() and not has_memory(tensor, array.view.data, array.view.itemsize):
            return "it has no memory of its own"
        return None

    cdef bint read(self, Array array, tensor, str name) except -1:
        """Fills in the view, and returns whether the tensor is on the CPU."""
        if self.dlpack:
            return self.read_dlpack(array, tensor, name)
        return self.read_attributes(array, tensor, name)

    cdef bint read_dlpack(self, Array array, tensor, str name) except -1:
        cdef capi.pn_dlpack_tensor given
        cdef int i, code
        self.dlpack.describe(<PyObject *>tensor, &given)
        code = capi.pn_find_dtype(given.type_code, given.bits)
        if code < 0:
            refuse_dtype(tensor.dtype, name)
        data = given.data + given.byte_offset
        array.describe(tensor, plain(<pn_dtype>code), data, given.rank, name)
        for i in range(given.rank):
            array.view.shape[i] = given.shape[i]
            array.view.strides[i] = given.strides[i] * array.view.itemsize
        return given.device_type == capi.PN_DLPACK_CPU

    cdef bint read_attributes(self, Array array, tensor, str name) except -1:
        cdef uintptr_t address = tensor.data_ptr()
        shape, steps = tensor.shape, tensor.stride()
        array.describe(tensor, type_of_torch(tensor.dtype, name), <char *>address, len(shape), name)
        for i in range(array.view.rank):
            array.view.shape[i], array.view.strides[i] = shape[i], steps[i] * array.view.itemsize
        return tensor.is_cpu

    cdef object allocate(self, int rank, int64_t *shape, int64_t *steps, pn_dtype code):
        if self.factory is not None:
            return self.factory.make(rank, shape, steps, code)
        sizes, dtype = tuple_of(shape, rank, 1), self.dtypes[<int>code]
        return self.module.empty_strided(sizes, tuple_of(steps, rank, 1), dtype=dtype, device="cpu")

    cdef Array empty(self, pn_view *layout, Type kind):
        cdef Array array = Array.__new__(Array)
        cdef int64_t steps[capi.PN_MAX_RANK]
        cdef int i
        for i in range(layout.rank):
            steps[i] = layout.strides[i] // layout.itemsize
        tensor = self.allocate(layout.rank, layout.shape, steps, kind.code)
        self.read(array, tensor, "the result")
        if not array.view.data and array.count():
            raise TypeError("x cannot have a result under a torch mode that gives it no memory")
        pn_ask_for_huge_pages(array.view.data, array.count() * array.view.itemsize)
        return array

    cpdef note_written(self, tensor):
        """Autograd must learn that a tensor which it saved has changed."""
        self.module.autograd.graph.increment_version(tensor)


# A dict, because two threads may fill it at once.
cdef dict made_once = {}


cpdef Torch the_torch():
    """Only for callers who hold a tensor, so that torch has been imported."""
    return made_once.get(Torch) or made_once.setdefault(Torch, Torch())
