"""What each kind of reduction keeps of a block, and how those parts merge.

Parts arrive in lists, nested once for each reduced axis. They are tallies, or arrays in plain
containers, so that Dask knows their size. None is ever changed, since Dask may use it again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import ARGMAX, MAX, MEAN, MIN, SUM, Chunk, Reduction, Tally
from .arguments import eager_backend


def leaves(nested: Any) -> list[Any]:
    if not isinstance(nested, list):
        return [nested]
    return [leaf for each in nested for leaf in leaves(each)]


def _with_mask(part: Any) -> Any:
    return part if isinstance(part, tuple) else (part, None)


@dataclass(frozen=True)
class Steps(ABC):
    reduction: Reduction
    axes: tuple[int, ...]
    x_dtype: np.dtype[Any]
    dtype: np.dtype[Any]  # of the result
    backend: str | None

    def is_thin(self, depth: float) -> bool:
        """Whether a block with this many elements for each result can serve as its own part."""
        return False

    @abstractmethod
    def start(self, x: Any, where: Any = None) -> Any:
        """The part that one block gives."""

    @abstractmethod
    def merge(self, parts: Any) -> Any: ...

    @abstractmethod
    def finish(self, parts: Any) -> Any:
        """A block of the result, or a tuple of them."""

    def depth(self, x: Any) -> int:
        """How many of a block's elements go into each result."""
        return math.prod(x.shape[axis] for axis in self.axes)

    def run_on_block(self, op: int, axis: Any, x: Any, where: Any, dtype: Any = None) -> Any:
        """Keeps the axes. A result with nothing selected is arbitrary, or -1 as an index."""
        reduction = Reduction(op, axis, True, self.reduction.skipna, dtype, None, 0)
        return reduction.run_on_block(eager_backend(x, self.backend), x, where)


class Sums(Steps):
    """Sums and moments. A part is a tally, or something smaller that can be added to one.

    That is a thin block with its mask, or float32 sums with the number of their terms.
    """

    def is_thin(self, depth: float) -> bool:
        tally_bytes = 8 if self.reduction.op in (SUM, MEAN) else 26
        return depth * self.x_dtype.itemsize <= tally_bytes

    def start(self, x: Any, where: Any = None) -> Any:
        if self.is_thin(self.depth(x)):
            return x, where
        leaves_out = where is not None or self.reduction.skipna
        needs_only_sums = self.reduction.op == SUM or (self.reduction.op == MEAN and not leaves_out)
        # One more rounding to float32 is within its error bound, and halves what workers send.
        if needs_only_sums and self.x_dtype.char in "ef" and self.dtype.itemsize <= 4:
            sums = self.run_on_block(SUM, self.axes, x, where, np.float32)
            if np.isfinite(sums).all():
                return {"sums": sums, "terms": self.depth(x)}
        return self.merge((x, where))

    def merge(self, parts: Any) -> Tally:
        tally = None
        for part in leaves(parts):
            if isinstance(part, Tally):
                tally = (tally or Tally.like(part)).merge(part)
                continue
            x, where = (part["sums"], None) if isinstance(part, dict) else _with_mask(part)
            chunk = Chunk(self.reduction, eager_backend(x, self.backend), x, where)
            tally = (tally or Tally.like(chunk)).add(chunk)
            if isinstance(part, dict):
                tally.count_more(part["terms"] - 1)
        assert tally is not None
        return tally

    def finish(self, parts: Any) -> Any:
        results = self.merge(parts).finish(self.reduction, self.x_dtype)
        return results if len(results) > 1 else results[0]


class Extremes(Steps):
    """A part is a few candidates for each result, and a mask of those that count, or None.

    They lie along the first reduced axis.
    """

    def is_thin(self, depth: float) -> bool:
        return depth == 1

    def start(self, x: Any, where: Any = None) -> Any:
        if self.is_thin(self.depth(x)):
            return x, where
        found = self.run_on_block(self.reduction.op, self.axes, x, where)
        if isinstance(found, tuple):
            found = np.concatenate(found, self.axes[0])
        if not x.size:
            return found, np.False_
        if where is None:
            return found, None
        where = where.reshape((1,) * (x.ndim - where.ndim) + where.shape)
        return found, self.run_on_block(MAX, self.axes, where, None)

    def join(self, parts: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """All candidates in one array. Many are first thinned out, to bound the copy's size."""
        parts, axis = [_with_mask(part) for part in leaves(parts)], self.axes[0]
        while len(parts) > 4:
            parts[:4] = [self.merge(parts[:4])]
        candidates = np.concatenate([values for values, _ in parts], axis)
        if all(mask is None for _, mask in parts):
            return candidates, None
        masks = [np.broadcast_to(True if m is None else m, values.shape) for values, m in parts]
        return candidates, np.concatenate(masks, axis)

    def merge(self, parts: Any) -> Any:
        return self.start(*self.join(parts))

    def finish(self, parts: Any) -> Any:
        candidates, mask = self.join(parts)
        return self.reduction.run(eager_backend(candidates, self.backend), candidates, mask, None)


class Indices(Steps):
    """A part is the extremes of a box of x, their indices within it, and its size along `axes`."""

    def start(self, x: Any, where: Any = None) -> Any:
        axis = self.axes[0] if len(self.axes) == 1 else None
        indices = self.run_on_block(self.reduction.op, axis, x, where)
        return self.extremes(x, axis, where), indices, tuple(x.shape[i] for i in self.axes)

    def extremes(self, x: Any, axis: int | None, where: Any) -> Any:
        return self.run_on_block(MAX if self.reduction.op == ARGMAX else MIN, axis, x, where)

    def merge(self, parts: Any) -> Any:
        placed = list(_placed(parts))
        size = tuple(int(n) for n in np.max([np.add(at, part[2]) for at, part in placed], 0))
        values = np.stack([part[0] for _, part in placed])
        indices = np.stack([_moved(part[1], part[2], at, size) for at, part in placed])
        if len(size) > 1:  # the boxes interleave in C order, and the first of equals must win
            order = np.argsort(indices.ravel())
            values, indices = values[order], indices[order]
        best = self.run_on_block(self.reduction.op, 0, values, indices >= 0)
        found = np.take_along_axis(indices, best, 0)
        return self.extremes(values, 0, indices >= 0)[0], found[0], size

    def finish(self, parts: Any) -> Any:
        _, indices, _ = self.merge(parts)
        if (indices < 0).any():
            raise self.reduction.nothing_selected()
        return indices if self.reduction.keepdims else indices.squeeze(self.axes)


def _placed(nested: Any, corner: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each part of `Indices`, with the corner of its box."""
    if not isinstance(nested, list):
        yield corner, nested
        return
    start = 0
    for each in nested:
        yield from _placed(each, (*corner, start))
        start += leaves(each)[0][2][len(corner)]


def _moved(
    indices: NDArray[Any], box: tuple[int, ...], corner: tuple[int, ...], size: tuple[int, ...]
) -> NDArray[Any]:
    """From indices in a box to those in a larger one, of `size`, that has it at `corner`."""
    if len(size) == 1:
        return np.where(indices < 0, -1, indices + corner[0])
    if indices.item() < 0:
        return indices
    place = np.add(np.unravel_index(indices.item(), box), corner)
    return np.full_like(indices, np.ravel_multi_index(tuple(place), size))
