"""What the checks found in recorded steps, and what steadying did, read without loading any conversation."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, update

from surefoot.records import Step
from surefoot.store.database import Queries, chunks
from surefoot.store.runs import RunFilter
from surefoot.store.steps import findings_row, select_all_steps, select_steps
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


class Findings(Queries):
    def of(self, only: RunFilter) -> list[Found]:
        """Of the replies that the agent got."""
        query = select_all_steps(only, steps.c.id, steps.c.run_id, steps.c.findings)
        rows = self._rows(query.where(steps.c.findings.is_not(None)))
        return [Found(step, run, each["check"], each["tool"]) for step, run, found in rows for each in found]

    def unchecked(self, only: RunFilter | None = None) -> list[str]:
        """Ids of steps, run by run."""
        query = select_steps(only or RunFilter(), steps.c.id).where(~steps.c.checked)
        return self._scalars(query.order_by(steps.c.run_id))

    def newest(self, only: RunFilter, *, limit: int) -> list[str]:
        """Ids of the latest steps that had a finding, or whose first reply was held back."""
        query = select_steps(only, steps.c.id).where(steps.c.findings.is_not(None) | steps.c.changed)
        return self._scalars(query.order_by(steps.c.started_at.desc()).limit(limit))

    def steadying(self, only: RunFilter) -> dict[str, Drawn]:
        """By arm."""
        totals = func.count(), func.sum(steps.c.samples_drawn), func.count(case((steps.c.changed, 1)))
        query = select_all_steps(only, runs.c.arm, *totals).where(steps.c.samples_drawn.is_not(None))
        return {arm: Drawn(*map(int, counts)) for arm, *counts in self._rows(query.group_by(runs.c.arm))}

    def save(self, checked: Iterable[Step]) -> None:
        """A page at a time, so that other writers get their turn and an interruption loses little."""
        change = update(steps).where(steps.c.id == bindparam("step"))
        rows = ({"step": step.id, **findings_row(self._redactor.findings(step.findings))} for step in checked)
        for page in chunks(rows):
            with self._database.write(about=["findings"]) as connection:
                connection.execute(change, page)
