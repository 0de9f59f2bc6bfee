"""Checks of the arguments that the YOLO calls share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _backends, _checks, _dtypes
from .._native import BackendError

AnchorSet = tuple[tuple[float, float], ...]

MAX_COUNT = 2**31 - 1
UNLIMITED = 2**63 - 1


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def fraction(value: Any, name: str) -> float:
    if type(value) is float and 0 <= value <= 1:
        return value
    if not 0 <= _checks.number(value, name) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def positive(value: Any, name: str) -> float:
    if _checks.number(value, name) <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return float(value)


def max_detections(value: Any) -> int:
    if value is None:
        return UNLIMITED
    count = _checks.integer(value, "max_detections")
    if count < 0:
        raise ValueError(f"max_detections must be zero or more, or None, not {value}")
    return count if count < UNLIMITED else UNLIMITED


def height_width(value: Any, name: str) -> tuple[int, int]:
    if not is_sequence(value):
        raise TypeError(f"{name} must be (height, width), not {value!r}")
    if len(value) != 2:
        raise ValueError(f"{name} must be (height, width), not {value!r}")
    height, width = (_checks.integer(side, f"each side of {name}") for side in value)
    if not (0 < height <= MAX_COUNT and 0 < width <= MAX_COUNT):
        raise ValueError(f"each side of {name} must be from 1 to {MAX_COUNT}, not {value!r}")
    return height, width


def anchor_set(value: Any) -> AnchorSet:
    """One scale's anchors, as pairs or in a row as configurations list them."""
    array = on_host(value, "anchors")
    if array.ndim == 0 or array.size == 0 or array.size % 2 or array.shape[1:] not in ((), (2,)):
        raise ValueError(
            f"anchors of one scale have shape {array.shape}; "
            "(A, 2), for (width, height) pairs, is needed"
        )
    sizes = _dtypes.cast(array, _dtypes.FLOAT64).ravel().tolist()
    if not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"anchors must be positive and finite, not {sizes}")
    return tuple(zip(sizes[::2], sizes[1::2], strict=True))


def on_host(value: Any, name: str) -> NDArray[Any]:
    """An array of real numbers, for the work that only the CPU does."""
    if type(value) is not np.ndarray:
        if (where := _backends.home(value)) != "cpu":
            raise BackendError(
                f"{name} lives on the {where} back end, but is needed on the CPU: "
                "copy it there with .cpu() or .get()"
            )
        value = _backends.NUMPY.take(value, name)
    _dtypes.storage(value.dtype, name)
    return value  # type: ignore[no-any-return]
