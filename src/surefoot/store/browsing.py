"""What the dashboard's lists need, read without loading any conversation."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, func, select, text

from surefoot.store.database import IDS, Queries, rows_for
from surefoot.store.runs import RunFilter
from surefoot.store.steps import AGENT, select_ids, select_probed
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

    def first_step_ids(self, run_ids: Sequence[str]) -> list[str]:
        query = select(select_ids(runs.c.id).limit(1).scalar_subquery()).where(runs.c.id.in_(IDS))
        with self._database.read() as connection:
            return [step_id for (step_id,) in rows_for(connection, query, run_ids) if step_id is not None]

    def probed_steps(self, only: RunFilter) -> list[ProbedStep]:
        """Those whose agreement is known, lowest first."""
        history = func.coalesce(steps.c.history_key, steps.c.history)
        query = select_probed(only, steps.c.id, probes.c.agreement, AGENT, runs.c.task, history)
        return list(map(ProbedStep._make, self._rows(query)))
