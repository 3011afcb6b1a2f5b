"""Runs and their outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, case, exists, func, select, tuple_, update

from surefoot.errors import InputError
from surefoot.privacy.credentials import scrub
from surefoot.privacy.redaction import Redactor
from surefoot.records import Json, Outcome, Run
from surefoot.store.database import Database, chunks, json_texts, storable, upsert
from surefoot.store.tables import runs, steps
from surefoot.text import counted, shorten, well_formed

_new = upsert(runs)
# A run's first writer decides its arm. Later ones can only fill in what was not known yet.
_ADD_RUN = _new.on_conflict_do_update(
    ["id"], set_={name: func.coalesce(runs.c[name], _new.excluded[name]) for name in ("task", "model")}
)
_BY_ID = select(runs).where(runs.c.id == bindparam("id"))


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Which runs to consider. A run must match every field that is set, and have all the `tags`."""

    ids: tuple[str, ...] = ()
    agent: str | None = None
    experiment: str | None = None
    task: str | None = None
    arm: str | None = None
    model: str | None = None
    tags: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        found = [
            runs.c[name] == well_formed(value)
            for name in ("agent", "experiment", "task", "arm")
            if (value := getattr(self, name)) is not None
        ]
        if self.model is not None:
            # A run that states no model has that of its steps, as in a report.
            its = steps.alias()
            used = select(func.min(its.c.model)).where(its.c.run_id == runs.c.id).scalar_subquery()
            found.append(func.coalesce(runs.c.model, used) == well_formed(self.model))
        if self.ids:
            found.append(runs.c.id.in_(list(map(well_formed, self.ids))))
        if self.since is not None:
            found.append(runs.c.started_at >= self.since)
        if self.until is not None:
            found.append(runs.c.started_at < self.until)
        for tag in self.tags:
            each = json_texts(runs.c.tags).table_valued("value")
            found.append(exists().select_from(each).where(each.c.value == well_formed(tag)))
        return found


@dataclass(frozen=True, slots=True)
class RunChange:
    """New values for some of a run's fields."""

    run_id: str
    values: Json


@dataclass(frozen=True, slots=True)
class Graded:
    run_id: str
    outcome: Outcome


class Runs:
    def __init__(self, database: Database, redactor: Redactor) -> None:
        self._database = database
        self._redactor = redactor

    def get(self, run_id: str) -> Run | None:
        with self._database.read() as connection:
            row = connection.execute(_BY_ID, {"id": well_formed(run_id)}).first()
        return None if row is None else _run(row)

    def get_many(self, ids: Sequence[str]) -> dict[str, Run]:
        return {run.id: run for chunk in chunks(set(ids)) for run in self.each(RunFilter(ids=tuple(chunk)))}

    def require(self, ids: Sequence[str]) -> None:
        known = self.get_many(ids)
        if unknown := [run_id for run_id in ids if run_id not in known]:
            raise UnknownRunError(unknown)

    def each(self, only: RunFilter) -> Iterator[Run]:
        """Oldest first, a page at a time, so that memory stays flat and no connection is held."""
        order = (runs.c.started_at, runs.c.id)
        query = page = select(runs).where(*only.conditions()).order_by(*order).limit(1000)
        while True:
            with self._database.read() as connection:
                rows = connection.execute(page).all()
            yield from map(_run, rows)
            if len(rows) < 1000:
                return
            page = query.where(tuple_(*order) > (rows[-1].started_at, rows[-1].id))

    def newest(self, only: RunFilter, *, limit: int | None) -> list[tuple[Run, int]]:
        """The latest runs, each with its number of steps."""
        length = select(func.count()).where(steps.c.run_id == runs.c.id).scalar_subquery().label("length")
        query = select(runs, length).where(*only.conditions())
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit))
            return [(_run(row), row.length) for row in rows]

    def count(self, only: RunFilter) -> int:
        with self._database.read() as connection:
            return connection.scalar(select(func.count()).select_from(runs).where(*only.conditions())) or 0

    def grade(self, outcomes: Mapping[str, Outcome]) -> None:
        """Put all the outcomes on disk, or none of them if a run is unknown."""
        outcomes = {key: self._redactor.outcome(outcome) for key, outcome in outcomes.items()}
        with self._database.write(durable=True, about=outcomes) as connection:
            unknown = [key for key, outcome in outcomes.items() if not save_outcome(connection, key, outcome)]
            if unknown:
                raise UnknownRunError(unknown)


class UnknownRunError(InputError):
    def __init__(self, ids: Sequence[str]) -> None:
        more = f" or {counted(len(ids) - 1, 'other id')}" if len(ids) > 1 else ""
        super().__init__(
            f"There is no run with id {shorten(ids[0], 80)!r}{more}. Check the id, and that `data` names "
            "the folder that the run was recorded in."
        )
        self.ids = list(ids)


def save_runs(connection: Connection, batch: Sequence[Run]) -> None:
    if batch:
        connection.execute(_ADD_RUN, [_row(run) for run in batch])


def save_change(connection: Connection, change: RunChange) -> None:
    connection.execute(update(runs).where(runs.c.id == change.run_id).values(_storable(change.values)))


def save_outcome(connection: Connection, run_id: str, outcome: Outcome) -> bool:
    """Let the latest outcome stand, whatever order they arrive in. False where there is no such run."""
    values = _storable(_outcome_row(outcome))
    if outcome.passed:
        # A run that crashed and was later found to have passed, say on a second try, is not errored.
        values["error"] = case((runs.c.ended_at < outcome.reported_at, None), else_=runs.c.error)
    this_run = runs.c.id == well_formed(run_id)
    latest = runs.c.reported_at.is_(None) | (runs.c.reported_at <= outcome.reported_at)
    if connection.execute(update(runs).where(this_run, latest).values(values)).rowcount:
        return True
    return bool(connection.scalar(select(exists().where(this_run))))


_PLAIN_FIELDS = (
    *("id", "task", "arm", "agent", "experiment", "assignment", "share", "revision", "started_at"),
    *("ended_at", "error", "ambiguous", "degraded", "model", "answer", "cost", "seconds", "pruned_at"),
)
_NO_OUTCOME = dict.fromkeys(("passed", "score", "note", "metrics", "reported_at"))


def _storable(values: Json) -> Json:
    row = storable(values)
    if isinstance(row.get("error"), str):
        row["error"] = scrub(row["error"])
    return row


def _outcome_row(outcome: Outcome) -> Json:
    return {name: getattr(outcome, name) for name in _NO_OUTCOME} | {"metrics": outcome.metrics or None}


def _row(run: Run) -> Json:
    row = {name: getattr(run, name) for name in _PLAIN_FIELDS}
    row["tags"] = list(map(well_formed, run.tags)) or None
    return _storable(row | (_outcome_row(run.outcome) if run.outcome else _NO_OUTCOME))


def _run(row: Row[Any]) -> Run:
    run = Run(**{name: getattr(row, name) for name in _PLAIN_FIELDS}, tags=tuple(row.tags or ()))
    if row.passed is not None:
        run.outcome = Outcome(row.passed, row.score, row.note, row.metrics or {}, row.reported_at)
    return run
