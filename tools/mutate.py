"""Break kernels on purpose, one at a time in a copy of the tree, and check that tests fail.

The running Python needs the groups build and test. Arguments choose mutations by name.
"""

import filecmp
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build/mutated"
NORMS, STATISTICS = "tests/norm/test_norms.py", "tests/stats/test_statistics.py"
DETECT, SCHEDULES = "tests/yolo/test_detect.py", "tests/fold/test_schedules.py"
SHAPES, SHORT_ROWS = "tests/fold/test_special_shapes.py", "tests/norm/test_short_rows.py"

# name: file under src/c, text, its replacement, the tests that must notice
MUTATIONS = {
    "float-tail": (
        "fold/kernels/real/sum_terms.h",
        "k.guarded || count != LANES",
        "k.guarded",
        NORMS,
    ),
    "integer-tail": (
        "fold/kernels/sum_integers.c",
        "vi_and(v, vi_first_bytes(count * size))",
        "v",
        STATISTICS,
    ),
    "channel-tail": (
        "move/kernels/copy.c",
        "count - 1 - lanes",
        "count - lanes",
        "tests/fold/test_bounds.py",
    ),
    "pattern-bias": (
        "norm/kernels/real/pattern.c",
        "weight, bias))",
        "weight, v_abs(bias)))",
        NORMS,
    ),
    "merge-pivot": (
        "fold/kernels/totals.c",
        "b = moved_to(b, pivot);",
        "b.pivot = pivot;",
        "tests/stats/test_moments.py",
    ),
    "two-sum": (
        "fold/kernels/moments.h",
        "(a - (sum - from_b)) + (b - from_b)",
        "0 * from_b",
        STATISTICS,
    ),
    "never-recentre": ("fold/kernels/totals.c", "(1 + reach * reach) * sum", "0.5 * sum", NORMS),
    "no-rescale": ("fold/kernels/totals.c", "underflows ? rules.up", "underflows ? scale", NORMS),
    "lost-nan": (
        "fold/kernels/extremes.c",
        "k) && !(may_lose_nan(k) && vi_any(nan))",
        "k)",
        STATISTICS,
    ),
    "quarters-nan": ("fold/kernels/extremes.c", "either_is_nan(v[2], v[3], k)", "nan", SHAPES),
    "shared-nan": (
        "fold/kernels/extremes.c",
        "is_right = !(may_lose_nan(k) && vi_any(nan))",
        "is_right = true",
        SHAPES,
    ),
    "channel-phase": ("simd/simd.h", "c + 3 - shift", "c + shift", SHAPES),
    "always-premultiply": (
        "norm/apply.c",
        "if (!p->premultiplies) return true;",
        "if (p) return true;",
        "tests/norm/test_extreme_weights.py",
    ),
    "half-to-even": (
        "stats/finish.c",
        "twice_rest > count ||",
        "twice_rest >= count ||",
        STATISTICS,
    ),
    "wrapping-sums": (
        "fold/fold_plan.c",
        ": PN_MAX_INTEGER_ROWS",
        ": 2 * PN_MAX_INTEGER_ROWS",
        STATISTICS,
    ),
    "merge-counts": (
        "fold/totals.c",
        "into.count, from.count",
        "into.count, into.count",
        STATISTICS,
    ),
    "stream-gap": (
        "fold/kernels/extremes.c",
        "i += 3 * stream",
        "i += 3 * stream + lanes",
        SCHEDULES,
    ),
    "odd-row": ("fold/kernels/sum_integers.c", "if (rows) {", "if (rows > 1) {", STATISTICS),
    "wide-halves": ("fold/kernels/real/sum_along.c", "i << 31", "width << 31", SCHEDULES),
    "few-rows-overflow": ("stats/few_rows.c", "!j.is_spoiled;", "true;", SCHEDULES),
    "last-of-equals": (
        "fold/kernels/locate.h",
        "(uint64_t)index < (uint64_t)best_index",
        "index > best_index",
        "tests/stats/test_indices.py",
    ),
    "frame-remainder": (
        "stats/kernels/tally.c",
        "t.sum[i] = rest;",
        "t.sum[i] = 0;",
        "tests/stats/test_moments.py",
    ),
    "far-from-centre": (
        "norm/kernels/coefficients.c",
        "mean < variance",
        "mean < 1e6 * variance",
        NORMS,
    ),
    "spread-band": ("fold/kernels/fold.h", "t->rows >> shift", "(t->rows - 1) >> shift", SCHEDULES),
    "wrapping-rgba": ("fold/kernels/sum_integers.c", "256 * lanes", "260 * lanes", SHAPES),
    "earlier-pivots": ("norm/short_rows.c", ": zeros", ": b->minus_pivot", SHORT_ROWS),
    "unsettled-row": ("norm/kernels/coefficients.c", "(rest * rest > variance) |", "", SHORT_ROWS),
    "plane-end": (
        "gradient/kernels/real/planes.c",
        "v_keep(p.g.at[1], end->unseen)",
        "p.g.at[1]",
        "tests/gradient/test_gradients.py",
    ),
    "stale-pivots": ("fold/block.c", "f->pivots_are_plain = false; int64_t", "int64_t", SCHEDULES),
    "taken-piece": (
        "platform/balance.c",
        "j->pieces - 1 - j->runs",
        "j->pieces - 2 - j->runs",
        SCHEDULES,
    ),
    "merge-window": (
        "order/kernels/network.c",
        "v + 1, step - 1);",
        "v + 1, step - 2);",
        "tests/order/test_quantiles.py",
    ),
    "bracket-ties": (
        "order/ranking.c",
        "b->start = t->below_low,",
        "b->start = 0,",
        "tests/order/test_order_limits.py",
    ),
    "screen-tail": ("yolo/kernels/screen.c", "int i = 0; bytes &&", "int i = 1; bytes &&", DETECT),
    "iou-comparison": (
        "yolo/kernels/real/overlap.c",
        "v_less(threshold, v_div(",
        "v_less_equal(threshold, v_div(",
        "tests/yolo/test_nms.py",
    ),
    "merge-candidates": (
        "yolo/detect.c",
        "+= each->found.count;",
        "+= each->found.count - 1;",
        DETECT,
    ),
}


def copy_if_changed(source: str, target: str) -> None:
    """So that the build folder stays valid."""
    if not (os.path.exists(target) and filecmp.cmp(source, target, shallow=False)):
        shutil.copy(source, target)


def passes(*tests: str) -> bool:
    """Build the copy in place, and run tests on it."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command in (
        [
            "cmake",
            "-B",
            "build",
            "-GNinja",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DPYNORM_CUDA=OFF",
            "-DPYNORM_HOST_ONLY=ON",
            "-DPYNORM_BINDING_LEVEL=-O0",
            f"-DPython_EXECUTABLE={sys.executable}",
        ],
        ["cmake", "--build", "build"],
        ["cmake", "--install", "build", "--prefix", "."],
    ):
        subprocess.run(command, cwd=COPY, env=environment, check=True, stdout=subprocess.DEVNULL)
    pytest = [sys.executable, "-m", "pytest", "-xq", "-m", "not slow", "-k", "not scalar", *tests]
    return subprocess.run(pytest, cwd=COPY, capture_output=True).returncode == 0


def mutated(name: str) -> str | None:
    """The text of its file, or None if the mutation no longer applies."""
    file, old, new, tests = MUTATIONS[name]
    path = ROOT / "src/c" / file
    if not (path.exists() and (ROOT / tests).exists()):
        return None
    text, count = re.subn(r"\s+".join(map(re.escape, old.split())), new, path.read_text(), count=1)
    return text if count else None


def main() -> None:
    chosen = {name: MUTATIONS[name] for name in sys.argv[1:] or MUTATIONS}
    if outdated := [name for name in chosen if mutated(name) is None]:
        sys.exit(f"These name a file or a text that is gone: {outdated}")
    shutil.copytree(
        ROOT,
        COPY,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("build", "dist", ".*"),
        copy_function=copy_if_changed,
    )
    if not passes(*{tests for *_, tests in chosen.values()}):
        sys.exit("The tests fail before any mutation")
    survivors = []
    for name, (file, _, _, tests) in chosen.items():
        path = COPY / "src/c" / file
        original = path.read_text()
        path.write_text(mutated(name) or original)
        try:
            survivors += [name] * passes(tests)
        finally:
            path.write_text(original)
        print(name, "survived" if name in survivors else "was caught", flush=True)
    sys.exit(f"No test notices {survivors}" if survivors else 0)


if __name__ == "__main__":
    main()
