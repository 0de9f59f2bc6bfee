from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native


def preprocess(
    frame: ArrayLike,
    input_shape: Sequence[int],
    *,
    source: str = "bgr",
    order: str = "rgb",
    layout: str = "nchw",
    dtype: DTypeLike = np.float32,
    mean: ArrayLike = 0,
    std: ArrayLike = 255,
    quantization: tuple[float, float] | None = None,
    resize: str = "letterbox",
    fill: int = 114,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Turn one camera frame into a network's input, in one pass.

    The picture is resized bilinearly to whole grey levels, within one of OpenCV's INTER_LINEAR,
    and placed exactly as `Decoder.detect` undoes it. Each level then becomes (level - mean) / std.

    Parameters
    ----------
    frame : array of uint8
        On the CPU, with any strides.
    input_shape : (int, int)
        The network's input height and width.
    source : {"bgr", "rgb", "bgra", "rgba", "gray", "nv12", "i420"}
        What the frame holds. Its shape is (H, W, 3), (H, W, 4) or (H, W); for the last two, which
        are limited-range BT.601, it is (H*3/2, W). Alpha is ignored.
    order : {"rgb", "bgr"}
        The channels that the network takes.
    layout : {"nchw", "nhwc"}
    dtype : dtype
        A float; int8 or uint8 with `quantization`; or uint8 alone, for plain pixels.
    mean, std : float, or three floats
        In grey levels; three go with the channels of `order`.
    quantization : (scale, zero_point), optional
        Stores round(value / scale + zero_point), clamped to `dtype`.
    resize : {"letterbox", "letterbox_floor", "top_left", "stretch"}
        As in `Decoder.detect`.
    fill : int
        The grey level of the padding.
    out : array, optional
        Takes the result, and then nothing is allocated. It must have `dtype`, may have any
        strides, and must not overlap `frame`.

    Returns
    -------
    array, shape (1, 3, height, width) or (1, height, width, 3)

    Examples
    --------
    >>> import numpy as np
    >>> from pynorm import yolo
    >>> frame = np.full((720, 1280, 3), (255, 0, 51), np.uint8)  # blue, green, red
    >>> batch = yolo.preprocess(frame, (640, 640))
    >>> batch.shape
    (1, 3, 640, 640)
    >>> batch[0, :, 320, 320].round(3), batch[0, :, 0, 0].round(3)
    (array([0.2, 0. , 1. ], dtype=float32), array([0.447, 0.447, 0.447], dtype=float32))
    """
    return _native.preprocess(
        frame, input_shape, source, order, layout, dtype, mean, std, quantization, resize, fill, out
    )
