# shellcheck shell=bash
# Shared by test-cuda.sh and gpu-check.sh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

python=$(command -v "${PYTHON:-python3}")
PATH=$(dirname "$python"):$PATH # for the cmake and ninja beside it

# install_with_cuda FOLDER [PIP_ARG...]: builds the package offline into FOLDER/site, and puts that
# on Python's path in place of the source tree. Sets $module to its pynorm._cuda.
install_with_cuda() {
    local folder=$PWD/$1
    rm -rf "$folder/site"
    "$python" -m pip install --quiet --no-index --no-deps --no-build-isolation \
        --target "$folder/site" -Cbuild-dir="$folder" -Ccmake.define.PYNORM_CUDA=ON "${@:2}" .
    export PYTHONSAFEPATH=1 PYTHONPATH=$folder/site:$PWD/tests/cuda
    # shellcheck disable=SC2034
    module=$(echo "$folder"/site/pynorm/_cuda.*so)
}

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# record NAME OUTCOME: adds a line to the summary in the folder $logs.
# shellcheck disable=SC2154
record() { printf '%-10s %s\n' "$1" "$2" >>"$logs/summary.log"; }

# check NAME SECONDS COMMAND...: runs a command for so long at most, and not past the script's $LIMIT.
# shellcheck disable=SC2154
check() {
    local began=$SECONDS left=$((${LIMIT:-600} - 10 - SECONDS)) status=0
    [ $left -gt 0 ] || { record "$1" "NOT RUN: no time was left" && return; }
    command -v "$3" >/dev/null || { record "$1" "NOT RUN: $3 is missing" && return; }
    local allowed=$((left < $2 ? left : $2))
    step "$1"
    timeout --kill-after 5 $allowed "${@:3}" >"$logs/$1.log" 2>&1 || status=$?
    grep -v ' PASSED ' "$logs/$1.log" | tail -n 80 || true
    if [ $status = 0 ]; then
        record "$1" "passed in $((SECONDS - began)) s"
    elif [ $status = 124 ] || [ $((SECONDS - began)) -gt $allowed ]; then
        record "$1" "TIMED OUT after $allowed s, with $(grep -c ' FAILED ' "$logs/$1.log") failures so far"
    else
        record "$1" "FAILED with status $status"
    fi
}
