"""The store as one SQLite file in the data folder."""

from __future__ import annotations

import functools
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DatabaseError, DataError, IntegrityError

from surefoot.errors import StoreError
from surefoot.records import Json
from surefoot.store.database import ENGINE_OPTIONS, Database


class SqliteDatabase(Database):
    """SQLite has one writer at a time, so every transaction excludes all others, whatever it is about."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "surefoot.db"
        super().__init__(folder, str(self.path))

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

    def _claim_for_process(self) -> None:
        super()._claim_for_process()
        self._writing = threading.Lock()

    def _create_engine(self) -> Engine:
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
            **ENGINE_OPTIONS,
        )
        event.listen(engine, "connect", _use_write_ahead_log)
        return engine

    @contextmanager
    def _connection(self, engine: Engine) -> Iterator[Connection]:
        try:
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
        # Queueing here is fair and prompt, where SQLite's own waiting is polling.
        if not self._writing.acquire(timeout=wait):
            raise self._busy()
        try:
            with self._connection(engine) as connection:
                driver: Any = connection.connection.driver_connection
                driver.execute(f"PRAGMA busy_timeout = {int(wait * 1000)}")
                driver.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                # Taking the lock at once: a transaction that upgrades from reading fails without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                connection.commit()
        finally:
            self._writing.release()

    def _unusable(self, cause: object) -> StoreError:
        return StoreError(
            f"Cannot use the store {self.path}: {cause}. Check that `data` names a writable folder "
            "with free space, and that no other program holds the file."
        )


@functools.cache
def _compiled(query: Any) -> tuple[str, Json]:
    compiled = query.compile(dialect=sqlite.dialect(paramstyle="named"))
    return str(compiled), compiled.params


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
