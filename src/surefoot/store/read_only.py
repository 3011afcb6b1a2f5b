"""Reads a SQLite store that cannot be written: on a read-only or full disk, or another user's."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine

from surefoot.store import migrations
from surefoot.store.database import ENGINE_OPTIONS

_LOG_INDEX_BYTES = 32_768  # even a reader has to make this file


def is_read_only(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    if Path(f"{path}-shm").exists():
        return not os.access(path, os.W_OK)
    writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return not writable or shutil.disk_usage(path).free < _LOG_INDEX_BYTES


def read_only_engine(path: Path) -> Engine:
    """A store of an earlier format is upgraded in a temporary copy."""
    engine = _engine(path)
    with engine.connect() as connection:
        if migrations.stored_format(connection) == migrations.FORMAT:
            return engine
    folder = tempfile.mkdtemp(prefix="surefoot-")
    engine = _engine(copy := Path(folder, path.name))
    weakref.finalize(engine, shutil.rmtree, folder, ignore_errors=True)
    with closing(_connect(path)) as original, closing(sqlite3.connect(copy)) as target:
        original.backup(target)
    with create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(copy), poolclass=NullPool, **ENGINE_OPTIONS
    ).begin() as connection:
        migrations.upgrade(connection)
    return engine


def _engine(path: Path) -> Engine:
    # With no pool, since each connection must look again at whether the owner has begun to write.
    return create_engine("sqlite://", creator=lambda: _connect(path), poolclass=NullPool, **ENGINE_OPTIONS)


def _connect(path: Path) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode=ro"
    if not Path(f"{path}-wal").exists():
        return sqlite3.connect(f"{address}&immutable=1", uri=True, isolation_level=None)
    if Path(f"{path}-shm").exists():
        return sqlite3.connect(address, uri=True, isolation_level=None)
    # A log without its index, as in a backup. In this mode SQLite builds the index in memory.
    connection = sqlite3.connect(f"{address}&vfs=unix-none", uri=True, isolation_level=None)
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection
