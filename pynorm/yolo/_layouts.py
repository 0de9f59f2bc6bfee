"""Arithmetic on the shapes of heads and inputs, for messages that say what would fit."""

import math
from collections.abc import Sequence

from .._native import grid_in

GRID_LAYOUTS = ("nchw", "nhwc", "nahwc")

Shape = tuple[int, ...]


def fitting_grids(shape: Shape, anchors: int, fields: Sequence[int]) -> dict[str, Shape]:
    """The layouts in which `shape` has one of the counts in `fields`, and its grid in each."""
    grids = {name: grid_in(shape, name, anchors) for name in GRID_LAYOUTS}
    return {name: grid for name, grid in grids.items() if grid and grid[2] in fields}


def expected_shape(layout: str, anchors: int, fields: int | None) -> str:
    """In words. Where `fields` is None, any count of classes would do."""
    last, channels = ("5+C", f"{anchors}*(5+C)") if fields is None else (fields, anchors * fields)
    if layout == "nchw":
        return f"(N, {channels}, H, W)"
    if layout == "nahwc":
        return f"(N, {anchors}, H, W, {last})"
    return f"(N, H, W, {channels})" + (f" or (N, H, W, {anchors}, {last})" if anchors > 1 else "")


def suggest(shape: Shape, anchors: int, fields: Sequence[int]) -> str:
    """The end of an error message: what would make `shape` fit, if anything would."""
    if layouts := fitting_grids(shape, anchors, fields):
        return "; " + " or ".join(f"layout={name!r}" for name in layouts) + " would fit"
    if fitting_grids((1, *shape), anchors, fields):
        return "; if the batch axis is missing, add it with [None]"
    return ""


def has_square_cells(rows: int, cols: int, input_shape: Shape) -> bool:
    """Whether one stride gives both counts, however the network rounds them."""
    height, width = input_shape
    return height * (cols - 1) < width * (rows + 1) and width * (rows - 1) < height * (cols + 1)


def divides_evenly(rows: int, cols: int, input_shape: Shape) -> bool:
    height, width = input_shape
    return rows > 0 and height % rows == 0 and width == cols * (height // rows)


def cells_at(input_shape: Shape, stride: int) -> int:
    return -(-input_shape[0] // stride) * -(-input_shape[1] // stride)


def input_giving(boxes: int, anchors: int, near: Shape) -> Shape | None:
    """A likely input size for a flat output of so many boxes, if there is one.

    Strides of 8 to 32 give 21 cells for each square of 32 pixels, and 8 to 64 give 85 for each of
    64. Sizes in the proportions of `near` are preferred, and then those that share a side with it.
    """
    sizes = []
    for cells, unit in (21, 32), (85, 64):
        squares, spare = divmod(boxes, cells * anchors)
        for short in range(160 // unit, 0 if spare else math.isqrt(squares) + 1):
            if squares % short == 0 and squares // short <= 4 * short:
                sizes.append((short * unit, squares // short * unit))
    sizes += [size[::-1] for size in sizes]

    def rank(size: Shape) -> tuple[bool, bool, float]:
        alike = size[0] * near[1] == size[1] * near[0]
        return not alike, max(size) != max(near), max(size) / min(size)

    best = min(sizes, key=rank, default=None)
    # Any count has some factors, so a size that has nothing in common with `near` must be usual.
    return best if best and rank(best) <= (True, True, 2) else None


def input_of_grids(grids: Sequence[Shape], coarsest_stride: int, near: Shape) -> Shape:
    """The likely input size for grids, finest first. A stride of 0 is unknown."""
    rows, cols = grids[-1]
    if not coarsest_stride:
        # A letterbox often keeps one side, and the stride with it.
        usual = [32] if len(grids) == 3 else [2**power for power in range(3, 8)]
        keeping = (each for each in usual if rows * each == near[0] or cols * each == near[1])
        coarsest_stride = next((each for each in keeping if (rows * each, cols * each) != near), 32)
    return rows * coarsest_stride, cols * coarsest_stride
