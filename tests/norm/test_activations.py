"""SiLU and GELU alone. A constant group gives activation(bias), which exposes them exactly.

Run as a script, this sweeps every float32 and prints the worst errors.
"""

import numpy as np
import pytest
import reference as ref

import pynorm

# Of |error| / max(1, |y|), as docs/numerics.md states them.
BOUNDS = {("silu", "f4"): 3e-7, ("gelu", "f4"): 2e-7, ("silu", "f8"): 1e-15, ("gelu", "f8"): 1e-14}


def activated(values, activation, pn=pynorm):
    return pn.group_norm(
        np.zeros((1, len(values)), values.dtype), 1, None, values, activation=activation
    )[0]


@pytest.mark.parametrize(("activation", "dtype"), BOUNDS)
def test_a_sweep_of_all_magnitudes(isa, activation, dtype):
    everywhere = np.arange(0, 2**32, 85_331, dtype=np.uint32).view("f4")
    x = np.concatenate([everywhere[np.isfinite(everywhere)], np.linspace(-12, 12, 40_001)]).astype(
        dtype
    )
    expected = ref.activate(ref.wide(x), activation)
    ref.assert_close(
        activated(x, activation), expected, BOUNDS[activation, dtype] * np.maximum(1, abs(expected))
    )


@pytest.mark.parametrize("activation", ref.ACTIVATIONS[1:])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_far_ends(pn, activation, dtype):
    x = np.array([-3e38, -1000, 0, 1000, 3e38, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(activated(x, activation, pn), np.maximum(x, 0))


def sweep(activation, exact):
    worst = (0.0, 0.0)
    for start in range(0, 2**32, 2**22):
        x = np.arange(start, start + 2**22, dtype=np.uint32).view("f4")
        x = x[np.isfinite(x)]
        if len(x):
            expected = x * exact(x.astype(float))
            errors = abs(activated(x, activation) - expected) / np.maximum(1, abs(expected))
            worst = max(worst, (errors.max(), x[errors.argmax()]))
    print(f"{activation}: {worst[0]:.3g} at {worst[1]}")


if __name__ == "__main__":
    from scipy import special

    sweep("silu", special.expit)
    sweep("gelu", special.ndtr)
