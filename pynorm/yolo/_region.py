from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import _native
from .._backends import choose
from . import _arguments, _layouts
from ._layouts import Shape

_ANY_CLASSES = range(5, _arguments.UNLIMITED)
_LAYOUTS = {name: name for name in _layouts.GRID_LAYOUTS}


def region(
    head: Any,
    anchors: Any,
    *,
    input_shape: Sequence[int],
    layout: str,
    scale_xy: float = 1.0,
    new_coords: bool = False,
    softmax: bool = False,
    object_threshold: float = 0.0,
    class_threshold: float = 0.0,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Decode every box of one head, as OpenCV's Region layer does, with no hidden cut or NMS.

    Parameters
    ----------
    head : array
        The last convolution's output, for A anchors, C classes and an H x W grid.
    anchors : array, shape (A, 2)
        (width, height) of this head's anchors, in the units of `input_shape`.
    input_shape : (int, int)
        The network's input height and width. For YOLOv2, whose anchors are in cells, the grid's.
    layout : {"nchw", "nhwc", "nahwc"}
        (N, A*(5+C), H, W); (N, H, W, A*(5+C)) or (N, H, W, A, 5+C); (N, A, H, W, 5+C).
    scale_xy : float
        Stretches each centre's range around the middle of its cell.
    new_coords : bool
        The head has been through the sigmoid already, and sizes are 4 * t**2 anchors, not exp(t).
    softmax : bool
        Classes go through a softmax, not a sigmoid each.
    object_threshold : float
        An objectness below this becomes 0, and so do its class scores.
    class_threshold : float
        A class score that is not above this becomes 0.
    out : array, optional
        Takes the result. It may have any strides, and must not overlap `head`.
    backend : {None, "cpu", "cuda"}
        By default, where `head` lives.

    Returns
    -------
    array, shape (N, H*W*A, 5+C)
        Row (row*W + col)*A + anchor holds centre x, centre y, width and height as fractions of
        the input, unclipped; the objectness; and objectness times each class's probability.

    Examples
    --------
    >>> import numpy as np
    >>> from pynorm import yolo
    >>> head = np.zeros((1, 6, 1, 2), np.float32)  # one anchor, one class, two cells
    >>> yolo.region(head, [(16, 8)], input_shape=(32, 64), layout="nchw")
    array([[[0.25, 0.5 , 0.25, 0.25, 0.5 , 0.25],
            [0.75, 0.5 , 0.25, 0.25, 0.5 , 0.25]]], dtype=float32)
    """
    pairs = _arguments.anchor_set(anchors)
    height, width = input_shape = _native.checked_sides(input_shape, "input_shape")
    layout = _native.checked_choice(layout, "layout", _LAYOUTS)
    return _native.region(
        choose(head, backend) or _native.cpu_backend(head),  # which refuses a lazy head
        head,
        out,
        layout,
        input_shape,
        partial(_check_shape, layout, len(pairs), input_shape),
        np.array([(w / width, h / height) for w, h in pairs]),
        _native.checked_positive(scale_xy, "scale_xy"),
        _native.checked_threshold(object_threshold, "object_threshold"),
        _native.checked_threshold(class_threshold, "class_threshold"),
        _native.checked_flag(new_coords, "new_coords"),
        _native.checked_flag(softmax, "softmax"),
    )


def _check_shape(layout: str, anchors: int, input_shape: Shape, shape: Shape) -> None:
    grid = _native.grid_in(shape, layout, anchors)
    if grid is None or grid[2] not in _ANY_CLASSES:
        raise ValueError(
            f"head has shape {shape}; with {anchors} anchors, layout={layout!r} needs "
            f"{_layouts.expected_shape(layout, anchors, None)}"
            f"{_layouts.suggest(shape, anchors, _ANY_CLASSES)}"
        )
    # With the classes unknown, a side of the grid can pass for the channels. The input's
    # proportions tell them apart.
    rows, cols, _ = grid
    if not _layouts.has_square_cells(rows, cols, input_shape):
        for other, sizes in _layouts.fitting_grids(shape, anchors, _ANY_CLASSES).items():
            if _layouts.divides_evenly(sizes[0], sizes[1], input_shape):
                raise ValueError(
                    f"head has shape {shape}, which under layout={layout!r} is a {rows} x {cols} "
                    f"grid, out of proportion to input_shape {input_shape}; "
                    f"layout={other!r} would fit"
                )
