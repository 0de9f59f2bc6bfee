"""Norms whose groups are short, dense rows, which skip the general fold."""

import numpy as np
import pytest
import reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import GuardedPages

import pynorm

SHORT, HANDED_OVER = "norm: short rows", "norm: a row out of range"
NARROW_FLOATS = ["float32", "float16", "bfloat16"]


def awkward_rows(rng, width):
    """Rows of every kind that is summed again or handed over, among usual ones."""
    x = ref.sample(rng, (23, width), "float32")
    x[1] += 1.5
    x[3] += 40_000
    x[5] = np.float32(0.1)
    x[6] = 0
    x[9] *= 1e30
    x[10] *= 1e-30
    x[12] = np.where(x[12] > 0, 3e38, -3e38)
    x[15] = np.where(x[15] > 1, np.nextafter(np.float32(1e6), np.float32(2e6)), 1e6)
    x[18, -1], x[20, 0] = np.nan, np.inf
    return x


@pytest.mark.parametrize("eps", [1e-5, 0.0])
@pytest.mark.parametrize("width", [16, 37, 96, 256, 257, 768, 8192])
@np.errstate(all="ignore")
def test_each_row_is_normalised_as_if_alone(isa, rng, schedules, width, eps):
    x = awkward_rows(rng, width)
    weight, bias = ref.sample(rng, (2, width), "float32")
    y, mean, rstd = pynorm.layer_norm(x, weight, bias, eps=eps, return_stats=True)
    assert {SHORT, HANDED_OVER} <= schedules()
    ref.assert_normalised(y, ref.norm(x, 1, eps), weight, bias)
    if eps:
        np.testing.assert_array_equal(y[5:7], [bias, bias])
    wide, finite = ref.wide(x[:18]), np.s_[:18, 0]
    ref.assert_close(mean[finite], wide.mean(1), 1e-6 * np.abs(wide).mean(1))
    np.testing.assert_allclose(rstd[:5, 0], (wide.var(1)[:5] + eps).astype(float) ** -0.5, 2e-6)
    alone = [pynorm.layer_norm(row, weight, bias, eps=eps) for row in x]
    np.testing.assert_array_equal(y, alone)
    np.testing.assert_array_equal(y, pynorm.layer_norm(x, weight, bias, eps=eps, out=x))


@pytest.mark.parametrize("width", [24, 1000])
@np.errstate(all="ignore")
def test_rms_norm_of_awkward_rows(isa, rng, schedules, width):
    x, weight = awkward_rows(rng, width), ref.sample(rng, width, "float32")
    ref.assert_normalised(pynorm.rms_norm(x, weight), ref.norm(x, 1, 1e-5, "rms"), weight)
    assert {SHORT, HANDED_OVER} <= schedules()


@pytest.mark.parametrize("plane", [(3, 3), (4, 4), (7, 7)])
@np.errstate(all="ignore")
def test_a_group_that_is_handed_over_keeps_its_own_weights(isa, rng, schedules, plane):
    rows = awkward_rows(rng, 5 * plane[0] * plane[1])
    x = np.stack([rows, rows[::-1]]).reshape(2, -1, *plane)
    weight, bias = ref.sample(rng, (2, x.shape[1], 1, 1), "float32")
    y, mean, _ = pynorm.group_norm(x, len(rows), weight.ravel(), bias.ravel(), return_stats=True)
    assert {SHORT, HANDED_OVER} <= schedules()
    ref.assert_normalised(y, ref.group_norm(x, len(rows)), weight, bias)
    np.testing.assert_array_equal(mean[0], mean[1, ::-1])


def test_nan_and_padding_cost_no_second_schedule(isa, rng, schedules):
    x = ref.sample(rng, (9, 64), "float32")
    x[2], x[4, 7], x[6] = 0, np.nan, 3
    y = pynorm.layer_norm(x)
    assert HANDED_OVER not in schedules()
    np.testing.assert_array_equal(np.isnan(y).all(1), np.arange(9) == 4)
    assert y[[2, 6]].tobytes() == bytes(y[[2, 6]].nbytes)


@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_planes_of_every_size_stay_within_their_arrays(isa, rng, schedules, name):
    source, target = GuardedPages(), GuardedPages()
    weight, bias = ref.sample(rng, (2, 10, 1), name)
    for size in range(8, 70):
        x = source.place(ref.sample(rng, (1, 10, size), name), at_end=bool(size % 2))
        for activation in None, "silu":
            out = target.place(np.zeros_like(x), at_end=bool(size % 2))
            pynorm.group_norm(x, 5, weight.ravel(), bias.ravel(), activation=activation, out=out)
            ref.assert_normalised(out, ref.group_norm(x, 5), weight, bias, activation)
        assert SHORT in schedules()


@pytest.mark.parametrize("shape", [(3, 66, 30, 30), (37, 1400, 4, 4), (1, 1024, 9, 9)], ids=str)
def test_batches_depend_on_the_threads_and_the_bits_do_not(restore_threads, rng, schedules, shape):
    x = ref.sample(rng, shape, "float32", 0.9)  # some groups then need a pivot, and some do not
    groups = {66: 11, 1400: 70, 1024: 64}[shape[1]]
    weight, bias = ref.sample(rng, (2, shape[1], 1, 1), "float32")
    results = []
    for threads in 1, 2, 3:
        pynorm.set_num_threads(threads)
        results.append(pynorm.group_norm(x, groups, weight.ravel(), bias.ravel()))
        assert SHORT in schedules()
        np.testing.assert_array_equal(results[-1], results[0])
    ref.assert_normalised(results[0], ref.group_norm(x, groups), weight, bias)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(16, 300)),
    name=st.sampled_from(NARROW_FLOATS),
    mean=st.sampled_from([0, 1, 100]),
    step=st.sampled_from([1, 2, -1]),
)
def test_rows_with_gaps_and_a_weight_for_each_sample(seed, shape, name, mean, step):
    rng = np.random.default_rng(seed)
    x = ref.sample(rng, shape, name, mean)[:, ::step, : shape[2] - seed % 2]
    weight, bias = ref.sample(rng, (2, len(x), 1, x.shape[2]), name)
    ref.assert_normalised(pynorm.layer_norm(x, weight, bias), ref.norm(x, 2, 1e-5), weight, bias)
