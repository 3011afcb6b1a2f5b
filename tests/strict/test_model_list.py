"""The proxy with a list of models, in front of providers that refuse what real ones do."""

import json

import anthropic
import pytest

from tests.server.clients import body_for, eventually
from tests.server.provider import PATHS
from tests.strict import Raw, Refuse
from tests.strict.test_anthropic import ASK, OPENING_TIP, WISH, said
from tests.strict.test_proxy import azure_client
from tests.upstream import user

pytestmark = pytest.mark.slow
CODEX = {"client_metadata": {"x-codex-installation-id": "1"}}


@pytest.fixture
def listed(serve, gpt, claude, monkeypatch):
    monkeypatch.setenv("GPT_KEY", gpt.key)
    monkeypatch.setenv("CLAUDE_KEY", claude.key)
    models = [
        {"name": "m", "model": "openai/gpt-4o", "api_base": gpt.url, "api_key_env": "GPT_KEY"},
        {"name": "claude", "model": f"anthropic/{ASK['model']}", "api_base": claude.origin},
    ]
    models[1]["api_key_env"] = "CLAUDE_KEY"
    return lambda **settings: serve(models=models, **settings)


def claude_at(proxy):
    return anthropic.Anthropic(base_url=proxy.url, api_key="none", max_retries=0)


def test_a_new_field_reaches_its_provider_in_a_call_and_in_its_probes(listed, gpt):
    gpt.script = lambda seen: "Yes"
    proxy = listed(probe={"rate": 1, "samples": 2})
    assert proxy.post(PATHS["responses"], json=body_for("responses", **CODEX)).is_success
    assert eventually(lambda: proxy.steps()[0].probe, 30).agreement == 1
    assert [seen.body["client_metadata"] for seen in gpt.seen] == [CODEX["client_metadata"]] * 3
    refused = proxy.post(PATHS["chat"], json=body_for("chat", brand_new=1))
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "unknown_parameter")


@pytest.mark.parametrize("protocol", PATHS)
def test_a_field_that_cannot_reach_the_provider_is_left_out_and_counted(listed, claude, protocol):
    proxy = listed()
    assert proxy.post(PATHS[protocol], json=body_for(protocol, model="claude", new=1, **CODEX)).is_success
    assert (proxy.pipeline.counters.snapshot()["left_out", "field"], claude.refused) == (1, [])


def test_a_thread_goes_to_claude_and_no_provider_that_would_lose_its_history(listed, claude, gpt):
    proxy = listed()
    thread = claude_at(proxy).beta.messages.thread(**ASK | {"model": "claude"})
    thread.send(user(WISH))
    thread.send(user("Thanks"))
    assert (claude.seen[1].body["thread"]["type"], len(proxy.runs()), claude.refused) == ("continue", 1, [])
    elsewhere = body_for("messages", thread=claude.seen[1].body["thread"])
    assert (proxy.post(PATHS["messages"], json=elsewhere).status_code, gpt.seen) == (404, [])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PATHS)
def test_an_error_in_the_clients_own_form_is_unchanged(listed, gpt, claude, protocol, stream):
    error = {"error": {"message": "Too long", "type": "invalid_request_error", "code": "context_length"}}
    mock, model, status = gpt, "m", 413
    if protocol == "messages":
        mock, model, status, error = claude, "claude", 529, claude.error_body(Refuse(529, "Overloaded"))
    headers = {"x-should-retry": "false", "openai-organization": "ours"}
    mock.script = lambda seen: Raw([json.dumps(error).encode()], status, headers)
    proxy = listed()
    reply = proxy.post(PATHS[protocol], json=body_for(protocol, model=model, stream=stream))
    assert (reply.status_code, reply.json(), len(mock.seen)) == (status, error, 1)
    assert [reply.headers.get(name) for name in headers] == ["false", None]
    assert proxy.steps()[0].response.error == f"HTTP {status}: {error['error']['message']}"
    assert proxy.pipeline.backoff.paused == (status == 529)


def test_an_error_in_another_form_keeps_its_status_and_words(listed, claude):
    def refuse(seen):
        raise Refuse(529, f"Overloaded for {claude.key}")

    claude.script = refuse
    reply = listed().post(PATHS["chat"], json=body_for("chat", model="claude"))
    assert (reply.status_code, reply.json()["error"]["message"]) == (529, "Overloaded for [redacted]")


def test_tokens_are_counted_by_the_provider_with_the_pinned_text(listed, claude, gpt, add_guideline):
    add_guideline(OPENING_TIP, WISH)
    proxy = listed()
    api, ask = claude_at(proxy).messages, ASK | {"model": "claude"}
    turns = [user(WISH), said(api.create(messages=[user(WISH)], **ask)), user("Thanks")]
    counted = api.count_tokens(model="claude", messages=turns).input_tokens
    assert (counted, OPENING_TIP in claude.prompts[0]) == (
        api.create(messages=turns, **ask).usage.input_tokens,
        True,
    )
    with pytest.raises(anthropic.BadRequestError, match="at least one message"):
        api.count_tokens(model="claude", messages=[])

    exact = proxy.post("/v1/responses/input_tokens", json={"model": "m", "input": "hi"})
    guessed = proxy.post("/v1/messages/count_tokens", json={"model": "m", "messages": [user("hi")]})
    assert exact.json()["input_tokens"] > 700 > guessed.json()["input_tokens"]
    assert ["x-surefoot-estimate" in each.headers for each in (exact, guessed)] == [False, True]


def test_an_azure_clients_deployment_names_the_model(listed, gpt):
    client = azure_client(listed().url, "none", azure_deployment="m")
    client.chat.completions.create(model="other", messages=[user("hi")])
    assert gpt.seen[0].body["model"] == "gpt-4o"
