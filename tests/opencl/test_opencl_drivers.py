"""The OpenCL back end on other drivers and devices, and on none, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.peer

ATTEMPT = """
import numpy as np, pynorm
try:
    print(*pynorm.mean_std(np.uint8([1, 3]), backend="opencl"))
except pynorm.BackendError as error:
    assert pynorm.get_config()["absent_backends"]["opencl"] == str(error)
    print(error)
"""


def run(*command, **variables):
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(code, **variables):
    return run(sys.executable, "-c", code, **variables)


def test_without_pyopencl():
    hide = "import sys; sys.modules['pyopencl'] = None"
    assert "pip install 'pynorm-kernels[opencl]'" in python(hide + ATTEMPT)


def test_without_a_driver(tmp_path):
    assert "install your GPU's OpenCL driver" in python(ATTEMPT, OCL_ICD_VENDORS=str(tmp_path))


@pytest.mark.opencl("Portable Computing Language")
def test_pyopencl_ctx_chooses_the_device():
    report = "import pynorm._backends.opencl._device as d; print(d.default_queue().device.name)"
    two_devices = {"POCL_DEVICES": "basic pthread"}
    for name in ("basic", "pthread"):
        output = python(ATTEMPT + report, PYOPENCL_CTX=f"portable:{name}", **two_devices)
        assert output.startswith(f"2.0 1.0\n{name}")
    assert "PYOPENCL_CTX='absent'" in python(ATTEMPT, PYOPENCL_CTX="absent")


@pytest.mark.opencl
def test_a_forked_child_gets_an_error_not_a_hang():
    fork = """
import os, signal
pynorm._backends.opencl._device._lock.acquire()  # as by another thread, in a call
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
"""
    parent, child = python(ATTEMPT + fork + ATTEMPT, PYTHONUNBUFFERED="1").splitlines()
    assert parent == "2.0 1.0"
    assert "spawn" in child


def oclgrind(log, *command):
    """What Oclgrind reports of a command. Its exit status does not tell."""
    checks = ["--data-races", "--uniform-writes", "--log", log]
    run("oclgrind", *checks, *command, PYOPENCL_CTX="oclgrind", PYOPENCL_NO_CACHE="1")
    return log.read_text()


def pytest_on(tests):
    file = Path(__file__).with_name("test_opencl.py")
    options = ["-q", "-p", "no:cacheprovider", "-m", "not native", "-k", tests]
    return [sys.executable, "-m", "pytest", *options, file]


@pytest.mark.slow
@pytest.mark.program("oclgrind")
def test_no_races_or_stray_accesses(tmp_path):
    assert oclgrind(tmp_path / "log", *pytest_on("")) == ""


@pytest.mark.slow
@pytest.mark.program("oclgrind")
@pytest.mark.parametrize(
    "limit", [("--max-wgsize", "1"), ("--max-wgsize", "24"), ("--local-mem-size", "1024")]
)
def test_small_work_group_limits(tmp_path, limit):
    assert oclgrind(tmp_path / "log", *limit, *pytest_on("views or exact")) == ""


@pytest.mark.slow
@pytest.mark.program("oclgrind")
def test_a_small_allocation_limit(tmp_path):
    tests = pytest_on("longer_than_a_tile")
    assert oclgrind(tmp_path / "log", "--global-mem-size", "8192", *tests) == ""


@pytest.mark.slow
@pytest.mark.program("oclgrind")
def test_oclgrind_would_notice_a_missing_barrier(tmp_path):
    without_barriers = """
import numpy as np, pyopencl as cl, pynorm
program = cl.Program
cl.Program = lambda context, source: program(context, "#define barrier(fence)\\n" + source)
pynorm.mean_std(np.ones(100, np.uint8), backend="opencl")
"""
    assert "data race" in oclgrind(tmp_path / "log", sys.executable, "-c", without_barriers)
