"""The signatures and calls that the docs show are those of the code."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import pynorm

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (pynorm, pynorm.yolo)
    for name in module.__all__
    if callable(getattr(module, name))
}
PUBLIC |= {
    prefix + name: getattr(owner, name)
    for owner in (pynorm.yolo.Decoder,)
    for name in vars(owner)
    for prefix in (f"{owner.__name__}.", "")
    if not name.startswith("_") and callable(getattr(owner, name))
}
CALL = r"(?:pynorm\.|yolo\.)?([\w.]+)\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"


def shown(text):
    """(name, arguments, whether in a block of signatures) of each public call outside examples."""
    blocks = "\n".join(re.findall(r"^```text\n(.*?)^```", text, re.S | re.M))
    prose = re.sub(r"^```.*?^```", "", text, flags=re.S | re.M)
    found = [(*each, True) for each in re.findall("^" + CALL, blocks, re.M)]
    found += [(*each, False) for each in re.findall(f"`{CALL}`", prose)]
    return [each for each in found if each[0] in PUBLIC and each[1] and "..." not in each[1]]


def parameters(function):
    """Every norm and statistic takes `backend`, which the docs describe once."""
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in found if p.name not in ("self", "backend")]


def check(name, arguments, is_listed):
    real = parameters(PUBLIC[name])
    # In prose, a signature is told from a call by its star, or by repeating two defaults.
    defaults = sum(f"{each}={default}" in arguments for each, _, default in real)
    if is_listed or "*," in arguments or defaults > 1:
        names = {"np": np}
        assert parameters(eval(f"lambda {' '.join(arguments.split())}: 0", names)) == real, name
        return
    call = ast.parse(f"f({arguments})").body[0].value
    keywords = {each.arg: 0 for each in call.keywords if each.arg != "backend"}
    signature = inspect.Signature([inspect.Parameter(n, kind, default=d) for n, kind, d in real])
    signature.bind_partial(*call.args, **keywords)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page):
    for each in shown(page.read_text("utf-8")):
        check(*each)


def test_every_function_of_the_top_level_is_shown():
    names = {each[0] for page in PAGES for each in shown(page.read_text("utf-8"))}
    functions = {name for name in pynorm.__all__ if inspect.isfunction(getattr(pynorm, name))}
    assert functions - names == {"get_config", "get_num_threads"}  # which take no arguments


@pytest.mark.parametrize(
    "text",
    [
        "`nms(boxes, scores, iou_threshold, class_ids=None, max_detections=None)`",
        "```text\nrms_norm(x, weight=None, *, axis=-1, eps=1e-6, out=None)\n```",
        "`mvn(x, 0, True)`",
        "`mean(x, dim=0)`",
    ],
)
def test_a_wrong_signature_is_noticed(text):
    (call,) = shown(text)
    with pytest.raises((AssertionError, TypeError)):
        check(*call)
