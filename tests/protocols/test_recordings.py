"""Exchanges with real providers, from the public sample files."""

import json

import anthropic
import httpx2
import openai
import pytest

from surefoot.protocols import CHAT, PROTOCOLS
from tests.protocols.streams import chunkings, merged, record

# The status, and tokens in and out.
EXPECTED = {
    "anthropic-error-400": ("error", None),
    "anthropic-parallel": ("ok", (423, 202)),
    "anthropic-stream-after-thinking-tool": ("ok", (707, 89)),
    "anthropic-stream-parallel": ("ok", (542, 62)),
    "anthropic-stream-server-tool": ("ok", (1591, 175)),
    "anthropic-stream-thinking-tool": ("ok", (598, 92)),
    "deepseek-reasoning-parallel": ("ok", (875, 79)),
    "gemini-compat-empty-tool-id": ("ok", (35, 12)),
    "groq-stream-error-midstream": ("error", None),
    "groq-stream-reasoning-tool": ("ok", (304, 49)),
    "openai-chat-error-400": ("error", None),
    "openai-chat-parallel": ("ok", (71, 46)),
    "openai-chat-stream-after-tool": ("ok", (87, 26)),
    "openai-chat-stream-parallel": ("ok", (364, 40)),
    "openai-chat-stream-tool": ("ok", (54, 20)),
    "openai-responses-error-400": ("error", None),
    "openai-responses-parallel": ("ok", (0, 0)),
    "openai-responses-reasoning-roundtrip": ("ok", (192, 21)),
    "openai-responses-stream-reasoning-tool": ("ok", (53, 469)),
    "openai-responses-stream-tool": ("ok", (58, 23)),
    "openrouter-error-429": ("error", None),
    "openrouter-stream-error": ("error", (43, 10)),
    "openrouter-stream-repeated-tool-name": ("ok", (57, 17)),
}


def load(samples, name):
    exchange = json.loads((samples / "wire" / f"{name}.json").read_text(encoding="utf-8"))
    return PROTOCOLS[exchange["api"]], exchange


def read(protocol, exchange):
    data = exchange["body"].encode()
    if "event-stream" not in exchange["content_type"]:
        return protocol.read_response(data, exchange["status"])
    first, *others = (record(protocol, chunks) for chunks in chunkings(data))
    assert all(other == first for other in others)
    return first


def by_official_sdk(exchange):
    """The text and calls that the provider's own SDK makes of a successful exchange."""
    streamed = "event-stream" in exchange["content_type"]
    headers = {"content-type": exchange["content_type"]}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=exchange["body"], headers=headers))
    options = {"api_key": "test", "http_client": httpx2.Client(transport=transport)}
    if exchange["api"] == "messages":
        api, ask = anthropic.Anthropic(**options).messages, {"model": "m", "max_tokens": 9, "messages": []}
        if streamed:
            with api.stream(**ask) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = api.create(**ask).content
        text = "".join(block.text for block in blocks if block.type == "text")
        return text, [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
    client = openai.OpenAI(**options)
    if exchange["api"] == "responses":
        answer = client.responses.create(model="m", input="", stream=streamed)
        answer = list(answer)[-1].response if streamed else answer
        calls = [item for item in answer.output if item.type == "function_call"]
        return answer.output_text, [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
    if streamed:
        with client.chat.completions.stream(model="m", messages=[]) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = client.chat.completions.create(model="m", messages=[]).choices[0].message
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
    return message.content or "", calls


@pytest.mark.parametrize("name", EXPECTED)
def test_each_exchange_is_recorded(samples, name):
    protocol, exchange = load(samples, name)
    assert protocol.body(protocol.read_request(exchange["request"])) == exchange["request"]
    response = read(protocol, exchange)
    tokens = response.usage and (response.usage.input, response.usage.output)
    assert (response.status, tokens) == EXPECTED[name]
    if response.status == "error":
        assert response.error.removeprefix(f"HTTP {exchange['status']}: ")[:19] in exchange["body"]
        return
    turn = CHAT.turn(response.replies[0])
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in turn.calls]
    if name == "openrouter-stream-repeated-tool-name":  # the SDK joins the repeated names
        assert ([call[1:] for call in calls], response.finish_reasons) == ([("llm_version", {})], [None])
        assert response.cost == pytest.approx(7.159e-5)
    else:
        assert (turn.text, calls) == by_official_sdk(exchange)
        assert response.finish_reasons == ["tool_calls" if calls else "stop"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("openai-chat-stream-tool", "openai-chat-stream-after-tool"),
        ("anthropic-stream-thinking-tool", "anthropic-stream-after-thinking-tool"),
    ],
)
def test_the_next_request_echoes_the_recorded_reply(samples, first, second):
    protocol, exchange = load(samples, first)
    (reply,) = read(protocol, exchange).replies
    _, *echo, result = protocol.read_request(load(samples, second)[1]["request"]).messages
    assert merged(protocol, echo) == CHAT.turn(reply)
    assert protocol.turn(result).role == "tool"
    if "thinking" in first:
        assert reply["thinking_blocks"] == echo[0]["content"][:1]


def test_responses_output_sent_back_is_the_recorded_reply(samples):
    protocol, exchange = load(samples, "openai-responses-reasoning-roundtrip")
    (reply,) = read(protocol, exchange).replies
    assert merged(protocol, json.loads(exchange["body"])["output"]) == CHAT.turn(reply)
    roles = [protocol.turn(item).role for item in exchange["request"]["input"]]
    assert roles == ["user", "assistant", "assistant", "tool"]
