"""Loading the kernels, and opening each GPU once."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..._native import BackendError

if TYPE_CHECKING:
    from ..._cuda import Gpu, Queue


@cache
def kernels() -> Any:
    """The module pynorm._cuda, if there is a GPU for it."""
    try:
        module = import_module("pynorm._cuda")
    except ModuleNotFoundError:
        raise BackendError(
            "this pynorm was built without CUDA: with nvcc on the PATH, run "
            "`PYNORM_CUDA=ON pip install --force-reinstall .` in its source folder"
        ) from None
    try:
        module.device_count()
    except BackendError as error:
        raise BackendError(
            f"CUDA finds no usable GPU ({error}): "
            "it needs an NVIDIA GPU, and a driver as new as the toolkit that built pynorm"
        ) from None
    return module


@cache
def open_gpu(index: int) -> Gpu:
    gpu: Gpu = kernels().Gpu(index)
    return gpu


def queue_of(index: int, stream: int) -> Queue:
    queue: Queue = kernels().Queue(open_gpu(index), stream)
    return queue


def why_absent() -> str | None:
    try:
        module = kernels()
        # Opening a GPU takes memory on it, so one that is in use already is preferred.
        in_use = filter(module.has_context, range(module.device_count()))
        open_gpu(next(in_use, module.current_device()))
    except (BackendError, MemoryError) as error:
        return str(error)
    return None
