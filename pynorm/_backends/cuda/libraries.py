"""torch CUDA tensors and CuPy arrays.

Both libraries promise that an array is ready on their current stream of its device, and reuse a
freed block only after the work queued on the stream that allocated it. So a call that runs on that
stream and takes its memory from the library needs no events and no waiting.

An argument from the other library is *borrowed*: it is read where it lies, between two events that
put the call in order with the lender's stream.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from ..._native import Array, BackendError, DeviceLibrary, dtype_named, is_tensor, the_torch
from .devices import queue_of

Shape = tuple[int, ...]

# cudaStreamLegacy, which the libraries also call 0.
_DEFAULT_STREAM = 1


class GpuLibrary(DeviceLibrary):
    """The library and the `Memory` of one call, whose x is on a GPU."""

    name: str

    def __init__(self, x: Any) -> None:
        self.device = self.device_of(x)
        self._stream = self.current_stream(self.device) or _DEFAULT_STREAM
        self.queue = queue_of(self.device, self._stream)
        self._held: list[object] = []
        self._lender_stream: int | None = None
        self._must_wait = False

    @staticmethod
    def device_of(array: Any) -> int:
        raise NotImplementedError

    @staticmethod
    def current_stream(device: int) -> int:
        raise NotImplementedError

    @staticmethod
    def view(array: Any, name: str) -> Array:
        raise NotImplementedError

    def take(self, value: Any, name: str) -> Array:
        owner = library_of(value)
        if owner is None:
            if is_tensor(value) or not hasattr(value, "__cuda_array_interface__"):
                return super().take(value, name)
            return self._take_stranger(value, name)
        array = owner.view(value, name)
        self._check_device(owner.device_of(value), name)
        if owner is not type(self):
            self._borrow(owner.current_stream(self.device) or _DEFAULT_STREAM, name)
        return array

    def _check_device(self, device: int, name: str) -> None:
        if device != self.device:
            raise ValueError(f"{name} is on GPU {device} and x on GPU {self.device}: move it")

    def _borrow(self, stream: int, name: str) -> None:
        if stream in (self._stream, self._lender_stream):
            return
        lender = queue_of(self.device, stream)
        if self.queue.is_capturing() or lender.is_capturing():
            raise self._not_in_a_graph(name)
        self.queue.follow(lender)
        self._lender_stream = stream

    def _take_stranger(self, value: Any, name: str) -> Array:
        """An array of a third library. Its streams are unknown, so the call waits at its end."""
        if not hasattr(value, "__dlpack__"):
            raise TypeError(
                f"{name} is a GPU array of type {type(value).__name__}, which has no "
                f"__dlpack__: pass an array of {self.name}, as x is"
            )
        self._check_device(value.__dlpack_device__()[1], name)
        if self.queue.is_capturing():
            raise self._not_in_a_graph(name)
        # Exporting makes this stream wait for the array. Nothing imports the capsule, because
        # torch.from_dlpack ends the process if a stride is negative.
        self._held.append(value.__dlpack__(stream=self._stream))
        self._must_wait = True
        given = value.__cuda_array_interface__
        shape, dtype = given["shape"], np.dtype(given["typestr"])
        dense = tuple(dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
        return _readable(value, given["data"][0], shape, given.get("strides") or dense, dtype, name)

    def _not_in_a_graph(self, name: str) -> BackendError:
        return BackendError(
            f"{name} comes from another library's stream, which a CUDA graph cannot wait for: "
            f"make it an array of {self.name}, as x is, before the capture"
        )

    def take_out(self, value: Any) -> Array:
        if library_of(value) is not type(self):
            raise TypeError(
                f"out must be a GPU array of {self.name}, as x is, "
                f"not {type(value).__name__} elsewhere"
            )
        return self.take(value, "out")

    def copy(self, target: Array, source: Array) -> None:
        """The target has the source's dtype or a float one. A source on the host is one value."""
        if 0 in target.shape:
            return
        steps = [0] * (len(target.shape) - len(source.shape))
        steps += [step * (n > 1) for n, step in zip(source.shape, source.strides, strict=True)]
        loops = zip(target.shape, target.strides, steps, strict=True)
        self.queue.assign(target, source, sorted(loops, key=lambda loop: abs(loop[1])))

    def reserve(self, size: int) -> int:
        scratch = self.allocate((size,), (1,), "uint8")
        self._held.append(scratch)
        return scratch.address

    def release(self) -> None:
        try:
            # A lender may reuse an argument's memory as soon as the call returns.
            if self._lender_stream is not None:
                queue_of(self.device, self._lender_stream).follow(self.queue)
            if self._must_wait:
                self.queue.wait()
        finally:
            self._held.clear()


class TorchLibrary(GpuLibrary):
    name = "torch"

    def __init__(self, x: Any) -> None:
        the_torch().refuse_tracing()
        super().__init__(x)
        self.is_torch, self._torch_device = True, x.device

    @staticmethod
    def device_of(array: Any) -> int:
        return int(array.get_device())

    @staticmethod
    def current_stream(device: int) -> int:
        # What torch's own compiler calls. torch.cuda.current_stream builds an object in Python.
        return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(device))

    @staticmethod
    def view(array: Any, name: str) -> Array:
        # __cuda_array_interface__ would not do: torch's has no bfloat16.
        return the_torch().view(array, name, True)

    def allocate(self, shape: Shape, strides: Shape, dtype_name: str) -> Array:
        torch = sys.modules["torch"]
        dtype = getattr(torch, dtype_name)
        steps = [step // dtype.itemsize for step in strides]
        tensor = torch.empty_strided(shape, steps, dtype=dtype, device=self._torch_device)
        return self.view(tensor, "the result")


class CupyLibrary(GpuLibrary):
    name = "cupy"

    @staticmethod
    def device_of(array: Any) -> int:
        return int(array.device.id)

    @staticmethod
    def current_stream(device: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)

    @staticmethod
    def view(array: Any, name: str) -> Array:
        return _readable(array, array.data.ptr, array.shape, array.strides, array.dtype, name)

    def allocate(self, shape: Shape, strides: Shape, dtype_name: str) -> Array:
        cupy, dtype = sys.modules["cupy"], dtype_named(dtype_name)
        # CuPy allocates on its current device, which need not be x's. Its own way to switch and
        # come back could open GPU 0.
        with self.queue.gpu.made_current():
            memory = cupy.cuda.alloc(math.prod(shape) * dtype.itemsize)
            array = cupy.ndarray(shape, dtype, memory, strides)
        return Array(array, memory.ptr, shape, strides, dtype, "the result")


def _readable(
    owner: Any, address: int, shape: Shape, strides: Shape, dtype: np.dtype[Any], name: str
) -> Array:
    view = Array(owner, address, shape, strides, dtype, name)
    if math.gcd(address, *strides) % view.itemsize or not dtype.isnative:
        raise ValueError(f"{name} is misaligned or byte-swapped, which a GPU cannot read")
    return view


def library_of(value: Any) -> type[GpuLibrary] | None:
    """None for anything but a CUDA tensor or a CuPy array."""
    if is_tensor(value):
        return TorchLibrary if value.is_cuda else None
    cupy_array = getattr(sys.modules.get("cupy"), "ndarray", ())
    return CupyLibrary if isinstance(value, cupy_array) else None
