import json

import anthropic
import openai
import pytest

from tests.server.clients import Talk, body_for, eventually
from tests.server.provider import EVENTS, PATHS, Raw
from tests.server.test_relay import HELLO, endless
from tests.upstream import user

pytestmark = pytest.mark.slow


@pytest.fixture
def listed(serve, provider, monkeypatch):
    monkeypatch.setenv("HELD_KEY", "server-key-456")
    entry = {"api_base": provider.url, "api_key_env": "HELD_KEY"}
    models = [
        entry | {"name": "m", "model": "openai/gpt-4o"},
        entry | {"name": "claude", "model": "anthropic/claude-sonnet-4-5", "api_base": provider.origin},
    ]
    return lambda **settings: serve(upstream=None, models=models, **settings)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("style", "model"),
    [
        *((style, "m") for style in ("chat", "responses", "chained", "messages")),
        *((style, "claude") for style in ("chat", "responses", "messages")),
    ],
)
def test_any_protocol_reaches_any_provider_guided(listed, provider, add_guideline, style, model, stream):
    add_guideline("Check the order.", "I want a refund")
    provider.strict = True
    proxy = listed()
    talk = Talk(style, proxy.url, stream=stream, model=model)
    assert [talk.say("I want a refund"), talk.say("Thanks")] == ["reply 1", "reply 2"]
    assert [prompt.count("Check the order.") for prompt in provider.prompts] == [1, 1]
    assert "reply 1" in provider.prompts[1]
    assert "server-key-456" in repr(provider.seen)
    assert "caller-key-123" not in repr(provider.seen)
    [trajectory] = proxy.runs()
    response = trajectory.steps[1].response
    assert (response.status, response.replies[0]["content"], response.usage.input) == ("ok", "reply 2", 10)
    assert response.cost > 0


@pytest.mark.parametrize("protocol", PATHS)
def test_a_client_cannot_steer_litellm(listed, provider, protocol):
    proxy = listed()
    for name in (
        *("api_base", "base_url", "api_key", "mock_response", "extra_body", "extra_headers", "headers"),
        *("custom_llm_provider", "fallbacks", "model_list", "num_retries", "ssl_verify", "cache", "no-log"),
        *("success_callback", "aws_region_name", "input_cost_per_token", "litellm_metadata", "models"),
    ):
        reply = proxy.post(PATHS[protocol], json=body_for(protocol, **{name: provider.url}))
        assert (reply.status_code, name in reply.json()["error"]["message"]) == (400, True)
    gateway = [{"type": "mcp", "server_url": "litellm_proxy/mcp"}]
    assert proxy.post(PATHS[protocol], json=body_for(protocol, tools=gateway)).status_code == 400
    for model, status in (("openai/gpt-4o", 404), ("gpt-4o", 404), ("", 400)):
        assert proxy.post(PATHS[protocol], json=body_for(protocol, model=model)).status_code == status
    assert (provider.seen, proxy.runs()) == ([], [])
    reply = proxy.post(PATHS[protocol], json=body_for(protocol, metadata={"mock_response": "forged"}))
    assert "reply 1" in reply.text


@pytest.mark.parametrize(("protocol", "field"), [("messages", "max_tokens"), ("responses", "input")])
def test_a_missing_field_is_the_clients_error(listed, provider, protocol, field):
    body = body_for(protocol, prompt={"id": "p"} if protocol == "responses" else None)
    del body[field]
    reply = listed().post(PATHS[protocol], json=body)
    assert (reply.status_code, field in reply.json()["error"]["message"], provider.seen) == (400, True, [])


def test_usage_is_in_a_stream_only_if_asked_for(listed):
    proxy = listed()
    assert "usage" not in proxy.post(PATHS["chat"], json=body_for("chat", stream=True)).text
    asked = body_for("chat", stream=True, stream_options={"include_usage": True})
    assert '"prompt_tokens":10' in proxy.post(PATHS["chat"], json=asked).text


@pytest.mark.parametrize("protocol", PATHS)
def test_a_providers_error_keeps_its_status_and_is_not_retried(listed, provider, protocol):
    error = json.dumps({"error": {"message": "Slow down, server-key-456"}}).encode()
    provider.script = lambda seen: Raw([error], 429, {"retry-after": "7"})
    proxy = listed()
    reply = proxy.post(PATHS[protocol], json=body_for(protocol))
    assert (reply.status_code, reply.json()["error"]["type"]) == (429, "rate_limit_error")
    assert ("Slow down" in reply.text, "server-key-456" in reply.text) == (True, False)
    assert (reply.headers["retry-after"], len(provider.seen)) == ("7", 1)
    assert proxy.steps()[0].response.status == "error"


def test_a_stream_that_breaks_ends_in_an_error_event(listed, provider):
    provider.script = lambda seen: Raw([HELLO, None], 200, EVENTS)
    proxy = listed()
    with pytest.raises(openai.APIError):
        Talk("chat", proxy.url, stream=True).say("hi")
    assert eventually(proxy.steps)[0].response.status == "error"


@pytest.mark.parametrize(
    ("protocol", "model", "first"),
    [
        ("chat", "m", HELLO),
        ("responses", "m", b'data: {"type":"response.output_text.delta","delta":"Hel"}\n\n'),
        ("messages", "claude", b'event: content_block_start\ndata: {"type":"content_block_start"}\n\n'),
    ],
)
def test_a_client_that_leaves_cancels_the_providers_call(listed, provider, protocol, model, first):
    provider.script = lambda seen: Raw(endless(first), 200, EVENTS)
    proxy = listed()
    with proxy.stream("POST", PATHS[protocol], json=body_for(protocol, model=model, stream=True)) as reply:
        next(reply.iter_raw())
    assert provider.hung_up.wait(5)
    assert eventually(proxy.steps)[0].response.status == "incomplete"


@pytest.mark.parametrize(("protocol", "model"), [("chat", "m"), ("responses", "m"), ("messages", "claude")])
def test_steps_are_probed_through_the_same_entry(listed, provider, protocol, model):
    provider.script = lambda seen: "yes"
    proxy = listed(probe={"rate": 1, "samples": 2})
    proxy.post(PATHS[protocol], json=body_for(protocol, model=model))
    assert eventually(lambda: proxy.steps()[0].probe, 30).agreement == 1
    assert {seen.path for seen in provider.seen} == {PATHS[protocol]}


def test_side_routes(listed, provider):
    proxy = listed(token="surefoot-token-789")
    client = openai.OpenAI(base_url=proxy.url + "/v1", api_key="surefoot-token-789", max_retries=0)
    claude = anthropic.Anthropic(base_url=proxy.url, api_key="surefoot-token-789")
    assert [m.id for m in client.models.list()] == [m.id for m in claude.models.list()] == ["m", "claude"]
    assert client.models.retrieve("m").id == "m"
    assert 100 <= claude.messages.count_tokens(model="m", messages=[user("word " * 100)]).input_tokens < 120

    first = client.responses.create(model="m", input="hi")
    stored = first.model_dump_json().replace(first.id, "resp_1").encode()
    provider.script = lambda seen: Raw([stored])
    assert client.responses.retrieve(first.id).output_text == "reply 1"
    assert provider.seen[-1].path == "/v1/responses/resp_1"
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve("resp_made_up")

    vectors = {"data": [{"object": "embedding", "index": 0, "embedding": [0.5]}], "model": "e"}
    provider.script = lambda seen: Raw([json.dumps(vectors).encode()])
    assert client.embeddings.create(model="m", input="hi").data[0].embedding == [0.5]
    with pytest.raises(openai.BadRequestError):
        client.embeddings.create(model="m", input="hi", extra_body={"api_base": provider.url})
    assert len(proxy.steps()) == 1
    assert "surefoot-token-789" not in repr(provider.seen)
