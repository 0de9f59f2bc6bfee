"""What every norm does: take the arrays, plan, check, allocate and run."""

import math
from typing import Any

import numpy as np

from . import _backends, _checks, _dtypes, _host, _native
from ._dtypes import FLOAT64
from ._planner import NormPlan, NormSettings, Scaling, plan_norm
from ._protocols import Array, Arrays, Engine

# x; the weight and bias, or under Scaling.GIVEN the mean and std; and out.
_Operands = tuple[Array, Array | None, Array | None, Array | None]


def run_options(
    options: tuple[Any, ...],
    x: Any,
    weight: Any,
    bias: Any,
    eps: Any,
    return_stats: Any,
    out: Any,
    backend: str | None,
) -> Any:
    """`options` is a function that checks arguments and gives the settings, then its arguments.

    A call like one that has passed needs no checks, so it is looked up first.
    """
    if backend is None and return_stats is False:
        y = _native.repeat_norm(options, x, weight, bias, eps, out)
        if y is not None:
            return y
    settings, stats = options[0](*options[1:]), _checks.flag(return_stats, "return_stats")
    return run_norm(settings, x, weight, bias, _checks.eps(eps), stats, out, backend, options)


def run_norm(
    settings: NormSettings,
    x: Any,
    first: Any,
    second: Any,
    eps: float,
    return_stats: bool,
    out: Any,
    backend: str | None,
    *aliases: tuple[Any, ...],
) -> Any:
    """`first` and `second` are the weight and bias, or under Scaling.GIVEN the mean and std.

    The call is remembered under its settings and their `aliases`.
    """
    if _host.is_lazy(x):
        from ._dask import map_norm

        return map_norm(settings, x, first, second, eps, return_stats, out, backend)

    arrays, engine = _backends.select(x, backend)
    first_name, second_name = vector_names(settings)
    operands = (
        arrays.take(x, "x"),
        None if first is None else arrays.take(first, first_name),
        None if second is None else arrays.take(second, second_name),
        None if out is None else arrays.take_out(out),
    )
    y = saved = None
    if engine is _backends.CPU and not return_stats:
        y = _native.repeat_norm(settings, operands[0], operands[1], operands[2], eps, operands[3])
    if y is None:
        y, saved = _check_and_run(arrays, engine, settings, operands, eps, return_stats, aliases)
    result = arrays.give(y) if out is None else out
    return (result, *map(arrays.give, saved)) if saved else result


def _check_and_run(
    arrays: Arrays,
    engine: Engine,
    settings: NormSettings,
    operands: _Operands,
    eps: float,
    return_stats: bool,
    aliases: tuple[tuple[Any, ...], ...],
) -> tuple[Array, tuple[Array, Array] | None]:
    x, first, second, out = operands
    shape, names = x.shape, vector_names(settings)
    plan = plan_norm(shape, x.strides, x.dtype, settings, None)
    dtype, needs_cast = plan.dtype, plan.needs_cast
    weight, bias = dense_vectors(arrays, first, second, settings, plan)
    given = None
    if weight is not None and bias is not None and settings[3] is Scaling.GIVEN:
        given, weight, bias = (weight, bias), None, None
    if out is not None:
        _checks.out(arrays, out, shape, dtype, x=x, **{names[0]: first, names[1]: second})
        needs_cast |= not out.dtype.isnative

    if needs_cast:  # only NumPy has dtypes that the kernels lack
        x = np.asarray(x, _dtypes.storage(x.dtype))
        plan = plan_norm(shape, x.strides, x.dtype, (*settings[:5], _dtypes.storage(dtype)), None)
    y = arrays.empty(shape, plan.dtype, plan.strides) if out is None or needs_cast else out
    if y is out and y.strides != plan.strides:
        plan = plan_norm(shape, x.strides, x.dtype, settings, y.strides)
    saved = None
    if return_stats:
        layout = plan.stats_shape, plan.real, plan.stats_strides
        saved = arrays.empty(*layout), arrays.empty(*layout)

    if 0 in shape:
        for each in saved or ():
            arrays.copy(each, np.array(np.nan, plan.real))
    else:
        engine.norm(plan, x, y, weight, bias, eps, given, saved, y is out)
        if engine is _backends.CPU and shape and not needs_cast and not return_stats:
            _remember(settings, aliases, operands, plan)
    if needs_cast:
        y = np.asarray(y, dtype)
        if out is not None:
            arrays.copy(out, y)
    if saved and plan.stats_strides:
        saved = _in_c_order(arrays, saved[0]), _in_c_order(arrays, saved[1])
    return y, saved


def _in_c_order(arrays: Arrays, array: Array) -> Array:
    ordered = arrays.empty(array.shape, array.dtype)
    arrays.copy(ordered, array)
    return ordered


def _remember(
    settings: NormSettings, aliases: tuple[tuple[Any, ...], ...], operands: Any, plan: NormPlan
) -> None:
    """Make a shortcut, if the kernels can take the vectors as they are."""
    given = settings[3] is Scaling.GIVEN
    size = math.prod(plan.stats_shape if given else plan.param_shape)
    vectors = operands[1:3]
    if all(
        v is None
        or (
            v.flags.c_contiguous
            and v.size == size
            and (_dtypes.is_float(v.dtype) or (given and v.dtype.kind != "b"))
            and _dtypes.storage(v.dtype) == v.dtype
        )
        for v in vectors
    ):
        codes = tuple(0 if v is None else _dtypes.code(v.dtype) for v in vectors)
        for name in (settings, *aliases):
            _native.remember_norm(name, operands, plan, codes, size)


def vector_names(settings: NormSettings) -> tuple[str, str]:
    return ("mean", "std") if settings[3] is Scaling.GIVEN else ("weight", "bias")


def dense_vectors(
    arrays: Arrays,
    first: Array | None,
    second: Array | None,
    settings: NormSettings,
    plan: NormPlan,
) -> list[Array | None]:
    """Check the weight and bias, or the mean and std, and give them as the kernels want them."""
    prepare = _statistic if settings[3] is Scaling.GIVEN else _parameter
    pairs = zip((first, second), vector_names(settings), strict=True)
    return [None if array is None else prepare(arrays, array, name, plan) for array, name in pairs]


def _parameter(arrays: Arrays, array: Array, name: str, plan: NormPlan) -> Array:
    _dtypes.storage(array.dtype, name)
    if array.shape != plan.param_shape:
        raise ValueError(f"{name} has shape {array.shape}; shape {plan.param_shape} is needed")
    return arrays.vector(array, plan.real, math.prod(array.shape))


def _statistic(arrays: Arrays, array: Array, name: str, plan: NormPlan) -> Array:
    """A given mean or std: one value, one per channel, or the same with axes of length 1."""
    _dtypes.storage(array.dtype, name)
    channels, shape = math.prod(plan.stats_shape), array.shape
    if shape != (channels,) and math.prod(shape) != 1 and shape != plan.stats_shape[-len(shape) :]:
        raise ValueError(
            f"{name} has shape {shape}; x has {channels} channels along channel_axis, "
            f"so a scalar or shape ({channels},) is needed"
        )
    values = arrays.vector(array, FLOAT64, channels)
    if name == "std" and isinstance(values, np.ndarray) and np.count_nonzero(values) < channels:
        raise ValueError(f"std must not hold zeros, which would be divided by; it is {values}")
    return values
