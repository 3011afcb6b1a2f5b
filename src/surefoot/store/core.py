"""Opens a store, gathers its queries, and saves batches of records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from sqlalchemy import select

from surefoot.config import Settings
from surefoot.errors import InputError
from surefoot.privacy.redaction import Redactor
from surefoot.records import Graded, Probed, Record, Run, RunChange, Step, Trajectory
from surefoot.store import browsing, evaluations, findings, guidelines, imports, leases, ledger, pins, pruning
from surefoot.store.database import IDS, Database, chunks, rows_for
from surefoot.store.folder import DataFolder
from surefoot.store.routes import Routes
from surefoot.store.runs import RunFilter, Runs, UnknownRunError, save_change, save_outcome, save_runs
from surefoot.store.spans import Spans
from surefoot.store.spool import Spool
from surefoot.store.steps import StepBatch, Steps
from surefoot.store.summaries import Summaries
from surefoot.store.tables import runs
from surefoot.telemetry.monitoring import Counters

Recall = Callable[[str], Run | None]

_PRUNED_AT = select(runs.c.id, runs.c.pruned_at).where(runs.c.id.in_(IDS))


class Store:
    """A data folder's SQLite file, or a database. Safe across threads and processes; opened on first use."""

    def __init__(
        self, where: Path | Database, redactor: Redactor | None = None, spool_bytes: int = 2**28
    ) -> None:
        self.database = database = where if isinstance(where, Database) else DataFolder(where)
        self.redactor = redactor = redactor or Redactor()
        self.spool = Spool(database.folder, database.name if database.remote else None, spool_bytes)
        self.runs = Runs(database, redactor)
        self.steps = Steps(database, redactor)
        self.routes = Routes(database, redactor)
        self.summaries = Summaries(database, redactor)
        self.findings = findings.Findings(database, redactor)
        self.browsing = browsing.Browsing(database, redactor)
        self.pins = pins.Pins(database, redactor)
        self.guidelines = guidelines.Guidelines(database, redactor)
        self.matches = guidelines.Matches(database, redactor)
        self.switch = guidelines.InjectionSwitch(database, redactor)
        self.failed_attempts = guidelines.FailedAttempts(database, redactor)
        self.evaluations = evaluations.Evaluations(database, redactor)
        self.imports = imports.Imports(database, redactor)
        self.spans = Spans(database, redactor)
        self.leases = leases.Leases(database, redactor)
        self.ledger = ledger.Ledger(database, redactor)
        self.pruning = pruning.Pruning(database, redactor)

    @classmethod
    def from_settings(cls, settings: Settings, counters: Counters | None = None) -> Self:
        """The PostgreSQL database that `store.url` names, or else the data folder."""
        warn = (counters or Counters()).warn
        redactor = Redactor(settings.redact, lambda problem: warn("failures", "redaction", error=problem))
        return cls(_database(settings), redactor, int(settings.spool_mb * 2**20))

    def save(self, records: Sequence[Record]) -> None:
        """Redact records and write them in one transaction. Writing one again changes nothing."""
        self.save_redacted(list(map(self.redactor.record, records)), wait=2)

    def save_redacted(
        self, records: Sequence[Record], *, wait: float, recall: Recall = lambda _: None
    ) -> int:
        """Write what `Redactor.record` returned, waiting at most `wait` seconds for other writers.

        `recall` supplies a run that the store has lost. Returns how many outcomes had no run.
        """
        steps = StepBatch(records)  # most of the work, done before the write lock is taken
        begun = {record.id for record in records if isinstance(record, Run)}
        named = {record.run_id for record in records if not isinstance(record, Run)}
        durable = any(isinstance(record, Graded) for record in records)
        with self.database.write(wait=wait, durable=durable, about=begun | named) as connection:
            save_runs(connection, records)
            pruned_at = dict(rows_for(connection, _PRUNED_AT, named))
            recalled = filter(None, map(recall, named - pruned_at.keys()))
            save_runs(connection, map(self.redactor.record, recalled))
            if any(pruned_at.values()):
                records = [left for record in records if (left := _after_pruning(record, pruned_at))]
                steps = StepBatch(records)
            steps.save(connection)
            guidelines.save_matches(connection, records)
            lost = 0
            for record in records:
                if isinstance(record, RunChange):
                    save_change(connection, record)
                elif isinstance(record, Graded):
                    lost += not save_outcome(connection, record.run_id, record.outcome)
        return lost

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


def _database(settings: Settings) -> Database:
    if (url := settings.store.url) is None:
        return DataFolder(settings.data)
    try:
        from surefoot.store.postgres import PostgresDatabase
    except ImportError:
        raise InputError(
            "`store.url` needs the PostgreSQL driver. Install Surefoot with its `postgres` extra, "
            "or run: pip install 'psycopg[binary]'"
        ) from None
    return PostgresDatabase(settings.data, url.get_secret_value(), settings.store)


def _after_pruning(record: Record, pruned_at: dict[str, float | None]) -> Record | None:
    """What was on its way while its run was pruned must not bring the content back."""
    if isinstance(record, Run) or (at := pruned_at.get(record.run_id)) is None:
        return record
    if isinstance(record, Step | Probed) and record.started_at <= at:
        return None
    if isinstance(record, Graded) and record.outcome.reported_at <= at:
        return replace(record, outcome=replace(record.outcome, note=None))
    return record
