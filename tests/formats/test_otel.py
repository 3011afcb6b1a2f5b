import base64
import json

import pytest

from surefoot.records import Usage
from tests.formats import logs
from tests.formats.logs import CONVENTIONS, CONVERSATION, COUNTS, TOOL, imported, load, otlp, said, span

CALL = CONVENTIONS["parts"]


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("envelope", [otlp, lambda one: [one], lambda one: {"spans": [one]}])
def test_every_convention_gives_the_same_step(store, convention, envelope):
    [trajectory] = imported(store, "trace.json", envelope(span("a", None, 0, 2, CONVENTIONS[convention])))
    [step] = trajectory.steps
    assert said(step) == CONVERSATION
    assert (step.request.model, step.request.tools, step.request.params) == ("small", [TOOL], {})
    assert (step.response.usage, step.seconds, step.started_at) == (Usage(30, 5), 2, 1_700_000_000)


def test_messages_may_be_events(store):
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": "Hi"}},
        {"name": "gen_ai.choice", "attributes": {"message": json.dumps({"content": "Hello"})}},
    ]
    [step] = imported(store, "trace.json", [span("a", None, 0, 1, COUNTS, events=events)])[0].steps
    assert [message["content"] for message in said(step)] == ["Hi", "Hello"]


def test_a_trace_is_gathered_from_all_its_lines_and_graded_by_its_attributes(store):
    [trajectory] = imported(store, "traces.jsonl", logs.traces())
    run = trajectory.run
    assert (run.id, run.task, run.passed, run.answer, run.seconds) == (
        "ab" * 16,
        "refund-7",
        True,
        "Refunded.",
        9,
    )
    assert len(trajectory.steps) == len(CONVENTIONS)


def test_a_trace_split_over_files_is_one_run(store):
    first, second = (span(name, "r", start, start + 1, CALL) for name, start in [("a", 1), ("b", 3)])
    load(store, "1.json", otlp(first))
    root = span("r", None, 0, 9, {}, status={"code": "ERROR", "message": "gave up"})
    [trajectory] = imported(store, "2.json", [second, first, root])
    assert (len(trajectory.steps), trajectory.run.error) == (2, "gave up")


def test_base64_ids_become_the_hex_that_backends_show(store):
    trace = base64.b64encode(bytes.fromhex("ab" * 16)).decode()
    assert (
        imported(store, "trace.json", otlp(span("a", None, 0, 1, CALL, trace=trace)))[0].run.id == "ab" * 16
    )


HTTP = span("http", "outer", 0, 9, {}, name="POST")
TOOL_RUN = span("tool", "outer", 2, 8, {"gen_ai.operation.name": "execute_tool"})


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        (
            [
                span("outer", None, 0, 9, COUNTS),
                span("middle", "outer", 0, 9, COUNTS),
                span("a", "middle", 1, 2, CALL),
            ],
            1,
        ),
        ([span("outer", None, 0, 9, CALL), HTTP, span("a", "http", 1, 2, COUNTS)], 1),
        (
            [span("a", None, 0, 2, CALL), span("b", None, 1, 2, CONVENTIONS["openinference"], name="OpenAI")],
            1,
        ),
        ([span("a", None, 0, 2, CALL), span("a", None, 0, 2, CALL)], 1),
        ([span("a", None, 0, 2, CALL), span("b", None, 0, 2, CALL)], 2),
        ([span("outer", None, 0, 9, CALL), TOOL_RUN, span("a", "tool", 3, 4, CALL)], 2),
        (
            [
                span("outer", None, 0, 9, COUNTS),
                span("a", "outer", 1, 2, CALL),
                span("b", "outer", 3, 4, CALL),
            ],
            2,
        ),
        (
            [
                span("a", None, 0, 1, CALL),
                span("b", None, 1, 2, {**COUNTS, "gen_ai.operation.name": "embeddings"}),
            ],
            1,
        ),
    ],
    ids=[
        "nested",
        "content outside",
        "side by side",
        "sent twice",
        "parallel",
        "sub-agent",
        "retry",
        "embedding",
    ],
)
def test_each_call_appears_once(store, spans, calls):
    steps = imported(store, "trace.json", spans)[0].steps
    assert [said(step) for step in steps] == [CONVERSATION] * calls


def test_traces_without_content_are_not_taken_for_one_task(store):
    result = load(store, "trace.json", [span("a", None, 0, 1, COUNTS, trace=trace) for trace in "12"])
    assert "content capture" in result.notes[0]
    assert [each.run.task for each in logs.stored(store)] == ["1", "2"]


def test_traces_with_no_model_call_are_refused(store):
    assert "no span of a model call" in load(store, "trace.json", otlp(HTTP)).error
