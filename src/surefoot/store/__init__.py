"""The store: the only code that writes SQL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from surefoot.config import Settings
from surefoot.privacy.redaction import Redactor
from surefoot.records import Run, Trajectory
from surefoot.store.batches import Batch, Probed, Recall, Record, redacted
from surefoot.store.browsing import Browsing
from surefoot.store.database import Database, chunks
from surefoot.store.evaluations import Evaluations
from surefoot.store.failed_attempts import DeadEnds
from surefoot.store.findings import Findings
from surefoot.store.folder import DataFolder
from surefoot.store.guidelines import Guidelines
from surefoot.store.imports import Imports
from surefoot.store.leases import Leases
from surefoot.store.ledger import Ledger
from surefoot.store.matches import Matched, Matches
from surefoot.store.pins import Pins
from surefoot.store.postgres import PostgresDatabase
from surefoot.store.pruning import Pruning
from surefoot.store.runs import (
    Graded,
    RunChange,
    RunFilter,
    Runs,
    UnknownRunError,
)
from surefoot.store.spool import Spool
from surefoot.store.steps import Steps
from surefoot.store.summaries import Summaries
from surefoot.store.switch import Switchboard
from surefoot.store.writer import Writer
from surefoot.telemetry.monitoring import Counters

__all__ = ["Graded", "Matched", "Probed", "RunChange", "RunFilter", "Store", "UnknownRunError", "Writer"]


class Store:
    """A data folder's SQLite file, or a database. Safe across threads and processes; opened on first use."""

    def __init__(
        self, where: Path | Database, redactor: Redactor | None = None, spool_bytes: int = 2**28
    ) -> None:
        self.database = where if isinstance(where, Database) else DataFolder(where)
        self.redactor = redactor or Redactor()
        self.spool = Spool(
            self.database.folder, self.database.name if self.database.remote else None, spool_bytes
        )
        self.runs = Runs(self.database, self.redactor)
        self.steps = Steps(self.database, self.redactor)
        self.findings = Findings(self.database, self.redactor)
        self.pins = Pins(self.database, self.redactor)
        self.guidelines = Guidelines(self.database)
        self.evaluations = Evaluations(self.database, self.redactor)
        self.imports = Imports(self.database)
        self.matches = Matches(self.database)
        self.dead_ends = DeadEnds(self.database)
        self.leases = Leases(self.database)
        self.ledger = Ledger(self.database)
        self.pruning = Pruning(self.database)
        self.switch = Switchboard(self.database)
        self.summaries = Summaries(self.database)
        self.browsing = Browsing(self.database)

    @classmethod
    def from_settings(cls, settings: Settings, counters: Counters | None = None) -> Store:
        """The PostgreSQL database that `store.url` names, or else the data folder."""
        store = settings.store
        keeping = Redactor(settings.redact, counters), int(settings.spool_mb * 2**20)
        if store.url is None:
            return cls(settings.data, *keeping)
        url = store.url.get_secret_value()
        return cls(
            PostgresDatabase(settings.data, url, timeout=store.timeout, connections=store.connections),
            *keeping,
        )

    def save(self, records: Sequence[Record]) -> None:
        """Redact records and write them in one transaction. Writing one again changes nothing."""
        self.save_redacted([redacted(record, self.redactor) for record in records], wait=2)

    def save_redacted(
        self, records: Sequence[Record], *, wait: float, recall: Recall = lambda _: None
    ) -> int:
        """Returns how many outcomes had no run."""
        batch = Batch(records)
        run_ids = {record.id if isinstance(record, Run) else record.run_id for record in records}
        with self.database.write(wait=wait, durable=batch.has_outcome, about=run_ids) as connection:
            return batch.save(connection, recall)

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
