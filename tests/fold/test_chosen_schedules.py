"""Each schedule of the fold and of the statistics is chosen by some input, and is right on it."""

import re
from pathlib import Path

import numpy as np
import pytest
import reference as ref

import pynorm
from pynorm import _native


def statistics(shape, axis, view=lambda x: x, mask=None, mean=0.0, std=1.0, threads=1):
    def run(rng):
        pynorm.set_num_threads(threads)
        x = view(ref.sample(rng, shape, "float32", mean, std))
        where = None if mask is None else mask(ref.sample(rng, x.shape, "bool"))
        ref.assert_sum(pynorm.sum(x, axis, where=where), x, axis, where=where)
        ref.assert_mean_std(pynorm.mean_std(x, axis, where=where), x, axis, where=where)

    return run


def joined_samples(rng):
    x, weight = ref.sample(rng, (40, 8, 5), "float32"), np.ones(8, np.float32)
    ref.assert_normalised(pynorm.group_norm(x, 4, weight), ref.group_norm(x, 4))


def pages(rng):
    x = np.resize(rng.integers(0, 1000, (101, 5)).astype(np.int32), (1_260_000, 5))
    np.testing.assert_array_equal(pynorm.sum(x, 0), x.sum(0))


def close_rows(rng):
    x = np.resize(rng.integers(0, 1000, (101, 310)).astype(np.int32), (21_000, 310))[:, :300]
    np.testing.assert_array_equal(pynorm.sum(x, 0), x.sum(0))


def pixels(rng):
    x = ref.sample(rng, (5, 100, 3), "uint8")
    ref.assert_mean_std(pynorm.mean_std(x, 1), x, 1)


def stopped_early(rng):
    assert pynorm.max(np.ones(1 << 20, bool))


def both_extremes(rng):
    x = ref.sample(rng, (5, 300), "float32")
    np.testing.assert_array_equal(pynorm.min_max(x, 1), [x.min(1), x.max(1)])


def checked_mask(rng):
    out = np.empty(2)
    pynorm.min([[1.0, 2.0], [3.0, 4.0]], 0, where=[[False], [True]], out=out)
    np.testing.assert_array_equal(out, [3, 4])


def repetitions(rng):
    x = np.broadcast_to(rng.integers(0, 9, (4, 1, 50)), (4, 7, 50))
    for axis in (None, 1):
        np.testing.assert_array_equal(pynorm.argmax(x, axis), x.argmax(axis))
        np.testing.assert_array_equal(pynorm.min_max(x, axis), [x.min(axis), x.max(axis)])


def moments(frames, scale=1.0):
    def run(rng):
        x = rng.normal(size=(2, frames, 40)) * scale
        found = pynorm.Moments(0).update(x[0]).update(x[1])
        ref.assert_mean_std((found.mean, found.std()), x, (0, 1))

    return run


def frames_of_sums(rng):
    x = ref.sample(rng, (3, 300), "float32")
    mean = _native.Reduction(_native.MEAN, 0, False, False, None, None, 0)
    first, rest = (
        _native.Chunk(mean, _native.cpu_backend(x), part, None) for part in (x[:1], x[1:])
    )
    (found,) = _native.Tally.like(first).add(first).add(rest).finish(mean, x.dtype)
    ref.assert_sum(found, x, 0, mean=True)


CASES = {
    "fold: along": statistics((5, 300), 1),
    "fold: across": statistics((50, 300), 0),
    "fold: spread bands": statistics((61, 300), 0),
    "fold: bare sums": statistics((700, 300), 0, threads=2),
    "fold: runs": statistics((50, 20, 4), (0, 2)),
    "fold: steps in each row": statistics((500, 5), 0),
    "fold: a page in each row": pages,
    "fold: reads ahead": close_rows,
    "fold: pixels": pixels,
    "fold: a loop in each row": statistics((40, 30, 5), (0, 1), lambda x: x[:, :20]),
    "fold: joined samples": joined_samples,
    "fold: staged x": statistics((5, 600), 1, lambda x: x[:, ::2]),
    "fold: staged mask": statistics((5, 300), 1, mask=np.asfortranarray),
    "fold: whole units": statistics((5, 300), 1),
    "fold: split units": statistics(200_000, None, threads=2),
    "fold: again, recentred": statistics((5, 300), 1, mean=1e4),
    "fold: again, scaled": statistics((5, 300), 1, std=1e30),
    "fold: constants not scaled": statistics((5, 300), 1, std=0.0),
    "fold: stopped early": stopped_early,
    "fold: both extremes at once": both_extremes,
    "stats: few rows": statistics((4, 300), 0),
    "stats: reversed groups": statistics((4, 300, 3), 0, lambda x: x[..., ::-1]),
    "stats: mask checked first": checked_mask,
    "stats: repetitions dropped": repetitions,
    "stats: copies moved out": statistics(
        (20, 30, 1), 0, lambda x: np.broadcast_to(x, (20, 30, 9))
    ),
    "tally: frames": moments(1),
    "tally: frames, scaled": moments(1, 1e200),
    "tally: frames of sums": frames_of_sums,
    "tally: frames together": moments(9),
    "tally: scaled merge": moments(20, 1e200),
    "tally: fold": moments(20),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_chosen(isa, rng, schedules, restore_threads, name):
    CASES[name](rng)
    assert name in schedules()


def test_none_lacks_a_case():
    sources = Path(__file__).parents[2] / "src/c"
    text = "".join(
        path.read_text() for part in ("fold", "stats") for path in sources.glob(f"{part}/*.c")
    )
    assert set(re.findall(r'"((?:fold|stats|tally): [^"]+)"', text)) == set(CASES)
