"""OpenTelemetry traces with GenAI or OpenInference spans. A trace is a run, and a model call a step."""

from __future__ import annotations

import pickle
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO, Any

from surefoot.files import Record, Row, Source, column_key
from surefoot.formats.base import BadRecordError, Format, Found, NoRunsError, Options, elapsed
from surefoot.formats.chat import opening_task
from surefoot.formats.columns import Columns
from surefoot.formats.conversations import plain_text
from surefoot.formats.span_calls import delegates, is_model_call, step_of, usage_of
from surefoot.formats.spans import Span, is_span, raw_spans, read_span
from surefoot.records import Step, Trajectory
from surefoot.text import counted

# A trace's spans may be anywhere in the file, so they are first sorted into temporary files of this size.
_BUCKET_BYTES = 2_000_000
_MAX_BUCKETS = 200
_ANSWERS = ("final_result", "output.value")
_LOOK_BACK = 50


def fits(value: Any) -> bool:
    """Rows and conversations may carry a trace's ids too, but they have no attributes and no start."""
    first = next(raw_spans(value), {})
    timed = any(key.lower().startswith(("start", "attributes")) for key in first)
    return is_span(first) and timed and "messages" not in first and "passed" not in first


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    columns = Columns(source, options)
    runs = without_calls = 0
    with ExitStack() as stack:
        count = min(_MAX_BUCKETS, source.path.stat().st_size // _BUCKET_BYTES + 1)
        buckets = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(count)]
        for record in records:
            try:
                spans = [] if record.problem else list(map(read_span, raw_spans(record.value)))
            except BadRecordError as error:
                record.problem = str(error)
            if record.problem:
                yield Found(record, record.get)
                continue
            for span in spans:
                span.line = record.line
                pickle.dump(span, buckets[zlib.crc32(span.trace.encode(errors="replace")) % count])
        for bucket in buckets:
            for spans in _traces(bucket):
                if first := next(filter(is_model_call, spans), None):
                    runs += 1
                    record = Record(source.name, first.line)
                    yield Found(record, partial(_trajectory, record, spans, columns, source, options))
                else:
                    without_calls += 1
    if not runs:
        raise NoRunsError(f"{source.name} has no span of a model call (GenAI or OpenInference).")
    if without_calls:
        source.note(f"{source.name}: left out {counted(without_calls, 'trace')} with no model call.")
    columns.finish()


def _traces(bucket: IO[bytes]) -> Iterator[list[Span]]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    end = bucket.tell()
    bucket.seek(0)
    while bucket.tell() < end:
        span = pickle.load(bucket)  # written just now, to a file that has no name
        traces[span.trace][span.id] = span
    for spans in traces.values():
        yield sorted(spans.values(), key=lambda span: span.start)


def _trajectory(
    record: Record, spans: list[Span], columns: Columns, source: Source, options: Options
) -> Trajectory:
    root = next((span for span in spans if not span.parent), None)
    wanted = {*map(options.column, ("task", "passed", "arm", "answer")), *options.columns.values()}
    wanted |= set(options.tag_columns)
    cells = {
        column_key(name): span.attributes[name]
        for span in reversed(spans)  # the outermost span has the last word
        for name in wanted
        if name in span.attributes
    }
    run = columns.run(Row(record, cells))
    run.id, run.started_at = spans[0].trace, spans[0].start
    steps = _steps(spans)
    if root:
        run.ended_at, run.error = root.end or None, root.error
        run.seconds = elapsed(root.start, root.end) if run.seconds is None else run.seconds
        if not is_model_call(root):
            answers = (plain_text(root.attributes.get(name)) for name in _ANSWERS)
            run.answer = run.answer or next(filter(None, answers), None)
    if (opening := opening_task(steps)) is None:
        source.note(f"{source.name}: some traces hold no messages. Turn on content capture to analyse them.")
    run.task = run.task or opening or run.id
    for step in steps:
        step.id = f"{run.id}-{step.id}"
    return Trajectory(run, steps)


def _steps(spans: list[Span]) -> list[Step]:
    kept: list[tuple[Span, Step]] = []
    for span in _innermost_calls(spans):
        step = step_of(span)
        step.seconds = elapsed(span.start, span.end)
        if not step.request.messages and step.request.system is None and step.response.status == "ok":
            step.response.status = "incomplete"  # there is nothing to replay
        twin = next((pair for pair in kept[-_LOOK_BACK:] if _same_call(*pair, span, step)), None)
        if twin is None:
            kept.append((span, step))
        elif not twin[1].request.messages:
            twin[1].request, twin[1].response = step.request, step.response
    return [step for _, step in kept]


def _innermost_calls(spans: list[Span]) -> list[Span]:
    """A framework, its model class and the client library may each wrap one call in a span."""
    by_id = {span.id: span for span in spans}
    calls = {span.id: span for span in spans if is_model_call(span)}
    enclosing: dict[str, str | None] = {}
    inner: dict[str, list[Span]] = defaultdict(list)
    for span in calls.values():
        outer = _enclosing_call(span.parent, by_id, calls, enclosing)
        if outer is not None and outer != span.id:
            inner[outer].append(span)
    wrappers = {outer for outer, held in inner.items() if not _own_call(calls[outer], held)}
    # Outermost first, so that what only a wrapper recorded is handed all the way down.
    for outer in sorted(wrappers, key=lambda key: (calls[key].start, -calls[key].end)):
        held = inner[outer]
        last, wrapper = calls[held[-1].id], calls[outer]
        shared = {k: v for k, v in wrapper.attributes.items() if len(held) == 1 or not _is_total(k)}
        calls[last.id] = replace(
            last, attributes=shared | last.attributes, events=last.events or wrapper.events
        )
    return [span for key, span in calls.items() if key not in wrappers]


def _enclosing_call(
    parent: str, by_id: dict[str, Span], calls: dict[str, Span], known: dict[str, str | None]
) -> str | None:
    path = []
    while parent in by_id and parent not in calls and parent not in known and not delegates(by_id[parent]):
        known[parent] = None  # which also ends a loop of parents
        path.append(parent)
        parent = by_id[parent].parent
    found = parent if parent in calls else known.get(parent)
    known.update(dict.fromkeys(path, found))
    return found


def _own_call(outer: Span, held: list[Span]) -> bool:
    """A span whose tokens are neither an inner call's nor their sum is a call of its own."""
    usage, inner = usage_of(outer), [usage_of(span) for span in held]
    outputs = [each.output for each in inner if each and each.output]
    return bool(usage and usage.output and outputs and usage.output not in (*outputs, sum(outputs)))


def _is_total(name: str) -> bool:
    return name.startswith(("gen_ai.usage.", "llm.token_count.", "llm.cost.", "operation.cost"))


def _same_call(span: Span, step: Step, other_span: Span, other: Step) -> bool:
    """Two instrumentations of one library record a call side by side."""
    if other_span.start >= span.end or span.name == other_span.name:
        return False
    one, two = step.response, other.response
    if one.id and two.id:
        return one.id == two.id
    if one.usage and two.usage and (one.usage.input, one.usage.output) != (two.usage.input, two.usage.output):
        return False
    if one.replies and two.replies:
        return one.replies == two.replies and step.request.messages[-1:] == other.request.messages[-1:]
    return bool(one.usage and two.usage)


FORMAT = Format(fits, read, ids="unique")
