"""Shapes and values at which the CPU changes its way of working, and must not change its answer."""

import numpy as np
import pytest
import reference as ref

import pynorm


@pytest.mark.parametrize("name", ["uint8", "int16", "float16", "float32", "float64", "int64"])
def test_every_element_of_a_row_read_in_streams_counts(isa, name):
    size = np.dtype(name).itemsize
    for length in (16_000 // size - 1, 16_000 // size, 16_384 // size + 3):
        # Each row has its one at another place; the stride meets every vector.
        places = np.append(np.arange(0, length, 31 // size), length - 1)
        x = np.zeros((len(places), length), name)
        x[np.arange(len(places)), places] = 1
        np.testing.assert_array_equal(pynorm.sum(x, 1), 1)
        np.testing.assert_array_equal(pynorm.max(x, 1), 1)
        np.testing.assert_allclose(pynorm.mean_std(x, 1, ddof=1).std, length**-0.5, 1e-6)


@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_64_bit_sums_of_any_length(isa, rng, name):
    for length in range(16, 34):
        x = ref.sample(rng, (3, length), name)
        expected = ref.exact_integers(x, 1, np.dtype(name), mean=True)
        np.testing.assert_array_equal(pynorm.mean(x, 1, dtype=name), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "channels"), [("uint8", 3), ("uint16", 2), ("float32", 5)])
def test_large_narrow_arrays_are_read_a_page_at_a_time(isa, rng, name, channels):
    rows = 17_000_003 // (channels * np.dtype(name).itemsize)
    x = ref.sample(rng, (rows, channels), name, 3, 1)
    for where in (None, x > x[0]):
        options = {"where": True if where is None else where}
        wide = x.astype(np.float64)
        expected = wide.mean(0, **options), wide.std(0, **options)
        np.testing.assert_allclose(pynorm.mean_std(x, 0, where=where), expected, 1e-6)
        np.testing.assert_array_equal(
            pynorm.min(x, 0, where=where), x.min(0, initial=x.max(), **options)
        )


@pytest.mark.parametrize("name", ref.FLOATS)
@pytest.mark.parametrize("function", [pynorm.sum, pynorm.mean])
def test_a_nan_leaves_the_other_sums_of_few_rows_as_they_were(isa, rng, name, function):
    for rows in (2, 5, 16):
        x = ref.sample(rng, (rows, 301), name)
        clean = function(x, 0)
        ref.assert_sum(clean, x, 0, mean=function is pynorm.mean)
        x[1, 0] = np.nan
        spoiled = function(x, 0)
        assert np.isnan(spoiled[0])
        assert spoiled[1:].tobytes() == clean[1:].tobytes()


def test_a_mean_of_few_rows_survives_an_overflow(isa):
    x = np.ones((2, 100), np.float32)
    x[:, 77] = 3e38
    np.testing.assert_array_equal(pynorm.mean(x, 0), x[0])


@pytest.mark.parametrize("name", ["float16", "float32"])
@pytest.mark.parametrize("length", [100, 3000])
def test_a_row_gives_the_same_bits_in_any_company(isa, rng, name, length):
    x = ref.sample(rng, (700, length), name, rng.choice([0] * 200 + [0.9, 1.1, 500], (700, 1)))
    x[0] += 500
    weight = ref.sample(rng, length, name)
    together = pynorm.layer_norm(x, weight, weight)
    assert together.tobytes() == b"".join(
        pynorm.layer_norm(row, weight, weight).tobytes() for row in x
    )


def test_threads_that_finish_early_leave_nothing_out(restore_threads, rng):
    x = rng.integers(1, 256, (3000, 3000), np.uint8)
    for threads in (2, 3, 9):
        pynorm.set_num_threads(threads)
        for shift in range(5):
            out = np.zeros(x.shape, np.float32)
            assert (
                pynorm.normalize(x, -shift, 1, out=out).sum(dtype="f8") == x.sum() + shift * x.size
            )
            assert pynorm.sum(x) == x.sum()


@pytest.mark.parametrize("name", ["uint8", "float32", "float64"])
def test_given_values_count_alike_in_any_dtype(isa, rng, name):
    x = ref.sample(rng, (3, 2100), name)
    mean, std = ref.sample(rng, (2, 2100), "float32")
    mean[2000], std[2001], std[2002] = 3e38, 1e-40, 3e38
    wide = pynorm.normalize(x, mean.astype("f8"), std.astype("f8"))
    for _ in range(2):  # the second time through the shortcut, which converts nothing
        assert pynorm.normalize(x, mean, std).tobytes() == wide.tobytes()
    expected = (x[:, :2000] - mean[:2000].astype("f8")) / std[:2000]
    ref.assert_normalised(wide[:, :2000], expected)


def test_saved_statistics_are_in_c_order_whatever_the_layout(pn, rng):
    x = np.asfortranarray(ref.sample(rng, (3, 5, 40), "float32"))
    y, mean, rstd = pn.layer_norm(x, return_stats=True)
    assert mean.flags.c_contiguous
    assert rstd.flags.c_contiguous
    np.testing.assert_allclose(mean, x.mean(2, "f8", keepdims=True), atol=1e-6)
    np.testing.assert_allclose(rstd**-2 - 1e-5, x.var(2, "f8", keepdims=True), 1e-5)
    np.testing.assert_array_equal(y, pn.layer_norm(x))


@pytest.mark.parametrize("name", ["uint8", "int16", "float16", "float32", "int64"])
def test_every_row_of_spread_bands_counts_once(isa, rng, schedules, name):
    """Row r holds its only 1 in column r."""
    for rows in *range(17, 34), 250, 1001:
        x = np.eye(rows, max(rows, 300), dtype=name)
        np.testing.assert_array_equal(pynorm.sum(x, 0), x.sum(0))
        np.testing.assert_array_equal(pynorm.max(x, 0), x.max(0))
        where = rng.random(x.shape) < 0.5
        np.testing.assert_array_equal(pynorm.sum(x, 0, where=where), x.sum(0, where=where))
    assert "fold: spread bands" in schedules()


@pytest.mark.parametrize("name", ["uint16", "float32"])
def test_bare_sums_on_any_threads(restore_threads, rng, schedules, name):
    x = ref.sample(rng, (1300, 700), name)
    if name == "float32":
        x[:, 3], x[5, 8], x[900, 9] = 3e38, np.inf, np.nan
    results = []
    for threads in 1, 2, 3:
        pynorm.set_num_threads(threads)
        results.append(pynorm.mean(x, 0))
        assert "fold: bare sums" in schedules()
        np.testing.assert_array_equal(results[-1], results[0])
    with np.errstate(all="ignore"):
        ref.assert_sum(results[0], x, 0, mean=True)


@pytest.mark.parametrize("name", ref.FLOATS)
def test_narrow_rows_of_every_length_in_any_company(isa, rng, name):
    for width in range(16, 262, 3):
        x = ref.sample(rng, (7, width), name, 1)
        sums, moments = pynorm.sum(x, 1, dtype="float64"), pynorm.mean_std(x, 1)
        ref.assert_sum(sums, x, 1)
        ref.assert_mean_std(moments, x, 1)
        for row in 0, 3, 6:
            assert pynorm.sum(x[row], dtype="float64", skipna=True) == sums[row]
            assert pynorm.mean_std(x[row]).std == moments.std[row]
