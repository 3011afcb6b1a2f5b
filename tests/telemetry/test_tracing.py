import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.scripted import Model, asker
from tests.server.clients import Process, body_for
from tests.server.conftest import provider, serve  # noqa: F401
from tests.upstream import Refuse, user


@pytest.fixture
def spans(monkeypatch):
    exporter, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", tracers)  # the public setter works once a process
    return exporter.get_finished_spans


@pytest.mark.slow
def test_a_step_and_its_probe_join_the_hosts_trace(spans, open_surefoot, upstream):
    sf = open_surefoot(tracing=True, probe={"rate": 1})
    with trace.get_tracer("host").start_as_current_span("ticket") as ticket, sf.run(task="t") as run:
        sf.completion(messages=[user("private words")], temperature=0.7, **upstream.litellm)
    sf.close()
    found = {span.name: span for span in spans()}
    step, probe = found["chat openai/scripted"], found["surefoot probe"]
    assert (step.parent, probe.parent, step.kind) == (ticket.context, step.context, trace.SpanKind.CLIENT)
    labels = {"surefoot.run.id": run.id, "surefoot.arm": "guided", "surefoot.task": "t"}
    conventions = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.temperature": 0.7,
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.response.finish_reasons": ("stop",),
    }
    assert (labels | conventions).items() <= step.attributes.items()
    assert (labels | {"surefoot.probe.agreement": 1}).items() <= probe.attributes.items()
    assert "private words" not in step.to_json() + probe.to_json()


def test_a_proxied_error_joins_the_clients_trace(spans, serve, provider):  # noqa: F811
    def refuse(seen):
        raise Refuse(503, "private words")

    provider.script = refuse
    proxy, parent = serve(tracing=True), f"00-{'ab' * 16}-{'cd' * 8}-01"
    proxy.post("/v1/messages", json=body_for("messages"), headers={"traceparent": parent})
    proxy.get("/healthz")
    [span] = spans()
    assert (span.context.trace_id, span.status.is_ok) == (int("ab" * 16, 16), False)
    assert (span.attributes["error.type"], span.attributes["gen_ai.provider.name"]) == ("503", "anthropic")
    assert "private words" not in span.to_json()


def test_there_are_no_spans_unless_asked(spans, sf):
    asker(sf, Model())(user("hi"))
    assert spans() == ()


def test_serve_refuses_to_trace_into_nothing(cli, upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_TRACING", "true")
    for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    result = cli("serve", "--port", "0", "--upstream", upstream.url)
    assert (result.code, "OTEL_EXPORTER_OTLP_ENDPOINT" in result.err) == (2, True)


def serve_one_traced_call(upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_TRACING", "true")
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    server = Process("--upstream", upstream.url)
    try:
        httpx.post(server.url + "/v1/chat/completions", json=body_for("chat"), timeout=60)
        server.process.terminate()
        server.process.wait(60)
    finally:
        server.end()


@pytest.mark.slow
def test_serve_exports_to_a_collector(upstream, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

    received = []

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.extend(s.name for each in request.resource_spans for s in each.scope_spans[0].spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    collector.start()
    try:
        serve_one_traced_call(upstream, monkeypatch)
    finally:
        collector.stop(0).wait()
    assert received == ["chat m"]


@pytest.mark.slow
def test_serve_exports_over_http_by_default(upstream, monkeypatch):
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from threading import Thread

    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received.extend((self.path, span.name) for span in sent.resource_spans[0].scope_spans[0].spans)
            self.send_response(200)
            self.end_headers()

    collector = HTTPServer(("127.0.0.1", 0), Collector)
    Thread(target=collector.serve_forever, daemon=True).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
    try:
        serve_one_traced_call(upstream, monkeypatch)
    finally:
        collector.shutdown()
        collector.server_close()
    assert received == [("/v1/traces", "chat m")]
