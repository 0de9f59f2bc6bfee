"""Threads, the instruction set, and the state of the back ends."""

import os
from typing import Any

from . import _backends, _native, _process

__version__ = "0.1.0"

MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Set how many threads a call may use, from 1 to 1024. Results do not depend on it.

    Examples
    --------
    >>> before = pynorm.get_num_threads()
    >>> pynorm.set_num_threads(1)
    >>> pynorm.get_num_threads()
    1
    >>> pynorm.set_num_threads(before)
    """
    if not 1 <= _native.checked_integer(n, "n") <= MAX_THREADS:
        raise ValueError(f"n must be a number of threads from 1 to {MAX_THREADS}, not {n}")
    _native.set_num_threads(int(n))


def get_num_threads() -> int:
    """Return the most threads that a call made now, from this thread, may use.

    The default is `OMP_NUM_THREADS`, or else the cores that the affinity mask and cgroup quota
    allow. `threadpoolctl` and `torch.set_num_threads` lower it. It is 1 in a forked child, and
    without OpenMP. A call uses fewer threads where more would not make it faster.

    Examples
    --------
    >>> pynorm.get_num_threads() >= 1
    True
    """
    return _native.get_num_threads()


def get_config() -> dict[str, Any]:
    """Describe this build on this machine. `python -m pynorm` prints the same.

    Returns
    -------
    dict
        `isa` ("neon", "avx512", "avx2" or "scalar"), `threads`, `openmp`, `backends` (the usable
        ones), `absent_backends` (the reason for each other one) and `version`.

    Examples
    --------
    >>> "cpu" in pynorm.get_config()["backends"]
    True
    """
    reasons = _backends.why_absent()
    return {
        "version": __version__,
        "isa": _native.isa(),
        "threads": get_num_threads(),
        "openmp": _native.has_openmp(),
        "backends": [name for name, reason in reasons.items() if reason is None],
        "absent_backends": {name: reason for name, reason in reasons.items() if reason},
    }


def _configure_threads() -> None:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    _native.configure_threads(
        count=min(int(asked), MAX_THREADS) if asked.isdecimal() else 0,
        quota=int(min(_process.cgroup_cores(), MAX_THREADS)),
        is_dynamic=os.environ.get("OMP_DYNAMIC", "").strip().lower() != "false",
        has_wait_rule=bool({"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys()),
    )


def configure() -> None:
    """Apply the environment, once, on import."""
    isa = os.environ.get("PYNORM_ISA")
    if isa and not _native.set_isa(os.fsencode(isa)):
        usable = " or ".join(_native.usable_isas())
        raise ValueError(f"PYNORM_ISA is {isa!r}, which this CPU lacks; it has {usable}")
    _configure_threads()
    if _process.INHERITED_OPENMP:
        _native.note_fork()
