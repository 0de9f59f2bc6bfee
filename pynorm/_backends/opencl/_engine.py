"""The library and the device of the OpenCL back end. The host finishes, so results are NumPy's."""

import math
from typing import Any, NoReturn

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from ..._native import MEAN_STD, Array, BackendError, Library, dtype_named
from ._device import check_not_forked, default_queue
from ._tiling import Block, Loop
from ._totals import Totals


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise BackendError(
        "the opencl back end has only mean_std; for other calls pass a NumPy array "
        "(x.get() fetches one from the device) and leave backend out"
    )


def _check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.char not in "?bBhH" or not dtype.isnative:
        raise BackendError(
            f"x has dtype {dtype}; the opencl back end has only mean_std of uint8, int8, uint16, "
            "int16 and bool: pass a NumPy array and leave backend out"
        )


def _held(array: Array) -> Any:
    return array.owner if array.on_device else array.numpy()


class OpenClDevice:
    send_parameter = stand_in = _refuse

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def send(self, array: Array) -> Array:
        """Host arrays stay where they are, since they go to the device in pieces."""
        return array

    def release(self) -> None:
        """Each piece is freed as soon as it has been summed."""

    def partials(
        self,
        op: int,
        loops: list[tuple[int, int, int, int]],
        x_start: int,
        mask_start: int,
        x: Array,
        mask: Array | None,
    ) -> NDArray[np.float64]:
        if op != MEAN_STD:
            _refuse()
        _check_dtype(dtype_named(x.dtype_name))
        block = Block(tuple(Loop(*loop) for loop in loops), x_start, mask_start)
        results = math.prod(loop.size for loop in block.loops if loop.result)
        totals = Totals(self._queue, _held(x), None if mask is None else _held(mask), results)
        try:
            totals.add(block.forwards())
        except cl.Error as error:
            kind = MemoryError if isinstance(error, cl.MemoryError) else BackendError
            raise kind(f"OpenCL failed on {self._queue.device.name}: {error}") from error
        return totals.partials()


class OpenClLibrary(Library):
    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def take_out(self, value: Any) -> Array:
        _refuse()

    def take(self, value: Any, name: str) -> Array:
        if not isinstance(value, cl.array.Array):
            return super().take(value, name)
        if name not in ("x", "where"):
            _refuse()
        if value.context != self._queue.context:
            raise ValueError(f"{name} belongs to another OpenCL context than x")
        if value.queue is not None and value.queue != self._queue:
            value.queue.finish()
        # pyopencl's comparisons give int8.
        dtype = np.dtype(np.uint8) if name == "where" and value.dtype == "int8" else value.dtype
        return Array(value, 0, value.shape, value.strides, dtype, name)


def for_host_arrays() -> OpenClDevice:
    return OpenClDevice(default_queue())


def for_device_array(x: Any) -> tuple[Library, OpenClDevice]:
    if not isinstance(x, cl.array.Array):
        raise TypeError(f"x must be a pyopencl.array.Array, not a {type(x).__name__}")
    check_not_forked()
    _check_dtype(x.dtype)
    queue = cl.CommandQueue(x.context) if x.queue is None else x.queue
    return OpenClLibrary(queue), OpenClDevice(queue)
