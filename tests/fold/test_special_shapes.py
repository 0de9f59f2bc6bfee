"""Kernels for particular shapes: rows of pixels, short rows, and results that pass the caches."""

import mmap

import numpy as np
import pytest
import reference as ref
from memory import GuardedPages

import pynorm


@pytest.fixture(scope="module")
def pages():
    return GuardedPages()


@pytest.mark.parametrize("name", ["uint8", "int8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("channels", [3, 4])
def test_rows_of_pixels_of_every_length(isa, rng, pages, schedules, name, channels):
    for width in range(32, 100):
        x = pages.place(ref.sample(rng, (2, width, channels), name), at_end=bool(width % 2))
        np.testing.assert_array_equal(pynorm.max(x, 1), x.max(1))
        np.testing.assert_array_equal(pynorm.min(x, (0, 1)), x.min((0, 1)))
        assert "fold: pixels" in schedules()
        ref.assert_mean_std(pynorm.mean_std(x, 1), x, 1)
        ref.assert_sum(pynorm.sum(x, (0, 1)), x, (0, 1))


@pytest.mark.parametrize("name", ["uint8", "int16"])
@pytest.mark.parametrize("channels", [3, 4])
def test_images_as_they_lie(isa, rng, name, channels):
    whole = ref.sample(rng, (301, 233, channels), name)
    padded = np.zeros((301, 233 * channels + 1), name)[:, :-1].reshape(whole.shape)
    padded[:] = whole
    for x in whole, whole[::-1, 3:200], whole[..., ::-1], whole[:, ::-1], padded:
        for axis in 1, (0, 1):
            np.testing.assert_array_equal(pynorm.sum(x, axis), x.sum(axis))
            np.testing.assert_array_equal(pynorm.min_max(x, axis), (x.min(axis), x.max(axis)))
            np.testing.assert_allclose(pynorm.std(x, axis), x.std(axis), 1e-12)
    ref.assert_normalised(pynorm.mvn(whole, 1, eps=1e-5), ref.norm(whole, 1, 1e-5))


@pytest.mark.parametrize("name", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize("channels", [3, 4])
def test_long_rows_of_pixels_do_not_wrap(isa, name, channels):
    limits = np.iinfo(name)
    x = np.tile(np.array([limits.max, limits.min, 1, limits.max][:channels], name), (70_000, 1))
    np.testing.assert_array_equal(pynorm.mean_std(x, 0), [x[0], [0] * channels])
    np.testing.assert_array_equal(pynorm.sum(x, 0), x.sum(0))


@pytest.mark.parametrize("width", [8, 16, 17, 80, 255, 300])
def test_nan_and_signed_zeros_in_rows_that_are_folded_together(isa, rng, width):
    for row in range(9):
        x = -1 - rng.random((9, width), np.float32)
        x[row, rng.choice(width, 2, replace=False)] = 0.0, -0.0
        assert pynorm.max(x, 1).tobytes() == (x.max(1) + 0).tobytes()
        x -= 1  # a zero would send its row the careful way, and the NaN with it
        for column in range(width):
            spoiled = x.copy()
            spoiled[row, column] = np.nan
            np.testing.assert_array_equal(pynorm.max(spoiled, 1), spoiled.max(1))


@pytest.mark.parametrize("channels", [3, 4])
def test_one_channel_of_pixels_becomes_floats(isa, rng, pages, schedules, channels):
    mean = np.arange(channels) * 10.0
    for length in *range(16, 90), 2049, 2100:
        x = pages.place(ref.sample(rng, (length, channels), "uint8"), at_end=bool(length % 2))
        out = np.empty((channels, length), np.float32)
        pynorm.normalize(x.T, mean, 4, channel_axis=0, out=out)
        np.testing.assert_array_equal(out, (x - mean).T / 4)
    assert "apply: one channel of pixels" in schedules()


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize(
    ("width", "offset", "may_bypass"),
    [(1024, 16, True), (8201, 4, True), (1024, 4, False), (49, 0, False)],
)
def test_only_whole_lines_of_pages_that_exist_bypass_the_cache(
    isa, rng, schedules, width, offset, may_bypass
):
    x = np.resize(ref.sample(rng, (7, width), "float32"), ((17 << 18) // width, width))
    weight, bias = ref.sample(rng, (2, width), "float32")
    expected = np.resize(pynorm.layer_norm(x[:7], weight, bias), x.shape)
    out = np.frombuffer(mmap.mmap(-1, x.nbytes + offset), "f4", offset=offset).reshape(x.shape)
    for is_touched in False, True:
        pynorm.layer_norm(x, weight, bias, out=out)
        assert ("apply: uncached stores" in schedules()) == (is_touched and may_bypass)
        np.testing.assert_array_equal(out, expected)
        out[:] = 0


@pytest.mark.parametrize("name", ["uint8", "uint16", "int16", "int32"])
def test_integer_rows_from_four_quarters(isa, rng, pages, name):
    """Every tail and misalignment, on each side of the widths at which loads are aligned."""
    size = np.dtype(name).itemsize
    for row_bytes in *range(28, 72, size), *range(508, 584, size), *range(1020, 1160, 4):
        rows = 4 + row_bytes % 7
        x = ref.sample(rng, (rows, row_bytes // size), name)
        x[0, 0], x[-1, -1], x[1, -1], x[2, 0] = [np.iinfo(name).max] * 2 + [np.iinfo(name).min] * 2
        for at_end in True, False:
            placed = pages.place(x, at_end=at_end)
            np.testing.assert_array_equal(pynorm.sum(placed, 1), x.sum(1))
            np.testing.assert_array_equal(pynorm.max(placed, 1), x.max(1))
            np.testing.assert_array_equal(pynorm.min(placed[::-1], 1), x[::-1].min(1))


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_few_rows_into_spaced_results(isa, rng, schedules, name):
    x, out = ref.sample(rng, (3, 2500), name), np.zeros((2500, 2), name)
    pynorm.mean(x, 0, out=out[:, 1])
    assert "stats: few rows" in schedules()
    np.testing.assert_array_equal(out.T, [np.zeros(2500), pynorm.mean(x, 0)])
