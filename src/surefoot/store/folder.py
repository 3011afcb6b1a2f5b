"""The store as one private SQLite file in the data folder. It survives a fork, and the file's replacement."""

import functools
import os
import sqlite3
import stat
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, Pool, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DatabaseError, DataError, IntegrityError

from surefoot import forks
from surefoot.background import Cooldown
from surefoot.errors import StoreError
from surefoot.records import Json
from surefoot.store.database import ENGINE_OPTIONS, Database
from surefoot.store.read_only import is_read_only, read_only_engine

_OURS = ("surefoot.db", "spool")  # how the names of Surefoot's own entries begin
_FORK_SECONDS = 5.0
# A write waits behind this process's others for as long as one of them began this lately.
_OWN_WRITE_SECONDS = 5.0

_connecting = forks.lock()
_open: weakref.WeakKeyDictionary[Pool, Sized] = weakref.WeakKeyDictionary()


class DataFolder(Database):
    """SQLite has one writer at a time, so every transaction excludes all others, whatever it is about."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "surefoot.db"
        self.on_replaced: Callable[[], object] = lambda: None
        self._file: int | None = None
        self._patience = Cooldown()
        self._connections: Sized = ()
        self._log_files: dict[str, int | None] = {}
        super().__init__(folder, str(self.path))

    def open(self) -> Engine:
        """Follows the path: SQLite would go on writing to a deleted file, which nobody could ever read."""
        engine = super().open()
        is_same = _inode(self.name) == self._file
        if is_same and not (self.read_only and not is_read_only(self.path)):
            return engine
        with self._opening:
            if self._engine is engine:
                self._let_go(engine)
                self._engine = None
                if not is_same:
                    self.on_replaced()
        return super().open()

    def look_up(self, query: Executable, values: Json) -> Sequence[Sequence[Any]]:
        """Straight on the driver, since SQLAlchemy's own work would take several times as long."""
        engine = self.open()
        text, constants = _compiled(query)
        try:
            with closing(engine.raw_connection()) as pooled:
                driver: Any = pooled.driver_connection
                rows: list[Any] = driver.execute(text, constants | values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error
        return rows

    @contextmanager
    def attaching(self, path: Path, name: str) -> Iterator[None]:
        with self.read() as connection:
            self._require_writable()
            connection.exec_driver_sql(f"ATTACH DATABASE ? AS {name}", (str(path),))
            connection.exec_driver_sql(f"PRAGMA {name}.journal_mode = OFF")
            self._held.connection = connection
            try:
                yield
            finally:
                self._held.connection = None
                connection.invalidate()  # closing it detaches the file

    def _claim_for_process(self) -> None:
        super()._claim_for_process()
        self._held = threading.local()
        self._writing = threading.Lock()

    def _create_engine(self) -> Engine:
        self.read_only = is_read_only(self.path)
        if self.read_only:
            self._file, self._connections = _inode(self.name), ()
            try:
                return read_only_engine(self.path)
            except (DatabaseError, sqlite3.DatabaseError, OSError) as error:
                raise self._unusable(getattr(error, "orig", error)) from error
        # Looked at in this order, so that the log of a store that is just being made is never taken.
        orphans = self._log_files_now()
        if _inode(self.name) is None:
            _remove_if_unchanged(orphans)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except OSError as error:
            raise self._unusable(error.strerror) from error
        engine = create_engine(
            URL.create("sqlite", database=self.name),
            connect_args={"isolation_level": None, "timeout": 5},
            max_overflow=-1,
            **ENGINE_OPTIONS,
        )
        self._connections = _track_connections(engine)
        _make_private(self.folder)
        self._file = _inode(self.name)
        event.listen(engine, "connect", self._use_write_ahead_log)
        return engine

    @contextmanager
    def _connection(self, engine: Engine) -> Iterator[Connection]:
        try:
            if (held := getattr(self._held, "connection", None)) and held.engine is engine:
                try:
                    yield held
                finally:
                    held.rollback()
            else:
                with engine.connect() as connection:
                    yield connection
        except (IntegrityError, DataError):
            raise  # the record's fault: trying again would not help
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise self._unusable(getattr(error, "orig", error)) from error

    @contextmanager
    def _transaction(
        self, engine: Engine, wait: float, durable: bool, about: Collection[str] | None
    ) -> Iterator[Connection]:
        self._require_writable()
        file = self._file
        with self._turn(wait), self._connection(engine) as connection:
            driver: Any = connection.connection.driver_connection
            driver.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
            driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            # Taking the lock at once: a transaction that upgrades from reading fails without waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._patience.start(_OWN_WRITE_SECONDS)
            yield connection
            connection.commit()
        if _inode(self.name) != file:
            raise StoreError(f"The store {self.name} was deleted or replaced during a write. Try again.")

    @contextmanager
    def _turn(self, wait: float) -> Iterator[None]:
        """Fair and prompt, where SQLite's own waiting is polling. A queue that moves is waited out."""
        while not self._writing.acquire(timeout=wait):
            if not self._patience.seconds_left:
                raise StoreError(f"The store {self.name} is busy. Try again.")
        try:
            yield
        finally:
            self._writing.release()

    def _use_write_ahead_log(self, driver: sqlite3.Connection, _: object) -> None:
        # Processes that create one store together get "locked" here, without the usual waiting.
        deadline = time.monotonic() + 2
        while True:
            try:
                driver.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if time.monotonic() > deadline or "locked" not in str(error):
                    raise
                time.sleep(0.02)
        driver.execute("PRAGMA schema_version").fetchall()  # the log's files are made by the first read
        self._log_files = self._log_files_now()

    def _log_files_now(self) -> dict[str, int | None]:
        return {name: _inode(name) for name in (f"{self.name}-wal", f"{self.name}-shm")}

    def _let_go(self, engine: Engine) -> None:
        """The old file's log would damage the new one. It is first emptied into the old file."""
        pool: Any = engine.pool
        if not self.read_only and pool.checkedin():
            with suppress(StoreError), self._connection(engine) as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint")
        if self._connections:  # otherwise their inodes may have gone to other files since
            _remove_if_unchanged(self._log_files)
        engine.dispose()

    def _require_writable(self) -> None:
        if self.read_only:
            raise self._unusable("it is read-only, or its disk is full")

    def _unusable(self, cause: object) -> StoreError:
        return StoreError(
            f"Cannot use the store {self.path}: {cause}. Check that `data` names a writable folder "
            "with free space, and that no other program holds the file."
        )


@functools.cache
def _compiled(query: Any) -> tuple[str, Json]:
    compiled = query.compile(dialect=sqlite.dialect(paramstyle="named"))
    return str(compiled), compiled.params


def _make_private(folder: Path) -> None:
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


def _track_connections(engine: Engine) -> Sized:
    """Returns a live view of the engine's open connections."""
    connections: weakref.WeakSet[sqlite3.Connection] = weakref.WeakSet()

    class Tracked(sqlite3.Connection):
        def close(self) -> None:
            super().close()
            connections.discard(self)

    @event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, arguments: Any, options: Json) -> object:
        with _connecting:
            connections.add(connection := Tracked(*arguments, **options))
            _open[engine.pool] = connections
        return connection

    return connections


def _close_before_fork() -> None:
    """Connections in use are waited for, and no new one opens until the fork is done.

    A child inherits SQLite's notes on which locks the process holds, but not the locks. It would wait for
    ever on a write that was under way, and the parent would delete the log that the child is writing to.
    """
    _connecting.acquire()
    deadline = time.monotonic() + _FORK_SECONDS
    while any(_open.values()) and time.monotonic() < deadline:
        for pool in list(_open):
            pool.dispose()
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_before_fork, after_in_parent=_connecting.release)
