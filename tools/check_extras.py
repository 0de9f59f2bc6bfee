"""Use each extra's main paths once. With `-W error` and old versions, this tests lower bounds."""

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
    for name in "sum", "mean", "max", "mean_std", "std", "argmax":
        assert_allclose(*da.compute(getattr(pynorm, name)(lazy, 0)), getattr(pynorm, name)(x, 0))
    for call in pynorm.layer_norm, lambda array: pynorm.median(array, -1):
        assert_allclose(call(lazy).compute(), call(x))


def check_opencl() -> None:
    assert pynorm.mean_std(np.uint8([1, 3]), backend="opencl") == (2, 1)


if __name__ == "__main__":
    check_torch()
    check_dask()
    check_opencl()
