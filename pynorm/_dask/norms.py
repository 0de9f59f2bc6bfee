"""A norm maps over blocks, each of which must hold whole groups."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import _backends, _checks
from .._norm_call import dense_vectors, run_norm, vector_names
from .._planner import NormSettings, plan_norm
from .arguments import checked_shape


def map_norm(
    settings: NormSettings,
    x: Any,
    first: Any,
    second: Any,
    eps: float,
    return_stats: bool,
    out: Any,
    backend: str | None,
) -> Any:
    kind, axis, groups = settings[:3]
    shape = checked_shape(x, out, backend)
    plan = plan_norm(shape, (0,) * x.ndim, x.dtype, settings, None)
    arrays, pairs = _backends.NUMPY, zip((first, second), vector_names(settings), strict=True)
    first, second = (None if value is None else arrays.take(value, name) for value, name in pairs)
    vectors: list[Any] = dense_vectors(arrays, first, second, settings, plan)

    # Blocks that hold some of the channels take their share of the vectors and of the groups.
    channel, width = None, 1
    if kind in ("layer", "mvn"):
        normalised = _checks.axes(axis, x.ndim)
        vectors = [None if v is None else v.reshape(plan.param_shape).copy() for v in vectors]
    else:
        channel = None if axis is None else _checks.axes(axis, x.ndim)[0]
        normalised = tuple(i for i in range(1, x.ndim) if i != channel and kind == "group")
        vectors = [None if v is None else v.copy() for v in vectors]
    split = [i for i in normalised if len(x.chunks[i]) > 1]
    if channel is not None:
        width = max(shape[channel] // groups, 1) if groups else 1
        split += [channel] * any(math.isnan(size) or size % width for size in x.chunks[channel])
    if split:
        raise ValueError(
            f"x is split into chunks along axes {sorted(split)}, which cuts through the values "
            f"that are normalised together: pass x.rechunk({dict.fromkeys(sorted(split), -1)})"
        )

    call = partial(_run_block, settings, vectors, eps, return_stats, backend, channel, width)
    meta = np.empty((0,) * x.ndim, plan.dtype)
    blocks = x.map_blocks(call, meta=meta)
    if not return_stats:
        return blocks
    chunks = [(1,) if i in normalised else sizes for i, sizes in enumerate(x.chunks)]
    if channel is not None:
        chunks[channel] = tuple(size // width for size in chunks[channel])
    index = tuple(0 if i in normalised and kind == "group" else slice(None) for i in range(x.ndim))
    stats = (
        blocks.map_blocks(
            partial(_part, i, normalised if kind == "group" else ()),
            chunks=tuple(chunks),
            meta=meta.astype(plan.real),
        )
        for i in (1, 2)
    )
    return (blocks.map_blocks(partial(_part, 0, ()), meta=meta), *(each[index] for each in stats))


def _run_block(
    settings: NormSettings,
    vectors: list[Any],
    eps: float,
    return_stats: bool,
    backend: str | None,
    channel: int | None,
    width: int,
    block: Any,
    block_info: Any = None,
) -> Any:
    if channel is not None:
        start, stop = block_info[0]["array-location"][channel]
        vectors = [None if v is None else v[start:stop] for v in vectors]
        groups = (stop - start) // width or None if settings[2] else None
        settings = (*settings[:2], groups, *settings[3:])
    return run_norm(settings, block, vectors[0], vectors[1], eps, return_stats, None, backend)


def _part(index: int, new_axes: tuple[int, ...], results: Any) -> Any:
    return np.expand_dims(results[index], new_axes)
