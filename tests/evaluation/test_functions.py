import asyncio
import json
import threading
from pathlib import Path

import httpx
import pytest

from surefoot import InputError
from tests.scripted import Model, asker
from tests.upstream import user

TASKS = [{"id": word, "input": word, "expected": word} for word in ("a", "b", "c")]


def echo(messages):
    return messages[-1]["content"]


def check_runs(runs, count):
    assert len(runs) == count
    for each in runs:
        assert [step.request.messages for step in each.steps] == [[user(each.run.task)]]


def test_a_functions_calls_land_in_its_own_run(sf, recorded):
    ask, together = asker(sf, Model(echo)), threading.Barrier(3, timeout=60)

    def agent(text):
        together.wait()
        return ask(user(text))["content"]

    report = sf.evaluate(TASKS, agent, k=2, concurrency=3)
    assert [arm.pass_hat["2"] for arm in report.arms.values()] == [1, 1]
    check_runs(recorded(sf), 12)


@pytest.mark.parametrize("settings", [{}, pytest.param({"data": "elsewhere"}, marks=pytest.mark.sqlite)])
def test_a_functions_own_run_block_adds_no_run_to_live_traffic(sf, open_surefoot, recorded, settings):
    own = open_surefoot(**settings)

    def agent(text):
        with own.run() as run:
            run.outcome(passed=False)
            own.outcome(run.id, passed=False)
            return asker(own, Model(echo))(user(text))["content"]

    report = sf.evaluate(TASKS, agent, k=1)
    assert [arm.mean for arm in report.arms.values()] == [1, 1]
    check_runs(recorded(sf), 6)
    assert sum(arm.runs for arm in own.report().arms.values()) == (0 if settings else 6)


def test_async_runs_share_one_loop(sf, recorded):
    loops = set()

    async def model(**arguments):
        await asyncio.sleep(0.01)
        return Model(echo)(**arguments)

    async def agent(text):
        loops.add(asyncio.get_running_loop())
        reply = await asyncio.create_task(sf.wrap(model)(model="m", messages=[user(text)]))
        return reply["choices"][0]["message"]["content"]

    assert sf.evaluate(TASKS, agent, k=2).arms["guided"].passed == 6
    assert len(loops) == 1
    check_runs(recorded(sf), 12)


def test_a_function_can_ask_for_its_runs_url(open_surefoot, upstream, recorded):
    upstream.script = lambda body: echo(body["messages"])

    def agent(text, base_url):
        reply = httpx.post(f"{base_url}/chat/completions", json={"model": "m", "messages": [user(text)]})
        return reply.json()["choices"][0]["message"]["content"]

    sf = open_surefoot(upstream=upstream.url)
    assert sf.evaluate(TASKS, agent, k=1, arms=["control"]).arms["control"].passed == 3
    check_runs(recorded(sf), 3)


def test_variants_of_a_function(sf):
    complete = sf.wrap(lambda *, model, messages: Model(lambda _: model)(messages=messages))

    def agent(text):
        return complete(model="a", messages=[user(text)])["choices"][0]["message"]["content"]

    report = sf.evaluate(TASKS[1:2], agent, k=1, arms={"old": None, "new": {"model": "b"}, "same": str})
    assert {name: arm.passed for name, arm in report.arms.items()} == {"old": 0, "new": 1, "same": 1}
    with pytest.raises(InputError, match="cannot set `env` for a function"):
        sf.evaluate(TASKS, agent, arms={"x": {"env": {"A": "b"}}})


def test_a_timed_out_function_makes_no_further_call(sf, recorded):
    model, late, ended = Model(), threading.Event(), threading.Event()

    def agent(text):
        late.wait()
        try:
            asker(sf, model)(user(text))
        finally:
            ended.set()

    assert sf.evaluate(TASKS[:1], agent, k=1, arms=["control"], timeout=0.1).arms["control"].errored == 1
    late.set()
    assert ended.wait(60)
    assert model.seen == []
    assert recorded(sf)[0].run.error == "Timed out after 0.1 s."


@pytest.mark.slow
def test_a_timed_out_coroutine_is_cancelled(sf):
    cancelled = threading.Event()

    async def agent(text):
        try:
            await asyncio.sleep(200)
        finally:
            cancelled.set()

    assert sf.evaluate(TASKS[:1], agent, k=1, arms=["control"], timeout=0.5).arms["control"].errored == 1
    assert cancelled.wait(60)


def test_what_a_function_may_return_or_raise(sf, recorded):
    def agent(text):
        return {"a": lambda: {"n": 1}, "b": object, "c": lambda: 1 / 0}[text]()

    sf.evaluate(TASKS, agent, k=1, arms=["control"], grader=lambda answer: json.loads(answer) == {"n": 1})
    found = [(each.run.passed, (each.run.error or "")[:17]) for each in recorded(sf)]
    assert found == [(True, ""), (False, "It returned a obj"), (False, "ZeroDivisionError")]


@pytest.mark.slow
def test_from_the_command_line_with_its_own_surefoot_or_plain_litellm(cli, upstream, recorded, task_file):
    upstream.script = lambda body: echo(body["messages"])
    Path("evaluated_agent.py").write_text(f"""
import litellm, surefoot
sf = surefoot.Surefoot(data="elsewhere")

def ask(complete, text):
    print("chatter")
    reply = complete(messages=[dict(role="user", content=text)], **{upstream.litellm!r})
    return reply.choices[0].message.content

own = lambda text: ask(sf.completion, text)
plain = lambda text: ask(litellm.completion, text)
""")
    for name in ("evaluated_agent:own", "evaluated_agent.py:plain"):
        report = cli("eval", task_file("a", "b"), "--k", 1, "--function", name, "--json").json
        assert report["arms"]["guided"]["passed"] == 2
    check_runs(recorded(), 8)


def test_a_redacted_answer_is_never_graded_in_place_of_the_real_one(open_surefoot, data):
    sf = open_surefoot(redact={"patterns": [r"secret\d"], "labels": True})
    tasks = [{"id": text, "input": text, "expected": text} for text in ("secret1", "open")]
    asked, graded = [], []

    def agent(text):
        asked.append(text)
        return text

    def grader(answer, expected):
        graded.append(answer)
        return answer == expected if len(graded) > 2 else None

    for passed in (0, 2, 2):
        report = sf.evaluate(tasks, agent, k=1, arms=["control"], grader=grader, experiment="x")
        assert (report.arms["control"].runs, report.arms["control"].passed) == (2, passed)
    assert sorted(asked) == ["open", "secret1", "secret1"]
    assert not any(b"secret1" in path.read_bytes() for path in data.glob("surefoot.db*"))
