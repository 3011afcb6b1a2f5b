"""The records that are written in the background, and how a batch of them is saved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import BindParameter, Connection, bindparam, select

from surefoot.privacy.redaction import Redactor
from surefoot.records import Probe, Run, Step
from surefoot.store.database import chunks
from surefoot.store.matches import Matched, save_matches
from surefoot.store.runs import Graded, RunChange, save_change, save_outcome, save_runs
from surefoot.store.step_rows import StepBatch
from surefoot.store.tables import runs


@dataclass(frozen=True, slots=True)
class Probed:
    """A live step's probe, which follows the step through the queue."""

    run_id: str
    step_id: str
    started_at: float  # the step's
    probe: Probe


Record = Run | Step | RunChange | Graded | Matched | Probed
Recall = Callable[[str], Run | None]

_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_PRUNED_AT = select(runs.c.id, runs.c.pruned_at).where(runs.c.id.in_(_IDS))


def redacted(record: Record, redactor: Redactor) -> Record:
    if not redactor.active or isinstance(record, Matched):
        return record
    if isinstance(record, Step):
        return redactor.step(record)
    if isinstance(record, Run):
        return redactor.run(record)
    if isinstance(record, Probed):
        return replace(record, probe=redactor.probe(record.probe))
    if isinstance(record, Graded):
        return replace(record, outcome=redactor.outcome(record.outcome))
    return replace(record, values=redactor.run_fields(record.values))


class Batch:
    """Records made ready for writing, before the write lock is taken. Saving them again changes nothing."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self._steps = _step_batch(records)
        self.has_outcome = any(isinstance(record, Graded) for record in records)

    def save(self, connection: Connection, recall: Recall) -> int:
        """Returns how many outcomes had no run. `recall` supplies a run that the store has lost."""
        records, steps = self._records, self._steps
        save_runs(connection, [record for record in records if isinstance(record, Run)])
        named = {record.run_id for record in records if not isinstance(record, Run)}
        found = {id: at for ids in chunks(named) for id, at in connection.execute(_PRUNED_AT, {"ids": ids})}
        save_runs(connection, [run for run in map(recall, named - found.keys()) if run is not None])
        if any(found.values()):
            records = [left for record in records if (left := _after_pruning(record, found))]
            steps = _step_batch(records)
        steps.save(connection)
        save_matches(connection, [record for record in records if isinstance(record, Matched)])
        lost = 0
        for record in records:
            if isinstance(record, RunChange):
                save_change(connection, record)
            elif isinstance(record, Graded):
                lost += not save_outcome(connection, record.run_id, record.outcome)
        return lost


def _step_batch(records: Sequence[Record]) -> StepBatch:
    probed = {record.step_id: record.probe for record in records if isinstance(record, Probed)}
    return StepBatch([record for record in records if isinstance(record, Step)], probed)


def _after_pruning(record: Record, pruned_at: dict[str, float | None]) -> Record | None:
    """What was on its way while its run was pruned must not bring the content back."""
    if isinstance(record, Run) or (at := pruned_at.get(record.run_id)) is None:
        return record
    if isinstance(record, Step | Probed) and record.started_at <= at:
        return None
    if isinstance(record, Graded) and record.outcome.reported_at <= at:
        return replace(record, outcome=replace(record.outcome, note=None))
    return record
