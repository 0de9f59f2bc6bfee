"""The CUDA back end."""

from typing import Any

from .devices import kernels, queue_of, why_absent
from .execution import CudaDevice, OwnMemory
from .libraries import GpuLibrary, library_of

__all__ = ["attach", "device", "why_absent"]

# cudaStreamPerThread: calls from different threads overlap.
_THREAD_STREAM = 2


def device() -> CudaDevice:
    """For arrays on the host, which are copied to the current device and back."""
    return CudaDevice(OwnMemory(queue_of(kernels().current_device(), _THREAD_STREAM)))


def attach(x: Any) -> tuple[GpuLibrary, CudaDevice]:
    """For a GPU array: its device, and its library's current stream and allocator."""
    library_type = library_of(x)
    if library_type is None:
        kernels()  # a missing back end matters more
        raise TypeError(
            f"x is a GPU array of type {type(x).__name__}, in which pynorm cannot give results: "
            "pass cupy.asarray(x) or torch.from_dlpack(x), which copy nothing"
        )
    library = library_type(x)
    return library, CudaDevice(library)
