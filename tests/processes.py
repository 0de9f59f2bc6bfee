"""Runs code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap


def run(code, check=True, **environment):
    """What the code prints, or with `check=False` how it fails. A variable of None is unset."""
    variables = {**os.environ, "OMP_NUM_THREADS": None, "PYNORM_ISA": None, **environment}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={name: value for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == check, done.stderr
    return (done.stdout if check else done.stderr).strip()
