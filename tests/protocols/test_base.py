"""What holds for every protocol."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.errors import InputError
from surefoot.protocols import CHAT, MESSAGES, RESPONSES
from surefoot.records import Injection
from tests.protocols.streams import EVENTS, OUTPUT, assemble, encode, record

USER = {"role": "user", "content": "Hi"}
HISTORY = {CHAT: "messages", RESPONSES: "input", MESSAGES: "messages"}
SYSTEM = {CHAT: "system", RESPONSES: "instructions", MESSAGES: "system"}

WORDS = st.sampled_from(
    [
        *("type", "role", "content", "text", "error", "message", "choices", "delta", "index", "usage"),
        *("output", "status", "tool_calls", "function", "arguments", "input", "id", "name", "tools"),
        *("assistant", "user", "system", "tool_use", "tool_result", "image", "thinking", "function_call"),
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | WORDS
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=4)
WRONG = [None, True, -1, 10**400, float("nan"), "", "\ud800", [], [None], [[]], [{}], {}, {"type": []}]


def damaged(value):
    """Every copy of `value` in which one part, at any depth, is something else."""
    yield from WRONG
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: other} for other in damaged(item))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], other, *value[index + 1 :]] for other in damaged(item))


def check(response):
    assert len(response.replies) == len(response.finish_reasons)
    assert response.status != "ok" or (response.replies and response.error is None)
    assert response.status != "error" or response.error
    for reply in response.replies:
        assert isinstance(reply["content"], str | None)
        check_turn(CHAT.turn(reply))


def check_turn(turn):
    assert all(isinstance(text, str) for text in (turn.text, *turn.media, *sum(turn.calls, ())))


def check_request(protocol, body):
    before = copy.deepcopy(body)
    request = protocol.read_request(body)
    assert protocol.body(request) == body
    for message in request.messages:
        check_turn(protocol.turn(message))
    assert isinstance(protocol.system_text(request), str)
    assert isinstance(protocol.why_not_probe(request), str | None)
    assert isinstance(protocol.chat_messages(protocol.for_sampling(request)), list)
    places = [None, *range(len(request.messages))]
    injections = [Injection(f"<tip {after}>", after=after) for after in places]
    sent = json.dumps(protocol.body(request, injections))
    assert [sent.count(injection.text) for injection in injections] == [1] * len(places)
    assert json.dumps(protocol.body(request, injections)) == sent
    assert json.dumps(body) == json.dumps(before)


@pytest.mark.parametrize("tools", [None, [], [{"name": "f"}]])
@pytest.mark.parametrize("history", [[], [USER]])
def test_a_body_comes_back_as_it_was(protocol, tools, history):
    body = {"tools": tools, HISTORY[protocol]: history, SYSTEM[protocol]: None, "new": {"a": None}}
    for model in ({}, {"model": None}, {"model": ""}, {"model": "m"}):
        check_request(protocol, body | model)


def test_parts_are_shared_and_kept_out_of_the_parameters(protocol):
    request = protocol.read_request({"model": "m", HISTORY[protocol]: [USER], "tools": [USER], "top_p": 1})
    assert request.params == {"top_p": 1}
    assert protocol.body(request)[HISTORY[protocol]][-1] is USER


def test_blank_or_homeless_text_is_not_sent(protocol):
    body = {HISTORY[protocol]: [USER]}
    injections = [Injection(" "), Injection("Tip", after=1), Injection("Tip", after=-1)]
    assert protocol.body(protocol.read_request(body), injections) == body


def test_a_bad_body_names_its_fault(protocol):
    history = HISTORY[protocol]
    for body, fault in [
        ([], "JSON object"),
        ({history: 3}, f"'{history}' must be a list"),
        ({history: [USER, "Hi"]}, rf"'{history}\[1\]' must be an object"),
        ({history: [], "model": 4}, "'model'"),
        ({history: [], "tools": {}}, "'tools'"),
    ]:
        with pytest.raises(InputError, match=fault):
            protocol.read_request(body)


@pytest.mark.parametrize(
    ("body", "status", "error"),
    [
        ({"error": {"message": "Lost"}}, 200, "Lost"),
        ({"object": "error", "message": "Lost"}, 200, "Lost"),
        ([{"error": {"message": "Lost"}}], 429, "HTTP 429: Lost"),
        (b'{"detail": "Not Found"}', 404, "HTTP 404: Not Found"),
        (b"<h1>Bad\ngateway</h1>", 502, "HTTP 502: <h1>Bad gateway</h1>"),
        (b"", 500, "HTTP 500: no reason was given"),
        ({"error": "Wrong key sk-abcdefghijklmnop"}, 401, "HTTP 401: Wrong key [redacted]"),
        ({}, 200, "The response holds no reply."),
    ],
)
def test_errors_of_any_shape_are_read(protocol, body, status, error):
    response = protocol.read_response(body, status)
    assert (response.status, response.error, response.replies) == ("error", error, [])


def test_our_own_errors_are_read(protocol):
    assert protocol.read_response(protocol.error_body(413, "Too big"), 413).error == "HTTP 413: Too big"


def test_deep_nesting_is_survived(protocol):
    deep = []
    for _ in range(5000):
        deep = [deep]
    calls = [{"function": {"arguments": arguments}} for arguments in (deep, "[" * 5000)]
    check_turn(protocol.turn({"role": "assistant", "tool_calls": calls, "content": deep}))
    check(protocol.read_response({"error": {"code": deep}}))
    check(record(protocol, [b"data: " + b"[" * 5000]))


def test_no_damaged_event_raises(protocol):
    for events in damaged(EVENTS[protocol]):
        if isinstance(events, list):
            check(assemble(protocol, events))


def test_no_damaged_reply_or_message_raises(protocol):
    blocks = [
        {"type": "tool_result", "content": [{"type": "image", "source": {"data": "x"}}]},
        {"type": "tool_use", "id": "k", "name": "f", "input": {"a": 1}},
    ]
    message = assemble(CHAT, EVENTS[CHAT]).replies[0] | {"content": blocks}
    usage = {"prompt_tokens": 1, "input_tokens": 1, "cost": 1}
    whole = {"choices": [{"message": message}], "content": blocks, "output": OUTPUT, "usage": usage}
    for body in damaged(whole | {"status": "completed", "type": "message"}):
        check(protocol.read_response(body))
    for entry in (message, message | {"role": "user"}, *OUTPUT):
        for other in damaged(entry):
            check_turn(protocol.turn(other))


@given(params=OBJECTS, messages=st.lists(OBJECTS, min_size=1, max_size=3), system=VALUES)
def test_any_request_survives_the_round_trip(protocol, params, messages, system):
    check_request(
        protocol, params | {"tools": messages, HISTORY[protocol]: messages, SYSTEM[protocol]: system}
    )


@given(value=VALUES, status=st.sampled_from([200, 400]))
def test_no_value_makes_a_reader_raise(protocol, value, status):
    check_turn(protocol.turn(value))
    check(protocol.read_response(value, status))
    check(assemble(protocol, [value, *EVENTS[protocol][:3], value]))


@given(noise=st.binary(), at=st.integers(0, 1500), cut=st.integers(0, 1500))
def test_no_bytes_make_the_recorder_raise_or_depend_on_chunking(protocol, noise, at, cut):
    stream = encode(protocol, EVENTS[protocol])
    for data in (noise, stream[:at] + noise + stream[at:]):
        check(protocol.read_response(data))
        check(record(protocol, [data]))
        assert record(protocol, [data[:cut], data[cut:]]) == record(protocol, [data])
