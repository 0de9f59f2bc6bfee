"""A weight or bias near the ends of the range is right, though rstd * weight is out of it."""

from functools import partial

import numpy as np
import pytest
import reference as ref

import pynorm

NAMES = ["bfloat16", "float32", "float64"]
SHAPES = [(2, 4, 1, 3), (2, 6, 3, 3), (3, 4, 9, 11), (1, 64, 8, 8), (1, 2, 40, 70)]


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def test_a_large_weight_on_a_narrow_group(pn):
    y = pn.group_norm(np.float32([[[0, 1e-3, 2e-3, 1e-3]]]), 1, np.float32([1e37])).ravel()
    np.testing.assert_allclose(y, [-3.08607e36, 0, 3.08607e36, 0], atol=4e31)


def troubles(name):
    """The mean and std of x, and the sizes of weight and bias."""
    huge, root = (1e308, 1e150) if name == "float64" else (3e38, 1e18)
    return {
        "overflow": (0, 1e-3, huge / 30, 1),
        "overflow far from zero": (1, 1e-2, huge / 30, 1),
        "underflow": (0, root, 1e-12 / root, 0),
        "offset": (-5, 10, huge, huge),
    }


def norms(pn, x):
    """Each call, what it gives before weight and bias, and the axis of those."""
    yield partial(pn.group_norm, x, 2), ref.group_norm(x, 2), 1
    yield partial(pn.instance_norm, x), ref.norm(x, (2, 3), 1e-5), 1
    for axis in 1, 3:
        yield partial(pn.layer_norm, x, axis=axis), ref.norm(x, axis, 1e-5), axis
        rms = ref.norm(x, axis, 1e-5, "rms")
        yield lambda weight, _, axis=axis: pn.rms_norm(x, weight, axis=axis, eps=1e-5), rms, axis


@pytest.mark.parametrize("lay", [np.ascontiguousarray, channels_last, np.asfortranarray])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("trouble", list(troubles("float32")))
def test_every_norm(pn, rng, lay, name, trouble):
    mean, std, *sizes = troubles(name)[trouble]
    dtype, largest = ref.dtype_of(name), 1.797e308 if name == "float64" else 3.4e38
    for shape in SHAPES:
        x = lay(ref.sample(rng, shape, name, mean, std))
        for call, plain, axis in norms(pn, x):
            weight, bias = (size * rng.uniform(0.8, 1, shape[axis]) for size in sizes)
            weight, bias = weight.astype(dtype), (bias * isinstance(call, partial)).astype(dtype)
            y = call(weight, bias)
            weight, bias = ref.along(weight, 4, [axis]), ref.along(bias, 4, [axis])
            # A result within rounding of the largest float may or may not overflow.
            in_doubt = abs(abs(plain * weight + bias) / largest - 1) < 0.01
            y[in_doubt] = np.nan
            ref.assert_normalised(y, np.where(in_doubt, np.nan, plain), weight, bias)


@pytest.mark.parametrize("lay", [np.ascontiguousarray, channels_last])
def test_a_constant_group_gives_the_bias_under_any_weight(pn, lay):
    x, bias = lay(np.full((1, 4, 9, 9), 7, np.float32)), np.float32([1, -2, 3, 0])
    y = pn.group_norm(x, 2, np.full(4, 3e38, np.float32), bias, activation="relu")
    np.testing.assert_array_equal(y, np.broadcast_to(bias.clip(0)[:, None, None], x.shape))


def test_only_such_weights_are_kept_apart(rng, schedules):
    x = ref.sample(rng, (2, 4, 9, 9), "float32", 0, 1e-3)
    pynorm.group_norm(x, 2, np.float32([1e30, 0, 1e-30, -1]), np.float32([0, 1e38, 1, 1]))
    assert "apply: weights kept apart" not in schedules()
    pynorm.group_norm(x, 2, np.float32([1, 1, 1, -1e37]))
    assert "apply: weights kept apart" in schedules()
