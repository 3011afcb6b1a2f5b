"""OpenTelemetry spans in the GenAI conventions. They hold no message, reply or error text."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from surefoot.errors import InputError
from surefoot.privacy.redaction import Redactor
from surefoot.protocols import PROTOCOLS
from surefoot.records import Json, Probe, Run, Step

if TYPE_CHECKING:
    from opentelemetry.context import Context

# An error's text begins with its HTTP status or its exception's class.
_ERROR_TYPE = re.compile(r"HTTP (\d{3})|(\w{1,60}(?:Error|Exception|Timeout))\b")
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
_PARAMETERS = ("temperature", "top_p", "max_tokens", "seed")


class Tracing:
    """Spans go to the process's own tracer provider, and so wherever its other spans go."""

    def __init__(self, redactor: Redactor) -> None:
        with _needs_extra():
            from opentelemetry import context, trace
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
        self._redactor = redactor
        self._trace = trace
        self._tracer = trace.get_tracer("surefoot")
        self._propagator = TraceContextTextMapPropagator()
        self.current = context.get_current

    def from_headers(self, headers: Mapping[str, str]) -> Context:
        """The trace that a client names in `traceparent`."""
        return self._propagator.extract(headers)

    def step(self, run: Run, step: Step, parent: Context | None) -> Context:
        """Returns the parent for the span of the step's probe, which ends long after this one."""
        request, response, usage = step.request, step.response, step.response.usage
        attributes: Json = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _provider(step),
            "gen_ai.request.model": request.model,
            "gen_ai.conversation.id": run.id,
            "gen_ai.agent.name": step.agent or run.agent,
            "gen_ai.response.id": response.id,
            "gen_ai.response.finish_reasons": list(filter(None, response.finish_reasons)) or None,
            "gen_ai.usage.input_tokens": usage and usage.input,
            "gen_ai.usage.output_tokens": usage and usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage and usage.cached,
            "surefoot.step.status": response.status,
            "surefoot.guidelines": step.guidelines or None,
        }
        for name in _PARAMETERS:
            if isinstance(value := request.params.get(name), int | float):
                attributes[f"gen_ai.request.{name}"] = value
        if response.status == "error":
            kind = _ERROR_TYPE.match(response.error or "")
            attributes["error.type"] = (kind[1] or kind[2]) if kind else "_OTHER"
        name, client = f"chat {request.model}", self._trace.SpanKind.CLIENT
        span = self._tracer.start_span(
            name, parent, client, self._labelled(run, step, attributes), start_time=int(step.started_at * 1e9)
        )
        if response.status == "error":
            span.set_status(self._trace.StatusCode.ERROR)
        span.end()
        return self._trace.set_span_in_context(span)

    def probe(self, run: Run, step: Step, parent: Context, probe: Probe, started_at: float) -> None:
        attributes = {
            "surefoot.probe.agreement": probe.agreement,
            "surefoot.probe.shape": probe.shape,
            "surefoot.probe.samples": len(probe.samples),
        }
        labelled, start = self._labelled(run, step, attributes), int(started_at * 1e9)
        self._tracer.start_span("surefoot probe", parent, attributes=labelled, start_time=start).end()

    def _labelled(self, run: Run, step: Step, attributes: Json) -> Json:
        """The attributes that are known, after those that every span has."""
        labels = {
            "surefoot.run.id": run.id,
            "surefoot.step.id": step.id,
            "surefoot.arm": run.arm,
            "surefoot.task": self._redactor.label(run.task),
            "surefoot.experiment": run.experiment,
        }
        return {name: value for name, value in (labels | attributes).items() if value is not None}


def export_over_otlp() -> None:
    """For a process that is Surefoot's own: send spans where the standard OTEL_* variables say."""
    with _needs_extra():
        from opentelemetry import trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return  # `opentelemetry-instrument` has set one up
    if not _variable("ENDPOINT"):
        raise InputError("`tracing` is on, but spans have nowhere to go. Set OTEL_EXPORTER_OTLP_ENDPOINT.")
    transport = "grpc" if _variable("PROTOCOL") == "grpc" else "http"
    with _needs_extra():
        exporting = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "")
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "surefoot"}))
    provider.add_span_processor(BatchSpanProcessor(exporting.OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def _variable(name: str) -> str | None:
    return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}")


def _provider(step: Step) -> str:
    """As LiteLLM names it or, failing that, the maker of the protocol."""
    prefix, slash, _ = step.request.model.partition("/")
    name = step.route.options.get("custom_llm_provider") or (step.route.litellm and slash and prefix)
    if not name:
        return PROTOCOLS[step.request.protocol].vendor
    return _PROVIDERS.get(str(name), str(name))


@contextmanager
def _needs_extra() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError("`tracing` needs OpenTelemetry. Install Surefoot with its `otel` extra.") from None
