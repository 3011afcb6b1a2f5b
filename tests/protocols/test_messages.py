import pytest

from surefoot.protocols import CHAT, MESSAGES, Turn
from surefoot.records import Injection
from tests.protocols.streams import MESSAGES_EVENTS, assemble, block_delta, block_start, call

USER = {"role": "user", "content": "Hi"}
MARKER = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "s1"}
USE = {"type": "tool_use", "id": "k1", "name": "f", "input": {"b": 1, "a": 2}}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}


def text(words):
    return {"type": "text", "text": words}


BILLING = text("x-anthropic-billing-header: cc_version=1; cch=0a1;")
RESULTS = [
    {"type": "tool_result", "tool_use_id": "k1", "content": "4"},
    {"type": "tool_result", "tool_use_id": "k2", "content": [text("5"), IMAGE]},
]


def request(*messages, **params):
    return MESSAGES.read_request({"model": "m", "max_tokens": 9, "messages": list(messages), **params})


@pytest.mark.parametrize(
    ("before", "after", "read"),
    [
        (None, "Tip", ""),
        ("Rules", [text("Rules"), text("Tip")], "Rules"),
        ([BILLING, text("Rules") | MARKER], [BILLING, text("Rules") | MARKER, text("Tip")], "Rules"),
        (BILLING["text"], [BILLING, text("Tip")], ""),
    ],
)
def test_system_text_comes_last_and_apart_from_the_billing_header(before, after, read):
    assert MESSAGES.body(request(USER, system=before), [Injection("Tip")])["system"] == after
    assert MESSAGES.system_text(request(USER, system=before)) == read


def test_step_text_goes_inside_the_last_result_that_can_hold_it():
    def sent(*blocks):
        read = request({"role": "user", "content": list(blocks)})
        return MESSAGES.body(read, [Injection("Tip", after=0)])["messages"][0]["content"]

    found = RESULTS[1] | {"content": [{"type": "tool_reference", "tool_name": "f"}]}
    assert sent(*RESULTS) == [RESULTS[0], RESULTS[1] | {"content": [text("5"), IMAGE, text("Tip")]}]
    assert sent(RESULTS[0], found) == [RESULTS[0] | {"content": [text("4"), text("Tip")]}, found]
    assert sent(*RESULTS, text("Go on")) == [*RESULTS, text("Go on"), text("Tip")]


def test_tool_results_are_a_tool_turn_whatever_their_cache_markers():
    turn = MESSAGES.turn({"role": "user", "content": [*RESULTS, text("Go on")]})
    assert (turn.role, turn.text, len(turn.media)) == ("tool", "4\n5\nGo on", 1)
    marked = [RESULTS[0] | MARKER, RESULTS[1] | {"content": [text("5"), IMAGE | MARKER]}, text("Go on")]
    assert MESSAGES.turn({"role": "user", "content": marked}) == turn
    assert MESSAGES.turn({"role": "user", "content": [text("Hi") | MARKER]}) == Turn("user", "Hi")


def test_a_reply_keeps_its_thinking_and_only_the_clients_calls():
    content = [THINKING, text("A"), SEARCH, text("B"), USE]
    (reply,) = MESSAGES.read_response({"content": content, "stop_reason": "tool_use"}).replies
    calls = [call("k1", "f", '{"b":1,"a":2}')]
    assert reply.pop("provider_calls") == [call("srvtoolu_1", "web_search", "{}")]
    assert reply == {"role": "assistant", "content": "AB", "tool_calls": calls, "thinking_blocks": [THINKING]}
    echo = [*content[1:-1], USE | MARKER | {"input": {"a": 2, "b": 1}}]
    assert MESSAGES.turn({"role": "assistant", "content": echo}) == CHAT.turn(reply)


@pytest.mark.parametrize(
    ("reason", "word"),
    [("end_turn", "stop"), ("max_tokens", "length"), ("refusal", "content_filter"), ("pause_turn",) * 2],
)
def test_stop_reasons_use_chats_words(reason, word):
    response = MESSAGES.read_response({"content": [], "stop_reason": reason})
    assert (response.status, response.finish_reasons) == ("ok", [word])


def test_a_stream_keeps_signatures_and_calls_with_no_input():
    events = [
        MESSAGES_EVENTS[0],
        block_start(0, type="thinking", thinking="", signature=""),
        block_delta(0, "thinking_delta", thinking="Hm"),
        block_delta(0, "signature_delta", signature="s1"),
        block_start(1, type="redacted_thinking", data="x"),
        block_start(2, **SEARCH),
        block_delta(2, "input_json_delta", partial_json='{"query": "q"}'),
        block_start(3, **USE | {"input": {}}),
        block_delta(3, "input_json_delta", partial_json=""),
    ]
    (reply,) = assemble(MESSAGES, events).replies
    assert reply["thinking_blocks"] == [THINKING, {"type": "redacted_thinking", "data": "x"}]
    assert reply["tool_calls"] == [call("k1", "f", "{}")]


def test_history_reads_in_chat_form():
    history = [USER, {"role": "assistant", "content": [THINKING, USE]}, {"role": "user", "content": RESULTS}]
    assert MESSAGES.chat_messages(request(*history, system=[BILLING, text("Rules")])) == [
        {"role": "system", "content": "Rules"},
        USER,
        {"role": "assistant", "content": None, "tool_calls": [call("k1", "f", '{"b":1,"a":2}')]},
        {"role": "tool", "tool_call_id": "k1", "content": "4"},
        {"role": "tool", "tool_call_id": "k2", "content": "5\n[image]"},
    ]


@pytest.mark.parametrize(
    "kind", ["web_search_20250305", "code_execution_20250825", "advisor_20260301", "mcp_toolset", "bash_v2"]
)
def test_provider_and_unknown_tools_are_not_probed(kind):
    assert kind in MESSAGES.why_not_probe(request(USER, tools=[{"name": "f"}, {"type": kind}]))


@pytest.mark.parametrize(
    "params", [{"mcp_servers": [{}]}, {"container": "c"}, {"thread": {}}, {"max_tokens": 0}]
)
def test_provider_state_and_warm_ups_are_not_probed(params):
    assert MESSAGES.why_not_probe(request(USER, **params))


def test_client_tools_are_sampled_with_no_new_field():
    tools = [{"name": "f"}, {"type": "custom"}, {"type": "bash_20250124"}, {"type": "text_editor_20250728"}]
    read = request(USER, tools=tools, mcp_servers=[], stream=True)
    assert MESSAGES.why_not_probe(read) is None
    assert MESSAGES.for_sampling(read).params == {"max_tokens": 9, "mcp_servers": []}
