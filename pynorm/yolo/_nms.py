import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    class_ids: ArrayLike | None = None,
    max_detections: int | None = None,
    oriented: bool = False,
) -> NDArray[np.int64]:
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
    oriented : bool
        Boxes are (K, 5): centre x, centre y, width, height and radians. As in Ultralytics, their
        overlap is ProbIoU, and a box goes for any better one of its class, kept or not.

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
    return _native.nms(boxes, scores, iou_threshold, class_ids, max_detections, oriented)
