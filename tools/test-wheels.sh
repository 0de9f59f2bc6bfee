#!/usr/bin/env bash
# Tests the wheels that tools/build-wheels.sh built on CPUs other than tools/test-arm.sh's, which
# runs the whole suite. These run the random calls, and any test files named as arguments.
# shellcheck source=tools/lib/target.sh
source "$(dirname "$0")/lib/target.sh"

export PYNORM_FUZZ_CASES=${PYNORM_FUZZ_CASES:-40}
tests=(tests/test_differential.py tests/yolo/test_yolo_differential.py "$@")

try() {
    install_wheel "$1"
    test_on "$@" "${tests[@]}"
}

# tools/test-arm.sh has the abi3 wheel for aarch64, so these take the cp310 one. Its C is the same.
neoverse() { try aarch64-3.10 neoverse-n1 neon; }
cortex() { try aarch64-3.10 cortex-a53 neon; }
without_avx2() { try x86_64 Nehalem scalar; }

if [ "$host" = aarch64 ]; then
    neoverse
    cortex
else
    side_by_side neoverse without_avx2
fi
