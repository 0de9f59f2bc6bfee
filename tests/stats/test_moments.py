import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference as ref
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import GuardedPages, scattered
from processes import run

import pynorm


@pytest.mark.parametrize("name", ["uint8", "int16", "int32", "float32", "float64"])
def test_chunks_of_different_sizes_agree_with_the_whole(isa, rng, name):
    x = ref.sample(rng, (500, 7, 3), name, 1e4)
    where = ref.sample(rng, (500, 7, 1), "bool")
    moments = pynorm.Moments((0, 1))
    for part in np.split(np.arange(500), [1, 1, 40, 333]):
        assert moments.update(np.asfortranarray(x[part]), where=where[part]) is moments
    np.testing.assert_array_equal(moments.count, np.full(3, where.sum()), strict=True)
    ref.assert_mean_std((moments.mean, moments.std(1)), x, (0, 1), ddof=1, where=where)
    np.testing.assert_allclose(moments.var(), moments.std() ** 2, 1e-15)


def test_many_tiny_chunks_after_an_outlier(rng):
    x = np.append(1e6, rng.normal(size=3000))
    moments = pynorm.Moments()
    for value in x:
        moments.update(value)
    ref.assert_mean_std((moments.mean, moments.std()), x, None)


def test_dtypes_mix_and_constants_stay_constant():
    moments = (
        pynorm.Moments().update(np.uint8([7] * 5)).update(np.float32([7, np.nan]), skipna=True)
    )
    moments.merge(moments).merge(pynorm.Moments())
    assert (moments.count, moments.mean, moments.std()) == (12, 7, 0)


def test_before_any_data():
    moments = pickle.loads(pickle.dumps(pynorm.Moments(0)))
    assert moments.count == 0
    assert np.isnan([moments.mean, moments.var(), moments.std()]).all()


def test_merging_shares_nothing():
    first = pynorm.Moments(0).update([[1.0, 2.0]])
    for other in (pynorm.Moments(0).merge(first), copy.copy(first)):
        other.update([[3.0, 4.0]])
        np.testing.assert_array_equal([first.mean, other.mean], [[1, 2], [2, 3]])


def test_a_failure_changes_nothing():
    moments = pynorm.Moments(0).update(np.ones((2, 3)))
    before = pickle.dumps(moments)
    with pytest.raises(ValueError, match=r"x gives results of shape \(4,\).*\(3,\)"):
        moments.update(np.ones((2, 4)))
    with pytest.raises(ValueError, match=r"other gives results of shape \(\)"):
        moments.merge(pynorm.Moments().update([1]))
    with pytest.raises(ValueError, match="where has shape"):
        moments.update(np.ones((2, 3)), where=np.ones(2, bool))
    with pytest.raises(TypeError, match="x has dtype complex"):
        moments.update(np.ones((2, 3), complex))
    with pytest.raises(TypeError, match="other must be a Moments"):
        moments.merge(np.ones(3))
    assert pickle.dumps(moments) == before


def test_threads_may_share_one():
    moments = pynorm.Moments()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(moments.update, np.arange(4000).reshape(400, 10)))
    assert (moments.count, moments.mean) == (4000, pytest.approx(1999.5, 1e-15))


def test_a_stored_version_1_loads_and_goes_on():
    """It was Moments(axis=(0, 1)) after float64 [[[1, 1e9], [3, 1e9 + 4]]]."""
    moments = pickle.loads((Path(__file__).parents[1] / "stored/moments-v1.pickle").read_bytes())
    np.testing.assert_array_equal(
        [moments.count, moments.mean, moments.std()], [[2, 2], [2, 1e9 + 2], [1, 2]]
    )
    moments.update([[[5, 1e9 + 8]]])
    np.testing.assert_allclose([moments.mean, moments.std(1)], [[3, 1e9 + 4], [2, 4]], 1e-15)


def test_a_later_version_is_refused_by_name():
    state = {**pynorm.Moments().__getstate__(), "version": 2}
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        pynorm.Moments().__setstate__(state)


def test_any_mixture_of_frames_and_stacks(isa):
    @settings(max_examples=60)
    @given(st.integers(0, 2**32), st.sampled_from(ref.DTYPES))
    def check(seed, name):
        rng = np.random.default_rng(seed)
        shape = [(1,), (17,), (300,), (5, 19), (40, 3)][rng.integers(5)]
        size = rng.choice([1, 1e-310, 1e-200, 1e200, 1e307]) if name == "float64" else 1
        x = ref.sample(rng, (24, *shape), name, rng.choice([0, 9]) * size, size)
        x[: rng.integers(4)] = 0
        if name in ref.FLOATS:
            x[rng.random(x.shape) < rng.choice([0, 0.02])] = rng.choice([np.nan, np.inf])
        where, skipna = np.ones(x.shape, bool), rng.random() < 0.5
        moments = pynorm.Moments(0)
        for part in np.split(np.arange(24), np.sort(rng.integers(0, 24, rng.integers(2, 20)))):
            chunk, mask = scattered(x[part], rng), None
            if rng.random() < 0.3 and name != "bfloat16":
                chunk = chunk.astype(chunk.dtype.newbyteorder())
            if rng.random() < 0.3:
                mask = where[part] = scattered(rng.random(chunk.shape) < 0.5, rng)
            if rng.random() < 0.2:
                other = pynorm.Moments(0).update(chunk, where=mask, skipna=skipna)
                moments.merge(pickle.loads(pickle.dumps(other)))
            else:
                moments.update(chunk, where=mask, skipna=skipna)
        ref.assert_mean_std((moments.mean, moments.std()), x, 0, where=where, skipna=skipna)
        np.testing.assert_array_equal(moments.count, ref.moments(x, 0, where, skipna)[0][0])
        stored = pickle.loads(pickle.dumps(moments))
        np.testing.assert_array_equal([stored.mean, stored.var()], [moments.mean, moments.var()])

    check()


def test_frames_far_from_zero_after_an_outlier(rng):
    x = rng.normal(1e12, 1, (3000, 16))
    x[0, :8] += 1e6
    x[:, -1] = 0.1
    moments = pynorm.Moments(0)
    for frame in x:
        moments.update(frame[None])
    ref.assert_mean_std((moments.mean, moments.std()), x, 0)


@pytest.mark.parametrize("pixels", [1, 20])
def test_the_largest_values_have_a_finite_mean(isa, pixels):
    largest = np.finfo(float).max
    for values in ([largest] * 3, [1e308, 1e308], [-largest, largest, largest], [0, 1, largest]):
        x, moments = np.repeat(np.c_[values], pixels, 1), pynorm.Moments(0)
        for frame in x:
            moments.update(frame[None])
        assert np.isfinite([moments.mean, moments.std()]).all()
        ref.assert_mean_std((moments.mean, moments.std()), x, 0)


def test_an_update_allocates_nothing_like_the_state(rng):
    frames = rng.random((9, 300, 300), np.float32)
    moments = pynorm.Moments(0).update(frames[:1], skipna=True)
    tracemalloc.start()
    moments.update(frames[:1]).update(frames, skipna=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames[0].nbytes / 10


@pytest.mark.parametrize("name", ["uint8", ">i2", "float32"])
def test_frames_are_not_read_past_their_ends(isa, rng, name):
    pages = GuardedPages(), GuardedPages()
    for length in (*range(16, 70), 255, 257):
        x = rng.integers(0, 100, (1, length)).astype(name)
        where = pages[1].place(np.ones(x.shape, bool))
        assert (pynorm.Moments(0).update(pages[0].place(x), where=where).mean == x).all()


def test_channels_last_and_first_merge(rng):
    image = rng.random((4, 5, 3))
    both = pynorm.Moments((0, 1)).update(image).merge(pynorm.Moments((1, 2)).update(image.T))
    np.testing.assert_allclose([both.count, both.std()], [[40] * 3, image.std((0, 1))], 1e-12)


def test_readers_see_only_whole_updates_while_two_merge_each_other():
    frame = np.ones((1, 50_000), np.float32)
    a, b = (pynorm.Moments(0).update(frame) for _ in range(2))

    def work(mine, other):
        for _ in range(15):
            mine.update(frame, skipna=True).merge(other)
            counts = other.count
            assert counts.min() == counts.max()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (a, b), (b, a)))


def test_an_instance_never_waits_for_another():
    busy, free = pynorm.Moments(), pynorm.Moments()
    with busy._lock:
        thread = threading.Thread(target=free.update, args=([1, 2],))
        thread.start()
        thread.join(300)
        assert free.count == 2


def test_a_fork_during_updates_leaves_the_child_a_whole_state():
    code = """
        import os, signal, threading, warnings
        import numpy as np, pynorm
        warnings.simplefilter("ignore")
        frame, stop = np.ones((1, 200_000), np.float32), threading.Event()
        moments = pynorm.Moments(0).update(frame)
        def feed():
            while not stop.is_set():
                moments.update(frame, skipna=True)
        thread = threading.Thread(target=feed)
        thread.start()
        codes = []
        for _ in range(8):
            if not (child := os.fork()):
                signal.alarm(300)
                counts = moments.update(frame).count
                os._exit(int(counts.min() != counts.max() or pynorm.Moments().update(3).mean != 3))
            codes.append(os.waitpid(child, 0)[1])
        stop.set()
        print(set(codes))
    """
    assert run(code) == "{0}"


@pytest.mark.parametrize("name", ["uint8", "int16", "uint16"])
@pytest.mark.parametrize("depth", [1, 3, 40])
def test_small_integers_give_the_bits_of_one_call_however_they_are_cut(isa, rng, name, depth):
    x = rng.integers(np.iinfo(name).min, np.iinfo(name).max, (120, 37), name)
    for where in (None, rng.random(x.shape) < 0.8):
        halves = pynorm.Moments(0), pynorm.Moments(0)
        for turn, top in enumerate(range(0, len(x), depth)):
            rows = slice(top, top + depth)
            halves[turn % 2].update(x[rows], where=None if where is None else where[rows])
        moments = pickle.loads(pickle.dumps(halves[0])).merge(halves[1])
        expected = pynorm.mean_std(x, 0, where=where)
        np.testing.assert_array_equal([moments.mean, moments.std()], expected)
