"""Large norms write one unit while they sum the next, and small planes share a kernel call."""

import platform

import numpy as np
import pytest
import reference as ref
from memory import GuardedPages

import pynorm

BESIDE = "apply: beside the next sums"
OVERLAPS = platform.machine() in ("x86_64", "AMD64")


def unusual(x):
    """Gives a few of the rows, and a stretch of them, each kind of data that is summed again."""
    x[1] += 1e4
    x[len(x) // 3] *= 1e30
    x[len(x) // 2 : len(x) // 2 + 3] -= 50
    x[-3] = 0
    return x


def check_against_one_pass_at_a_time(call, x, schedules, at_end):
    """In place, no pass is put off."""
    expected = x.copy()
    call(expected, out=expected)
    assert BESIDE not in schedules()
    source = GuardedPages(x.nbytes).place(x, at_end=at_end)
    for threads in 1, 3:
        pynorm.set_num_threads(threads)
        out = GuardedPages(x.nbytes).place(np.full_like(x, np.nan), at_end=at_end)
        call(source, out=out)
        assert (BESIDE in schedules()) == OVERLAPS
        np.testing.assert_array_equal(out.view(np.uint32), expected.view(np.uint32))
    return expected


@pytest.mark.parametrize("width", [257, 288, 391, 2047])
@pytest.mark.parametrize("given", ["nothing", "weight", "both"])
def test_rows(isa, rng, schedules, restore_threads, width, given):
    x = unusual(ref.sample(rng, (170_000 // width, width), "float32"))
    weight, bias = ref.sample(rng, (2, width), "float32")
    params = {"nothing": (), "weight": (weight,), "both": (weight, bias)}[given]
    y = check_against_one_pass_at_a_time(
        lambda x, out: pynorm.layer_norm(x, *params, out=out), x, schedules, bool(width % 2)
    )
    ref.assert_normalised(y, ref.norm(x, 1, 1e-5), *params)


@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((3, 1280, 7, 7), 32),
        ((2, 320, 16, 16), 32),
        ((1, 200, 29, 29), 200),
        ((2, 640, 16, 16), 16),  # too long for the schedule of short rows
        ((1, 32, 70, 71), 8),  # read as four streams
        ((1, 12, 151, 151), 4),  # several blocks to a group
    ],
)
def test_planes(isa, rng, schedules, restore_threads, shape, groups):
    x = ref.sample(rng, shape, "float32")
    unusual(x.reshape(shape[0] * groups, -1))
    weight, bias = ref.sample(rng, (2, shape[1]), "float32")
    y = check_against_one_pass_at_a_time(
        lambda x, out: pynorm.group_norm(x, groups, weight, bias, out=out), x, schedules, True
    )
    ref.assert_normalised(y, ref.group_norm(x, groups), weight[:, None, None], bias[:, None, None])


@pytest.mark.parametrize("name", ["float32", "float16", "float64"])
@pytest.mark.parametrize("shape", [(3, 256, 4, 4), (1, 2560, 3, 3), (2, 64, 7, 7)])
def test_small_planes_share_a_call(isa, rng, schedules, name, shape):
    x = ref.sample(rng, shape, name, 3)
    weight, bias = ref.sample(rng, (2, shape[1], 1, 1), name)
    y = pynorm.group_norm(x, 32, weight.ravel(), bias.ravel(), activation="silu")
    assert ("apply: joined rows" if name == "float64" else "norm: short rows") in schedules()
    ref.assert_normalised(y, ref.group_norm(x, 32), weight, bias, "silu")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("name", "tiny"), [("float32", 1e-30), ("float64", 1e-200)])
def test_zeros_are_told_from_squares_that_underflow(isa, rng, schedules, axis, name, tiny):
    x = ref.sample(rng, (64, 64), name)
    groups = x.T if axis == 0 else x
    groups[5:9] = 0
    assert not pynorm.mvn(x, axis).take(range(5, 9), 1 - axis).any()
    assert "fold: again, scaled" not in schedules()
    groups[7, -2:] = tiny, -tiny  # both sums are still 0
    expected = np.zeros(64)
    expected[-2:] = 32**0.5, -(32**0.5)
    np.testing.assert_allclose(pynorm.mvn(x, axis).take(7, 1 - axis), expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 7, 7, 2048), (1, 8, 8, 2560), (1, 8, 8, 4480)])
def test_one_small_channels_last_sample(isa, rng, restore_threads, shape):
    x = ref.sample(rng, shape, "float32", 2)
    weight, bias = ref.sample(rng, (2, shape[-1]), "float32")
    results = []
    for threads in 1, 2, 3:
        pynorm.set_num_threads(threads)
        results.append(pynorm.group_norm(x, 32, weight, bias, channel_axis=-1))
        np.testing.assert_array_equal(results[-1], results[0])
    ref.assert_normalised(results[0], ref.group_norm(x, 32, channel_axis=-1), weight, bias)
