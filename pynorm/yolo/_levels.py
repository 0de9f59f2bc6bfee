"""Matches a decoder's scales with the heads of a call. Plans are cached, as frames look alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _dtypes, _native
from .._dtypes import DType
from . import _arguments, _layouts
from ._layouts import Grid, Shape

if TYPE_CHECKING:
    from ._decoder import Decoder

BIN_FIELDS = 64
# pn_box_coding
_CODINGS = {"v2": 0, "v3": 0, "v5": 1, "v8": 2, "flat": 3}

_NUMBERS = (float, int, np.number)
_MOST_PLANS = 64
_plans: dict[object, _native.DetectPlan] = {}


class Fields(NamedTuple):
    """pn_fields, with a head's number and an offset in bytes for its address."""

    head: int
    offset: int
    dtype: int
    strides: Shape
    scale: float
    zero_point: float


class Level(NamedTuple):
    """pn_level."""

    boxes: Fields
    scores: Fields
    rows: int
    cols: int
    anchors: int
    anchor_sizes: NDArray[np.float64] | None
    scale_xy: float


class _Head(NamedTuple):
    number: int
    shape: Shape
    strides: Shape
    dtype: int
    quantization: tuple[float, float]

    def __str__(self) -> str:
        return f"heads[{self.number}] has shape {self.shape}"

    def fields(self, grid: Grid, first: int) -> Fields:
        offset = first * grid.strides[4]
        return Fields(self.number, offset, self.dtype, grid.strides, *self.quantization)


def plan(decoder: Decoder, arrays: list[NDArray[Any]], quantization: Any) -> _native.DetectPlan:
    """Also replaces those `arrays` whose dtype the kernels lack."""
    try:
        if (
            quantization is not None
            and len(quantization) == 2
            and isinstance(quantization[0], _NUMBERS)
        ):
            quantization = [quantization]  # the bare pair of a single head
        key = decoder, _native.frame_key(arrays, quantization)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise TypeError(
            f"quantization must be one (scale, zero_point) per head, not {quantization!r}"
        ) from None
    if known := _plans.get(key):
        return known
    if any(_dtypes.storage(array.dtype, "heads") != array.dtype for array in arrays):
        arrays[:] = [np.asarray(array, _dtypes.storage(array.dtype)) for array in arrays]
        return plan(decoder, arrays, quantization)
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    _plans[key] = made = _make_plan(decoder, arrays, quantization)
    return made


def _make_plan(
    decoder: Decoder, arrays: list[NDArray[Any]], quantization: Any
) -> _native.DetectPlan:
    if not arrays:
        raise ValueError("heads is empty; one array per output of the network is needed")
    pairs = [None] * len(arrays) if quantization is None else quantization
    if len(pairs) != len(arrays):
        raise ValueError(
            f"quantization has {len(pairs)} entries; one (scale, zero_point) for each of "
            f"the {len(arrays)} heads is needed"
        )
    heads = [
        _Head(i, x.shape, x.strides, _dtypes.code(x.dtype), _scaling(i, x.dtype, pairs[i]))
        for i, x in enumerate(arrays)
    ]
    flat = decoder.layout == "flat"
    find = _flat_level if flat else _binned_levels if decoder.kind == "v8" else _anchored_levels
    levels = find(decoder, heads)
    if len({head.shape[0] for head in heads}) > 1:
        raise ValueError(f"heads have shapes {_shapes(heads)}; their batch sizes must be equal")
    for level in [] if flat else levels:
        _check_proportions(level, decoder.input_shape)
    return _native.DetectPlan(
        levels,
        heads[0].shape[0],
        decoder.num_classes,
        decoder.input_shape,
        _CODINGS["flat" if flat else decoder.kind],
        objectness=decoder.kind != "v8",
        softmax=decoder.kind == "v2",
        activated=decoder.activated,
    )


def _shapes(heads: list[_Head]) -> str:
    return ", ".join(str(head.shape) for head in heads)


def _scaling(number: int, dtype: DType, pair: Any) -> tuple[float, float]:
    given = None if pair is None else tuple(map(float, pair))
    name = f"heads[{number}] has dtype {_dtypes.name(dtype)}"
    if _dtypes.is_float(dtype):
        # TensorFlow Lite reports (0, 0) for a tensor that is not quantised.
        if given not in (None, (0, 0), (1, 0)):
            raise ValueError(f"{name}, so its quantization must be None, not {given}")
        return 1, 0
    if dtype.itemsize > 2 or dtype.kind == "b":
        raise TypeError(f"{name}; a float, or a quantised 8- or 16-bit integer, is needed")
    if given is None:
        raise ValueError(f"{name}, so it needs quantization: one (scale, zero_point) per head")
    scale, zero_point = given
    limits = np.iinfo(dtype)
    if not 1e-30 <= _arguments.positive(scale, f"the scale in quantization[{number}]") <= 1e30:
        raise ValueError(f"quantization[{number}] has scale {scale}; 1e-30 to 1e30 is needed")
    if not limits.min <= zero_point <= limits.max:
        raise ValueError(
            f"{name}, so the zero_point in quantization[{number}] must be from {limits.min} to "
            f"{limits.max}, not {zero_point}"
        )
    return scale, zero_point


def _check_proportions(level: Level, input_shape: Shape) -> None:
    rows, cols = level.rows, level.cols
    if not _layouts.has_square_cells(rows, cols, input_shape) and _layouts.divides_evenly(
        cols, rows, input_shape
    ):
        raise ValueError(
            f"heads have a grid of {rows} rows and {cols} columns, but input_shape is "
            f"{input_shape}; it is (height, width), so {input_shape[::-1]} would fit"
        )


def _flat_hint(decoder: Decoder, head: _Head) -> str:
    fits = decoder.kind in ("v5", "v8") and len(head.shape) == 3
    return "; layout='flat' may fit" if fits else ""


def _flat_level(decoder: Decoder, heads: list[_Head]) -> list[Level]:
    v8 = decoder.kind == "v8"
    fields = decoder.num_classes + (4 if v8 else 5)
    box_axis, field_axis = (2, 1) if v8 else (1, 2)
    needed = f"(N, {fields}, boxes)" if v8 else f"(N, boxes, {fields})"
    needs = f"{decoder.kind} with {decoder.num_classes} classes and layout='flat' needs"
    if len(heads) != 1:
        raise ValueError(f"heads have shapes {_shapes(heads)}; {needs} one, of shape {needed}")
    (head,) = heads
    shape, strides = head.shape, head.strides
    if len(shape) != 3 or shape[field_axis] != fields:
        hint = ""
        if len(shape) == 3 and shape[box_axis] == fields:
            hint = "; its .transpose(0, 2, 1) would fit, and needs no copy"
        elif len(shape) == 3 and shape[box_axis] == fields + (1 if v8 else -1):
            hint = f"; kind={'v5' if v8 else 'v8'!r} would fit"
        elif len(shape) == 2 and shape[field_axis - 1] == fields:
            hint = "; add the batch axis with [None]"
        elif len(shape) > 3:
            hint = "; a grid needs layout='nchw', 'nhwc' or 'nahwc'"
        raise ValueError(f"{head}; {needs} {needed}{hint}")
    grid = Grid(
        (shape[0], 1, shape[box_axis], 1, fields),
        (strides[0], 0, strides[box_axis], 0, strides[field_axis]),
    )
    return [Level(head.fields(grid, 0), head.fields(grid, 4), 1, shape[box_axis], 1, None, 1)]


def _finest_first(grid: Shape) -> tuple[int, int]:
    return -grid[0] * grid[1], grid[0]


def _anchored_levels(decoder: Decoder, heads: list[_Head]) -> list[Level]:
    assert decoder.anchors is not None
    assert decoder.scale_xy is not None
    layout, fields = decoder.layout, 5 + decoder.num_classes
    needs = f"{decoder.num_classes} classes, layout={layout!r} needs"
    scales = sorted(
        zip(decoder.anchors, decoder.scale_xy, strict=True),
        key=lambda scale: sum(w * h for w, h in scale[0]) / len(scale[0]),
    )
    counts = [len(pairs) for pairs, _ in scales]
    if len(heads) != len(scales):
        expected = "; ".join(_layouts.expected_shape(layout, count, fields) for count in counts)
        raise ValueError(
            f"heads have shapes {_shapes(heads)}; with {len(scales)} sets of anchors and {needs} "
            f"{len(scales)} heads: {expected}{_flat_hint(decoder, heads[0])}"
        )

    def sides(head: _Head) -> Shape:
        return (*head.shape[1 if layout == "nhwc" else 2 :], 0, 0)[:2]

    levels: list[Level] = []
    heads = sorted(heads, key=lambda head: _finest_first(sides(head)))
    for head, (pairs, scale_xy) in zip(heads, scales, strict=True):
        grid = _layouts.find_grid(head.shape, head.strides, layout, len(pairs))
        if grid is None or grid.shape[4] != fields:
            hints = [_layouts.suggest(head.shape, count, [fields]) for count in counts]
            hint = next((hint for hint in hints if hint and repr(layout) not in hint), "")
            if not hint and grid and grid.shape[4] > 5:
                hint = f"; num_classes={grid.shape[4] - 5} would fit"
            raise ValueError(
                f"{head}; with {len(pairs)} anchors and {needs} "
                f"{_layouts.expected_shape(layout, len(pairs), fields)}"
                f"{hint or _flat_hint(decoder, head)}"
            )
        _, rows, cols, _, _ = grid.shape
        if levels and (levels[-1].rows, levels[-1].cols) == (rows, cols):
            raise ValueError(
                f"heads have shapes {_shapes(heads)}; each set of anchors needs a grid of its own"
            )
        height, width = (rows or 1, cols or 1) if decoder.kind == "v2" else decoder.input_shape
        sizes = np.array([(w / width, h / height) for w, h in pairs])
        boxes, scores = head.fields(grid, 0), head.fields(grid, 4)
        levels.append(Level(boxes, scores, rows, cols, len(pairs), sizes, scale_xy))
    return levels


def _binned_levels(decoder: Decoder, heads: list[_Head]) -> list[Level]:
    layout, classes = decoder.layout, decoder.num_classes
    widths = [BIN_FIELDS + classes, BIN_FIELDS, classes]
    whole, *halves = (_layouts.expected_shape(layout, 1, width) for width in widths)
    needs = (
        f"v8 with {classes} classes and layout={layout!r} needs, for each scale, {whole} "
        f"or both {' and '.join(halves)}"
    )

    def hint() -> str:
        other = "nchw" if layout == "nhwc" else "nhwc"
        fits = all(other in _layouts.fitting_grids(head.shape, 1, widths) for head in heads)
        return f"; layout={other!r} would fit" if fits else _flat_hint(decoder, heads[0])

    by_grid: dict[Shape, list[tuple[_Head, Grid]]] = {}
    for head in heads:
        grid = _layouts.find_grid(head.shape, head.strides, layout, 1)
        if grid is None or grid.shape[4] not in widths:
            raise ValueError(f"{head}; {needs}{hint()}")
        by_grid.setdefault(grid.shape[1:3], []).append((head, grid))

    levels = []
    for rows, cols in sorted(by_grid, key=_finest_first):
        # The sort is stable: with 64 classes, the boxes are whichever came first.
        parts = sorted(by_grid[rows, cols], key=lambda part: part[1].shape[4] != BIN_FIELDS)
        if [grid.shape[4] for _, grid in parts] not in (widths[:1], widths[1:]):
            found = _shapes([head for head, _ in parts])
            raise ValueError(f"the {rows} x {cols} grid has heads {found}; {needs}{hint()}")
        (box_head, box_grid), (score_head, score_grid) = parts[0], parts[-1]
        scores = score_head.fields(score_grid, BIN_FIELDS if len(parts) == 1 else 0)
        levels.append(Level(box_head.fields(box_grid, 0), scores, rows, cols, 1, None, 1))
    return levels
