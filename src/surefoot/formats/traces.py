"""Puts a trace's spans together as a run. The result does not depend on the order that they come in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from surefoot.files import Record, Row, column_key
from surefoot.formats.base import Options, elapsed
from surefoot.formats.columns import Columns
from surefoot.formats.parts import plain_text
from surefoot.formats.repeats import digest_of
from surefoot.formats.span_calls import delegates
from surefoot.formats.spans import Span
from surefoot.formats.transcripts import opening_task
from surefoot.records import Json, Run, Step

_ANSWERS = ("final_result", "output.value", "ai.response.text")
_LOOK_BACK = 50


@dataclass(slots=True)
class Outline:
    """All that a span has to do with its place in a run. Its conversation is not needed for that."""

    id: str
    parent: str
    start: float
    end: float
    name: str  # a digest, since a name may quote the user
    delegates: bool
    cells: Json  # the attributes that name or grade the run
    # Of a span with no parent:
    error: str | None = None
    answer: str | None = None
    # Of a model call:
    is_call: bool = False
    model: str = ""
    task: str | None = None  # if it opens the run
    tokens: list[int] = field(default_factory=list)  # in and out
    response_id: str | None = None
    exchange: str | None = None  # a digest of the last message and the reply
    reply: str | None = None  # a digest


class Call(NamedTuple):
    """The ids of the spans that record one model call."""

    own: tuple[str, ...]  # the innermost first
    # These wrap earlier calls too: their request is the first's, and their cost a total.
    shared: tuple[str, ...] = ()


def outline_of(span: Span, step: Step | None, options: Options) -> Outline:
    fields = span.attributes
    wanted = {*map(options.column, ("task", "passed", "arm", "answer")), *options.columns.values()}
    cells = {column_key(name): fields[name] for name in (*wanted, *options.tag_columns) if name in fields}
    name = digest_of(span.name).hex()
    outline = Outline(span.id, span.parent, span.start, span.end, name, delegates(span), cells)
    if not span.parent:
        answers = (plain_text(fields.get(name)) for name in _ANSWERS)
        outline.error, outline.answer = span.error, None if step else next(filter(None, answers), None)
    if step:
        request, response = step.request, step.response
        outline.is_call, outline.model, outline.response_id = True, request.model, response.id
        outline.task = opening_task([step])
        outline.tokens = [response.usage.input, response.usage.output] if response.usage else []
        if response.replies:
            outline.exchange = digest_of([request.messages[-1:], response.replies]).hex()
            outline.reply = digest_of(response.replies).hex()
    return outline


class Trace:
    def __init__(self, trace_id: str, outlines: Iterable[Outline]) -> None:
        self.id = trace_id
        # Of spans that begin together, the outer comes first.
        self._spans = {each.id: each for each in sorted(outlines, key=lambda s: (s.start, -s.end, s.id))}
        self.calls = self._without_twins(self._innermost_calls())

    def run(self, record: Record, columns: Columns) -> Run:
        spans = list(self._spans.values())
        # The outermost span has the last word.
        run = columns.run(Row(record, {name: v for span in spans[::-1] for name, v in span.cells.items()}))
        run.id, run.started_at = self.id, spans[0].start
        if len(roots := [span for span in spans if not span.parent]) == 1:
            [root] = roots
            run.ended_at, run.error, run.answer = root.end or None, root.error, run.answer or root.answer
            run.seconds = elapsed(root.start, root.end) if run.seconds is None else run.seconds
        calls = [self._summary(call) for call in self.calls]
        run.model = next((call.model for call in calls if call.model), None)
        run.task = run.task or next((call.task for call in calls if call.task), self.id)
        return run

    def _innermost_calls(self) -> list[Call]:
        """A framework, its model class and the client library may each wrap one call in a span."""
        spans = self._spans
        calls = [span for span in spans.values() if span.is_call]
        enclosing: dict[str, str | None] = {}
        inner: dict[str, list[Outline]] = defaultdict(list)
        for span in calls:
            if (outer := self._enclosing_call(span.parent, enclosing)) not in (None, span.id):
                inner[outer or ""].append(span)
        wrappers = {outer for outer, held in inner.items() if not _is_own_call(spans[outer], held)}
        # What only a wrapper recorded belongs to the last call in it.
        around = {inner[outer][-1].id: outer for outer in wrappers}
        found = []
        for span in (span for span in calls if span.id not in wrappers):
            own, at = [span.id], span.id
            shared: list[str] = []
            while outer := around.pop(at, None):
                answered_before = any(earlier.tokens for earlier in inner[outer][:-1])  # not just retried
                (shared if shared or answered_before else own).append(at := outer)
            found.append(Call(tuple(own), tuple(shared)))
        return found

    def _enclosing_call(self, parent: str, known: dict[str, str | None]) -> str | None:
        path = []
        while (span := self._spans.get(parent)) and not (span.is_call or span.delegates or parent in known):
            known[parent] = None  # which also ends a loop of parents
            path.append(parent)
            parent = span.parent
        found = parent if span and span.is_call else known.get(parent)
        known.update(dict.fromkeys(path, found))
        return found

    def _without_twins(self, calls: list[Call]) -> list[Call]:
        """Two instrumentations of one library record a call side by side."""
        kept: list[tuple[Outline, Call]] = []
        for call in calls:
            summary = self._summary(call)
            recent = range(max(len(kept) - _LOOK_BACK, 0), len(kept))
            if (at := next((n for n in recent if _is_same_call(kept[n][0], summary)), None)) is None:
                kept.append((summary, call))
            else:
                first, twin = kept[at]
                kept[at] = first, Call(twin.own + call.own, twin.shared + call.shared)
        return [call for _, call in kept]

    def _summary(self, call: Call) -> Outline:
        """The innermost span, with what it lacks from those around it."""
        first, *rest = (self._spans[span_id] for span_id in (*call.own, *call.shared))
        for other in rest:
            names = ("model", "task", "response_id", "exchange", *(["tokens"] * (other.id in call.own)))
            first = replace(first, **{name: getattr(first, name) or getattr(other, name) for name in names})
        return first


def step_of_call(call: Call, steps: Mapping[str, Step]) -> Step:
    """The innermost span's step, with what it lacks from the others'."""
    first = steps[call.own[0]]
    request, response = replace(first.request), replace(first.response)
    for span_id in (*call.own[1:], *call.shared):
        asked, answered = steps[span_id].request, steps[span_id].response
        # Some instrumentations record the whole conversation as one text, or not at all.
        flat = not request.system and len(request.messages) < min(2, len(asked.messages) + bool(asked.system))
        if flat and span_id in call.own:
            request.system, request.messages = asked.system, asked.messages
        request.model, request.tools = request.model or asked.model, request.tools or asked.tools
        request.params = asked.params | request.params
        if all(map(_is_blank, response.replies)) and answered.replies and response.status != "error":
            response.replies, response.finish_reasons = answered.replies, answered.finish_reasons
        if response.status == "incomplete" and response.replies and request.messages:
            response.status = "ok"
        if span_id in call.own:
            response.usage, response.id = response.usage or answered.usage, response.id or answered.id
            response.cost = answered.cost if response.cost is None else response.cost
    merged = [steps[span_id] for span_id in (*call.own, *call.shared)]
    return replace(
        first,
        request=request,
        response=response,
        findings=first.findings if len(merged) == 1 else None,
        redacted=any(step.redacted for step in merged),
    )


def _is_blank(reply: Json) -> bool:
    """OpenLIT records only a reply's text, and spells out Python's None."""
    return not reply.get("tool_calls") and reply.get("content") in (None, "", "None")


def _is_own_call(outer: Outline, held: list[Outline]) -> bool:
    """A span with another reply, and tokens that are neither an inner call's nor their sum."""
    if outer.reply and outer.reply == held[-1].reply:
        return False
    outputs = [span.tokens[1] for span in held if span.tokens and span.tokens[1]]
    output = outer.tokens[1] if outer.tokens else 0
    return bool(output and outputs and output not in (*outputs, sum(outputs)))


def _is_same_call(one: Outline, other: Outline) -> bool:
    if other.start >= one.end or one.name == other.name:
        return False
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    if one.tokens and other.tokens and one.tokens != other.tokens:
        return False
    if one.exchange and other.exchange:
        return one.exchange == other.exchange
    return bool(one.tokens and other.tokens)
