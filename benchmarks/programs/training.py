"""A norm's forward and backward pass, and its inference, against eager and compiled torch."""

import copy
import importlib
from functools import partial
from typing import Any

from benchmarks.programs.harness import Program, Stopwatch, Variant, need

STEP = "forward and backward"

# The module, its arguments, the input's shape and dtype, whether channels are last, an activation.
CASES = {
    "group 2×320×64×64": ("GroupNorm", (32, 320), (2, 320, 64, 64), "float32", False, None),
    "group 2×320×64×64 NHWC bfloat16": (
        *("GroupNorm", (32, 320), (2, 320, 64, 64), "bfloat16", True, None),
    ),
    "layer 2048×768": ("LayerNorm", (768,), (2048, 768), "float32", False, None),
    "rms 2048×768": ("RMSNorm", (768,), (2048, 768), "float32", False, None),
    "group 2×320×64×64 silu": ("GroupNorm", (32, 320), (2, 320, 64, 64), "float32", False, "silu"),
    "group 128×256×4×4": ("GroupNorm", (32, 256), (128, 256, 4, 4), "float32", False, None),
    "group 8×512×7×7": ("GroupNorm", (32, 512), (8, 512, 7, 7), "float32", False, None),
    "group 32×256×8×8": ("GroupNorm", (32, 256), (32, 256, 8, 8), "float32", False, None),
    "layer 3136×96": ("LayerNorm", (96,), (3136, 96), "float32", False, None),
    "layer 512×768": ("LayerNorm", (768,), (512, 768), "float32", False, None),
    "group 8×256×28×28 NHWC": ("GroupNorm", (32, 256), (8, 256, 28, 28), "float32", True, None),
    "layer 784×192": ("LayerNorm", (192,), (784, 192), "float32", False, None),
    "group 16×256×64×64": ("GroupNorm", (32, 256), (16, 256, 64, 64), "float32", False, None),
    "layer 16384×1024": ("LayerNorm", (1024,), (16384, 1024), "float32", False, None),
    "layer 6×768": ("LayerNorm", (768,), (6, 768), "float32", False, None),
}


def norm_step(
    name: str, args: tuple, shape: tuple, dtype: str, is_last: bool, activation: str | None
) -> Program:
    torch, modules = need("torch"), importlib.import_module("pynorm.torch")
    layout = torch.channels_last if is_last else torch.contiguous_format
    x, dy = (
        torch.randn(shape).to(getattr(torch, dtype)).contiguous(memory_format=layout)
        for _ in range(2)
    )
    theirs = getattr(torch.nn, name)(*args).to(x.dtype)
    ours = modules.convert(copy.deepcopy(theirs))
    if activation:
        theirs = torch.nn.Sequential(theirs, torch.nn.SiLU())
        ours = modules.GroupNorm(*args, activation=activation)

    def gradients(module: Any) -> Any:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(module(leaf), [leaf, *module.parameters()], dy)

    def variant(label: str, module: Any) -> Variant:
        def run_once(watch: Stopwatch) -> None:
            with watch(STEP):
                gradients(module)
            with torch.no_grad(), watch("inference"):
                module(x)

        return Variant(label, run_once)

    for got, wanted in zip(gradients(ours), gradients(theirs), strict=True):
        assert (got - wanted).float().norm() <= 0.02 * wanted.float().norm()
    forms = {"pynorm": ours, "torch": theirs, "torch.compile": torch.compile(theirs)}
    return Program([variant(*each) for each in forms.items()], 0.8)


PROGRAMS = {f"torch module, {name}": partial(norm_step, *case) for name, case in CASES.items()}
