import pytest

from surefoot.protocols.history import task_of
from surefoot.records import Usage
from tests.formats import logs
from tests.formats.logs import ASK, CALL, CONVERSATION, DONE, RESULT, SYSTEM, TOOL, imported, load, said


def test_each_assistant_turn_is_a_step_that_sees_what_came_before(store):
    first, second = imported(store, "log.jsonl", logs.chat())
    assert [said(step) for step in first.steps] == [CONVERSATION[:3], CONVERSATION]
    assert [(step.request.model, step.request.tools) for step in first.steps] == [("small", [TOOL])] * 2
    assert (first.run.task, first.run.passed, first.run.model) == ("refund-7", True, "small")
    assert (first.run.arm, first.run.assignment) == ("control", "imported")
    assert (second.run.passed, second.run.cost, second.steps[0].request.model) == (False, 0.25, "")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.json", CONVERSATION),
        ("a-message-a-line.jsonl", CONVERSATION),
        ("a-list-a-line.jsonl", [CONVERSATION]),
        ("lists.json", [CONVERSATION]),
        ("object.json", {"Messages": CONVERSATION}),
        ("wrapped.json", {"runs": [{"conversation": CONVERSATION}]}),
        ("call.json", {"messages": CONVERSATION[:-1], "response": {"choices": [{"message": DONE}]}}),
    ],
)
def test_every_wrapping_gives_the_same_run(store, name, content):
    [trajectory] = imported(store, name, content)
    assert said(trajectory.steps[-1]) == CONVERSATION
    assert trajectory.run.task == task_of(trajectory.steps[0].request)
    assert trajectory.run.outcome is None


ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": ASK["content"], "cache_control": {}}]},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Refunded."}]},
]
RESPONSES = [
    ASK,
    {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order":7}'},
    {"type": "function_call_output", "call_id": "c1", "output": "ok"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Refunded."}]},
]
LANGCHAIN = [
    {"type": "human", "content": ASK["content"], "additional_kwargs": {}},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "refund", "args": {"order": 7}}]},
    {"type": "tool", "content": "ok", "tool_call_id": "c1", "status": "success"},
    {"type": "ai", "content": "Refunded."},
]
LITELLM = [ASK, {**CALL, "audio": None, "provider_specific_fields": {}}, {**RESULT, "name": "refund"}, DONE]


@pytest.mark.parametrize("messages", [ANTHROPIC, RESPONSES, LANGCHAIN, LITELLM])
def test_other_dialects_become_plain_chat(store, messages):
    [trajectory] = imported(store, "log.json", {"system": "Be brief.", "messages": messages})
    assert [said(step) for step in trajectory.steps] == [CONVERSATION[:3], CONVERSATION]


def test_calls_without_ids_are_paired_with_their_results(store):
    call = {"role": "assistant", "function_call": {"name": "refund", "arguments": "{}"}}
    result = {"role": "function", "name": "refund", "content": {"done": True}}
    [trajectory] = imported(store, "log.json", [ASK, call, result, result, DONE])
    _, call, result, orphan = trajectory.steps[-1].request.messages
    assert result == {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": '{"done":true}'}
    assert orphan["role"] == "user"


def test_greetings_and_worked_examples_are_not_steps(store):
    [trajectory] = imported(store, "log.json", [DONE, ASK, {**DONE, "weight": 0}, ASK, DONE])
    assert [len(step.request.messages) for step in trajectory.steps] == [4]


def test_usage_and_settings_are_kept_but_no_address_or_key(store):
    reply = {**DONE, "usage": {"input_tokens": 9, "output_tokens": 2}, "cost": 0.5}
    record = {"messages": [ASK, reply], "temperature": 0.2, "api_base": "http://127.0.0.1:9", "api_key": "k"}
    [step] = imported(store, "log.json", record)[0].steps
    assert (step.response.usage, step.response.cost) == (Usage(9, 2), 0.5)
    assert (step.request.params, step.route.options, step.route.imported) == ({"temperature": 0.2}, {}, True)


def test_a_crashed_run_keeps_its_error(store):
    [trajectory] = imported(
        store, "log.jsonl", [{"task_id": 3, "messages": [SYSTEM, ASK], "error": "timeout"}]
    )
    assert (trajectory.run.task, trajectory.run.error, trajectory.steps) == ("3", "timeout", [])


def test_an_outcome_under_another_name_is_offered_not_guessed(store):
    result = load(store, "log.jsonl", [{"messages": CONVERSATION, "is_correct": True}])
    assert "--passed-column is_correct" in result.notes[0]
    assert logs.stored(store)[0].run.outcome is None
    assert "no record has 'corect'" in load(store, "log.jsonl", columns={"passed": "corect"}).error


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": [ASK, {"role": "narrator", "content": "x"}]}, "message 2 needs the role"),
        ({"messages": "hello"}, "must be a list"),
        ({"task": "a"}, "no 'messages'"),
        ({"messages": [ASK] * 10_001}, "more than 10,000 messages"),
    ],
)
def test_a_bad_conversation_is_named(store, record, cause):
    error = load(store, "log.jsonl", [logs.chat()[0], record]).error
    assert error.startswith("log.jsonl, line 2: ")
    assert cause in error
