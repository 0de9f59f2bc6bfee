"""The package's shape: its imports, and the types that a checker sees."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pynorm

PACKAGE = Path(pynorm.__file__).parent


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def imports(path, modules):
    """Also those inside functions, and those for typing alone."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base


def test_imports_form_no_circle():
    modules = {module_name(path): path for path in (*PACKAGE.rglob("*.py"), *PACKAGE.glob("*.pyi"))}
    graph = {name: set(imports(path, modules)) & set(modules) for name, path in modules.items()}
    assert "pynorm._dask.norms" in graph["pynorm._norms"]
    graphlib.TopologicalSorter(graph).prepare()


PROGRAM = """
from typing import Any

import numpy as np
import pynorm
from numpy.typing import NDArray
from typing_extensions import assert_type

class Tensor:
    is_cuda = False

Array = NDArray[Any]
x = np.zeros((2, 4, 3), np.uint8)
assert_type(pynorm.group_norm(x, 2), Array)
assert_type(pynorm.rms_norm([1.0, 2.0]), Array)
assert_type(pynorm.layer_norm(x, return_stats=True), tuple[Array, Array, Array])
assert_type(pynorm.sum(x, 0), Array)
assert_type(pynorm.mean_std(x, 0).std, Array)
assert_type(pynorm.mvn(Tensor(), 0), Tensor)
assert_type(pynorm.max(Tensor()), Tensor)
pynorm.mvn(x, 0, eps_mode=1)  # type: ignore[call-overload]
"""


@pytest.mark.peer
@pytest.mark.slow
def test_an_ndarray_in_is_an_ndarray_out(tmp_path, monkeypatch):
    from mypy import api

    (tmp_path / "typed").mkdir()
    (tmp_path / "typed/pynorm").symlink_to(PACKAGE)
    monkeypatch.chdir(tmp_path / "typed")
    Path("mypy.ini").write_text(
        "[mypy]\nfollow_imports = silent\n[mypy-dask.*,torch.*,pyopencl.*]\nfollow_imports = skip\n"
    )
    report, _, status = api.run(["--strict", "-c", PROGRAM])
    assert status == 0, report
