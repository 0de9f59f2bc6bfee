"""Drop-in replacements for torch's normalisation modules, for inference on the CPU.

Each is a subclass of torch's, with the same constructor and state dict. It calls torch's own op
where a gradient is needed, on other devices, and while a model is being exported.
"""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional

from . import _ops

__all__ = [
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
    "convert",
]

_Model = TypeVar("_Model", bound=nn.Module)
_PLAIN = (Tensor, nn.Parameter)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def _is_inference(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
    """Whether these are plain CPU tensors, of which no derivative or saved graph is wanted."""
    records_gradients = torch.is_grad_enabled()
    for tensor in (x, weight, bias):
        if tensor is not None and (
            type(tensor) not in _PLAIN
            or not tensor.is_cpu
            or (records_gradients and tensor.requires_grad)
        ):
            return False
    return (
        x.dtype in _FLOATS
        and x.layout == torch.strided
        and not x.is_nested
        and forward_ad._current_level < 0
        # Under nested torch.func transforms, requires_grad speaks only of the innermost.
        and not torch._C._are_functorch_transforms_active()
        # A saved graph should load where pynorm is not installed.
        and not torch.jit.is_tracing()
        and not torch.compiler.is_exporting()
    )


# In the modules below, a shape that does not fit also goes to torch, which raises its usual error.
# TorchScript leaves out what stands under `if not torch.jit.is_scripting()`, and knows no super().


class GroupNorm(nn.GroupNorm):
    """`torch.nn.GroupNorm` on `pynorm.group_norm`.

    Examples
    --------
    >>> with torch.no_grad():
    ...     GroupNorm(1, 2)(torch.tensor([[40000.0, 40002.0]]))
    tensor([[-1.0000,  1.0000]])
    """

    def forward(self, input: Tensor) -> Tensor:
        groups, weight, bias = self.num_groups, self.weight, self.bias
        if not torch.jit.is_scripting():
            if (
                _is_inference(input, weight, bias)
                and input.dim() >= 2
                and input.shape[1] == self.num_channels
                and input.numel() > groups
            ):
                return _ops.group_norm(input, groups, weight, bias, self.eps)
        return functional.group_norm(input, groups, weight, bias, self.eps)


class LayerNorm(nn.LayerNorm):
    """`torch.nn.LayerNorm` on `pynorm.layer_norm`.

    Examples
    --------
    >>> with torch.no_grad():
    ...     LayerNorm(2)(torch.tensor([1.0, 3.0]))
    tensor([-1.0000,  1.0000])
    """

    def forward(self, input: Tensor) -> Tensor:
        shape, weight, bias = self.normalized_shape, self.weight, self.bias
        if not torch.jit.is_scripting():
            if _is_inference(input, weight, bias) and input.shape[-len(shape) :] == shape:
                return _ops.layer_norm(input, len(shape), weight, bias, self.eps)
        return functional.layer_norm(input, shape, weight, bias, self.eps)


class RMSNorm(nn.RMSNorm):
    """`torch.nn.RMSNorm` on `pynorm.rms_norm`.

    Examples
    --------
    >>> with torch.no_grad():
    ...     RMSNorm(2)(torch.tensor([1.0, 7.0]))
    tensor([0.2000, 1.4000])
    """

    def forward(self, x: Tensor) -> Tensor:
        shape, weight = self.normalized_shape, self.weight
        if not torch.jit.is_scripting():
            if _is_inference(x, weight, None) and x.shape[-len(shape) :] == shape:
                arithmetic = torch.float64 if x.dtype == torch.float64 else torch.float32
                eps = torch.finfo(arithmetic).eps if self.eps is None else self.eps
                return _ops.rms_norm(x, len(shape), weight, eps)
        return functional.rms_norm(x, shape, weight, self.eps)


class _InstanceNorm(nn.modules.instancenorm._InstanceNorm):
    # torch's forward checks the rank, adds a missing batch axis, and then calls this.
    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not torch.jit.is_scripting():
            if (
                not _has_running_stats(self)
                and _is_inference(input, weight, bias)
                and input.numel() > input.shape[0] * input.shape[1]
            ):
                return _ops.instance_norm(input, weight, bias, self.eps)
        use_input_stats = self.training or not self.track_running_stats
        momentum = 0.0 if self.momentum is None else self.momentum
        mean, var = self.running_mean, self.running_var
        return functional.instance_norm(
            input, mean, var, weight, bias, use_input_stats, momentum, self.eps
        )


class InstanceNorm1d(_InstanceNorm, nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d` on `pynorm.instance_norm`, unless it tracks running statistics.

    Examples
    --------
    >>> InstanceNorm1d(1)(torch.tensor([[1.0, 3.0]]))
    tensor([[-1.0000,  1.0000]])
    """


class InstanceNorm2d(_InstanceNorm, nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d` on `pynorm.instance_norm`, unless it tracks running statistics.

    Examples
    --------
    >>> InstanceNorm2d(3)(torch.rand(2, 3, 8, 8)).shape
    torch.Size([2, 3, 8, 8])
    """


class InstanceNorm3d(_InstanceNorm, nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d` on `pynorm.instance_norm`, unless it tracks running statistics.

    Examples
    --------
    >>> InstanceNorm3d(3)(torch.rand(2, 3, 4, 8, 8)).shape
    torch.Size([2, 3, 4, 8, 8])
    """


_REPLACEMENTS = {
    nn.GroupNorm: GroupNorm,
    nn.LayerNorm: LayerNorm,
    nn.RMSNorm: RMSNorm,
    nn.InstanceNorm1d: InstanceNorm1d,
    nn.InstanceNorm2d: InstanceNorm2d,
    nn.InstanceNorm3d: InstanceNorm3d,
}


def _has_running_stats(module: nn.Module) -> bool:
    return getattr(module, "running_mean", None) is not None


def convert(model: _Model) -> _Model:
    """Swap pynorm's modules in for torch's throughout a model, in place.

    Only each module's class changes, so its parameters, hooks and ties stay as they are.
    Subclasses of torch's modules, and modules with running statistics, are left alone.

    Parameters
    ----------
    model : torch.nn.Module

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Examples
    --------
    >>> model = convert(nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8)))
    >>> type(model[1])
    <class 'pynorm.torch.GroupNorm'>
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if type(module) in _REPLACEMENTS and not _has_running_stats(module):
            module.__class__ = _REPLACEMENTS[type(module)]
    return model
