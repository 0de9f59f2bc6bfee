"""What a call asks of the CUDA runtime: contexts, memory, and how many calls and launches."""

import collections

import numpy as np
import pytest
from schedule_cases import assert_close, standardised

import pynorm
from pynorm import yolo

X = np.linspace(-1, 2, 2 * 64 * 16 * 16, dtype=np.float32).reshape(2, 64, 16, 16)
WEIGHT = np.linspace(1, 2, 64, dtype=np.float32)


def test_a_gpu_that_the_build_has_no_code_for_is_not_usable(runtime, library):
    runtime.has_code, runtime.architecture = False, 72
    assert "cuda" not in pynorm.get_config()["backends"]
    with pytest.raises(pynorm.BackendError, match="CUDAARCHS=72 "):
        pynorm.sum(X, backend="cuda")
    with pytest.raises(pynorm.BackendError, match="CUDAARCHS=72 "):
        pynorm.sum(library.to_device(X))


def test_a_process_that_uses_gpu_1_never_opens_gpu_0(runtime, library):
    with runtime.on(1):
        x = library.to_device(X)
    pynorm.mvn(x, None)
    assert "cuda" in pynorm.get_config()["backends"]
    assert runtime.contexts == {1}
    assert runtime.bound_device is None


def test_host_arrays_go_to_the_current_device(runtime):
    with runtime.on(1):
        pynorm.sum(X, backend="cuda")
    assert runtime.contexts == {1}


@pytest.mark.parametrize("has_pools", [True, False])
def test_host_arrays_wait_for_other_streams_only_without_pools(runtime, has_pools):
    runtime.has_pools, before = has_pools, dict(runtime.allocations)
    other_work = runtime.record(other := runtime.new_stream())
    assert_close(pynorm.mvn(X, 1, backend="cuda"), standardised(X, 1, 1e-9))
    assert other_work.has_happened != has_pools
    assert runtime.allocations == before
    runtime.synchronize(other)


def test_the_pool_keeps_a_small_calls_memory_but_not_a_huge_ones(runtime):
    runtime.blocks_to_run = lambda blocks: []
    pynorm.sum(X, backend="cuda")
    assert runtime.pooled_bytes >= X.nbytes
    runtime.pooled_bytes = 8 << 30  # as after a huge call
    pynorm.sum(X, backend="cuda")
    assert runtime.pooled_bytes < 256 << 20


# name: (a call on x and a weight that is on the GPU, its launches)
LAUNCHES = {
    "group_norm": (lambda x, w: pynorm.group_norm(x, 32, w, w, activation="silu"), 1),
    "group_norm, host weights": (lambda x, w: pynorm.group_norm(x, 32, WEIGHT, WEIGHT), 1),
    "instance_norm": (lambda x, w: pynorm.instance_norm(x, w, return_stats=True), 1),
    "layer_norm": (lambda x, w: pynorm.layer_norm(x, w[:16], w[:16]), 1),
    "layer_norm, 2 KB of host weights": (
        lambda x, w: pynorm.layer_norm(x, X[0, 0], X[1, 0], axis=(2, 3)),
        2,
    ),
    "rms_norm": (lambda x, w: pynorm.rms_norm(x, WEIGHT[:16]), 1),
    "mvn": (lambda x, w: pynorm.mvn(x, (2, 3)), 1),
    "mvn, two passes": (lambda x, w: pynorm.mvn(x, None), 3),
    "mvn, masked": (lambda x, w: pynorm.mvn(x, (2, 3), skipna=True), 2),
    "normalize": (lambda x, w: pynorm.normalize(x, WEIGHT, WEIGHT, channel_axis=1), 1),
    "sum": (lambda x, w: pynorm.sum(x, (2, 3)), 1),
    "sum, split": (lambda x, w: pynorm.sum(x), 2),
    "mean": (lambda x, w: pynorm.mean(x, 0), 1),
    "min": (lambda x, w: pynorm.min(x, 1, initial=0), 1),
    "max": (lambda x, w: pynorm.max(x, 3), 1),
    "mean_std": (lambda x, w: pynorm.mean_std(x, (0, 2, 3)), 1),
    "var": (lambda x, w: pynorm.var(x, 1), 1),
    "std": (lambda x, w: pynorm.std(x, 1), 1),
    "min_max": (lambda x, w: pynorm.min_max(x, 0), 1),
    "argmin": (lambda x, w: pynorm.argmin(x, 1), 1),
    "argmax": (lambda x, w: pynorm.argmax(x, 3), 1),
    "region": (
        lambda x, w: yolo.region(x, [(10, 13), (16, 30)], input_shape=(64, 64), layout="nchw"),
        1,
    ),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_launches_and_runtime_calls(runtime, library, name):
    call, launches = LAUNCHES[name]
    runtime.blocks_to_run = lambda blocks: []
    with runtime.on(0):
        x, weight = library.to_device(X), library.to_device(WEIGHT)
        call(x, weight)
        runtime.calls.clear()
        call(x, weight)
    calls = collections.Counter(runtime.calls)
    assert calls.pop("cudaLaunchKernelEx") == launches
    # Beside those it only looks at the thread's device: to launch, once more if it turns out to
    # need scratch memory, and for each array that CuPy allocates.
    assert set(calls) == {"cuCtxGetCurrent", "cudaGetDevice"}
    looks = 1 + (launches > 1) + 3 * (type(library).__name__ == "Cupy")
    assert max(calls.values()) <= looks
    runtime.synchronize(0)
