"""Runs mean_std.cl over arrays of any size, and adds up its tiles exactly."""

import ctypes
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ._device import Kernel
from ._tiling import TOTALS_BYTES, Block, Tiling, interleaved_channels

# A Mali's buffers come out of the board's own memory, so go well below what the driver allows.
_LARGEST_BUFFER = 64 << 20
_COPY_IN = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR


def _on_device(queue: Any, array: Any, block: Block, operand: str) -> tuple[Any, int]:
    """A buffer that holds a block of "x" or "mask", and the offset of its first turn there."""
    if array is None:
        return None, 0
    start = getattr(block, operand)
    if not isinstance(array, np.ndarray):
        return array.base_data, array.offset + start
    low, high = block.span(operand)
    memory = (ctypes.c_char * (high - low + array.itemsize)).from_address(array.ctypes.data + low)
    return cl.Buffer(queue.context, _COPY_IN, hostbuf=memory), start - low


class Totals:
    """Count, sum and sum of squares for each result, as high * 2**32 + low."""

    def __init__(self, queue: Any, x: Any, mask: Any, results: int) -> None:
        self._queue, self._x, self._mask = queue, x, mask
        self._limit = min(_LARGEST_BUFFER, queue.device.max_mem_alloc_size)
        self._high = np.zeros((results, 3), np.int64)
        self._low = np.zeros((results, 3), np.int64)

    def add(self, block: Block) -> None:
        """Add a block's elements, in as many launches as the device's buffers need."""
        for operand, array in (("x", self._x), ("mask", self._mask)):
            low, high = block.span(operand)
            if isinstance(array, np.ndarray) and high - low + array.itemsize > self._limit:
                return self._add_halves(block, operand)
        itemsize = self._x.dtype.itemsize
        channels = interleaved_channels(block, itemsize)
        kernel = Kernel(self._queue, itemsize, channels.size)
        tiling = Tiling(block, channels, kernel.group_size)
        if tiling.tiles * channels.size * TOTALS_BYTES > self._limit:
            return self._add_halves(block, None)

        tiles = np.empty((tiling.planes, tiling.tiles // tiling.planes, channels.size, 3), np.int64)
        self._launch(kernel, block, tiling, tiles)
        results = tiling.results()
        self._high[results] += (tiles >> 32).sum(axis=1).reshape(-1, 3)
        self._low[results] += (tiles & 0xFFFFFFFF).sum(axis=1).reshape(-1, 3)
        return None

    def _add_halves(self, block: Block, operand: str | None) -> None:
        for half in block.halves(operand):
            self.add(half)

    def _launch(
        self, kernel: Kernel, block: Block, tiling: Tiling, tiles: NDArray[np.int64]
    ) -> None:
        queue, dtype = self._queue, self._x.dtype
        x, x_start = _on_device(queue, self._x, block, "x")
        mask, mask_start = _on_device(queue, self._mask, block, "mask")
        fields = tiling.layout(x_start, mask_start, dtype)
        layout = cl.Buffer(queue.context, _COPY_IN, hostbuf=fields)
        out = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, tiles.nbytes)
        pending = [*getattr(self._x, "events", ()), *getattr(self._mask, "events", ())]
        done = kernel.run(tiling.tiles, x, mask, layout, out=out, wait_for=pending)
        cl.enqueue_copy(queue, tiles, out, wait_for=[done])

    def partials(self) -> NDArray[np.float64]:
        """The totals in the `exact` form of pynorm.h's pn_partial."""
        high = (self._high + (self._low >> 32)) * 2.0**32
        low = (self._low & 0xFFFFFFFF).astype(np.float64)
        rounded = high + low
        rest = low - (rounded - high)  # exact, since high is 0 or the larger
        return np.stack([rounded[:, 0], rounded[:, 1], rest[:, 1], rounded[:, 2], rest[:, 2]], 1)
