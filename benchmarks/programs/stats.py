"""Statistics in programs: down a stack in Dask, a frame at a time, and on data as it lies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pynorm
from benchmarks.programs.harness import Program, Stopwatch, Variant, need

Parts = dict[str, Callable[[], Any]]
STACK = (48, 1000, 1000)
CHUNKS = {"1 frame": (1, -1, -1), "8×500×500": (8, 500, 500), "the whole axis": (-1, 250, 250)}


def random(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return (100 + rng.random(shape, np.float32)).astype(dtype, copy=False)
    return rng.integers(0, np.iinfo(dtype).max, shape, dtype)


def variant(name: str, parts: Parts) -> Variant:
    def run_once(watch: Stopwatch) -> None:
        for part, call in parts.items():
            with watch(part):
                call()

    return Variant(name, run_once)


def in_dask(chunks: tuple[int, ...]) -> Program:
    need("dask")
    import dask.array as da

    x = da.from_array(random(STACK), chunks, name=False).map_blocks(np.copy).persist()
    names = ("sum", "mean", "min", "max")
    ours: Parts = {n: lambda n=n: getattr(pynorm, n)(x, 0).compute() for n in names}
    theirs: Parts = {n: lambda n=n: getattr(x, n)(0).compute() for n in names}
    ours["mean_std"] = lambda: da.compute(*pynorm.mean_std(x, 0))
    theirs["mean_std"] = lambda: da.compute(x.mean(0), x.std(0))
    for part, call in ours.items():
        np.testing.assert_allclose(call(), theirs[part](), 1e-3)
    return Program([variant("pynorm", ours), variant("Dask", theirs)], seconds=1.5)


class Welford:
    """The textbook update in float64, with no temporary arrays."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self.mean, self.squares, self.before, self.after = np.zeros((4, *shape))

    def update(self, frame: np.ndarray) -> None:
        self.count += 1
        np.subtract(frame, self.mean, out=self.before)
        self.mean += np.multiply(self.before, 1 / self.count, out=self.after)
        np.subtract(frame, self.mean, out=self.after)
        self.squares += np.multiply(self.before, self.after, out=self.after)


def frame_at_a_time(dtype: str) -> Program:
    frames = random((8, 1000, 1000), dtype)
    moments, welford = pynorm.Moments(0), Welford(frames.shape[1:])

    def feed(update: Callable[[np.ndarray], object], watch: Stopwatch) -> None:
        for frame in frames:
            with watch("update"):
                update(frame)

    variants = [
        Variant("pynorm", partial(feed, lambda frame: moments.update(frame[None]))),
        Variant("Welford in NumPy", partial(feed, welford.update)),
    ]
    for each in variants:
        each.run_once(Stopwatch())
    np.testing.assert_allclose(moments.var(), welford.squares / welford.count, 1e-10)
    return Program(variants, seconds=0.6)


def against_easier(name: str, pairs: dict[str, tuple[Callable[[], Any], ...]]) -> Program:
    """Each pair is a call, the easier call that it is held against, and what it should give."""
    for call, _, expected in pairs.values():
        np.testing.assert_allclose(call(), expected(), 1e-4)
    ours, easier = ({part: calls[i] for part, calls in pairs.items()} for i in (0, 1))
    return Program([variant("pynorm", ours), variant(name, easier)], seconds=0.8)


def as_numpy(name: str, x: np.ndarray, axis: Any) -> Any:
    if name == "mean_std":
        return x.mean(axis, np.float64), x.std(axis, np.float64)
    if name == "min_max":
        return x.min(axis), x.max(axis)
    return x.sum(axis, np.float64) if name == "sum" else getattr(x, name)(axis)


def pair(
    name: str, x: np.ndarray, easier: np.ndarray, axis: Any = None, easier_name: str = ""
) -> Any:
    return (
        partial(getattr(pynorm, name), x, axis),
        partial(getattr(pynorm, easier_name or name), easier, axis),
        partial(as_numpy, name, x, axis),
    )


def big_endian() -> Program:
    pairs = {}
    for dtype, shape, axis in (("float32", (4096, 4096), None), ("int16", (32, 1024, 1024), 0)):
        x = random(shape, dtype)
        swapped = x.astype(x.dtype.newbyteorder(">"))
        for name in ("max", "sum", "mean_std"):
            pairs[f"{name} {dtype} axis {axis}"] = pair(name, swapped, x, axis)
    return against_easier("pynorm, native order", pairs)


def flipped() -> Program:
    frame, stack = random((1080, 1920, 3), "uint8"), random((16, 540, 960, 3), "uint8")
    x = random((2048, 2048))
    pairs = {
        "max frame[..., ::-1]": pair("max", frame[..., ::-1], frame),
        "max frame[:, ::-1] per channel": pair("max", frame[:, ::-1], frame, (0, 1)),
        "max stack[..., ::-1] axis 0": pair("max", stack[..., ::-1], stack, 0),
        "sum x[:, ::-1]": pair("sum", x[:, ::-1], x),
        "sum x[:, ::-1] axis 0": pair("sum", x[:, ::-1], x, 0),
    }
    return against_easier("pynorm, unflipped", pairs)


def other_kinds() -> Program:
    stack, out = random((4, 2048, 2048)), np.empty((2048, 2048), np.float32)
    steady = random((200, 256, 512))
    drifting = steady + np.linspace(0, 50, len(steady), dtype=np.float32)[:, None, None]
    bytes_ = random((2048, 2048), "uint8")
    with_out = (partial(pynorm.sum, stack, 0, out=out), *pair("sum", stack, stack, 0)[1:])
    pairs = {
        "sum with out=, against none": with_out,
        "mean_std of drifting frames, against steady": pair("mean_std", drifting, steady, 0),
        "sum of bools, against bytes": pair("sum", bytes_ > 100, bytes_.copy()),
    }
    return against_easier("pynorm, the easier case", pairs)


def beside_max() -> Program:
    cases = [
        ("float32 4096²", random((4096, 4096)), None),
        ("float32 25×1000×2048 axis 0", random((25, 1000, 2048)), 0),
        ("uint16 32×1024² axis 0", random((32, 1024, 1024), "uint16"), 0),
        ("uint8 1080p", random((1080, 1920, 3), "uint8"), None),
        ("float32 8400×80 axis 1", random((8400, 80)), 1),
    ]
    pairs = {
        f"{name} {label}": pair(name, x, x, axis, "max")
        for name in ("argmax", "min_max")
        for label, x, axis in cases
    }
    return against_easier("pynorm's max", pairs)


PROGRAMS = {
    **{f"Dask, 48×1000² in chunks of {name}": partial(in_dask, c) for name, c in CHUNKS.items()},
    **{f"Moments of 1000² {d} frames": partial(frame_at_a_time, d) for d in ("float32", "uint16")},
    "Big-endian data": big_endian,
    "Flipped axes": flipped,
    "out=, drift and bools": other_kinds,
    "argmax and min_max": beside_max,
}
