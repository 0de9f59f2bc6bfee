"""Checks of the arguments that the YOLO calls share."""

import math

from .. import _native

AnchorSet = tuple[tuple[float, float], ...]

MAX_COUNT = 2**31 - 1
UNLIMITED = 2**63 - 1


def anchor_set(value: object) -> AnchorSet:
    """One scale's anchors, as pairs or in a row as configurations list them."""
    array = _native.take_on_host(value, "anchors").floats()
    if array.ndim == 0 or array.size == 0 or array.size % 2 or array.shape[1:] not in ((), (2,)):
        raise ValueError(
            f"anchors of one scale have shape {array.shape}; "
            "(A, 2), for (width, height) pairs, is needed"
        )
    sizes = array.ravel().tolist()
    # Clustering can round a thin anchor's side to 0.
    if not all(0 <= size < math.inf for size in sizes):
        raise ValueError(f"anchors must be positive or zero, and finite, not {sizes}")
    return tuple(zip(sizes[::2], sizes[1::2], strict=True))
