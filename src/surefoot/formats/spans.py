"""Finds spans in the envelopes that OpenTelemetry's exporters and backends write."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from surefoot.formats.base import BadRecordError, first_of, moment
from surefoot.protocols.values import as_amount, as_object, as_objects, as_text, json_text
from surefoot.records import Json

# The parent of a span that does not stand for its whole run, though nothing else may.
NO_ROOT = "-"

_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans"),
    *("spans", "trace", "traces", "data", "result"),
)
# Protobuf's JSON leaves out an empty list of spans, and a collector writes other signals to the same file.
_WITHOUT_SPANS = ("resource", "scope", "instrumentationLibrary", "resourceLogs", "resourceMetrics")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_HEX_ID = re.compile(r"([0-9A-Fa-f]{16}){1,2}")


@dataclass(slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: float
    end: float
    attributes: Json  # flat, with dotted names
    events: list[tuple[str, Json]]
    error: str | None
    line: int | None = None


def raw_spans(value: Any) -> Iterator[Json]:
    """Everything that stands where a span should, even if it lacks an id."""
    if isinstance(value, list):
        for item in value:
            yield from raw_spans(item)
    elif isinstance(value, dict):
        if _id(value, "span"):
            yield value
        elif inner := [key for key in _ENVELOPES if key in value]:
            yield from raw_spans([value[key] for key in inner])
        elif value and value.keys().isdisjoint(_WITHOUT_SPANS):
            yield value


def is_span(raw: Json) -> bool:
    return bool(_id(raw, "span") and _id(raw, "trace"))


def read_span(raw: Json) -> Span:
    if not is_span(raw):
        raise BadRecordError("a span has no trace id or no span id.")
    references = as_objects(raw.get("references"))  # Jaeger's
    parent = first_of(raw, "parentSpanId", "parent_span_id", "parent_id", "parentSpanID", "parentId")
    start, end = _time(raw, "start"), _time(raw, "end")
    attributes = _attributes(raw.get("attributes") or raw.get("tags"))
    attributes |= {
        key.removeprefix("attributes."): v for key, v in raw.items() if key.startswith("attributes.")
    }
    events = [
        (as_text(event.get("name") or event.get("event_name")), _attributes(event.get("attributes")))
        for event in as_objects(raw.get("events") or raw.get("span_events"))
    ]
    return Span(
        trace=_id(raw, "trace"),
        id=_id(raw, "span"),
        parent=_identifier(parent or (references[0].get("spanID") if references else None)),
        name=as_text(raw.get("name") or raw.get("operationName")),
        start=start,
        end=end or (start and start + (as_amount(raw.get("duration")) or 0) / 1e6),
        attributes=attributes,
        events=events,
        error=_error(raw, attributes, events),
    )


def _id(raw: Json, of: Literal["trace", "span"]) -> str:
    direct = first_of(raw, f"{of}Id", f"{of}_id", f"{of}ID", f"context.{of}_id")
    return _identifier(direct or as_object(raw.get("context")).get(f"{of}_id"))


def _identifier(value: Any) -> str:
    """Hex, as tracing backends show it, though protobuf's JSON has base64."""
    text = str(value) if type(value) is int else as_text(value).strip()
    text = base64.b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text.removeprefix("0x")
    text = text.lower() if _HEX_ID.fullmatch(text) else text
    return "" if len(text) > 8 and not text.strip("0") else text


def _time(raw: Json, of: Literal["start", "end"]) -> float:
    value = first_of(raw, f"{of}TimeUnixNano", f"{of}_time_unix_nano", f"{of}_time", f"{of}Time")
    if isinstance(value, list) and len(value) == 2:  # JavaScript's SDK writes [seconds, nanoseconds]
        value = (as_amount(value[0]) or 0) + (as_amount(value[1]) or 0) / 1e9
    return moment(value)


def _attributes(given: Any) -> Json:
    if isinstance(given, list):
        return {as_text(item.get("key")): _any_value(item.get("value")) for item in as_objects(given)}
    flat: Json = {}
    for name, value in as_object(given).items():
        # Phoenix nests the dotted names again.
        if isinstance(value, dict) and name in ("llm", "gen_ai", "openinference", "input", "output"):
            flat |= _flattened(name, value)
        else:
            flat[name] = value
    return flat


def _flattened(prefix: str, value: Json) -> Json:
    flat: Json = {}
    for name, item in value.items():
        whole = not isinstance(item, dict) or name in ("value", "invocation_parameters")
        flat |= {f"{prefix}.{name}": item} if whole else _flattened(f"{prefix}.{name}", item)
    return flat


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_any_value(item) for item in as_objects(as_object(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(as_objects(as_object(inner).get("values")))
    if kind.startswith("int") and re.fullmatch(r"-?\d{1,20}", as_text(inner)):
        return int(as_text(inner))
    return inner


def _error(raw: Json, attributes: Json, events: list[tuple[str, Json]]) -> str | None:
    status = as_object(raw.get("status"))
    code = first_of(status, "code", "status_code") or raw.get("status_code")
    code = code or attributes.get("otel.status_code")
    if code != 2 and not as_text(code).upper().endswith("ERROR"):
        return None
    thrown = next((fields.get("exception.message") for name, fields in events if name == "exception"), None)
    message = first_of(status, "message", "description") or raw.get("status_message") or thrown
    message = message or attributes.get("error.type") or "The span ended with an error."
    return as_text(message) or json_text(message)
