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


PICTURE = "data:image/png;base64,iVBORw0KGgo="
PART = "llm.input_messages.0.message.contents.0.message_content"


def asking(key, part):
    return {"gen_ai.input.messages": json.dumps([{"role": "user", key: [part]}])}


@pytest.mark.parametrize(
    "attributes",
    [
        asking(
            "parts", {"type": "blob", "modality": "image", "mime_type": "image/png", "content": PICTURE[22:]}
        ),
        asking("parts", {"type": "uri", "modality": "image", "uri": PICTURE}),
        asking("parts", {"type": "binary", "media_type": "image/png", "content": PICTURE[22:]}),
        asking("parts", {"inline_data": {"mime_type": "image/png", "data": PICTURE[22:]}}),
        asking("content", {"type": "image", "source": {"media_type": "image/png", "data": PICTURE[22:]}}),
        {
            "llm.input_messages.0.message.role": "user",
            f"{PART}.type": "image",
            f"{PART}.image.image.url": PICTURE,
        },
        {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": json.dumps([{"type": "image_url", "image_url": {"url": PICTURE}}]),
        },
    ],
    ids=["blob", "uri", "pydantic-ai", "gemini", "anthropic", "openinference", "numbered"],
)
def test_images_are_kept(store, attributes):
    [step] = imported(store, "trace.json", [span("a", None, 0, 1, COUNTS | attributes)])[0].steps
    assert step.request.messages[0]["content"] == [{"type": "image_url", "image_url": {"url": PICTURE}}]


def test_an_image_that_the_trace_only_names_gets_a_note(store):
    named = asking("parts", {"type": "file", "modality": "image", "file_id": "f1"})
    assert "only names" in load(store, "trace.json", [span("a", None, 0, 1, COUNTS | named)]).notes[-1]
    assert logs.stored(store)[0].steps[0].request.messages[0]["content"] == "[image]"


def test_messages_may_be_events(store):
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": "Hi"}},
        {"name": "gen_ai.choice", "attributes": {"message": json.dumps({"content": "Hello"})}},
    ]
    [step] = imported(store, "trace.json", [span("a", None, 0, 1, COUNTS, events=events)])[0].steps
    assert [message["content"] for message in said(step)] == ["Hi", "Hello"]


def test_events_may_hold_bedrocks_blocks_as_strands_writes_them(store):
    blocks = {
        "system": {"text": "Be brief."},
        "user": {"text": CONVERSATION[1]["content"]},
        "assistant": {"toolUse": {"toolUseId": "c1", "name": "refund", "input": {"order": 7}}},
        "tool": {"toolResult": {"toolUseId": "c1", "status": "success", "content": [{"text": "ok"}]}},
    }
    events = [
        {"name": f"gen_ai.{role}.message", "attributes": {"content": json.dumps([block])}}
        for role, block in blocks.items()
    ]
    events.append({"name": "gen_ai.choice", "attributes": {"message": json.dumps([{"text": "Refunded."}])}})
    [step] = imported(store, "trace.json", [span("a", None, 0, 1, COUNTS, events=events)])[0].steps
    assert said(step) == CONVERSATION


def test_a_tool_whose_schema_was_blanked_does_not_cost_the_trace(store):
    blanked = COUNTS | {"input.value": "Hi", "llm.tools.0.tool.json_schema": "{}"}
    assert imported(store, "trace.json", [span("a", None, 0, 1, blanked)])[0].steps[0].request.tools is None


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
