"""The examples, run as they are against a provider that accepts only one system message."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from surefoot.protocols import CHAT
from tests.server.conftest import Served
from tests.server.provider import Provider, Use

EXAMPLES = Path(__file__).parents[2] / "examples"
ANSWER, RULE = "It is on its way: shipped.", "Quote the order's id."


@pytest.fixture
def provider(add_guideline, monkeypatch):
    add_guideline(RULE, "Where is my order?")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "caller-key-123")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    monkeypatch.delenv("MODEL", raising=False)
    server = Provider()
    server.strict = True
    yield server
    server.close()


def run_example(name, provider, ending):
    def script(seen):
        return ending if b"Order A17 has shipped." in seen.content else Use("order_status", {"order": "A17"})

    provider.script = script
    # In a thread, so that the event loop that a framework sets up is not left to other tests.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(runpy.run_path, str(EXAMPLES / f"{name}.py")).result()
    assert [prompt.count(RULE) for prompt in provider.prompts] == [1, 1]


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("openai", "chat"),
        ("anthropic", "messages"),
        ("openai_agents", "responses"),
        ("langgraph", "chat"),
        ("pydantic_ai", "responses"),
    ],
)
def test_an_unmodified_agent_runs_through_the_proxy(provider, monkeypatch, capfd, name, protocol):
    proxy = Served(upstream=provider.url)
    monkeypatch.setenv("OPENAI_BASE_URL", proxy.url + "/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", proxy.url)
    try:
        run_example(f"proxy_{name}", provider, ANSWER)
        [trajectory] = proxy.runs()
    finally:
        proxy.stop()
    assert capfd.readouterr().out == ANSWER + "\n"
    assert [(step.request.protocol, len(step.guidelines)) for step in trajectory.steps] == [(protocol, 1)] * 2
    called, answered = (CHAT.turn(step.response.replies[0]) for step in trajectory.steps)
    assert (called.calls[0][1:], answered.text) == (("order_status", '{"order":"A17"}'), ANSWER)


def test_smolagents_runs_through_instrument(provider, monkeypatch, capfd, recorded):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    run_example("smolagents_instrument", provider, Use("final_answer", {"answer": ANSWER}))
    assert capfd.readouterr().out == ANSWER + "\n"
    [trajectory] = recorded()
    assert (trajectory.run.task, trajectory.run.passed, len(trajectory.steps)) == ("order-A17", True, 2)
