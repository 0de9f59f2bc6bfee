"""Rehearses the parts of `make gpu-check` that are not tests."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_a_timeout_is_told_from_a_failure(tmp_path):
    script = f"""
        source tools/lib/cuda.sh
        logs={tmp_path}
        check good 60 true
        check bad 60 false
        check stuck 1 sleep 600
        check absent 60 no-such-program
        LIMIT=0 check late 60 true
    """
    subprocess.run(
        ["bash", "-c", script],
        cwd=ROOT,
        check=True,
        env={"PYTHON": sys.executable, "PATH": os.defpath},
    )
    outcomes = [line.split()[1] for line in (tmp_path / "summary.log").read_text().splitlines()]
    assert outcomes == ["passed", "FAILED", "TIMED", "NOT", "NOT"]


@pytest.mark.peer
def test_the_benchmark_runs(runtime, make_library, monkeypatch, tmp_path):
    make_library("Cupy")
    library = make_library("Torch")
    torch, cupy = library.torch, sys.modules["cupy"]
    cupy.__version__, cupy.from_dlpack = "mock", lambda tensor: tensor.plain().numpy()

    class Event:
        def __init__(self, enable_timing):
            self.synchronize = torch.cuda.synchronize

        def record(self):
            self.time = time.perf_counter()

        def elapsed_time(self, end):
            return (end.time - self.time) * 1e3

    def synchronize():
        runtime.synchronize(0)
        runtime.blocks_to_run = lambda blocks: []  # a case's result is complete: now it is timed

    for name, mock in {
        "Event": Event,
        "_sleep": lambda cycles: None,
        "synchronize": synchronize,
        "get_device_name": lambda: "The emulation",
        "memory_stats": lambda: {"allocation.all.allocated": len(runtime.allocations)},
    }.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    gpu, cases = importlib.import_module("gpu"), importlib.import_module("gpu_cases")

    def small_cases():
        for case in (
            cases.group_norm((1, 64, 4, 4), torch.float16, "NHWC", True),
            cases.mvn((1, 1, 150, 150), (2, 3)),
            cases.region(1, 4, torch.float32),
            cases.normalize((1, 8, 8, 3)),
            *cases.row_norms((4, 32), torch.bfloat16),
            *cases.reductions((8, 8, 3), torch.uint8, (0, 1)),
        ):
            runtime.blocks_to_run = lambda blocks: [(0, blocks)]
            yield case

    monkeypatch.setattr(cases, "on_gpu", library.to_device)
    monkeypatch.setattr(
        cases, "random", lambda shape, dtype: library.to_device((torch.rand(shape) * 3).to(dtype))
    )
    monkeypatch.setattr(cases, "cases", small_cases)
    monkeypatch.setattr(cases.Case, "is_large", True)
    monkeypatch.setattr(gpu, "ROUNDS", 1)
    assert gpu.run(tmp_path)
    rows = json.loads((tmp_path / "gpu.json").read_text())["cases"]
    assert [round(row["target"], 2) for row in rows] == [0.9, 0.6] + [0.9] * 7
    assert all(row["pynorm"]["host"] > 0 for row in rows)
