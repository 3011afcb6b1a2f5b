"""What the checks found in recorded steps, and what steadying did, read without loading any conversation."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import BigInteger, bindparam, case, cast, func, select, update

from surefoot.records import Steadied, Step
from surefoot.store.contents import ContentReader
from surefoot.store.database import Queries, chunks
from surefoot.store.runs import RunFilter
from surefoot.store.steps import findings_row, select_all_steps, select_steps
from surefoot.store.tables import runs, steps

_FOUND = steps.c.findings.is_not(None)
KINDS = {"all": _FOUND | steps.c.changed, "found": _FOUND, "changed": steps.c.changed}
# An imported time may be past any calendar, and any integer.
_LAST_SECOND = 2**37
_LATEST_FIRST = steps.c.started_at.desc(), steps.c.id.desc()  # imported steps may share a time


class Found(NamedTuple):
    step: str
    run: str
    check: str
    tool: str | None


class Drawn(NamedTuple):
    """Steps of one arm and minute that steadying treated alike."""

    arm: str
    minute: int  # since 1970
    steps: int
    samples: int
    changed: bool
    repaired: bool  # changed, and the first reply had a finding


class Findings(Queries):
    def of(self, only: RunFilter) -> list[Found]:
        """Of the replies that the agent got, latest first."""
        query = select_all_steps(only, steps.c.id, steps.c.run_id, steps.c.findings)
        rows = self._rows(query.where(_FOUND).order_by(*_LATEST_FIRST))
        return [Found(step, run, each["check"], each["tool"]) for step, run, found in rows for each in found]

    def unchecked(self, only: RunFilter | None = None) -> list[str]:
        """Ids of steps, run by run."""
        query = select_steps(only or RunFilter(), steps.c.id).where(~steps.c.checked)
        return self._scalars(query.order_by(steps.c.run_id))

    def newest(self, only: RunFilter, *, limit: int, kind: str = "all") -> list[str]:
        """Ids of the latest steps that had a finding, or whose first reply was held back. See KINDS."""
        query = select_steps(only, steps.c.id).where(KINDS[kind])
        return self._scalars(query.order_by(*_LATEST_FIRST).limit(limit))

    def steadying(self, only: RunFilter) -> list[Drawn]:
        at = case((steps.c.started_at.between(0, _LAST_SECOND), steps.c.started_at), else_=0)
        minute, record = cast(at, BigInteger) // 60, case((steps.c.changed, steps.c.steadied))
        query = select_all_steps(only, runs.c.arm, minute.label("minute"), record.label("record"))
        each = query.add_columns(steps.c.samples_drawn).where(steps.c.samples_drawn.is_not(None)).subquery()
        alike = each.c.arm, each.c.minute, each.c.record
        with self._database.read() as connection:
            totals = select(*alike, func.count(), func.sum(each.c.samples_drawn)).group_by(*alike)
            rows = connection.execute(totals).all()
            contents = ContentReader(connection, (row.record for row in rows), ())
        found = []
        for arm, minute, record, count, samples in rows:
            repaired = record is not None and Steadied(**contents.get(record)).repaired
            found.append(Drawn(arm, minute, count, int(samples), record is not None, repaired))
        return found

    def save(self, checked: Iterable[Step]) -> None:
        """A page at a time, so that other writers get their turn and an interruption loses little."""
        change = update(steps).where(steps.c.id == bindparam("step"))
        rows = ({"step": step.id, **findings_row(self._redactor.findings(step.findings))} for step in checked)
        for page in chunks(rows):
            with self._database.write(about=["findings"]) as connection:
                connection.execute(change, page)
