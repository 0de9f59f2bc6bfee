"""Queues checked calls on a GPU. Each operand may be on the device or on the host."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _dtypes
from ..._errors import BackendError
from ..._planner import PARTIAL_WORDS, Loop, NormPlan, ReducePlan, Reduction
from .transfer import DeviceArray, Memory, Transfer, bytes_of

Loops = Sequence[Sequence[int]]


def _place(transfer: Transfer, loops: Loops, array: Any, operand: str) -> tuple[Loops, int]:
    """The address of one of a nest's operands, and the loops with its strides on the device."""
    if array is None or type(array) is DeviceArray:
        return loops, transfer.dense(array)
    i = Loop._fields.index(operand)
    shape, strides = tuple(loop[0] for loop in loops), tuple(loop[i] for loop in loops)
    address, strides = transfer.strided(array, shape, strides, written=operand == "y")
    return [(*k[:i], step, *k[i + 1 :]) for k, step in zip(loops, strides, strict=True)], address


class CudaEngine:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def norm(
        self,
        plan: NormPlan,
        x: Any,
        y: Any,
        weight: Any,
        bias: Any,
        eps: float,
        given: tuple[Any, Any] | None,
        saved: tuple[Any, Any] | None,
        y_is_reused: bool,
    ) -> None:
        with Transfer(self._memory) as transfer:
            loops, x = _place(transfer, plan.nest.loops, x, "x")
            loops, y = _place(transfer, loops, y, "y")
            self._memory.queue.norm(
                loops,
                plan.codes,
                x,
                y,
                (0, 0) if weight is None else (transfer.dense(weight), _dtypes.code(weight.dtype)),
                (0, 0) if bias is None else (transfer.dense(bias), _dtypes.code(bias.dtype)),
                eps,
                [transfer.dense(each) for each in given] if given else (0, 0),
                [transfer.dense(each, written=True) for each in saved] if saved else (0, 0),
                self._memory.reserve,
            )

    def reduce(
        self,
        plan: ReducePlan,
        x: Any,
        mask: Any,
        initial: NDArray[Any] | None,
        ddof: float,
        result: Any,
        std: Any,
    ) -> bool:
        # Whether a mask leaves some minimum or maximum with nothing, only the device can tell.
        extreme = plan.codes[0] in (Reduction.MIN, Reduction.MAX)
        may_fail = extreme and mask is not None and initial is None and not plan.skipna
        if may_fail and self._memory.queue.is_capturing():
            raise BackendError(
                "min and max with where must wait to learn if something was selected, "
                "which a CUDA graph cannot: pass initial"
            )
        failed = np.zeros(1, np.uint8)
        with Transfer(self._memory) as transfer:
            flag = transfer.dense(failed) if may_fail else 0
            self._fold(
                transfer,
                plan,
                x,
                mask,
                initial=None if initial is None else bytes_of(initial),
                ddof=ddof,
                result=transfer.dense(result, written=True),
                std=transfer.dense(std, written=True),
                nothing_selected=flag,
            )
            if may_fail:
                self._memory.queue.download(failed, flag)
        return not failed[0]

    def partials(self, plan: ReducePlan, x: Any, mask: Any) -> NDArray[Any]:
        if plan.codes[0] != Reduction.MOMENTS:
            raise BackendError("CUDA cannot reduce a Dask array: leave backend out, or compute it")
        if self._memory.queue.is_capturing():
            raise BackendError("Moments lives on the host, so a CUDA graph cannot update it")
        partials = np.empty((math.prod(plan.shape), PARTIAL_WORDS))
        with Transfer(self._memory) as transfer:
            self._fold(transfer, plan, x, mask, partials=transfer.dense(partials, written=True))
        return partials

    def _fold(self, transfer: Transfer, plan: ReducePlan, x: Any, mask: Any, **rest: Any) -> None:
        loops, x = _place(transfer, plan.nest.loops, x, "x")
        loops, mask = _place(transfer, loops, mask, "mask")
        self._memory.queue.reduce(loops, plan, x, mask, self._memory.reserve, **rest)

    def region(self, head: Any, out: Any, params: Any) -> None:
        with Transfer(self._memory) as transfer:
            source, source_strides = transfer.strided(head, params.shape, params.strides)
            target, target_strides = transfer.strided(out, out.shape, out.strides, written=True)
            self._memory.queue.region(
                (source, _dtypes.code(head.dtype), source_strides),
                (target, _dtypes.code(out.dtype), target_strides),
                transfer.dense(params.anchor_sizes),
                params,
            )
