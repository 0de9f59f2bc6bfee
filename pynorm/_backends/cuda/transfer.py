"""Brings the operands of one call to the device, and its results back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._checks import Shape
from ..._dtypes import DType

if TYPE_CHECKING:
    from ..._cuda import Queue

# Up to this size host data travels inside kernel arguments, which never waits for the stream.
_EMBEDDED_BYTES = 1 << 18


@dataclass(slots=True)
class DeviceArray:
    address: int
    shape: Shape
    strides: Shape
    dtype: DType
    owner: Any  # the library's own array


class Memory(Protocol):
    """Where a call runs, and where its scratch memory comes from."""

    queue: Queue

    def reserve(self, size: int) -> int:
        """The address of `size` bytes that last until the work queued before `release` has run."""

    def release(self) -> None: ...


class OwnMemory:
    """cudaMalloc and cudaFree, for callers who bring no GPU library."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._addresses: list[int] = []

    def reserve(self, size: int) -> int:
        self._addresses.append(self.queue.allocate(size))
        return self._addresses[-1]

    def release(self) -> None:
        while self._addresses:
            self.queue.free(self._addresses.pop())


def view_at(address: int, shape: Shape, strides: Shape, typestr: str) -> NDArray[Any]:
    """A NumPy array over memory that something else keeps alive."""
    interface = {"data": (address, False), "shape": shape, "strides": strides, "typestr": typestr}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The memory of a dense array with positive strides."""
    return array.ravel("K").view(np.uint8)


class _Mirror:
    """How a host array, seen through `shape` and `strides`, will lie on the device."""

    def __init__(self, array: NDArray[Any], shape: Shape, strides: Shape) -> None:
        size = array.itemsize
        shape = tuple(n if step else 1 for n, step in zip(shape, strides, strict=True))
        self.host = view_at(_native.address(array), shape, strides, f"u{size}")
        self._lay_out(strides)
        # Gaps are copied along, unless they outweigh the data or would misalign it.
        self.as_on_host = self.size <= 4 * self.host.nbytes + 4096 and not any(
            step % size for n, step in zip(shape, strides, strict=True) if n > 1
        )
        if not self.as_on_host:
            self._lay_out([size * math.prod(shape[i + 1 :]) for i in range(len(shape))])

    def _lay_out(self, strides: Sequence[int]) -> None:
        shape = self.host.shape
        self.strides = tuple(step * (n > 1) for n, step in zip(shape, strides, strict=True))
        reaches = [(n - 1) * step for n, step in zip(shape, self.strides, strict=True)]
        self.first = -sum(reach for reach in reaches if reach < 0)
        self.size = sum(map(abs, reaches)) + self.host.itemsize

    def host_bytes(self) -> NDArray[np.uint8]:
        return view_at(_native.address(self.host) - self.first, (self.size,), (1,), "u1")

    def within(self, buffer: NDArray[np.uint8]) -> NDArray[Any]:
        return np.ndarray(self.host.shape, self.host.dtype, buffer, self.first, self.strides)


class Transfer:
    """A `with` block round one call. Device arrays pass through untouched."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._results: list[tuple[_Mirror, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            for mirror, start in () if failure else self._results:
                self._fetch(mirror, start)
        finally:
            self._memory.release()

    def strided(
        self, array: Any, shape: Shape, strides: Shape, *, written: bool = False
    ) -> tuple[int, Shape]:
        """The address and the strides, on the device, of an array seen in this way."""
        if type(array) is DeviceArray:
            return array.address, strides
        mirror = _Mirror(array, shape, strides)
        start = self._memory.reserve(mirror.size)
        if written:
            self._results.append((mirror, start))
        elif mirror.as_on_host:
            self._send(start, mirror.host_bytes())
        else:
            self._send(start, bytes_of(np.ascontiguousarray(mirror.host)))
        return start + mirror.first, mirror.strides

    def dense(self, array: Any, *, written: bool = False) -> int:
        """The address on the device of a dense array, or 0 for None."""
        if array is None or type(array) is DeviceArray:
            return 0 if array is None else array.address
        if written:
            return self.strided(array, (array.size,), (array.itemsize,), written=True)[0]
        address = self._memory.reserve(array.nbytes)
        self._send(address, bytes_of(array))
        return address

    def _send(self, to: int, host: NDArray[np.uint8]) -> None:
        queue = self._memory.queue
        if host.size <= _EMBEDDED_BYTES or queue.is_capturing():
            queue.embed(to, host)
        else:
            queue.upload(to, host)

    def _fetch(self, mirror: _Mirror, start: int) -> None:
        if mirror.as_on_host and mirror.size == mirror.host.nbytes:
            self._memory.queue.download(mirror.host_bytes(), start)
        else:  # the gaps belong to someone else
            buffer = np.empty(mirror.size, np.uint8)
            self._memory.queue.download(buffer, start)
            mirror.host[...] = mirror.within(buffer)
