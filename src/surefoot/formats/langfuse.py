"""Langfuse's traces and observations, from a download, its API or an export. They are read as spans."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from surefoot.files import Record, Source
from surefoot.formats.base import (
    BadRecordError,
    Format,
    Found,
    Options,
    amount,
    count,
    first_of,
    moment,
    parsed,
)
from surefoot.formats.otel import read_traces
from surefoot.formats.spans import NO_ROOT, Span
from surefoot.protocols.values import as_object, as_objects, as_text, type_of, without_nulls
from surefoot.records import Json, Trajectory

_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "AGENT": "AGENT"} | dict.fromkeys(
    ("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"), "CHAIN"
)


def fits(value: Any) -> bool:
    marks = {"id", "traceid", "type", "starttime"}
    return any("observations" in entry or marks <= entry.keys() for entry in islice(_entries(value), 2))


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    generations: dict[str, set[str]] = {}
    unknown: set[tuple[str, str]] = set()  # a download lists each observation twice

    def spans_in(value: Any) -> Iterator[Span]:
        for entry in _entries(value):
            span = _observation(entry) if _is_observation(entry) else _trace(entry)
            if _is_observation(entry) and type_of(entry).upper() not in _KINDS:
                unknown.add((span.trace, span.id))
            if span.attributes.get("openinference.span.kind") == "LLM":
                generations.setdefault(span.trace, set()).add(span.id)
            yield span

    def build(found: Found) -> Trajectory:
        trajectory = found.build()
        wrappers = len(generations.pop(trajectory.run.id, ())) - len(trajectory.steps)
        source.tally("generation", "only wrapped or repeated another. Each model call is one step", wrappers)
        return trajectory

    for found in read_traces(source, records, options, spans_in):
        yield found._replace(build=partial(build, found))
    source.tally("observation", "had an unknown type. Only those that name a model are steps", len(unknown))


def _entries(value: Any) -> Iterator[Json]:
    """Traces and observations, with `traceId` and `trace_id` alike spelled `traceid`."""
    for given in as_objects(value if isinstance(value, list) else [value]):
        entry = {name.replace("_", "").lower(): item for name, item in given.items()}
        if _is_observation(entry) or {"id", "timestamp"} <= entry.keys():
            yield entry
        elif "id" not in entry:
            yield from _entries([entry.get("trace"), *as_objects(first_of(entry, "data", "traces"))])
        yield from _entries(as_objects(entry.get("observations")))


def _is_observation(entry: Json) -> bool:
    """Also one that lacks an id, which is then refused rather than passed over."""
    return {"id", "traceid"} <= entry.keys() or {"type", "starttime"} <= entry.keys()


def _trace(trace: Json) -> Span:
    """Its metadata and scores can name and grade the run."""
    scores = {as_text(score.get("name")): score.get("value") for score in as_objects(trace.get("scores"))}
    fields = {"answer": parsed(trace.get("output")), **as_object(parsed(trace.get("metadata"))), **scores}
    attributes, start = fields | {"openinference.span.kind": "CHAIN"}, moment(trace.get("timestamp"))
    return Span(_id(trace, "id"), "trace", NO_ROOT, "", start, start, without_nulls(attributes), [], None)


def _observation(given: Json) -> Span:
    metadata = as_object(parsed(given.get("metadata")))
    asked, tools = _without_tools(parsed(given.get("input")))
    output = parsed(given.get("output"))  # which a download may have quoted once more
    params = as_object(parsed(given.get("modelparameters")))
    costs = as_object(parsed(given.get("costdetails")))
    model = first_of(given, "model", "providedmodelname")
    attributes = {
        "openinference.span.kind": _KINDS.get(type_of(given).upper(), "LLM" if model else "CHAIN"),
        "input.value": asked,
        "output.value": output if isinstance(output, str) else given.get("output"),
        "llm.model_name": model,
        "llm.invocation_parameters": without_nulls(params),
        "llm.cost.total": amount(costs.get("total") or first_of(given, "calculatedtotalcost", "totalcost"))
        or None,
        "gen_ai.tool.definitions": tools or metadata.get("tools"),
    }
    failed = given.get("level") == "ERROR"
    return Span(
        trace=_id(given, "traceid"),
        id=_id(given, "id"),
        parent=as_text(given.get("parentobservationid")),
        name=as_text(given.get("name")),
        start=moment(given.get("starttime")),
        end=moment(given.get("endtime")),
        # What came in over OpenTelemetry keeps its attributes.
        attributes=metadata
        | as_object(parsed(metadata.get("attributes")))
        | without_nulls(attributes)
        | _tokens(given),
        events=[],
        error=as_text(given.get("statusmessage")) or "It ended with an error." if failed else None,
    )


def _id(given: Json, name: str) -> str:
    if not as_text(given.get(name)):
        raise BadRecordError("a trace or an observation lacks an id.")
    return as_text(given[name])


def _without_tools(asked: Any) -> tuple[Any, list[Json]]:
    """LangChain's handler lists each tool's schema as a message."""
    offered = [e for e in as_objects(asked) if e.get("role") == "tool" and _is_schema(e.get("content"))]
    if not offered:
        return asked, []
    return [each for each in asked if each not in offered], [each["content"] for each in offered]


def _is_schema(content: Any) -> bool:
    return type_of(as_object(content)) == "function" or "input_schema" in as_object(content)


def _tokens(given: Json) -> Json:
    details = as_object(parsed(given.get("usagedetails"))) or as_object(given.get("usage"))
    sent = count(details.get("input") or first_of(given, "prompttokens", "inputusage"))
    received = count(details.get("output") or first_of(given, "completiontokens", "outputusage"))
    # Cached and reasoning tokens are counted apart, unless the total shows that they are not.
    if count(details.get("total")) != sent + received:
        sent += sum(count(n) for name, n in details.items() if "input" in name and "_" in name)
        received += sum(count(n) for name, n in details.items() if name.startswith("output_"))
    cached = first_of(details, "input_cached_tokens", "input_cache_read", "cache_read_input_tokens")
    counts = {"input_tokens": sent, "output_tokens": received, "cache_read.input_tokens": cached}
    return (
        {f"gen_ai.usage.{name}": n for name, n in without_nulls(counts).items()} if sent or received else {}
    )


FORMAT = Format(fits, read, ids="unique")
