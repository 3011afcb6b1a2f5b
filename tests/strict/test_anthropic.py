"""Guided conversations with a Claude that signs its thinking."""

import json
import random

import anthropic
import pytest

from tests.guidelines.test_primer import ANSWERS, PROMPT, RUNS
from tests.server.clients import eventually
from tests.strict import Use
from tests.upstream import user

ASK = {"model": "claude-opus-5-5", "max_tokens": 99, "thinking": {"type": "adaptive"}}
TOOLS = [{"name": "find_order", "input_schema": {"type": "object"}}]
WISH, FOUND = "I want a refund", "The order was delivered damaged"
OPENING_TIP, STEP_TIP = "Check the order.", "Offer a replacement."
named_or_not = pytest.mark.parametrize("base", ["", "/r/one"], ids=["inferred", "named"])


@pytest.fixture
def guided(add_guideline, claude):
    add_guideline(OPENING_TIP, WISH)
    add_guideline(STEP_TIP, f"find_order returned: {FOUND}", "--placement", "step")
    claude.script = lambda seen: (
        Use("find_order", {}) if len(claude.prompts) == 1 else f"No. {len(claude.seen)}"
    )


def client_of(proxy, mock, base=""):
    return anthropic.Anthropic(base_url=proxy.url + base, api_key=mock.key, max_retries=0)


def said(reply):
    return {"role": "assistant", "content": [block.to_dict() for block in reply.content]}


def result(reply, content=FOUND):
    return user([{"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": content}])


def cached(text):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def tips(prompt):
    return prompt.count(OPENING_TIP), prompt.count(STEP_TIP)


def test_text_goes_inside_a_result_and_is_the_same_for_a_string_and_a_list(serve, claude, guided):
    claude.searches = True
    create = client_of(serve(upstream=claude.url), claude).messages.create
    first = create(system="Be brief.", messages=[user(cached(WISH))], **ASK)
    turns = [user(WISH), said(first)]
    second = create(system=cached("Be brief."), messages=[*turns, result(first)], **ASK)
    turns += [result(first, cached(FOUND)), said(second), user("Thanks")]
    create(system="Be brief.", messages=turns, **ASK)
    assert tips(claude.prompts[-1]) == (1, 1)
    assert STEP_TIP in claude.seen[1].body["messages"][-1]["content"][-1]["content"][-1]["text"]


@pytest.mark.slow
def test_a_message_is_the_same_as_a_string_and_a_list_through_litellm(sf, claude, add_guideline):
    add_guideline(STEP_TIP, WISH, "--placement", "step")
    ask = ASK | {"model": "anthropic/claude-opus-5-5", "api_base": claude.origin, "api_key": claude.key}
    first = sf.completion(messages=[user(cached(WISH))], **ask).choices[0].message
    sf.completion(messages=[user(WISH), first, user(cached("Thanks"))], **ask)
    assert ("signature" in claude.prompts[-1], tips(claude.prompts[-1])) == (True, (0, 1))


@pytest.mark.parametrize("kind", ["for code", "search results"])
def test_a_result_that_cannot_take_text_gets_none_and_is_counted(serve, claude, guided, add_guideline, kind):
    add_guideline("Be sure.", f"{WISH}\nfind_order returned:", "--placement", "step")
    claude.searches = True
    proxy = serve(upstream=claude.url)
    create = client_of(proxy, claude).messages.create
    first = create(messages=[user(WISH)], **ASK)
    asked, answer = said(first), result(first, [{"type": "search_result", "content": cached(FOUND)}])
    if kind == "for code":
        asked["content"][-1]["caller"] = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
        answer = result(first)
    create(messages=[user(WISH), asked, answer], **ASK)
    assert claude.seen[-1].body["messages"][-1] == answer
    assert proxy.pipeline.counters.snapshot()["injections_skipped", "result_takes_no_text"] == 1


@named_or_not
def test_a_token_count_carries_the_pinned_text_and_is_no_step(serve, claude, guided, base):
    proxy = serve(upstream=claude.url)
    api = client_of(proxy, claude, base).messages
    first = api.create(messages=[user(WISH)], **ASK)
    turns = [user(WISH), said(first), result(first)]
    api.count_tokens(model=ASK["model"], messages=turns)
    second = api.create(messages=turns, **ASK)
    assert api.count_tokens(model=ASK["model"], messages=turns).input_tokens == second.usage.input_tokens

    proxy.pipeline.flush()
    restarted = client_of(serve(upstream=claude.url), claude, base).messages
    turns += [said(second), user("Thanks")]
    counted = restarted.count_tokens(model=ASK["model"], messages=turns).input_tokens
    assert counted == api.create(messages=turns, **ASK).usage.input_tokens
    assert [len(run.steps) for run in proxy.runs()] == [3]


@named_or_not
@pytest.mark.parametrize("expires_after", [1, 2, 3])
def test_a_thread_is_one_run_and_keeps_its_text_when_sent_again(serve, claude, guided, base, expires_after):
    claude.script = lambda seen: (
        Use("find_order", {}) if len(claude.prompts) == 2 else f"No. {len(claude.seen)}"
    )
    proxy = serve(upstream=claude.url)
    thread = client_of(proxy, claude, base).beta.messages.thread(system="Be brief.", tools=TOOLS, **ASK)
    reply = None
    for number, turn in enumerate([WISH, "It is order 7", None, "Thanks", "Bye"], 1):
        reply = thread.send(user(turn) if turn else result(reply))
        if number == expires_after:
            claude.forget_threads()
    assert claude.refused == ["The thread was not found."]
    assert tips(claude.prompts[-1]) == (1, 1)
    [run] = proxy.runs()
    assert [step.response.status for step in run.steps].count("ok") == 5


def test_an_oauth_token_serves_as_the_upstream_key(serve, claude, cli, monkeypatch):
    proxy = serve(upstream=claude.url, upstream_key=claude.oauth_token)
    headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "other-2026-01-01"}
    assert proxy.post("/v1/messages", json=ASK | {"messages": [user("hi")]}, headers=headers).is_success
    proxy.pipeline.flush()
    monkeypatch.setenv("SUREFOOT_UPSTREAM", claude.url)
    monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", claude.oauth_token)
    assert cli("analyze").code == 0
    assert (len(claude.seen) > 1, claude.refused) == (True, [])
    assert {seen.headers["anthropic-beta"] for seen in claude.seen} == {"other-2026-01-01,oauth-2025-04-20"}


def test_a_redacted_step_is_probed_without_its_thinking(serve, claude, cli, monkeypatch):
    claude.script = lambda seen: "Yes"
    proxy = serve(upstream=claude.url, redact={"patterns": ["kim@"]})
    create = client_of(proxy, claude).messages.create
    opening = user("Mail kim@example.com")
    create(messages=[opening, said(create(messages=[opening], **ASK)), user("Now")], **ASK)
    proxy.pipeline.flush()
    monkeypatch.setenv("SUREFOOT_UPSTREAM", claude.url)
    monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", claude.key)
    assert cli("analyze").code == 0
    assert [(step.redacted, step.probe.agreement) for step in proxy.steps()] == [(True, 1)] * 2


def test_a_repair_and_a_probe_keep_the_thinking_valid(serve, claude):
    def answer(seen):
        [opening, *later] = seen.body["messages"]
        return "Done" if later else Use("no_such" if opening == user(WISH) else "find_order", {})

    claude.script = answer
    proxy = serve(upstream=claude.url, steady={"checks": True}, probe={"rate": 1, "samples": 2})
    api = client_of(proxy, claude).messages
    with api.stream(messages=[user(WISH)], tools=TOOLS, **ASK) as stream:
        first = stream.get_final_message()
    assert first.content[-1].name == "find_order"
    api.create(messages=[user(cached(WISH)), said(first), result(first)], tools=TOOLS, **ASK)
    assert eventually(lambda: proxy.steps()[1].probe).agreement == 1
    assert claude.refused == []


@pytest.mark.slow
def test_few_shot_examples_are_tried_on_steps_with_signed_thinking(serve, claude, cli, monkeypatch):
    def question(seen):
        return seen.body["messages"][-1]["content"]

    claude.script = lambda seen: ANSWERS[question(seen)]
    proxy = serve(upstream=claude.url)
    for number, steps in enumerate(RUNS):
        create, turns = client_of(proxy, claude, f"/r/{number}").messages.create, []
        for text, _ in steps:
            turns += [user(text)]
            turns += [said(create(system=PROMPT, messages=turns, **ASK))]
        proxy.post(f"/api/runs/{number}/outcome", json={"passed": True})

    coin = random.Random(0)
    claude.script = lambda seen: (
        ANSWERS[question(seen)]
        if b"Examples of correct" in seen.content or coin.random() < 0.6
        else "escalate"
    )
    settings = {"UPSTREAM": claude.url, "UPSTREAM_KEY": claude.key, "PROBE__CONCURRENCY": "1"}
    settings |= {"LEARN__FORMS": json.dumps(["evidence"]), "PROBE__DAILY_CALLS": "100000"}
    for name, value in settings.items():
        monkeypatch.setenv(f"SUREFOOT_{name}", value)
    assert cli("analyze").code == 0
    learned = cli("learn", "--json").json["learned"]
    assert ([each["form"] for each in learned], claude.refused) == (["primer"], [])
