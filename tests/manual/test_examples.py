"""The examples run: those in docstrings, in the docs, and in examples/."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pynorm

ROOT = Path(__file__).parents[2]
PUBLIC = [
    member
    for module in (pynorm, pynorm.yolo)
    for member in (getattr(module, name) for name in module.__all__)
    if callable(member)
]


@pytest.mark.parametrize("member", PUBLIC, ids=lambda member: member.__name__)
def test_docstrings(member):
    assert member.__doc__
    for name, method in inspect.getmembers(member) if inspect.isclass(member) else ():
        assert name.startswith("_") or name not in vars(member) or method.__doc__, name
    runner = doctest.DocTestRunner()
    names = {"np": np, "pynorm": pynorm}
    for test in (
        doctest.DocTestFinder().find(member, module=False, globs=names)
        if not inspect.isclass(member) or ">>>" in member.__doc__
        else ()
    ):
        runner.run(test)
    assert runner.failures == 0
    assert runner.tries or inspect.isclass(member)


@pytest.mark.peer
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.opencl] * (page.stem == "opencl"))
        for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    ],
)
def test_documents(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", text, re.S | re.M):
        exec(compile(code, page.name, "exec"), names)


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.peer
def test_the_demo(tmp_path):
    done = example("demo.py", tmp_path / "demo.png")
    errors = [float(error) for error in re.findall(r"pynorm.*worst error (\S+)", done.stdout)]
    assert len(errors) == 1, done.stderr
    assert errors[0] < 4e-6
    assert "pynorm median" in done.stdout
    assert "became 3 boxes" in done.stdout
    assert importlib.import_module("PIL.Image").open(tmp_path / "demo.png").width == 1000


@pytest.mark.peer
def test_folder_statistics(tmp_path, rng):
    cv2, pillow = importlib.import_module("cv2"), importlib.import_module("PIL.Image")
    (tmp_path / "more").mkdir()
    colour = [rng.integers(0, 256, (size, 9, 3), np.uint8) for size in (5, 40)]
    pillow.fromarray(colour[0]).save(tmp_path / "a.PNG")
    pillow.fromarray(colour[1]).save(tmp_path / "more/b é.bmp")
    palette = pillow.fromarray(colour[0]).quantize(8)
    palette.save(tmp_path / "palette.gif")
    pillow.new("L", (4, 4), 9).save(tmp_path / "grey.png")
    pillow.new("1", (4, 4), 1).save(tmp_path / "mask.png")
    pillow.new("RGBA", (4, 4), (1, 2, 3, 4)).save(tmp_path / "alpha.png")
    cv2.imwrite(str(tmp_path / "deep grey.png"), np.full((4, 4), 40_000, np.uint16))
    refused = ["deep.png", "deep.tif", "deep.ppm", "cut.png", "notes.txt"]
    for name in refused[:3]:
        cv2.imwrite(str(tmp_path / name), np.full((4, 4, 3), 40_000, np.uint16))
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.PNG").read_bytes()[:80])
    (tmp_path / "notes.txt").write_text("not a picture")

    done = example("folder_stats.py", tmp_path)
    pixels = np.concatenate([*colour, np.asarray(palette.convert("RGB"))]).reshape(-1, 3)
    mean, std = (
        " ".join(f"{value:.4f}" for value in row) for row in (pixels.mean(0), pixels.std(0))
    )
    assert re.match(
        f"8-bit RGB: 3 images, 450 pixels\n  mean {mean} .*\n  std  {std} ", done.stdout
    )
    for kind, value in {
        "8-bit grey": 9,
        "8-bit RGBA": 1,
        "16-bit grey": 40_000,
        "1-bit grey": 1,
    }.items():
        assert f"{kind}: 1 images, 16 pixels\n  mean {value}.0000" in done.stdout
    assert sorted(re.findall(r"skipped .*/([\w.]+): ", done.stderr)) == sorted(refused)
    assert example("folder_stats.py", tmp_path / "absent").returncode == 2
