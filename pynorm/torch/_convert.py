"""Swapping pynorm's norms into a model, and out again."""

import contextlib
import warnings
from typing import TypeVar

from torch import nn

from ._modules import REPLACEMENTS
from ._probe import Unrecognised, recognise
from ._recognised import RecognisedNorm, converted_class

_Model = TypeVar("_Model", bound=nn.Module)
_ORIGINALS = {ours: torchs for torchs, ours in REPLACEMENTS.items()}


def _modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return list(model.named_modules())


def _is_converted(module: nn.Module) -> bool:
    return isinstance(module, (RecognisedNorm, *_ORIGINALS))


def _replacement(module: nn.Module) -> type[nn.Module]:
    """The class that the module should have; Unrecognised if there is none."""
    if getattr(module, "running_mean", None) is not None:
        raise Unrecognised("it keeps running statistics")
    if type(module) in REPLACEMENTS:
        return REPLACEMENTS[type(module)]
    if any(type(module).forward is torchs.forward for torchs in REPLACEMENTS):
        raise Unrecognised("it is a subclass that only marks torch's module as special")
    return converted_class(type(module), recognise(module))


def convert(model: _Model) -> _Model:
    """Make a model's norms run on pynorm, in place.

    This takes torch's `GroupNorm`, `LayerNorm`, `RMSNorm` and `InstanceNorm` modules, and any
    other module that is seen, on a probe input, to compute a layer norm or an RMS norm. Only each
    module's class changes, so its parameters, hooks and ties stay as they are. It warns if the
    model has no such module; `explain` says what was left, and why.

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
    modules = [module for _, module in _modules(model)]
    for module in modules:
        if not _is_converted(module):
            with contextlib.suppress(Unrecognised):
                module.__class__ = _replacement(module)
    if not any(map(_is_converted, modules)):
        warnings.warn(
            "the model has no norm that pynorm can run, so nothing was converted; "
            "pynorm.torch.explain(model) says why",
            stacklevel=2,
        )
    return model


def explain(model: nn.Module) -> dict[str, str]:
    """The modules that look like norms but that `convert` leaves alone, each with the reason.

    The keys are the names of `model.named_modules()`. The model does not change.

    Examples
    --------
    >>> explain(nn.Sequential(nn.LayerNorm(8), nn.BatchNorm1d(8)))
    {'1': 'BatchNorm1d: it keeps running statistics'}
    """
    left = {}
    for name, module in _modules(model):
        if "norm" in type(module).__name__.lower() and not _is_converted(module):
            try:
                _replacement(module)
            except Unrecognised as reason:
                left[name] = f"{type(module).__name__}: {reason}"
    return left


def revert(model: _Model) -> _Model:
    """Undo `convert`, in place, and return the model.

    A `GroupNorm` with an activation stays, since torch has no such module.

    Examples
    --------
    >>> type(revert(convert(nn.LayerNorm(8)))) is nn.LayerNorm
    True
    """
    for _, module in _modules(model):
        if type(module) in _ORIGINALS and not vars(module).get("activation"):
            module.__class__ = _ORIGINALS[type(module)]
        elif "_original" in vars(type(module)) and isinstance(module, RecognisedNorm):
            module.__class__ = module._original
    return model
