"""argmin, argmax and min_max."""

import itertools

import numpy as np
import pytest
import reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import GuardedPages, scattered

import pynorm


def with_ties(rng, shape, name, nan_share=0.0):
    """A few distinct values, among them the dtype's least and greatest."""
    dtype = ref.dtype_of(name)
    if name == "bool":
        return (rng.integers(1, 256, shape, np.uint8) * (rng.random(shape) < 0.5)).view(bool)
    if name in ref.INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    else:
        pool = np.array([0.0, -0.0, np.inf, -np.inf, 1, -1, 1.5, -1e-7], dtype)
    x = np.array(rng.choice(rng.choice(pool, rng.integers(1, 6)), shape))
    if name in ref.FLOATS:
        x[rng.random(shape) < nan_share] = rng.choice([np.nan, -np.nan])
    return x


def check(pn, x, axis, **options):
    for function, greatest in ((pn.argmin, False), (pn.argmax, True)):
        expected = ref.indices_of_extremes(x, axis, greatest, **options)
        if (expected < 0).any():
            with pytest.raises(ValueError, match=r"arg(min|max) of no elements"):
                function(x, axis, **options)
        else:
            np.testing.assert_array_equal(function(x, axis, **options), expected, strict=True)


def check_min_max(pn, x, axis, **options):
    try:
        expected = pn.min(x, axis, **options), pn.max(x, axis, **options)
    except ValueError:
        with pytest.raises(ValueError, match="min_max of no elements"):
            pn.min_max(x, axis, **options)
        return
    found = pn.min_max(x, axis, **options)
    for ours, theirs, greatest in zip(found, expected, (False, True), strict=True):
        np.testing.assert_array_equal(ref.wide(ours), ref.wide(theirs))
        ref.assert_extreme(ours, x, axis, greatest, **options)


def test_any_layout_with_ties_masks_and_nan(pn):
    @settings(max_examples=120)
    @given(st.integers(0, 2**32), st.sampled_from(ref.DTYPES))
    def run(seed, name):
        rng = np.random.default_rng(seed)
        shape = rng.choice([1, 2, 3, 5, 9, 17, 40, 70, 300], rng.integers(0, 4))
        while shape.prod() > 12_000:
            shape[shape.argmax()] //= 3
        x = with_ties(rng, tuple(shape), name, rng.choice([0, 0, 0.002, 0.3]))
        if rng.random() < 0.3 and name != "bfloat16":
            x = x.astype(x.dtype.newbyteorder())
        if name != "bool":
            x = scattered(x, rng)
        where = None
        if rng.random() < 0.4:
            where = scattered(np.array(rng.random([rng.choice([1, n]) for n in shape]) < 0.9), rng)
        axis = None if rng.random() < 0.35 or not x.ndim else int(rng.integers(x.ndim))
        options = {"where": where, "skipna": rng.random() < 0.3, "keepdims": rng.random() < 0.3}
        check(pn, x, axis, **options)
        check_min_max(pn, x, axis, **options)

    run()


@pytest.mark.parametrize("name", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(300_000,), (70_000, 3), (3, 70_000), (1100, 260)])
def test_ties_across_blocks_and_chunks(pn, rng, name, shape):
    x = rng.integers(1, 100, shape).astype(name)
    x.flat[rng.choice(x.size, 40)] = rng.choice([0, 100], 40)
    for view in (x, x[::-1], x.T[::-1]):
        for axis in (None, 0, -1):
            if axis is None or view.shape[axis] > 3:
                np.testing.assert_array_equal(pn.argmax(view, axis), view.argmax(axis))
                np.testing.assert_array_equal(pn.argmin(view, axis), view.argmin(axis))
                np.testing.assert_array_equal(
                    pn.min_max(view, axis), [view.min(axis), view.max(axis)]
                )


def test_an_extreme_in_every_row_of_a_deep_stack(pn):
    x = np.eye(600, dtype=np.uint8)  # more rows than a byte can number
    np.testing.assert_array_equal(pn.argmax(x, 0), np.arange(600))
    np.testing.assert_array_equal(pn.argmin(~x, 0, where=x + x[::-1] > 0), np.arange(600))


def test_zeros_are_equal_and_the_first_nan_wins(pn):
    assert pn.argmax([-1.0, -0.0, 0.0]) == pn.argmin([1.0, 0.0, -0.0]) == 1
    x = [np.inf, np.nan, -np.inf, np.nan]
    assert (pn.argmin(x), pn.argmax(x)) == (1, 1)
    assert (pn.argmin(x, skipna=True), pn.argmax(x, skipna=True)) == (2, 0)
    assert pn.argmax([np.nan, -np.inf], skipna=True) == 1
    assert np.signbit(pn.min_max([0.0, -0.0])).tolist() == [True, False]


@pytest.mark.parametrize("name", ref.FLOATS)
def test_min_max_of_long_rows_with_any_two_values(pn, name):
    values = [-np.inf, -2, -1e-7, -0.0, 0.0, 1e-7, 2, np.inf, np.nan, -np.nan]
    pairs = np.array(list(itertools.product(values, repeat=2))).astype(ref.dtype_of(name))
    x = np.repeat(pairs[:, :1], 70, 1)
    x[:, 41] = pairs[:, 1]
    for found, expected in zip(pn.min_max(x, 1), (pn.min(pairs, 1), pn.max(pairs, 1)), strict=True):
        np.testing.assert_array_equal(ref.wide(found), ref.wide(expected))
        np.testing.assert_array_equal(
            *(np.signbit(ref.wide(a)) & (a == 0) for a in (found, expected))
        )


@pytest.mark.parametrize("name", ["uint8", "int16", "uint32", "float32"])
def test_min_max_sees_every_element_of_a_row_read_in_streams(isa, name):
    size = np.dtype(name).itemsize
    length = 16_384 // size + 3
    places = np.append(np.arange(0, length, 31 // size), length - 1)
    x = np.ones((len(places), length), name)
    x[np.arange(len(places)), places] = 2
    np.testing.assert_array_equal(pynorm.min_max(x, 1).max, 2)
    np.testing.assert_array_equal(pynorm.min_max(2 - x, 1).min, 0)


def test_integers_beyond_the_precision_of_a_double(pn):
    x = np.array([2**63, 2**63 + 1, 2**63 - 1], np.uint64)
    assert (pn.argmin(x), pn.argmax(x), *pn.min_max(x)) == (2, 1, 2**63 - 1, 2**63 + 1)


def test_long_doubles_keep_their_precision():
    x = 1 + np.finfo(np.longdouble).eps * np.array([[1, 0, 2], [2, 3, 3]], np.longdouble)
    np.testing.assert_array_equal(pynorm.argmax(x, 1), [2, 1])
    np.testing.assert_array_equal(pynorm.min_max(x, 1), [x.min(1), x.max(1)], strict=True)


def test_errors_and_empty_arrays(pn):
    with pytest.raises(TypeError, match="axis must be an integer or None in argmax"):
        pn.argmax(np.ones((2, 2)), (0, 1))
    with pytest.raises(ValueError, match="argmin of no elements"):
        pn.argmin(np.ones((0, 2)), 0)
    with pytest.raises(ValueError, match="argmax of no elements"):
        pn.argmax([np.nan], skipna=True)
    with pytest.raises(ValueError, match="min_max of no elements"):
        pn.min_max([])
    assert np.isnan(pn.min_max([], skipna=True)).all()
    assert pn.argmax(np.ones((0, 2)), 1).shape == (0,)


@pytest.mark.parametrize("name", ["uint8", "bool", ">i2", "float16", "float32", ">f4", "float64"])
def test_nothing_is_read_outside_the_arrays(isa, rng, name):
    pages = GuardedPages(), GuardedPages()
    for length in [*range(1, 70), 127, 129, 600]:
        x = rng.integers(0, 2 if name == "bool" else 100, (9, length)).astype(name)
        for at_end in (True, False):
            placed = pages[0].place(x, at_end=at_end)
            where = pages[1].place(np.ones(x.shape, bool), at_end=at_end)
            for axis in (0, 1):
                for mask in (None, where):
                    assert (pynorm.argmax(placed, axis, where=mask) == x.argmax(axis)).all()
                    assert (pynorm.min_max(placed, axis, where=mask).min == x.min(axis)).all()
