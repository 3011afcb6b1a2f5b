import json
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from surefoot.store import RunFilter
from tests.server.clients import STYLES, Talk, body_for, eventually
from tests.server.provider import EVENTS, PATHS, Raw
from tests.upstream import Refuse, says, user

REFUND, LUGGAGE = "I want a refund", "My suitcase was lost at the airport"
RULES = ("Check the order.", "Ask for the bag tag.")


def lengths(proxy):
    return [len(trajectory.steps) for trajectory in proxy.runs()]


def counts(prompt):
    return [prompt.count(rule) for rule in RULES]


@pytest.fixture
def guidelines(add_guideline, provider):
    provider.strict = True
    return [add_guideline(RULES[0], REFUND), add_guideline(RULES[1], LUGGAGE, "--placement", "step")]


def test_headers_label_a_run_and_the_url_names_it(proxy):
    labels = {"run": "r-1", "task": "t", "arm": "mine", "agent": "a", "experiment": "e", "tags": "x, y=1"}
    headers = {f"x-surefoot-{name}": value for name, value in labels.items()}
    assert (
        proxy.post(PATHS["chat"], json=body_for("chat"), headers=headers).headers["x-surefoot-arm"] == "mine"
    )
    proxy.post("/r/r-1/v1/messages", json=body_for("messages"), headers={"x-surefoot-run": "other"})
    [trajectory] = proxy.runs()
    run = trajectory.run
    assert (run.id, run.task, run.agent, run.experiment, run.tags) == ("r-1", "t", "a", "e", ("x", "y=1"))
    assert len(trajectory.steps) == 2


@pytest.mark.parametrize("name", ["a%2Fb", "caf%C3%A9%20%7B1%7D", "a%0D%0Ax-evil:%201"])
def test_any_run_id_fits_the_url_and_stays_out_of_other_headers(proxy, name):
    reply = proxy.post(f"/r/{name}/v1/chat/completions", json=body_for("chat"))
    assert (reply.status_code, reply.headers.get("x-evil")) == (200, None)
    assert len(proxy.get(f"/api/runs/{name}").json()["steps"]) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_interleaved_runs_with_a_clock_in_the_prompt_are_told_apart(proxy, style, stream):
    opening = "Read the policy first. " * 300
    talks = [Talk(style, proxy.url, stream=stream) for _ in range(3)]
    for turn in range(3):
        for talk, task in zip(talks, "AAB", strict=True):
            talk.rules = f"It is 10:0{turn}."
            talk.say("yes" if turn else opening + task)
    assert lengths(proxy) == [3, 3, 3]
    first, again, other = (trajectory.run.task for trajectory in proxy.runs())
    assert first == again != other


@pytest.mark.slow
def test_identical_concurrent_runs_stay_apart(proxy, provider):
    together = threading.Barrier(6, timeout=30)
    provider.script = lambda seen: (together.wait(), "the same")[1]

    def run(_):
        talk = Talk("chat", proxy.url)
        return [talk.say(text) for text in ("hi", "more", "bye")]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(6)))
    assert lengths(proxy) == [3] * 6


def test_a_clients_retry_stays_in_its_run(proxy, provider):
    def flaky(seen):
        return Raw([b"{}"], 500, {"retry-after-ms": "1"}) if len(provider.seen) == 1 else "ok"

    provider.script = flaky
    with openai.OpenAI(base_url=proxy.url + "/v1", api_key="k") as client:
        client.chat.completions.create(**body_for("chat"))
    proxy.post(PATHS["chat"], json=body_for("chat"), headers={"x-stainless-retry-count": "2"})
    proxy.post(PATHS["chat"], json=body_for("chat"), headers={"x-stainless-retry-count": "0"})
    assert [[s.response.status for s in t.steps] for t in proxy.runs()] == [["error", "ok", "ok"], ["ok"]]


def test_a_trimmed_history_keeps_its_run_and_its_system_text(serve, provider, guidelines):
    provider.strict = False
    proxy = serve()
    talk = Talk("chat", proxy.url)
    for text in (REFUND, LUGGAGE, "Order 17", "Thanks", "Bye"):
        del talk.turns[:-2]
        talk.say(text)
    assert lengths(proxy) == [5]
    assert list(map(counts, provider.prompts)) == [[1, 0], [1, 1], [1, 1], [1, 0], [1, 0]]


def test_a_sub_agent_in_a_named_run_has_its_own_pins(serve, provider, guidelines):
    proxy = serve()
    main, helper = Talk("chat", proxy.url + "/r/job"), Talk("messages", proxy.url, run="job")
    for talk, text in ((main, REFUND), (helper, "Translate: bonjour"), (main, "Go on"), (helper, "Shorter")):
        talk.say(text)
    assert lengths(proxy) == [4]
    assert [counts(prompt)[0] for prompt in provider.prompts] == [1, 0, 1, 0]


def test_a_conversation_first_seen_midway_keeps_its_earlier_messages(serve, provider, guidelines):
    talk = Talk("chat", provider.origin)
    talk.say(REFUND)
    talk.url = serve().url
    talk.say(LUGGAGE)
    talk.say("Thanks")
    assert RULES[1] in provider.seen[-1].body["messages"][3]["content"]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.slow
def test_a_strict_provider_accepts_a_guided_run_across_restarts_and_retirement(
    serve, provider, guidelines, cli, style, named
):
    proxy = serve()
    talk = Talk(style, proxy.url, stream=named, **({"run": "r-1"} if named else {}))
    for text in (REFUND, LUGGAGE, "restart", LUGGAGE, REFUND, "retire", "Thanks", "restart", "Bye"):
        if text == "restart":
            proxy.stop()
            proxy = serve()
            talk.url = proxy.url
        elif text == "retire":
            assert all(cli("guidelines", "retire", name).code == 0 for name in guidelines)
            Talk(style, proxy.url).say(REFUND)
        else:
            talk.say(text)
    assert list(map(counts, provider.prompts)) == [[1, 0], [1, 1], [1, 1], [1, 1], [0, 0], [1, 1], [1, 1]]
    assert lengths(proxy) == [6, 1]
    assert proxy.runs()[0].steps[-1].guidelines == guidelines


def test_the_strict_provider_does_refuse(provider):
    provider.strict = True
    talk = Talk("chat", provider.origin)
    talk.say("hi")
    talk.rules = "Changed."
    with pytest.raises(openai.BadRequestError, match="have changed"):
        talk.say("more")
    two = body_for("responses", [{"role": "system", "content": "A"}], instructions="B")
    assert "one system message" in httpx.post(provider.url + "/responses", json=two).text


@pytest.mark.slow
def test_guided_runs_outlive_sigterm_and_kill(spawn, provider, guidelines, store):
    server = spawn().ready()
    talks = [Talk(style, server.url, **named) for style in STYLES for named in ({}, {"run": style})]
    for text, ending in ((REFUND, signal.SIGTERM), (LUGGAGE, signal.SIGKILL), ("Thanks", signal.SIGTERM)):
        for talk in talks:
            talk.url = server.url
            talk.say(text)
        server.process.send_signal(ending)
        assert server.process.wait(30) == (0 if ending == signal.SIGTERM else -ending)
        server = spawn().ready() if text != "Thanks" else None
    assert list(map(counts, provider.prompts[-len(talks) :])) == [[1, 1]] * len(talks)
    assert store.runs.count(RunFilter()) == len(talks)


@pytest.mark.parametrize("lost", [1, 5])
@pytest.mark.parametrize("named", [{}, {"run": "r-1"}])
@pytest.mark.parametrize("style", ["chat", "messages", "leading"])
@pytest.mark.slow
def test_a_run_is_found_although_a_crash_lost_its_last_steps(serve, guidelines, data, style, named, lost):
    proxy = serve()
    talk = Talk(style, proxy.url, **named)
    for text in (REFUND, LUGGAGE, *"12345"):
        talk.say(text)
    proxy.stop()
    with sqlite3.connect(data / "surefoot.db") as database:
        database.execute(
            "DELETE FROM steps WHERE id IN (SELECT id FROM steps ORDER BY started_at DESC LIMIT ?)", [lost]
        )
    database.close()
    proxy = serve()
    talk.url = proxy.url
    talk.say("Thanks")
    assert lengths(proxy) == [8 - lost]


@pytest.mark.parametrize("style", ["chat", "chained"])
def test_a_step_that_pinned_text_depends_on_is_on_disk_before_its_reply(
    serve, guidelines, store, monkeypatch, style
):
    monkeypatch.setattr("surefoot.store.writer._BATCH_SECONDS", 60)
    Talk(style, serve().url, stream=True).say(REFUND)
    assert len(next(store.trajectories(RunFilter())).steps) == 1


def test_a_chain_may_branch_and_retry(proxy, provider):
    first = proxy.post(PATHS["responses"], json=body_for("responses")).json()["id"]

    def refuse(seen):
        raise Refuse(500)

    for provider.script in (lambda seen: "left", refuse, lambda seen: "right", lambda seen: "again"):
        proxy.post(PATHS["responses"], json=body_for("responses", "more", previous_response_id=first))
    assert lengths(proxy) == [5]


@pytest.mark.slow
def test_the_next_request_may_come_before_the_stream_has_ended(proxy, provider):
    asked_again = threading.Event()

    def chunks():
        yield (
            b"data: %b\n\n"
            % json.dumps({"choices": [{"delta": says("ok"), "finish_reason": "stop"}]}).encode()
        )
        yield b'data: {"choices":[],"usage":{"prompt_'
        asked_again.wait(10)
        yield b'tokens":3}}\n\ndata: [DONE]\n\n'

    provider.script = lambda seen: Raw(chunks(), 200, EVENTS) if len(provider.seen) == 1 else "fine"
    with proxy.stream("POST", PATHS["chat"], json=body_for("chat", stream=True)) as reply:
        received, got = reply.iter_raw(), b""
        while b"prompt_" not in got:
            got += next(received)
        proxy.post(PATHS["chat"], json=body_for("chat", messages=[user("hi"), says("ok"), user("more")]))
        asked_again.set()
        list(received)
    assert lengths(proxy) == [2]
    assert proxy.steps()[0].response.usage.input == 3


@pytest.mark.slow
def test_sigterm_finishes_open_streams_and_flushes(spawn, provider, store):
    server, go_on = spawn(), threading.Event()

    def chunks():
        yield b'data: {"choices":[{"delta":{"content":"Hel"}}]}\n\n'
        go_on.wait(30)
        yield b'data: {"choices":[{"delta":{"content":"lo"}}]}\n\ndata: [DONE]\n\n'

    def refuses():
        try:
            httpx.get(server.url + "/healthz")
        except httpx.TransportError:
            return True

    provider.script = lambda seen: Raw(chunks(), 200, EVENTS)
    with httpx.stream("POST", server.url + PATHS["chat"], json=body_for("chat", stream=True)) as reply:
        server.process.terminate()
        eventually(refuses)
        go_on.set()
        assert reply.read().endswith(b"[DONE]\n\n")
    assert server.process.wait(30) == 0
    assert next(store.trajectories(RunFilter())).steps[0].response.replies == [says("Hello")]


def test_a_sub_agent_keeps_its_name_within_its_parents_run(proxy):
    for agent in ("desk", "billing", None):
        headers = {"x-surefoot-run": "r"} | ({"x-surefoot-agent": agent} if agent else {})
        body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
        assert proxy.post("/v1/chat/completions", json=body, headers=headers).is_success
    [found] = proxy.runs()
    assert (found.run.agent, [step.agent for step in found.steps]) == ("desk", [None, "billing", None])
