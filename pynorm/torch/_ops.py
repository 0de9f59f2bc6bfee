"""The norms as torch custom ops, `torch.ops.pynorm.*`, so that `torch.compile` sees through them.

Models call `.view` on a norm's result, so each op lays its result out as torch's own does.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import pynorm

_Norm = Callable[..., Tensor]

_library = torch.library.Library("pynorm", "DEF")


def _contiguous(x: Tensor) -> torch.memory_format:
    return torch.contiguous_format


def _channels_last_if_given(x: Tensor) -> torch.memory_format:
    if x.is_contiguous() or x.dim() not in (4, 5):
        return torch.contiguous_format
    last = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    return last if x.is_contiguous(memory_format=last) else torch.contiguous_format


def _array(tensor: Tensor | None) -> Any:
    """A NumPy view where there is one: pynorm takes those several microseconds sooner."""
    return tensor if tensor is None or tensor.dtype is torch.bfloat16 else tensor.numpy(force=True)


def _op(
    arguments: str, layout_for: Callable[[Tensor], torch.memory_format]
) -> Callable[[_Norm], _Norm]:
    """Register a function of an array, whose result keeps that array's memory order."""

    def register(norm: _Norm) -> _Norm:
        def real(x: Tensor, *rest: Any) -> Tensor:
            y = norm(_array(x.contiguous(memory_format=layout_for(x))), *rest)
            return y if x.dtype is torch.bfloat16 else torch.from_numpy(y)

        def fake(x: Tensor, *rest: Any) -> Tensor:
            return torch.empty_like(x, memory_format=layout_for(x))

        name = _library.define(f"{norm.__name__}(Tensor x, {arguments}) -> Tensor")
        _library.impl(name, real, "CPU")
        torch.library.register_fake(f"pynorm::{name}", fake, lib=_library)
        op = getattr(torch.ops.pynorm, name).default

        # The dispatcher takes longer than a small norm, so it is used only if someone watches it.
        def call(*args: Any) -> Tensor:
            if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
                return op(*args)
            return real(*args)

        return call

    return register


@_op("int num_groups, Tensor? weight, Tensor? bias, float eps", _channels_last_if_given)
def group_norm(
    x: Any, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    return pynorm.group_norm(x, num_groups, _array(weight), _array(bias), eps=eps)


@_op("Tensor? weight, Tensor? bias, float eps", _contiguous)
def instance_norm(x: Any, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    return pynorm.instance_norm(x, _array(weight), _array(bias), eps=eps)


@_op("int last_axes, Tensor? weight, Tensor? bias, float eps", _contiguous)
def layer_norm(
    x: Any, last_axes: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    return pynorm.layer_norm(x, _array(weight), _array(bias), axis=_last(last_axes), eps=eps)


@_op("int last_axes, Tensor? weight, float eps", _channels_last_if_given)
def rms_norm(x: Any, last_axes: int, weight: Tensor | None, eps: float) -> Any:
    return pynorm.rms_norm(x, _array(weight), axis=_last(last_axes), eps=eps)


def _last(count: int) -> int | tuple[int, ...]:
    return -1 if count == 1 else tuple(range(-count, 0))
