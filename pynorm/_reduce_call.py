"""What every reduction does: take the arrays, plan, check, allocate and run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _backends, _checks, _dtypes, _host, _native
from ._checks import Axis
from ._dtypes import DType
from ._planner import PARTIAL_WORDS, ReduceSettings, Reduction, plan_reduce
from ._protocols import Array, Arrays, Engine

EXTREMES = (Reduction.MIN, Reduction.MAX)


def run_reduction(
    op: Reduction,
    x: Any,
    axis: Any,
    keepdims: bool,
    where: Any,
    skipna: bool,
    backend: str | None,
    dtype: Any = None,
    initial: Any = None,
    out: Any = None,
    ddof: float = 0.0,
) -> Any:
    """MEAN_STD gives a pair."""
    # A call like one that has passed needs no checks, so it is looked up first.
    options = op, axis, keepdims, skipna, dtype
    repeatable = backend is None and out is None and initial is None
    result = _native.repeat_reduction(options, x, where, ddof) if repeatable else None
    if result is not None:
        return result
    settings = (
        op,
        _checks.axis(axis),
        _checks.flag(keepdims, "keepdims"),
        _checks.flag(skipna, "skipna"),
        _dtypes.parse(dtype),
    )
    if _host.is_lazy(x):
        from ._dask import reduce_tree

        return reduce_tree(settings, x, where, initial, ddof, out, backend)

    arrays, engine = _backends.select(x, backend)
    source = arrays.take(x, "x")
    mask = None if where is None else arrays.take(where, "where")
    target = None if out is None else arrays.take_out(out)
    if initial is None and target is None and engine is _backends.CPU:
        result = _native.repeat_reduction(settings, source, mask, ddof)
    if result is None:
        result = _check_and_run(
            arrays, engine, settings, options, source, mask, initial, ddof, target
        )
    if op is Reduction.MEAN_STD:
        return arrays.give(result[0]), arrays.give(result[1])
    if target is None:
        return arrays.give(result)
    arrays.copy(target, result)
    return out


def _check_and_run(
    arrays: Arrays,
    engine: Engine,
    settings: ReduceSettings,
    options: tuple[Any, ...],
    x: Array,
    mask: Array | None,
    initial: Any,
    ddof: float,
    out: Array | None,
) -> Any:
    op = settings[0]
    plan = plan_reduce(x.shape, x.strides, x.dtype, settings, layout(mask))
    dtype, needs_cast = plan.dtype, plan.needs_cast
    if out is not None:
        _checks.out(arrays, out, plan.shape, dtype, x=x, where=mask)
    if initial is not None:
        initial = initial_value(initial, dtype)
    if needs_cast:  # only NumPy has dtypes that the kernels lack
        if op in EXTREMES and x.dtype.char == "g":
            return _long_extreme(settings, x, mask, initial)
        x = np.asarray(x, _dtypes.storage(x.dtype))
        plan = plan_reduce(
            x.shape,
            x.strides,
            x.dtype,
            (*settings[:4], None if op in EXTREMES else _dtypes.storage(dtype)),
            layout(mask),
        )

    result = arrays.empty(plan.shape, plan.dtype, plan.strides)
    std = arrays.empty(plan.shape, plan.dtype, plan.strides) if op is Reduction.MEAN_STD else None
    if not plan.x_is_empty:
        if not engine.reduce(plan, x, mask, initial, ddof, result, std):
            raise nothing_selected(op)
        if engine is _backends.CPU and not needs_cast:
            for name in (settings, options):
                _native.remember_reduction(name, x, mask, plan)
    elif 0 not in plan.shape:
        value = np.empty((), plan.dtype)
        if not _native.finish(
            plan, np.zeros((1, PARTIAL_WORDS)), initial, ddof, value, np.empty(())
        ):
            raise nothing_selected(op)
        for each in (result, result if std is None else std):
            arrays.copy(each, value)
    if std is not None:
        return result, std
    return np.asarray(result, dtype) if needs_cast else result


def partial_results(
    op: Reduction, x: Any, axis: Axis, where: Any, skipna: bool, backend: str | None = None
) -> NDArray[Any]:
    """What is known after reducing x: float64, of shape (*result's shape, PARTIAL_WORDS)."""
    arrays, engine = _backends.select(x, backend)
    source = arrays.take(x, "x")
    if _dtypes.storage(source.dtype) != source.dtype:
        source = np.asarray(source, _dtypes.storage(source.dtype))
    mask = None if where is None else arrays.take(where, "where")
    settings = (op, axis, False, skipna, None)
    plan = plan_reduce(source.shape, source.strides, source.dtype, settings, layout(mask), True)
    shape = (*plan.shape, PARTIAL_WORDS)
    return (
        np.zeros(shape) if plan.x_is_empty else engine.partials(plan, source, mask).reshape(shape)
    )


def layout(mask: Array | None) -> tuple[_checks.Shape, _checks.Shape, DType] | None:
    return None if mask is None else (mask.shape, mask.strides, mask.dtype)


def nothing_selected(op: Reduction) -> ValueError:
    return ValueError(
        f"{op.name.lower()} of no elements: x is empty along axis, or where selects nothing "
        "for some result; pass initial"
    )


def initial_value(initial: Any, dtype: DType) -> NDArray[Any]:
    value = np.asarray(_backends.NUMPY.take(initial, "initial"))
    if value.ndim:
        raise ValueError(f"initial has shape {value.shape}; a scalar is needed")
    _dtypes.storage(value.dtype, "initial")
    with np.errstate(all="ignore"):
        stored = _dtypes.cast(value, dtype)
    if not _dtypes.is_float(dtype):
        number = (_dtypes.cast(value, _dtypes.FLOAT64) if value.dtype.kind == "V" else value).item()
        if not abs(number - stored.item()) < 1:
            raise ValueError(f"initial is {initial}, which x's dtype {dtype} cannot hold")
    return stored


def _long_extreme(settings: ReduceSettings, x: Any, mask: Any, initial: Any) -> Any:
    """Long doubles would not survive a cast to float64, so the kernels compare their ranks."""
    op, axis, keepdims, skipna, _ = settings
    values, ranks = np.unique(x if initial is None else np.append(x, initial), return_inverse=True)
    ranks = np.where(np.isnan(values[ranks]), np.nan, ranks).ravel()
    first = None if initial is None else ranks[-1]
    found = run_reduction(
        op, ranks[: x.size].reshape(x.shape), axis, keepdims, mask, skipna, None, None, first
    )
    return np.asarray(np.append(values, np.nan)[np.nan_to_num(found, nan=-1).astype(np.intp)])
