"""LiteLLM's logs of single calls: its callbacks' standard payload, and its proxy's spend logs."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from surefoot.files import Record, Source, json_records
from surefoot.formats.base import BadRecordError, Format, Found, Options, first_of, moment, parsed, unpacked
from surefoot.formats.conversations import response_of
from surefoot.formats.otel import read_traces
from surefoot.formats.span_calls import GENERATING, step_of
from surefoot.formats.spans import NO_ROOT, Span
from surefoot.protocols import CHAT
from surefoot.protocols.history import History, fingerprint
from surefoot.protocols.values import as_object, as_objects, as_text, json_text, without_nulls
from surefoot.records import Json

_LEFT_OUT = "had neither a model call's type nor its reply, as with embeddings. Those were left out"
_WITHHELD = "redacted-by-litellm"


def fits(value: Any) -> bool:
    first = next(iter(as_objects(as_object(value).get("data", value))), _payload(value))
    return {"call_type", "startTime"} <= first.keys()


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    runs = _runs_by_trace(source)

    def spans_in(value: Any) -> Iterator[Span]:
        if span := _span(value):
            yield replace(span, trace=runs.get(span.trace, span.trace))
        else:
            source.tally("call", _LEFT_OUT)

    return read_traces(source, unpacked(records, "data"), options, spans_in)


def _runs_by_trace(source: Source) -> dict[str, str]:
    """Unless the caller names a session, each call has a trace of its own. It joins the call it continues."""
    calls = []
    for record in unpacked(json_records(source), "data"):
        with suppress(BadRecordError):  # which is reported when the record is read again
            span = None if record.problem else _span(record.value)
            if span and (step := step_of(span)).request.messages:
                history, replies = History(step.request), step.response.replies
                retries, echo = (history.key, b""), history.last_echo
                continues = [retries, (echo.asked, echo.key)] if echo else [retries]
                leaves = (history.key, fingerprint(CHAT.turn(replies[0]))) if replies else retries
                calls.append((span.start, span.trace, continues, leaves))
    runs: dict[str, str] = {}
    waiting: dict[tuple[bytes, bytes], deque[str]] = defaultdict(deque)
    for _, trace, continues, leaves in sorted(calls):
        queue = next((waiting[key] for key in continues if waiting.get(key)), deque[str]())
        run = runs.setdefault(trace, queue[0] if queue else trace)
        if run in queue:
            queue.remove(run)
        waiting[leaves].append(run)
    return runs


def _payload(value: Any) -> Json:
    return as_object(as_object(value).get("standard_logging_object")) or as_object(value)


def _span(value: Any) -> Span | None:
    log = _payload(value)
    if not (call_id := as_text(first_of(log, "id", "request_id"))):
        raise BadRecordError("the call has no 'id' or 'request_id'.")
    metadata = as_object(parsed(log.get("metadata")))
    request = as_object(parsed(log.get("proxy_server_request"))) | as_object(log.get("model_parameters"))
    request |= {"messages": messages} if (messages := parsed(log.get("messages"))) else {}
    response = parsed(log.get("response")) or None
    # Another type, such as a pass-through's or a later LiteLLM's, is judged by what it holds.
    kind = as_text(log.get("call_type"))
    if kind and kind not in GENERATING and not (request.get("messages") and response_of(response)):
        return None
    if _WITHHELD in json_text(request.get("messages")):
        request, response = {}, None
    usage = as_object(metadata.get("usage_object") or as_object(response).get("usage"))
    attributes = {
        **as_object(metadata.get("requester_metadata")),
        **as_object(metadata.get("spend_logs_metadata")),
        "openinference.span.kind": "LLM",
        "input.value": request,
        "output.value": response,
        "llm.model_name": log.get("model"),
        "llm.token_count.prompt": log.get("prompt_tokens"),
        "llm.token_count.completion": log.get("completion_tokens"),
        "llm.token_count.prompt_details.cache_read": as_object(usage.get("prompt_tokens_details")).get(
            "cached_tokens"
        ),
        "llm.cost.total": first_of(log, "response_cost", "spend"),
        "cache_hit": log.get("cache_hit") in (True, "True"),
    }
    error = as_text(log.get("error_str") or as_object(metadata.get("error_information")).get("error_message"))
    return Span(
        trace=as_text(log.get("session_id")) or as_text(log.get("trace_id")) or call_id,
        id=call_id,
        parent=NO_ROOT,
        name="",
        start=moment(log.get("startTime")),
        end=moment(log.get("endTime")),
        attributes=without_nulls(attributes),
        events=[],
        error=error or "The call failed." if log.get("status") == "failure" else None,
    )


FORMAT = Format(fits, read, ids="unique")
