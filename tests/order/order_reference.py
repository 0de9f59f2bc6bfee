"""Plain versions of the order statistics, one result at a time, and data to try them on."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOATS = [np.dtype(each) for each in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
INTEGERS = [np.dtype(each) for each in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "?")]
DTYPES = FLOATS + INTEGERS
PICKING = ["lower", "higher", "nearest"]
METHODS = ["linear", "midpoint", *PICKING]


def is_float(dtype):
    return np.dtype(dtype).kind in "fV"


def spread_out(rng, shape, dtype):
    """Integers of every size, or floats of both signs."""
    dtype = np.dtype(dtype)
    if is_float(dtype):
        return (rng.standard_normal(shape) * 30).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def sky(rng, shape, dtype):
    """Noise round 60, with outliers on both sides."""
    x = rng.normal(60, 4, shape) + (rng.random(shape) < 0.06) * rng.uniform(-40, 50, shape)
    return (x > 58 if np.dtype(dtype) == bool else x).astype(dtype)


def each_result(function, x, axis, where, outputs):
    """Applies `function` to each result's selected values. Its outputs make a new first axis."""
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).astype(int))
    mask = np.broadcast_to(True if where is None else where != 0, x.shape)
    x, mask = (np.moveaxis(each, axes, range(-len(axes), 0)) for each in (x, mask))
    shape = x.shape[: x.ndim - len(axes)]
    found = np.empty((outputs, *shape), object)
    for index in np.ndindex(shape):
        found[(slice(None), *index)] = function(np.asarray(x[index])[mask[index]])
    return found


def quantiles(x, qs, axis=None, method="linear", where=None, skipna=False):
    """Python numbers, exact until they are rounded once to float64."""

    def of_values(values):
        if is_float(values.dtype):
            values = values.astype(float)
            if np.isnan(values).any():
                values = values[~np.isnan(values)] if skipna else values[:0]
        values = np.sort(values)
        return [at(values, (len(values) - 1) * q) if len(values) else math.nan for q in qs]

    def at(values, place):
        if method in PICKING:
            rank = {"lower": math.floor, "higher": math.ceil, "nearest": round}[method](place)
            return values[rank].item()
        low, high = values[math.floor(place)].item(), values[math.ceil(place)].item()
        if math.isinf(low) or math.isinf(high):
            return low + high
        weight = Fraction(1, 2) if method == "midpoint" else Fraction(place % 1)
        return float(Fraction(low) + (Fraction(high) - Fraction(low)) * weight)

    return each_result(of_values, x, axis, where, len(qs))


def clipped(x, axis=None, where=None, *, sigma=3.0, sigma_lower=None, sigma_upper=None, maxiters=5,
            cenfunc="median", stdfunc="std", ddof=0):  # fmt: skip
    def of_values(values):
        kept = values = values[np.isfinite(values)]
        lower = upper = iterations = 0
        while len(kept) and iterations != maxiters:
            centre, spread = getattr(np, cenfunc)(kept), kept.std()
            if stdfunc == "mad_std":
                spread = 1.482602218505602 * np.median(abs(kept - np.median(kept)))
            lower = centre - spread * (sigma_lower or sigma)
            upper = centre + spread * (sigma_upper or sigma)
            before, kept = kept, kept[(lower <= kept) & (kept <= upper)]
            iterations = maxiters if len(kept) == len(before) else iterations + 1
        if axis is not None:
            kept = values[(lower <= values) & (values <= upper)]
        if not len(kept):
            return [math.nan] * 3
        return [kept.mean(), np.median(kept), kept.std(ddof=ddof) if len(kept) > ddof else math.nan]

    return each_result(of_values, x.astype(float), axis, where, 3).astype(float)


def check_quantiles(found, x, qs, axis=None, method="linear", **options):
    expected = quantiles(x, qs, axis, method, **options)
    keeps_dtype = method in PICKING or is_float(x.dtype)
    assert found.dtype == (x.dtype.newbyteorder("=") if keeps_dtype else np.float64)
    assert found.shape == expected.shape
    if not is_float(found.dtype):
        assert found.tolist() == expected.tolist()
        return
    # Interpolating in float64 errs by a few units in the last place of the larger neighbour.
    rounding = absolute = 0
    if method not in PICKING:
        ends = [quantiles(x, qs, axis, each, **options).astype(float) for each in PICKING[:2]]
        absolute = np.nan_to_num(np.maximum(*np.abs(ends)), posinf=0) * 2.0**-51
        facts = ml_dtypes.finfo(found.dtype)
        rounding = float(facts.eps) * 0.5001
        absolute = absolute + float(facts.smallest_subnormal)
    found, expected = found.astype(float), expected.astype(float)
    np.testing.assert_array_equal(found[~np.isfinite(expected)], expected[~np.isfinite(expected)])
    with np.errstate(invalid="ignore"):
        is_close = abs(found - expected) <= absolute + rounding * abs(expected)
    assert is_close[np.isfinite(expected)].all(), (found, expected)


def check_clipped(found, x, axis=None, **options):
    expected = clipped(x, axis, **options)
    assert all(each.dtype == np.float64 for each in found)
    np.testing.assert_allclose(np.array(found), expected, rtol=1e-12, atol=1e-12, equal_nan=True)
