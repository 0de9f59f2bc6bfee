"""Import the modules named as arguments in that order, use them all, and report as JSON."""

import importlib
import json
import os
import signal
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

for name in sys.argv[1:]:
    importlib.import_module(name)
cv2, pynorm, torch = (sys.modules[name] for name in ("cv2", "pynorm", "torch"))

x = np.random.default_rng(0).standard_normal((8, 32, 128, 128), dtype=np.float32)


def norm():
    return pynorm.group_norm(x, 8)


def share_of_other_threads():
    """The part of some calls' CPU time that went to threads other than the caller's."""
    process, caller = time.process_time(), time.thread_time()
    for _ in range(20):
        norm()
    return 1 - (time.thread_time() - caller) / (time.process_time() - process)


def exit_code_of_forked(check):
    if (child := os.fork()) == 0:
        signal.alarm(60)  # ends a child that waits for threads it no longer has
        os._exit(0 if check() else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


pynorm.set_num_threads(2)
torch.set_num_threads(2)
cv2.setNumThreads(2)
cv2.GaussianBlur(x.reshape(2048, -1), (5, 5), 0)
expected = torch.nn.functional.group_norm(torch.from_numpy(x), 8).numpy()

report = {"fork_after_peers": exit_code_of_forked(lambda: np.allclose(norm(), expected, atol=1e-4))}
threads_before = len(os.listdir("/proc/self/task"))
threaded = norm()
report["threads_started"] = len(os.listdir("/proc/self/task")) - threads_before
report["error"] = float(np.abs(threaded - expected).max())
# The caller takes over the work of a thread that comes late, as on a busy machine it may.
report["share"] = max(share_of_other_threads() for _ in range(8))
with threadpool_limits(1, user_api="openmp"):
    report["limited_threads"] = pynorm.get_num_threads()
    report["limited_share"] = share_of_other_threads()
report["threads_after_limit"] = pynorm.get_num_threads()
report["fork_after_pynorm"] = exit_code_of_forked(lambda: np.array_equal(norm(), threaded))
pynorm.set_num_threads(1)
report["torch_threads"] = torch.get_num_threads()
print(json.dumps(report))
