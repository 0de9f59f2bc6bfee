"""Drop-in replacements for torch's normalisation modules, for inference and training on the CPU.

They call torch's own op on other devices, under `torch.func`, and while a model is being exported.
"""

from . import functional
from ._convert import convert, explain, revert
from ._modules import (
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    RMSNorm,
)
from ._recognised import RecognisedNorm

__all__ = [
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
    "RecognisedNorm",
    "convert",
    "explain",
    "functional",
    "revert",
]
