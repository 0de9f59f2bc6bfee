"""Running a norm on tensors: directly, under autograd, or as an op in `torch.ops.pynorm`.

One description serves every norm. `kind` is the name of torch's function. `size` is the number of
groups, or for layer and RMS norm that of the last axes; instance norm ignores it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from .. import _native

_PLAIN = (Tensor, nn.Parameter)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_library = torch.library.Library("pynorm", "DEF")

# kind, size, eps and activation
_Settings = tuple[str, int, float, str | None]


def run(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    kind: str,
    size: int,
    eps: float,
    activation: str | None = None,
    *,
    may_change: bool = False,
) -> Tensor | None:
    """The norm, or None where torch's own op must run.

    `may_change` says that the code which this replaces keeps no reference to x for the backward
    pass, so that its caller may write to x, as in `x += norm(x)`.
    """
    if not _suits_pynorm(x, weight, bias):
        return None
    is_recorded = torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in (x, weight, bias)
    )
    if is_recorded:
        layout = _layout(kind, x)  # torch's own norms keep a copy of an x with gaps too
        may_change = may_change or (kind == "rms_norm" and _is_copied_by_rms_norm(x))
        x = x.clone(memory_format=layout) if may_change else x.contiguous(memory_format=layout)
    # The dispatcher takes longer than a small norm, so it is used only if someone watches it.
    if torch.compiler.is_compiling() or _has_modes():
        return _as_op(x, weight, bias, kind, size, eps, activation)
    if is_recorded:
        return _Differentiable.apply(x, weight, bias, (kind, size, eps, activation), None)
    return _forward(x, weight, bias, (kind, size, eps, activation))


def _is_copied_by_rms_norm(x: Tensor) -> bool:
    """torch's own keeps a float32 copy of a half."""
    return bool(x.element_size() == 2)


def activate(y: Tensor, activation: str | None) -> Tensor:
    """With torch's ops, for when they ran the norm too. TorchScript compiles this."""
    if activation is None:
        return y
    if activation == "relu":
        return functional.relu(y)
    return functional.silu(y) if activation == "silu" else functional.gelu(y)


def _has_modes() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_torch_function_mode_enabled())


def _is_transformed() -> bool:
    # Under nested torch.func transforms, requires_grad speaks only of the innermost.
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


def _suits_pynorm(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
    for tensor in (x, weight, bias):
        if tensor is not None and not (
            type(tensor) in _PLAIN
            and tensor.is_cpu
            and tensor.dtype in _FLOATS
            and tensor.layout == torch.strided
        ):
            return False
    # A saved graph should load where pynorm is not installed.
    is_saved = torch.jit.is_tracing() or torch.compiler.is_exporting()
    return not (x.is_nested or is_saved or _is_transformed())


# ---- The kernels ----


def _describe(kind: str, size: int, eps: float, activation: str | None) -> _native.Norm:
    if kind == "layer_norm" or kind == "rms_norm":
        axis = -1 if size == 1 else range(-size, 0)
        return _native.LayerNorm(axis, eps) if kind == "layer_norm" else _native.RmsNorm(axis, eps)
    return _native.GroupNorm(size if kind == "group_norm" else None, 1, activation, eps)


def _layout(kind: str, x: Tensor) -> torch.memory_format:
    """Models call `.view` on a norm's result, so it is laid out as torch's own is."""
    if kind in ("group_norm", "rms_norm") and x.dim() in (4, 5) and not x.is_contiguous():
        last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        if x.is_contiguous(memory_format=last):
            return last
    return torch.contiguous_format


def _in_memory(tensor: Tensor | None) -> Tensor | None:
    """Autograd hands over zeros that have no memory, sparse gradients and lazy negations."""
    if tensor is None:
        return None
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    return tensor.to_dense().resolve_neg()


def _laid_out(tensor: Any, layout: torch.memory_format) -> Tensor:
    return _in_memory(tensor).contiguous(memory_format=layout)  # type: ignore[union-attr]


def _forward(x: Tensor, weight: Tensor | None, bias: Tensor | None, settings: _Settings) -> Tensor:
    if quick := _native.quick_forward(x, weight, bias, settings, False):
        return quick[0]
    x, parameters = _laid_out(x, _layout(settings[0], x)), (_in_memory(weight), _in_memory(bias))
    return _describe(*settings).run(_native.torch_backend(), x, parameters, None, False)


def _backward(
    dy: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any
) -> list[Tensor]:
    """The gradients of those of x, the weight and the bias that are not None."""
    layout = _layout(settings[0], x)
    dy, x = _laid_out(dy, layout), _laid_out(x, layout)
    weight, bias = _in_memory(weight), _in_memory(bias)
    found = _native.quick_backward(dy, x, weight, bias, settings, None) or _native.differentiate(
        _describe(*settings), _native.torch_backend(), dy, x, weight, bias
    )
    return [each for each in found if each is not None]


# ---- Autograd ----


def _torchs_gradients(dy: Tensor, saved: list[Tensor | None], settings: _Settings) -> list[Tensor]:
    """`_backward` in torch's own ops, which can be differentiated and batched."""
    kind, size, eps, activation = settings
    with torch.enable_grad():
        # Aliases, so that a weight which also went into x is not followed that way too.
        x, weight, bias = inputs = [
            t if t is None else t.view_as(t) if t.requires_grad else t.detach().requires_grad_()
            for t in saved
        ]
        assert x is not None
        if kind == "layer_norm":
            y = functional.layer_norm(x, x.shape[-size:], weight, bias, eps)
        elif kind == "rms_norm":
            y = functional.rms_norm(x, x.shape[-size:], weight, eps)
        else:  # torch's channels-last kernel is inaccurate on data far from zero
            groups = size if kind == "group_norm" else x.shape[1]
            y = functional.group_norm(x.contiguous(), groups, weight, bias, eps)
        y = activate(y, activation)
    given = [t for t in inputs if t is not None]
    return list(torch.autograd.grad(y, given, dy, create_graph=torch.is_grad_enabled()))


def _gradients(ctx: Any, dy: Tensor) -> Sequence[Tensor | None]:
    """Those of x, the weight and the bias."""
    saved = x, weight, bias = ctx.saved_tensors
    is_usual = not (is_dynamo_compiling() or torch.is_grad_enabled())
    if is_usual and (quick := _native.quick_backward(dy, x, weight, bias, ctx.settings, ctx.stats)):
        return quick
    if torch.compiler.is_compiling():
        found = torch.ops.pynorm.norm_backward(dy, x, weight, bias, *ctx.settings)
    elif (
        torch.is_grad_enabled()
        or _is_transformed()
        or torch._C._functorch.is_legacy_batchedtensor(dy)
    ):
        found = _torchs_gradients(dy, saved, ctx.settings)
    elif type(dy) is not Tensor or _has_modes():
        found = torch.ops.pynorm.norm_backward(dy, x, weight, bias, *ctx.settings)
    else:
        found = _backward(dy, x, weight, bias, *ctx.settings)
    remaining = iter(found)
    return [None if each is None else next(remaining) for each in saved]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        settings: _Settings,
        done: tuple[Tensor, bytes | None] | None,
    ) -> Tensor:
        """`done` is y and its statistics, if the caller has them already."""
        ctx.save_for_backward(x, weight, bias)
        ctx.settings = settings
        done = done or _native.quick_forward(x, weight, bias, settings, True)
        y, ctx.stats = done or (_forward(x, weight, bias, settings), None)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return (*_gradients(ctx, dy), None, None)


# For calls that the compiled checks have passed. Function.apply adds only what torch.func needs.
record = super(torch.autograd.Function, _Differentiable).apply


def record_rms(x: Tensor, *rest: Any) -> Tensor:
    return record(x.clone() if _is_copied_by_rms_norm(x) else x, *rest)


# ---- torch.ops.pynorm, through which torch.compile and dispatch modes see the norms ----


def _define(name: str, kind: str, arguments: str) -> None:
    names = ["x", *(each.split()[-1] for each in arguments.split(", "))]

    def split(values: tuple[Any, ...]) -> tuple[Tensor, Tensor | None, Tensor | None, _Settings]:
        given = dict(zip(names, values, strict=True))
        size = given.get("num_groups", given.get("last_axes", 0))
        settings = kind, size, given["eps"], given.get("activation")
        return given["x"], given["weight"], given.get("bias"), settings

    def fake(x: Tensor, *rest: Any) -> Tensor:
        return torch.empty_like(x, memory_format=_layout(kind, x))

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.settings = split(inputs)
        ctx.save_for_backward(*tensors)
        ctx.stats = None

    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        found = dict(zip(("x", "weight", "bias"), _gradients(ctx, dy), strict=True))
        return tuple(map(found.get, names))

    _library.define(f"{name}(Tensor x, {arguments}) -> Tensor")
    _library.impl(name, lambda *values: _forward(*split(values)), "CPU")
    torch.library.register_fake(f"pynorm::{name}", fake, lib=_library)
    torch.library.register_autograd(f"pynorm::{name}", backward, setup_context=keep, lib=_library)


def _as_op(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    kind: str,
    size: int,
    eps: float,
    activation: str | None,
) -> Tensor:
    ops = torch.ops.pynorm
    if kind == "layer_norm":
        return ops.layer_norm.default(x, size, weight, bias, eps)
    if kind == "rms_norm":
        return ops.rms_norm.default(x, size, weight, eps)
    if activation is not None:
        x, size = (x, size) if kind == "group_norm" else (x.contiguous(), x.shape[1])
        return ops.activated_group_norm.default(x, size, weight, bias, eps, activation)
    if kind == "group_norm":
        return ops.group_norm.default(x, size, weight, bias, eps)
    return ops.instance_norm.default(x, weight, bias, eps)


def _fake_backward(
    dy: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, kind: str, *rest: Any
) -> list[Tensor]:
    parameters = (each.new_empty(each.shape) for each in (weight, bias) if each is not None)
    return [torch.empty_like(x, memory_format=_layout(kind, x)), *parameters]


_AFFINE = "Tensor? weight, Tensor? bias, float eps"
_define("group_norm", "group_norm", f"int num_groups, {_AFFINE}")
_define("activated_group_norm", "group_norm", f"SymInt num_groups, {_AFFINE}, str activation")
_define("instance_norm", "instance_norm", _AFFINE)
_define("layer_norm", "layer_norm", f"int last_axes, {_AFFINE}")
_define("rms_norm", "rms_norm", "int last_axes, Tensor? weight, float eps")

_library.define(
    "norm_backward(Tensor dy, Tensor x, Tensor? weight, Tensor? bias, "
    "str kind, SymInt size, float eps, str? activation) -> Tensor[]"
)
_library.impl("norm_backward", _backward, "CPU")
torch.library.register_fake("pynorm::norm_backward", _fake_backward, lib=_library)
