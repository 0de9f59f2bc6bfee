"""median and quantile, against NumPy and exact arithmetic."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import scattered
from ml_dtypes import finfo
from order_reference import (
    DTYPES,
    FLOATS,
    METHODS,
    PICKING,
    check_quantiles,
    is_float,
    spread_out,
)

import pynorm

pytestmark = pytest.mark.usefixtures("isa")
INF, NAN = np.inf, np.nan


def on_each_schedule(values, dtype):
    """(x, axis): the values as one row, as many columns, and repeated in a long row."""
    values = np.array(values, dtype)
    yield values, None
    yield np.repeat(values[:, None], 70, 1), 0
    yield np.tile(values, 140_000 // len(values) | 1), None


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8"])
def test_every_depth_is_sorted(dtype, rng, schedules):
    for depth in [*range(1, 70), 95, 127, 128, 129, 200, 257, 500]:
        x = spread_out(rng, (depth, 19), dtype)
        found = pynorm.quantile(x, np.linspace(0, 1, depth), 0, method="nearest")
        np.testing.assert_array_equal(found, np.sort(x, 0))
    assert schedules() == {"order: sorted columns"}


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8"])
def test_every_length_is_searched(dtype, rng, schedules):
    for length in [*range(17, 300, 7), 511, 512, 1000]:
        x = spread_out(rng, length, dtype)
        ranks = rng.permutation(length)
        found = pynorm.quantile(x, ranks / (length - 1), method="nearest")
        np.testing.assert_array_equal(found, np.sort(x)[ranks])
    assert "order: copied row" in schedules()


def test_float64_has_numpys_bits(rng):
    qs = [0, 0.1, 0.25, 0.5, 0.731, 1]
    for shape, axis in [((12, 40), 0), ((40, 13), 1), ((1000,), None), ((6, 5, 4), (0, 2))]:
        x = rng.standard_normal(shape)
        np.testing.assert_array_equal(pynorm.median(x, axis), np.median(x, axis), strict=True)
        for method, q, keepdims in itertools.product(METHODS, (qs, 0.3, [0.3]), (False, True)):
            options = {"method": method, "keepdims": keepdims}
            found, expected = (f(x, q, axis, **options) for f in (pynorm.quantile, np.quantile))
            assert type(found) is type(expected)
            np.testing.assert_array_equal(found, expected, strict=True)


@settings(max_examples=120)
@given(data=st.data())
def test_any_call(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    dtype, method = DTYPES[rng.integers(len(DTYPES))], METHODS[rng.integers(len(METHODS))]
    shape = tuple(rng.choice([1, 2, 3, 5, 9, 17, 33, 70], rng.integers(0, 5)))
    while np.prod(shape) > 3000:
        shape = shape[1:]
    axis = tuple(np.flatnonzero(rng.random(len(shape)) < 0.6).tolist())
    while np.prod(np.delete(shape, axis)) > 100:
        axis += (min(set(range(len(shape))) - set(axis)),)
    x = np.array(spread_out(rng, shape, dtype))
    if is_float(dtype):
        for special in rng.choice([NAN, -NAN, INF, -INF, 0.0, -0.0], 2):
            x[rng.random(shape) < rng.choice([0, 0.02, 0.5])] = special
    if dtype.kind != "V" and rng.random() < 0.3:
        x = x.astype(dtype.newbyteorder())
    where = None
    if rng.random() < 0.5 and (is_float(dtype) or method not in PICKING):
        sizes = [size if rng.random() < 0.8 else 1 for size in shape]
        where = scattered(np.array(rng.random(sizes) < rng.choice([0.1, 0.9])), rng)
    x, qs = scattered(x, rng), [0.5, *rng.choice([0, 1, rng.random()], rng.integers(3))]
    options = {"where": where, "skipna": bool(rng.integers(2))}
    before = x.tobytes()
    found = pynorm.quantile(x, qs, axis, method=method, **options)
    check_quantiles(found, x, qs, axis, method, **options)
    check_quantiles(np.array([pynorm.median(x, axis, **options)]), x, [0.5], axis, **options)
    assert x.tobytes() == before


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_long_rows(dtype, rng, schedules):
    x = spread_out(rng, (400, 350), dtype)
    if is_float(dtype):
        x[rng.random(x.shape) < 0.01] = NAN
    swapped = x if dtype.kind == "V" else x.astype(dtype.newbyteorder())
    where, qs = rng.random(x.shape) < 0.7, [0, 0.3, 0.999]
    for array, mask in (x, None), (swapped[::-1, 1:], where[:, 1:]):
        options = {"method": "higher", "where": mask, "skipna": True}
        check_quantiles(pynorm.quantile(array, qs, **options), array, qs, **options)
        assert ("order: histogram" if dtype.itemsize <= 2 else "order: brackets") in schedules()
    assert np.isnan(pynorm.median(x).astype(float)) == is_float(dtype)
    assert np.isnan(pynorm.median(x, where=False).astype(float))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_deep_stacks(dtype, rng, schedules):
    x, where = spread_out(rng, (2, 4500, 21), dtype), rng.random((2, 4500, 21)) < 0.9
    for array, mask in (x, None), (x[:, 1:], where[:, 1:]):
        found = pynorm.quantile(array, [0.5], (0, 1), where=mask)
        check_quantiles(found, array, [0.5], (0, 1), where=mask)
        assert "order: bundled rows" in schedules()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_floats(dtype):
    most, least = float(finfo(dtype).max), float(finfo(dtype).smallest_subnormal)
    for values, expected in [
        ([most, most], [most, most, most]),
        ([-most, most], [-most, 0, most]),
        ([least, least], [least, least, least]),
        ([1, INF], [1, INF, INF]),
        ([-INF, 1], [-INF, -INF, 1]),
        ([INF, INF], [INF, INF, INF]),
        ([-INF, INF], [-INF, NAN, INF]),
        ([-INF, 2, INF], [-INF, 2, INF]),
        ([1, -NAN, 3], [NAN] * 3),
    ]:
        for x, axis in on_each_schedule(values, dtype):
            found = [*pynorm.quantile(x, [0, 0.5, 1], axis), pynorm.median(x, axis)]
            for result, value in zip(found, [*expected, expected[1]], strict=True):
                np.testing.assert_array_equal(result.astype(float), value)
    for x, axis in on_each_schedule([0.0, -0.0, 0.0], dtype):
        least, greatest = np.signbit(pynorm.quantile(x, [0, 1], axis).astype(float))
        assert least.all()
        assert not greatest.any()


def test_every_nan_is_skipped():
    """Whatever its sign and payload, even with the bits that stand for a masked element."""
    nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF, 0xFFC00000]).view("f4")
    for nan in nans[:, None]:
        for x, axis in on_each_schedule(np.concatenate([np.float32([1, 3]), nan]), "f4"):
            assert (pynorm.median(x, axis, skipna=True) == 2).all()
            assert np.isnan(pynorm.median(x, axis, where=True)).all()
            assert (pynorm.median(x, axis, where=x.view("u4") != nan.view("u4")) == 2).all()


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_beyond_float64(dtype):
    top = int(np.iinfo(dtype).max)
    for x, axis in on_each_schedule([top, 2**53 + 1, top - 1], dtype):
        found = pynorm.quantile(x, [0, 0.5, 1], axis, method="lower", where=True)
        assert found.reshape(3, -1)[:, -1].tolist() == [2**53 + 1, top - 1, top]
        assert (pynorm.median(x, axis) == float(top)).all()


def test_any_byte_but_zero_is_true():
    for x, axis in on_each_schedule([0, 7, 200], "u1"):
        assert (pynorm.median(x.view(bool), axis) == 1).all()
        assert (pynorm.quantile(x.view(bool), 1, axis, method="lower").view("u1") == 1).all()


def test_nothing_selected():
    holes = np.array([[NAN, 1], [NAN, 2]], "f4").repeat(20, 1)
    np.testing.assert_array_equal(pynorm.median(holes, 0, skipna=True), [NAN] * 20 + [1.5] * 20)
    for dtype in DTYPES:
        assert np.isnan(pynorm.median(np.empty((0, 3), dtype), 0).astype(float)).sum() == 3
        assert pynorm.quantile(np.empty((0, 3), dtype), [0, 1], 1, method="lower").shape == (2, 0)
    assert pynorm.quantile(holes, [], 0).shape == (0, 40)
    for x, axis in [*on_each_schedule([1, 2], "i4"), (np.empty(0, int), 0)]:
        assert np.isnan(pynorm.median(x, axis, where=False)).all()
        with pytest.raises(ValueError, match="quantile of no elements"):
            pynorm.quantile(x, 0.5, axis, method="lower", where=False)


def test_long_doubles_are_ordered_as_float64():
    found = pynorm.median(np.longdouble([[1, 4], [2, 9]]), 0)
    np.testing.assert_array_equal(found, np.longdouble([1.5, 6.5]), strict=True)
