"""A reduction is a partial result per block, a tree of merges, and a finish."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import _backends, _checks, _dtypes, _native
from .._dtypes import FLOAT64, DType
from .._planner import PARTIAL_WORDS, Finishing, ReduceSettings, Reduction, plan_reduce
from .._reduce_call import EXTREMES, initial_value, nothing_selected, partial_results
from .arguments import checked_shape


def reduce_tree(
    settings: ReduceSettings,
    x: Any,
    where: Any,
    initial: Any,
    ddof: float,
    out: Any,
    backend: str | None,
) -> Any:
    op, axis, keepdims, skipna, _ = settings
    shape = checked_shape(x, out, backend)
    if op in EXTREMES and x.dtype.char == "g":
        raise TypeError("x is a Dask array of long doubles; pass x.astype(float)")
    operands, mask = [x], None
    if where is not None:
        if not isinstance(where, da.Array):
            where = da.from_array(_backends.NUMPY.take(where, "where"), chunks=-1)
        operands.append(where)
        mask = (checked_shape(where, None, None), (0,) * where.ndim, where.dtype)
    plan = plan_reduce(shape, (0,) * x.ndim, x.dtype, settings, mask)
    axes, finishing = _checks.axes(axis, x.ndim), Finishing(plan.codes, plan.skipna)
    if initial is not None:
        initial = initial_value(initial, plan.dtype)

    every, words = tuple(range(x.ndim)), x.ndim
    partials = da.blockwise(
        partial(_partials, op, axes, skipna, backend),
        (*every, words),
        *(each for array in operands for each in (array, every[x.ndim - array.ndim :])),
        new_axes={words: PARTIAL_WORDS},
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * (x.ndim + 1)),
        token=f"pynorm-{op.name.lower()}",
    )
    if axes:
        merge = partial(_merge, finishing)
        partials = da.reduction(
            partials, merge, merge, axes, True, FLOAT64, combine=merge, meta=partials._meta
        )
    finished = partials.map_blocks(
        partial(_finish, finishing, plan.dtype, initial, ddof),
        chunks=(*partials.chunks[:-1], (2 if op is Reduction.MEAN_STD else 1,)),
        meta=np.empty((0,) * partials.ndim, plan.dtype),
    )
    index = tuple(0 if i in axes and not keepdims else slice(None) for i in every)
    return (
        (finished[(*index, 0)], finished[(*index, 1)])
        if op is Reduction.MEAN_STD
        else finished[(*index, 0)]
    )


def _partials(
    op: Reduction,
    axes: tuple[int, ...],
    skipna: bool,
    backend: str | None,
    x: Any,
    where: Any = None,
) -> NDArray[Any]:
    return np.expand_dims(partial_results(op, x, axes, where, skipna, backend), axes)


def _merge(
    finishing: Finishing, partials: NDArray[Any], axis: tuple[int, ...], keepdims: bool
) -> NDArray[Any]:
    """Merge along `axis`, which stays with length 1."""
    front = np.moveaxis(partials, axis, range(len(axis)))
    merged = np.zeros(front.shape[len(axis) :])
    for index in np.ndindex(front.shape[: len(axis)]):
        other = np.ascontiguousarray(front[index])
        _native.merge(
            finishing, merged.reshape(-1, PARTIAL_WORDS), other.reshape(-1, PARTIAL_WORDS)
        )
    return np.expand_dims(merged, axis)


def _finish(
    finishing: Finishing,
    dtype: DType,
    initial: NDArray[Any] | None,
    ddof: float,
    partials: NDArray[Any],
) -> NDArray[Any]:
    """The results along a last axis: one, or the mean and the std."""
    op = Reduction(finishing.codes[0])
    count = 2 if op is Reduction.MEAN_STD else 1
    results = np.empty((count, *partials.shape[:-1]), _dtypes.storage(dtype))
    rows = np.ascontiguousarray(partials).reshape(-1, PARTIAL_WORDS)
    if not _native.finish(finishing, rows, initial, ddof, results, results[-1:]):
        raise nothing_selected(op)
    return np.moveaxis(results, 0, -1).astype(dtype, copy=False)
