import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference as ref

import pynorm


@pytest.mark.parametrize("name", ["uint8", "int16", "int32", "float32", "float64"])
def test_chunks_of_different_sizes_agree_with_the_whole(isa, rng, name):
    x = ref.sample(rng, (500, 7, 3), name, 1e4)
    where = ref.sample(rng, (500, 7, 1), "bool")
    moments = pynorm.Moments((0, 1))
    for part in np.split(np.arange(500), [1, 1, 40, 333]):
        assert moments.update(np.asfortranarray(x[part]), where=where[part]) is moments
    np.testing.assert_array_equal(moments.count, np.full(3, where.sum()), strict=True)
    ref.assert_mean_std((moments.mean, moments.std(1)), x, (0, 1), ddof=1, where=where)
    np.testing.assert_allclose(moments.var(), moments.std() ** 2, 1e-15)


def test_many_tiny_chunks_after_an_outlier(rng):
    x = np.append(1e6, rng.normal(size=3000))
    moments = pynorm.Moments()
    for value in x:
        moments.update(value)
    ref.assert_mean_std((moments.mean, moments.std()), x, None)


def test_dtypes_mix_and_constants_stay_constant():
    moments = (
        pynorm.Moments().update(np.uint8([7] * 5)).update(np.float32([7, np.nan]), skipna=True)
    )
    moments.merge(moments).merge(pynorm.Moments())
    assert (moments.count, moments.mean, moments.std()) == (12, 7, 0)


def test_before_any_data():
    moments = pickle.loads(pickle.dumps(pynorm.Moments(0)))
    assert moments.count == 0
    assert np.isnan([moments.mean, moments.var(), moments.std()]).all()


def test_merging_shares_nothing():
    first = pynorm.Moments(0).update([[1.0, 2.0]])
    for other in (pynorm.Moments(0).merge(first), copy.copy(first)):
        other.update([[3.0, 4.0]])
        np.testing.assert_array_equal([first.mean, other.mean], [[1, 2], [2, 3]])


def test_a_failure_changes_nothing():
    moments = pynorm.Moments(0).update(np.ones((2, 3)))
    before = pickle.dumps(moments)
    with pytest.raises(ValueError, match=r"x gives results of shape \(4,\).*\(3,\)"):
        moments.update(np.ones((2, 4)))
    with pytest.raises(ValueError, match=r"other gives results of shape \(\)"):
        moments.merge(pynorm.Moments().update([1]))
    with pytest.raises(ValueError, match="where has shape"):
        moments.update(np.ones((2, 3)), where=np.ones(2, bool))
    with pytest.raises(TypeError, match="x has dtype complex"):
        moments.update(np.ones((2, 3), complex))
    with pytest.raises(TypeError, match="other must be a Moments"):
        moments.merge(np.ones(3))
    assert pickle.dumps(moments) == before


def test_threads_may_share_one():
    moments = pynorm.Moments()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(moments.update, np.arange(4000).reshape(400, 10)))
    assert (moments.count, moments.mean) == (4000, pytest.approx(1999.5, 1e-15))


def test_a_stored_version_1_loads_and_goes_on():
    """It was Moments(axis=(0, 1)) after float64 [[[1, 1e9], [3, 1e9 + 4]]]."""
    moments = pickle.loads((Path(__file__).parents[1] / "stored/moments-v1.pickle").read_bytes())
    np.testing.assert_array_equal(
        [moments.count, moments.mean, moments.std()], [[2, 2], [2, 1e9 + 2], [1, 2]]
    )
    moments.update([[[5, 1e9 + 8]]])
    np.testing.assert_allclose([moments.mean, moments.std(1)], [[3, 1e9 + 4], [2, 4]], 1e-15)


def test_a_later_version_is_refused_by_name():
    state = {**pynorm.Moments().__getstate__(), "version": 2}
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        pynorm.Moments().__setstate__(state)
