"""`surefoot doctor --live`, against providers that refuse what the real ones do."""

import json

import pytest

from surefoot.cli.diagnostics import Finding
from surefoot.config import load_settings
from surefoot.protocols import CHAT
from surefoot.providers import provider_for
from tests.server.provider import EVENTS
from tests.strict import Anthropic, Azure, Ollama, OpenAI, OpenRouter, Raw, Refuse, Use

pytestmark = pytest.mark.slow

FEATURES = ("recording", "streaming", "pinning", "probe", "repair", "cost")
FINE = Finding("ok", "")


def obedient(seen):
    if "only call ring_bell" in str(seen.body["messages"][-1]):
        return Use("ring_bell", {})
    return "Red. Tangerine" if "tangerine" in str(seen.body) else "OK"


@pytest.fixture
def live(cli, running, monkeypatch):
    """The server, and each feature's check. The installation's own checks are tested elsewhere."""
    monkeypatch.setattr("surefoot.cli.diagnostics.examine", lambda *_: iter([("upstream", FINE)]))

    def run(kind, model, script=obedient):
        server = running.enter_context(kind())
        server.script = script
        if kind is Anthropic:
            monkeypatch.setenv("ANTHROPIC_API_BASE", server.origin)
            monkeypatch.setenv("ANTHROPIC_API_KEY", server.key)
        else:
            monkeypatch.setenv("SUREFOOT_UPSTREAM", server.url)
            monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", server.key)
        result = cli("doctor", "--live", model, "--json")
        checks = {each["name"]: each for each in json.loads(result.out)["checks"] if each["name"] in FEATURES}
        assert result.code == any(each["status"] == "failed" for each in checks.values())
        assert server.key not in result.out + result.err
        return server, checks

    return run


def trouble(checks):
    return {name: each["status"] for name, each in checks.items() if each["status"] != "ok"}


@pytest.mark.parametrize(
    ("kind", "model", "priced"),
    [(Azure, "thinker", True), (Anthropic, "anthropic/claude-sonnet-4-5", True), (OpenRouter, "a/b", False)],
)
def test_every_feature_works(live, data, kind, model, priced):
    server, checks = live(kind, model)
    assert (tuple(checks), trouble(checks)) == (FEATURES, {}), checks
    assert len(server.refused) == (model == "thinker")  # which takes no `max_tokens`
    assert checks["cost"]["detail"].startswith("10 samples")
    assert ("$" in checks["cost"]["detail"], data.exists()) == (priced, False)


def test_a_model_that_ignores_what_it_is_told(live):
    checks = live(Ollama, "llama3.2", lambda seen: "OK")[1]
    assert trouble(checks) == {"pinning": "warning", "repair": "warning"}


def test_each_feature_fails_on_its_own(live):
    def script(seen):
        if seen.body.get("stream"):
            return Raw([b'data: {"choices": [{"delta": {"content": "1"}}]}\n\n'], 200, EVENTS)
        if seen.body.get("tools"):
            raise Refuse(400, "This model does not support tools.")
        return obedient(seen)

    checks = live(OpenAI, "gpt-4o", script)[1]
    assert trouble(checks) == {"streaming": "failed", "repair": "failed"}
    assert "does not support tools" in checks["repair"]["detail"]


def test_nothing_more_is_tried_once_the_first_call_fails(live):
    server, checks = live(Ollama, "misspelt")
    assert trouble(checks) == {"recording": "failed"} | dict.fromkeys(FEATURES[1:5], "skipped")
    assert ("not found" in checks["recording"]["detail"], len(server.seen)) == (True, 1)


def test_a_named_model_may_be_one_that_reasons(azure):
    provider = provider_for(load_settings(upstream=azure.url, upstream_key=azure.key))
    assert provider.send(CHAT.question("thinker", "Say OK.", 4000)).replies[0]["content"]
