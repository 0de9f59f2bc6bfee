"""The OpenCL back end: `mean_std` of 8- and 16-bit integers. Importing it needs no pyopencl."""

from importlib import import_module
from typing import Any

from ..._native import BackendError, Library


def _engine_module() -> Any:
    try:
        import_module("pyopencl")
    except ImportError as error:
        raise BackendError(
            f"the opencl back end needs pyopencl: pip install 'pynorm-kernels[opencl]' ({error})"
        ) from None
    return import_module("._engine", __name__)


def device() -> object:
    return _engine_module().for_host_arrays()


def attach(x: Any) -> tuple[Library, object]:
    return _engine_module().for_device_array(x)  # type: ignore[no-any-return]


def why_absent() -> str | None:
    try:
        device()
    except BackendError as error:
        return str(error)
    return None
