"""Argument checks, for every back end. Each error names the argument."""

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from . import _dtypes, _native
from ._protocols import Array, Arrays

Axis = int | tuple[int, ...] | None
Shape = tuple[int, ...]
_T = TypeVar("_T")

# Deciding overlap exactly is NP-complete; past this much work it is assumed.
_OVERLAP_EFFORT = 100_000
_SEQUENCES = (tuple, list, range)


def integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool | np.bool_) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def number(value: Any, name: str) -> float:
    """A finite real number."""
    if type(value) is int and abs(value) < 2**53:
        return float(value)
    if type(value) is not float:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, Real):
            raise TypeError(f"{name} must be a real number, not {value!r}")
        try:
            value = float(value)
        except OverflowError:
            value = math.inf
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def eps(value: Any) -> float:
    if type(value) is float and 0 <= value < math.inf:
        return value
    if number(value, "eps") < 0:
        raise ValueError(f"eps must be zero or more, not {value}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if value is True or value is False:
        return value
    if not isinstance(value, int | np.bool_ | np.integer):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, options: Mapping[Any, _T]) -> _T:
    try:
        return options[value]
    except (KeyError, TypeError):
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}"
        ) from None


def axis(value: Any) -> Axis:
    """An `axis=` argument in a form that can key a cache; `axes` checks it against a rank."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, _SEQUENCES):
        return tuple([each if type(each) is int else integer(each, "each axis") for each in value])
    return integer(value, "axis")


def axes(value: Axis, rank: int, name: str = "axis") -> tuple[int, ...]:
    """The axes named, from 0 and in rising order."""
    if value is None:
        return tuple(range(rank))
    given = value if isinstance(value, tuple) else (value,)
    for each in given:
        if not -rank <= each < rank:
            raise np.exceptions.AxisError(each, rank, None if name == "axis" else name)
    distinct = {each % rank for each in given}
    if len(distinct) < len(given):
        raise ValueError(f"{name} {value} repeats an axis of x, which has {rank}")
    return tuple(sorted(distinct))


def mask_strides(shape: Shape, strides: Shape, dtype: _dtypes.DType, x_shape: Shape) -> Shape:
    """The strides of `where` once it is broadcast to x's shape."""
    if dtype.char not in "?B":
        raise TypeError(f"where has dtype {dtype}; bool or uint8 is needed")
    missing = len(x_shape) - len(shape)
    if missing < 0 or any(n not in (1, m) for n, m in zip(shape, x_shape[missing:], strict=True)):
        hint = "; try where[..., None]" if shape == x_shape[:-1] else ""
        raise ValueError(
            f"where has shape {shape}, which does not broadcast to x's {x_shape}{hint}"
        )
    return (0,) * missing + tuple(0 if n == 1 else s for n, s in zip(shape, strides, strict=True))


def out(
    arrays: Arrays, target: Array, shape: Shape, dtype: _dtypes.DType, **inputs: Array | None
) -> None:
    """Check a taken `out=`. Of the `inputs` it may be the one named x, and overlap no other."""
    if target.shape != shape:
        raise ValueError(f"out has shape {target.shape}; the result has shape {shape}")
    if target.dtype is not dtype and _dtypes.name(target.dtype) != _dtypes.name(dtype):
        raise TypeError(
            f"out has dtype {_dtypes.name(target.dtype)}; the result's is {_dtypes.name(dtype)}"
        )
    written = arrays.footprint(target)
    if not written.flags.forc and _overlaps_itself(written):
        raise ValueError(f"out has strides {target.strides}, so its elements overlap each other")
    for name, array in inputs.items():
        if array is None or (array is target and name == "x"):
            continue
        read = arrays.footprint(array)
        if _overlap(read, written) and not (name == "x" and _same_elements(read, written)):
            raise ValueError(
                f"out overlaps {name}; only out=x itself may share memory with an input"
            )


def _overlap(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    try:
        return np.shares_memory(a, b, _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: np.ndarray[Any, Any]) -> bool:
    # Two elements that overlap first differ along some axis; shift them so that one has index 0.
    for _ in range(array.ndim):
        if _overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def _same_elements(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    return (
        (a.shape, a.itemsize) == (b.shape, b.itemsize)
        and _native.address(a) == _native.address(b)
        and all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))
    )
