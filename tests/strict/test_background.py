"""Probes, learning and steadying, from start to end, at each provider."""

import itertools
import json
from typing import NamedTuple

import pytest

from tests.strict import Anthropic, Azure, Ollama, OpenAI, OpenRouter, Use
from tests.upstream import user

pytestmark = pytest.mark.slow

LATE = "My parcel is late and I want my money back"
SCHEMA = {"type": "object", "properties": {}}
NAMES = RIGHT, WRONG = "get_refund_rule", "get_tracking"
CHAT = {
    "messages": [user(LATE)],
    "tools": [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES],
}
RESPONSES = {
    "input": LATE,
    "tools": [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES],
}
MESSAGES = {"messages": [user(LATE)], "tools": [{"name": name, "input_schema": SCHEMA} for name in NAMES]}


class Case(NamedTuple):
    kind: type
    path: str
    body: dict
    private: dict


CASES = {
    "reasoning": Case(OpenAI, "chat/completions", CHAT | {"model": "o3"}, {"store": False}),
    "responses": Case(OpenAI, "responses", RESPONSES | {"model": "gpt-5"}, {"store": False}),
    "azure": Case(Azure, "chat/completions", CHAT | {"model": "thinker"}, {"store": False}),
    "anthropic": Case(
        Anthropic,
        "messages",
        MESSAGES | {"model": "claude-sonnet-4-5", "max_tokens": 4000, "thinking": {"type": "adaptive"}},
        {"inference_geo": "us"},
    ),
    "openrouter": Case(OpenRouter, "chat/completions", CHAT | {"model": "a/b"}, {"provider": {"zdr": True}}),
    "ollama": Case(Ollama, "chat/completions", CHAT | {"model": "pirate"}, {}),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def server(case, running):
    server = running.enter_context(case.kind())
    yield server
    # A deployment's name does not say that it reasons, so the usual name for the limit is tried first.
    assert [each for each in server.refused if case.kind is not Azure or "'max_tokens'" not in each] == []
    assert all(case.private.items() <= seen.body.items() for seen in server.seen)


def ask(proxy, case, server, run):
    headers = {"authorization": f"Bearer {server.key}", "anthropic-version": "2023-06-01"}
    reply = proxy.post(f"/r/{run}/v1/{case.path}", json=case.body | case.private, headers=headers)
    return reply.raise_for_status().text


def test_a_guideline_is_written_and_tried_where_the_agent_called(
    case, server, serve, gpt, open_surefoot, monkeypatch
):
    proxy, wavering = serve(upstream=server.url), itertools.cycle(NAMES)

    def script(seen):
        if b"<conversation>" in seen.content:
            return "When a parcel is late, read the refund rule."
        return Use(RIGHT if b"<guidelines>" in seen.content else next(wavering), {})

    server.script = script
    for run in range(2):
        passed = f'"name": "{WRONG}"' not in ask(proxy, case, server, run)
        proxy.post(f"/api/runs/{run}/outcome", json={"passed": passed}).raise_for_status()
    proxy.stop()

    monkeypatch.setenv("OPENAI_BASE_URL", gpt.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", gpt.origin)
    settings = {
        "UPSTREAM_KEY": server.key,
        "PROBE__CONCURRENCY": "1",
        "LEARN__FORMS": json.dumps(["written"]),
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"SUREFOOT_{name}", value)
    sf = open_surefoot()
    assert sf.analyze()["found"] == {"split": 2}
    done = sf.learn()
    assert [each["form"] for each in done["learned"]] == ["written"], done["steps"]
    assert gpt.seen == []


def test_a_repair_and_a_vote(case, server, serve):
    server.script = lambda seen: Use(RIGHT if len(server.seen) > 1 else "get_refunds", {})
    proxy = serve(upstream=server.url, steady={"checks": True, "vote": "all"})
    assert "get_refunds" not in ask(proxy, case, server, "run")
    [step] = proxy.steps()
    assert (step.steadied.changed, step.probe.agreement, step.probe.discarded) == (True, 1, {})
