"""A reduction is a partial result per block, a tree of merges, and a finish."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .._native import MAX, MIN, PARTIAL_WORDS, Reduction
from .arguments import as_lazy, checked_stand_in, eager_backend, stand_in


def reduce_tree(reduction: Reduction, x: Any, where: Any, out: Any, backend: str | None) -> Any:
    axes, dtype = reduction.check(checked_stand_in(x, out, backend), stand_in(where, "where"))
    if reduction.op in (MIN, MAX) and x.dtype.char == "g":
        raise TypeError("x is a Dask array of long doubles; pass x.astype(float)")
    operands = [x] if where is None else [x, as_lazy(where, "where")]

    every, words = tuple(range(x.ndim)), x.ndim
    partials = da.blockwise(
        partial(_partials, reduction, axes, backend),
        (*every, words),
        *(each for array in operands for each in (array, every[x.ndim - array.ndim :])),
        new_axes={words: PARTIAL_WORDS},
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * (x.ndim + 1)),
        token=f"pynorm-{reduction.name}",
    )
    if axes:
        merge = partial(_merge, reduction, x.dtype)
        partials = da.reduction(
            partials, merge, merge, axes, True, np.float64, combine=merge, meta=partials._meta
        )
    finished = partials.map_blocks(
        partial(_finish, reduction, x.dtype),
        chunks=(*partials.chunks[:-1], (reduction.outputs,)),
        meta=np.empty((0,) * partials.ndim, dtype),
    )
    index = tuple(0 if i in axes and not reduction.keepdims else slice(None) for i in every)
    results = tuple(finished[(*index, i)] for i in range(reduction.outputs))
    return results if reduction.outputs > 1 else results[0]


def _partials(
    reduction: Reduction, axes: tuple[int, ...], backend: str | None, x: Any, where: Any = None
) -> NDArray[Any]:
    partials = reduction.partials(eager_backend(x, backend), x, where)
    return partials if reduction.keepdims else np.expand_dims(partials, axes)


def _merge(
    reduction: Reduction,
    x_dtype: np.dtype[Any],
    partials: NDArray[Any],
    axis: tuple[int, ...],
    keepdims: bool,
) -> NDArray[Any]:
    """Merge along `axis`, which stays with length 1."""
    front = np.moveaxis(partials, axis, range(len(axis)))
    merged = np.zeros(front.shape[len(axis) :])
    for index in np.ndindex(front.shape[: len(axis)]):
        other = np.ascontiguousarray(front[index]).reshape(-1, PARTIAL_WORDS)
        reduction.merge(x_dtype, merged.reshape(-1, PARTIAL_WORDS), other)
    return np.expand_dims(merged, axis)


def _finish(reduction: Reduction, x_dtype: np.dtype[Any], partials: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(reduction.finish(x_dtype, partials), 0, -1)
