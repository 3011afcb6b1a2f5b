"""The store: the only code that writes SQL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from surefoot.config import Settings
from surefoot.records import Run, Step, Trajectory
from surefoot.store.database import Database, chunks
from surefoot.store.dead_ends import DeadEnds
from surefoot.store.evaluations import Evaluations
from surefoot.store.guidelines import Guidelines
from surefoot.store.imports import Imports
from surefoot.store.leases import Leases
from surefoot.store.ledger import Ledger
from surefoot.store.matches import Matched, Matches, save_matches
from surefoot.store.pins import Pins
from surefoot.store.postgres import PostgresDatabase
from surefoot.store.runs import (
    Graded,
    RunChange,
    RunFilter,
    Runs,
    UnknownRunError,
    save_change,
    save_outcome,
    save_runs,
)
from surefoot.store.sqlite import SqliteDatabase
from surefoot.store.steps import StepBatch, Steps
from surefoot.store.summaries import Summaries
from surefoot.store.switch import Switchboard
from surefoot.store.writer import Record, Writer

__all__ = ["Graded", "Matched", "RunChange", "RunFilter", "Store", "UnknownRunError", "Writer"]


class Store:
    """A data folder's SQLite file, or a database. Safe across threads and processes; opened on first use."""

    def __init__(self, where: Path | Database) -> None:
        self.database = where if isinstance(where, Database) else SqliteDatabase(where)
        self.runs = Runs(self.database)
        self.steps = Steps(self.database)
        self.pins = Pins(self.database)
        self.guidelines = Guidelines(self.database)
        self.evaluations = Evaluations(self.database)
        self.imports = Imports(self.database)
        self.matches = Matches(self.database)
        self.dead_ends = DeadEnds(self.database)
        self.leases = Leases(self.database)
        self.ledger = Ledger(self.database)
        self.switch = Switchboard(self.database)
        self.summaries = Summaries(self.database)

    @classmethod
    def from_settings(cls, settings: Settings) -> Store:
        """The PostgreSQL database that `store.url` names, or else the data folder."""
        store = settings.store
        if store.url is None:
            return cls(settings.data)
        url = store.url.get_secret_value()
        return cls(PostgresDatabase(settings.data, url, timeout=store.timeout, connections=store.connections))

    def save(self, records: Sequence[Record]) -> None:
        """Write records in one transaction. Writing one again changes nothing."""
        new_steps = StepBatch([record for record in records if isinstance(record, Step)])
        has_outcome = any(isinstance(record, Graded) for record in records)
        run_ids = {record.id if isinstance(record, Run) else record.run_id for record in records}
        with self.database.write(wait=2, durable=has_outcome, about=run_ids) as connection:
            save_runs(connection, [record for record in records if isinstance(record, Run)])
            new_steps.save(connection)
            save_matches(connection, [record for record in records if isinstance(record, Matched)])
            for record in records:
                if isinstance(record, RunChange):
                    save_change(connection, record)
                elif isinstance(record, Graded):
                    save_outcome(connection, record.run_id, record.outcome)

    def trajectory(self, run_id: str) -> Trajectory:
        run = self.runs.get(run_id)
        if run is None:
            raise UnknownRunError([run_id])
        return Trajectory(run, self.steps.of_runs([run.id]))

    def trajectories(self, only: RunFilter) -> Iterator[Trajectory]:
        """Oldest first, holding few in memory."""
        for page in chunks(self.runs.each(only), 50):
            found = {run.id: Trajectory(run) for run in page}
            for step in self.steps.of_runs(list(found)):
                found[step.run_id].steps.append(step)
            yield from found.values()

    def close(self) -> None:
        self.database.close()
