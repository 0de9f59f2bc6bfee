"""Any byte but 0 is true. Pillow, for one, stores True as 255."""

import numpy as np
import pytest

import pynorm

SHAPES = [(4, 4), (3, 20_000), (700, 70), (3000, 3), (40, 9, 5)]


def odd_bools(rng, shape, share=0.5):
    x = (rng.integers(1, 256, shape, np.uint8) * (rng.random(shape) < share)).view(bool)
    return x, x.view(np.uint8) != 0


def assert_same_bytes(ours, expected):
    assert np.asarray(ours).dtype == np.asarray(expected).dtype
    assert np.asarray(ours).tobytes() == np.asarray(expected).tobytes()


@pytest.mark.parametrize("shape", SHAPES)
def test_statistics(pn, rng, shape):
    x, clean = odd_bools(rng, shape)
    for view in (lambda a: a, lambda a: a[:, ::2]):
        for where in (True, odd_bools(rng, view(x).shape, 0.8)[1]):
            ours = {} if where is True else {"where": where}
            for axis in (None, 0, -1):
                a, b = view(x), view(clean)
                assert_same_bytes(pn.sum(a, axis, **ours), b.sum(axis, where=where))
                assert_same_bytes(pn.max(a, axis, initial=False, **ours), b.any(axis, where=where))
                assert_same_bytes(pn.min(a, axis, initial=True, **ours), b.all(axis, where=where))
                for function in (pn.mean, pn.mean_std):
                    np.testing.assert_array_equal(
                        function(a, axis, **ours), function(b.view(np.uint8), axis, **ours)
                    )


def test_norms(pn, rng):
    x, clean = odd_bools(rng, (2, 6, 70))
    calls = [pn.layer_norm, pn.rms_norm, pn.instance_norm, lambda x: pn.mvn(x, 2)]
    for call in (*calls, lambda x: pn.group_norm(x, 2), lambda x: pn.normalize(x, 0.5, 2)):
        np.testing.assert_allclose(call(x), call(clean.view(np.uint8)), atol=1e-6)


def test_moments(isa, rng):
    x, clean = odd_bools(rng, (9, 40))
    moments = pynorm.Moments(0).update(x[:1]).update(x[1:])
    np.testing.assert_allclose([moments.mean, moments.std()], [clean.mean(0), clean.std(0)], 1e-12)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_element_settles_a_result_wherever_it_lies(isa, restore_threads, schedules, threads):
    pynorm.set_num_threads(threads)
    x = np.zeros(1_300_000, np.uint8)
    assert (pynorm.max(x.view(bool)), pynorm.argmax(x.view(bool))) == (False, 0)
    assert "fold: stopped early" not in schedules()
    for at in (0, 20_000, 600_000, len(x) - 1):
        x[:], x[at], x[-1] = 0, 128, 2
        true, false = x.view(bool), (x == 0)
        assert pynorm.min_max(true) == pynorm.min_max(false) == (False, True)
        assert (pynorm.max(true), pynorm.min(false)) == (True, False)
        assert pynorm.argmax(true) == pynorm.argmin(false) == at
        assert pynorm.argmax(true[::-1]) == 0
        assert not pynorm.max(true, where=false)
        assert at > 20_000 or "fold: stopped early" in schedules()
