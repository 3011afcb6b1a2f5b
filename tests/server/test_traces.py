"""OTLP over HTTP."""

import gzip
import json
import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from surefoot import jsonio
from surefoot.errors import StoreError
from surefoot.formats import receiving
from surefoot.formats.export import run_as_json
from surefoot.store import spans as held
from tests.formats.logs import CONVENTIONS, CONVERSATION, COUNTS, load, otlp, said, span
from tests.formats.test_any_input import ODD_VALUES, changed, places
from tests.server.provider import Use

EXAMPLES = Path(__file__).parents[2] / "examples"
CALL, TRACE = CONVENTIONS["parts"], "ab" * 16
PROTOBUF, JSON = {"content-type": "application/x-protobuf"}, {"content-type": "application/json"}
fuzz = settings(suppress_health_check=list(HealthCheck), max_examples=12)


def send(server, *spans, **headers):
    response = server.post("/v1/traces", json=otlp(*spans), headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def on_disk(data):
    return b"".join(path.read_bytes() for path in data.rglob("*") if path.is_file())


def run_example(name):
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from pydantic_ai import Agent

    try:
        with ThreadPoolExecutor(1) as thread:  # which takes the framework's event loop with it
            thread.submit(runpy.run_path, str(EXAMPLES / name)).result()
    finally:
        Agent.instrument_all(False)
        if OpenAIInstrumentor().is_instrumented_by_opentelemetry:
            OpenAIInstrumentor().uninstrument()


@pytest.mark.slow
@pytest.mark.parametrize("example", ["otlp_openai.py", "otlp_pydantic_ai.py"])
def test_an_instrumented_agent_needs_only_the_endpoint(proxy, provider, monkeypatch, example):
    invents = Use("order_status", {"order_id": "A-48213"})
    provider.script = lambda seen: "It has shipped." if b"A-48213 has shipped" in seen.content else invents
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", proxy.url)
    run_example(example)
    run_example(example)
    first, second = proxy.runs()
    assert first.run.task == second.run.task
    called, answered = first.steps
    assert [(each.check, each.tool) for each in called.findings] == [("invented", "order_status")]
    assert [each["content"] for each in said(answered)[-2:]] == [
        "Order A-48213 has shipped.",
        "It has shipped.",
    ]
    assert [tool["function"]["name"] for tool in called.request.tools] == ["order_status"]
    assert (answered.findings, answered.response.usage.input, first.run.model) == ((), 10, "gpt-4o")
    [finding] = proxy.get("/api/report").json()["findings"]
    assert (finding["check"], finding["runs"]) == ("invented", 2)


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporter_sends_the_token_and_labels_as_headers(serve, monkeypatch, data, compression):
    server = serve(token="a-long-token")
    headers = "x-surefoot-token=a-long-token,x-surefoot-agent=shop,x-surefoot-arm=new,x-surefoot-tags=eu"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", headers)
    tracing = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(server.url + "/v1/traces", compression=compression)
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = tracing.get_tracer("test")
    with tracer.start_as_current_span("agent", attributes={"task": "refund-7", "passed": True}) as root:
        tracer.start_span("chat", attributes=CALL | {"http.request.header.authorization": "sk-secret"}).end()
    tracing.shutdown()
    [trajectory] = server.runs()
    run, trace_id = trajectory.run, f"{root.get_span_context().trace_id:032x}"
    assert (run.id, run.task, run.passed) == (trace_id, "refund-7", True)
    assert (run.agent, run.arm, run.tags) == ("shop", "new", ("eu",))
    assert [(said(step), step.route.imported) for step in trajectory.steps] == [(CONVERSATION, True)]
    assert server.post("/v1/traces", json={}).status_code == 401
    assert b"sk-secret" not in on_disk(data)


def test_runs_belong_to_the_servers_agent(serve):
    send(server := serve(agent="shop"), span("a", None, 0, 1, CALL))
    assert [each.run.agent for each in server.runs()] == ["shop"]


def test_traces_with_no_model_call_are_warned_of_until_one_has_it(proxy, caplog, monkeypatch):
    monkeypatch.setattr("surefoot.telemetry.monitoring._REPEAT_WARNING_SECONDS", 0)
    send(proxy, span("child", "r", 1, 2, {}, trace="aa" * 16))
    assert "model call" not in caplog.text  # it may yet come
    send(proxy, span("r", None, 0, 3, {}, trace="aa" * 16))
    send(proxy, span("r", None, 0, 1, CALL, trace="bb" * 16))
    send(proxy, span("r", None, 0, 1, {}, trace="cc" * 16))
    assert caplog.text.count("span of a model call") == 1
    assert 'surefoot_spans_total{result="roots_without_calls"} 2' in proxy.get("/metrics").text


@pytest.mark.parametrize("kind", ["aresponses", "anthropic_messages"])
def test_litellms_names_for_a_model_call(proxy, kind):
    send(proxy, span("a", None, 0, 1, CALL | {"gen_ai.operation.name": kind}))
    assert [said(step) for step in proxy.steps()] == [CONVERSATION]


def test_prune_deletes_the_idle_spans_of_a_trace_that_became_no_run(proxy, cli, data, monkeypatch):
    send(proxy, span("r", None, 0, 1, {"output.value": "Ann's balance is 12."}))
    proxy.stop()
    assert b"Ann's balance" in on_disk(data)
    monkeypatch.setattr(held, "HOLD_SECONDS", 0)
    assert cli("prune", "--older-than", "30d").code == 0
    assert b"Ann's balance" not in on_disk(data)


def test_json_may_be_gzipped(proxy):
    content = gzip.compress(json.dumps(otlp(span("a", None, 0, 1, CALL))).encode())
    response = proxy.post("/v1/traces", content=content, headers=JSON | {"content-encoding": "gzip"})
    assert (response.json(), [said(step) for step in proxy.steps()]) == ({}, [CONVERSATION])


def whole_trace(trace):
    spans = [
        ("r", None, 0, 20, {"task": "refund-7", "passed": "yes", "output.value": "Refunded."}),
        ("wrapper", "r", 1, 4, CALL),
        ("http", "wrapper", 1, 4, {}),
        ("inner", "http", 2, 3, COUNTS),
        ("twin1", "r", 5, 7, CALL),
        ("twin2", "r", 6, 7, CONVENTIONS["openinference"]),
        ("tool", "r", 8, 12, {"gen_ai.operation.name": "execute_tool"}),
        ("sub", "tool", 9, 10, CONVENTIONS["numbered"]),
    ]
    return [span(*each, name=each[0], trace=trace) for each in spans]


def test_spans_late_twice_and_in_any_order_make_the_run_that_their_file_does(proxy, store, cli):
    def exported(trace):
        return jsonio.dumps(run_as_json(store.trajectory(trace))).replace(trace.encode(), b"")

    load(store, "trace.json", otlp(*whole_trace(TRACE)))
    cli("report")  # which checks imported steps
    expected = exported(TRACE)
    assert len(json.loads(expected)["steps"]) == 3

    @fuzz
    @given(st.permutations([*range(8), 0, 1, 3]), st.integers(1, 4))
    def arriving(order, size):
        spans = whole_trace(trace := os.urandom(16).hex())
        for at in range(0, len(order), size):
            assert send(proxy, *(spans[n] for n in order[at : at + size])) == {}
        assert exported(trace) == expected

    arriving()


def test_batches_of_one_trace_may_come_at_once(proxy):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda each: send(proxy, each), whole_trace(TRACE) * 2))
    [trajectory] = proxy.runs()
    assert (trajectory.run.task, trajectory.run.passed, len(trajectory.steps)) == ("refund-7", True, 3)


def test_a_received_trace_is_not_imported_again(proxy, store):
    send(proxy, *whole_trace(TRACE))
    result = load(store, "trace.json", otlp(*whole_trace(TRACE)))
    assert (result.added, result.steps, result.present) == (0, 0, 1)


def test_a_reported_outcome_outlasts_later_spans(proxy):
    root, *rest = whole_trace(TRACE)
    send(proxy, *rest)
    assert proxy.post(f"/api/runs/{TRACE}/outcome", json={"passed": False}).status_code == 200
    send(proxy, root)
    [trajectory] = proxy.runs()
    assert (trajectory.run.task, trajectory.run.passed) == ("refund-7", False)


def test_spans_that_come_after_the_rest_are_forgotten_add_to_the_run(proxy, monkeypatch):
    send(proxy, *whole_trace(TRACE))
    monkeypatch.setattr(held, "HOLD_SECONDS", -1)
    proxy.pipeline.store.spans.expire()
    with proxy.pipeline.store.spans.of([TRACE]) as left:
        assert not left.outlines
    send(proxy, whole_trace(TRACE)[-1], span("late", "r", 15, 16, CALL))
    [trajectory] = proxy.runs()
    assert (trajectory.run.task, trajectory.run.seconds, len(trajectory.steps)) == ("refund-7", 20, 4)


@pytest.mark.sqlite
def test_a_pruned_trace_is_gone_and_does_not_come_back(proxy, cli, data):
    send(proxy, *whole_trace(TRACE))
    assert cli("prune", "--run", TRACE).code == 0
    send(proxy, *whole_trace(TRACE))
    assert (proxy.steps(), b"Refunded." in on_disk(data)) == ([], False)
    with proxy.pipeline.store.spans.of([TRACE]) as left:
        assert not left.outlines


def test_held_spans_are_redacted(serve, data):
    server = serve(redact={"patterns": ["café|Refunded"]})
    send(server, *whole_trace(TRACE))
    with server.pipeline.store.spans.of([TRACE]) as left:
        kept = repr([left.outlines, left.steps(TRACE, ["wrapper", "twin2"]), server.runs()])
    assert "[redacted]" in kept
    assert "café" not in kept
    assert "Refunded" not in kept


def test_a_bad_span_is_reported_and_the_rest_are_kept(proxy):
    bad = span("b", None, 0, 1, {"gen_ai.prompt.0.role": "pirate", **COUNTS}, trace="cd" * 16)
    partly = send(proxy, span("a", None, 0, 1, CALL), bad)["partialSuccess"]
    assert (partly["rejectedSpans"], "pirate" in partly["errorMessage"]) == ("1", True)
    assert len(proxy.steps()) == 1
    nameless = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "x"}]}]}])
    response = proxy.post("/v1/traces", content=nameless.SerializeToString(), headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 1


def test_a_trace_has_a_limit(proxy, monkeypatch):
    monkeypatch.setattr(receiving, "MAX_SPANS", 8)
    send(proxy, *whole_trace(TRACE))
    assert "at most 8" in send(proxy, span("more", "r", 15, 16, CALL))["partialSuccess"]["errorMessage"]


def test_bad_requests_are_refused(serve):
    server = serve(server={"max_body_mb": 1})
    for content, headers, status in [
        (b"{}", {"content-type": "text/plain"}, 415),
        (b"{", JSON, 400),
        (b"\xff\xff", PROTOBUF, 400),
        (b"[" * 5000, JSON, 400),
        (gzip.compress(bytes(2**21)), PROTOBUF | {"content-encoding": "gzip"}, 413),
    ]:
        assert server.post("/v1/traces", content=content, headers=headers).status_code == status
    assert server.post("/v1/traces", content=b"", headers=PROTOBUF).status_code == 200
    assert server.runs() == []


def test_an_outage_of_the_store_is_a_status_that_exporters_retry(proxy, monkeypatch):
    def fail(_):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(proxy.pipeline.store.spans, "of", fail)
    assert proxy.post("/v1/traces", json=otlp(span("a", None, 0, 1, CALL))).status_code == 503


def test_our_own_spans_are_not_recorded_a_second_time(proxy):
    send(proxy, span("a", None, 0, 1, {**COUNTS, "surefoot.step.id": "s1"}))
    assert proxy.runs() == []


@pytest.mark.slow
def test_any_value_in_any_place(proxy):
    @fuzz
    @given(st.data())
    def sending(data):
        document = otlp(*whole_trace(os.urandom(16).hex())[:2])
        path = data.draw(st.sampled_from(list(places(document))))
        content = jsonio.dumps(changed(document, path, data.draw(st.sampled_from(ODD_VALUES))))
        assert proxy.post("/v1/traces", content=content, headers=JSON).status_code in (200, 400)

    sending()
    assert proxy.steps()
