"""torch tensors in and out."""

import sys

import numpy as np
import pytest

import pynorm
from pynorm import _native

pytestmark = pytest.mark.peer


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture(params=[True, False], ids=["DLPack", "attributes"])
def view(request, torch):
    """Both ways to read a tensor: the second serves a torch without DLPack's C API."""
    reader = _native.Torch(use_dlpack=request.param)
    return lambda tensor: reader.view(tensor, "x", False)


@pytest.mark.parametrize("name", ["bfloat16", "float32", "uint8", "bool"])
def test_tensors_in_and_out(torch, name):
    x = (torch.rand(5, 7) * 9).to(getattr(torch, name))
    assert torch.equal(pynorm.max(x), x.max())
    assert torch.equal(
        pynorm.min(x, 0, where=x == x, initial=1),
        x.amin(0).minimum(torch.tensor(1).to(x.dtype)),
    )
    torch.testing.assert_close(pynorm.sum(x, 1, dtype=torch.float64), x.double().sum(1))
    torch.testing.assert_close(pynorm.mean_std(x, 0, ddof=1).std, x.double().std(0))
    assert pynorm.mvn(x, 1, dtype=torch.bfloat16).dtype == torch.bfloat16
    out = torch.empty(7, 2, dtype=x.dtype)[:, 0]
    assert pynorm.max(x, 0, out=out) is out
    assert torch.equal(out, x.amax(0))


def test_gradients_are_refused_not_lost(torch):
    x, weight = torch.randn(2, 4), torch.nn.Parameter(torch.ones(4))
    with pytest.raises(ValueError, match="weight needs a gradient"):
        pynorm.layer_norm(x, weight)
    with pytest.raises(ValueError, match="x needs a gradient"):
        pynorm.sum(weight)
    product = (x * weight).sum()
    with torch.no_grad():
        assert pynorm.layer_norm(x, weight, out=x) is x
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_inference_mode(torch):
    with torch.inference_mode():
        x = torch.tensor([1.0, 3.0])
        assert pynorm.layer_norm(x, eps=0, out=x).tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "float64"])
def test_a_view_has_the_tensors_elements(torch, view, name):
    whole = (torch.rand(4, 6, 5) * 9).to(getattr(torch, name))
    for x in (whole, whole.permute(2, 0, 1)[1:, ::2], whole[1, 2, 3], whole[:, :1].expand(4, 3, 5)):
        np.testing.assert_array_equal(view(x).numpy(), x.clone().numpy(), strict=True)
    assert view(whole[:0]).shape == (0, 6, 5)


@pytest.mark.filterwarnings("ignore")  # torch calls several of these kinds experimental
def test_tensors_that_hold_no_plain_numbers(torch, view):
    from torch._subclasses import FakeTensorMode

    freed = torch.ones(8)
    freed_part = freed[2:]
    freed.untyped_storage().resize_(0)
    with FakeTensorMode():
        fake = torch.ones(8)[2:]
    for x in (
        torch.eye(2).to_sparse(),
        torch.eye(2).to_sparse_csr(),
        torch.empty(2, device="meta"),
        torch.ones(2, dtype=torch.cfloat),
        torch.ones(2).to(torch.float8_e5m2),
        torch.ones(2, dtype=torch.cfloat).conj().imag,
        torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.quint8),
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        torch._efficientzerotensor(8)[2:],
        freed,
        freed_part,
        fake,
    ):
        for call in (view, pynorm.sum):
            with pytest.raises(TypeError, match=r"^x "):
                call(x)
    with pytest.raises(TypeError, match=r"^x "):
        torch.vmap(pynorm.rms_norm)(torch.ones(2, 3))


def test_inputs_and_results_stay_resizable(torch):
    x, weight, out = torch.randn(2, 8), torch.ones(8), torch.empty(2, 8)
    where = x > 0
    results = [
        *pynorm.layer_norm(x, weight, return_stats=True),
        *pynorm.mean_std(x, 0, where=where),
        pynorm.rms_norm(x, out=out),
        pynorm.sum(x.bfloat16()),
    ]
    for tensor in (x, weight, where, *results):
        assert tensor.resize_(1000).untyped_storage().resize_(0).nbytes() == 0


@pytest.mark.parametrize("name", ["bool", "uint8", "uint16", "uint32", "int8"])
def test_sums_of_integers_are_int64_as_in_torch(torch, name):
    x = torch.ones(2, 3, dtype=getattr(torch, name))
    assert (pynorm.sum(x) + 1).item() == 7
    assert pynorm.sum(x, 0).dtype == torch.int64


def test_a_sum_may_still_go_to_uint64(torch):
    x, out = torch.ones(2, 3, dtype=torch.uint8), torch.empty(3, dtype=torch.uint64)
    assert pynorm.sum(x, 0, out=out).tolist() == [2, 2, 2]
    assert pynorm.sum(torch.tensor([2**62] * 3).to(torch.uint64)).item() == 3 * 2**62


def test_bfloat16_results_of_numpy_arrays(torch, monkeypatch):
    import ml_dtypes

    mean = pynorm.mean(np.float32([[1, 2], [2, 4]]), 0, dtype=torch.bfloat16)
    np.testing.assert_array_equal(mean, np.array([1.5, 3], ml_dtypes.bfloat16), strict=True)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match="install ml_dtypes"):
        pynorm.mvn([1.0, 2.0], 0, dtype=torch.bfloat16)
    assert pynorm.max(torch.ones(2).bfloat16(), initial=2.5).item() == 2.5


def test_a_failed_call_leaves_autograd_alone(torch):
    out = torch.zeros(3)
    with pytest.raises(ValueError, match="out has shape"):
        pynorm.rms_norm(torch.ones(4), out=out)
    assert out._version == 0


def test_a_default_device_does_not_move_results(torch):
    x = torch.ones(2, 3, dtype=torch.int32)
    with torch.device("meta"):
        assert pynorm.mean(x, 0).tolist() == [1, 1, 1]
        assert pynorm.max(x, 0).tolist() == [1, 1, 1]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_rms_norm_takes_torchs_default_eps(torch, name):
    x = torch.full((4,), 1e-8 if name == "float64" else 3e-4, dtype=getattr(torch, name))
    torch.testing.assert_close(pynorm.rms_norm(x, eps=None), torch.nn.functional.rms_norm(x, (4,)))


CALLS = {
    "norm": pynorm.rms_norm,
    "statistic": pynorm.sum,
    "only a weight": lambda weight: weight + pynorm.rms_norm(np.ones(6), weight).sum(),
    "Moments": lambda x: x + pynorm.Moments().update(x).mean,
    "region": lambda x: pynorm.yolo.region(
        x.reshape(1, 6, 1, 1), [(1, 1)], input_shape=(8, 8), layout="nchw"
    ),
    "nms": lambda x: pynorm.yolo.nms(x[None, :4], x[:1], 0.5),
}


@pytest.mark.filterwarnings("ignore")  # TorchScript is deprecated, and says so
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_tracers_are_refused(torch, call):
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.randn(6)
    for trace in (
        lambda function: torch.jit.trace(function, x),
        lambda function: make_fx(function)(x),
        lambda function: make_fx(function, pre_dispatch=True)(x),
    ):
        with pytest.raises(TypeError, match="torch is tracing"):
            trace(lambda x: call(x))


@pytest.mark.filterwarnings("ignore")  # torch warns that it breaks its graph at compiled code
def test_modes_that_record_no_graph_are_welcome(torch):
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.tensor([1.0, 3.0])
    with FlopCounterMode(display=False):
        assert pynorm.sum(x).item() == 4
    compiled = torch.compile(lambda x: pynorm.sum(x + 1) * 2, backend="eager")
    assert [compiled(x).item(), compiled(2 * x).item()] == [12, 20]
