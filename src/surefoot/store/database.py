"""Connections and transactions, whichever the database. Every failure of it leaves here as a StoreError."""

from __future__ import annotations

import itertools
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, Engine, Executable, Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import GenericFunction

from surefoot import jsonio
from surefoot.errors import StoreError
from surefoot.records import Json
from surefoot.store import migrations
from surefoot.text import well_formed

T = TypeVar("T")

WAIT_SECONDS = 30.0
ENGINE_OPTIONS: Json = {
    "hide_parameters": True,
    "json_serializer": lambda value: jsonio.dumps(value).decode(),
    "json_deserializer": jsonio.loads,
}
_REOPEN_SECONDS = 1.0
_MIGRATION_SECONDS = 5.0
# Alembic keeps its context in module globals.
_migrating = threading.Lock()


class Database(ABC):
    """Opened on first use, and again after a fork or a failure to open."""

    # Whether it is a server: one that any call may wait on, and that replicas share.
    remote = False

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name  # for messages, so without any password
        self._engine: Engine | None = None
        self._failure: tuple[float, str] | None = None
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

    def urgently(self) -> AbstractContextManager[None]:
        """For a block that an agent waits on: all its use of a server shares one short deadline."""
        return nullcontext()

    def open(self) -> Engine:
        if self._pid != os.getpid():
            self._claim_for_process()
        if self._engine is not None:
            return self._engine
        with self._alone_in_opening():
            if self._engine is None:
                if self._failure and time.monotonic() < self._failure[0]:
                    raise StoreError(self._failure[1])
                try:
                    self._engine = self._upgraded(self._create_engine())
                except StoreError as error:
                    self._failure = time.monotonic() + _REOPEN_SECONDS, str(error)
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
    def _alone_in_opening(self) -> Iterator[None]:
        if not self._opening.acquire(timeout=self._seconds_left()):
            raise self._busy()
        try:
            yield
        finally:
            self._opening.release()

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

    def _busy(self) -> StoreError:
        return StoreError(f"The store {self.name} is busy. Try again.")


class Upsert(postgresql.Insert):
    """An insert with an ON CONFLICT clause, which both databases write alike."""

    inherit_cache = True

    def on_conflict_do_update(self, key: Iterable[Any], **how: Any) -> Self:  # type: ignore[override]
        return super().on_conflict_do_update(index_elements=key, **how)


class json_texts(GenericFunction[str]):
    """The items of a JSON list of strings. Select from its `table_valued("value")`."""

    inherit_cache = True
    _register = False


@compiles(json_texts)
def _json_texts(element: json_texts, compiler: SQLCompiler, **options: Any) -> str:
    name = "json_array_elements_text" if compiler.dialect.name == "postgresql" else "json_each"
    return f"{name}({compiler.process(element.clauses, **options)})"


def insert_new(table: Table) -> Upsert:
    """An insert that leaves existing rows alone, which makes writing a record twice harmless."""
    return upsert(table).on_conflict_do_nothing()


def upsert(table: Table) -> Upsert:
    return Upsert(table)


def storable(row: Json) -> Json:
    return {name: well_formed(value) if isinstance(value, str) else value for name, value in row.items()}


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Pieces that fit in one statement's parameters."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
