"""What the dashboard's lists need, read without loading any conversation."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from surefoot.store.database import Database, chunks
from surefoot.store.runs import RunFilter
from surefoot.store.tables import probes, runs, steps

_IN_ORDER = (steps.c.started_at, steps.c.id)


class ProbedStep(NamedTuple):
    id: str
    agreement: float
    agent: str
    task: str | None
    history: bytes | None  # equal for steps that were asked the same


class Browsing:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watcher: Connection | None = None
        self._watching = threading.Lock()

    def change_marker(self) -> Hashable:
        """Differs after any process has written. Costs the same for a store of any size."""
        if self._database.remote:
            with self._database.read() as connection:
                return connection.exec_driver_sql("SELECT pg_current_snapshot()::text").scalar()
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
        with self._database.read() as connection:
            return list(connection.scalars(query.order_by(func.max(runs.c.started_at).desc()).limit(limit)))

    def step_ids(self, run_id: str) -> list[str]:
        with self._database.read() as connection:
            query = select(steps.c.id).where(steps.c.run_id == run_id).order_by(*_IN_ORDER)
            return list(connection.scalars(query))

    def first_step_ids(self, run_ids: Sequence[str]) -> list[str]:
        first = select(steps.c.id).where(steps.c.run_id == runs.c.id).order_by(*_IN_ORDER).limit(1)
        query = select(first.scalar_subquery()).select_from(runs)
        with self._database.read() as connection:
            found = [connection.scalars(query.where(runs.c.id.in_(some))).all() for some in chunks(run_ids)]
        return [step_id for some in found for step_id in some if step_id is not None]

    def probed_steps(self, only: RunFilter) -> list[ProbedStep]:
        """Those whose agreement is known, shakiest first."""
        history = func.coalesce(steps.c.history_key, steps.c.history)
        query = (
            select(steps.c.id, probes.c.agreement, runs.c.agent, runs.c.task, history)
            .select_from(probes.join(steps, steps.c.id == probes.c.step_id))
            .join(runs, runs.c.id == steps.c.run_id)
            .where(probes.c.agreement.is_not(None), *only.conditions())
            .order_by(probes.c.agreement, *_IN_ORDER)
        )
        with self._database.read() as connection:
            return list(map(ProbedStep._make, connection.execute(query)))
