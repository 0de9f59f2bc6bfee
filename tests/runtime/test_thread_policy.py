"""When a job gets a team: src/c/platform/policy.c, driven by a clock that the tests move."""

import ctypes
import subprocess
from ctypes import c_bool, c_int64
from pathlib import Path

import pytest

pytestmark = pytest.mark.native  # compiles for the host

ALONE, BRIEF, STEADY = range(3)
US, MS = 1000, 1_000_000
SOURCES = Path(__file__).parents[2] / "src/c"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.so"
    source = SOURCES / "platform/policy.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{SOURCES}", source, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.pn_note_team.restype = c_bool
    return library


class Machine:
    """Two cores, on which a team takes half a job's time and then waits for `delay`."""

    def __init__(self, library, bytes_per_ns=40):
        self.library, self.speed = library, bytes_per_ns
        self.policy = (c_int64 * 32)()
        self.now, self.in_jobs, self.delay, self.awake = 1000 * MS, 0, 2 * US, False
        self.is_awake = ctypes.CFUNCTYPE(c_bool)(lambda: self.awake)

    def job(self, work, pause=0):
        """Run a job that takes `work` alone, and return how it was staffed."""
        start = c_int64(self.now + pause)
        size = c_int64(int(work * self.speed))
        staffing = self.library.pn_choose_staffing(self.policy, start, size, self.is_awake)
        took = work if staffing == ALONE else work // 2 + self.delay
        self.now, self.in_jobs = start.value + took, self.in_jobs + took
        if staffing == ALONE:
            self.library.pn_note_alone(self.policy, start, c_int64(self.now))
        else:
            end = c_int64(self.now)
            self.keeps_team = self.library.pn_note_team(self.policy, start, end, c_int64(work))
        return staffing

    def jobs(self, count, work, pause=0):
        return [self.job(work, pause) for _ in range(count)]


@pytest.fixture
def machine(library):
    return Machine(library)


@pytest.mark.parametrize("pause", [MS, 15 * MS])
def test_short_jobs_between_pauses_wake_nobody(machine, pause):
    assert set(machine.jobs(1000, 300 * US, pause)) == {ALONE}


def test_a_long_job_gets_a_team_that_does_not_linger(machine):
    assert set(machine.jobs(100, 5 * MS, pause=15 * MS)) == {BRIEF}


def test_a_loop_gets_a_steady_team_until_it_pauses(machine):
    assert machine.jobs(100, 100 * US, pause=5 * US) == [ALONE] * 20 + [STEADY] * 80
    assert machine.job(100 * US, pause=MS) == ALONE


def test_a_loop_keeps_the_team_that_it_has_woken(machine):
    machine.delay = 150 * US
    assert machine.jobs(101, 20 * US)[-2:] == [ALONE, STEADY]
    machine.delay = 2 * US
    assert set(machine.jobs(100, 20 * US)) == {STEADY}


def test_threads_that_another_library_left_awake_are_used(machine):
    machine.awake = True
    assert set(machine.jobs(100, 50 * US, pause=3 * MS)) == {STEADY}


def test_a_pool_that_keeps_paying_is_trusted_until_it_is_late(machine):
    machine.awake = True
    machine.jobs(20, 50 * US, pause=3 * MS)
    machine.awake = False
    assert set(machine.jobs(20, 50 * US, pause=3 * MS)) == {STEADY}
    machine.delay = 60 * US
    assert machine.jobs(3, 50 * US, pause=3 * MS) == [STEADY, ALONE, ALONE]


@pytest.mark.parametrize(("loans", "pause"), [(3, 3 * MS), (20, 30 * MS)])
def test_a_pool_is_not_trusted_after_few_loans_or_a_long_pause(machine, loans, pause):
    machine.awake = True
    machine.jobs(loans, 50 * US, pause=3 * MS)
    machine.awake = False
    assert machine.job(50 * US, pause) == ALONE


def test_a_slow_machine_learns_that_its_jobs_are_long(library):
    staffing = Machine(library, bytes_per_ns=3).jobs(20, 2 * MS, pause=30 * MS)
    assert staffing[0] == ALONE
    assert set(staffing[5:]) == {BRIEF}


def test_one_interrupted_job_does_not_make_short_jobs_seem_long(machine):
    machine.speed /= 100
    machine.job(20 * MS)
    machine.speed *= 100
    assert set(machine.jobs(10, 200 * US, pause=MS)) == {ALONE}


@pytest.mark.parametrize("delay", [200 * US, 4 * MS, 30 * MS])
@pytest.mark.parametrize(
    ("work", "pause", "awake"),
    [(20 * US, 0, False), (150 * US, 0, False), (150 * US, MS, True), (MS, 10 * MS, False)],
)
def test_late_teams_cost_about_a_tenth_at_most(machine, delay, work, pause, awake):
    machine.delay, machine.awake = delay, awake
    count = 100 * delay // work + 100
    if count > 5000:  # the same share of the time, in fewer and longer jobs
        count, work = 5000, work * count // 5000
    machine.jobs(count, work, pause)
    assert machine.in_jobs < 1.125 * count * work


@pytest.mark.parametrize(("stall", "alone_for"), [(4 * MS, 40 * MS), (3_600_000 * MS, 500 * MS)])
def test_teams_return_after_a_stall(machine, stall, alone_for):
    machine.delay = stall
    assert machine.job(MS, pause=MS) == BRIEF
    machine.delay = 0
    staffing = machine.jobs(600, MS)
    assert 0.8 * alone_for < staffing.index(STEADY) * MS <= alone_for
    assert ALONE not in staffing[staffing.index(STEADY) :]


def test_a_team_that_has_paid_outlives_one_stall_but_not_many(machine):
    machine.jobs(1000, 200 * US)
    machine.delay = 5 * MS
    assert (machine.job(200 * US), machine.keeps_team) == (STEADY, True)
    assert (machine.job(200 * US), machine.keeps_team) == (STEADY, False)
    assert machine.job(200 * US) == ALONE


def test_a_borrowed_pool_that_has_paid_outlives_a_few_stalls(machine):
    machine.awake = True
    machine.jobs(2000, 200 * US, pause=MS)
    machine.delay = 8 * MS
    assert machine.jobs(9, 200 * US, pause=MS) == [STEADY] * 7 + [ALONE] * 2


def test_rare_jobs_wait_for_a_team_by_the_wall_clock(machine):
    machine.awake, machine.delay = True, 8 * MS
    machine.job(50 * US)
    machine.delay = 0
    assert machine.jobs(100, 50 * US, pause=10 * MS).index(STEADY) in range(75, 85)


def test_a_very_long_job_gets_a_team_even_after_a_stall(machine):
    machine.delay = 4 * MS
    machine.job(MS, pause=MS)
    assert machine.job(MS, pause=MS) == ALONE
    assert machine.job(100 * MS, pause=MS) == BRIEF


def test_threads_in_jobs_at_once_are_counted_and_remembered_for_a_while(library):
    crowd = (c_int64 * 8)()

    def at(milliseconds, name):
        return getattr(library, name)(crowd, c_int64((1000 + milliseconds) * MS))

    assert at(0, "pn_crowd_size") == 1
    at(0, "pn_join_crowd"), at(1, "pn_leave_crowd")
    assert at(2, "pn_crowd_size") == 1
    for _ in range(3):
        at(3, "pn_join_crowd")
    assert at(4, "pn_crowd_size") == 4
    for _ in range(3):
        at(500, "pn_leave_crowd")
    assert at(550, "pn_crowd_size") == 3
    assert at(700, "pn_crowd_size") == 1
