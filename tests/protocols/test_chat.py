import pytest

from surefoot.protocols import CHAT, Call, Turn
from surefoot.records import Injection, Usage
from tests.protocols.streams import assemble, call, chunk, fragment

USER = {"role": "user", "content": "Hi"}
CACHED = {"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}
TIP = {"type": "text", "text": "Tip"}


def request(*messages, **params):
    return CHAT.read_request({"model": "m", "messages": list(messages), **params})


def sent(messages, after=None):
    return CHAT.body(request(*messages), [Injection("Tip", after=after)])["messages"]


def system(content, role="system"):
    return {"role": role, "content": content}


def test_leading_system_messages_are_the_system():
    read = request(system("A"), system([CACHED], "developer"), USER, system("Late"))
    assert read.messages == [USER, system("Late")]
    assert CHAT.system_text(read) == "A\n\nRules"
    assert CHAT.chat_messages(read) == CHAT.body(read)["messages"]
    assert CHAT.turn(read.messages[1]) == Turn("system", "Late")
    assert request(USER).system is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([USER], [USER | {"content": "Tip\n\nHi"}]),
        ([USER | {"content": [CACHED, CACHED]}], [USER | {"content": [TIP, CACHED, CACHED]}]),
        ([system(""), USER], [system("Tip"), USER]),
        ([system("A"), system("B", "developer")], [system("A"), system("B\n\nTip", "developer")]),
        ([system([CACHED]), USER], [system([CACHED, TIP]), USER]),
        ([USER, system("Late")], [USER, system("Late\n\nTip")]),
    ],
)
def test_system_text_never_makes_a_second_system_message(before, after):
    assert sent(before) == after


def test_step_text_joins_its_message():
    asks = {"role": "assistant", "content": None, "tool_calls": [call("k1", "f", "{}")]}
    result = {"role": "tool", "tool_call_id": "k1", "content": [CACHED]}
    assert sent([system("A"), USER], after=0) == [system("A"), USER | {"content": "Hi\n\nTip"}]
    assert sent([USER, asks, result], after=2)[2] == result | {"content": [CACHED | {"text": "Rules\n\nTip"}]}
    assert sent([USER | {"content": [CACHED, CACHED]}], after=0)[0]["content"] == [CACHED, CACHED, TIP]


@pytest.mark.parametrize(
    ("written", "echoed"),
    [
        ('{"b": 1.0, "a": "\\u00e9"}', '{"a":"é","b":1}'),
        ('{"a": [1, {"z": 1, "y": 2}]}', {"a": [1, {"y": 2, "z": 1}]}),
        ("", "{}"),
        ('{"cut', '{"cut'),
    ],
)
def test_an_echo_is_the_same_turn_however_the_client_writes_it(written, echoed):
    reply = {"role": "assistant", "content": "Rules", "tool_calls": [call("k1", "f", written)]}
    echo = {
        "role": "assistant",
        "content": [CACHED],
        "refusal": None,
        "tool_calls": [call("k1", "f", echoed)],
    }
    assert CHAT.turn(echo) == CHAT.turn(reply | {"reasoning_content": "Hm"})


def test_long_numbers_stay_different():
    first, second = (
        CHAT.turn({"role": "assistant", "tool_calls": [call("k", "f", f'{{"id": {10**25 + n}}}')]})
        for n in (1, 2)
    )
    assert first != second


def test_images_are_told_apart_by_their_source_alone():
    def turn(image, **hints):
        return CHAT.turn({"role": "user", "content": [{"type": "image_url", "image_url": image, **hints}]})

    assert turn("a") == turn({"url": "a", "detail": "auto"}, cache_control={"type": "ephemeral"})
    assert turn("a") != turn("b")


def test_custom_and_older_function_calls_are_calls():
    custom = {"id": "k", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    assert CHAT.turn({"role": "assistant", "tool_calls": [custom]}).calls == (Call("k", "sql", "select 1"),)
    older = {"role": "assistant", "function_call": {"name": "f", "arguments": "{ }"}}
    assert CHAT.turn(older).calls == (Call("", "f", "{}"),)
    assert CHAT.turn({"role": "function", "content": "4"}) == Turn("tool", "4")


def test_a_reply_is_recorded_compactly():
    message = {"content": "", "refusal": "No", "annotations": [], "audio": None, "reasoning": "Hm"}
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4, "cost": 0.5}
    response = CHAT.read_response(
        {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
    )
    assert response.replies == [
        {"role": "assistant", "content": None, "refusal": "No", "reasoning_content": "Hm"}
    ]
    assert (response.usage, response.cost) == (Usage(9, 2, 4), 0.5)


def test_an_error_inside_a_choice_is_an_error():
    choice = {"message": {"content": "a"}, "finish_reason": "error", "error": {"message": "Lost"}}
    for response in (CHAT.read_response({"choices": [choice]}), assemble(CHAT, [{"choices": [choice]}])):
        assert (response.status, response.error) == ("error", "Lost")


TWO_CALLS = [call("k1", "f", '{"a":1}'), call("k2", "g", "{}")]


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param(
            [[(1, "{", "g", "k2")], [(0, '{"a"', "f", "k1")], [(1, "}")], [(0, ":1}")]], id="interleaved"
        ),
        pytest.param(
            [[(0, '{"a"', "f", "k1")], [(0, ":1}", "f", "k1")], [(1, "{}", "g", "k2")]], id="repeated"
        ),
        pytest.param([[(0, '{"a"', "f", "k1"), (0, ":1}"), (1, "{}", "g", "k2")]], id="one chunk"),
        pytest.param([[(0, '{"a":1}', "f", "k1")], [(0, "{", "g", "k2")], [(0, "}")]], id="one index"),
        pytest.param([[(None, '{"a"', "f", "k1")], [(None, ":1}"), (None, "{}", "g", "k2")]], id="no index"),
        pytest.param([[(0, '{"a"', "f", "k1")], [(0, ":1}", "", "x"), (1, "{}", "g", "k2")]], id="new ids"),
    ],
)
def test_tool_calls_are_assembled(chunks):
    events = [chunk(tool_calls=[fragment(*piece) for piece in pieces]) for pieces in chunks]
    assert assemble(CHAT, events).replies[0]["tool_calls"] == TWO_CALLS


def test_whole_calls_with_neither_index_nor_id_stay_apart():
    events = [chunk(tool_calls=[fragment(None, f'{{"n":{n}}}', "f", "")]) for n in (1, 2)]
    assert assemble(CHAT, events).replies[0]["tool_calls"] == [
        call("", "f", '{"n":1}'),
        call("", "f", '{"n":2}'),
    ]


@pytest.mark.parametrize("call_id", ["", None, "call_0"])
@pytest.mark.parametrize(
    "pieces",
    [
        [('{"n":1}', "f"), ('{"n":2}', "f")],
        [("{", "f"), ('"n":1}', None), ("{", "f"), ('"n":2}', None)],
        [('{"n"', "f"), (":1}", "f"), ('{"n"', "f"), (":2}", "f"), ("", "f")],
    ],
    ids=["whole", "in pieces", "named each time"],
)
def test_calls_of_one_tool_with_one_index_and_one_id_stay_apart(call_id, pieces):
    events = [chunk(tool_calls=[fragment(0, text, name, call_id)]) for text, name in pieces]
    calls = assemble(CHAT, events).replies[0]["tool_calls"]
    assert calls == [call(call_id or "", "f", f'{{"n":{n}}}') for n in (1, 2)]


def test_a_nested_object_does_not_open_a_call():
    events = [chunk(tool_calls=[fragment(0, text, "f", "")]) for text in ('{"a":[{}', ",", "{}", "]}")]
    assert assemble(CHAT, events).replies[0]["tool_calls"] == [call("", "f", '{"a":[{},{}]}')]


def test_a_name_may_come_in_pieces():
    events = [chunk(tool_calls=[fragment(0, "", "get_", "k")]), chunk(tool_calls=[fragment(0, "{}", "time")])]
    assert assemble(CHAT, events).replies[0]["tool_calls"] == [call("k", "get_time", "{}")]


def test_a_stream_is_complete_once_every_choice_is():
    events = [chunk(index=1, content="b"), chunk(content="a"), chunk("stop"), chunk("length", 1, content="c")]
    assert assemble(CHAT, events[:-1]).status == "incomplete"
    response = assemble(CHAT, events)
    assert (response.status, response.finish_reasons) == ("ok", ["stop", "length"])
    assert [reply["content"] for reply in response.replies] == ["a", "bc"]


def test_reasoning_keeps_its_blocks_and_signatures():
    blocks = [
        {"type": "thinking", "thinking": "H", "signature": ""},
        {"type": "thinking", "thinking": "m"},
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "redacted_thinking", "data": "y"},
        {"type": "thinking", "thinking": "So", "signature": "s2"},
    ]
    events = [chunk(thinking_blocks=[block], reasoning_content=block.get("thinking")) for block in blocks]
    (reply,) = assemble(CHAT, events).replies
    assert reply["reasoning_content"] == "HmSo"
    assert reply["thinking_blocks"] == [
        {"type": "thinking", "thinking": "Hm", "signature": "s1"},
        *blocks[3:],
    ]


@pytest.mark.slow
def test_litellm_dumps_lose_their_null_fields():
    import litellm

    calls = [call("srvtoolu_1", "web_search", "{}"), *TWO_CALLS]
    whole = litellm.ModelResponse(choices=[{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}])
    assert CHAT.read_response(whole.model_dump()).replies == [
        {"role": "assistant", "content": None, "tool_calls": TWO_CALLS, "provider_calls": calls[:1]}
    ]
    stream = litellm.completion(
        "gpt-4o", [USER], mock_response="Hello there", stream=True, stream_options={"include_usage": True}
    )
    response = assemble(CHAT, [piece.model_dump() for piece in stream])
    assert response.replies == [{"role": "assistant", "content": "Hello there"}]
    assert (response.status, response.finish_reasons) == ("ok", ["stop"])
    assert response.usage.output > 0


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ({"tools": [{"type": "function"}, {"type": "web_search_20250305"}]}, "web_search"),
        ({"tools": [{"googleSearch": {}}]}, "tool"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"extra_body": {"plugins": [{"id": "web"}]}}, "plugins"),
        ({"extra_body": {"tools": [{"type": "mcp"}]}}, "mcp"),
        ({"model": "gpt-4o-search-preview"}, "searches"),
        ({"model": "perplexity/sonar-pro"}, "searches"),
        ({"model": "openai/gpt-4o:online"}, "searches"),
        ({"model": "groq/compound"}, "searches"),
        ({"modalities": ["text", "audio"]}, "not text"),
        ({"max_tokens": 0}, "no tokens"),
    ],
)
def test_requests_with_side_effects_are_not_probed(params, word):
    assert word in CHAT.why_not_probe(request(USER, **params))


def test_client_tools_may_be_probed():
    tools = [{"type": "function"}, {"type": "custom"}, {"function": {"name": "f"}}]
    read = request(
        USER, model="nousresearch/hermes", tools=tools, web_search_options=None, modalities=["text"]
    )
    assert CHAT.why_not_probe(read) is None


def test_a_sample_is_not_stored_and_gains_no_field():
    plain = request(USER, stream=True, stream_options={}, n=3, top_p=0.5, extra_body={"seed": 1, "top_k": 4})
    assert CHAT.for_sampling(plain).params == {"top_p": 0.5, "extra_body": {"top_k": 4}}
    assert CHAT.for_sampling(request(USER, seed=1, store=True, metadata={"a": "b"})).params == {
        "store": False
    }
