"""What the dashboard's lists need, read without loading whole steps."""

import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, exists, func, select, text

from surefoot.records import Request
from surefoot.store.contents import ContentReader
from surefoot.store.database import IDS, Queries, chunks, rows_for
from surefoot.store.runs import RunFilter
from surefoot.store.steps import AGENT, select_all_steps, select_ids, select_probed
from surefoot.store.tables import probes, runs, steps


class ProbedStep(NamedTuple):
    id: str
    agreement: float
    agent: str
    task: str | None
    history: bytes | None  # equal for steps that were asked the same


@dataclass(eq=False)
class Browsing(Queries):
    _watcher: Connection | None = None
    _watching: threading.Lock = field(default_factory=threading.Lock)

    def change_marker(self) -> Hashable:
        """Differs after any process has written. Costs the same for a store of any size."""
        if self._database.remote:
            return str(self._scalar(text("SELECT CAST(pg_current_snapshot() AS text)")))
        # SQLite counts others' changes for each connection, so one is kept, and it never writes.
        with self._watching:
            watcher, self._watcher = self._watcher or self._database.open().connect(), None
            version = watcher.exec_driver_sql("PRAGMA data_version").scalar()
            watcher.rollback()
            self._watcher = watcher  # unless it failed
            return watcher, version

    def labels(self, name: str, *, limit: int) -> list[str]:
        """The values that runs have for `agent`, `experiment` or `arm`, those last used first."""
        column = runs.c[name]
        query = select(column).where(column.is_not(None)).group_by(column)
        return self._scalars(query.order_by(func.max(runs.c.started_at).desc()).limit(limit))

    def step_ids(self, run_id: str) -> list[str]:
        return self._scalars(select_ids(run_id))

    def first_requests(self, run_ids: Iterable[str]) -> Iterator[tuple[str, Request]]:
        """By run, the messages alone of its first step. Holds few in memory."""
        first = select_ids(runs.c.id).limit(1).correlate(runs).scalar_subquery()
        step = steps.alias()
        query = select(runs.c.id, step.c.protocol, step.c.history).join_from(runs, step, step.c.id == first)
        for some in chunks(run_ids):
            with self._database.read() as connection:
                rows = list(rows_for(connection, query.where(runs.c.id.in_(IDS)), some))
                contents = ContentReader(connection, (), (history for _, _, history in rows))
            for run_id, protocol, history in rows:
                with suppress(KeyError):  # pruned between the two reads
                    yield run_id, Request(protocol, "", messages=contents.history(history))

    def nothing_injected(self, only: RunFilter) -> bool:
        """False too where that is not known, as for runs whose steps are pruned."""
        injected = select_all_steps(only, steps.c.id).where(steps.c.injections.is_not(None))
        pruned = select(runs.c.id).where(runs.c.pruned_at.is_not(None), *only.conditions())
        return not self._scalar(select(exists(injected) | exists(pruned)))

    def probed_steps(self, only: RunFilter) -> list[ProbedStep]:
        """Those whose agreement is known, lowest first."""
        history = func.coalesce(steps.c.history_key, steps.c.history)
        query = select_probed(only, steps.c.id, probes.c.agreement, AGENT, runs.c.task, history)
        return list(map(ProbedStep._make, self._rows(query)))
