"""The relay in front of Azure and Ollama."""

import json

import openai
import pytest

from tests.server.clients import eventually
from tests.strict import Use
from tests.upstream import system, user

WISH, TIP = "I want a refund", "Check the order."
VERSION = "2025-04-01-preview"


def azure_client(address, key, **more):
    return openai.AzureOpenAI(azure_endpoint=address, api_key=key, api_version=VERSION, max_retries=0, **more)


@pytest.mark.parametrize(("below", "run"), [("", ""), ("/openai", "/r/one"), ("/openai/v1", "")])
def test_an_azure_client_reaches_its_deployment_with_its_version(serve, azure, add_guideline, below, run):
    add_guideline(TIP, WISH)
    azure.script = lambda seen: "Yes"
    proxy = serve(upstream=azure.origin + below, probe={"rate": 1, "samples": 2})
    client = azure_client(proxy.url + run, azure.key, azure_deployment="prod")
    chunks = client.chat.completions.create(model="gpt-4o", messages=[user(WISH)], stream=True)
    assert "".join(each.delta.content or "" for chunk in chunks for each in chunk.choices) == "Yes"
    assert client.responses.create(model="prod", input=WISH).output_text == "Yes"
    eventually(lambda: [step.probe and step.probe.agreement for step in proxy.steps()] == [1, 1])
    paths = ("/openai/deployments/prod/chat/completions", "/openai/responses")
    assert {seen.path for seen in azure.seen} == {f"{path}?api-version={VERSION}" for path in paths}
    assert (TIP in azure.prompts[0], azure.refused) == (True, [])


def test_the_servers_key_opens_azure_now_and_in_a_later_replay(serve, azure, cli, monkeypatch):
    proxy = serve(upstream=azure.url, upstream_key=azure.key, token="surefoot-token-789")
    client = azure_client(proxy.url, "surefoot-token-789")
    client.chat.completions.create(model="prod", messages=[user(WISH)])
    proxy.pipeline.flush()
    monkeypatch.setenv("SUREFOOT_UPSTREAM", azure.url)
    monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", azure.key)
    assert cli("analyze").code == 0
    assert (len(azure.seen) > 1, len({seen.path for seen in azure.seen}), azure.refused) == (True, 1, [])


def test_an_azure_client_reaches_another_kind_of_server(serve, gpt):
    proxy = serve(upstream=gpt.url, upstream_key=gpt.key)
    path = f"/openai/deployments/gpt-4o/chat/completions?api-version={VERSION}"
    assert proxy.post(path, json={"messages": [user(WISH)]}).is_success
    assert proxy.steps()[0].request.model == "gpt-4o"
    assert proxy.post(path.replace("gpt-4o", "a%2Fb"), json={"messages": []}).status_code == 400


def test_ollama_keeps_its_system_text_and_its_parallel_calls_stay_apart(serve, ollama, add_guideline):
    add_guideline(TIP, WISH)
    cities = [{"city": "Oslo"}, {"city": "Lima"}]
    ollama.call_ids, ollama.script = False, lambda seen: [Use("weather", each) for each in cities]
    proxy = serve(upstream=ollama.url)
    proxy.post("/v1/chat/completions", json={"model": "pirate", "messages": [user(WISH)], "stream": True})
    calls = proxy.steps()[0].response.replies[0]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == cities
    first, second = json.loads(ollama.prompts[0])
    assert (first, TIP in second["content"]) == (system("You are a pirate."), True)
