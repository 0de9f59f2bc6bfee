#!/usr/bin/env bash
# Runs the suite on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
# $PYTHON needs the groups build and test. Arguments go to pytest.
# shellcheck source=tools/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

site=$root/build/sanitized/site
say "Building with sanitizers"
PATH=$(dirname "$PYTHON"):$PATH quietly "$PYTHON" -m pip install --no-build-isolation --no-deps \
    --upgrade --target "$site" -Cbuild-dir=build/sanitized/cmake -Cinstall.strip=false \
    -Ccmake.define.PYNORM_SANITIZE=ON -Ccmake.define.PYNORM_CUDA=OFF .

# Python is not instrumented, so the runtime must come first, and its leaks are not ours.
# libstdc++ comes with it, or ASan cannot pass on the exceptions of C++ packages.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD PYTHONPATH=$site PYTHONSAFEPATH=1 OMP_WAIT_POLICY=passive
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
"$PYTHON" -c 'import sys, pynorm._native as m; sys.exit(not m.__file__.startswith(sys.argv[1]))' "$site"
# The GPU back ends have sanitised runs of their own. --capture=sys lets a report through.
"$PYTHON" -m pytest -q --capture=sys -m 'not unsanitized' -k 'not (scalar and slow)' \
    --ignore tests/cuda --ignore tests/opencl "$@"
