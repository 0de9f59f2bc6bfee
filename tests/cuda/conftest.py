"""Which of these tests can run: on the emulation (`-p emulated`), on a GPU, or with neither."""

import os
import sys

import mock_libraries
import pytest
import real_libraries

from pynorm import _native

EMULATED = "emulated" in sys.modules


def pytest_ignore_collect(collection_path, config):
    name, on_cuda = collection_path.name, config.getoption("--backend") == "cuda"
    if not name.startswith("test_"):
        return None
    if name == "test_cuda_emulated_counts.py" and "PYNORM_CUDA_CUBINS" not in os.environ:
        return True
    if name.startswith("test_cuda_emulated"):
        return None if on_cuda and EMULATED else True
    return None if on_cuda != (name == "test_cuda_absent.py") else True


@pytest.fixture(autouse=True)
def _shared(backend):
    """Keeps these tests selected under --backend."""


@pytest.fixture
def make_library(request, monkeypatch):
    def make(name):
        if EMULATED:
            return getattr(mock_libraries, name)(request.getfixturevalue("runtime"), monkeypatch)
        return getattr(real_libraries, name)()

    yield make
    if EMULATED and "torch" in sys.modules:
        monkeypatch.undo()
        _native.the_torch().__init__()  # to forget the mock


@pytest.fixture(params=["Cupy", pytest.param("Torch", marks=pytest.mark.peer)])
def library(request, make_library):
    return make_library(request.param)
