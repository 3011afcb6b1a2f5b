"""The store on a PostgreSQL server, which replicas share. Needs the `postgres` extra."""

import math
import os
import re
import selectors
import threading
import time
import zlib
from collections.abc import Collection, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import DataError, DBAPIError, DisconnectionError, IntegrityError

from surefoot.config import StoreSettings
from surefoot.errors import InputError, StoreError, SurefootError
from surefoot.records import Json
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
# The URL's own options come first. These notice within seconds that the server's machine is gone.
_DEFAULTS = {
    "application_name": "surefoot",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_deadline: ContextVar[float] = ContextVar("surefoot_store_deadline", default=math.inf)


class PostgresDatabase(Database):
    """Once the server fails to answer, every use fails at once, until a watching thread reaches it again.

    A Cooldown would not do for that: each time it ran out, an agent's call would wait for the dead server.
    """

    remote = True
    _outage: StoreError | None

    def __init__(self, folder: Path, url: str, settings: StoreSettings) -> None:
        self._settings = settings
        found = _parse_url(url)
        defaults = _DEFAULTS | {"connect_timeout": math.ceil(settings.timeout)}
        self._parameters: Json = defaults | found | {"client_encoding": "utf8"}
        port = f":{found['port']}" if "port" in found else ""
        super().__init__(folder, f"postgresql://{found.get('host', '')}{port}/{found.get('dbname', '')}")

    @property
    def reachable(self) -> bool:
        return self._outage is None

    def urgently(self) -> AbstractContextManager[None]:
        return _until(min(_deadline.get(), time.monotonic() + self._settings.timeout))

    def close(self) -> None:
        self._outage = None  # ends the watch
        super().close()

    def _claim_for_process(self) -> None:
        super()._claim_for_process()
        # The pool has a limit too, but only one length of wait for all callers.
        self._free = threading.Semaphore(self._settings.connections)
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
            pool_size=self._settings.connections,
            pool_use_lifo=True,
            **ENGINE_OPTIONS,
        )
        event.listen(engine, "do_connect", lambda *arguments: self._connect(arguments[-1].get("context")))
        event.listen(engine, "checkout", _replace_if_dropped)
        return engine

    def _connect(self, context: Any = None) -> "_Driver":
        driver = _Driver.connect(autocommit=True, context=context, **self._parameters)
        driver.adapters.register_loader("numeric", _Number)
        driver.patience = self._settings.timeout
        # Compiling a query takes longer than any of ours runs.
        driver.execute("SET jit = off")
        return driver

    def _upgraded(self, engine: Engine) -> Engine:
        # A migration that was cut short by a call's deadline would be begun again for ever.
        with _until(math.inf):
            return super()._upgraded(engine)

    @contextmanager
    def _connection(self, engine: Engine, patience: float = _LONG_SECONDS) -> Iterator[Connection]:
        self._refuse_if_down()
        with self._holding(self._free, self._seconds_left()):
            self._refuse_if_down()
            try:
                with engine.connect() as connection:
                    driver: Any = connection.connection.driver_connection
                    driver.deadline, driver.patience = _deadline.get(), patience
                    yield connection
            except (IntegrityError, DataError):
                raise  # the record's fault: trying again would not help
            except (DBAPIError, psycopg.Error) as error:
                raise self._failure(getattr(error, "orig", error)) from None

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

    def _failure(self, cause: Any) -> SurefootError:
        """The error to raise for the driver's. Begins an outage where the server is gone."""
        # The first line alone, since the later ones may quote stored values.
        reason = str(cause).strip().partition("\n")[0].rstrip(".")
        if (cause.sqlstate or "").startswith(_TOO_LARGE):
            return InputError(f"PostgreSQL cannot store this: {reason}. Use shorter ids.")
        failure = StoreError(
            f"Cannot use the store {self.name}: {reason}. Check `store.url`, that the server "
            "is up, and that the user may create and write tables there."
        )
        with self._noting:
            if self._outage is None and (cause.sqlstate is None or cause.sqlstate.startswith(_GONE)):
                self._outage = failure
                try:
                    threading.Thread(None, self._watch, "surefoot-store", [failure], daemon=True).start()
                except RuntimeError:  # the interpreter is exiting
                    self._outage = None
        return failure

    def _watch(self, outage: StoreError) -> None:
        while self._outage is outage and self._pid == os.getpid():
            with suppress(psycopg.Error):
                self._connect().close()
                # After a failover, the idle connections lead to a machine that is no longer there.
                super().close()
                self._reopening.end()
                self._outage = None
                return
            time.sleep(_WATCH_SECONDS)


class _Driver(psycopg.Connection[Any]):
    """A connection with deadlines that hold even where the server answers nothing at all."""

    deadline = math.inf  # by time.monotonic, for all statements together
    patience = math.inf  # seconds for each one

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._within_deadline(gen), *args, **options)

    def _within_deadline(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = min(self.deadline, time.monotonic() + self.patience)
        try:
            wanted = next(exchange)
            while True:
                # Only silence counts: an answer that has arrived is taken, however late we come to it.
                if not (ready := (yield wanted)) and time.monotonic() > deadline:
                    self.pgconn.finish()
                    raise psycopg.OperationalError("it did not answer in time")
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


class _Number(Loader):
    """A sum of integers is a `numeric`, which would otherwise arrive as a Decimal."""

    def load(self, data: Buffer) -> float:
        digits = bytes(data)
        return int(digits) if digits.lstrip(b"-").isdigit() else float(digits)


def _parse_url(url: str) -> Json:
    with suppress(psycopg.Error, ValueError):  # their texts may quote the password
        found: Json = conninfo_to_dict(url)
        # An unescaped @ or / leaves part of a password where a message would show it.
        stray = "@" in f"{found.get('host')}{found.get('dbname')}"
        if not stray and re.fullmatch("[0-9,]*", found.get("port", "")):
            return found
    raise InputError(
        "Setting 'store.url': expected postgresql://user:password@host:5432/database, with any of "
        "@ / % ? in the password percent-encoded, and only libpq's options after it."
    )


def _replace_if_dropped(driver: _Driver, *_: object) -> None:
    """An idle connection has something to read only if the server ended it. A ping costs a round trip."""
    if not driver.closed:
        with _Selector() as selector:
            selector.register(driver.fileno(), selectors.EVENT_READ)
            if not selector.select(0):
                return
    raise DisconnectionError


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    earlier = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(earlier)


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
