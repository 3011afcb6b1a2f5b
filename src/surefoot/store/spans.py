"""Spans that came over OTLP, held while more of their trace may follow."""

import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, func, select

from surefoot import jsonio
from surefoot.records import Json, Run, Step
from surefoot.store.database import IDS, Queries, chunks, insert_new, rows_for
from surefoot.store.runs import runs_by_id, save_runs
from surefoot.store.steps import StepBatch
from surefoot.store.tables import probes, runs, spans, steps

# A trace's spans are deleted once none has come for this long. Later ones only add to its run.
HOLD_SECONDS = 3600.0

_STEP = TypeAdapter(Step)


class Spans(Queries):
    @contextmanager
    def of(self, traces: Collection[str]) -> Iterator["HeldSpans"]:
        """One transaction, in which no other writer changes these traces or their runs."""
        with self._database.write(about=traces) as connection:
            yield HeldSpans(connection, traces)

    def expire(self) -> None:
        latest = func.max(spans.c.received_at)
        idle = select(spans.c.trace).group_by(spans.c.trace).having(latest < time.time() - HOLD_SECONDS)
        for traces in chunks(self._scalars(idle)):
            self._write(delete(spans).where(spans.c.trace.in_(traces)), about=traces)


class HeldSpans:
    """Takes only what has been redacted."""

    def __init__(self, connection: Connection, traces: Collection[str]) -> None:
        self._connection = connection
        self.runs = runs_by_id(connection, traces)
        self.outlines: dict[str, list[Json]] = defaultdict(list)
        query = select(spans.c.trace, spans.c.outline).where(spans.c.trace.in_(IDS))
        for trace, outline in rows_for(connection, query, traces):
            self.outlines[trace].append(jsonio.loads(outline))

    def add(self, trace: str, arrived: Sequence[tuple[Json, bytes | None]]) -> None:
        """Each span's outline, and its `packed` step."""
        shared = {"trace": trace, "received_at": time.time()}
        rows = [
            shared | {"id": each["id"], "outline": jsonio.dumps(each), "step": step} for each, step in arrived
        ]
        self._connection.execute(insert_new(spans), rows)

    def steps(self, trace: str, span_ids: Collection[str]) -> dict[str, Step]:
        query = select(spans.c.id, spans.c.step).where(spans.c.trace == trace, spans.c.id.in_(IDS))
        found = rows_for(self._connection, query, span_ids)
        return {
            name: _STEP.validate_python(jsonio.loads_exactly(zlib.decompress(step))) for name, step in found
        }

    def save(self, run: Run, changed: Sequence[Step], dropped: Collection[str]) -> None:
        """Replace the run and these of its steps, and delete the steps whose ids are `dropped`."""
        execute = self._connection.execute
        execute(delete(runs).where(runs.c.id == run.id))
        save_runs(self._connection, [run])
        for ids in chunks([*dropped, *(step.id for step in changed)]):
            execute(delete(steps).where(steps.c.run_id == run.id, steps.c.id.in_(ids)))
        for ids in chunks(dropped):
            execute(delete(probes).where(probes.c.step_id.in_(ids)))
        StepBatch(changed).save(self._connection)


def packed(step: Step) -> bytes:
    """Done ahead of the transaction, which other writers wait for."""
    return zlib.compress(jsonio.dumps(step, _plain), 1)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):  # fingerprints, which only live steps have
        return ""
    return {field.name: getattr(value, field.name) for field in fields(value)}
