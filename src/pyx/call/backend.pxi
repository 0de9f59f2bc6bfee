# Where a call runs. Every family of calls goes the same way:
#
#     x = backend.library.take(...)              view the arguments, and check them
#     try:
#         x = backend.source(x)                  bring each input within the kernels' reach
#         ...                                    build the loop nest
#         y = backend.target(result)             the same for each result
#         ...                                    run the kernels, here or on backend.device
#         backend.deliver(y)
#     finally:
#         backend.release()


class BackendError(RuntimeError):
    """A back end is absent, or cannot do what was asked. The message says why."""

    __module__ = "pynorm"


cdef Array new_array(
    Library library, Type kind, pn_loops *loops, pn_axes axes, pn_order order, bint keepdims
):
    """A dense array with x's sizes along `axes`."""
    cdef pn_view layout
    layout.itemsize = itemsize_of(kind)
    capi.pn_lay_out(&layout, loops, axes, order, keepdims)
    return library.empty(&layout, kind)


cdef Array plain_twin(Array array):
    """An empty NumPy array of the same shape and memory order, in a type that the kernels have."""
    cdef pn_loops loops
    cdef pn_axes axes = capi.pn_every_axis(array.view.rank)
    cdef Type kind = plain(array.type.code)
    capi.pn_start_loops(&loops, &array.view)
    return new_array(SCRATCH_LIBRARY, kind, &loops, axes, capi.PN_ORDER_OF_X, True)


cdef Array plain_copy(Array array):
    cdef Array copy = plain_twin(array)
    NUMPY_LIBRARY.copy(copy, array)
    return copy


@cython.final
cdef class Backend:
    """A library, and a device from pynorm._backends, which is None for the CPU."""

    cdef readonly str name
    cdef readonly Library library
    cdef object device

    def __init__(self, str name, Library library, device):
        self.name, self.library, self.device = name, library, device

    cdef int require_cpu(self, str what) except -1:
        if self.device is not None:
            raise BackendError(
                f"the {self.name} back end lacks {what}: pass an array that is on the host, "
                "and leave backend out"
            )
        return 0

    cdef Array source(self, Array array):
        """An input, which may be None, as the kernels can read it."""
        if array is None:
            return None
        if not is_plain(array.type):
            array = plain_copy(array)
        return array if self.device is None or array.on_device else self.device.send(array)

    cdef Array source_in_place(self, Array x):
        """The same for x, whose bytes the CPU's kernels can swap as they read."""
        return x if self.device is None and not x.type.is_long else self.source(x)

    cdef Array target(self, Array result):
        """What the kernels write for a result, which may be None. `deliver` passes it on."""
        cdef Array stand_in
        if result is None:
            return None
        if not is_plain(result.type):
            stand_in = plain_twin(result)
        elif self.device is not None and not result.on_device:
            stand_in = self.device.stand_in(result)
        else:
            return result
        stand_in.destination = result
        return self.target(stand_in)

    cdef int deliver(self, Array written) except -1:
        while written is not None and written.destination is not None:
            if written.on_device:
                self.device.fetch(written.destination, written)
            else:
                NUMPY_LIBRARY.copy(written.destination, written)
            written = written.destination
        return 0

    cpdef int release(self) except -1:
        if self.device is not None:
            self.device.release()
        return 0


cdef Backend NUMPY_ON_CPU = Backend("cpu", NUMPY_LIBRARY, None)


cpdef Backend torch_backend():
    return made_once.get(TorchLibrary) or made_once.setdefault(
        TorchLibrary, Backend("cpu", TorchLibrary(the_torch()), None)
    )


cpdef Backend cpu_backend(x):
    """For an array on the host: results are tensors if x is one, and otherwise NumPy arrays."""
    if type(x) is cnp.ndarray or not is_tensor(x):
        return NUMPY_ON_CPU
    cdef Backend backend = torch_backend()
    (<TorchLibrary>backend.library).torch.refuse_tracing()
    return backend


cpdef str home_of(x):
    """The name of the back end on which an array lives, or "lazy"."""
    if type(x) is cnp.ndarray:
        return "cpu"
    if is_tensor(x):
        return "cuda" if x.is_cuda else "cpu"
    if is_lazy(x):
        return "lazy"
    if type(x).__module__.startswith("pyopencl."):
        return "opencl"
    return "cuda" if hasattr(x, "__cuda_array_interface__") else "cpu"


cdef inline bint is_for_cpu(x, backend) except -1:
    """The usual case, which then needs no Python code to choose a back end."""
    if backend is not None:
        return False
    if is_plain_tensor(x):
        return not x.is_cuda
    return type(x) is cnp.ndarray or (home_of(x) == "cpu" and not carries(x))


# A pass over fewer elements ends sooner than another thread could take the GIL and wake.
cdef enum:
    BRIEF_COUNT = 4096


cdef inline bint is_brief(Array x) noexcept:
    return x.count() < BRIEF_COUNT


cpdef Array take_on_host(value, str name):
    """View an array for work that only the CPU does."""
    home = home_of(value)
    if home != "cpu" and home != "lazy":
        raise BackendError(
            f"{name} lives on the {home} back end, but is needed on the CPU: "
            "copy it there with .cpu() or .get()"
        )
    return view_on_host(value, name)
