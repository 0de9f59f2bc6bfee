import subprocess
import sys

import pytest

HIDE_PEERS = "import sys; sys.modules.update(torch=None, cv2=None); "
REPORT = "import runpy; runpy.run_module('pynorm', run_name='__main__')"


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [True, pytest.param(False, marks=pytest.mark.peer)])
def test_a_report_for_a_bug_tracker(hidden):
    command = [sys.executable, "-c", HIDE_PEERS * hidden + REPORT, "--report"]
    lines = subprocess.check_output(command, text=True, timeout=900).splitlines()
    facts = dict(line.split(": ", 1) for line in lines if ": " in line)
    assert {"version", "isa", "threads", "system", "processor"} <= set(facts)
    assert ("torch" in facts["peers"]) == ("cv2" in facts["peers"]) == (not hidden)
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("|")][2:]
    assert len(rows) == 8
    assert all(float(row[3]) > 0 and float(row[5]) < 4e-6 for row in rows)
