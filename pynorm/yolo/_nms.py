from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _backends, _dtypes, _native
from .._dtypes import FLOAT32, FLOAT64
from . import _arguments


def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    *,
    class_ids: Any = None,
    max_detections: int | None = None,
) -> Any:
    """Non-maximum suppression: drop each box that overlaps a better one of its class.

    Parameters
    ----------
    boxes : array, shape (K, 4)
        x1, y1, x2, y2, on the CPU. Coordinates may be negative. A box with no finite, positive
        area is kept, and suppresses nothing. Half-precision boxes are measured in float32, and
        integers in float64.
    scores : array, shape (K,)
        Boxes whose score is NaN are dropped.
    iou_threshold : float
        From 0 to 1. A box goes when its intersection over union with a kept box is above this.
    class_ids : array of whole numbers, shape (K,), optional
        Boxes of different classes never suppress each other.
    max_detections : int, optional
        Stop once this many are kept.

    Returns
    -------
    array of int64
        Indices of the kept boxes by falling score, the lowest index first among equals.

    Examples
    --------
    >>> from pynorm import yolo
    >>> boxes = [[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]]
    >>> yolo.nms(boxes, [0.8, 0.9, 0.7], 0.5)
    array([1, 2])
    >>> yolo.nms(boxes, [0.8, 0.9, 0.7], 0.5, class_ids=[0, 1, 1])
    array([1, 0, 2])
    """
    threshold = _arguments.fraction(iou_threshold, "iou_threshold")
    most = _arguments.max_detections(max_detections)
    corners = _arguments.on_host(boxes, "boxes")
    if corners.shape[1:] != (4,) and corners.shape != (0,):
        raise ValueError(f"boxes has shape {corners.shape}; (K, 4), for x1 y1 x2 y2, is needed")
    count = len(corners)
    ranks = _one_per_box(scores, "scores", count)
    if class_ids is not None:
        class_ids = _whole_numbers(_one_per_box(class_ids, "class_ids", count))

    kept = _native.nms(_reals(corners), _reals(ranks), class_ids, threshold, min(most, count))
    return _backends.select(boxes, None)[0].give(kept)


def _one_per_box(value: Any, name: str, count: int) -> NDArray[Any]:
    array = _arguments.on_host(value, name)
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}; ({count},), one per box, is needed")
    return array


def _reals(array: NDArray[Any]) -> Any:
    narrow = array.dtype is FLOAT32 or (array.itemsize <= 4 and _dtypes.is_float(array.dtype))
    return _backends.NUMPY.vector(array, FLOAT32 if narrow else FLOAT64, array.size)


def _whole_numbers(class_ids: NDArray[Any]) -> Any:
    # Floats are what a column of a table of detections holds.
    if class_ids.dtype.kind not in "iub":
        class_ids = _dtypes.cast(class_ids, FLOAT64)
        wrong = (class_ids != np.rint(class_ids)) | (np.abs(class_ids) >= 2.0**63)
        if wrong.any():
            raise ValueError(f"class_ids must be whole numbers, not {class_ids[wrong][0]}")
    return _backends.NUMPY.vector(class_ids, np.dtype(np.int64), class_ids.size)
