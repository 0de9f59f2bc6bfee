"""Threads, processes, memory and the environment."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference as ref
import threadpoolctl
from processes import MEMORY, PEAK, run

import pynorm
from pynorm._process import cgroup_cores


def work(x):
    results = [
        pynorm.group_norm(x, 1, activation="silu"),
        pynorm.layer_norm(x),
        pynorm.mvn(x, (0, 2)),
    ]
    results += [
        f(x, axis) for f in (pynorm.sum, pynorm.max, pynorm.mean_std) for axis in (None, 1, 2)
    ]
    return [np.asarray(result).tobytes() for result in results]


@pytest.mark.parametrize("shape", [(1, 3, 90_001), (3, 700, 130), (1, 50_000, 3)])
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_the_bits_do_not_depend_on_the_thread_count(restore_threads, rng, shape, name):
    x = ref.sample(rng, shape, name, 5)
    results = []
    for count in (1, 2, 3, 7):
        pynorm.set_num_threads(count)
        assert pynorm.get_num_threads() == count
        results.append(work(x))
    assert all(result == results[0] for result in results)


@pytest.mark.native
def test_openmp_may_give_fewer_threads_than_are_asked_for():
    code = """
    import numpy as np, pynorm
    pynorm.set_num_threads(20)
    x = np.arange(4_000_000).reshape(2000, 2000)
    print(pynorm.sum(x), np.array_equal(pynorm.sum(x, 1), x.sum(1)))
    """
    assert run(code, OMP_THREAD_LIMIT="3") == "7999998000000 True"


def test_eight_python_threads_at_once(rng):
    arrays = [ref.sample(rng, (2, 100 + i, 300), "float32") for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, arrays * 3))
    assert results == [work(x) for x in arrays] * 3


def test_the_gil_is_released():
    x, turns, stop = (
        np.broadcast_to(np.ones(1 << 12, np.float32), (1 << 12, 1 << 12)),
        [0],
        threading.Event(),
    )

    def count():
        while not stop.wait(1e-4):
            turns[0] += 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a call that lets go of the GIL lets `count` run
    thread = threading.Thread(target=count)
    thread.start()
    try:
        for call in (pynorm.sum, pynorm.layer_norm):
            call(x)
            before = turns[0]
            assert any(call(x) is not None and turns[0] > before for _ in range(200))
    finally:
        stop.set(), sys.setswitchinterval(interval), thread.join()


@pytest.mark.native
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools(restore_threads, rng, method):
    pynorm.set_num_threads(2)
    x = ref.sample(rng, (2, 500, 300), "float32")
    expected = pynorm.layer_norm(x)
    with multiprocessing.get_context(method).Pool(2) as pool:
        np.testing.assert_array_equal(
            pool.map_async(pynorm.layer_norm, [x] * 4).get(120), [expected] * 4
        )


FORK = """
    import os, signal
    {before}
    if os.fork() == 0:
        signal.alarm(60)
        import numpy, pynorm
        print(int(pynorm.sum(numpy.ones(10**6))), pynorm.get_num_threads(), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.peer
@pytest.mark.parametrize("imports", ["torch", "pynorm, torch"])
def test_a_fork_after_only_torch_used_openmp(imports):
    before = f"import {imports}; torch.ones(10**7).exp()"
    assert run(FORK.format(before=before), OMP_NUM_THREADS="2") == "1000000 1"


@pytest.mark.native
@pytest.mark.linux
def test_a_fork_before_openmp_was_loaded_keeps_its_threads():
    assert run(FORK.format(before=""), OMP_NUM_THREADS="2") == "1000000 2"


@pytest.mark.native
@pytest.mark.linux
def test_the_default_thread_count():
    report = "import numpy, pynorm; pynorm.sum(numpy.ones(10**6)); print(pynorm.get_num_threads())"
    assert run(report, OMP_NUM_THREADS="3,2") == "3"
    assert (
        run("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);" + report) == "1"
    )


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:memory:/m\n2:cpu,cpuacct:/gone",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            3,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, np.inf),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_cores(tmp_path) == cores


@pytest.mark.native
def test_threadpoolctl_limits_apply(restore_threads):
    with threadpoolctl.threadpool_limits(4):
        pynorm.set_num_threads(4)
        with threadpoolctl.threadpool_limits(1):
            assert pynorm.get_num_threads() == 1
        assert pynorm.get_num_threads() == 4


def test_the_instruction_set_can_be_forced():
    main = "import runpy; runpy.run_module('pynorm', run_name='__main__')"
    output = run(main, PYNORM_ISA="scalar")
    assert "isa: scalar" in output
    assert all(name in output for name in ("threads", "cpu", "cuda", "opencl"))
    assert "PYNORM_ISA is 'sve'" in run("import pynorm", check=False, PYNORM_ISA="sve")


@pytest.mark.peer
def test_importing_loads_no_optional_package():
    code = "import sys, pynorm; print({'torch', 'dask', 'pyopencl', 'cupy'} & set(sys.modules))"
    assert run(code) == "set()"


@pytest.mark.native
@pytest.mark.unsanitized
@pytest.mark.linux
def test_a_failed_allocation_raises_and_the_next_call_works():
    code = """
    x, wide = np.ones((4000, 4000), "f4"), np.ones((2000, 2000))
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    pynorm.mean_std(wide, 0)
    blocks = [ctypes.c_void_p(libc.malloc(40_000)) for _ in range(64)]
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (8 << 20), limits[1]))
    while libc.malloc(40_000):
        pass
    for block in blocks[-32::2]:  # holes that take small results, but not scratch memory
        libc.free(block)
    for call in (lambda: pynorm.layer_norm(x), lambda: pynorm.mean_std(wide, 0)):
        try:
            call()
        except MemoryError as error:
            print("scratch" in str(error), end=" ")
    resource.setrlimit(resource.RLIMIT_AS, limits)
    print(pynorm.layer_norm(x).any(), pynorm.mean_std(wide, 0).mean.sum())
    """
    assert run(MEMORY + code, OMP_NUM_THREADS="1") == "False True False 2000.0"


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.linux
def test_a_million_calls_leak_nothing():
    code = """
    x, half, moments = np.ones((2, 4, 600), "f4"), np.ones(4, "f2"), pynorm.Moments()
    def calls(count):
        for i in range(count // 5):
            small = x[..., : 1 + (i % 600 if i % 50 == 0 else 0) + i // 600 % 50]
            pynorm.group_norm(small, 2, half), pynorm.mean_std(small, 0), pynorm.max(small)
            pynorm.rms_norm(small, out=small), moments.update(small)
    calls(150_000)
    before = status("RssAnon")
    calls(1_000_000)
    print(status("RssAnon") - before)
    """
    assert int(run(MEMORY + code)) < 1 << 20


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.linux
def test_common_layouts_need_little_scratch_memory():
    code = """
    x = np.ones((2, 64, 384, 512), "f4")
    views = [x, x.T, x.transpose(0, 3, 1, 2), x[:, :, 5:-5, 7:-7], x.reshape(-1, 1024, 3)[:, 9:]]
    memory = np.ones(x.size, "f4")
    before = peak()
    for view in views:
        axes = (0, 1, 2)[: view.ndim - 1]
        for values in (view, view.view("u4")):
            pynorm.mean_std(values, axes), pynorm.max(values)
        pynorm.instance_norm(view, out=view)
        pynorm.normalize(view, 0, 1, out=memory[: view.size].reshape(view.shape))
    print(peak() - before - x.nbytes // 100)
    """
    assert int(run(PEAK + code, OMP_NUM_THREADS="4")) < 4 << 20
