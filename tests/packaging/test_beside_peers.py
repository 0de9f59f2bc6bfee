"""pynorm's threads in one process with torch's and OpenCV's.

A wheel has an OpenMP runtime of its own and a local build shares torch's, so these run on both.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.peer, pytest.mark.slow, pytest.mark.linux]


def python(*arguments):
    # Idle threads must sleep, or their spinning would count as work.
    threads = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | threads, text=True, timeout=600)


@pytest.mark.parametrize("order", ["pynorm torch cv2", "torch cv2 pynorm", "cv2 pynorm torch"])
def test_threads_limits_and_forks_in_any_import_order(order):
    report = json.loads(python(Path(__file__).with_name("beside_peers.py"), *order.split()))
    assert report.pop("error") < 1e-4
    assert report.pop("share") > 0.2
    assert report.pop("limited_share") < 0.05
    assert report == {
        "fork_after_peers": 0,
        "fork_after_pynorm": 0,
        "threads_started": 0,  # a second pool would spin against torch's
        "limited_threads": 1,
        "threads_after_limit": 2,
        "torch_threads": 2,
    }


def test_no_optional_package_is_imported_unasked():
    code = """
import importlib.util, sys
import pynorm

pynorm.mean_std(pynorm.layer_norm([1.0, 2.0]))
for name in ("dask", "pyopencl", "torch"):
    assert importlib.util.find_spec(name), f"{name} is not installed"
    print(name in sys.modules)
"""
    assert python("-c", code).split() == ["False"] * 3
