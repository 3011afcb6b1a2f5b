import json
from itertools import product

import pytest

from surefoot.protocols import CHAT, RESPONSES, Call, Turn
from surefoot.records import Injection
from tests.protocols.streams import CALL, OUTPUT, RESPONSES_EVENTS, TEXT, assemble, call, merged

USER = {"role": "user", "content": "Hi"}
RULES = {"role": "developer", "content": "Rules"}
RESULT = {"type": "function_call_output", "call_id": "k1", "output": "4"}
SCREEN = {"type": "computer_call_output", "output": {"type": "computer_screenshot", "file_id": "f"}}
REASONING = {"type": "reasoning", "id": "rs_1", "encrypted_content": "x"}
TIP = Injection("Tip")


def request(*items, **params):
    return RESPONSES.read_request({"model": "m", "input": list(items), **params})


def test_a_string_is_one_user_item():
    assert RESPONSES.body(request(input="Hi")) == {"model": "m", "input": [USER]}


def test_system_text_follows_the_instructions():
    assert RESPONSES.body(request(USER, instructions="Rules"), [TIP])["instructions"] == "Rules\n\nTip"
    assert RESPONSES.body(request(USER), [TIP]) == {"model": "m", "instructions": "Tip", "input": [USER]}


@pytest.mark.parametrize("store", [True, False])
def test_system_text_joins_leading_items(store):
    read = request(RULES, USER, store=store, instructions="First")
    body = RESPONSES.body(read, [TIP])
    assert (body["instructions"], body["input"]) == ("First", [RULES | {"content": "Rules\n\nTip"}, USER])
    assert RESPONSES.system_text(read) == "First\n\nRules"


def test_the_model_sees_system_text_once_in_any_chain():
    styles = list(product([[USER], [RULES, USER]], [None, "", "Rules"]))
    for first, second, store in product(styles, styles, [True, False]):
        read = request(*first[0], instructions=first[1])
        opening = RESPONSES.body(read, [TIP])
        carried = [] if RESPONSES.keeps_system_text(read) else [TIP]
        chained = request(*second[0], instructions=second[1], store=store, previous_response_id="r1")
        assert json.dumps(opening).count("Tip") == 1
        assert json.dumps([opening["input"], RESPONSES.body(chained, carried)]).count("Tip") == 1


@pytest.mark.parametrize("params", [{}, {"store": False}, {"previous_response_id": "r1"}])
def test_a_sample_has_the_prompt_that_was_sent_and_is_not_stored(params):
    read = request(RULES, USER, **params)
    sample = RESPONSES.for_sampling(request(RULES, USER, stream=True, **params))
    assert RESPONSES.why_not_probe(read) is None
    assert RESPONSES.body(sample, [TIP]) == RESPONSES.body(read, [TIP]) | {"store": False}
    assert RESPONSES.for_sampling(sample) == sample


def test_step_text_joins_its_item():
    part = {"type": "input_text", "text": "Hi"}
    body = RESPONSES.body(
        request(USER | {"content": [part]}, RESULT), [Injection("A", after=0), Injection("B", after=1)]
    )
    assert body["input"] == [USER | {"content": [part | {"text": "Hi\n\nA"}]}, RESULT | {"output": "4\n\nB"}]


def test_text_for_an_item_that_cannot_hold_it_follows_the_results():
    reference = {"type": "item_reference", "id": "x"}
    injections = [Injection("A", after=0), Injection("B", after=2), Injection("C", after=3)]
    assert RESPONSES.body(request(SCREEN, RESULT, reference, USER), injections)["input"] == [
        SCREEN,
        RESULT,
        USER | {"content": "A"},
        reference,
        USER | {"content": "B"},
        USER | {"content": "Hi\n\nC"},
    ]


def test_results_are_tool_turns():
    shell = {"type": "shell_call_output", "output": [{"stdout": "a", "stderr": "b"}]}
    assert [RESPONSES.turn(item) for item in (RESULT, shell)] == [Turn("tool", "4"), Turn("tool", "a\nb")]
    assert (RESPONSES.turn(SCREEN).role, len(RESPONSES.turn(SCREEN).media)) == ("tool", 1)


def test_echoed_output_is_the_recorded_turn_and_holds_only_the_clients_calls():
    output = [
        REASONING,
        {"type": "web_search_call", "action": {"query": "q"}},
        {"type": "mcp_call", "name": "send", "arguments": "{}"},
        {"type": "shell_call", "action": {}, "environment": {"type": "container_reference"}},
        *OUTPUT,
        {"type": "custom_tool_call", "call_id": "k2", "name": "sql", "input": "select 1"},
        {"type": "computer_call", "call_id": "k3", "action": {"type": "click", "x": 0, "keys": None}},
        {"type": "function_call", "call_id": "k4", "namespace": "crm", "name": "find", "arguments": "{}"},
    ]
    (reply,) = RESPONSES.read_response({"status": "completed", "output": output}).replies
    assert reply["reasoning_items"] == [REASONING]
    assert merged(RESPONSES, output) == CHAT.turn(reply)
    assert CHAT.turn(reply).calls == (
        Call("k1", "weather", '{"city":"Zürich"}'),
        Call("k2", "sql", "select 1"),
        Call("k3", "computer", '{"type":"click","x":0}'),
        Call("k4", "crm.find", "{}"),
    )


def test_a_refusal_is_kept_apart_from_the_text():
    output = [OUTPUT[0] | {"content": [{"type": "refusal", "refusal": "No"}]}]
    (reply,) = RESPONSES.read_response({"output": output}).replies
    assert reply == {"role": "assistant", "content": None, "refusal": "No"}
    assert merged(RESPONSES, output) == CHAT.turn(reply)


@pytest.mark.parametrize(
    ("state", "fields", "status", "reason"),
    [
        ("completed", {}, "ok", "stop"),
        ("incomplete", {"incomplete_details": {"reason": "max_output_tokens"}}, "ok", "length"),
        ("incomplete", {"incomplete_details": {"reason": "content_filter"}}, "ok", "content_filter"),
        ("failed", {"error": {"message": "Lost"}}, "error", None),
        ("queued", {}, "incomplete", None),
    ],
)
def test_each_state_has_its_status(state, fields, status, reason):
    body = {"status": state, "output": OUTPUT[:1], **fields}
    response = RESPONSES.read_response(body)
    assert (response.status, response.finish_reasons) == (status, [reason])
    events = [*RESPONSES_EVENTS[:5], {"type": f"response.{state}", "response": body}]
    assert assemble(RESPONSES, events) == response


def test_deltas_stand_in_for_a_missing_output():
    whole = {"role": "assistant", "content": TEXT, "tool_calls": [CALL]}
    empty = {"type": "response.completed", "response": {"output": []}}
    assert assemble(RESPONSES, [*RESPONSES_EVENTS[:-1], empty]).replies == [whole]
    cut = assemble(RESPONSES, RESPONSES_EVENTS[:-2], done=True)
    assert (cut.status, cut.id) == ("incomplete", "c1")
    assert cut.replies[0]["tool_calls"] == [call("k1", "weather", '{"city": ')]


@pytest.mark.slow
def test_litellm_event_types_are_read():
    from litellm.types.llms.openai import ResponsesAPIStreamEvents

    events = [event | {"type": ResponsesAPIStreamEvents(event["type"])} for event in RESPONSES_EVENTS]
    assert assemble(RESPONSES, events).status == "ok"
    assert assemble(RESPONSES, events[:3], done=True).replies[0]["content"] == TEXT[:3]


def test_history_reads_in_chat_form():
    assert RESPONSES.chat_messages(request(RULES, USER, REASONING, *OUTPUT, RESULT, instructions="A")) == [
        {"role": "system", "content": "A\n\nRules"},
        USER,
        {"role": "assistant", "content": TEXT, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "k1", "content": "4"},
    ]


def test_chains_and_conversations_keep_their_history():
    reads = [request(USER, previous_response_id=name) for name in ("r1", None)] + [request(conversation="c")]
    assert [RESPONSES.previous_response(read) for read in reads] == ["r1", None, None]
    assert [RESPONSES.keeps_history(read) for read in reads] == [True, False, True]


@pytest.mark.parametrize(
    ("params", "word"),
    [
        *(
            ({"tools": [{"type": kind}]}, kind)
            for kind in ("mcp", "code_interpreter", "web_search", "file_search", "shell", "brand_new")
        ),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        ({"tools": [{"type": "namespace", "tools": [{"type": "function"}, {"type": "mcp"}]}]}, "mcp"),
        ({"conversation": {"id": "c"}}, "conversation"),
        ({"background": True}, "background"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"input": [{"type": "additional_tools", "tools": []}]}, "additional_tools"),
        ({"input": [{"type": "mcp_approval_response", "approve": True}]}, "approve"),
        ({"input": [{"type": "tool_search_output", "tools": [{"type": "mcp"}]}]}, "mcp"),
        ({"prompt_cache_options": {"prewarm": True}}, "no tokens"),
    ],
)
def test_requests_with_side_effects_are_not_probed(params, word):
    assert word in RESPONSES.why_not_probe(request(USER, **params))


def test_client_tools_may_be_probed():
    tools = [{"type": kind} for kind in ("function", "custom", "local_shell", "apply_patch", "computer")]
    tools += [{"type": "namespace", "tools": tools[:2]}, {"type": "shell", "environment": {"type": "local"}}]
    assert RESPONSES.why_not_probe(request(USER, tools=tools, background=False)) is None


def test_usage_is_read_after_litellm_has_renamed_it():
    usage = RESPONSES.read_response(
        {"output": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}
    ).usage
    assert (usage.input, usage.output) == (5, 2)
