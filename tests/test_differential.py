"""Random calls against the references. PYNORM_FUZZ_CASES sets how many; PYNORM_FUZZ_SEED which."""

import os
import pickle

import numpy as np
import pytest
import reference as ref
from memory import scattered

import pynorm

CASES = int(os.environ.get("PYNORM_FUZZ_CASES", "150"))
FIRST = int(os.environ.get("PYNORM_FUZZ_SEED", "0"))
SIZES = [
    1,
    1,
    2,
    2,
    3,
    3,
    4,
    5,
    7,
    8,
    9,
    16,
    17,
    31,
    32,
    33,
    40,
    64,
    100,
    129,
    260,
    700,
    2100,
    9000,
    70000,
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_shape(rng, least_rank=0, may_be_empty=True):
    most = pick(rng, [300] * 6 + [5000] * 8 + [40_000] * 3 + [300_000])
    shape = []
    for _ in range(rng.integers(least_rank, 6)):
        shape.append(pick(rng, [size for size in SIZES if size * np.prod(shape) <= most]))
    if shape and may_be_empty and rng.random() < 0.02:
        shape[0] = 0
    return tuple(int(size) for size in rng.permutation(shape))


def random_axes(rng, rank):
    if rng.random() < 0.1:
        return None
    return tuple(
        int(axis) - rank * pick(rng, [0, 1])
        for axis in rng.permutation(rank)[: rng.integers(rank + 1)]
    )


def random_values(rng, shape, name):
    if name not in ref.FLOATS:
        x = ref.sample(rng, shape, name)
        if name != "bool" and x.size and rng.random() < 0.5:  # a narrow band, anywhere in the range
            x = np.asarray(x % x.dtype.type(pick(rng, [1, 2, 100])) + x.flat[0] // x.dtype.type(5))
        return x
    huge, tiny = {"float16": (6e3, 1e-6), "float64": (1e300, 1e-310)}.get(name, (1e37, 1e-41))
    mean, std = pick(
        rng,
        [
            (0, 1),
            (0, 1),
            (3, 1),
            (4e4, 1),
            (1234, 0),
            (0, 0),
            (0, huge),
            (huge, huge / 1e3),
            (0, tiny),
            (0, tiny**0.6),
        ],
    )
    if shape and rng.random() < 0.2:  # each slice along one axis has its own place and size
        axis = rng.integers(len(shape))
        sizes = rng.choice([1, 1, 1e-3, 1 / max(std, mean, 1), tiny / max(std, 1)], shape[axis])
        sizes = ref.along(sizes, len(shape), [axis]).astype(float)
        mean, std = mean * sizes, std * sizes
    x = ref.sample(rng, shape, name, mean, std)
    if x.size and rng.random() < 0.2:
        x.flat[rng.integers(x.size, size=3)] = pick(rng, [np.nan, np.nan, np.inf, -np.inf])
    return x


def random_array(rng, shape, name=None):
    x = random_values(rng, shape, name or pick(rng, ref.DTYPES + ref.FLOATS + ["float32", "uint8"]))
    if x.dtype.kind in "fiu" and rng.random() < 0.05:
        x = x.astype(x.dtype.newbyteorder())
    if x.ndim and x.size and rng.random() < 0.05:
        return np.broadcast_to(np.take(x, [0], rng.integers(x.ndim)), shape)
    return pick(rng, [x, x.copy("F")]) if rng.random() < 0.5 else scattered(x, rng)


def random_selection(rng, shape):
    where = None
    if rng.random() < 0.4:
        sizes = [pick(rng, [size, size, 1]) for size in shape[pick(rng, [0, 0, 1]) :]]
        where = np.asarray(rng.random(sizes) < pick(rng, [0.5, 0.9, 0.02]))
        where = pick(rng, [where, np.asarray(where * np.uint8(128))])
        where = scattered(where, rng) if rng.random() < 0.3 else where
    return {"where": where, "skipna": rng.random() < 0.3}


def call_with_random_out(rng, function, x):
    """Call with a fresh result, and check that `out=` gives the same values."""
    result = np.asarray(function(x))
    mode = rng.random()
    if mode < 0.25:
        out = scattered(np.zeros_like(result), rng)
        assert function(x, out=out) is out
    elif (
        mode < 0.4
        and x.flags.writeable
        and (x.shape, x.dtype.name) == (result.shape, result.dtype.name)
    ):
        before = x.copy()
        out = function(x, out=x).copy()
        x[...] = before
    else:
        return [result]
    return [result, out]


def check_sum(rng, pn):
    x = random_array(rng, random_shape(rng))
    name = pick(rng, ["sum", "mean"])
    dtype = pick(
        rng, [None, None, pick(rng, ref.FLOATS + ([] if ref.is_float(x.dtype) else ref.INTEGERS))]
    )
    axis = random_axes(rng, x.ndim)
    options = {**random_selection(rng, x.shape), "keepdims": rng.random() < 0.3}

    def call(x, **out):
        return getattr(pn, name)(x, axis, dtype=dtype and ref.dtype_of(dtype), **options, **out)

    for result in call_with_random_out(rng, call, x):
        ref.assert_sum(result, x, axis, name == "mean", **options)


def check_extreme(rng, pn):
    x = random_array(rng, random_shape(rng))
    name, axis = pick(rng, ["min", "max"]), random_axes(rng, x.ndim)
    options = {**random_selection(rng, x.shape), "keepdims": rng.random() < 0.3}
    options["initial"] = pick(rng, [None, ref.sample(rng, (), x.dtype.name)])
    selected = np.broadcast_to(True if options["where"] is None else options["where"], x.shape)
    gives_nan = options["skipna"] and ref.is_float(x.dtype)
    if options["initial"] is None and not gives_nan and not selected.any(axis).all():
        with pytest.raises(ValueError, match="pass initial"):
            getattr(pn, name)(x, axis, **options)
        return
    for result in call_with_random_out(
        rng, lambda x, **out: getattr(pn, name)(x, axis, **options, **out), x
    ):
        ref.assert_extreme(result, x, axis, name == "max", **options)


def check_mean_std(rng, pn):
    x = random_array(rng, random_shape(rng))
    axis = random_axes(rng, x.ndim)
    options = {
        **random_selection(rng, x.shape),
        "keepdims": rng.random() < 0.3,
        "ddof": pick(rng, [0, 0, 1]),
    }
    ref.assert_mean_std(pn.mean_std(x, axis, **options), x, axis, **options)


def check_moments(rng, pn):
    x = random_array(rng, random_shape(rng, least_rank=1))
    axis = (0, *(axis for axis in range(1, x.ndim) if rng.random() < 0.5))
    skipna, halves = rng.random() < 0.5, [pynorm.Moments(axis), pynorm.Moments(axis)]
    for chunk in np.split(x, np.sort(rng.integers(len(x) + 1, size=4))):
        pick(rng, halves).update(chunk, skipna=skipna)
    moments = pickle.loads(pickle.dumps(halves[0])).merge(halves[1])
    ref.assert_mean_std((moments.mean, moments.std()), x, axis, skipna=skipna)


def norm_input(rng, least_rank):
    x = random_array(rng, random_shape(rng, least_rank, may_be_empty=False))
    # The bounds hold where float64 can hold the input.
    return np.asarray(x >> x.dtype.type(12)) if x.dtype.name in ("int64", "uint64") else x


def random_parameters(rng, shape):
    return [
        pick(rng, [None, scattered(ref.sample(rng, shape, pick(rng, ref.FLOATS)), rng)])
        for _ in range(2)
    ]


def assert_affine(results, plain, parameters, axes, activation=None):
    weight, bias = (
        neutral
        if values is None
        else ref.along(
            values.astype(results[0].dtype if results[0].itemsize == 8 else np.float32),
            plain.ndim,
            axes,
        )
        for neutral, values in zip((1, 0), parameters, strict=True)
    )
    for result in results:
        ref.assert_normalised(result, plain, weight, bias, activation)


def check_group_norm(rng, pn):
    x = norm_input(rng, 2)
    axis = int(rng.integers(1, x.ndim))
    channels = x.shape[axis]
    groups = pick(
        rng, [n for n in range(1, min(channels, 64) + 1) if channels % n == 0] + [channels]
    )
    parameters = random_parameters(rng, (channels,))
    options = {"eps": pick(rng, [1e-5, 1e-5, 0.1, 1e-300]), "channel_axis": axis}
    activation = pick(rng, ref.ACTIVATIONS if x.size < 50_000 else ref.ACTIVATIONS[:3])

    def call(x, **out):
        if groups == channels:
            return pn.instance_norm(x, *parameters, activation=activation, **options, **out)
        return pn.group_norm(x, groups, *parameters, activation=activation, **options, **out)

    results = call_with_random_out(rng, call, x)
    assert_affine(results, ref.group_norm(x, groups, **options), parameters, [axis], activation)


def check_layer_norm(rng, pn):
    x = norm_input(rng, 1)
    axes = random_axes(rng, x.ndim) or (x.ndim - 1,)
    weight, bias = random_parameters(
        rng, [x.shape[axis] for axis in sorted(a % x.ndim for a in axes)]
    )
    options = {"axis": axes, "eps": pick(rng, [1e-5, 1e-12, 1e-300])}
    if rng.random() < 0.6:
        results = call_with_random_out(
            rng, lambda x, **out: pn.layer_norm(x, weight, bias, **options, **out), x
        )
        assert_affine(results, ref.norm(x, **options), (weight, bias), axes)
    else:
        results = call_with_random_out(
            rng, lambda x, **out: pn.rms_norm(x, weight, **options, **out), x
        )
        assert_affine(results, ref.norm(x, **options, scaling="rms"), (weight, None), axes)


def broadcast_shape(rng, x):
    return tuple(pick(rng, [size, 1]) for size in x.shape)


def check_broadcast_weights(rng, pn):
    x = norm_input(rng, 1)
    axes = random_axes(rng, x.ndim) or (x.ndim - 1,)
    weight, bias = (random_parameters(rng, broadcast_shape(rng, x))[0] for _ in range(2))
    if rng.random() < 0.3:  # beside a bias in the usual form
        own = np.ones([x.shape[axis] for axis in sorted(a % x.ndim for a in axes)], np.float32)
        given, bias = own, ref.along(own, x.ndim, axes)
    else:
        given = bias
    results = call_with_random_out(
        rng, lambda x, **out: pn.layer_norm(x, weight, given, axis=axes, **out), x
    )
    assert_affine(results, ref.norm(x, axes, 1e-5), (weight, bias), range(x.ndim))


def check_broadcast_statistics(rng, pn):
    x = norm_input(rng, 2)
    given = pick(rng, ["float64", "float32"])
    mean = rng.normal(pick(rng, [0, 100, 4e4]), 1, broadcast_shape(rng, x)).astype(given)
    std = rng.uniform(0.1, 50, pick(rng, [mean.shape, broadcast_shape(rng, x)])).astype(given)
    std[rng.random(std.shape) < pick(rng, [0, 0.1])] = 0
    mean, std = (pick(rng, [each, scattered(each, rng)]) for each in (mean, std))
    results = call_with_random_out(rng, lambda x, **out: pn.normalize(x, mean, std, **out), x)
    with np.errstate(all="ignore"):
        plain = np.where(std == 0, 0 * ref.wide(x), (ref.wide(x) - mean) / std)
    assert_affine(results, plain, (None, None), [])


def check_masked_mvn(rng, pn):
    check_mvn(rng, pn, masked=True)


def check_mvn(rng, pn, masked=False):
    x = norm_input(rng, 0)
    selection = random_selection(rng, x.shape) if masked else {}
    axis, scaling = random_axes(rng, x.ndim), pick(rng, ["inside", "outside", "mean"])
    eps = pick(rng, [1e-9, 1e-9, 0.5, 1e-300])
    options = {"normalize_variance": False} if scaling == "mean" else {"eps_mode": scaling}
    options["dtype"] = pick(rng, [None, None, ref.dtype_of(pick(rng, ref.FLOATS))])
    options.update(selection)
    plain = ref.norm(x, axis, eps, scaling, **selection)
    for result in call_with_random_out(
        rng, lambda x, **out: pn.mvn(x, axis, eps=eps, **options, **out), x
    ):
        if scaling == "mean":  # the mean is a float64 sum, and nothing scales its error away
            finite = np.where(np.isfinite(ref.wide(x)), np.abs(ref.wide(x)), 0)
            reach = np.maximum(
                1, finite.max() * (1e-14 / (1e-13 if result.itemsize == 8 else 4e-6))
            )
            spoiled = ~np.isfinite(plain)
            ref.assert_normalised(
                np.where(spoiled, result.dtype.type(0), result),
                np.where(spoiled, 0, plain) / reach,
                reach,
            )
        else:
            ref.assert_normalised(result, plain)


def check_normalize(rng, pn):
    x = norm_input(rng, 1)
    axis = int(rng.integers(x.ndim))
    mean = rng.normal(pick(rng, [0, 100, 4e4]), 1, pick(rng, [x.shape[axis], 1]))
    std = rng.uniform(0.1, 50, pick(rng, [x.shape[axis], 1]))
    given = pick(rng, ["float64", "float32", "float32", "int32"])
    mean, std = mean.astype(given), (std + (given == "int32")).astype(given)
    dtype = pick(rng, [None, None, ref.dtype_of(pick(rng, ref.FLOATS))])
    results = call_with_random_out(
        rng, lambda x, **out: pn.normalize(x, mean, std, channel_axis=axis, dtype=dtype, **out), x
    )
    assert results[0].flags.c_contiguous
    plain = (ref.wide(x) - ref.along(mean, x.ndim, [axis])) / ref.along(std, x.ndim, [axis])
    assert_affine(results, plain, (None, None), [])


CHECKS = [
    check_sum,
    check_extreme,
    check_mean_std,
    check_moments,
    check_group_norm,
    check_layer_norm,
    check_mvn,
    check_normalize,
    check_broadcast_weights,
    check_broadcast_statistics,
    check_masked_mvn,
]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_random_calls(pn, check):
    for seed in range(FIRST, FIRST + CASES):
        try:
            check(np.random.default_rng([seed, CHECKS.index(check)]), pn)
        except BaseException:
            print(f"repeat with PYNORM_FUZZ_SEED={seed} PYNORM_FUZZ_CASES=1")
            raise
