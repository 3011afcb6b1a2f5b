"""Imports. A file is first written to a database of its own, so the store is locked only to copy it in."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import (
    JSON,
    URL,
    ColumnElement,
    Connection,
    MetaData,
    Row,
    Select,
    Table,
    Text,
    and_,
    case,
    create_engine,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.exc import OperationalError
from sqlalchemy.schema import CreateTable

from surefoot import jsonio
from surefoot.errors import StoreError
from surefoot.records import Trajectory
from surefoot.store.database import Database, chunks, upsert
from surefoot.store.runs import save_runs
from surefoot.store.step_rows import StepBatch
from surefoot.store.tables import contents, histories, imports, probes, runs, steps

Labels = list[str | None]  # arm, agent and experiment

_TABLES = (contents, histories, runs, steps, probes)
_STAGED = {
    table: table.to_metadata(MetaData(), name=f"staged_{table.name}").alias("new") for table in _TABLES
}
_ID_COLUMNS = {runs: ("id",), steps: ("id", "run_id"), probes: ("step_id",)}
_STATED = ("task", "tags", "model", "answer", "cost", "seconds", "ended_at")
_OUTCOME = ("passed", "score", "note", "metrics", "reported_at")


@dataclass(frozen=True, slots=True)
class Sighting:
    """A file without ids, as it was when it was imported. A file that grows keeps its `key`."""

    key: str
    path: str
    labels: Labels
    opening: bytes  # digest of the first record
    length: int
    gaps: list[int]  # the places of records that were skipped
    digest: bytes


class Holder(NamedTuple):
    """The run that has an id."""

    labels: Labels
    started_at: float
    task: str | None


class Copied(NamedTuple):
    runs: int
    steps: int
    updated: int  # runs that were there already


class Imports:
    def __init__(self, database: Database) -> None:
        self._database = database

    def sightings(self, opening: bytes, path: str) -> list[Sighting]:
        """Of files that began with this record or had this path, oldest first."""
        alike = select(imports.c.key).where(
            (imports.c.opening == opening) | (imports.c.path == (path or "?"))
        )
        query = select(*(imports.c[field.name] for field in fields(Sighting))).where(imports.c.key.in_(alike))
        with self._database.read() as connection:
            return [Sighting(*row) for row in connection.execute(query.order_by(imports.c.id))]

    @contextmanager
    def staging(self) -> Iterator[Staging]:
        with tempfile.TemporaryDirectory(prefix="surefoot-") as folder:
            path = Path(folder, "staged.db")
            engine = create_engine(
                URL.create("sqlite", database=str(path)),
                hide_parameters=True,
                json_serializer=lambda value: jsonio.dumps(value).decode(),
            )
            try:
                with engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = OFF")
                    connection.exec_driver_sql("PRAGMA synchronous = OFF")
                    for table in _TABLES:
                        connection.execute(CreateTable(table))
                        connection.exec_driver_sql(f"CREATE VIEW staged_{table} AS SELECT * FROM {table}")
                    yield Staging(self._database, connection, path)
            except OperationalError as error:
                raise StoreError(
                    f"Cannot write to {folder}: {error.orig}. Set TMPDIR to a folder with more room."
                ) from error
            finally:
                engine.dispose()


class Staging:
    """Holds one file's runs until they are all known to be good."""

    def __init__(self, database: Database, connection: Connection, path: Path) -> None:
        self._database, self._connection, self._path = database, connection, path

    def clear(self) -> None:
        for table in _TABLES:
            self._connection.execute(delete(table))

    def add(self, batch: Sequence[Trajectory]) -> None:
        save_runs(self._connection, [trajectory.run for trajectory in batch])
        StepBatch([step for trajectory in batch for step in trajectory.steps]).save(self._connection)

    def holders(self, ids: Sequence[str]) -> dict[str, Holder]:
        """The runs, staged or stored, that have these ids."""
        labels = runs.c.arm, runs.c.agent, runs.c.experiment
        found = self._find(select(runs.c.id, runs.c.started_at, runs.c.task, *labels), runs.c.id, ids)
        return {
            row.id: Holder([row.arm, row.agent, row.experiment], row.started_at, row.task) for row in found
        }

    def step_holders(self, ids: Sequence[str]) -> dict[str, str]:
        """The id of the run that has each of these steps."""
        return {row.id: row.run_id for row in self._find(select(steps.c.id, steps.c.run_id), steps.c.id, ids)}

    def arms(self) -> list[str]:
        return list(self._connection.scalars(select(runs.c.arm).distinct().order_by(runs.c.arm).limit(100)))

    def shares_tasks(self, sighting: Sighting | None) -> bool:
        """Whether all of these runs are new, and one has a task that other runs of its arm have."""
        new = _STAGED[runs]
        same_task = [
            runs.c[name].is_not_distinct_from(new.c[name]) for name in ("arm", "agent", "experiment")
        ]
        known = select(new.c.id).join(runs, runs.c.id == _id(runs, "id", sighting))
        shared = select(new.c.id).join(runs, and_(runs.c.task == new.c.task, *same_task))
        with self._database.read() as connection, self._attached(connection, [runs]):
            return not connection.scalar(known.limit(1)) and bool(connection.scalar(shared.limit(1)))

    def commit(self, sighting: Sighting | None) -> Copied:
        """Copy what the store lacks, in one transaction. With a sighting, ids begin with its key."""
        with (
            self._database.write(durable=True, about=["imports"]) as connection,
            self._attached(connection, _TABLES),
        ):
            updated = _update_runs(connection, sighting) | _update_steps(connection, sighting)
            added = {table: _copy(connection, table, sighting) for table in _TABLES}
            if sighting and (added[runs] or not _recorded(connection, sighting)):
                connection.execute(insert(imports).values(**asdict(sighting), created_at=time.time()))
            connection.commit()
        return Copied(added[runs], added[steps], len(updated))

    def _find(self, query: Select[Any], column: ColumnElement[str], ids: Sequence[str]) -> list[Row[Any]]:
        with self._database.read() as stored:
            return [
                row
                for connection in (self._connection, stored)
                for chunk in chunks(ids)
                for row in connection.execute(query.where(column.in_(chunk)))
            ]

    @contextmanager
    def _attached(self, connection: Connection, tables: Sequence[Table]) -> Iterator[None]:
        """Puts the staged tables within the store's reach."""
        self._connection.commit()
        if self._database.remote:
            self._upload(connection, tables)
            yield
            return
        connection.exec_driver_sql("ATTACH DATABASE ? AS staged", (str(self._path),))
        try:
            yield
        finally:
            connection.rollback()  # a database cannot be detached while a transaction is open
            connection.exec_driver_sql("DETACH DATABASE staged")

    def _upload(self, connection: Connection, tables: Sequence[Table]) -> None:
        driver: Any = connection.connection.driver_connection
        if not driver.info.transaction_status:
            connection.exec_driver_sql("BEGIN")
        for table in tables:
            name, columns = f"staged_{table}", ", ".join(f'"{column}"' for column in table.c.keys())  # noqa: SIM118
            connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {name} (LIKE {table}) ON COMMIT DROP")
            with driver.cursor().copy(f"COPY {name} ({columns}) FROM STDIN") as copy:
                for row in self._connection.exec_driver_sql(f"SELECT {columns} FROM {table}"):
                    copy.write_row(row)
            connection.exec_driver_sql(f"ANALYZE {name}")


def _recorded(connection: Connection, sighting: Sighting) -> bool:
    same = imports.c.key == sighting.key, imports.c.digest == sighting.digest
    return bool(connection.scalar(select(exists().where(*same))))


def _id(table: Table, name: str, sighting: Sighting | None) -> ColumnElement[Any]:
    column = _STAGED[table].c[name]
    keyed = sighting is not None and name in _ID_COLUMNS.get(table, ())
    return literal(sighting.key).concat(column) if sighting and keyed else column


def _copy(connection: Connection, table: Table, sighting: Sighting | None) -> int:
    names = table.c.keys()
    # Without a WHERE, SQLite takes ON CONFLICT for part of a join.
    rows = select(*(_id(table, name, sighting) for name in names)).where(true())
    if connection.dialect.name == "postgresql":
        rows = rows.order_by(_STAGED[table].c[0])  # as live writers do, so as not to deadlock with them
    copy = upsert(table).from_select(names, rows).on_conflict_do_nothing()
    return connection.execute(copy, execution_options={"preserve_rowcount": True}).rowcount


def _update_runs(connection: Connection, sighting: Sighting | None) -> set[str]:
    """Runs with ids of their own may be live ones, so a file only fills in what they lack.

    The others exist only as a reading of their file, and the newest reading stands.
    """
    old, new = runs.c, _STAGED[runs].c
    values: dict[str, ColumnElement[Any]]
    if sighting:
        values = {name: func.coalesce(new[name], old[name]) for name in (*_STATED, "arm", "error")}
    else:
        values = {name: func.coalesce(old[name], new[name]) for name in _STATED}
        values["error"] = case((old.ended_at.is_(None), func.coalesce(old.error, new.error)), else_=old.error)
    # An outcome that was read from a file bears its run's start, and gives way to any other.
    was_read, is_read = old.reported_at == old.started_at, new.reported_at == new.started_at
    later = and_(~is_read, new.reported_at > old.reported_at)
    regraded = and_(new.passed.is_not(None), or_(old.passed.is_(None), was_read, later))
    values |= {name: case((regraded, new[name]), else_=old[name]) for name in _OUTCOME}
    values["reported_at"] = case((regraded & is_read, old.started_at), else_=values["reported_at"])
    values["error"] = case((and_(later, new.passed), new.error), else_=values["error"])
    return _changed(connection, runs, values, old.id == _id(runs, "id", sighting), old.id)


def _update_steps(connection: Connection, sighting: Sighting | None) -> set[str]:
    """A second import can supply the model or the tools that the first lacked."""
    old, new = steps.c, _STAGED[steps].c
    values: dict[str, ColumnElement[Any]] = {
        "model": case((new.model == "", old.model), else_=new.model),
        "tools": func.coalesce(new.tools, old.tools),
    }
    # Equal setups mean that the stored step was imported too.
    same = and_(old.id == _id(steps, "id", sighting), old.setup == new.setup, old.history == new.history)
    updated = _changed(connection, steps, values, same, old.run_id)
    for ids in chunks(updated):  # with tools, the checks can tell more
        connection.execute(update(steps).where(old.run_id.in_(ids)).values(checked=False, findings=None))
    return updated


def _plain(value: ColumnElement[Any]) -> ColumnElement[Any]:
    """PostgreSQL cannot compare JSON, only its text."""
    return value.cast(Text) if isinstance(value.type, JSON) else value


def _changed(
    connection: Connection,
    table: Table,
    values: dict[str, ColumnElement[Any]],
    match: ColumnElement[bool],
    run_id: ColumnElement[str],
) -> set[str]:
    differs = or_(*(_plain(table.c[name]).is_distinct_from(_plain(value)) for name, value in values.items()))
    return set(connection.scalars(update(table).values(values).where(match, differs).returning(run_id)))
