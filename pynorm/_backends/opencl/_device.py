"""OpenCL queues and programs, each made once, and what a device allows."""

import functools
import os
import threading
from importlib import resources
from typing import Any

import pyopencl as cl

from ..._native import BackendError

# Larger groups gain nothing on a memory-bound kernel, and leave a small GPU's cores idle.
_LARGEST_GROUP = 128
_SCRATCH_BYTES_PER_ITEM = 32  # a long3

# Guards the caches, and a kernel's arguments from when they are set until it is queued.
# A forked child may inherit it held, but fails check_not_forked before it could wait for it.
_lock = threading.Lock()
_first_process = os.getpid()


def check_not_forked() -> None:
    if os.getpid() != _first_process:
        raise BackendError(
            "OpenCL drivers do not survive a fork, and this process's parent had loaded one; "
            'start workers with multiprocessing\'s "spawn" method'
        )


def _check_integers(device: Any) -> None:
    if device.profile != "FULL_PROFILE" and "cles_khr_int64" not in device.extensions.split():
        raise BackendError(
            f"the opencl back end needs 64-bit integers, which {device.name} lacks: it has "
            "OpenCL's embedded profile without cles_khr_int64"
        )


def default_queue() -> Any:
    """A queue on the device that PYOPENCL_CTX names, or on the first there is."""
    check_not_forked()
    with _lock:
        queue = _queue_for(os.environ.get("PYOPENCL_CTX"))
    _check_integers(queue.device)
    return queue


@functools.cache
def _queue_for(choice: str | None) -> Any:
    try:
        return cl.CommandQueue(cl.create_some_context(interactive=False))
    except (cl.Error, RuntimeError) as error:
        wanted = "" if choice is None else f" for PYOPENCL_CTX={choice!r}"
        raise BackendError(
            f"no OpenCL device{wanted}: install your GPU's OpenCL driver, or pocl-opencl-icd "
            f"to run on the CPU. pyopencl said: {error}"
        ) from error


# A program keeps its context alive, so only the latest few are held.
@functools.lru_cache(maxsize=16)
def _kernels_in(context: Any) -> dict[str, Any]:
    source = resources.files(__package__).joinpath("mean_std.cl").read_text()
    program = cl.Program(context, source).build()
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


class Kernel:
    """One of mean_std.cl's kernels, on a queue."""

    def __init__(self, queue: Any, itemsize: int, channels: int) -> None:
        _check_integers(queue.device)
        self._queue = queue
        with _lock:
            self._kernel = _kernels_in(queue.context)[f"totals_{itemsize}_{channels}"]
        device = queue.device
        limit = min(
            _LARGEST_GROUP,
            self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device),
            device.max_work_item_sizes[0],
            device.local_mem_size // _SCRATCH_BYTES_PER_ITEM,
        )
        # One size serves every shape, since some drivers compile the kernel anew for each size.
        self.group_size: int = 1 << (limit.bit_length() - 1)

    def run(self, groups: int, *inputs: Any, out: Any, wait_for: list[Any]) -> Any:
        """Queue `groups` work groups, and return the event."""
        items = self.group_size
        scratch = cl.LocalMemory(items * _SCRATCH_BYTES_PER_ITEM)
        with _lock:
            self._kernel.set_args(*inputs, scratch, out)
            return cl.enqueue_nd_range_kernel(
                self._queue, self._kernel, (groups * items,), (items,), wait_for=wait_for
            )
