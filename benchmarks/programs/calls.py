"""Small calls, each on a shape that the last 1,499 did not have."""

import itertools
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import pynorm
from benchmarks.programs.harness import Program, Stopwatch, Variant, need

SHAPES = [(n, 2 * c, w) for n in range(1, 6) for c in range(1, 11) for w in range(2, 32)]


class Arguments(NamedTuple):
    x: Any
    where: Any
    row_weight: Any
    channel_weight: Any


Call = Callable[[Arguments], Any]


def arguments(kind: str) -> list[Arguments]:
    rng, made = np.random.default_rng(0), []
    for index in rng.permutation(len(SHAPES)):
        x = rng.standard_normal(SHAPES[index], np.float32)
        arrays = x, x > -2.5, *(rng.random(size, np.float32) for size in (x.shape[2], x.shape[1]))
        if kind == "unpickled":  # these get dtype objects of their own
            arrays = pickle.loads(pickle.dumps(arrays))
        if kind == "tensor":
            arrays = map(need("torch").tensor, arrays)
        made.append(Arguments(*arrays))
    return made


def numpy_layer_norm(a: Arguments) -> tuple[Any, Any, Any]:
    mean = a.x.mean(-1, keepdims=True)
    centred = a.x - mean
    rstd = 1 / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    return centred * rstd * a.row_weight, mean, rstd


def calls(torch: Any) -> dict[str, tuple[Call, Call | None, Call]]:
    """pynorm's, NumPy's and torch's form of each."""
    functional = torch.nn.functional
    return {
        "sum": (lambda a: pynorm.sum(a.x), lambda a: a.x.sum(), lambda a: a.x.sum()),
        "max, axis 0": (lambda a: pynorm.max(a.x, 0), lambda a: a.x.max(0), lambda a: a.x.amax(0)),
        "mean, axes (0, 2)": (
            lambda a: pynorm.mean(a.x, (0, 2)),
            lambda a: a.x.mean((0, 2)),
            lambda a: a.x.mean((0, 2)),
        ),
        "sum with where": (
            lambda a: pynorm.sum(a.x, 2, where=a.where),
            lambda a: a.x.sum(2, where=a.where),
            lambda a: (a.x * a.where).sum(2),
        ),
        "mean_std, axis 2": (
            lambda a: pynorm.mean_std(a.x, 2),
            lambda a: (a.x.mean(2), a.x.std(2)),
            lambda a: torch.std_mean(a.x, 2, correction=0)[::-1],
        ),
        "layer_norm": (
            lambda a: pynorm.layer_norm(a.x, a.row_weight),
            lambda a: numpy_layer_norm(a)[0],
            lambda a: functional.layer_norm(a.x, a.row_weight.shape, a.row_weight),
        ),
        "layer_norm with return_stats": (
            lambda a: pynorm.layer_norm(a.x, a.row_weight, return_stats=True),
            numpy_layer_norm,
            lambda a: torch.native_layer_norm(a.x, a.row_weight.shape, a.row_weight, None, 1e-5),
        ),
        "group_norm": (
            lambda a: pynorm.group_norm(a.x, 2, a.channel_weight),
            None,
            lambda a: torch.group_norm(a.x, 2, a.channel_weight),
        ),
    }


def flat(result: Any) -> np.ndarray:
    parts = result if isinstance(result, tuple) else (result,)
    return np.concatenate([np.asarray(part, np.float64).ravel() for part in parts])


def variant(name: str, parts: dict[str, Call | None], inputs: list[Any]) -> Variant:
    def run_once(watch: Stopwatch) -> None:
        for part, call in parts.items():
            if call:
                with watch(part):
                    for each in inputs:
                        call(each)
                watch.samples[part][-1] /= len(inputs)

    return Variant(name, run_once)


def new_shapes(kind: str) -> Program:
    """Each peer gets its own kind of array. NumPy is no peer where the caller has tensors."""
    forms = calls(need("torch"))
    ours, numpys, torchs = ({part: each[i] for part, each in forms.items()} for i in range(3))
    inputs, tensors = arguments(kind), arguments("tensor")
    for part, index in itertools.product(forms, range(0, len(inputs), 100)):
        got, wanted = flat(ours[part](inputs[index])), flat(torchs[part](tensors[index]))
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-3, err_msg=part)
    variants = [variant("pynorm", ours, inputs), variant("torch", torchs, tensors)]
    if kind != "tensor":
        variants.append(variant("NumPy", numpys, inputs))
    return Program(variants, 1.0)


def new_medians(length: int) -> Program:
    """A processor learns the branches of a search that is repeated on the same few values."""
    rows = list(np.random.default_rng(0).random((len(SHAPES), length), np.float32))
    medians = {"pynorm": pynorm.median, "bottleneck": need("bottleneck").median}
    np.testing.assert_allclose(*([*map(median, rows)] for median in medians.values()), 1e-6)
    return Program([variant(name, {"median": call}, rows) for name, call in medians.items()], 0.5)


PROGRAMS = {
    f"1,500 small shapes in turn, {name}": partial(new_shapes, kind)
    for kind, name in {
        "array": "arrays",
        "unpickled": "unpickled arrays",
        "tensor": "tensors",
    }.items()
}
PROGRAMS |= {f"1,500 rows of {n:,} values in turn": partial(new_medians, n) for n in (100, 1000)}
