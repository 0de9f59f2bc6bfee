#!/usr/bin/env bash
# Fails unless NEON, in the wheel that tools/test-arm.sh built, gives the bits that AVX2 gives in
# $PYTHON's pynorm. An Arm host has no AVX2: there the wheel is compared with the local build.
# shellcheck source=tools/lib/target.sh
source "$(dirname "$0")/lib/target.sh"

export OMP_DYNAMIC=false # so that short calls use threads too
isa=avx2
[ "$host" != aarch64 ] || isa=neon

say "Comparing the bits of emulated NEON and native $isa"
PYNORM_ISA=$isa "$PYTHON" -m tests.fingerprint >build/aarch64/native.txt
PYNORM_ISA=neon run_on aarch64 cortex-a53 tests/fingerprint.py >build/aarch64/emulated.txt
[ -s build/aarch64/native.txt ] || fail "tests/fingerprint.py printed nothing"
diff build/aarch64/{native,emulated}.txt || fail "the bits differ"
echo "Identical in all $(wc -l <build/aarch64/native.txt) cases"
