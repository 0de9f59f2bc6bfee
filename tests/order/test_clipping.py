"""sigma_clipped_stats, against a plain version and against astropy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import scattered
from order_reference import DTYPES, check_clipped, is_float, sky

import pynorm

pytestmark = pytest.mark.usefixtures("isa")
FUNCTIONS = [
    {"cenfunc": centre, "stdfunc": spread}
    for centre, spread in itertools.product(["median", "mean"], ["std", "mad_std"])
]


def as_row_and_columns(values, **options):
    """The results of a short row, a long one, and sorted columns."""
    values = np.asarray(values)
    yield np.array(pynorm.sigma_clipped_stats(np.tile(values, 20), 0, **options))
    yield np.array(pynorm.sigma_clipped_stats(np.tile(values, 70_000 // len(values)), 0, **options))
    columns = pynorm.sigma_clipped_stats(np.repeat(values[:, None], 21, 1), 0, **options)
    yield from np.transpose(columns)


@settings(max_examples=80)
@given(data=st.data())
def test_any_call(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    dtype = DTYPES[rng.integers(len(DTYPES))]
    shape = tuple(rng.permutation([rng.choice([1, 2, 3, 8, 25, 90]), rng.choice([1, 5, 18]), 2]))
    axis = [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)][rng.integers(7)]
    if axis is not None and np.prod(np.delete(shape, axis)) > 60:
        axis = int(np.argmax(shape))
    x = sky(rng, shape, dtype)
    if is_float(dtype):
        x[rng.random(shape) < rng.choice([0, 0.05, 0.8])] = rng.choice([np.nan, np.inf, -np.inf])
    if dtype.kind != "V" and rng.random() < 0.3:
        x = x.astype(dtype.newbyteorder())
    options = {
        "where": scattered(rng.random(shape) < 0.8, rng) if rng.random() < 0.5 else None,
        "sigma": rng.uniform(0.3, 3),
        "sigma_upper": rng.choice([None, rng.uniform(1, 3)]),
        "maxiters": rng.choice([None, 1, 2, 5]),
        "ddof": rng.choice([0, 1]),
        **FUNCTIONS[rng.integers(4)],
    }
    x = scattered(x, rng)
    check_clipped(pynorm.sigma_clipped_stats(x, axis, **options), x, axis, **options)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">i2", "f4", ">f8", "i8"])
def test_long_rows(dtype, rng, schedules):
    x, where = sky(rng, (400, 330), dtype), rng.random(330) < 0.9
    if is_float(dtype):
        x[0, :3] = np.nan, np.inf, -np.inf
    check_clipped(pynorm.sigma_clipped_stats(x), x)
    assert (
        {"order: histogram"} if x.itemsize <= 2 else {"order: brackets", "order: tails"}
    ) <= schedules()
    options = {"where": where, "maxiters": 2, **FUNCTIONS[3]}
    check_clipped(pynorm.sigma_clipped_stats(x, (0, 1), **options), x, (0, 1), **options)


def test_a_median_that_moves_far(rng, schedules):
    x = rng.exponential(size=70_000) ** 2
    options = {"sigma_upper": 1.0, "maxiters": 9}
    check_clipped(pynorm.sigma_clipped_stats(x, **options), x, **options)
    assert {"order: brackets", "order: wrong guess", "order: copied row"} <= schedules()


def test_tails_that_crowd_into_one_part_of_a_row(rng, schedules):
    x = np.sort(sky(rng, 140_000, "f4"))
    check_clipped(pynorm.sigma_clipped_stats(x), x)
    assert "order: tails" in schedules()


def test_a_deep_stack(rng, schedules):
    x, where = sky(rng, (4200, 9), "f4"), rng.random((4200, 9)) < 0.9
    check_clipped(pynorm.sigma_clipped_stats(x, 0, where=where), x, 0, where=where)
    assert "order: bundled rows" in schedules()


def test_a_value_on_a_bound_stays():
    for found in as_row_and_columns([4, 4, 10, 10], sigma=1):
        assert found.tolist() == [7, 7, 3]
    for found in as_row_and_columns([5.5] * 3 + [9], stdfunc="mad_std"):
        assert found.tolist() == [5.5, 5.5, 0]


def test_only_an_axis_lets_dropped_values_back():
    """The first bounds drop 1. Without it the values spread more, so the second bounds hold it."""
    x, options = [1, 6, 6, 10, 13, 18, 18], {"sigma": 1.5, "maxiters": 2, "stdfunc": "mad_std"}
    assert pynorm.sigma_clipped_stats(x, **options).median == 11.5
    assert pynorm.sigma_clipped_stats(x, 0, **options).median == 10
    assert (pynorm.sigma_clipped_stats(np.tile(x, (20, 1)), 1, **options).median == 10).all()


def test_no_values_left():
    for found in as_row_and_columns([0.0, 1, 10, 11], sigma=0.1):
        assert np.isnan(found).all()
    for x in np.full((3, 20), np.nan), np.empty((0, 20), "u1"):
        assert np.isnan(pynorm.sigma_clipped_stats(x, 0)).sum() == 60
        assert np.isnan(pynorm.sigma_clipped_stats(x)).all()
    np.testing.assert_array_equal(pynorm.sigma_clipped_stats([4], ddof=1), [4, 4, np.nan])


def test_an_infinite_sigma_drops_nothing():
    for found in as_row_and_columns([1, 1, 1, 9], sigma=np.inf, stdfunc="mad_std"):
        np.testing.assert_allclose(found, [3, 1, 12**0.5], rtol=1e-15)


@pytest.mark.parametrize("options", FUNCTIONS, ids=str)
def test_any_magnitude(options, rng):
    """A power of two scales the results exactly, up to the largest float."""
    values = sky(rng, 40, "f8") - 60
    values *= 1.99 / abs(values).max()
    expected = np.array([*as_row_and_columns(values, **options)])
    for scale in 2.0**1023, 2.0**600, 2.0**-600, 2.0**-1000:
        found = np.array([*as_row_and_columns(values * scale, **options)])
        np.testing.assert_allclose(found / scale, expected, rtol=1e-13)


def test_huge_outliers_leave_no_trace(rng):
    values = np.append(rng.normal(1e9, 1e-3, 60), [1.7e308, -1e200, 1e100])
    for found in as_row_and_columns(values, sigma=4, maxiters=None):
        kept = values[:60]
        np.testing.assert_allclose(found, [kept.mean(), np.median(kept), (kept - 1e9).std()], 1e-14)


def test_the_first_median_may_be_dropped():
    """Then it lies too far from the rest to serve as the pivot of their sums."""
    options = {"cenfunc": "mean", "sigma_lower": 9, "sigma_upper": 0.5}
    for found in as_row_and_columns([3, 5, 1e300, 1e300, 1e300], **options, maxiters=1):
        assert found.tolist() == [4, 4, 1]


@pytest.mark.peer
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", FUNCTIONS, ids=str)
def test_astropy_agrees(options, rng):
    from astropy.stats import sigma_clipped_stats

    x = sky(rng, (24, 30, 50), "f8")
    x[rng.random(x.shape) < 0.02] = np.nan
    x[:, 0, 0], x[0, 1, 1] = np.nan, np.inf
    mask = rng.random(x.shape) < 0.1
    for axis, more in itertools.product(
        [None, 0, (1, 2)],
        [
            {},
            {"sigma": 1.3, "maxiters": None},
            {"sigma_lower": 0.8, "sigma_upper": 2.5, "maxiters": 2},
            {"sigma": 2, "sigma_lower": 0, "maxiters": 0},
            {"sigma": 0.05},
        ],
    ):
        expected = sigma_clipped_stats(x, mask, axis=axis, std_ddof=1, **options, **more)
        found = pynorm.sigma_clipped_stats(x, axis, where=~mask, ddof=1, **options, **more)
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)
