"""Choosing the back end of a call.

`cuda` and `opencl` are imported on first use. Each has `why_absent()`, which gives
None if it is usable, `engine()` for arrays on the host, and `attach(x)`, which gives the `Arrays`
and `Engine` for an array on its device.
"""

from importlib import import_module
from typing import Any

import numpy as np

from .. import _checks, _host
from .._errors import BackendError
from .._protocols import Arrays, Engine

_MODULES = {"cpu": "", "cuda": "pynorm._backends.cuda", "opencl": "pynorm._backends.opencl"}

NUMPY: Arrays = _host.NumpyArrays()
_TORCH: Arrays = _host.TorchArrays()
CPU: Engine = _host.CpuEngine()


def why_absent() -> dict[str, str | None]:
    """Each back end's name, with the reason that it cannot be used, or None."""
    return {name: import_module(m).why_absent() if m else None for name, m in _MODULES.items()}


def home(x: Any) -> str:
    """The name of the back end on which an array lives."""
    if _host.is_tensor(x):
        return "cuda" if x.is_cuda else "cpu"
    if type(x).__module__.startswith("pyopencl."):
        return "opencl"
    return "cuda" if hasattr(x, "__cuda_array_interface__") else "cpu"


def select(x: Any, backend: str | None) -> tuple[Arrays, Engine]:
    if backend is None and type(x) is np.ndarray:
        return NUMPY, CPU
    where = home(x)
    module = _checks.choice(where if backend is None else backend, "backend", _MODULES)
    if where == "cpu":
        arrays = _TORCH if _host.is_tensor(x) else NUMPY
        return arrays, import_module(module).engine() if module else CPU
    if backend not in (None, where):
        raise BackendError(
            f"x lives on the {where} back end, not on {backend!r}: move it, or leave backend out"
        )
    return import_module(module).attach(x)  # type: ignore[no-any-return]
