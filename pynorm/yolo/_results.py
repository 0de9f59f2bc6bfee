"""What `Decoder.detect` gives for one image. The arrays are tensors if the heads were."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native


class Detections(NamedTuple):
    """The boxes found in one image, by falling score.

    Attributes
    ----------
    boxes : array of float32, shape (K, 4)
        x1, y1, x2, y2.
    scores : array of float32, shape (K,)
    class_ids : array of int64, shape (K,)
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]


class Mask(NamedTuple):
    """One object's pixels, inside its box.

    Attributes
    ----------
    top, left : int
        The picture's row and column at which `pixels` starts.
    pixels : array of bool, shape (rows, columns)
        Those with y1 <= row < y2 and x1 <= column < x2, cut to the picture. It may be empty.
    """

    top: int
    left: int
    pixels: NDArray[np.bool_]

    def paste(self, shape: Sequence[int]) -> NDArray[np.bool_]:
        """The mask in a whole picture of this height and width; `photo.shape` will do.

        Examples
        --------
        >>> from pynorm import yolo
        >>> yolo.Mask(1, 2, np.array([[True]])).paste((2, 3))
        array([[False, False, False],
               [False, False,  True]])
        """
        height, width = _native.checked_picture_sides(shape, "shape")
        bottom, right = self.top + self.pixels.shape[0], self.left + self.pixels.shape[1]
        if bottom > height or right > width:
            raise ValueError(
                f"shape is {(height, width)}, but the mask needs at least {(bottom, right)}: "
                "give the image_shape that detect was given, or else the input's shape"
            )
        zeros = getattr(self.pixels, "new_zeros", None)  # a tensor's
        whole: NDArray[np.bool_]
        whole = zeros((height, width)) if zeros else np.zeros((height, width), bool)
        whole[self.top : bottom, self.left : right] = self.pixels
        return whole


class Segments(NamedTuple):
    """As `Detections`, with a mask for each box.

    Attributes
    ----------
    masks : list of Mask
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    masks: list[Mask]


class Poses(NamedTuple):
    """As `Detections`, with keypoints for each box.

    Attributes
    ----------
    keypoints : array of float32, shape (K, points, 2 or 3)
        x, y and, if the model gives one, a visibility from 0 to 1.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    keypoints: NDArray[np.float32]


class OrientedBoxes(NamedTuple):
    """As `Detections`, but with turned boxes.

    Attributes
    ----------
    boxes : array of float32, shape (K, 5)
        Centre x, centre y, width, height, and the angle in radians from the x axis towards the
        y axis: clockwise, in a picture.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
