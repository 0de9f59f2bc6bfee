"""No kernel touches a byte outside its arrays: every short length, against guard pages."""

import numpy as np
import pytest
import reference as ref
from memory import GuardedPages

import pynorm

LENGTHS = range(1, 131)
NAMES = ["float16", "bfloat16", "float32", "float64", "uint8", "int16", "int32", "int64"]


@pytest.fixture(scope="module")
def pages():
    return [GuardedPages() for _ in range(4)]


def places(length):
    """Against each guard page, and at a misalignment that runs through all 64 with the length."""
    return [{"at_end": True}, {"at_end": False}, {"at_end": True, "gap": length % 64}]


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_every_length_at_every_misalignment(isa, rng, pages, name):
    for length in LENGTHS:
        x = ref.sample(rng, (1, length), name, 2)
        expected = pynorm.layer_norm(x)
        ref.assert_normalised(expected, ref.norm(x, 1, 1e-5))
        around = pages[1].bytes[-(x.nbytes + 128) :]
        for gap in range(32):
            around[:] = 0xA5
            out = pages[1].place(x, gap=31 - gap)
            pynorm.layer_norm(pages[0].place(x, gap=gap), out=out)
            assert out.tobytes() == expected.tobytes()
            out.view(np.uint8)[:] = 0xA5
            assert around.tobytes() == b"\xa5" * len(around)


@pytest.mark.parametrize("name", NAMES)
def test_norms(isa, rng, pages, name):
    for length in LENGTHS:
        x = ref.sample(rng, (2, 3, length), name)
        weight = ref.sample(
            rng, length, "float64" if x.itemsize > 2 and name != "float32" else "float32"
        )
        calls = [
            lambda x, w, **out: pynorm.layer_norm(x, w, w, **out),
            lambda x, w, **out: pynorm.instance_norm(
                x, w, w, channel_axis=2, activation="silu", **out
            ),
            lambda x, w, **out: pynorm.group_norm(x, 1, activation="gelu", **out),
        ]
        for call in calls:
            expected = call(x, weight)
            for place in places(length):
                out = pages[2].place(np.zeros_like(expected), **place)
                call(pages[0].place(x, **place), pages[1].place(weight, **place), out=out)
                assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_reductions(isa, rng, pages, name):
    for length in LENGTHS:
        x, mask = ref.sample(rng, (3, length), name), ref.sample(rng, (3, length), "bool")
        axis, where = length % 2, mask if length % 4 < 2 else None
        ref.assert_mean_std(pynorm.mean_std(x, axis, where=where), x, axis, where=where)
        ref.assert_extreme(
            pynorm.max(x, axis, where=where, initial=0), x, axis, True, where, initial=0
        )
        for axis in (0, 1):
            for function, options in (
                (pynorm.sum, {}),
                (pynorm.min, {"initial": 1}),
                (pynorm.mean_std, {}),
            ):
                for where in (None, mask):
                    expected = np.asarray(function(x, axis, where=where, **options)).tobytes()
                    for place in places(length)[:2]:
                        guarded = None if where is None else pages[1].place(where, **place)
                        result = function(
                            pages[0].place(x, **place), axis, where=guarded, **options
                        )
                        assert np.asarray(result).tobytes() == expected


@pytest.mark.parametrize("name", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_interleaved_channels(isa, rng, pages, name, channels):
    for length in LENGTHS:
        x = pages[0].place(ref.sample(rng, (length, channels), name))
        np.testing.assert_array_equal(pynorm.normalize(x.T, 0, 1), x.T)
        np.testing.assert_array_equal(pynorm.max(x, 0), x.max(0))
        np.testing.assert_array_equal(pynorm.min(x, 1), x.min(1))
