"""The modules' short way to the kernels, against the way that every other call takes."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynorm
from pynorm import _native

pytestmark = pytest.mark.peer

DTYPES = st.sampled_from(["float32", "float64", "bfloat16", "float16"])
SIZES = st.sampled_from([1, 2, 3, 8, 17])


@pytest.fixture(params=["dlpack", "attributes"])
def reader(request, torch):
    """Both ways to read a tensor. Old releases of torch have only the second."""
    _native.the_torch().__init__(use_dlpack=request.param == "dlpack")
    yield
    _native.the_torch().__init__()


@settings(max_examples=150)
@given(
    kind=st.sampled_from(["group_norm", "instance_norm", "layer_norm", "rms_norm"]),
    shape=st.lists(SIZES, min_size=2, max_size=5),
    dtypes=st.tuples(DTYPES, DTYPES, DTYPES),
    data=st.data(),
)
def test_the_same_bits(torch, reader, kind, shape, dtypes, data):
    dtypes, activation, is_last = [getattr(torch, each) for each in dtypes], None, False
    if kind in ("layer_norm", "rms_norm"):
        size = data.draw(st.integers(1, len(shape)))
        sizes, extra, options = shape[-size:], (), {"axis": tuple(range(-size, 0))}
    else:
        groups = data.draw(SIZES)
        shape[1] *= groups
        shape[-1] += 1
        size = groups if kind == "group_norm" and len(shape) > 2 else 1
        if kind == "instance_norm":
            shape = shape if len(shape) > 2 else [*shape, 2]
        activation = data.draw(st.sampled_from([None, "relu", "silu", "gelu"]))
        is_last = kind == "group_norm" and len(shape) > 3 and data.draw(st.booleans())
        sizes, options = shape[1:2], {"activation": activation}
        extra = (size if kind == "group_norm" else shape[1],)

    x, dy = (torch.randn(shape).to(dtypes[0]) for _ in range(2))
    if is_last:
        x, dy = (each.movedim(1, -1).contiguous().movedim(-1, 1) for each in (x, dy))
    weight, bias = (
        torch.randn(sizes).to(t) if data.draw(st.booleans()) else None for t in dtypes[1:]
    )
    bias = None if kind == "rms_norm" else bias
    name = "group_norm" if extra else kind
    parameters = (weight,) if kind == "rms_norm" else (weight, bias)

    quick = x, weight, bias, (kind, size, 1e-5, activation)
    y = getattr(pynorm, name)(x, *extra, *parameters, eps=1e-5, **options)
    found = getattr(pynorm, f"{name}_backward")(dy, x, *extra, *parameters, eps=1e-5, **options)
    torch.testing.assert_close(_native.quick_forward(*quick, False)[0], y, rtol=0, atol=0)
    got = _native.quick_backward(dy, *quick, None)[: len(found)]
    torch.testing.assert_close(got, tuple(found), rtol=0, atol=0)


def test_unusual_tensors_take_another_way(torch, modules, reader):
    x, weight, functional = torch.randn(3, 4), torch.randn(4), torch.nn.functional
    unaligned = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1).copy_(weight)
    for rows, factors in [
        (x, torch.randn(8)[::2]),
        (x, weight[:1].expand(4)),
        (x, unaligned),
        (torch._neg_view(x), weight),
        (x.reshape(3, *[1] * 8, 4), weight),
        (x[:0], weight),
        (torch.nn.Parameter(x), weight),
    ]:
        wanted = functional.layer_norm(rows, (4,), factors.clone())
        torch.testing.assert_close(modules.functional.layer_norm(rows, (4,), factors), wanted)
    for unusual in x.to_sparse(), x.int(), x.cfloat(), x.to("meta"), torch._efficientzerotensor(4):
        assert not _native.quick_forward(unusual, None, None, ("layer_norm", 1, 0.1, None), True)


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float64"])
def test_weights_mapped_from_a_file_need_not_be_aligned(torch, reader, name):
    x, dy, weight = (
        torch.randn(shape).to(getattr(torch, name)) for shape in ((3, 40), (3, 40), 40)
    )
    mapped = torch.frombuffer(bytearray(weight.nbytes + 3), dtype=x.dtype, offset=3).copy_(weight)
    settings = "layer_norm", 1, 1e-5, None
    got, wanted = (
        (
            _native.quick_forward(x, each, each, settings, False)[0],
            *_native.quick_backward(dy, x, each, each, settings, None),
        )
        for each in (mapped, weight)
    )
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_a_gradient_that_lies_otherwise_than_x(torch, modules):
    x = torch.randn(2, 4, 3, 3).contiguous(memory_format=torch.channels_last).requires_grad_()
    for dy in torch.randn(2, 4, 3, 3), torch.randn(3).expand(2, 4, 3, 3):
        got, wanted = (
            torch.autograd.grad(home.group_norm(x, 2), x, dy)
            for home in (modules.functional, torch.nn.functional)
        )
        torch.testing.assert_close(got, wanted)


@pytest.mark.linux
def test_large_results_ask_for_huge_pages(torch, modules):
    def has_asked(tensor):
        middle = tensor.data_ptr() + tensor.nbytes // 2
        text = Path("/proc/self/smaps").read_text()
        areas = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", text, re.M | re.S)
        return any("hg" in flags for a, b, flags in areas if int(a, 16) <= middle < int(b, 16))

    x = torch.ones(768).expand(12_000, 768).contiguous()  # malloc maps this much afresh
    for y in modules.functional.layer_norm(x, (768,)), pynorm.layer_norm(x):
        assert has_asked(y) == Path("/sys/kernel/mm/transparent_hugepage").exists()
