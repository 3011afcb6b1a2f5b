"""OTLP over HTTP. The model calls among the spans become runs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import web

from surefoot.background import Cooldown
from surefoot.errors import InputError
from surefoot.formats.base import Options
from surefoot.formats.otel import NO_CONTENT
from surefoot.formats.receiving import Received, Receiver
from surefoot.formats.spans import raw_spans
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.runs import Labels
from surefoot.records import Json
from surefoot.server.reading import parse_object, read_content, read_labels
from surefoot.server.refusals import RefusedError, json_response

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_EXPIRE_EVERY_SECONDS = 300.0
_NO_CALLS = "No trace so far has a span of a model call, so none is a run. Instrument the model's client."


class Traces:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._limit = pipeline.settings.server.max_body_mb * 2**20
        self._turns = asyncio.Semaphore(2)  # reading spans holds the GIL, which proxied calls need
        self._expired = Cooldown()
        self._has_runs = False

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_post("/v1/traces", self._export)

    async def _export(self, request: web.Request) -> web.Response:
        if request.content_type not in (_PROTOBUF, _JSON):
            raise RefusedError(415, "malformed", f"Send traces with the content type {_PROTOBUF} or {_JSON}.")
        binary, labels = request.content_type == _PROTOBUF, read_labels(request)
        content = await read_content(request, self._limit)
        async with self._turns:
            received = await asyncio.to_thread(
                self._receive, _from_protobuf if binary else parse_object, content, labels
            )
        if not binary:
            partly = {"rejectedSpans": str(received.rejected), "errorMessage": received.problem}
            return json_response({"partialSuccess": partly} if received.rejected else {})
        fields = {"rejected_spans": received.rejected, "error_message": received.problem}
        answer = _messages().ExportTraceServiceResponse(partial_success=fields if received.rejected else None)
        return web.Response(body=answer.SerializeToString(), content_type=_PROTOBUF)

    def _receive(self, parse: Callable[[bytes], Json], content: bytes, labels: Labels) -> Received:
        pipeline, counters = self._pipeline, self._pipeline.counters
        agent = labels.agent or pipeline.settings.agent
        options = Options(arm=labels.arm, agent=agent, experiment=labels.experiment, tags=labels.tags)
        receiver = Receiver(pipeline.store, options, labels.task, pipeline.checker.checked)
        received = receiver.receive(raw_spans(parse(content)))
        counters.add("spans", "accepted", received.accepted)
        if received.rejected:  # not the reason, which may quote the span
            counters.warn("spans", "rejected", received.rejected, advice="The exporter was told why.")
        if received.without_messages:
            counters.warn("spans", "without_messages", received.without_messages, advice=NO_CONTENT)
        self._has_runs |= bool(received.with_calls)
        if received.without_calls and self._has_runs:  # a service traces much else besides its agent
            counters.add("spans", "roots_without_calls", received.without_calls)
        elif received.without_calls:
            counters.warn("spans", "roots_without_calls", received.without_calls, advice=_NO_CALLS)
        if not self._expired.seconds_left:
            self._expired.start(_EXPIRE_EVERY_SECONDS)
            with counters.guard("retention"):
                pipeline.store.spans.expire()
        pipeline.prune_if_due()
        return received


def _from_protobuf(content: bytes) -> Json:
    request = _messages().ExportTraceServiceRequest()
    from google.protobuf import json_format, message

    try:
        request.ParseFromString(content)
    except message.DecodeError:
        raise InputError("The request body is not an OTLP export of traces in protobuf.") from None
    body: Json = json_format.MessageToDict(request)
    return body


def _messages() -> Any:
    try:
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
    except ImportError:
        raise RefusedError(
            415, "malformed", "Protobuf needs Surefoot's `otel` extra. Or send JSON."
        ) from None
    return trace_service_pb2
