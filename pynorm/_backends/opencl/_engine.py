"""The `Arrays` and `Engine` of the OpenCL back end. The host finishes, so results are NumPy's."""

import math
from typing import Any, NoReturn

import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from ... import _dtypes, _native
from ..._errors import BackendError
from ..._host import NumpyArrays
from ..._planner import ReducePlan, Reduction
from ..._protocols import Arrays, Engine
from ._device import check_not_forked, default_queue
from ._tiling import Block, Loop
from ._totals import Totals


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise BackendError(
        "the opencl back end has only mean_std; for other calls pass a NumPy array "
        "(x.get() fetches one from the device) and leave backend out"
    )


def _check_dtype(dtype: _dtypes.DType) -> None:
    if dtype.char not in "?bBhH" or not dtype.isnative:
        raise BackendError(
            f"x has dtype {dtype}; the opencl back end has only mean_std of uint8, int8, uint16, "
            "int16 and bool: pass a NumPy array and leave backend out"
        )


class OpenClEngine:
    norm = region = _refuse

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def reduce(
        self, plan: ReducePlan, x: Any, mask: Any, initial: Any, ddof: float, result: Any, std: Any
    ) -> bool:
        return _native.finish(plan, self.partials(plan, x, mask), initial, ddof, result, std)

    def partials(self, plan: ReducePlan, x: Any, mask: Any) -> NDArray[Any]:
        if plan.codes[0] != Reduction.MEAN_STD:
            _refuse()
        _check_dtype(x.dtype)
        loops = (Loop(each.size, each.x, each.mask, each.result) for each in plan.nest.loops[::-1])
        totals = Totals(self._queue, x, mask, math.prod(plan.shape))
        try:
            totals.add(Block(tuple(loops)).forwards())
        except cl.Error as error:
            kind = MemoryError if isinstance(error, cl.MemoryError) else BackendError
            raise kind(f"OpenCL failed on {self._queue.device.name}: {error}") from error
        return totals.partials()


class OpenClArrays(NumpyArrays):
    take_out = _refuse

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def take(self, value: Any, name: str) -> Any:
        if not isinstance(value, cl.array.Array):
            return super().take(value, name)
        if name not in ("x", "where"):
            _refuse()
        if value.context != self._queue.context:
            raise ValueError(f"{name} belongs to another OpenCL context than x")
        if value.queue is not None and value.queue != self._queue:
            value.queue.finish()
        # pyopencl's comparisons give int8.
        return value.view("uint8") if name == "where" and value.dtype == "int8" else value


def for_host_arrays() -> Engine:
    return OpenClEngine(default_queue())


def for_device_array(x: Any) -> tuple[Arrays, Engine]:
    if not isinstance(x, cl.array.Array):
        raise TypeError(f"x must be a pyopencl.array.Array, not a {type(x).__name__}")
    check_not_forked()
    _check_dtype(x.dtype)
    queue = cl.CommandQueue(x.context) if x.queue is None else x.queue
    return OpenClArrays(queue), OpenClEngine(queue)
