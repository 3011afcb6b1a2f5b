"""The store on a PostgreSQL server, which replicas share."""

from __future__ import annotations

import math
import os
import threading
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import DataError, DBAPIError, DisconnectionError, IntegrityError

from surefoot.errors import InputError, StoreError
from surefoot.store.database import ENGINE_OPTIONS, WAIT_SECONDS, Database

# What one statement may take: of a report or an import, and of a write that waits only briefly.
_LONG_SECONDS = 600.0
_BRIEF_SECONDS = 5.0
_WATCH_SECONDS = 0.25
# Advisory locks have two numbers. The first is ours, and the second is 0 for the whole store.
_LOCK_SPACE = 0x53757265
_SUBJECT_LOCKS = 1024  # few enough for the server's table of locks
# SQLSTATE prefixes: the connection or the server is gone; a value is too large for an index.
_GONE = ("08", "57P")
_TOO_LARGE = "54"

_deadline: ContextVar[float] = ContextVar("surefoot_store_deadline", default=math.inf)


class PostgresDatabase(Database):
    """Once the server fails to answer, every use fails at once, until a watching thread reaches it again."""

    remote = True
    _outage: StoreError | None

    def __init__(self, folder: Path, url: str, *, timeout: float, connections: int) -> None:
        try:
            from surefoot.store import postgres_driver
        except ImportError:
            raise InputError(
                "`store.url` needs the PostgreSQL driver. Install Surefoot with its `postgres` extra, "
                "or run: pip install 'psycopg[binary]'"
            ) from None
        self._driver = postgres_driver
        try:
            self._parameters = found = postgres_driver.read_url(url)
        except (postgres_driver.Error, ValueError):
            found = {"host": "@"}
        # An unescaped @ or / leaves part of a password where a message would show it.
        if "@" in f"{found.get('host')}{found.get('dbname')}" or not set(found.get("port", "")) <= {
            *"0123456789,"
        }:
            raise InputError(
                "Setting 'store.url': expected postgresql://user:password@host:5432/database, with any of "
                "@ / % ? in the password percent-encoded, and only libpq's options after it."
            )
        self._timeout = timeout
        self._connections = connections
        port = f":{found['port']}" if "port" in found else ""
        super().__init__(folder, f"postgresql://{found.get('host', '')}{port}/{found.get('dbname', '')}")

    @property
    def reachable(self) -> bool:
        return self._outage is None

    @contextmanager
    def urgently(self) -> Iterator[None]:
        earlier = _deadline.set(min(_deadline.get(), time.monotonic() + self._timeout))
        try:
            yield
        finally:
            _deadline.reset(earlier)

    def close(self) -> None:
        self._outage = None  # ends the watch
        super().close()

    def _claim_for_process(self) -> None:
        super()._claim_for_process()
        # The pool has a limit too, but only one length of wait for all callers.
        self._free = threading.Semaphore(self._connections)
        self._noting = threading.Lock()
        self._outage = None

    def _seconds_left(self) -> float:
        return min(max(_deadline.get() - time.monotonic(), 0), WAIT_SECONDS)

    def _create_engine(self) -> Engine:
        # The URL stays out of SQLAlchemy, and so out of its logs and errors.
        engine = create_engine(
            "postgresql+psycopg://",
            isolation_level="AUTOCOMMIT",
            use_native_hstore=False,
            pool_size=self._connections,
            pool_use_lifo=True,
            **ENGINE_OPTIONS,
        )

        @event.listens_for(engine, "do_connect")
        def connect(dialect: object, record: object, arguments: object, options: dict[str, Any]) -> object:
            return self._driver.connect(self._parameters, self._timeout, context=options.get("context"))

        @event.listens_for(engine, "checkout")
        def replace_if_dropped(driver: Any, *_: object) -> None:
            if driver.was_dropped():
                raise DisconnectionError

        return engine

    def _upgraded(self, engine: Engine) -> Engine:
        # A migration that was cut short by a call's deadline would be begun again for ever.
        earlier = _deadline.set(math.inf)
        try:
            return super()._upgraded(engine)
        finally:
            _deadline.reset(earlier)

    @contextmanager
    def _connection(self, engine: Engine, patience: float = _LONG_SECONDS) -> Iterator[Connection]:
        self._refuse_if_down()
        if not self._free.acquire(timeout=self._seconds_left()):
            raise self._busy()
        try:
            self._refuse_if_down()
            with engine.connect() as connection:
                driver: Any = connection.connection.driver_connection
                driver.deadline, driver.patience = _deadline.get(), patience
                yield connection
        except (IntegrityError, DataError):
            raise  # the record's fault: trying again would not help
        except (DBAPIError, self._driver.Error) as error:
            cause: Any = getattr(error, "orig", error)
            if (cause.sqlstate or "").startswith(_TOO_LARGE):
                raise InputError(
                    f"PostgreSQL cannot store this: {_reason(cause)}. Use shorter ids."
                ) from None
            failure = StoreError(
                f"Cannot use the store {self.name}: {_reason(cause)}. Check `store.url`, that the server "
                "is up, and that the user may create and write tables there."
            )
            if cause.sqlstate is None or cause.sqlstate.startswith(_GONE):
                self._note_outage(failure)
            raise failure from None
        finally:
            self._free.release()

    @contextmanager
    def _transaction(
        self, engine: Engine, wait: float, durable: bool, about: Collection[str] | None
    ) -> Iterator[Connection]:
        patience = _LONG_SECONDS if wait >= WAIT_SECONDS else wait + _BRIEF_SECONDS
        with self._connection(engine, patience) as connection:
            connection.exec_driver_sql(_beginning(wait, durable, about))
            yield connection
            connection.commit()

    def _refuse_if_down(self) -> None:
        if (outage := self._outage) is not None:
            raise StoreError(str(outage))

    def _note_outage(self, failure: StoreError) -> None:
        with self._noting:
            if self._outage is None:
                self._outage = failure
                try:
                    threading.Thread(
                        target=self._watch, args=(failure,), name="surefoot-store", daemon=True
                    ).start()
                except RuntimeError:  # the interpreter is exiting
                    self._outage = None

    def _watch(self, outage: StoreError) -> None:
        while self._outage is outage and self._pid == os.getpid():
            with suppress(self._driver.Error):
                self._driver.connect(self._parameters, self._timeout).close()
                # After a failover, the idle connections lead to a machine that is no longer there.
                super().close()
                self._outage = self._failure = None
                return
            time.sleep(_WATCH_SECONDS)


def _beginning(wait: float, durable: bool, about: Collection[str] | None) -> str:
    """All in one round trip. Locks are taken in one order, so that writers cannot deadlock on them."""
    statements = [
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        f"SET LOCAL lock_timeout = {max(int(wait * 1000), 1)}",
        # The server takes its locks back from a replica that has frozen.
        f"SET LOCAL idle_in_transaction_session_timeout = {int((wait + _BRIEF_SECONDS) * 1000)}",
        f"SELECT pg_advisory_xact_lock{'' if about is None else '_shared'}({_LOCK_SPACE}, 0)",
    ]
    if about:
        locks = {1 + zlib.crc32(name.encode(errors="replace")) % _SUBJECT_LOCKS for name in about}
        statements.append(
            f"SELECT count(pg_advisory_xact_lock({_LOCK_SPACE}, n)) FROM unnest(ARRAY{sorted(locks)}) AS n"
        )
    if durable:
        statements.append(
            "SELECT set_config('synchronous_commit', 'on', true) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
    return "; ".join(statements)


def _reason(error: Exception) -> str:
    """The first line alone, since the later ones may quote stored values."""
    return str(error).strip().partition("\n")[0].rstrip(".")
