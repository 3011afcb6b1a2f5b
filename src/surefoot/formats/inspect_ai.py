"""Inspect AI's logs, as one JSON document or as an .eval archive with a file for each sample."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.files import Record, Source, json_row, values
from surefoot.files.archives import open_archive
from surefoot.formats.base import (
    BadRecordError,
    Format,
    Found,
    NoRunsError,
    Options,
    amount,
    count,
    elapsed,
    moment,
    new_run,
)
from surefoot.formats.chat import steps_of
from surefoot.formats.conversations import MAX_MESSAGES, Conversation, chat_tools, reply_of
from surefoot.protocols import replies
from surefoot.protocols.content import text_of
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Outcome, Response, Route, Step, Trajectory, Usage
from surefoot.text import composed, shorten, suggestion

# Attachments and pooled messages let a small sample stand for a great deal of text.
MAX_EXPANDED = 1_000_000_000

_HEADERS = ("header.json", "_journal/start.json")  # a log that is still being written has only the second
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ATTACHMENT = "attachment://"


def fits(value: Any) -> bool:
    return "task" in as_object(as_object(value).get("eval"))


def _is_log(source: Source) -> bool:
    with open_archive(source) as archive:
        return any(name in archive.members for name in _HEADERS)


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    if not source.is_zip:
        for log in records:
            header = _header(source, log)
            if isinstance(log.value.get("samples"), list):
                for sample in log.items("samples"):
                    yield Found(sample, partial(_trajectory, sample, header, source, options))
        return
    with open_archive(source) as archive:
        name = next((name for name in _HEADERS if name in archive.members), None)
        if name is None:
            raise NoRunsError(f"{source.name} is not an Inspect log: it has no header.json.")
        header = _header(source, archive.record(name))
        for name in archive.members:
            if name.startswith("samples/") and name.endswith(".json"):
                sample = archive.record(name)
                yield Found(sample, partial(_trajectory, sample, header, source, options))


def _header(source: Source, log: Record) -> Json:
    if not fits(log.get()):
        raise log.error("an Inspect log names its task under 'eval', and this does not.")
    if (status := log.value.get("status", "started")) != "success":
        source.note(f"{source.name} has the status {shorten(str(status), 20)!r}, so it may lack samples.")
    return as_object(log.value["eval"])


def _trajectory(record: Record, header: Json, source: Source, options: Options) -> Trajectory:
    row = json_row(record)
    sample_id, epoch = row.name("id"), row.name("epoch") or "1"
    if sample_id is None:
        raise BadRecordError("the sample has no 'id'.")
    sample, model = _Sample(record.value), as_text(header.get("model"))
    steps = sample.steps() or steps_of(_unscripted(sample.resolved(row.get("messages") or [])), model)
    events = as_objects(row.get("events"))
    scores = {name: as_object(score) for name, score in as_object(row.get("scores")).items()}
    if not scores and isinstance(row.get("score"), dict):  # older logs have only one
        scores = {"score": row.get("score")}
    outcome, answer = _graded(scores, source, options)
    if row.get("error") and outcome is None:
        source.tally("sample", "ended in an error with no score: ungraded, as in Inspect's own metrics")
    used = as_object(as_object(row.get("model_usage")).get(model))  # for logs that hold no events
    totals = {} if any(step.response.usage for step in steps) else used
    output = as_objects(as_object(row.get("output")).get("choices"))
    answer = answer or (text_of(as_object(output[0].get("message")).get("content"), "") if output else "")
    tags = ((name, row.name(f"metadata.{name}")) for name in options.tag_columns)
    # A retried evaluation keeps its task id, and copies the finished samples into its new log.
    log_id = as_text(header.get("task_id")) or as_text(header.get("run_id"))
    started = row.get("started_at") or (events[0].get("timestamp") if events else header.get("created"))
    run = new_run(
        row.name("uuid") or (f"{log_id}-{sample_id}-{epoch}" if log_id else ""),
        task=composed(f"{header['task']}/{sample_id}"),
        tags=tuple(f"{name}={value}" for name, value in tags if value is not None),
        outcome=outcome,
        model=model or None,
        answer=sample.resolved(answer) or None,
        started_at=moment(started),
        ended_at=moment(row.get("completed_at") or (events[-1].get("timestamp") if events else None)) or None,
        seconds=amount(row.get("total_time")),
        cost=amount(totals.get("total_cost")),
        tokens=count(totals.get("total_tokens")) or None,
    )
    return Trajectory(run, steps)


def _graded(scores: dict[str, Json], source: Source, options: Options) -> tuple[Outcome | None, str]:
    """The first score decides, unless another is named. The rest become metrics."""
    found: dict[str, tuple[Any, Json]] = {}
    for scorer, score in scores.items():
        value = score.get("value")
        parts = value.items() if isinstance(value, dict) else [("", value)]
        found |= {f"{scorer}.{key}" if key else scorer: (part, score) for key, part in parts}
    if not found:
        return None, ""
    chosen = options.columns.get("passed", next(iter(found)))
    if chosen not in found:
        raise BadRecordError(f"the sample has no score {chosen!r}. {suggestion(chosen, found)}")
    if len(found) > 1 and "passed" not in options.columns:
        source.note(f"{source.name} has several scores. {chosen!r} decides; --passed-column names another.")
    value, score = found.pop(chosen)
    answer = as_text(score.get("answer"))
    if values.is_missing(value):
        return None, answer
    if (number := _number(value)) is None:
        raise BadRecordError(f"its {chosen!r} score, {shorten(repr(value), 40)}, is no grade or number.")
    outcome = options.outcome(number)
    outcome.metrics = {name: n for name, (other, _) in found.items() if (n := _number(other)) is not None}
    return outcome, answer


def _number(value: Any) -> float | None:
    if isinstance(value, str) and value.strip().upper() in _GRADES:
        return _GRADES[value.strip().upper()]
    try:
        passed = values.verdict(value)
        return None if passed is None else float(passed)
    except ValueError:
        try:
            return values.number(value, lambda _: ".")
        except ValueError:
            return None


class _Sample:
    def __init__(self, fields: Json) -> None:
        self._events = as_objects(fields.get("events") or as_object(fields.get("transcript")).get("events"))
        self._attachments = as_object(fields.get("attachments"))
        pool = as_object(fields.get("events_data")).get("messages") or fields.get("message_pool")
        self._pool = pool if isinstance(pool, list) else []
        self._expanded = 0

    def steps(self) -> list[Step]:
        """The model calls of the solver, and not those of a scorer that asks a model."""
        steps = []
        scoring, scorer_spans = False, set()
        for event in self._events:
            kind = values.folded(as_text(event.get("event"))).rstrip(".")
            is_scorer = type_of(event) in ("scorer", "scorers")
            if kind == "step" and is_scorer:
                scoring = event.get("action") == "begin"
            elif kind == "span_begin" and (is_scorer or as_text(event.get("parent_id")) in scorer_spans):
                scorer_spans.add(as_text(event.get("id")) or None)
            elif kind == "model" and not scoring and as_text(event.get("span_id")) not in scorer_spans:
                steps += [] if event.get("role") == "grader" else [self._step(event)]
        return steps

    def resolved(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.resolved(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolved(item) for key, item in value.items()}
        if isinstance(value, str):
            if value.startswith(_ATTACHMENT):
                value = as_text(self._attachments.get(value.removeprefix(_ATTACHMENT))) or value
            self._expanded += len(value) + 50
            if self._expanded > MAX_EXPANDED:
                raise BadRecordError(f"its calls expand to more than {MAX_EXPANDED:,} characters.")
        return value

    def _step(self, event: Json) -> Step:
        config, choice = as_object(event.get("config")), event.get("tool_choice")
        if name := as_object(choice).get("name"):
            choice = {"type": "function", "function": {"name": name}}
        params = {
            **config,
            "stop": config.get("stop_seqs"),
            "tool_choice": "required" if choice == "any" else choice,
        }
        conversation = Conversation(map(_with_tool_error, self.resolved(self._input(event))))
        tools = chat_tools(
            [{**tool, "type": "function"} for tool in self.resolved(as_objects(event.get("tools")))]
        )
        output = as_object(event.get("output"))
        choices, usage = as_objects(output.get("choices")), as_object(output.get("usage"))
        response = Response(
            replies=[reply_of(self.resolved(choice.get("message"))) for choice in choices],
            finish_reasons=[replies.finish_reason(choice.get("stop_reason")) for choice in choices],
            usage=_usage(usage) if usage else None,
            cost=amount(usage.get("total_cost")),
            error=as_text(event.get("error")) or as_text(output.get("error")) or None,
            replayed=event.get("cache") == "read",
        )
        if response.error or event.get("pending") or not choices:
            response.status = "error" if response.error else "incomplete"
            response.replies, response.finish_reasons = [], []
        started = moment(event.get("timestamp"))
        seconds = amount(output.get("time")) or elapsed(started, moment(event.get("completed")))
        request = conversation.request(as_text(event.get("model")), tools, params)
        return Step("", request, response, "", started, seconds, route=Route(litellm=bool(request.model)))

    def _input(self, event: Json) -> list[Any]:
        messages: list[Any] = as_objects(event.get("input"))
        spans = event.get("input_refs")
        for span in spans if isinstance(spans, list) and not messages else ():
            if not isinstance(span, list) or [type(end) for end in span] != [int, int]:
                raise BadRecordError("a model call's 'input_refs' must be pairs of numbers.")
            if not 0 <= span[0] <= span[1] <= len(self._pool):
                raise BadRecordError("a model call refers to messages that the sample does not hold.")
            messages += self._pool[span[0] : span[1]]
            if len(messages) > MAX_MESSAGES:
                break
        return messages[: MAX_MESSAGES + 1]


def _unscripted(messages: Any) -> Any:
    """Assistant turns that came with the sample are examples, not steps."""
    if not isinstance(messages, list):
        return messages
    return [{**each, "weight": 0} if as_object(each).get("source") == "input" else each for each in messages]


def _with_tool_error(message: Any) -> Any:
    """A failed tool's result is empty, and the model was shown its error instead."""
    error = as_text(as_object(as_object(message).get("error")).get("message"))
    return {**message, "content": f"Error: {error}"} if error else message


def _usage(usage: Json) -> Usage:
    output, cached = count(usage.get("output_tokens")), count(usage.get("input_tokens_cache_read"))
    # Whether `input_tokens` includes cached ones depends on the provider and on Inspect's version.
    counted = count(usage.get("input_tokens"))
    with_cache = counted + cached + count(usage.get("input_tokens_cache_write"))
    included = count(usage.get("total_tokens")) == counted + output and counted >= cached
    return Usage(counted if included else with_cache, output, cached)


FORMAT = Format(fits, read, ids="reusable", column_flags=("passed", "tag"), fits_archive=_is_log)
