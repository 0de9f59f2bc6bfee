"""A pytest plugin (`-p emulated`) that puts the CUDA back end on the emulated runtime.

PYNORM_CUDA_EMULATION names the module that emulation/CMakeLists.txt builds.
"""

import os

import pytest
from emulated_runtime import Runtime

from pynorm._backends.cuda import devices

RUNTIME = Runtime(os.environ["PYNORM_CUDA_EMULATION"])


@pytest.fixture(autouse=True)
def runtime():
    """The emulated runtime. Every test must leave the current device as it was."""
    RUNTIME.reset()
    devices.open_gpu.cache_clear()  # tests change what the devices are
    yield RUNTIME
    assert RUNTIME.device == 0
    assert not RUNTIME.events
