#!/usr/bin/env bash
# Builds pynorm for this machine's GPU, tests it, benchmarks it and runs compute-sanitizer, offline
# and within $LIMIT seconds (600). $PYTHON needs torch, CuPy, pytest and the group build.
# The most telling steps come first. Each runs even if an earlier one fails, and leaves its log in
# $OUT (default build/gpu), beside summary.log.
# With PYNORM_CUDA_EMULATION set, it builds nothing and rehearses on the emulation.
# shellcheck source=tools/lib/cuda.sh
source "$(dirname "$0")/lib/cuda.sh"

logs=${OUT:-build/gpu}
mkdir -p "$logs"
: >"$logs/summary.log"

# The tests in tests/cuda need neither Hypothesis nor ml_dtypes.
pytest=("$python" -m pytest -v --tb=short -p no:cacheprovider --backend cuda)
benchmark=("$python" benchmarks/gpu.py --output "$logs")
if [ -n "${PYNORM_CUDA_EMULATION:-}" ]; then
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PWD/tests/cuda
    pytest+=(-p emulated)
    benchmark=("${pytest[@]}" -s tests/cuda/test_cuda_emulated_check.py -k benchmark)
fi
alone=("${pytest[@]}" --confcutdir tests/cuda -p standalone)

{
    uname -a
    git describe --always --dirty || true
    nvidia-smi || cat /etc/nv_tegra_release || true # a Jetson may have only the latter
    nvcc --version || true
    "$python" --version
    "$python" -m pip list 2>/dev/null | grep -iE 'torch|cupy|numpy|cuda|cython|pytest|hypothesis|ml.dtypes'
} 2>&1 | tee "$logs/machine.log"

if [ -z "${PYNORM_CUDA_EMULATION:-}" ]; then
    "$python" -c '
import sys, cupy, pytest, torch
print("CUDA driver", cupy.cuda.runtime.driverGetVersion(), "and torch for CUDA", torch.version.cuda)
sys.exit(None if torch.cuda.is_available() else "torch finds no GPU")' | tee -a "$logs/machine.log"
    step build
    install_with_cuda build/gpu "-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-native}"
    "$python" -m pynorm | tee -a "$logs/machine.log"
fi

check calls 45 "${alone[@]}" tests/cuda/test_cuda_calls.py
check libraries 75 "${alone[@]}" tests/cuda/test_cuda_libraries.py
check benchmark 150 "${benchmark[@]}"
check kernels 75 "${alone[@]}" tests/cuda/test_cuda_kernels.py
# Under backend="cuda" every array is an allocation of its own, so a stray access cannot hide in a
# library's pool.
for tool in memcheck racecheck synccheck; do
    check "$tool" 60 compute-sanitizer --tool "$tool" --error-exitcode 1 \
        "${alone[@]}" tests/cuda/test_cuda_kernels.py -k test_schedule
done
if "$python" -c 'import hypothesis, ml_dtypes' 2>/dev/null; then
    check shared 200 "${pytest[@]}" --continue-on-collection-errors --ignore tests/cuda tests
else
    record shared "left out: the tests shared with the CPU need Hypothesis and ml_dtypes"
fi

step summary
cat "$logs/summary.log"
! grep -qE 'FAILED|TIMED OUT|NOT RUN' "$logs/summary.log"
