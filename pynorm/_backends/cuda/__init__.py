"""The CUDA back end."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from ... import _host
from ..._errors import BackendError
from .engine import CudaEngine
from .libraries import CupyArrays, DeviceArrays, TorchArrays
from .transfer import OwnMemory

# cudaStreamPerThread: calls from different threads overlap.
_THREAD_STREAM = 2


@cache
def why_absent() -> str | None:
    try:
        module = import_module("pynorm._cuda")
    except ModuleNotFoundError:
        return (
            "this pynorm was built without CUDA: with nvcc on the PATH, run "
            "`PYNORM_CUDA=ON pip install --force-reinstall .` in its source folder"
        )
    try:
        module.device_count()
    except BackendError as error:
        return (
            f"CUDA finds no usable GPU ({error}): "
            "it needs an NVIDIA GPU, and a driver as new as the toolkit that built pynorm"
        )
    return None


def _module() -> Any:
    if reason := why_absent():
        raise BackendError(reason)
    return sys.modules["pynorm._cuda"]


def engine() -> CudaEngine:
    """For arrays on the host, which are copied to the current device and back."""
    module = _module()
    return CudaEngine(OwnMemory(module.Queue(module.current_device(), _THREAD_STREAM)))


def attach(x: Any) -> tuple[DeviceArrays, CudaEngine]:
    """For a GPU array: its device, and its library's current stream and allocator."""
    module = _module()
    arrays: DeviceArrays
    if _host.is_tensor(x):
        arrays = TorchArrays(x, module.Queue)
    elif "cupy" in sys.modules and isinstance(x, sys.modules["cupy"].ndarray):
        arrays = CupyArrays(x, module.Queue)
    else:
        raise TypeError(
            f"x is a GPU array of type {type(x).__name__}, in which pynorm cannot give results: "
            "pass cupy.asarray(x) or torch.from_dlpack(x), which copy nothing"
        )
    return arrays, CudaEngine(arrays)
