"""Surefoot's own calls make way when a provider limits the rate."""

import json
import time
from email.utils import formatdate

import openai
import pytest

from surefoot.probing import backoff
from surefoot.providers.rate_limits import retry_after
from tests.faults.trouble import attempt, counts
from tests.server.clients import body_for, eventually
from tests.server.provider import Raw


def refusal(**headers):
    content = json.dumps({"error": {"message": "slow down"}}).encode()
    return Raw([content], 429, {"content-type": "application/json", **headers})


def in_turn(*replies):
    remaining = list(replies)
    return lambda seen: remaining.pop(0) if remaining else "ok"


def pause_left(pipeline):
    return pipeline.backoff._until - time.monotonic()


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        *(({"retry-after": odd}, None) for odd in ("", "soon", "-1", "nan", "inf")),
        ({}, None),
    ],
)
def test_the_time_that_a_provider_names(headers, seconds):
    assert retry_after(headers.items()) == seconds


@pytest.mark.parametrize("refused", ["agent", "probe"])
def test_the_proxy_stops_probing_for_as_long_as_it_is_asked_to(serve, provider, refused):
    proxy = serve(probe={"rate": 1})
    provider.script = in_turn(*(["ok"] if refused == "probe" else []), refusal(**{"retry-after": "900"}))
    statuses = []
    for number in range(3):
        statuses.append(proxy.post("/v1/chat/completions", json=body_for("chat", str(number))).status_code)
        proxy.get("/healthz")
        proxy.pipeline.finish_background(30)
    assert statuses == [429 if refused == "agent" else 200, 200, 200]
    assert len(provider.seen) == 3 + (refused == "probe")
    assert len(proxy.steps()) == 3
    assert proxy.pipeline.counters.snapshot()["probes_skipped", "rate_limited"] == 2
    assert 600 < pause_left(proxy.pipeline) <= 900


@pytest.mark.parametrize("through", ["sdk", "litellm"])
@pytest.mark.slow
def test_a_wrapped_agents_own_refusal_pauses_probes(open_surefoot, provider, recorded, through):
    provider.script = in_turn(refusal(**{"retry-after": "900"}))
    sf = open_surefoot(probe={"rate": 1})
    create = sf.wrap(openai.OpenAI(base_url=provider.url, api_key="k", max_retries=0).chat.completions.create)
    arguments = body_for("chat")
    if through == "litellm":
        create = sf.completion
        arguments |= {"model": "openai/m", "api_base": provider.url, "api_key": "k", "max_retries": 0}
    with pytest.raises(openai.RateLimitError):
        create(**arguments)
    assert create(**arguments).choices[0].message.content == "ok"
    assert [step.probe for each in recorded(sf) for step in each.steps] == [None, None]
    assert (len(provider.seen), counts(sf)["probes_skipped", "rate_limited"]) == (2, 1)
    assert 600 < pause_left(sf._pipeline) <= 900


@pytest.fixture
def analyze(sf, provider, cli, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UPSTREAM", provider.url)
    monkeypatch.setenv("SUREFOOT_PROBE__CONCURRENCY", "1")
    for name in "ab":
        attempt(sf, name)
    sf.close()
    return lambda: cli("analyze", "--json")


@pytest.mark.slow
def test_a_command_waits_as_long_as_it_is_asked_to_and_goes_on(analyze, provider):
    times, script = [], in_turn(refusal(**{"retry-after-ms": "1300"}))
    provider.script = lambda seen: times.append(time.monotonic()) or script(seen)
    found = analyze().json
    assert (found["left"], found["discarded"].get("failed"), found["spent"]["calls"]) == (0, None, 10)
    assert times[1] - times[0] >= 1.3


@pytest.mark.parametrize(("headers", "calls"), [({"retry-after": "3000"}, 1), ({}, 8)])
def test_a_command_gives_up_on_a_limit_that_lasts(analyze, provider, monkeypatch, headers, calls):
    monkeypatch.setattr(backoff, "_FIRST_WAIT_SECONDS", 0.01)
    provider.script = lambda seen: refusal(**headers)
    assert (analyze().code, len(provider.seen)) == (2, calls)


def test_background_learning_makes_way_too(open_surefoot, provider, recorded):
    """The agent is refused after a probe has found a flip, and before learning begins."""
    provider.script = in_turn("Yes.", "Yes.", "No.", "Yes.", "No.", "Yes.", refusal())
    sf = open_surefoot(probe={"rate": 1}, learn={"auto": True})
    create = sf.wrap(openai.OpenAI(base_url=provider.url, api_key="k", max_retries=0).chat.completions.create)
    create(**body_for("chat"))
    eventually(lambda: ("probes", "split") in counts(sf), 60)
    with pytest.raises(openai.RateLimitError):
        create(**body_for("chat", "another"))
    assert len(recorded(sf)) == 2
    assert (len(provider.seen), counts(sf)["learning_skipped", "rate_limited"]) == (7, 1)
