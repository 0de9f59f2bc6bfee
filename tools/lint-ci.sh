#!/usr/bin/env bash
# Checks the GitHub Actions workflows, the shell scripts and cibuildwheel's configuration.
# shellcheck source=tools/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

say "Reading cibuildwheel's configuration"
"$(group_venv wheels)/bin/cibuildwheel" --platform linux --print-build-identifiers |
    grep -cx 'cp31[01]-manylinux_aarch64' | grep -qx 2

# What these two find does not depend on the host, and not every mirror has them for Arm.
[ "$host" = x86_64 ] || { say "actionlint and shellcheck run on x86-64 only" && exit; }
PATH=$(cached linters make_conda_env actionlint=1.7 shellcheck=0.11)/bin:$PATH
say "actionlint and shellcheck"
actionlint
shellcheck --external-sources .ci/run tools/*.sh tools/lib/*.sh
