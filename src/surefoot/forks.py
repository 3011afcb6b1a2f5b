"""What a forked child must not inherit."""

import os
import sys
import threading
import weakref
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_inherited_modules: frozenset[str] = frozenset()


def lock() -> "threading.RLock":
    """A reentrant lock that is free in a child, where the thread that held it does not exist."""
    made = threading.RLock()
    _locks.add(made)
    return made


def inherited(module: str) -> bool:
    """Whether a library was loaded before this process was forked, and so lacks any threads that it began."""
    return module in _inherited_modules


def _in_child() -> None:
    global _inherited_modules
    _inherited_modules = frozenset(sys.modules)
    for each in _locks:
        each._at_fork_reinit()  # as `logging` does with its own


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
