"""Runs and their outcomes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, case, exists, func, select, update
from sqlalchemy.dialects.postgresql import Insert

from surefoot.errors import InputError
from surefoot.records import Json, Outcome, Record, Run, RunChange
from surefoot.store.database import IDS, Queries, chunks, fields_of, paged, rows_for, upsert
from surefoot.store.tables import json_texts, runs, steps
from surefoot.text import counted, shorten, well_formed

OUTCOME_FIELDS = tuple(Outcome.__slots__)
_PLAIN_FIELDS = [name for name in Run.__slots__ if name not in ("tags", "outcome")]
_PAGE = 1000

# A run's first writer decides its arm. Later ones can only fill in what was not known yet.
_ADD_RUN = upsert(
    runs, {name: func.coalesce(runs.c[name], Insert(runs).excluded[name]) for name in ("task", "model")}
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
        labels = fields_of(self, ("agent", "experiment", "task", "arm"))
        found = [runs.c[name] == value for name, value in labels.items() if value is not None]
        if self.model is not None:
            # A run that states no model has that of its steps, as in a report.
            its = steps.alias()
            used = select(func.min(its.c.model)).where(its.c.run_id == runs.c.id).scalar_subquery()
            found.append(func.coalesce(runs.c.model, used) == self.model)
        if self.ids:
            found.append(runs.c.id.in_(self.ids))
        if self.since is not None:
            found.append(runs.c.started_at >= self.since)
        if self.until is not None:
            found.append(runs.c.started_at < self.until)
        for tag in self.tags:
            each = json_texts(runs.c.tags).table_valued("value")
            found.append(exists().select_from(each).where(each.c.value == well_formed(tag)))
        return found


class Runs(Queries):
    def get(self, run_id: str) -> Run | None:
        return next(map(_run, self._rows(_BY_ID, {"id": run_id})), None)

    def get_many(self, ids: Sequence[str]) -> dict[str, Run]:
        return {run.id: run for chunk in chunks(set(ids)) for run in self.each(RunFilter(ids=tuple(chunk)))}

    def require(self, ids: Sequence[str]) -> None:
        known = self.get_many(ids)
        if unknown := [run_id for run_id in ids if run_id not in known]:
            raise UnknownRunError(unknown)

    def each(self, only: RunFilter) -> Iterator[Run]:
        """Oldest first, holding few in memory and no connection."""
        query = select(runs).where(*only.conditions())
        return map(_run, paged(self._rows, query, runs.c.started_at, runs.c.id, size=_PAGE))

    def newest(self, only: RunFilter, *, limit: int | None) -> list[tuple[Run, int]]:
        """The latest runs, each with its number of steps."""
        length = select(func.count()).where(steps.c.run_id == runs.c.id).scalar_subquery().label("length")
        query = select(runs, length).where(*only.conditions())
        rows = self._rows(query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit))
        return [(_run(row), row.length) for row in rows]

    def count(self, only: RunFilter, *, degraded: bool = False) -> int:
        query = select(func.count()).select_from(runs).where(*only.conditions())
        return int(self._scalar(query.where(runs.c.degraded) if degraded else query))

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


def runs_by_id(connection: Connection, ids: Iterable[str]) -> dict[str, Run]:
    return {row.id: _run(row) for row in rows_for(connection, select(runs).where(runs.c.id.in_(IDS)), ids)}


def save_runs(connection: Connection, records: Iterable[Record]) -> None:
    """Write the runs among these records."""
    if rows := [_row(record) for record in records if isinstance(record, Run)]:
        connection.execute(_ADD_RUN, rows)


def save_change(connection: Connection, change: RunChange) -> None:
    connection.execute(update(runs).where(runs.c.id == change.run_id).values(change.values))


def save_outcome(connection: Connection, run_id: str, outcome: Outcome) -> bool:
    """Let the latest outcome stand, whatever order they arrive in. False where there is no such run."""
    values = _outcome_row(outcome)
    if outcome.passed:
        # A run that crashed and was later found to have passed, say on a second try, is not errored.
        values["error"] = case((runs.c.ended_at < outcome.reported_at, None), else_=runs.c.error)
    this_run = runs.c.id == run_id
    latest = runs.c.reported_at.is_(None) | (runs.c.reported_at <= outcome.reported_at)
    if connection.execute(update(runs).where(this_run, latest).values(values)).rowcount:
        return True
    return bool(connection.scalar(select(exists().where(this_run))))


def _outcome_row(outcome: Outcome | None) -> Json:
    if outcome is None:
        return dict.fromkeys(OUTCOME_FIELDS)
    return fields_of(outcome, OUTCOME_FIELDS) | {"metrics": outcome.metrics or None}


def _row(run: Run) -> Json:
    tags = list(map(well_formed, run.tags)) or None
    return fields_of(run, _PLAIN_FIELDS) | _outcome_row(run.outcome) | {"tags": tags}


def _run(row: Row[Any]) -> Run:
    run = Run(**fields_of(row, _PLAIN_FIELDS), tags=tuple(row.tags or ()))
    if row.passed is not None:
        run.outcome = Outcome(row.passed, row.score, row.note, row.metrics or {}, row.reported_at)
    return run
