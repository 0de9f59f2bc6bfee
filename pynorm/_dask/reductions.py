"""A reduction is a partial result for each block, and a tree of merges that ends in the result."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._native import ARGMAX, ARGMIN, MAX, MIN, MIN_MAX, Reduction
from .arguments import as_lazy, checked_stand_in, eager_backend, stand_in
from .partials import Extremes, Indices, Steps, Sums, leaves

_STEPS: dict[int, Callable[..., Steps]] = {
    MIN: Extremes,
    MAX: Extremes,
    MIN_MAX: Extremes,
    ARGMIN: Indices,
    ARGMAX: Indices,
}


def reduce_tree(reduction: Reduction, x: Any, where: Any, out: Any, backend: str | None) -> Any:
    axes, dtype = reduction.check(checked_stand_in(x, out, backend), stand_in(where, "where"))
    if reduction.op in _STEPS and x.dtype.char == "g":
        raise TypeError("x is a Dask array of long doubles; pass x.astype(float)")
    operands = [x] if where is None else [x, as_lazy(where, "where")]
    every = tuple(range(x.ndim))
    kept = tuple(i for i in every if reduction.keepdims or i not in axes)
    meta = np.empty((0,) * len(kept), dtype)
    indexed = [(array, every[x.ndim - array.ndim :]) for array in operands]
    name = f"pynorm-{reduction.name}"

    def map_blocks(function: Callable[..., Any], indices: tuple[int, ...]) -> Any:
        return da.blockwise(
            function,
            indices,
            *(each for pair in indexed for each in pair),
            adjust_chunks={axis: 1 for axis in axes if axis in indices},
            meta=np.empty((0,) * len(indices), dtype),
            token=name,
        )

    if any(a.numblocks[i - x.ndim] > 1 for a, indices in indexed for i in indices if i in axes):
        steps = _STEPS.get(reduction.op, Sums)(reduction, axes, x.dtype, backend)
        result = da.reduction(
            map_blocks(partial(_start, steps), every),
            _unchanged,
            partial(_finish, steps),
            axes,
            reduction.keepdims,
            dtype,
            split_every=dask.config.get("split_every", steps.fan_in),
            combine=partial(_merge, steps),
            name=name,
            concatenate=False,
            meta=meta,
        )
    else:
        result = map_blocks(partial(_reduce_whole, reduction, backend), kept)
    if reduction.outputs == 1:
        return result
    return tuple(result.map_blocks(itemgetter(i), meta=meta) for i in range(reduction.outputs))


def _reduce_whole(reduction: Reduction, backend: str | None, x: Any, where: Any = None) -> Any:
    (x,), (where,) = leaves(x), leaves(where)
    return reduction.run(eager_backend(x, backend), x, where, None)


def _start(steps: Steps, x: Any, where: Any = None) -> Any:
    return steps.start(x, where)


def _unchanged(part: Any, axis: Any, keepdims: bool) -> Any:
    return part


def _merge(steps: Steps, parts: Any, axis: Any, keepdims: bool) -> Any:
    return steps.merge(parts)


def _finish(steps: Steps, parts: Any, axis: Any, keepdims: bool) -> Any:
    return steps.finish(parts)
