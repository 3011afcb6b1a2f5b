"""Turns spans into runs as they arrive: late, twice or in any order, they give what their file would.

Each batch is put together with the spans held from earlier ones, and only what that changes is written.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from surefoot.errors import InputError
from surefoot.files import Record, Row, Source
from surefoot.formats.base import BadRecordError, Options
from surefoot.formats.columns import Columns
from surefoot.formats.span_calls import is_model_call, step_of
from surefoot.formats.spans import read_span
from surefoot.formats.traces import Outline, Trace, outline_of, step_of_call
from surefoot.privacy.credentials import scrub, without_credentials
from surefoot.records import Json, Run, Step
from surefoot.store import Store
from surefoot.store.database import chunks
from surefoot.store.spans import HeldSpans, packed
from surefoot.text import shorten, well_formed

MAX_SPANS = 20_000  # in one trace
MAX_ID = 200

_TRACES_AT_ONCE = 20  # other writers wait meanwhile
_FROM_SPANS = ("task", "arm", "model", "answer", "error", "outcome", "started_at", "ended_at", "seconds")
_SPAN = Record("A span", None)


@dataclass(slots=True)
class Received:
    accepted: int = 0
    without_messages: int = 0  # model calls among those
    with_calls: int = 0  # traces
    without_calls: int = 0  # traces whose outermost span has come
    rejected: int = 0
    problem: str = ""  # the first reason

    def reject(self, problem: object, amount: int = 1) -> None:
        self.rejected += amount
        self.problem = self.problem or well_formed(str(problem))


class _Arrival(NamedTuple):
    outline: Outline
    step: bytes | None


class Receiver:
    """For one request. `labels` are what its sender says of its runs, and `check` adds a step's findings."""

    def __init__(
        self, store: Store, labels: Options, task: str | None, check: Callable[[Step], Step]
    ) -> None:
        self._store, self._labels, self._task, self._check = store, labels, task, check
        self._columns = Columns(Source(Path(), _SPAN.file), labels)
        self._result = Received()

    def receive(self, spans: Iterable[Json]) -> Received:
        """Returns once they are in the store. Raises StoreError, after which they may be sent again."""
        traces: dict[str, dict[str, _Arrival]] = defaultdict(dict)
        for raw in spans:
            try:
                if read := self._read(raw):
                    traces[read[0]][read[1].outline.id] = read[1]
            except (BadRecordError, InputError) as error:
                self._result.reject(error)
        for ids in chunks(traces, _TRACES_AT_ONCE):
            with self._store.spans.of(ids) as held:
                for trace_id in ids:
                    self._add(held, trace_id, traces[trace_id])
        return self._result

    def _read(self, raw: Json) -> tuple[str, _Arrival] | None:
        """Keeps only what a run needs, redacted. Other attributes may hold headers and keys."""
        span, redactor = read_span(raw), self._store.redactor
        if "surefoot.step.id" in span.attributes:  # our own, of a step that is recorded already
            return None
        ids = span.trace + span.id + span.parent
        if not span.start or len(ids) > MAX_ID or not ids.isprintable():
            raise BadRecordError(f"the span {shorten(span.name, 40)!r} needs a start time, and ids in hex.")
        step = step_of(span) if is_model_call(span) else None
        outline = outline_of(span, step, self._labels)
        said = self._columns.run(Row(_SPAN, outline.cells))
        cells = {"task": redactor.label(said.task), "answer": redactor.text(said.answer)}
        outline.cells = {name: cells.get(name, value) for name, value in outline.cells.items()}
        outline.answer = redactor.text(outline.answer)
        outline.error = outline.error and scrub(redactor.text(outline.error) or "")
        if step is None:
            return span.trace, _Arrival(outline, None)
        self._result.without_messages += not step.request.messages
        step.run_id, step.route.imported = span.trace, True
        stored = without_credentials(redactor.step(self._check(step)))
        assert isinstance(stored, Step)
        return span.trace, _Arrival(outline, packed(stored))

    def _add(self, held: HeldSpans, trace_id: str, arrived: dict[str, _Arrival]) -> None:
        known = {each["id"]: Outline(**each) for each in held.outlines[trace_id]}
        stored = held.runs.get(trace_id)
        new = [each for name, each in arrived.items() if name not in known]
        if stored and stored.pruned_at:  # what was deleted must not come back
            new = [each for each in new if each.outline.start > stored.pruned_at]
        if len(known) + len(new) > MAX_SPANS:
            self._result.reject(f"a trace may have at most {MAX_SPANS:,} spans.", len(new))
            return
        self._result.accepted += len(new)
        if not new:
            return
        held.add(trace_id, [(asdict(each.outline), each.step) for each in new])
        before = Trace(trace_id, known.values())
        after = Trace(trace_id, [*known.values(), *(each.outline for each in new)])
        if not (after.calls or stored):
            self._result.without_calls += any(not each.outline.parent for each in new)
            return
        self._result.with_calls += 1
        changed = set(after.calls) - set(before.calls)
        read = held.steps(trace_id, {name for call in changed for name in (*call.own, *call.shared)})
        steps = [self._check(step_of_call(call, read)) for call in changed]
        dropped = {call.own[0] for call in before.calls} - {call.own[0] for call in after.calls}
        run = self._run(after)
        if stored:
            run = _updated(stored, self._run(before) if before.calls else None, run)
        held.save(run, steps, [f"{trace_id}-{name}" for name in dropped])

    def _run(self, trace: Trace) -> Run:
        run, labels = trace.run(_SPAN, self._columns), self._labels
        run.task = self._store.redactor.label(self._task) or run.task
        run.arm, run.agent, run.experiment = (
            labels.arm or run.arm,
            labels.agent or run.agent,
            labels.experiment,
        )
        run.tags = self._store.redactor.run(replace(run, tags=labels.tags)).tags
        if run.outcome:
            run.outcome.reported_at = run.started_at  # so that any outcome reported later stands
        return run


def _updated(stored: Run, before: Run | None, after: Run) -> Run:
    """What more spans have changed, except where something else has had its say, such as an outcome."""
    changes = {}
    for name in _FROM_SPANS:
        old, new = before and getattr(before, name), getattr(after, name)
        if new != old and getattr(stored, name) in (None, old):
            changes[name] = new
    return replace(stored, **changes)
