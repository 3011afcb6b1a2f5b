"""Closes this process's SQLite connections before it forks.

A child inherits SQLite's notes on which locks the process holds, but not the locks. It would wait for ever
on a write that was under way, and the parent would delete the log that the child is writing to.
"""

from __future__ import annotations

import os
import sqlite3
import time
import weakref
from collections.abc import Sized
from typing import Any

from sqlalchemy import Engine, Pool, event

from surefoot import forks

_FORK_SECONDS = 5.0

_connecting = forks.lock()
_open: weakref.WeakKeyDictionary[Pool, Sized] = weakref.WeakKeyDictionary()


def watch(engine: Engine) -> Sized:
    """Returns a live view of the engine's open connections."""
    connections: weakref.WeakSet[sqlite3.Connection] = weakref.WeakSet()

    class Watched(sqlite3.Connection):
        def close(self) -> None:
            super().close()
            connections.discard(self)

    @event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, arguments: Any, options: dict[str, Any]) -> object:
        with _connecting:
            connections.add(connection := Watched(*arguments, **options))
            _open[engine.pool] = connections
        return connection

    return connections


def _close_all() -> None:
    """Those in use are waited for, and no new one opens until the fork is done."""
    _connecting.acquire()
    deadline = time.monotonic() + _FORK_SECONDS
    while any(_open.values()) and time.monotonic() < deadline:
        for pool in list(_open):
            pool.dispose()
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all, after_in_parent=_connecting.release)
