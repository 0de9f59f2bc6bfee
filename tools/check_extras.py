"""Use each extra's main paths once. With `-W error` and old versions, this tests lower bounds."""

import warnings

import dask.array as da
import numpy as np
import torch
from numpy.testing import assert_allclose

import pynorm
import pynorm.torch

x = np.random.default_rng(0).normal(3, 2, (4, 6, 8)).astype(np.float32)


def check_torch() -> None:
    tensor = torch.tensor(x, requires_grad=True)
    nn = torch.nn
    for layer in nn.GroupNorm(2, 6), nn.InstanceNorm1d(6), nn.LayerNorm(8), nn.RMSNorm(8):
        results = []
        for _ in ("torch's", "pynorm's"):
            y = layer(tensor)
            with torch.no_grad():
                results.append([y, layer(tensor)])
            results[-1] += torch.autograd.grad(y.sin().sum(), tensor)
            assert type(pynorm.torch.convert(layer)).__module__.startswith("pynorm")
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    with torch.no_grad():
        compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(compiled(tensor), layer(tensor))
        torch.testing.assert_close(pynorm.mean(tensor.bfloat16(), 1), tensor.bfloat16().mean(1))


def check_dask() -> None:
    lazy = da.from_array(x, chunks=(1, 3, -1))
    positive, exact = abs(lazy), abs(x).astype(np.float64)  # so that every bound is relative
    for name, bound in {"sum": 1e-6, "mean": 1e-6, "std": 2e-6, "max": 0, "argmax": 0}.items():
        assert_allclose(
            getattr(pynorm, name)(positive, 0).compute(), getattr(exact, name)(0), bound
        )
    assert_allclose(da.compute(*pynorm.mean_std(positive, 0)), [exact.mean(0), exact.std(0)], 2e-6)
    assert_allclose(pynorm.median(positive, -1).compute(), np.median(exact, -1), 2**-24)
    normalised = (exact - exact.mean(-1, keepdims=True)) / exact.std(-1, keepdims=True)
    error = abs(pynorm.layer_norm(positive, eps=0).compute() - normalised)
    assert np.all(error <= 4e-6 * np.maximum(1, abs(normalised)))


def check_opencl() -> None:
    # Beside a later pytools, pyopencl 2024.1 warns about its own cache, whatever the kernel.
    warnings.filterwarnings("ignore", "pytools.persistent_dict .* enabling safe_sync")
    assert pynorm.mean_std(np.uint8([1, 3]), backend="opencl") == (2, 1)


if __name__ == "__main__":
    check_torch()
    check_dask()
    check_opencl()
