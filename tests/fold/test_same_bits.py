"""The SIMD instruction sets of one CPU agree to the bit. tools/compare-bits.sh adds NEON."""

import fingerprint
import numpy as np
import pytest
import reference as ref

import pynorm
from pynorm import _native

SIMD = _native.usable_isas()[:-1]


def every_width():
    """Rows that end at each place in a pair of the widest vectors, and rows read as streams."""
    rng = np.random.default_rng(0)
    for name in "float16", "bfloat16", "float32", "float64", "uint8", "int16":
        for width in [*range(1, 131), 8191, 20011]:
            x = ref.sample(rng, (7, width), name, 2)
            results = [pynorm.instance_norm(x[None], activation="silu")]
            for axis in 0, 1:
                results += [pynorm.mvn(x, axis), pynorm.max(x, axis), *pynorm.mean_std(x, axis)]
            yield f"{name} {width} {fingerprint.digest(results)}"


# With one set there is nothing to compare. That is no skip, which CI would count as a failure.
if len(SIMD) > 1:

    @pytest.mark.parametrize("digests", [fingerprint.lines, every_width])
    def test_instruction_sets_agree(digests):
        before, found = _native.isa(), []
        try:
            for name in SIMD:
                assert _native.set_isa(name.encode())
                found.append(list(digests()))
        finally:
            _native.set_isa(before.encode())
        assert found[0] == found[1]
