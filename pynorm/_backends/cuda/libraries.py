"""torch CUDA tensors and CuPy arrays.

Both libraries promise that an array is ready on their current stream of its device, and reuse a
freed block only after the work queued on the stream that allocated it. So a call that runs on that
stream and takes its memory from the library needs no events and no waiting.
"""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

from ..._native import Array, DeviceLibrary, dtype_named, is_tensor, the_torch
from .mirror import bytes_of

if TYPE_CHECKING:
    from ..._cuda import Queue

Shape = tuple[int, ...]


class GpuLibrary(DeviceLibrary):
    """The library and the `Memory` of one call, whose x is on a GPU."""

    module: Any
    array_type: type
    device: int
    queue: Queue

    def __init__(self) -> None:
        self._scratch: list[Array] = []

    def _view(self, array: Any, name: str) -> tuple[Array, int]:
        """One of the library's GPU arrays, and its device."""
        raise NotImplementedError

    def _assign(self, target: Any, source: Any) -> None:
        """Queue a copy between the library's arrays, casting and broadcasting."""
        raise NotImplementedError

    def _is_own(self, value: Any) -> bool:
        return isinstance(value, self.array_type) and getattr(value, "is_cuda", True)

    def take(self, value: Any, name: str) -> Array:
        if not self._is_own(value):
            if is_tensor(value):
                if not value.is_cuda:
                    return super().take(value, name)
                the_torch().refuse_gradient(value, name)
                value = value.detach()
            elif not hasattr(value, "__cuda_array_interface__"):
                return super().take(value, name)
            if not hasattr(value, "__dlpack__"):
                raise TypeError(
                    f"{name} is a GPU array of type {type(value).__name__}, which has no "
                    f"__dlpack__: pass an array of {self.module.__name__}, as x is"
                )
            # DLPack makes the library's current stream wait for the producer's.
            value = self._borrow(value)
        array, device = self._view(value, name)
        if device != self.device:
            raise ValueError(f"{name} is on GPU {device} and x on GPU {self.device}: move it")
        return array

    def _borrow(self, value: Any) -> Any:
        return self.module.from_dlpack(value)

    def take_out(self, value: Any) -> Array:
        # Another library's stream would not know to wait for the write.
        if not self._is_own(value):
            raise TypeError(
                f"out must be a GPU array of {self.module.__name__}, as x is, "
                f"not {type(value).__name__} elsewhere"
            )
        return self.take(value, "out")

    def copy(self, target: Array, source: Array) -> None:
        """A source on the host is a single value of the target's dtype."""
        if not source.on_device:
            value, source = source, self.allocate((), (), target.dtype_name)
            self.queue.embed(source.address, bytes_of(value.numpy()))
        # The call path may have given the view further axes of length 1.
        self._assign(target.owner, source.owner.reshape(source.shape))

    def reserve(self, size: int) -> int:
        self._scratch.append(self.allocate((size,), (1,), "uint8"))
        return self._scratch[-1].address

    def release(self) -> None:
        self._scratch.clear()


class TorchLibrary(GpuLibrary):
    # __cuda_array_interface__ would not do: torch's names no stream, and has no bfloat16.
    def __init__(self, x: Any, queue_type: type[Queue]) -> None:
        super().__init__()
        the_torch().refuse_tracing()
        self.is_torch = True
        self.module = sys.modules["torch"]
        self.array_type = self.module.Tensor
        self._torch_device = x.device
        self.device = self._torch_device.index
        stream = self.module.cuda.current_stream(self.device)
        self.queue = queue_type(self.device, stream.cuda_stream)

    def _view(self, array: Any, name: str) -> tuple[Array, int]:
        return the_torch().view(array, name, True), array.get_device()

    def allocate(self, shape: Shape, strides: Shape, dtype_name: str) -> Array:
        dtype = getattr(self.module, dtype_name)
        steps = tuple(step // dtype.itemsize for step in strides)
        tensor = self.module.empty_strided(shape, steps, dtype=dtype, device=self._torch_device)
        return the_torch().view(tensor, "the result", True)

    def _assign(self, target: Any, source: Any) -> None:
        target.copy_(source)


class CupyLibrary(GpuLibrary):
    # CuPy allocates and launches on its current device, which need not be x's.
    def __init__(self, x: Any, queue_type: type[Queue]) -> None:
        super().__init__()
        self.module = sys.modules["cupy"]
        self.array_type = self.module.ndarray
        self.device = x.device.id
        self.queue = queue_type(self.device, self.module.cuda.get_current_stream(self.device).ptr)

    def _view(self, array: Any, name: str) -> tuple[Array, int]:
        view = Array(array, array.data.ptr, array.shape, array.strides, array.dtype, name)
        if math.gcd(view.address, *array.strides) % view.itemsize or not array.dtype.isnative:
            raise ValueError(f"{name} is misaligned or byte-swapped, which a GPU cannot read")
        return view, array.device.id

    def _borrow(self, value: Any) -> Any:
        with self.module.cuda.Device(self.device):
            return super()._borrow(value)

    def allocate(self, shape: Shape, strides: Shape, dtype_name: str) -> Array:
        dtype = dtype_named(dtype_name)
        with self.module.cuda.Device(self.device):
            memory = self.module.cuda.alloc(math.prod(shape) * dtype.itemsize)
            array = self.module.ndarray(shape, dtype, memory, strides)
        return Array(array, memory.ptr, shape, strides, dtype, "the result")

    def _assign(self, target: Any, source: Any) -> None:
        with self.module.cuda.Device(self.device):
            self.module.copyto(target, source, casting="unsafe")
