"""Slow, plain references in extended precision or exact integers, and the error bounds."""

import math
from fractions import Fraction

import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES = [*FLOATS, *INTEGERS, "bool"]
ACTIVATIONS = [None, "relu", "silu", "gelu"]

_ULP = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}


def dtype_of(name):
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def is_float(dtype):
    return dtype.name in FLOATS


def sample(rng, shape, name, mean=0.0, std=1.0):
    """Normal floats, or integers over their whole range."""
    dtype = dtype_of(name)
    if name == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if name in INTEGERS:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    with np.errstate(all="ignore"):
        return np.asarray(rng.normal(mean, std, shape)).astype(dtype)


def wide(x):
    """Long doubles hold every input exactly, and its square."""
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        return (x.astype(np.float32) if x.dtype.name == "bfloat16" else x).astype(np.longdouble)


def _kept(x, where, skipna):
    kept = np.broadcast_to(True if where is None else np.asarray(where) != 0, x.shape)
    return kept & ~np.isnan(x) if skipna else kept


@np.errstate(all="ignore")
def moments(x, axis, where=None, skipna=False):
    """Count, mean, deviations and their sum of squares, with the reduced axes kept."""
    x = wide(x)
    kept = _kept(x, where, skipna)
    count = kept.sum(axis, keepdims=True)

    def total(values):
        return np.where(kept, values, 0).sum(axis, keepdims=True)

    rough = total(x) / count
    correction = total(x - rough) / count
    deviations = x - rough - correction
    mean = np.where(np.isfinite(rough), rough + correction, rough)
    return count, mean, deviations, total(deviations**2)


@np.errstate(all="ignore")
def activate(y, activation):
    if activation == "relu":
        return np.maximum(y, 0)
    if activation == "silu":
        return y / (1 + np.exp(-y))
    if activation == "gelu":
        erfc = np.frompyfunc(math.erfc, 1, 1)
        return y * np.asarray(erfc((-y / np.sqrt(wide(2))).astype(float)), float) / 2
    return y


@np.errstate(all="ignore")
def norm(x, axis, eps, scaling="inside", where=None, skipna=False):
    if scaling == "rms":
        x = wide(x)
        return x / np.sqrt((x**2).mean(axis, keepdims=True) + eps)
    count, _, deviations, squares = moments(x, axis, where, skipna)
    variance = squares / count
    divisor = {"mean": 1, "outside": np.sqrt(variance) + eps, "inside": np.sqrt(variance + eps)}
    return np.where(_kept(deviations, where, False), deviations / divisor[scaling], 0)


def group_norm(x, groups, eps=1e-5, channel_axis=1):
    moved = np.moveaxis(np.asarray(x), channel_axis, 1)
    y = norm(moved.reshape(len(moved), groups, -1), 2, eps)
    return np.moveaxis(y.reshape(moved.shape), 1, channel_axis)


def along(values, rank, axes):
    """Weights reshaped to broadcast along some axes."""
    shape = [1] * rank
    for axis, size in zip(sorted(axis % rank for axis in axes), np.shape(values), strict=True):
        shape[axis] = size
    return wide(values).reshape(shape)


@np.errstate(all="ignore")
def assert_close(actual, expected, bound):
    """Within `bound` where the expected value is finite in actual's dtype, and equal elsewhere."""
    actual = np.asarray(actual)
    assert actual.shape == np.shape(expected)
    stored = wide(np.asarray(expected).astype(float).astype(actual.dtype))
    got = wide(actual)
    good = (np.abs(got - expected) <= bound) | (got == stored) | (np.isnan(got) & np.isnan(stored))
    if not np.all(good):
        at = tuple(np.argwhere(~np.atleast_1d(good))[0].tolist())
        got, expected, bound = np.broadcast_arrays(np.atleast_1d(got), expected, bound)
        raise AssertionError(
            f"{np.sum(~good)} of {good.size} differ; "
            f"at {at}: {got[at]}, not {expected[at]} ± {bound[at]}"
        )


@np.errstate(all="ignore")
def assert_normalised(actual, plain, weight=1, bias=0, activation=None):
    """The documented bound on `plain`, carried through the weight, bias and activation."""
    name = np.asarray(actual).dtype.name
    tolerance = 1e-13 if name == "float64" else 4e-6
    expected = activate(plain * weight + bias, activation)
    bound = tolerance * np.maximum(1, np.abs(plain)) * np.abs(weight)
    bound = bound + 2 * _ULP["float64" if name == "float64" else "float32"] * np.abs(bias)
    if activation in ("silu", "gelu"):  # their slopes reach 1.13, and they err themselves
        bound = 1.13 * bound + tolerance / 4 * np.maximum(1, np.abs(expected))
    if name in ("float16", "bfloat16"):
        bound = bound + _ULP[name] * np.abs(expected) + (name == "float16") * 2.0**-24
    assert_close(actual, expected, bound)


def exact_integers(x, axis, dtype, mean=False, where=None, keepdims=False):
    """Sums or means of integers, rounded half to even and saturated."""
    kept = _kept(x, where, False)
    exact = np.where(kept, x, False).astype(np.uint8 if x.dtype == bool else x.dtype).astype(object)
    sums = np.asarray(exact.sum(axis, keepdims=keepdims), object)
    counts = kept.sum(axis, keepdims=keepdims) if mean else np.ones(sums.shape, int)
    limits = np.iinfo(dtype)
    results = [
        min(max(round(Fraction(int(total), max(int(count), 1))), limits.min), limits.max)
        for total, count in zip(sums.flat, np.ravel(counts), strict=True)
    ]
    return np.array(results, dtype).reshape(sums.shape)


@np.errstate(all="ignore")
def assert_sum(actual, x, axis, mean=False, where=None, skipna=False, keepdims=False):
    actual = np.asarray(actual)
    if not is_float(actual.dtype):
        expected = exact_integers(x, axis, actual.dtype, mean, where, keepdims)
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    kept = _kept(wide(x), where, skipna)
    values = np.where(kept, wide(x), 0)
    divisor = kept.sum(axis, keepdims=keepdims) if mean else 1
    expected = values.sum(axis, keepdims=keepdims) / divisor
    # For integers, only the reference rounds before the result does.
    tolerance = {"float64": 1e-14}.get(x.dtype.name, 1e-6 if is_float(x.dtype) else 1e-17)
    bound = tolerance * np.abs(values).sum(axis, keepdims=keepdims) / divisor
    name = actual.dtype.name
    if name != x.dtype.name or actual.itemsize == 2:
        bound = bound + _ULP[name] * np.abs(expected)
    least = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149, "float64": 5e-324}
    assert_close(actual, expected, bound + least[name])


@np.errstate(all="ignore")
def assert_mean_std(actual, x, axis, ddof=0, where=None, skipna=False, keepdims=False):
    count, mean, _, squares = moments(x, axis, where, skipna)
    std = np.where(count > ddof, np.sqrt(squares / (count - ddof)), np.nan)
    spread = np.nan_to_num(np.sqrt(squares / count))
    if not keepdims:
        mean, std, spread = (np.squeeze(each, axis) for each in (mean, std, spread))
    tolerance = 2e-6 if x.dtype.name in ("float16", "bfloat16", "float32") else 1e-12
    assert np.asarray(actual[0]).dtype == np.asarray(actual[1]).dtype == np.float64
    assert_close(actual[0], mean, tolerance * spread + 4e-16 * np.abs(mean) + 5e-324)
    assert_close(actual[1], std, tolerance * std + np.where(std > 0, 5e-324, 0))


@np.errstate(all="ignore")
def assert_extreme(
    actual, x, axis, greatest, where=None, skipna=False, initial=None, keepdims=False
):
    values = wide(x)
    kept = _kept(values, where, skipna)
    start = (-np.inf if greatest else np.inf) if initial is None else wide(initial)
    expected = (np.max if greatest else np.min)(
        values, axis, keepdims=keepdims, where=kept, initial=start
    )
    if initial is None:
        expected = np.where(kept.any(axis, keepdims=keepdims), expected, np.nan)
    assert np.asarray(actual).dtype.name == x.dtype.name
    np.testing.assert_array_equal(wide(actual), expected, strict=True)


def indices_of_extremes(x, axis, greatest, where=None, skipna=False, keepdims=False):
    """The first NaN, or else the first of the best selected elements; -1 if none is selected."""
    values = wide(x)
    kept = _kept(values, where, skipna)
    numbers = np.where(kept & ~np.isnan(values), values if greatest else -values, -np.inf)
    is_best = kept & (numbers == numbers.max(axis, keepdims=True)) & ~np.isnan(values)
    is_nan = kept & np.isnan(values)
    wins = np.where(is_nan.any(axis, keepdims=True), is_nan, is_best)
    return np.where(wins.any(axis, keepdims=keepdims), wins.argmax(axis, keepdims=keepdims), -1)
