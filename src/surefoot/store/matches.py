"""Which guidelines each run was given or, in the control arm, would have been."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from surefoot.store.database import Database, insert_new
from surefoot.store.tables import guidelines, matches, runs


@dataclass(frozen=True, slots=True)
class Matched:
    guideline_id: str
    run_id: str
    version: int


class Matches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def graded(self, agent: str) -> Sequence[Row[Any]]:
        """The comparable runs with a result that met each guideline's current version, oldest first."""
        current = (guidelines.c.id == matches.c.guideline_id) & (guidelines.c.version == matches.c.version)
        passed = runs.c.error.is_(None) & runs.c.passed
        query = (
            select(matches, runs.c.arm, runs.c.share, runs.c.task, runs.c.experiment, passed.label("passed"))
            .join(guidelines, current)
            .join(runs, runs.c.id == matches.c.run_id)
            .where(guidelines.c.agent == agent, ~runs.c.ambiguous)
            .where(runs.c.passed.is_not(None) | runs.c.error.is_not(None))
            .order_by(runs.c.started_at, runs.c.id)
        )
        with self._database.read() as connection:
            return connection.execute(query).all()


def save_matches(connection: Connection, batch: Sequence[Matched]) -> None:
    if batch:
        connection.execute(insert_new(matches), [asdict(matched) for matched in batch])
