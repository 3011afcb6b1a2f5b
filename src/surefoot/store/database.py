"""Connections and transactions. Every database failure leaves here as a StoreError."""

from __future__ import annotations

import itertools
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DatabaseError, DataError, IntegrityError

from surefoot import jsonio
from surefoot.errors import StoreError
from surefoot.records import Json
from surefoot.store import migrations
from surefoot.text import well_formed

T = TypeVar("T")

WAIT_SECONDS = 30.0
_REOPEN_SECONDS = 1.0
# Alembic keeps its context in module globals.
_migrating = threading.Lock()


class Database:
    """A SQLite file that is opened on first use, and again after a fork or a failure to open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "surefoot.db"
        self._engine: Engine | None = None
        self._failure: tuple[float, str] | None = None
        self._claim_for_process()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that never waits for writers."""
        engine = self.open()
        with self._translating(), engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, wait: float = WAIT_SECONDS, durable: bool = False) -> Iterator[Connection]:
        """One transaction. Any commit survives a killed process; a `durable` one a power cut too."""
        engine = self.open()
        # Queueing here is fair and prompt, where SQLite's own waiting is polling.
        if not self._writing.acquire(timeout=wait):
            raise StoreError(f"The store {self.path} is busy. Try again.")
        try:
            with self._translating(), _transaction(engine, wait, durable) as connection:
                yield connection
        finally:
            self._writing.release()

    def open(self) -> Engine:
        if self._pid != os.getpid():
            self._claim_for_process()
        if self._engine is not None:
            return self._engine
        with self._opening:
            if self._engine is None:
                if self._failure and time.monotonic() < self._failure[0]:
                    raise StoreError(self._failure[1])
                try:
                    with self._translating():
                        self._engine = self._connect()
                except StoreError as error:
                    self._failure = time.monotonic() + _REOPEN_SECONDS, str(error)
                    raise
            return self._engine

    def close(self) -> None:
        if self._engine is not None and self._pid == os.getpid():
            self._engine.dispose()

    def _claim_for_process(self) -> None:
        """A forked child must use neither its parent's connections nor locks that were held."""
        if self._engine is not None:
            self._engine.dispose(close=False)
        self._opening = threading.Lock()
        self._writing = threading.Lock()
        self._pid = os.getpid()

    def _connect(self) -> Engine:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except OSError as error:
            raise self._unusable(error.strerror) from error
        engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"isolation_level": None, "timeout": 5},
            max_overflow=-1,
            hide_parameters=True,
            json_serializer=lambda value: jsonio.dumps(value).decode(),
            json_deserializer=jsonio.loads,
        )
        event.listen(engine, "connect", _use_write_ahead_log)
        with engine.connect() as connection:
            current = migrations.stored_format(connection) == migrations.FORMAT
        if not current:
            with _migrating, _transaction(engine, 5, durable=True) as connection:
                migrations.upgrade(connection)
        return engine

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (IntegrityError, DataError):
            raise  # the record's fault: trying again would not help
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise self._unusable(getattr(error, "orig", error)) from error

    def _unusable(self, cause: object) -> StoreError:
        return StoreError(
            f"Cannot use the store {self.path}: {cause}. Check that `data` names a writable folder "
            "with free space, and that no other program holds the file."
        )


@contextmanager
def _transaction(engine: Engine, wait: float, durable: bool) -> Iterator[Connection]:
    with engine.connect() as connection:
        driver: Any = connection.connection.driver_connection
        driver.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
        driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        # Taking the lock at once: a transaction that upgrades from reading fails without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
        connection.commit()


def _use_write_ahead_log(driver: sqlite3.Connection, _: object) -> None:
    # Processes that create one store together get "locked" here, without the usual waiting.
    deadline = time.monotonic() + 2
    while True:
        try:
            driver.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if time.monotonic() > deadline or "locked" not in str(error):
                raise
            time.sleep(0.02)


def insert_new(table: Table) -> sqlite.Insert:
    """An insert that leaves existing rows alone, which makes writing a record twice harmless."""
    return upsert(table).on_conflict_do_nothing()


def upsert(table: Table) -> sqlite.Insert:
    return sqlite.insert(table)


def storable(row: Json) -> Json:
    return {name: well_formed(value) if isinstance(value, str) else value for name, value in row.items()}


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Pieces that fit in one statement's parameters."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
