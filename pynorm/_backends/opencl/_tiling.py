"""How a reduction's loops map onto the planes, rows, pixels and tiles of mean_std.cl."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_STRIP = 8
_MAX_CHANNELS = 4
# Enough to pay for the group's tree, and far below what would overflow an item's 32-bit sums.
_STRIPS_PER_ITEM = 32
TOTALS_BYTES = 24  # count, sum and squares, for each tile and channel


class Loop(NamedTuple):
    """A loop's length, and its step in bytes of x, bytes of the mask, and results."""

    size: int
    x: int = 0
    mask: int = 0
    result: int = 0  # 0 marks a reduced loop


class Block(NamedTuple):
    """Loops from the innermost out, and where their first turn lies in each operand."""

    loops: tuple[Loop, ...]
    x: int = 0
    mask: int = 0
    result: int = 0

    def span(self, operand: str) -> tuple[int, int]:
        """The offsets of the lowest and the highest element reached in "x" or "mask"."""
        reaches = [(loop.size - 1) * getattr(loop, operand) for loop in self.loops]
        start: int = getattr(self, operand)
        return start + sum(r for r in reaches if r < 0), start + sum(r for r in reaches if r > 0)

    def _part(self, index: int, first: int, size: int, direction: int = 1) -> "Block":
        _, *steps = self.loops[index]
        loop = Loop(size, *(direction * step for step in steps))
        starts = (start + first * step for start, step in zip(self[1:], steps, strict=True))
        return Block((*self.loops[:index], loop, *self.loops[index + 1 :]), *starts)

    def forwards(self) -> "Block":
        """The same elements, with every loop running up through x."""
        block = self
        for index, loop in enumerate(self.loops):
            if loop.x < 0:
                block = block._part(index, loop.size - 1, loop.size, -1)
        return block

    def halves(self, operand: str | None) -> Iterator["Block"]:
        """Cut the loop that reaches furthest in an operand, or else the longest."""
        reaches = [
            (loop.size - 1) * (abs(getattr(loop, operand)) if operand else 1) for loop in self.loops
        ]
        index = reaches.index(max(reaches))
        size = self.loops[index].size
        yield self._part(index, 0, size // 2)
        yield self._part(index, size // 2, size - size // 2)


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def interleaved_channels(block: Block, itemsize: int) -> Loop:
    """The innermost loop, if one work item can take all its results from each pixel."""
    for loop in block.loops[:1]:
        if loop.result and loop.size <= _MAX_CHANNELS and loop.x == itemsize and not loop.mask:
            return loop
    return Loop(1)


class Tiling:
    """A block cut into tiles, one for each work group of `group_size` items, a power of two."""

    def __init__(self, block: Block, channels: Loop, group_size: int) -> None:
        self._block, self._channels = block, channels
        loops = block.loops[1:] if channels.result else block.loops
        self._planes = [loop for loop in loops if loop.result]
        self._pixels, *self._rows = [loop for loop in loops if not loop.result] or [Loop(1)]
        self._height = math.prod(loop.size for loop in self._rows)

        strips = _ceil_div(self._pixels.size, _STRIP)
        self._items_across = min(group_size, 1 << (strips - 1).bit_length())
        items_down = group_size // self._items_across
        steps_across = min(_STRIPS_PER_ITEM, _ceil_div(strips, self._items_across))
        self._tile_width = self._items_across * steps_across * _STRIP
        self._tile_height = items_down * (_STRIPS_PER_ITEM // steps_across)
        self._tiles_across = _ceil_div(self._pixels.size, self._tile_width)
        self._tiles_down = _ceil_div(self._height, self._tile_height)

        self.planes = math.prod(loop.size for loop in self._planes)
        self.tiles = self.planes * self._tiles_across * self._tiles_down

    def layout(self, x_start: int, mask_start: int, dtype: np.dtype[Any]) -> NDArray[np.int64]:
        """The kernel's `layout` struct, followed by its row and plane loops."""
        sign_bit = 1 << (8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
        fields = [x_start, mask_start, sign_bit, 1 if dtype.kind == "b" else 0xFFFF]
        fields += [self._height, len(self._rows), len(self._planes)]
        fields += [self._items_across, self._tile_width, self._tile_height]
        fields += [self._tiles_across, self._tiles_down]
        for loop in (self._pixels, *self._rows, *self._planes):
            fields += loop[:3]
        return np.array(fields, np.int64)

    def results(self) -> NDArray[np.int64]:
        """The index of each plane's and channel's result, in the kernel's order."""
        indices = np.array(self._block.result)
        for loop in (*reversed(self._planes), self._channels):
            indices = np.add.outer(indices, np.arange(loop.size) * loop.result)
        return indices.ravel()
