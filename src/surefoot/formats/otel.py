"""OpenTelemetry traces. A trace is a run, and a model call a step. Other logs of calls are read as spans."""

from __future__ import annotations

import pickle
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO, Any

from surefoot.files import Record, Source
from surefoot.formats.base import BadRecordError, Format, Found, NoRunsError, Options, unreadable
from surefoot.formats.columns import Columns
from surefoot.formats.span_calls import is_model_call, step_of
from surefoot.formats.spans import Span, is_span, raw_spans, read_span
from surefoot.formats.traces import Trace, outline_of, step_of_call
from surefoot.records import Step, Trajectory
from surefoot.text import counted

NO_CONTENT = "some traces hold no messages. Turn on content capture to analyse them."

# A trace's spans may be anywhere in the file, so they are first sorted into temporary files of this size.
_BUCKET_BYTES = 2_000_000
_MAX_BUCKETS = 200


def fits(value: Any) -> bool:
    """Rows and conversations may carry a trace's ids too, but they have no attributes and no start."""
    first = next(raw_spans(value), {})
    timed = any(key.lower().startswith(("start", "attributes")) for key in first)
    return is_span(first) and timed and "messages" not in first and "passed" not in first


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    return read_traces(source, records, options, lambda value: map(read_span, raw_spans(value)))


def read_traces(
    source: Source, records: Iterable[Record], options: Options, spans_in: Callable[[Any], Iterable[Span]]
) -> Iterator[Found]:
    """`spans_in` is given each record's value."""
    columns = Columns(source, options)
    runs = without_calls = 0
    with ExitStack() as stack:
        count = min(_MAX_BUCKETS, source.path.stat().st_size // _BUCKET_BYTES + 1)
        buckets = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(count)]
        for record in records:
            try:
                spans = [] if record.problem else list(spans_in(record.value))
            except BadRecordError as error:
                record.problem = str(error)
            if record.problem:
                yield unreadable(record)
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
        raise NoRunsError(f"{source.name} has no span of a model call.")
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
        yield list(spans.values())


def _trajectory(
    record: Record, spans: list[Span], columns: Columns, source: Source, options: Options
) -> Trajectory:
    read: dict[str, Step] = {}
    problems: dict[str, BadRecordError] = {}
    for span in filter(is_model_call, spans):
        try:
            read[span.id] = step_of(span)
        except BadRecordError as error:  # which does not matter, if it only wraps another
            read[span.id], problems[span.id] = step_of(replace(span, attributes={}, events=[])), error
    trace = Trace(spans[0].trace, (outline_of(span, read.get(span.id), options) for span in spans))
    if problem := next((problems[call.own[0]] for call in trace.calls if call.own[0] in problems), None):
        raise problem
    steps = [step_of_call(call, read) for call in trace.calls]
    if not any(step.request.messages for step in steps):
        source.note(f"{source.name}: {NO_CONTENT}")
    else:
        source.tally("call", "had no request in the log", sum(not step.request.messages for step in steps))
        source.tally("call", "had no reply in the log", sum(map(_lacks_reply, steps)))
    source.tally("call", "ended in a tool call that could not be read", sum(map(_lacks_call, steps)))
    return Trajectory(trace.run(record, columns), steps)


def _lacks_reply(step: Step) -> bool:
    return bool(step.request.messages) and not (step.response.replies or step.response.error)


def _lacks_call(step: Step) -> bool:
    said = zip(step.response.replies, step.response.finish_reasons, strict=False)
    return any(reason == "tool_calls" and not reply.get("tool_calls") for reply, reason in said)


FORMAT = Format(fits, read, ids="unique")
