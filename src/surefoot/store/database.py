"""Connections and transactions, whichever the database. Every failure of it leaves here as a StoreError."""

import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import BindParameter, Connection, Engine, Executable, Table, bindparam, tuple_
from sqlalchemy.dialects.postgresql import Insert  # both databases write ON CONFLICT alike

from surefoot import jsonio
from surefoot.background import Cooldown
from surefoot.errors import StoreError
from surefoot.privacy.redaction import Redactor
from surefoot.records import Json
from surefoot.store import migrations

T = TypeVar("T")

WAIT_SECONDS = 30.0
ENGINE_OPTIONS: Json = {
    "hide_parameters": True,
    "json_serializer": lambda value: jsonio.dumps(value).decode(),
    "json_deserializer": jsonio.loads,
}
IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_REOPEN_SECONDS = 1.0
_MIGRATION_SECONDS = 5.0
# Alembic keeps its context in module globals.
_migrating = threading.Lock()


class Database(ABC):
    """Opened on first use, and again after a fork or a failure to open."""

    # Whether it is a server: one that any call may wait on, and that replicas share.
    remote = False
    read_only = False  # known once it is open

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name  # for messages, so without any password
        self._engine: Engine | None = None
        self._reopening, self._why_closed = Cooldown(), ""
        self._claim_for_process()

    @property
    def reachable(self) -> bool:
        """False while a server is known to be down. Every use then fails at once."""
        return True

    def read(self) -> AbstractContextManager[Connection]:
        """A connection that never waits for writers. Each statement sees the latest commits."""
        return self._connection(self.open())

    def write(
        self, *, wait: float = WAIT_SECONDS, durable: bool = False, about: Collection[str] | None = None
    ) -> AbstractContextManager[Connection]:
        """One transaction. Any commit survives a killed process; a `durable` one a power cut too.

        No other writes meanwhile, except that two which say what they are `about`, such as the ids of
        runs, may overlap where they name nothing in common.
        """
        return self._transaction(self.open(), wait, durable, about)

    def look_up(self, query: Executable, values: Json) -> Sequence[Sequence[Any]]:
        """A read on the request path. `query` is a constant, of plain columns and single values."""
        with self.read() as connection:
            return connection.execute(query, values).all()

    def attaching(self, path: Path, name: str) -> AbstractContextManager[None]:
        """A block in which this thread's queries can see another SQLite file. A server cannot."""
        return nullcontext()

    def urgently(self) -> AbstractContextManager[None]:
        """For a block that an agent waits on: all its use of a server shares one short deadline."""
        return nullcontext()

    def open(self) -> Engine:
        if self._pid != os.getpid():
            self._claim_for_process()
        if self._engine is not None:
            return self._engine
        with self._holding(self._opening, self._seconds_left()):
            if self._engine is None:
                if self._reopening.seconds_left:
                    raise StoreError(self._why_closed)
                try:
                    self._engine = self._upgraded(self._create_engine())
                except StoreError as error:
                    self._why_closed = str(error)
                    self._reopening.start(_REOPEN_SECONDS)
                    raise
            return self._engine

    def close(self) -> None:
        if self._engine is not None and self._pid == os.getpid():
            self._engine.dispose()

    @abstractmethod
    def _create_engine(self) -> Engine: ...

    @abstractmethod
    def _connection(self, engine: Engine) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _transaction(
        self, engine: Engine, wait: float, durable: bool, about: Collection[str] | None
    ) -> AbstractContextManager[Connection]: ...

    def _claim_for_process(self) -> None:
        """A forked child must use neither its parent's connections nor locks that were held."""
        if self._engine is not None:
            self._engine.dispose(close=False)
        self._opening = threading.Lock()
        self._pid = os.getpid()

    def _seconds_left(self) -> float:
        """How long the caller may wait for another thread, as `Lock.acquire` takes it."""
        return -1

    @contextmanager
    def _holding(self, lock: "threading.Lock | threading.Semaphore", wait: float) -> Iterator[None]:
        if not lock.acquire(timeout=wait):
            raise StoreError(f"The store {self.name} is busy. Try again.")
        try:
            yield
        finally:
            lock.release()

    def _upgraded(self, engine: Engine) -> Engine:
        try:
            with self._connection(engine) as connection:
                current = migrations.stored_format(connection) == migrations.FORMAT
            if not current:
                wait = WAIT_SECONDS if self.remote else _MIGRATION_SECONDS
                with _migrating, self._transaction(engine, wait, True, None) as connection:
                    migrations.upgrade(connection)
        except BaseException:
            engine.dispose()
            raise
        return engine


@dataclass(eq=False)
class Queries:
    """Base of the classes that each read and write one subject."""

    _database: Database
    _redactor: Redactor

    def _rows(self, query: Executable, values: Json | None = None) -> Sequence[Any]:
        with self._database.read() as connection:
            return connection.execute(query, values).all()

    def _scalars(self, query: Executable) -> list[Any]:
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def _scalar(self, query: Executable) -> Any:
        """The first value of the first row, or None."""
        return next(iter(self._scalars(query)), None)

    def _write(self, statement: Executable, **options: Any) -> None:
        """In a transaction of its own, with the options of `Database.write`."""
        with self._database.write(**options) as connection:
            connection.execute(statement)


def insert_new(table: Table) -> Insert:
    """An insert that leaves existing rows alone, which makes writing a record twice harmless."""
    return Insert(table).on_conflict_do_nothing()


def upsert(table: Table, changes: Json, where: Any = None) -> Insert:
    """An insert that makes `changes` instead to the row that has its key, if that meets `where`."""
    return Insert(table).on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=where)


def fields_of(source: object, names: Iterable[str]) -> Json:
    """Copies fields from a record to its row, or from a row to its record."""
    return {name: getattr(source, name) for name in names}


def rows_for(connection: Connection, query: Executable, ids: Iterable[Any]) -> Iterator[Any]:
    """The rows of a query that has `in_(IDS)`, for any number of ids."""
    for chunk in chunks(ids):
        yield from connection.execute(query, {"ids": chunk})


def paged(fetch: Callable[[Executable], Sequence[Any]], query: Any, *key: Any, size: int) -> Iterator[Any]:
    """A query's rows in the order of a unique `key`, fetched a page at a time so that memory stays flat."""
    page = first = query.order_by(*key).limit(size)
    while len(rows := fetch(page)) == size:
        yield from rows
        page = first.where(tuple_(*key) > tuple(rows[-1]._mapping[column] for column in key))
    yield from rows


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Pieces that fit in one statement's parameters."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
