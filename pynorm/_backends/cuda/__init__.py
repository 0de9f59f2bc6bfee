"""The CUDA back end."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from ..._native import BackendError, is_tensor
from .execution import CudaDevice, OwnMemory
from .libraries import CupyLibrary, GpuLibrary, TorchLibrary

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


def device() -> CudaDevice:
    """For arrays on the host, which are copied to the current device and back."""
    module = _module()
    return CudaDevice(OwnMemory(module.Queue(module.current_device(), _THREAD_STREAM)))


def attach(x: Any) -> tuple[GpuLibrary, CudaDevice]:
    """For a GPU array: its device, and its library's current stream and allocator."""
    module = _module()
    library: GpuLibrary
    if is_tensor(x):
        library = TorchLibrary(x, module.Queue)
    elif "cupy" in sys.modules and isinstance(x, sys.modules["cupy"].ndarray):
        library = CupyLibrary(x, module.Queue)
    else:
        raise TypeError(
            f"x is a GPU array of type {type(x).__name__}, in which pynorm cannot give results: "
            "pass cupy.asarray(x) or torch.from_dlpack(x), which copy nothing"
        )
    return library, CudaDevice(library)
