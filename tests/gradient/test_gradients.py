"""The backward calls against long doubles, within the documented bounds."""

import math

import numpy as np
import pytest
import reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import GuardedPages, scattered

import pynorm

ULP = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


@np.errstate(all="ignore")
def slope(z, activation):
    if activation == "silu":
        sigmoid = 1 / (1 + np.exp(-z))
        return sigmoid * (1 + z * (1 - sigmoid))
    if activation == "gelu":
        below = np.vectorize(math.erfc, otypes=[float])(-z.astype(float) / math.sqrt(2)) / 2
        return below + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return (z > 0) * 1.0 if activation == "relu" else 1


def assert_within(actual, like, expected, size, tolerance):
    if like is None:
        assert actual is None
        return
    assert (np.shape(actual), actual.dtype.name) == (like.shape, like.dtype.name)
    rounding = ULP.get(like.dtype.name, np.finfo("f8" if like.itemsize > 4 else "f4").eps)
    least = 2.0**-24 if like.dtype.name == "float16" else 1e-44
    bound = tolerance * size + rounding * np.abs(expected) + least
    ref.assert_close(actual, expected.reshape(like.shape), bound.reshape(like.shape))


@np.errstate(all="ignore")
def assert_gradients(got, given, shapes, axes, eps=1e-5, activation=None, rms=False):
    """`shapes` are those in which dy and x, the weight and the bias broadcast together."""
    dy, x, weight, bias = given
    tolerance = 1e-11 if x.dtype == np.float64 else 1e-5
    w, b = (
        ref.wide(neutral) if each is None else ref.wide(each).reshape(shape)
        for each, neutral, shape in zip((weight, bias), (1, 0), shapes[1:], strict=True)
    )
    up, values = (ref.wide(each).reshape(shapes[0]) for each in (dy, x))
    centred = values if rms else ref.moments(values, axes)[2]
    rstd = 1 / np.sqrt((centred**2).mean(axes, keepdims=True) + eps)
    n = centred * rstd
    g = up * slope(n * w + b, activation)
    mean = 0 if rms else (g * w).mean(axes, keepdims=True)
    dx = rstd * (g * w - mean - n * (g * w * n).mean(axes, keepdims=True))
    reach = np.maximum(1, np.abs(n))
    size = rstd * np.abs(up * w).max(axes, keepdims=True) * reach.max(axes, keepdims=True) ** 2
    assert_within(got[0], x, dx, size + 0 * dx, tolerance)
    terms = (g * n, np.abs(up) * reach), (g, np.abs(up))
    for actual, like, shape, (term, size) in zip(got[1:], given[2:], shapes[1:], terms):  # noqa: B905
        summed = tuple(i for i, extent in enumerate(shape) if extent == 1)
        assert_within(actual, like, term.sum(summed), size.sum(summed), tolerance)


def check_groups(dy, x, groups, weight, bias, **options):
    got = pynorm.group_norm_backward(dy, x, groups, weight, bias, **options)
    split, by_channel = (len(x), groups, x.shape[1] // groups, -1), (1, groups, -1, 1)
    by_channel = np.empty(x.shape[1]).reshape(by_channel).shape
    assert_gradients(got, (dy, x, weight, bias), (split, by_channel, by_channel), (2, 3), **options)
    return got


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def arrays(rng, shape, name, mean=0.0, parameters=None):
    dy, x = ref.sample(rng, shape, name, 0.5), ref.sample(rng, shape, name, mean)
    return dy, x, *ref.sample(rng, (2, *(parameters or shape[1:2])), name)


@pytest.mark.parametrize("activation", ref.ACTIVATIONS)
@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize("name", ref.FLOATS)
def test_group_norm(isa, rng, schedules, name, layout, activation):
    for shape, groups, mean in ((2, 6, 5, 7), 2, 0), ((3, 36, 33), 4, 40_000), ((1, 3, 1100), 3, 9):
        dy, x, weight, bias = arrays(rng, shape, name, mean)
        dx = check_groups(layout(dy), layout(x), groups, weight, bias, activation=activation)[0]
        assert dx.strides[1:] == layout(x).strides[1:]
        planes = "planes" if shape[-1] > 512 else "small planes"
        assert f"gradient of {planes if layout is np.asarray else 'pixels'}" in schedules()


@pytest.mark.parametrize("activation", [None, "silu"])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((37, 70, 4, 4), 35), ((5, 66, 7, 7), 11), ((35, 70, 3), 1), ((17, 3, 512), 3)],
    ids=str,
)
def test_small_planes(isa, restore_threads, rng, schedules, shape, groups, activation):
    """Uneven slices and blocks, groups of many planes, and the longest sums in one lane."""
    dy, x, weight, bias = arrays(rng, shape, "float32", 40_000)
    pynorm.set_num_threads(1)
    alone = check_groups(dy, x, groups, weight, bias, activation=activation)
    assert "gradient of small planes" in schedules()
    pynorm.set_num_threads(3)
    shared = pynorm.group_norm_backward(dy, x, groups, weight, bias, activation=activation)
    assert [each.tobytes() for each in shared] == [each.tobytes() for each in alone]


@pytest.mark.parametrize("activation", [None, "silu"])
@pytest.mark.parametrize("name", ["float32", "bfloat16", "float64"])
def test_planes_of_every_size(isa, rng, name, activation):
    """A plane's last vector overlaps the one before it by any number of lanes."""
    for size in *range(1, 36), 513, 521, 528:
        dy, x, weight, bias = arrays(rng, (2, 4, size), name, mean=size % 2 * 100)
        check_groups(dy, x, 2, weight, bias, activation=activation)


@pytest.mark.parametrize("mean", [0, 40_000])
@pytest.mark.parametrize("name", ref.FLOATS)
def test_layer_and_rms_norm(isa, rng, schedules, name, mean):
    for shape in (70, 37), (3, 1100), (1, 1), (300, 16):
        given = dy, x, weight, bias = arrays(rng, shape, name, mean)
        shapes = shape, (1, shape[1]), (1, shape[1])
        assert_gradients(pynorm.layer_norm_backward(*given), given, shapes, 1)
        got = pynorm.rms_norm_backward(dy, x, weight)
        assert len(got) == 2
        assert_gradients(got, given, shapes, 1, rms=True)
        got = pynorm.layer_norm_backward(dy, x, None, bias)
        assert_gradients(got, (dy, x, None, bias), shapes, 1)
    assert "gradient of rows" in schedules()


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.lists(st.sampled_from([1, 2, 3, 4, 18]), min_size=2, max_size=4))
def test_any_strides_dtypes_axes_and_broadcasts(seed, shape):
    rng, shape = np.random.default_rng(seed), tuple(shape)

    def array(shape, name):
        values = ref.sample(rng, shape, name, 3)
        return scattered(values, rng) if rng.random() < 0.6 else values

    name = rng.choice(ref.FLOATS)
    dy, x = array(shape, rng.choice([name, "float32"])), array(shape, name)
    weight, bias = (array(shape[1:2], name) if rng.random() < 0.7 else None for _ in range(2))
    check_groups(dy, x, math.gcd(shape[1], 6), weight, bias, activation=rng.choice([None, "silu"]))

    axes = tuple(sorted(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()))
    usual = tuple(size if i in axes else 1 for i, size in enumerate(shape))
    loose = tuple(int(rng.choice([size, 1])) for size in shape)
    weight, bias = array(loose, name), array(tuple(shape[i] for i in axes), "float32")
    bias = bias.astype(float) if name == "float64" else bias
    got = pynorm.layer_norm_backward(dy, x, weight, bias, axis=axes)
    assert_gradients(got, (dy, x, weight, bias), (shape, loose, usual), axes)


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize(("mean", "std", "eps"), [(1e37, 1e36, 1e-5), (0, 1e-30, 0), (7, 0, 1e-5)])
def test_extreme_data(isa, rng, layout, mean, std, eps):
    dy, _, weight, bias = arrays(rng, (2, 6, 21), "float32")
    x = ref.sample(rng, dy.shape, "float32", mean, std)
    check_groups(layout(dy), layout(x), 3, weight, bias, eps=eps, activation="silu")


def test_a_nan_spoils_only_its_own_group(isa, rng):
    dy, x, weight, bias = arrays(rng, (2, 4, 9), "float32")
    x[0, 0, 0] = np.nan
    for layout in np.asarray, channels_last:
        dx, dweight, _ = pynorm.group_norm_backward(layout(dy), layout(x), 2, weight, bias)
        assert np.isnan(dx).all(2).tolist() == [[True, True, False, False], [False] * 4]
        assert np.isnan(dweight).tolist() == [True, True, False, False]


@pytest.mark.parametrize("name", ["bfloat16", "float32", "float64"])
def test_nothing_is_read_past_an_array(isa, rng, name):
    pages = [GuardedPages() for _ in range(4)]
    for size in range(1, 36):
        given = arrays(rng, (2, size, size), name)
        dy, x, weight, bias = (place.place(each) for place, each in zip(pages, given, strict=True))
        np.testing.assert_array_equal(
            pynorm.layer_norm_backward(dy, x, weight, bias)[0],
            pynorm.layer_norm_backward(*given)[0],
        )
        for axis, activation in (1, None), (1, "silu"), (2, "silu"):
            options = {"channel_axis": axis, "activation": activation}
            np.testing.assert_array_equal(
                pynorm.group_norm_backward(dy, x, 1, weight, bias, **options)[0],
                pynorm.group_norm_backward(*given[:2], 1, *given[2:], **options)[0],
            )


@pytest.mark.slow
@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize("shape", [(1, 4, 70_001), (1, 600, 500)])
def test_long_sums_on_any_threads(restore_threads, rng, schedules, shape, layout):
    dy, x, weight, bias = arrays(rng, shape, "float32", 40_000)
    dy, x, rows = layout(dy), layout(x), x.reshape(-1, shape[1])

    def results(threads):
        pynorm.set_num_threads(threads)
        return (
            *pynorm.group_norm_backward(dy, x, 1, weight, bias, activation="silu"),
            *pynorm.layer_norm_backward(rows[::-1].copy(), rows, weight, bias),
        )

    alone = results(1)
    assert "gradient shared by parts" not in schedules()
    check_groups(dy, x, 1, weight, bias, activation="silu")
    shapes = rows.shape, (1, shape[1]), (1, shape[1])
    assert_gradients(alone[3:], (rows[::-1], rows, weight, bias), shapes, 1)
    for threads in 2, 3:
        assert [each.tobytes() for each in results(threads)] == [each.tobytes() for each in alone]
        assert ("gradient shared by parts" in schedules()) == (pynorm.get_num_threads() > 1)


def test_empty_arrays_lists_and_integers():
    dx, dweight, dbias = pynorm.layer_norm_backward(np.ones((0, 3)), np.ones((0, 3)), np.ones(3))
    assert (dx.shape, dweight.tolist(), dbias) == ((0, 3), [0, 0, 0], None)
    dx, dweight = pynorm.rms_norm_backward([1, 0], np.uint8([1, 7]), [2, 2], eps=0)
    assert (dx.dtype, dweight.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose([*dx, *dweight], [0.392, -0.056, 0.2, 0], 1e-6)
    long = np.longdouble([1, 7])
    dx, dweight = pynorm.rms_norm_backward([1, 0], long, long * 0 + 2, eps=0)
    assert dx.dtype == dweight.dtype == np.longdouble
    np.testing.assert_allclose([*dx, *dweight], [0.392, -0.056, 0.2, 0], 1e-14)


def test_bad_arguments():
    x = np.ones((2, 4, 3))
    with pytest.raises(ValueError, match=r"dy has shape \(2, 4\); x's shape"):
        pynorm.layer_norm_backward(x[..., 0], x)
    with pytest.raises(TypeError, match="dy has dtype complex"):
        pynorm.rms_norm_backward(x.astype(complex), x)
    with pytest.raises(ValueError, match="num_groups is 3"):
        pynorm.group_norm_backward(x, x, 3)
    with pytest.raises(ValueError, match="bias has shape"):
        pynorm.group_norm_backward(x, x, 2, None, np.ones(3))


def test_other_back_ends_refuse(backend):
    if backend is None:
        assert not pynorm.rms_norm_backward([0.0], [1.0], backend="cpu")[0].any()
        return
    with pytest.raises(pynorm.BackendError, match="lacks gradients"):
        pynorm.rms_norm_backward([0.0], [1.0], backend=backend)
