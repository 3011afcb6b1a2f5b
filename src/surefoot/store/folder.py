"""Keeps the data folder private, and follows its SQLite file when that is deleted or replaced."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event

from surefoot.errors import StoreError
from surefoot.store import forking
from surefoot.store.database import WAIT_SECONDS
from surefoot.store.sqlite import SqliteDatabase

_OURS = ("surefoot.db", "spool")  # how the names of Surefoot's own entries begin


class DataFolder(SqliteDatabase):
    """SQLite would go on writing to a deleted file, where nobody could ever read the records."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.on_replaced: Callable[[], object] = lambda: None
        self._file: int | None = None
        self._connections: Sized = ()
        self._companions: dict[str, int | None] = {}

    def open(self) -> Engine:
        engine = super().open()
        if _inode(self.name) == self._file:
            return engine
        with self._opening:
            if self._engine is engine:
                self._let_go(engine)
                self._engine = None
                self.on_replaced()
        return super().open()

    @contextmanager
    def write(
        self, *, wait: float = WAIT_SECONDS, durable: bool = False, about: Collection[str] | None = None
    ) -> Iterator[Connection]:
        transaction, file = super().write(wait=wait, durable=durable, about=about), self._file
        with transaction as connection:
            yield connection
        if _inode(self.name) != file:
            raise StoreError(f"The store {self.name} was deleted or replaced during a write. Try again.")

    def _create_engine(self) -> Engine:
        # Looked at in this order, so that the log of a store that is just being made is never taken.
        orphans = self._companions_now()
        if _inode(self.name) is None:
            _remove_if_unchanged(orphans)
        engine = super()._create_engine()
        self._connections = forking.watch(engine)
        make_private(self.folder)
        self._file = _inode(self.name)
        event.listen(engine, "connect", self._note_companions)
        return engine

    def _note_companions(self, driver: Any, _: object) -> None:
        driver.execute("PRAGMA schema_version").fetchall()  # they are made by the first read
        self._companions = self._companions_now()

    def _companions_now(self) -> dict[str, int | None]:
        return {name: _inode(name) for name in (f"{self.name}-wal", f"{self.name}-shm")}

    def _let_go(self, engine: Engine) -> None:
        """The old file's log would damage the new one. It is first emptied into the old file."""
        pool: Any = engine.pool
        with suppress(StoreError):
            if pool.checkedin():
                with self._connection(engine) as connection:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint")
        if self._connections:  # otherwise their numbers may have gone to other files since
            _remove_if_unchanged(self._companions)
        engine.dispose()


def make_private(folder: Path) -> None:
    """Shut others out of Surefoot's files, and out of the folder too unless it holds anything else."""
    with suppress(OSError):
        entries = list(folder.iterdir())
        ours = [entry for entry in entries if entry.name.startswith(_OURS)]
        # A sticky folder, such as /tmp, is meant to be shared.
        whole = len(ours) == len(entries) and not folder.stat().st_mode & stat.S_ISVTX
        for path in [*ours, folder] if whole else ours:
            with suppress(OSError):
                if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
                    path.chmod(mode & ~0o077)


def _remove_if_unchanged(files: dict[str, int | None]) -> None:
    """Any that differs was made for the new store, by a process that noticed earlier."""
    if all(inode is not None and _inode(name) == inode for name, inode in files.items()):
        for name in files:
            with suppress(OSError):
                Path(name).unlink()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116 (before every read, where a Path would double the cost)
    except OSError:
        return None
