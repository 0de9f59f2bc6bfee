"""Locks that survive a fork."""

from __future__ import annotations

import os
import threading
import weakref

_every: weakref.WeakSet[threading.Lock] = weakref.WeakSet()
_registry = threading.Lock()
_held_for_fork: list[threading.Lock] = []


def fork_safe_lock() -> threading.Lock:
    """A lock that `os.fork` waits for, so the child finds it free, and what it guards whole.

    Hold one at a time, and call none of the user's code meanwhile.
    """
    lock = threading.Lock()
    with _registry:
        _every.add(lock)
    return lock


def _hold_all() -> None:
    _registry.acquire()
    _held_for_fork.append(_registry)
    for lock in list(_every):
        lock.acquire()
        _held_for_fork.append(lock)


def _release_all() -> None:
    held = _held_for_fork.copy()
    _held_for_fork.clear()
    for lock in reversed(held):
        lock.release()


os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
