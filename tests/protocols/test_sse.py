import json

import anthropic
import httpx2
import openai
import pytest

from surefoot.protocols import CHAT, MESSAGES, RESPONSES
from surefoot.records import Response, Usage
from tests.protocols.streams import CALL, EVENTS, TEXT, chunk, chunkings, encode, record

WHOLE = Response(
    replies=[{"role": "assistant", "content": TEXT, "tool_calls": [CALL]}],
    finish_reasons=["tool_calls"],
    usage=Usage(30, 9, 20),
    id="c1",
)

SPELLINGS = {
    "plain": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "comments": lambda data: data.replace(b"data: ", b": wait\nid: 7\nretry: 5\ndata: "),
    "no space": lambda data: data.replace(b"data: ", b"data:"),
    "several data lines": lambda data: data.replace(b',"', b',\ndata: "').replace(b"\n", b"\r\n"),
    "no last blank line": lambda data: data.rstrip(),
    "junk": lambda data: data.replace(b"\n\n", b"\n\ndata: \xff{\n\ndata: 3\n\ndata\n\n"),
}


def opening(protocol):
    """A stream up to the first three characters of its text."""
    count = {CHAT: 2, RESPONSES: 3, MESSAGES: 4}[protocol]
    return b"".join(protocol.encode_event(event) for event in EVENTS[protocol][:count])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_and_chunking_gives_one_record(protocol, spelling):
    for chunks in chunkings(SPELLINGS[spelling](encode(protocol, EVENTS[protocol]))):
        assert record(protocol, chunks) == WHOLE


def test_a_bom_does_not_hide_the_first_event():
    response = record(CHAT, [b"\xef", b"\xbb\xbf" + encode(CHAT, [chunk(content="a")])])
    assert response.replies[0]["content"] == "a"


def test_a_stream_cut_anywhere_before_its_end_is_incomplete(protocol):
    data = encode(protocol, EVENTS[protocol])
    ending = {CHAT: b'"finish_reason":"tool', RESPONSES: b'"output_tokens"', MESSAGES: b'"stop_reason"'}
    for size in range(0, data.index(ending[protocol]), 5):
        assert record(protocol, [data[:size]]).status == "incomplete"


@pytest.mark.parametrize("data", [b"Too busy", b'{"message": "Too busy"}', None])
def test_an_error_after_a_200_is_recorded_with_what_came_before(protocol, data):
    error = b"event: error\ndata: " + data + b"\n\n" if data else protocol.encode_error(529, "Too busy")
    response = record(protocol, [opening(protocol), error])
    assert (response.status, response.error) == ("error", "Too busy")
    assert response.replies[0]["content"] == TEXT[:3]


def test_an_event_with_no_type_takes_its_name():
    data = opening(MESSAGES) + b"event: message_stop\ndata: {}\n\n"
    assert record(MESSAGES, [data]).status == "ok"


def test_done_ends_a_chat_stream_that_gave_no_finish_reason():
    response = record(CHAT, [encode(CHAT, [chunk(content="a")]), encode(CHAT, [chunk(content="b")])])
    assert (response.status, response.replies[0]["content"]) == ("ok", "a")


def test_done_alone_is_no_reply(protocol):
    assert record(protocol, [b"data: [DONE]\n\n"]).status != "ok"


def test_a_server_may_ignore_stream_and_send_json():
    body = json.dumps({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}, indent=1)
    for chunks in chunkings(body.encode()):
        assert record(CHAT, chunks).replies == [{"role": "assistant", "content": "hi"}]
    assert record(CHAT, [b'{"error": "No such model"}']).error == "No such model"


def test_recording_stops_at_the_limit(protocol):
    data, limit = encode(protocol, EVENTS[protocol]), len(opening(protocol)) + 9
    for chunks in chunkings(data):
        response = record(protocol, chunks, limit=limit)
        assert (response.status, response.replies[0]["content"]) == ("incomplete", TEXT[:3])
        assert f"first {limit:,} bytes" in response.error
    assert record(protocol, [data], limit=len(data)) == WHOLE


def test_an_event_name_cannot_forge_an_event():
    assert MESSAGES.encode_event({"type": "x\n\ndata: {}"}).count(b"\n") == 2


def sdk_stream(protocol, data):
    reply = httpx2.Response(200, content=data, headers={"content-type": "text/event-stream"})
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: reply))
    if protocol is MESSAGES:
        client = anthropic.Anthropic(api_key="test", http_client=http)
        return client.messages.create(model="m", max_tokens=9, messages=[], stream=True)
    client = openai.OpenAI(api_key="test", http_client=http)
    if protocol is RESPONSES:
        return client.responses.create(model="m", input="hi", stream=True)
    return client.chat.completions.create(model="m", messages=[], stream=True)


def test_the_official_sdks_read_our_events(protocol):
    events = [event for event in EVENTS[protocol] if event.get("type") != "ping"]
    assert [event.to_dict() for event in sdk_stream(protocol, encode(protocol, events))] == events


def test_the_official_sdks_raise_on_our_errors(protocol):
    with pytest.raises((openai.APIError, anthropic.APIError), match="Too busy"):
        list(sdk_stream(protocol, opening(protocol) + protocol.encode_error(503, "Too busy")))
