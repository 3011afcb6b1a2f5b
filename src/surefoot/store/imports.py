"""Imports. A file is first written to a database of its own, so the store is locked only to copy it in."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Table, case, delete, func, insert, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.schema import CreateTable

from surefoot.errors import StoreError
from surefoot.privacy.credentials import without_credentials
from surefoot.records import Json, Trajectory
from surefoot.store.database import ENGINE_OPTIONS, IDS, Database, Queries, chunks, insert_new, rows_for
from surefoot.store.runs import OUTCOME_FIELDS, save_runs
from surefoot.store.steps import StepBatch
from surefoot.store.tables import contents, histories, imports, probes, runs, steps

Labels = list[str | None]  # arm, agent and experiment

_LABELS = ("arm", "agent", "experiment")
_TABLES = (contents, histories, runs, steps, probes)
_STAGED = {
    table: table.to_metadata(sa.MetaData(), name=f"staged_{table.name}").alias("new") for table in _TABLES
}
_ID_COLUMNS = {runs: ("id",), steps: ("id", "run_id"), probes: ("step_id",)}
_STATED = ("task", "tags", "model", "answer", "cost", "seconds", "tokens", "ended_at")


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


class Imports(Queries):
    def sightings(self, opening: bytes, path: str) -> list[Sighting]:
        """Of files that began with this record or had this path, oldest first."""
        same = (imports.c.opening == opening) | (imports.c.path == (path or "?"))
        alike = imports.c.key.in_(select(imports.c.key).where(same))
        query = select(*(imports.c[name] for name in Sighting.__slots__)).where(alike).order_by(imports.c.id)
        return [Sighting(*row) for row in self._rows(query)]

    @contextmanager
    def staging(self) -> Iterator["Staging"]:
        with tempfile.TemporaryDirectory(prefix="surefoot-") as folder:
            path = Path(folder, "staged.db")
            engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), **ENGINE_OPTIONS)
            try:
                with engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = OFF")
                    connection.exec_driver_sql("PRAGMA synchronous = OFF")
                    for table in _TABLES:
                        connection.execute(CreateTable(table))
                        connection.exec_driver_sql(f"CREATE VIEW staged_{table} AS SELECT * FROM {table}")
                    with self._database.attaching(path, "staged"):
                        # Open but nameless, it goes when the process does, however that ends.
                        shutil.rmtree(folder, ignore_errors=True)
                        yield Staging(self._database, connection)
            except OperationalError as error:
                raise StoreError(
                    f"Cannot write to {folder}: {error.orig}. Set TMPDIR to a folder with more room."
                ) from error
            finally:
                engine.dispose()


class Staging:
    """Holds one file's runs until they are all known to be good."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self._connection = database, connection

    def clear(self) -> None:
        for table in _TABLES:
            self._connection.execute(delete(table))

    def add(self, batch: Sequence[Trajectory]) -> None:
        save_runs(self._connection, [without_credentials(each.run) for each in batch])
        StepBatch([without_credentials(step) for each in batch for step in each.steps]).save(self._connection)

    def holders(self, ids: Sequence[str]) -> dict[str, Holder]:
        """The runs, staged or stored, that have these ids."""
        found = self._find(runs, ("started_at", "task", *_LABELS), ids)
        return {run_id: Holder(labels, started_at, task) for run_id, started_at, task, *labels in found}

    def step_holders(self, ids: Sequence[str]) -> dict[str, str]:
        """The id of the run that has each of these steps."""
        return dict(self._find(steps, ("run_id",), ids))

    def arms(self) -> list[str]:
        return list(self._connection.scalars(select(runs.c.arm).distinct().order_by(runs.c.arm).limit(100)))

    def shares_tasks(self, sighting: Sighting | None) -> bool:
        """Whether all of these runs are new, and one has a task that other runs of its arm have."""
        new = _STAGED[runs]
        same_labels = [runs.c[name].is_not_distinct_from(new.c[name]) for name in _LABELS]
        known = select(new.c.id).join(runs, runs.c.id == _id(runs, "id", sighting))
        shared = select(new.c.id).join(runs, sa.and_(runs.c.task == new.c.task, *same_labels))
        self._connection.commit()
        with self._database.read() as connection:
            self._upload(connection, [runs])
            return not connection.scalar(known.limit(1)) and bool(connection.scalar(shared.limit(1)))

    def commit(self, sighting: Sighting | None) -> Copied:
        """Copy what the store lacks, in one transaction. With a sighting, ids begin with its key."""
        self._connection.commit()
        with self._database.write(durable=True, about=["imports"]) as connection:
            self._upload(connection, _TABLES)
            updated = _update_runs(connection, sighting) | _update_steps(connection, sighting)
            added = {table: _copy(connection, table, sighting) for table in _TABLES}
            if sighting and (added[runs] or not _recorded(connection, sighting)):
                connection.execute(insert(imports).values(**asdict(sighting), created_at=time.time()))
            connection.commit()
        return Copied(added[runs], added[steps], len(updated))

    def _find(self, table: Table, names: Sequence[str], ids: Sequence[str]) -> list[Any]:
        """The id and these columns of the rows, staged or stored, that have these ids."""
        query = select(*table.c["id", *names]).where(table.c.id.in_(IDS))
        with self._database.read() as stored:
            return [*rows_for(self._connection, query, ids), *rows_for(stored, query, ids)]

    def _upload(self, connection: Connection, tables: Sequence[Table]) -> None:
        """Lets a server query the staged tables, until the transaction ends."""
        if not self._database.remote:
            return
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
    return bool(connection.scalar(select(sa.exists().where(*same))))


def _id(table: Table, name: str, sighting: Sighting | None) -> ColumnElement[Any]:
    column = _STAGED[table].c[name]
    keyed = name in _ID_COLUMNS.get(table, ())
    return sa.literal(sighting.key).concat(column) if sighting and keyed else column


def _copy(connection: Connection, table: Table, sighting: Sighting | None) -> int:
    names = table.c.keys()
    # Without a WHERE, SQLite takes ON CONFLICT for part of a join.
    rows = select(*(_id(table, name, sighting) for name in names)).where(sa.true())
    if connection.dialect.name == "postgresql":
        rows = rows.order_by(_STAGED[table].c[0])  # as live writers do, so as not to deadlock with them
    copy = insert_new(table).from_select(names, rows)
    return connection.execute(copy, execution_options={"preserve_rowcount": True}).rowcount


def _update_runs(connection: Connection, sighting: Sighting | None) -> set[str]:
    """Runs with ids of their own may be live ones, so a file only fills in what they lack.

    The others exist only as a reading of their file, and the newest reading stands.
    """
    old, new = runs.c, _STAGED[runs].c
    values: Json
    if sighting:
        values = {name: func.coalesce(new[name], old[name]) for name in (*_STATED, "arm", "error")}
    else:
        values = {name: func.coalesce(old[name], new[name]) for name in _STATED}
        values["error"] = case((old.ended_at.is_(None), func.coalesce(old.error, new.error)), else_=old.error)
    # An outcome that was read from a file bears its run's start, and gives way to any other.
    was_read, is_read = old.reported_at == old.started_at, new.reported_at == new.started_at
    later = sa.and_(~is_read, new.reported_at > old.reported_at)
    regraded = sa.and_(new.passed.is_not(None), sa.or_(old.passed.is_(None), was_read, later))
    values |= {name: case((regraded, new[name]), else_=old[name]) for name in OUTCOME_FIELDS}
    values["reported_at"] = case((regraded & is_read, old.started_at), else_=values["reported_at"])
    values["error"] = case((sa.and_(later, new.passed), new.error), else_=values["error"])
    return _changed(connection, runs, values, old.id == _id(runs, "id", sighting))


def _update_steps(connection: Connection, sighting: Sighting | None) -> set[str]:
    """A second import can supply the model or the tools that the first lacked."""
    old, new = steps.c, _STAGED[steps].c
    values = {
        "model": case((new.model == "", old.model), else_=new.model),
        "tools": func.coalesce(new.tools, old.tools),
    }
    # Equal setups mean that the stored step was imported too.
    same = sa.and_(old.id == _id(steps, "id", sighting), old.setup == new.setup, old.history == new.history)
    updated = _changed(connection, steps, values, same)
    for ids in chunks(updated):  # with tools, the checks can tell more
        connection.execute(update(steps).where(old.run_id.in_(ids)).values(checked=False, findings=None))
    return updated


def _plain(value: ColumnElement[Any]) -> ColumnElement[Any]:
    """PostgreSQL cannot compare JSON, only its text."""
    return value.cast(sa.Text) if isinstance(value.type, sa.JSON) else value


def _changed(connection: Connection, table: Table, values: Json, match: ColumnElement[bool]) -> set[str]:
    """Update the matching rows that differ from these values. Returns the ids of their runs."""
    differs = (_plain(table.c[name]).is_distinct_from(_plain(value)) for name, value in values.items())
    change = update(table).values(values).where(match, sa.or_(*differs))
    return set(connection.scalars(change.returning(runs.c.id if table is runs else table.c.run_id)))
