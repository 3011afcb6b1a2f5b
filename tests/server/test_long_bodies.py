import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.errors import InputError
from surefoot.protocols import history
from surefoot.server.long_bodies import LONG_BYTES, LongBodies
from surefoot.server.reading import parse_object
from surefoot.store import contents
from tests.upstream import system, user

LONG = system("Be brief. " * (LONG_BYTES // 10))
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 2**70, "é😀", "\ud800", '"messages":[', "]}", "x" * 600]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "messages"]), inner),
    max_leaves=4,
)
MESSAGES = st.lists(VALUES.map(user), max_size=3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), MESSAGES, VALUES), max_size=6), st.sampled_from([None, 1]))
def test_a_changing_conversation_is_read_and_written_as_if_each_request_were_new(changes, indent):
    bodies, messages = LongBodies(), [LONG]
    for dropped, added, tools in changes:
        messages = messages[: max(len(messages) - dropped, 1)] + added
        sent = {"tools": tools, "messages": messages, "user": tools}
        content = json.dumps(sent, indent=indent, ensure_ascii=False).encode(errors="backslashreplace")
        body, parsed = bodies.parse(content, "messages")
        assert repr(body) == repr(sent)
        if parsed:
            body["messages"][dropped % len(messages)] = user("changed")
            assert repr(json.loads(parsed.dumps(body))) == repr(body)


@pytest.mark.parametrize(
    "end",
    [",]}", " {}]}", "]", "]}x", ',{"a":NaN}]}', ',{"a":1e999}]}', ',{"a":' + "[" * 199 + "]" * 199 + "}]}"],
)
def test_what_follows_known_messages_is_refused_in_the_same_words(end):
    bodies, start = LongBodies(), json.dumps({"messages": [LONG]})[:-2]
    bodies.parse(f"{start}]}}".encode(), "messages")
    with pytest.raises(InputError) as plain:
        parse_object((start + end).encode())
    with pytest.raises(InputError) as known:
        bodies.parse((start + end).encode(), "messages")
    assert str(known.value) == str(plain.value)


def test_a_later_list_of_the_same_name_stands():
    content = json.dumps({"messages": [LONG]})[:-1] + ', "messages": []}'
    assert LongBodies().parse(content.encode(), "messages") == ({"messages": []}, None)


@pytest.mark.parametrize("patterns", [[], ["kim@"]])
def test_a_long_runs_messages_are_each_read_and_hashed_once(
    serve, provider, add_guideline, monkeypatch, patterns
):
    def counted(module, name):
        calls, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: calls.append(1) or function(*given))
        return calls

    add_guideline("Check the order.", "I want a refund")
    read, hashed = counted(history, "_read_next"), counted(contents, "_link")
    proxy, turns = serve(redact={"patterns": patterns}), [user("I want a refund")]
    for number in range(20):
        reply = proxy.post("/v1/chat/completions", json={"model": "m", "messages": [LONG, *turns]})
        turns += [reply.json()["choices"][0]["message"], user(f"Mail kim@{number}")]
    [run] = proxy.runs()
    assert (len(read), len(hashed)) == (39, 39)
    first, *rest = provider.seen[-1].body["messages"]
    assert ("Check the order." in first["content"], rest) == (True, turns[:-2])
    stored = json.dumps(turns[:-2]).replace("kim@", "[redacted]" if patterns else "kim@")
    assert run.steps[-1].request.messages == json.loads(stored)
