"""From shapes, strides and axes to loop nests. Plans are cached, and serve every back end."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from . import _checks, _dtypes, _native
from ._checks import Axis, Shape
from ._dtypes import FLOAT32, FLOAT64, DType

PARTIAL_WORDS = 5


class Scaling(IntEnum):
    EPS_INSIDE = 0
    EPS_OUTSIDE = 1
    MEAN_ONLY = 2
    RMS = 3
    GIVEN = 4


class Reduction(IntEnum):
    SUM = 0
    MEAN = 1
    MIN = 2
    MAX = 3
    MEAN_STD = 4
    MOMENTS = 5


class Loop(NamedTuple):
    """pn_dim."""

    size: int
    x: int
    y: int
    mask: int
    result: int
    param: int


def _memory_order(shape: Shape, strides: Shape) -> list[int]:
    """Axes from the outermost in. One whose stride says nothing stays behind its predecessor."""
    steps, step = [], math.inf
    for size, stride in zip(shape, strides, strict=True):
        step = abs(stride) if size > 1 and stride else step
        steps.append(step)
    return sorted(range(len(shape)), key=lambda axis: -steps[axis])


def _dense_strides(shape: Shape, order: Sequence[int], step: int = 1) -> Shape:
    """Strides that pack the axes of `order`; the other axes get 0."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def _nest(
    shape: Shape, x: Shape, y: Shape, mask: Shape, result: Shape, param: Shape
) -> _native.Nest:
    loops: list[Loop] = []
    for axis in _memory_order(shape, x):
        loop = Loop(shape[axis], x[axis], y[axis], mask[axis], result[axis], param[axis])
        if loop.size < 2:
            continue
        if loops and loops[-1][1:] == tuple(loop.size * stride for stride in loop[1:]):
            loop = loop._replace(size=loop.size * loops.pop().size)
        loops.append(loop)
    return _native.Nest(tuple(loops))


def _without(shape: Shape, axes: Collection[int], keepdims: bool, filler: int = 1) -> Shape:
    return tuple(
        filler if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes
    )


# ---- Norms ----


# A norm's checked arguments: (kind, axis, groups, scaling, activation, dtype). The first three are
#   ("group", channel_axis, num_groups or None for one per channel)
#   ("layer", axis, None), or "mvn" for the same with no weights
#   ("channel", channel_axis or None for scalars, None), with given statistics
# It is a plain tuple because building a named one would be a tenth of a small call.
NormSettings = tuple[str, Axis, int | None, Scaling, int, DType | None]


class NormPlan(NamedTuple):
    nest: _native.Nest
    codes: tuple[int, int, int, int, int]  # x_dtype, y_dtype, real, scaling, activation
    dtype: DType  # of the result
    real: DType
    strides: Shape  # of y
    param_shape: Shape
    stats_shape: Shape
    stats_strides: Shape | None  # None for C order
    needs_cast: bool  # x or the result is in a dtype that the kernels lack


def _channel_axis(shape: Shape, axis: Axis, groups: int | None) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"x has shape {shape}; a batch axis and a channel axis are needed")
    (channel,) = _checks.axes(axis, len(shape), "channel_axis")
    if channel == 0:
        raise ValueError(f"channel_axis is {axis}, but axis 0 is the batch")
    if groups is None:
        return channel, shape[channel]
    if groups < 1 or shape[channel] % groups:
        raise ValueError(
            f"num_groups is {groups}; a positive divisor of the {shape[channel]} channels "
            f"of x, whose shape is {shape}, is needed"
        )
    return channel, groups


@lru_cache(maxsize=256)
def plan_norm(
    shape: Shape,
    strides: Shape,
    x_dtype: DType,
    settings: NormSettings,
    out_strides: Shape | None,
) -> NormPlan:
    kind, axis, groups, scaling, activation, dtype = settings
    stored = _dtypes.storage(x_dtype)
    dtype = _dtypes.floating(x_dtype) if dtype is None else dtype
    if not _dtypes.is_float(dtype):
        raise TypeError(f"dtype must be a float dtype, not {dtype}")
    y_stored = _dtypes.storage(dtype)
    wide = FLOAT64 in (_dtypes.floating(stored), y_stored)
    real = FLOAT64 if wide else FLOAT32

    every = range(len(shape))
    order = every if kind == "channel" else _memory_order(shape, strides)
    y_strides = out_strides or _dense_strides(shape, order, y_stored.itemsize)
    stats_shape: Shape
    stats_strides = None
    loop_shape, x, y = shape, strides, y_strides
    if kind == "group":
        channel, groups = _channel_axis(shape, axis, groups)
        width = shape[channel] // max(groups, 1)
        loop_shape = (*shape[:channel], groups, width, *shape[channel + 1 :])
        x, y = ((*s[:channel], s[channel] * width, *s[channel:]) for s in (x, y))
        kept, weighted = [0, channel], [channel, channel + 1]
        param_shape, stats_shape = shape[channel : channel + 1], (shape[0], groups)
    elif kind != "channel":
        reduced = _checks.axes(axis, len(shape))
        kept = [i for i in order if i not in reduced]  # so that neighbours in memory merge
        weighted = list(reduced) if kind == "layer" else []
        param_shape = tuple(shape[i] for i in weighted)
        stats_shape = _without(shape, reduced, keepdims=True)
        if kept != sorted(kept):
            stats_strides = _dense_strides(stats_shape, order, real.itemsize)
    else:
        kept = [] if axis is None else list(_checks.axes(axis, len(shape), "channel_axis"))
        weighted, param_shape = [], ()
        stats_shape = tuple(n if i in kept else 1 for i, n in enumerate(shape))

    result, param = _dense_strides(loop_shape, kept), _dense_strides(loop_shape, weighted)
    nest = _nest(loop_shape, x, y, (0,) * len(x), result, param)
    codes = (
        _dtypes.code(stored),
        _dtypes.code(dtype),
        _dtypes.code(real),
        int(scaling),
        activation,
    )
    needs_cast = (stored, y_stored) != (x_dtype, dtype)
    return NormPlan(
        nest, codes, dtype, real, y_strides, param_shape, stats_shape, stats_strides, needs_cast
    )


# ---- Reductions ----


# A reduction's checked arguments: (op, axis, keepdims, skipna, dtype).
ReduceSettings = tuple[Reduction, Axis, bool, bool, DType | None]


class Finishing(NamedTuple):
    """As much of a plan as merging and finishing partial results needs."""

    codes: tuple[int, int, int]  # op, x_dtype, result_dtype
    skipna: bool


class ReducePlan(NamedTuple):
    nest: _native.Nest
    codes: tuple[int, int, int]
    skipna: bool
    shape: Shape  # of the result
    dtype: DType
    strides: Shape
    needs_cast: bool
    x_is_empty: bool


def _result_dtype(op: Reduction, x_dtype: DType, dtype: DType | None) -> DType:
    if dtype is not None:
        if dtype.kind == "b":
            raise TypeError("dtype must be a float or integer dtype, not bool")
        return dtype
    if op >= Reduction.MEAN_STD:
        return FLOAT64
    if _dtypes.is_float(x_dtype):
        return _dtypes.floating(x_dtype)
    if op >= Reduction.MIN:
        return _dtypes.storage(x_dtype)
    if op == Reduction.MEAN:
        return FLOAT64
    return np.dtype(np.uint64 if x_dtype.kind == "u" else np.int64)


@lru_cache(maxsize=256)
def plan_reduce(
    shape: Shape,
    strides: Shape,
    x_dtype: DType,
    settings: ReduceSettings,
    mask: tuple[Shape, Shape, DType] | None,
    c_order: bool = False,
) -> ReducePlan:
    """`mask` is the shape, strides and dtype of `where`."""
    op, axis, keepdims, skipna, dtype = settings
    stored = _dtypes.storage(x_dtype)
    dtype = _result_dtype(op, x_dtype, dtype)
    result_stored = _dtypes.storage(dtype)
    reduced = _checks.axes(axis, len(shape))
    zeros = (0,) * len(shape)
    mask_strides = zeros if mask is None else _checks.mask_strides(*mask, shape)

    order = range(len(shape)) if c_order else _memory_order(shape, strides)
    result_shape = _without(shape, reduced, keepdims=True)
    dense = _dense_strides(result_shape, order)
    result = _without(dense, reduced, keepdims=True, filler=0)
    result_strides = tuple(
        step * result_stored.itemsize
        for i, step in enumerate(dense)
        if keepdims or i not in reduced
    )
    return ReducePlan(
        _nest(shape, strides, zeros, mask_strides, result, zeros),
        (int(op), _dtypes.code(stored), _dtypes.code(result_stored)),
        skipna and _dtypes.is_float(stored),
        _without(shape, reduced, keepdims),
        dtype,
        result_strides,
        (stored, result_stored) != (x_dtype, dtype),
        0 in shape,
    )
