"""What a forked child must not inherit."""

import os
import threading
import weakref
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def lock() -> "threading.RLock":
    """A reentrant lock that is free in a child, where the thread that held it does not exist."""
    made = threading.RLock()
    _locks.add(made)
    return made


def _in_child() -> None:
    for each in _locks:
        each._at_fork_reinit()  # as `logging` does with its own


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
