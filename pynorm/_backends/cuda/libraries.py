"""torch CUDA tensors and CuPy arrays.

Both libraries promise that an array is ready on their current stream of its device, and reuse a
freed block only after the work queued on the stream that allocated it. So a call that runs on that
stream and takes its memory from the library needs no events and no waiting.
"""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ... import _dtypes, _host
from ..._checks import Shape
from ..._dtypes import FLOAT32, DType
from .transfer import DeviceArray, bytes_of, view_at

if TYPE_CHECKING:
    from ..._cuda import Queue

_HOST = _host.NumpyArrays()
_BYTE: DType = np.dtype(np.uint8)


@lru_cache(maxsize=256)
def _c_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))


@lru_cache(maxsize=256)
def _is_readable(shape: Shape, strides: Shape, dtype: DType, wanted: DType, size: int) -> bool:
    """Whether the kernels can read a vector where it lies. They widen half precision themselves."""
    half = dtype.itemsize == 2 and _dtypes.is_float(dtype)
    dense = math.prod(shape) == size and strides == _c_strides(shape, dtype.itemsize)
    return dense and (dtype == wanted or (half and wanted == FLOAT32))


class DeviceArrays(ABC):
    """The `Arrays` and the `Memory` of one call, whose x belongs to a GPU library."""

    library: Any
    array_type: type
    device: int
    queue: Queue

    def __init__(self) -> None:
        self._scratch: list[DeviceArray] = []

    @abstractmethod
    def _view(self, array: Any, name: str) -> tuple[DeviceArray, int]:
        """One of the library's GPU arrays, and its device."""

    @abstractmethod
    def _allocate(self, shape: Shape, dtype: DType, strides: Shape) -> DeviceArray: ...

    @abstractmethod
    def _assign(self, target: Any, source: Any) -> None:
        """Queue a copy between the library's arrays, casting and broadcasting."""

    def _is_own(self, value: Any) -> bool:
        return isinstance(value, self.array_type) and getattr(value, "is_cuda", True)

    def take(self, value: Any, name: str) -> Any:
        if type(value) is DeviceArray:
            return value
        if not self._is_own(value):
            if _host.is_tensor(value):
                if not value.is_cuda:
                    return _HOST.take(value, name)
                value = _host.detached(value, name)
            elif not hasattr(value, "__cuda_array_interface__"):
                return _HOST.take(value, name)
            if not hasattr(value, "__dlpack__"):
                raise TypeError(
                    f"{name} is a GPU array of type {type(value).__name__}, which has no "
                    f"__dlpack__: pass an array of {self.library.__name__}, as x is"
                )
            # DLPack makes the library's current stream wait for the producer's.
            value = self._borrow(value)
        array, device = self._view(value, name)
        if device != self.device:
            raise ValueError(f"{name} is on GPU {device} and x on GPU {self.device}: move it")
        return array

    def _borrow(self, value: Any) -> Any:
        return self.library.from_dlpack(value)

    def take_out(self, value: Any) -> Any:
        # Another library's stream would not know to wait for the write.
        if not self._is_own(value):
            raise TypeError(
                f"out must be a GPU array of {self.library.__name__}, as x is, "
                f"not {type(value).__name__} elsewhere"
            )
        return self.take(value, "out")

    def footprint(self, array: Any) -> NDArray[Any]:
        if type(array) is not DeviceArray:
            return _HOST.footprint(array)
        # Host and device share one address space. An empty array's address may be 0.
        return view_at(array.address or 1, array.shape, array.strides, f"V{array.dtype.itemsize}")

    def vector(self, array: Any, dtype: DType, size: int) -> Any:
        if type(array) is not DeviceArray:
            return _HOST.vector(array, dtype, size)
        if _is_readable(array.shape, array.strides, array.dtype, dtype, size):
            return array
        whole = math.prod(array.shape) == size
        dense = self.empty(array.shape if whole else (*array.shape, size), dtype)
        self._assign(dense.owner, array.owner)
        return dense

    def empty(self, shape: Shape, dtype: DType, strides: Shape | None = None) -> DeviceArray:
        if _dtypes.storage(dtype) != dtype:
            raise TypeError(f"dtype is {dtype}, which a GPU array cannot have")
        return self._allocate(shape, dtype, strides or _c_strides(shape, dtype.itemsize))

    def copy(self, target: Any, source: Any) -> None:
        if type(source) is not DeviceArray:
            value, source = source, self.empty((), target.dtype)
            self.queue.embed(source.address, bytes_of(value))
        self._assign(target.owner, source.owner)

    def give(self, array: Any) -> Any:
        return array.owner

    def reserve(self, size: int) -> int:
        self._scratch.append(self._allocate((size,), _BYTE, (1,)))
        return self._scratch[-1].address

    def release(self) -> None:
        self._scratch.clear()


@lru_cache(maxsize=256)
def _from_torch(shape: Shape, steps: Shape, torch_dtype: Any) -> tuple[Shape, Shape, DType]:
    dtype = _dtypes.from_torch(torch_dtype)
    return tuple(shape), tuple(step * dtype.itemsize for step in steps), dtype


@lru_cache(maxsize=256)
def _to_torch(strides: Shape, dtype: DType) -> tuple[Shape, Any]:
    steps = tuple(step // dtype.itemsize for step in strides)
    return steps, getattr(sys.modules["torch"], _dtypes.name(dtype))


class TorchArrays(DeviceArrays):
    # __cuda_array_interface__ would not do: torch's names no stream, and has no bfloat16.
    def __init__(self, x: Any, queue_type: type[Queue]) -> None:
        super().__init__()
        self.library = sys.modules["torch"]
        self.array_type = self.library.Tensor
        self._torch_device = x.device
        self.device = self._torch_device.index
        stream = self.library.cuda.current_stream(self.device)
        self.queue = queue_type(self.device, stream.cuda_stream)

    def _view(self, array: Any, name: str) -> tuple[DeviceArray, int]:
        tensor = _host.detached(array, name)
        try:
            if tensor.layout is not self.library.strided or tensor.is_neg():
                raise TypeError("it is sparse, or lazily negated")
            shape, strides, dtype = _from_torch(tensor.shape, tensor.stride(), tensor.dtype)
            view = DeviceArray(tensor.data_ptr(), shape, strides, dtype, tensor)
        except (TypeError, RuntimeError) as error:
            raise TypeError(f"{name} must be a dense tensor of real numbers: {error}") from None
        return view, tensor.get_device()

    def take_out(self, value: Any) -> Any:
        target = super().take_out(value)
        # Autograd must learn that a tensor it saved has changed.
        self.library.autograd.graph.increment_version(value)
        return target

    def _allocate(self, shape: Shape, dtype: DType, strides: Shape) -> DeviceArray:
        steps, kind = _to_torch(strides, dtype)
        tensor = self.library.empty_strided(shape, steps, dtype=kind, device=self._torch_device)
        return DeviceArray(tensor.data_ptr(), shape, strides, dtype, tensor)

    def _assign(self, target: Any, source: Any) -> None:
        target.copy_(source)


class CupyArrays(DeviceArrays):
    # CuPy allocates and launches on its current device, which need not be x's.
    def __init__(self, x: Any, queue_type: type[Queue]) -> None:
        super().__init__()
        self.library = sys.modules["cupy"]
        self.array_type = self.library.ndarray
        self.device = x.device.id
        self.queue = queue_type(self.device, self.library.cuda.get_current_stream(self.device).ptr)

    def _view(self, array: Any, name: str) -> tuple[DeviceArray, int]:
        view = DeviceArray(array.data.ptr, array.shape, array.strides, array.dtype, array)
        if math.gcd(view.address, *view.strides) % view.dtype.itemsize or not view.dtype.isnative:
            raise ValueError(f"{name} is misaligned or byte-swapped, which a GPU cannot read")
        return view, array.device.id

    def _borrow(self, value: Any) -> Any:
        with self.library.cuda.Device(self.device):
            return super()._borrow(value)

    def _allocate(self, shape: Shape, dtype: DType, strides: Shape) -> DeviceArray:
        with self.library.cuda.Device(self.device):
            memory = self.library.cuda.alloc(math.prod(shape) * dtype.itemsize)
            array = self.library.ndarray(shape, dtype, memory, strides)
        return DeviceArray(memory.ptr, shape, strides, dtype, array)

    def _assign(self, target: Any, source: Any) -> None:
        with self.library.cuda.Device(self.device):
            self.library.copyto(target, source, casting="unsafe")
