"""Subclasses of torch's normalisation modules, with the same constructors and state dicts.

TorchScript leaves out what stands under `if not is_scripting()`, so a scripted module holds only
torch's ops.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting
from torch.nn import functional as torchs

from .._native import quick_groups_of, quick_rows_of
from . import functional
from ._ops import activate, record, record_rms


class GroupNorm(nn.GroupNorm):
    """`torch.nn.GroupNorm`. The keyword `activation` fuses "relu", "silu" or "gelu" into it.

    Examples
    --------
    >>> GroupNorm(1, 2, activation="relu")(torch.tensor([[40000.0, 40002.0]])).detach()
    tensor([[0.0000, 1.0000]])
    """

    __constants__ = (*nn.GroupNorm.__constants__, "activation")
    activation: str | None = None  # of a module that was converted, or stored without one

    def __init__(self, *args: Any, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if activation is not None:
            self.activation = functional._checked_activation(activation)

    def extra_repr(self) -> str:
        fused = f", activation={self.activation!r}" if self.activation else ""
        return f"{super().extra_repr()}{fused}"

    def forward(self, input: Tensor) -> Tensor:
        activation = self.activation
        if not is_scripting():
            y = None if is_dynamo_compiling() else quick_groups_of(self, input, activation, record)
            if y is not None:
                return y
            return functional.group_norm(
                input, self.num_groups, self.weight, self.bias, self.eps, activation=activation
            )
        normed = torchs.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
        return activate(normed, activation)


class LayerNorm(nn.LayerNorm):
    """`torch.nn.LayerNorm`.

    Examples
    --------
    >>> LayerNorm(2)(torch.tensor([1.0, 3.0])).detach()
    tensor([-1.0000,  1.0000])
    """

    def forward(self, input: Tensor) -> Tensor:
        if not is_scripting():
            y = None if is_dynamo_compiling() else quick_rows_of(self, input, True, record)
            if y is not None:
                return y
            weight, bias = self.weight, self.bias
            return functional.layer_norm(input, self.normalized_shape, weight, bias, self.eps)
        return torchs.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    """`torch.nn.RMSNorm`.

    Examples
    --------
    >>> RMSNorm(2)(torch.tensor([1.0, 7.0])).detach()
    tensor([0.2000, 1.4000])
    """

    def forward(self, x: Tensor) -> Tensor:
        if not is_scripting():
            y = None if is_dynamo_compiling() else quick_rows_of(self, x, False, record_rms)
            if y is not None:
                return y
            return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)
        return torchs.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class _InstanceNorm(nn.modules.instancenorm._InstanceNorm):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # torch.fx cannot follow the base class's checks, and keeps only torch's own modules whole.
        if args and isinstance(args[0], torch.fx.Proxy):
            tracer = args[0].tracer
            return tracer.create_proxy("call_module", tracer.path_of_module(self), args, kwargs)
        return super().__call__(*args, **kwargs)

    # torch's forward checks the rank, adds a missing batch axis, and then calls this.
    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        mean, var, weight, bias = self.running_mean, self.running_var, self.weight, self.bias
        use_input_stats = self.training or not self.track_running_stats
        momentum = 0.0 if self.momentum is None else self.momentum
        if not is_scripting():
            return functional.instance_norm(
                input, mean, var, weight, bias, use_input_stats, momentum, self.eps
            )
        return torchs.instance_norm(
            input, mean, var, weight, bias, use_input_stats, momentum, self.eps
        )


class InstanceNorm1d(_InstanceNorm, nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d`. With running statistics it calls torch's op.

    Examples
    --------
    >>> InstanceNorm1d(1)(torch.tensor([[1.0, 3.0]]))
    tensor([[-1.0000,  1.0000]])
    """


class InstanceNorm2d(_InstanceNorm, nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d`. With running statistics it calls torch's op.

    Examples
    --------
    >>> InstanceNorm2d(3)(torch.rand(2, 3, 8, 8)).shape
    torch.Size([2, 3, 8, 8])
    """


class InstanceNorm3d(_InstanceNorm, nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d`. With running statistics it calls torch's op.

    Examples
    --------
    >>> InstanceNorm3d(3)(torch.rand(2, 3, 4, 8, 8)).shape
    torch.Size([2, 3, 4, 8, 8])
    """


# From each of torch's classes to pynorm's.
REPLACEMENTS = {
    getattr(nn, ours.__name__): ours
    for ours in (GroupNorm, LayerNorm, RMSNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d)
}

for _ours in REPLACEMENTS.values():
    _ours.__module__ = "pynorm.torch"  # for pickles
