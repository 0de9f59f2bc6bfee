"""Pretrained networks, and the norms inside them, before and after `pynorm.torch.convert`.

The first run downloads 1.3 GB of weights from Hugging Face.
"""

import importlib
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

from benchmarks.programs.harness import Program, Stopwatch, Unavailable, Variant, need

Run = Callable[[Any], Any]

# Relative to the largest output. Rounding differences grow through a deep network.
TOLERANCE = 1e-4


def pretrained(module: str, kind: str, name: str, **options: Any) -> Any:
    try:
        return getattr(need(module), kind).from_pretrained(name, **options).float().eval()
    except OSError as error:
        raise Unavailable(f"the weights of {name}") from error


def language_model(name: str, tokens: int) -> tuple[Any, Run]:
    ids = need("torch").randint(1000, (1, tokens))
    return pretrained("transformers", "AutoModel", name), lambda model: model(ids).last_hidden_state


def wav2vec2() -> tuple[Any, Run]:
    """Speech recognition on five seconds of a synthetic, voice-like signal."""
    torch = need("torch")
    seconds = torch.arange(5 * 16000) / 16000
    phase = 2 * math.pi * (120 * seconds + 8 * seconds.mul(3).sin())
    voice = sum(phase.mul(n).sin() * seconds.mul(2 + n).sin().abs() / n for n in range(1, 20))
    audio = voice / voice.std() + 0.02 * torch.randn(1, len(seconds))
    model = pretrained("transformers", "Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h")
    return model, lambda network: network(audio).logits


def ddpm() -> tuple[Any, Run]:
    """One denoising step on a 32×32 image."""
    image = need("torch").randn(1, 3, 32, 32)
    model = pretrained(
        "diffusers", "UNet2DModel", "google/ddpm-cifar10-32", low_cpu_mem_usage=False
    )
    return model, lambda network: network(image, 500).sample


def variant(
    label: str, model: Any, run: Run, part: str, names: list[str], is_fused_run: bool
) -> Variant:
    """Times the named modules, and all that fusing runs in place of a norm and its activation."""
    spent = [0.0]

    def timed(function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        y = function(*arguments)
        end = time.perf_counter()
        if getattr(y, "ndim", 0) != 2:  # a ResNet block also activates its time embedding
            spent[0] += end - start
        return y

    # Fusing does the work of torch's calls too, such as looking for hooks, so there they count.
    method = "_call_impl" if is_fused_run else "forward"
    for module in map(model.get_submodule, names):
        setattr(module, method, partial(timed, getattr(module, method)))
    fusion = importlib.import_module("pynorm.torch._fusion")
    steps = {name: partial(timed, getattr(fusion, name)) for name in ("_run_pair", "_fusing_twin")}

    def run_once(watch: Stopwatch) -> None:
        spent[0] = 0
        with mock.patch.multiple(fusion, **steps), watch("the whole model"):
            run(model)
        watch.samples[part].append(spent[0])

    return Variant(label, run_once, need("torch").no_grad)


def compare(load: Callable[[], tuple[Any, Run]], fuse: bool = False) -> Program:
    torch, modules = need("torch"), importlib.import_module("pynorm.torch")
    torch.manual_seed(0)
    model, run = load()
    converted = modules.convert(load()[0], fuse=fuse)  # a copy would not keep its mapped weights
    with torch.no_grad():
        expected = run(model)
        assert (run(converted) - expected).abs().max() <= TOLERANCE * expected.abs().max()

    found = dict(converted.named_modules())
    ours = {name: each for name, each in found.items() if type(each).__module__ == "pynorm.torch"}
    names = [name for name, each in ours.items() if not isinstance(each, modules.FusedBlock)]
    part = f"its {len(names)} norms"
    if fuse:
        part += " and their activations"
        names += [name for name, each in found.items() if isinstance(each, torch.nn.SiLU)]
    sides = {"pynorm": converted, "torch": model}
    return Program([variant(*side, run, part, names, fuse) for side in sides.items()], 3)


GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = {
    "GPT-2, 1 token": partial(language_model, GPT2, 1),
    "GPT-2, 128 tokens": partial(language_model, GPT2, 128),
    "SmolLM2-135M, 1 token": partial(language_model, SMOL, 1),
    "SmolLM2-135M, 128 tokens": partial(language_model, SMOL, 128),
    "wav2vec2, 5 s of audio": wav2vec2,
    "DDPM UNet, one 32×32 image": ddpm,
}
PROGRAMS = {f"converted {name}": partial(compare, load) for name, load in MODELS.items()}
PROGRAMS["fused DDPM UNet, one 32×32 image"] = partial(compare, ddpm, fuse=True)
