"""Repairs and votes through both entrances, against a provider on a real socket."""

import asyncio
import json
import threading
import time

import anthropic
import litellm
import openai
import pytest

from surefoot.errors import StoreError
from surefoot.store.pins import Pins
from tests.scripted import Model
from tests.server.conftest import provider, serve  # noqa: F401
from tests.server.provider import EVENTS, Raw, Use
from tests.steadying.desk import ASK, FOUND, GUESS, LOST, RULES, SEARCH, TOOLS, WON
from tests.upstream import Refuse, calls

LOOKED_UP = [RULES, ASK, SEARCH, FOUND]
DECLARED = [each["function"] for each in TOOLS]


def in_turn(*replies):
    """A script that gives each reply once, and raises those that are errors."""
    waiting = list(replies)

    def script(_):
        if isinstance(reply := waiting.pop(0), Exception):
            raise reply
        return reply

    return script


def use(reply):
    function = reply["tool_calls"][0]["function"]
    return Use(function["name"], json.loads(function["arguments"]))


def heeding(seen):
    return use(SEARCH if b"only call search_customers" in seen.content else GUESS)


@pytest.fixture
def ask(open_surefoot, recorded):
    """One wrapped call. Gives the agent's reply, the step as stored, and the model."""

    def run(replies, messages=(RULES, ASK), arm="guided", options=(), **steady):
        sf, model = open_surefoot(steady=steady), Model(in_turn(*replies))
        with sf.run(arm=arm):
            got = sf.wrap(model)(
                **{"model": "m", "messages": list(messages), "tools": TOOLS, **dict(options)}
            )
        return got["choices"][0]["message"], recorded(sf)[-1].steps[0], model

    return run


def tool_called(protocol, url, stream):
    """The tool that an official SDK reads from the reply, and the reply's id."""
    options = {"api_key": "caller-key-123", "max_retries": 0}
    if protocol == "messages":
        tools = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in DECLARED
        ]
        request = {"model": "m", "max_tokens": 9, "messages": [ASK], "tools": tools}
        with anthropic.Anthropic(base_url=url, **options) as client:
            if not stream:
                return (reply := client.messages.create(**request)).content[0].name, reply.id
            with client.messages.stream(**request) as events:
                return (reply := events.get_final_message()).content[0].name, reply.id
    with openai.OpenAI(base_url=url + "/v1", **options) as client:
        if protocol == "responses":
            tools = [{"type": "function", **each} for each in DECLARED]
            reply = client.responses.create(model="m", input=[ASK], tools=tools, stream=stream)
            reply = list(reply)[-1].response if stream else reply
            return reply.output[0].name, reply.id
        reply = client.chat.completions.create(model="m", messages=[ASK], tools=TOOLS, stream=stream)
        if not stream:
            return reply.choices[0].message.tool_calls[0].function.name, reply.id
        [chunk] = [chunk for chunk in reply if chunk.choices[0].delta.tool_calls]
        return chunk.choices[0].delta.tool_calls[0].function.name, chunk.id


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_the_proxy_repairs_in_every_protocol(serve, provider, protocol, stream):  # noqa: F811
    provider.script, proxy = heeding, serve(steady={"checks": True})
    name, reply_id = tool_called(protocol, proxy.url, stream)
    [step] = proxy.steps()
    assert (name, reply_id[-1], step.response.id) == ("search_customers", "2", reply_id)
    assert (step.steadied.samples, step.steadied.findings, step.steadied.changed) == (2, ["invented"], True)
    assert "C-999" in str(step.steadied.held)
    assert step.findings == ()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("style", ["sync", "async", "hidden async", "sdk"])
async def test_the_wrapper_repairs(open_surefoot, recorded, provider, style, stream):  # noqa: F811
    provider.script, sf = heeding, open_surefoot(steady={"checks": True})
    request = {"messages": [ASK], "tools": TOOLS, "stream": stream, "seed": 7}
    routed = request | {"model": "openai/m", "api_base": provider.url, "api_key": "k"}
    if style == "sdk":
        create = openai.OpenAI(base_url=provider.url, api_key="k").chat.completions.create
        reply = sf.wrap(create)(model="m", **request)
    elif style == "sync":
        reply = sf.completion(**routed)
    else:
        function = (
            sf.acompletion if style == "async" else sf.wrap(lambda **given: litellm.acompletion(**given))
        )
        reply = await function(**routed)
    if stream:
        reply = [chunk async for chunk in reply] if "async" in style else list(reply)
    assert "search_customers" in str(reply)
    assert "C-999" not in str(reply)
    assert [seen.body.get("seed") for seen in provider.seen] == [7, None]
    [step] = (await asyncio.to_thread(recorded, sf))[0].steps
    assert (step.response.status, step.steadied.samples) == ("ok", 2)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("path", ["", "/r/named"])
def test_a_repairs_text_stays_in_its_place(serve, provider, restart, path):  # noqa: F811
    provider.script, proxy = in_turn(use(GUESS), use(SEARCH), use(WON)), serve(steady={"checks": True})
    request = {"model": "m", "messages": [RULES, ASK], "tools": TOOLS}
    reply = proxy.post(f"{path}/v1/chat/completions", json=request).json()["choices"][0]["message"]
    if restart:
        proxy.stop()
        proxy = serve()
    proxy.post(f"{path}/v1/chat/completions", json=request | {"messages": [RULES, ASK, reply, FOUND]})
    first, second, third = (seen.body["messages"] for seen in provider.seen)
    assert first != second == third[:2]


def test_a_repair_that_fails_leaves_no_trace_in_the_conversation(open_surefoot):
    sf, model = open_surefoot(steady={"checks": True, "max_samples": 3}), Model(lambda _: GUESS)
    with sf.run():
        sf.wrap(model)(model="m", messages=[RULES, ASK], tools=TOOLS)
        sf.wrap(model)(model="m", messages=[RULES, ASK, GUESS, FOUND], tools=TOOLS)
    assert model.seen[3] == [RULES, ASK, GUESS, FOUND]


def test_the_new_reply_is_checked_too(ask):
    mail = calls("send_email", to="bob@corp.com", body="Hi")
    got, step, model = ask([GUESS, mail, SEARCH], checks=True)
    assert (got, step.steadied.samples) == (SEARCH, 3)
    assert "find_email_address" in model.seen[2][-1]["content"]
    assert len(step.injections) == 1


@pytest.mark.parametrize(
    "later", [[GUESS | {"content": "Again."}] * 2, [RuntimeError("down")], ["", "Done, as you asked."]]
)
def test_the_agent_gets_the_first_reply_when_no_other_will_do(ask, later):
    got, step, model = ask([GUESS, *later], checks=True, max_samples=3)
    assert (got, step.injections, len(model.seen)) == (GUESS, (), 1 + len(later))
    assert (step.steadied.changed, [each.check for each in step.findings]) == (False, ["invented"])


def test_at_temperature_0_a_prompt_is_drawn_once(ask):
    _, step, _ = ask([GUESS] * 7, options={"temperature": 0}, checks=True)
    assert step.steadied.samples == 3


def test_no_repair_where_the_request_forces_the_tool(ask):
    forced = {"tool_choice": {"type": "function", "function": {"name": "update_customer"}}}
    assert ask([GUESS], options=forced, checks=True)[1].steadied.samples == 1


def test_a_stream_that_is_left_early_still_costs_every_draw(open_surefoot, recorded):
    def stream(**_):
        yield {"choices": [{"index": 0, "delta": {"content": "Yes"}, "finish_reason": "stop"}]}
        yield {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}

    sf = open_surefoot(steady={"vote": "all"})
    sf.wrap(stream)(model="m", messages=[ASK], stream=True).close()
    assert recorded(sf)[0].steps[0].response.usage.input == 30


def test_a_repair_that_cannot_be_pinned_is_not_used(ask, monkeypatch):
    def fail(*_):
        raise StoreError("locked")

    monkeypatch.setattr(Pins, "commit", fail)
    got, step, _ = ask([GUESS, SEARCH], checks=True)
    assert (got, step.injections, step.steadied.changed) == (GUESS, (), False)


def test_a_slow_draw_is_not_waited_for(open_surefoot):
    done = threading.Event()
    model = Model(lambda messages: GUESS if messages == [ASK] else (done.wait(20), SEARCH)[1])
    complete = open_surefoot(steady={"checks": True, "timeout": 0.05}).wrap(model)
    assert complete(model="m", messages=[ASK], tools=TOOLS)["choices"][0]["message"] == GUESS
    done.set()


@pytest.mark.parametrize(
    "failure", [Refuse(500, "key caller-key-123 failed"), Raw([b"data: {", None], 200, EVENTS), "slow"]
)
def test_a_failed_draw_does_not_reach_the_proxys_client(serve, provider, failure):  # noqa: F811
    script = in_turn(use(GUESS), failure)
    provider.script = lambda seen: time.sleep(1) or "late" if (reply := script(seen)) == "slow" else reply
    proxy = serve(steady={"checks": True, "timeout": 0.3})
    assert tool_called("chat", proxy.url, stream=True)[0] == "update_customer"
    [held] = proxy.steps()[0].steadied.held
    assert held["error"]
    assert "caller-key-123" not in held["error"]


def test_an_error_in_the_first_reply_reaches_the_agent(open_surefoot):
    def broken(**_):
        yield {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}
        raise ConnectionError("dropped")

    stream = open_surefoot(steady={"vote": "all"}).wrap(broken)(model="m", messages=[ASK], stream=True)
    assert next(stream)["choices"][0]["delta"] == {"content": "Hel"}
    with pytest.raises(ConnectionError, match="dropped"):
        next(stream)


@pytest.mark.parametrize(("arm", "steady"), [("control", {"checks": True, "vote": "all"}), ("guided", {})])
def test_only_guided_runs_and_only_on_request(ask, arm, steady):
    got, step, _ = ask([GUESS], arm=arm, **steady)
    assert (got, step.steadied, [each.check for each in step.findings]) == (GUESS, None, ["invented"])


@pytest.mark.parametrize(
    "options", [{"tools": [*TOOLS, {"type": "mcp"}]}, {"web_search_options": {}}, {"n": 2}]
)
def test_what_cannot_be_drawn_again_says_why(ask, options):
    got, step, _ = ask([WON], options=options, checks=True, vote="all")
    assert (got, step.steadied.samples) == (WON, 1)
    assert step.steadied.skipped


class TestVote:
    def test_ends_when_one_decision_leads_and_is_the_steps_probe(self, ask):
        got, step, _ = ask([LOST, WON, WON, WON, WON], LOOKED_UP, vote="writes", lead=3)
        assert (got, step.steadied.samples, step.steadied.changed) == (WON, 5, True)
        assert (step.probe.agreement, step.probe.shape) == (0.8, "split")

    def test_samples_at_a_low_temperature_are_no_probe(self, ask):
        assert ask([WON] * 3, LOOKED_UP, options={"temperature": 0}, vote="writes")[1].probe is None

    def test_the_first_reply_stands_if_its_decision_wins_or_ties(self, ask):
        first = WON | {"content": "First."}
        assert ask([first, WON], LOOKED_UP, vote="writes", lead=2)[0] == first
        assert ask([first, LOST], LOOKED_UP, vote="writes", lead=2, max_samples=2)[0] == first

    def test_a_sample_with_a_finding_has_no_vote(self, ask):
        got, step, _ = ask([GUESS, GUESS, GUESS, WON], LOOKED_UP, vote="writes", lead=1)
        assert (got, step.injections) == (WON, ())

    @pytest.mark.parametrize(
        ("first", "steady", "samples"),
        [
            (SEARCH, {"vote": "writes"}, 1),
            ("Done, as you asked.", {"vote": "writes"}, 1),
            (SEARCH, {"vote": "all"}, 3),
            (SEARCH, {"vote": "writes", "writes": ["search_*"]}, 3),
            (WON, {"vote": "writes", "reads": ["update_customer"]}, 1),
        ],
    )
    def test_which_steps_get_one(self, ask, first, steady, samples):
        assert ask([first] * 3, LOOKED_UP, **steady)[1].steadied.samples == samples

    def test_follows_a_repair_under_its_text(self, ask):
        got, step, model = ask([GUESS, LOST, WON, WON, WON], LOOKED_UP, checks=True, vote="writes", lead=2)
        assert (got, len(step.probe.samples)) == (WON, 4)
        assert model.seen[0] != model.seen[1] == model.seen[4]

    def test_draws_at_once_past_caches_and_counts_their_cost(self, serve, provider):  # noqa: F811
        together = threading.Barrier(2, timeout=30)
        provider.script = lambda seen: (len(provider.seen) > 1 and together.wait(), use(WON))[1]
        proxy = serve(steady={"vote": "writes"})
        request = {"model": "gpt-4o", "messages": LOOKED_UP, "tools": TOOLS}
        reply = proxy.post("/v1/chat/completions", json=request, headers={"idempotency-key": "once"})
        assert reply.json()["usage"]["prompt_tokens"] == 10
        assert ["idempotency-key" in seen.headers for seen in provider.seen] == [True, False, False]
        provider.script = lambda seen: use(WON)
        proxy.post("/v1/chat/completions", json=request, headers={"x-surefoot-arm": "control"})
        voted, plain = proxy.steps()
        assert (voted.response.usage.input, voted.response.cost) == (
            30,
            pytest.approx(3 * plain.response.cost),
        )

    def test_litellms_cache_does_not_vote(self, open_surefoot, upstream, monkeypatch):
        monkeypatch.setattr(litellm, "cache", litellm.Cache())
        upstream.script = in_turn(LOST, WON, WON, WON)
        sf = open_surefoot(steady={"vote": "writes", "lead": 2})
        assert "Won" in str(sf.completion(messages=LOOKED_UP, tools=TOOLS, **upstream.litellm))
        litellm.disable_cache()
