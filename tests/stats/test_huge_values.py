"""A mean of finite values is finite, and so is a sum whose true value is."""

import numpy as np
import pytest
import reference as ref

import pynorm

# Along rows, across them, a few rows, narrow rows, runs, and several chunks.
LAYOUTS = [
    ((2,), None),
    ((3, 50), 1),
    ((2, 100), 0),
    ((70, 40), 0),
    ((2000, 3), 0),
    ((20, 30, 4), (0, 2)),
    ((70_000,), None),
    ((2100, 70), 0),
]


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_means_stay_finite(pn, rng, name, shape, axis):
    largest = np.finfo(name).max
    for x in (np.full(shape, -largest), (largest * rng.uniform(-0.5, 1, shape)).astype(name)):
        for where in (None, np.ones(shape, bool)):
            mean, both = pn.mean(x, axis, where=where), pn.mean_std(x, axis, where=where)
            assert np.isfinite([mean, *both]).all()
            ref.assert_sum(mean, x, axis, mean=True)
            ref.assert_mean_std(both, x, axis)


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(4, 1), (4, 40), (70_000, 1), (2100, 70)])
def test_sums_that_cancel_stay_finite(pn, name, shape):
    x = np.full(shape, np.ldexp(1.0, np.finfo(name).maxexp - 1), name)
    x[len(x) // 2 :] *= -1
    x[-1] = 0
    np.testing.assert_array_equal(pn.sum(x, 0), x[0])
    np.testing.assert_array_equal(pn.sum(x[: len(x) // 2], 0), np.inf)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_an_infinity_outweighs_an_overflow_the_other_way(pn, name):
    x = np.full(70_000, -np.finfo(name).max)
    x[0] = np.inf
    assert pn.sum(x) == pn.mean(x) == pn.sum(x[::-1].copy()) == np.inf


def test_other_results_keep_their_bits(isa, rng):
    for rows in (5, 2100):
        x = rng.normal(size=(rows, 70)) * 1e-310
        before = pynorm.mean(x, 0)
        x[:, 0] = 1e308
        assert pynorm.mean(x, 0)[1:].tobytes() == before[1:].tobytes()


def test_threads_agree(restore_threads, rng):
    x = rng.normal(size=400_000)
    x[300_000:300_010] = 1.7e308
    found = set()
    for threads in (1, 2, 5):
        pynorm.set_num_threads(threads)
        found.add(pynorm.mean(x))
    assert list(found) == [pytest.approx(1.7e308 / 40_000, 1e-14)]
