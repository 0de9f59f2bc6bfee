"""Data is read where it lies, in any byte order and direction, and `out` is written in place."""

import itertools
import tracemalloc

import numpy as np
import pytest
import reference as ref
from memory import GuardedPages, misaligned, scattered

import pynorm


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


@pytest.mark.parametrize("name", ["int16", "uint16", "int32", "int64", "float16", "float32", "f8"])
def test_either_byte_order_gives_the_same_statistics(pn, rng, name):
    name = np.dtype(name).name
    for shape, axis in (((3, 9001), 1), ((5, 131), 0), ((150, 70), 0), ((999, 3), 0), ((1,), 0)):
        x, where = ref.sample(rng, shape, name, 50), ref.sample(rng, shape, "bool")
        for options in ({}, {"where": where, "skipna": True}):
            for view in (lambda a: a, lambda a: np.repeat(a, 2, -1)[..., ::2]):
                other = view(swapped(x))
                ref.assert_sum(pn.mean(other, axis, **options), x, axis, True, **options)
                ref.assert_mean_std(pn.mean_std(other, axis, **options), x, axis, **options)
                found = pn.max(other, axis, initial=1, **options)
                ref.assert_extreme(found, x, axis, True, initial=1, **options)
            if name in ("int16", "uint16", "float32", "float64"):
                for function in (pn.sum, pn.mean_std):
                    ours, native = (function(a, axis, **options) for a in (swapped(x), x))
                    np.testing.assert_array_equal(ours, native, strict=True)


@pytest.mark.parametrize("name", ["int16", "int32", "float16", "float32", "float64"])
def test_either_byte_order_gives_the_same_norms(pn, rng, name):
    x = ref.sample(rng, (2, 6, 2100), name, 5)
    calls = [
        pn.layer_norm,
        lambda x: pn.mvn(x[..., :50:2], 2, dtype=np.float64),
        lambda x: pn.group_norm(x, 3, channel_axis=2, activation="silu"),
        lambda x: pn.normalize(x, np.arange(6), np.full(6, 3), channel_axis=1),
    ]
    for call in calls:
        bound = 2e-3 if name == "float16" else 1e-5
        ours, native = call(swapped(x)), call(x)
        assert (ours.shape, ours.dtype) == (native.shape, native.dtype)
        np.testing.assert_allclose(ours, native, bound, bound)


def test_a_big_endian_memory_map_is_not_copied(tmp_path, rng):
    x = rng.normal(size=(500, 1000)).astype(">f4")
    x.tofile(tmp_path / "frame")
    mapped, y = np.memmap(tmp_path / "frame", ">f4", "r", shape=x.shape), np.empty(x.shape, "f4")
    calls = [pynorm.max, pynorm.mean_std, pynorm.argmin, pynorm.Moments().update]
    for call in (*calls, lambda x: pynorm.layer_norm(x, out=y)):
        assert peak_bytes(lambda call=call: call(mapped)) < x.nbytes / 20
    assert pynorm.max(mapped) == x.max()


@pytest.mark.parametrize("name", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_any_axes_may_be_flipped(pn, rng, name, channels):
    x = rng.integers(0, 100, (5, 3, 901, channels)).astype(name)
    for steps in itertools.product((1, -1), repeat=3):
        view = x[:: steps[0], :, :: steps[1], :: steps[2]]
        for axis in (0, 1):
            np.testing.assert_array_equal(pn.sum(view, axis), view.sum(axis))
            np.testing.assert_array_equal(pn.min_max(view, axis), [view.min(axis), view.max(axis)])
            np.testing.assert_array_equal(pn.argmax(view, axis), view.argmax(axis))
        np.testing.assert_allclose(pn.mean_std(view, 0).std, view.std(0, float), 2e-6)


def test_reversed_groups_stay_inside_out(isa, rng, schedules):
    pages = GuardedPages()
    for pixels in range(2, 140):
        x = rng.integers(0, 256, (2, pixels, 3), np.uint8)[..., ::-1]
        for at_end in (True, False):
            out = pages.place(np.zeros((pixels, 3), np.uint8), at_end=at_end)
            assert (pynorm.max(x, 0, out=out) == x.max(0)).all()
    assert "stats: reversed groups" in schedules()


@pytest.mark.parametrize("name", ["uint8", "float16", "float32"])
def test_out_may_have_any_strides(pn, rng, name):
    x = ref.sample(rng, (4, 3, 50, 3), name)
    for axis, keepdims in itertools.product((0, 2, (0, 3), ()), (False, True)):
        for function in (pn.sum, pn.max, pn.std):
            expected = function(x, axis, keepdims=keepdims)
            zeros = np.zeros_like(expected)
            for out in (scattered(zeros, rng), scattered(zeros, rng), misaligned(zeros)):
                assert function(x, axis, keepdims=keepdims, out=out) is out
                np.testing.assert_allclose(out, expected, 2e-3 if name == "float16" else 2e-6, 1e-6)


def test_out_needs_no_temporary(rng):
    x = rng.random((3, 300, 400), np.float32)
    for out in (np.empty((400, 300), "f4").T, np.empty((300, 800), "f4")[::-1, ::2], x[0].copy()):
        for call in (pynorm.sum, pynorm.max, pynorm.var):
            assert peak_bytes(lambda f=call, y=out: f(x, 0, out=y)) < out.nbytes / 20


def test_an_error_leaves_out_unwritten(pn):
    x, out = np.ones((3, 20_000), np.float32), np.full(20_000, 7, np.float32)
    where = np.ones(x.shape, np.uint8)
    where[:, -1] = 0
    for mask in (where, where[0], np.False_):
        with pytest.raises(ValueError, match="max of no elements"):
            pn.max(x, 0, where=mask, out=out)
        assert (out == 7).all()
    where[1, -1] = 200
    assert (pn.max(x, 0, where=where, out=out) == 1).all()


@pytest.mark.parametrize("shape", [(130, 300), (1500, 300), (9000, 3)])
def test_drifting_frames_are_read_once(isa, rng, schedules, shape):
    x = (rng.normal(1000, 1, shape) + np.linspace(0, 100, shape[0])[:, None]).astype(np.float32)
    found = pynorm.mean_std(x, 0)
    assert "fold: again, recentred" not in schedules()
    ref.assert_mean_std(found, x, 0)
