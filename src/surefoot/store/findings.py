"""What the checks found in recorded steps, and what steadying did, read without loading any conversation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, case, func, select, update

from surefoot.privacy.redaction import Redactor
from surefoot.records import Step
from surefoot.store.database import Database, chunks
from surefoot.store.runs import RunFilter
from surefoot.store.step_rows import findings_row
from surefoot.store.tables import runs, steps


class Found(NamedTuple):
    step: str
    run: str
    check: str
    tool: str | None


class Drawn(NamedTuple):
    """An arm's steps that steadying looked at."""

    steps: int
    samples: int
    changed: int


class Findings:
    def __init__(self, database: Database, redactor: Redactor) -> None:
        self._database = database
        self._redactor = redactor

    def of(self, only: RunFilter) -> list[Found]:
        """Of the replies that the agent got."""
        query = select(steps.c.id, steps.c.run_id, steps.c.findings).where(steps.c.findings.is_not(None))
        return [
            Found(step, run, each["check"], each["tool"])
            for step, run, found in self._rows(query, only)
            for each in found
        ]

    def unchecked(self, only: RunFilter | None = None) -> list[str]:
        """Ids of steps, run by run."""
        query = select(steps.c.id).where(~steps.c.checked).order_by(steps.c.run_id)
        return [step for (step,) in self._rows(query, only or RunFilter())]

    def newest(self, only: RunFilter, *, limit: int) -> list[str]:
        """Ids of the latest steps that had a finding, or whose first reply was held back."""
        query = select(steps.c.id).where(steps.c.findings.is_not(None) | steps.c.changed)
        return [step for (step,) in self._rows(query.order_by(steps.c.started_at.desc()).limit(limit), only)]

    def steadying(self, only: RunFilter) -> dict[str, Drawn]:
        """By arm."""
        totals = func.count(), func.sum(steps.c.samples_drawn), func.count(case((steps.c.changed, 1)))
        query = select(runs.c.arm, *totals).where(steps.c.samples_drawn.is_not(None)).group_by(runs.c.arm)
        return {arm: Drawn(*map(int, counts)) for arm, *counts in self._rows(query, only)}

    def save(self, checked: Iterable[Step]) -> None:
        """A page at a time, so that other writers get their turn and an interruption loses little."""
        change = update(steps).where(steps.c.id == bindparam("step"))
        rows = ({"step": step.id, **findings_row(self._redactor.findings(step.findings))} for step in checked)
        for page in chunks(rows):
            with self._database.write(about=["findings"]) as connection:
                connection.execute(change, page)

    def _rows(self, query: Select[*tuple[Any, ...]], only: RunFilter) -> list[Any]:
        joined = query.select_from(steps.join(runs, runs.c.id == steps.c.run_id)).where(*only.conditions())
        with self._database.read() as connection:
            return list(connection.execute(joined))
