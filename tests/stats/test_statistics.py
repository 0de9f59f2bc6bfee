import numpy as np
import pytest
import reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from memory import scattered

import pynorm


@pytest.mark.slow
def test_the_mean_of_twenty_million_ones(pn):
    np.testing.assert_array_equal(
        pn.mean(np.ones((20_000_000, 2), np.float32), 0), np.float32([1, 1]), strict=True
    )


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(300_001, 1), (100_003, 3), (3001, 100)])
def test_rounding_errors_do_not_pile_up(pn, name, shape):
    x = np.full(shape, 0.1, name)
    for axis in (0, None):
        ref.assert_sum(pn.sum(x, axis), x, axis)


@pytest.mark.parametrize("shape", [(37, 53), pytest.param((1080, 1920), marks=pytest.mark.slow)])
def test_a_flat_image_has_no_spread_at_any_level(isa, shape):
    for level in range(256):
        assert pynorm.mean_std(np.full(shape, level, np.uint8)) == (level, 0)


@pytest.mark.parametrize("name", ref.DTYPES)
def test_a_constant_has_no_spread(pn, rng, name):
    for value in ref.sample(rng, 4, name, 0, 100):
        for axis in (0, 1):
            mean, std = pn.mean_std(np.full((301, 77), value), axis)
            assert (mean == float(value)).all()
            assert not std.any()


def test_a_large_mean_does_not_cancel(pn):
    assert pn.mean_std(1e9 + np.arange(4)) == (1e9 + 1.5, pytest.approx(1.118033988749895, 1e-12))
    assert pn.mean_std(2**62 + np.arange(4)).std == pytest.approx(1.118033988749895, 2e-6)


def test_integer_sums_are_exact_and_saturate(pn):
    x = np.full(8_500_000, 255, np.uint8)
    assert pn.sum(x) == 2_167_500_000
    assert pn.sum(x, dtype=np.int32) == 2_147_483_647
    big = np.int64([2**63 - 1, 2**63 - 1, -(2**63), 5 - 2**63])
    assert (pn.sum(big), pn.sum(big[:2]), pn.sum(big[2:]), pn.sum(big[2:], dtype="u1")) == (
        3,
        2**63 - 1,
        -(2**63),
        0,
    )
    assert pn.mean(np.uint64([2**64 - 1, 2**64 - 2]), dtype=np.uint64) == 2**64 - 2
    assert pn.mean(np.int64([-(2**62), -(2**62) - 3]), dtype=np.int64) == -(2**62) - 2
    assert pn.mean(np.int64([2**62, 2**62 + 1]), dtype=np.int64) == 2**62
    long = np.full(40_001, 2**47 + 1)
    assert pn.sum(long) == 40_001 * (2**47 + 1)


@pytest.mark.parametrize("name", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("shape", [(2, 140_000), (1100, 70), (50_000, 3)])
def test_the_ends_of_a_range_do_not_wrap(pn, name, shape):
    for value in (np.iinfo(name).min, np.iinfo(name).max):
        x = np.full(shape, value, name)
        x.flat[::1001] = 1
        for axis in (0, 1) if shape[1] == 70 else (int(np.argmax(shape)),):
            for where in (None, x != 1):
                np.testing.assert_array_equal(
                    pn.sum(x, axis, where=where),
                    x.sum(axis, where=True if where is None else where),
                )
                ref.assert_mean_std(pn.mean_std(x, axis, where=where), x, axis, where=where)


@pytest.mark.parametrize("axis", [0, 1])
def test_integer_results_round_half_to_even(pn, axis):
    pairs = np.moveaxis(np.int16([[0, 1], [1, 2], [2, 3], [-1, 0], [-2, -1], [-3, -2]]), 1, axis)
    for x in (pairs, pairs.astype(np.float32)):
        np.testing.assert_array_equal(pn.mean(x, axis, dtype=np.int8), [0, 2, 2, 0, -2, -2])
    special = np.float32([[np.nan], [np.inf], [-1e30], [300.5]])
    np.testing.assert_array_equal(pn.sum(special, 1, dtype=np.int16), [0, 32767, -32768, 300])


@pytest.mark.parametrize("source", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("axis", [0, 1])
def test_every_pair_of_types(pn, rng, source, axis):
    x = ref.sample(rng, (19, 45, 3), source)
    for dtype in [*ref.FLOATS, *([] if "float" in source else ref.INTEGERS)]:
        ref.assert_sum(pn.sum(x, axis, dtype=ref.dtype_of(dtype)), x, axis)
        ref.assert_sum(pn.mean(x, axis, dtype=ref.dtype_of(dtype)), x, axis, mean=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mean_survives_a_sum_that_overflows(pn, axis):
    x = np.full((40, 600), 3e38, np.float32)
    np.testing.assert_allclose(pn.mean(x, axis), 3e38, 1e-6)
    assert (pn.sum(x, axis) == np.inf).all()


@pytest.mark.parametrize("name", ref.FLOATS)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_infinities_and_nan_among_extremes(pn, name, axis):
    x = np.full((33, 70), np.inf, ref.dtype_of(name))
    assert np.all(pn.min(x, axis) == np.inf)
    assert np.all(pn.max(-x, axis) == -np.inf)
    assert np.all(pn.max(-x, axis, skipna=True, where=x > 0) == -np.inf)
    x[5, 69], x[32, 0], x[7, 7] = np.nan, -np.nan, -2
    for skipna in (False, True):
        ref.assert_extreme(pn.min(x, axis, skipna=skipna), x, axis, False, skipna=skipna)
        ref.assert_extreme(pn.max(-x, axis, skipna=skipna), -x, axis, True, skipna=skipna)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_a_nan_or_a_signed_zero_anywhere_in_a_row(isa, name):
    for width in (3, 8, 13, 70, 200):
        x = np.where(np.eye(width), np.nan, 1).astype(name)
        zeros = np.where(np.eye(width), -0.0, 0.0).astype(name)
        for row, zero in zip(x, zeros, strict=True):
            assert np.isnan([pynorm.min(row), pynorm.max(row)]).all()
            assert np.signbit([pynorm.min(zero), pynorm.max(-zero)]).tolist() == [True, False]


def test_shapes_and_dtypes_are_numpys(pn):
    for name in ref.DTYPES[2:]:
        x = np.ones((3, 5), name)
        for function in ("sum", "mean", "min", "max"):
            for options in (
                {},
                {"axis": 0, "keepdims": True},
                {"axis": -1, "keepdims": True},
                {"axis": ()},
            ):
                ours, numpys = (
                    getattr(pn, function)(x, **options),
                    getattr(np, function)(x, **options),
                )
                assert np.isscalar(ours) == np.isscalar(numpys)
                np.testing.assert_array_equal(ours, numpys, strict=True)
    assert pn.sum(x, 0, keepdims=True).shape == (1, 5)
    assert pn.sum(x, 1, keepdims=True).shape == (3, 1)


@pytest.mark.parametrize("nothing", ["empty", "masked", "nan"])
def test_nothing_selected(pn, nothing):
    x = np.full((2, 0 if nothing == "empty" else 3), np.nan if nothing == "nan" else 1, np.float32)
    options = {"axis": 1, "where": nothing != "masked", "skipna": nothing == "nan"}
    np.testing.assert_array_equal(pn.sum(x, **options), [0, 0])
    np.testing.assert_array_equal(pn.mean(x, dtype=int, **options), [0, 0])
    np.testing.assert_array_equal(pn.max(x, initial=-7, **options), [-7, -7])
    assert np.isnan([pn.mean(x, **options), *pn.mean_std(x, **options)]).all()
    assert np.isnan(pn.min(x, **{**options, "skipna": True})).all()


def test_an_extreme_of_nothing_raises_and_writes_nothing(pn):
    x, out = np.zeros((2, 3), np.uint8), np.full(2, 9, np.uint8)
    np.testing.assert_array_equal(pn.max(x, 1, where=[[True], [True]]), [0, 0])
    for values, where in ((x, np.array([[True], [False]])), (x[:, :0], None)):
        with pytest.raises(ValueError, match="pass initial"):
            pn.max(values, 1, where=where, out=out)
    np.testing.assert_array_equal(out, [9, 9])


def test_degrees_of_freedom(pn):
    assert pn.mean_std([1.0, 3.0], ddof=1).std == pytest.approx(2**0.5, 1e-15)
    assert np.isnan(pn.mean_std([1.0, 3.0], ddof=2).std)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("name", ["uint8", "int16", "float32"])
def test_images_and_their_crops(pn, rng, channels, name):
    image, mask = (
        ref.sample(rng, (61, 203, channels), name),
        ref.sample(rng, (61, 203, 1), "uint8") // 100,
    )
    for crop in (np.s_[:, :], np.s_[7:50, 11:190], np.s_[:, 5:9]):
        for where in (None, mask[crop]):
            for axis in ((0, 1), 0, 1):
                x = image[crop]
                ref.assert_mean_std(pn.mean_std(x, axis, where=where), x, axis, where=where)
                ref.assert_extreme(
                    pn.min(x, axis, where=where, initial=99), x, axis, False, where, initial=99
                )


def test_long_doubles():
    x = 1 + np.finfo(np.longdouble).eps * np.longdouble([[1, 3], [2, np.nan]])
    np.testing.assert_array_equal(pynorm.max(x, 1), x.max(1), strict=True)
    assert pynorm.max(x, skipna=True) == x[0, 1]
    assert pynorm.min(x[0], initial=0.5) == 0.5
    assert pynorm.sum(x[0]).dtype == np.longdouble


@pytest.mark.slow
def test_more_than_four_billion_elements():
    rows, width = 70_000, 61_440
    x = np.zeros((rows, width), np.uint8)  # untouched pages take no memory
    x[-1], x[:3, -1] = 200, 7
    assert x.size > 2**32
    assert pynorm.sum(x) == 200 * width + 21
    assert pynorm.max(x, 0)[-1] == 200
    np.testing.assert_array_equal(pynorm.sum(x, 1)[[0, 3, -1]], [7, 0, 200 * width])
    mean = (200 * width + 21) / x.size
    assert pynorm.mean_std(x) == pytest.approx(
        (mean, ((40_000 * width + 147) / x.size - mean**2) ** 0.5), 1e-12
    )
    assert pynorm.sum(np.broadcast_to(np.full(width, 255, np.uint8), x.shape)) == 255 * x.size
    assert pynorm.mean(x.view(np.float16)[:, :-1], dtype=float) == pytest.approx(
        float(x[-1].view(np.float16)[0]) / rows
    )


@st.composite
def reductions(draw):
    dtype = np.dtype(
        draw(
            st.sampled_from(
                ["f2", "f4", ">f4", "f8", "u1", "i1", ">u2", "i2", "i4", "u8", "i8", "?"]
            )
        )
    )
    limits = {"min_value": -1e300, "max_value": 1e300} if dtype == "f8" else {}
    x = draw(
        hnp.arrays(dtype, hnp.array_shapes(min_dims=0, max_dims=4, max_side=9), elements=limits)
    )
    where = draw(st.none() | hnp.arrays(bool, x.shape[draw(st.integers(0, x.ndim)) :]))
    axis = draw(st.none() | hnp.valid_tuple_axes(x.ndim))
    options = {"where": where, "skipna": draw(st.booleans()), "keepdims": draw(st.booleans())}
    return scattered(x, np.random.default_rng(draw(st.integers(0, 99)))), axis, options


@settings(max_examples=150)
@given(reductions())
def test_agreement_with_numpy(pn, case):
    x, axis, options = case
    ref.assert_sum(pn.sum(x, axis, **options), x, axis, **options)
    ref.assert_sum(pn.mean(x, axis, **options), x, axis, mean=True, **options)
    ref.assert_mean_std(pn.mean_std(x, axis, **options), x, axis, **options)
    ref.assert_extreme(pn.max(x, axis, initial=1, **options), x, axis, True, initial=1, **options)
