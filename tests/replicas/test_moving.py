"""Runs that go from replica to replica."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot.store import RunFilter
from tests.guidelines.conftest import LATE, RIGHT, World
from tests.scripted import Model, asker
from tests.server.clients import STYLES, Talk
from tests.server.provider import PATHS
from tests.server.test_runs import LUGGAGE, REFUND, counts, lengths
from tests.upstream import says, system, user

pytestmark = [pytest.mark.usefixtures("shared"), pytest.mark.slow]


@pytest.fixture
def replicas(serve, tmp_path, monkeypatch):
    # No step reaches the store in time unless its reply waits for it.
    monkeypatch.setattr("surefoot.store.writer._BATCH_SECONDS", 5)
    return [serve(data=tmp_path / name, store={"timeout": 30}) for name in "ab"]


def ask(replica, messages, **labels):
    headers = {f"x-surefoot-{name}": value for name, value in labels.items()}
    reply = replica.post(PATHS["chat"], json={"model": "m", "messages": messages}, headers=headers)
    assert reply.status_code == 200, reply.text
    return reply


def test_a_strict_provider_accepts_runs_that_move_at_every_step(guidelines, replicas, provider):
    for number, (style, named) in enumerate(itertools.product(STYLES, (False, True))):
        talk = Talk(style, None, stream=number % 3 == 0, **({"run": style} if named else {}))
        for text, replica in zip((REFUND, LUGGAGE, "Thanks", "Bye"), itertools.cycle(replicas)):
            talk.url = replica.url
            talk.say(text)
        assert list(map(counts, provider.prompts[-4:])) == [[1, 0], [1, 1], [1, 1], [1, 1]], (style, named)
    runs = replicas[0].runs()
    assert len(runs) == 2 * len(STYLES)
    for trajectory in runs:
        steps = trajectory.steps
        assert [step.parent for step in steps] == [None, *(step.id for step in steps[:3])]
        assert not trajectory.run.degraded


@pytest.mark.parametrize("named", [{}, {"run": "r"}])
def test_a_trimmed_conversation_keeps_its_text(guidelines, replicas, provider, named):
    provider.strict, turns = False, []
    for text, replica in zip((REFUND, LUGGAGE, "Thanks", "Bye"), itertools.cycle(replicas)):
        turns.append(user(text))
        turns.append(ask(replica, [system("Be kind."), *turns[-3:]], **named).json()["choices"][0]["message"])
    assert list(map(counts, provider.prompts)) == [[1, 0], [1, 1], [1, 1], [1, 0]]
    assert lengths(replicas[0]) == [4]


@pytest.mark.parametrize("named", [{}, {"run": "r"}])
def test_a_turn_asked_again_elsewhere_keeps_its_text(guidelines, replicas, provider, named):
    answer = ask(replicas[0], [user(REFUND)], **named).json()["choices"][0]["message"]
    for replica in replicas:
        ask(replica, [user(REFUND), answer, user("Thanks")], **named)
    assert list(map(counts, provider.prompts)) == [[1, 0]] * 3


def test_a_step_that_was_continued_elsewhere_is_not_continued_again(replicas, provider):
    provider.script = lambda body: "ok"
    (a, b), first, second = replicas, [user("hi")], [user("hi"), says("ok"), user("more")]
    ids = [
        ask(*call).headers["x-surefoot-run"] for call in ((a, first), (b, second), (b, first), (a, second))
    ]
    assert ids[0] == ids[1] != ids[2] == ids[3]


def test_the_switch_is_shared_and_a_run_keeps_its_arm(replicas, cli):
    def arms(*names):
        return [
            ask(r, [user("hi")], run=n).headers["x-surefoot-arm"]
            for r, n in zip(replicas, names, strict=False)
        ]

    assert arms("old") == ["guided"]
    assert cli("inject", "off").code == 0
    assert arms("new", "old") == ["control", "guided"]
    assert replicas[0].post("/api/runs/old/outcome", json={"passed": True}).status_code == 200
    assert replicas[1].get("/api/runs/old").json()["outcome"]["passed"] is True


@pytest.mark.parametrize("asynchronous", [False, True])
def test_wrapped_agents_share_a_run_too(guidelines, open_surefoot, monkeypatch, asynchronous):
    monkeypatch.setattr("surefoot.store.writer._BATCH_SECONDS", 5)
    model, clients, turns = Model(), [open_surefoot(store={"timeout": 30}) for _ in "ab"], []

    async def complete(**arguments):
        return model(**arguments)

    for text, sf in zip((REFUND, LUGGAGE, "Thanks"), itertools.cycle(clients)):
        turns.append(user(text))
        if asynchronous:
            reply = asyncio.run(sf.wrap(complete)(model="m", messages=list(turns)))
            turns.append(reply["choices"][0]["message"])
        else:
            turns.append(asker(sf, model)(*turns))
    assert [counts(str(seen)) for seen in model.seen] == [[1, 0], [1, 1], [1, 1]]


def test_two_replicas_learn_from_one_situation_once(open_surefoot, upstream, store, monkeypatch):
    world = World(open_surefoot(), upstream, monkeypatch)
    world.record(RIGHT, True)
    clients = [
        open_surefoot(probe={"rate": 1, "samples": 6, "concurrency": 1}, learn={"auto": True}) for _ in "ab"
    ]
    for sf in clients:
        with sf.run(task=LATE, arm="control"):
            sf.completion(messages=[system("Refund late parcels."), user(LATE)], **upstream.litellm)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda sf: sf.close(), clients))
    lessons = [
        reason for sf in clients for name, reason in sf._pipeline.counters.snapshot() if name == "lessons"
    ]
    assert sorted(lessons) == ["known", "learned"]
    assert len(store.guidelines.all()) == 1
    assert store.runs.count(RunFilter()) == 3


def test_export_and_import_move_an_installation_over(
    serve, cli, add_guideline, provider, monkeypatch, tmp_path
):
    def contents():
        report = cli("report", "--json", "--k", "2").json
        return cli("export").out, cli("guidelines", "export").out, report["arms"]

    with monkeypatch.context() as on_sqlite:
        on_sqlite.delenv("SUREFOOT_STORE__URL")
        add_guideline("Check the order.", REFUND)
        proxy = serve()
        for number, style in enumerate(STYLES):
            talk = Talk(style, proxy.url, run=style, task="t", tags="a,b")
            talk.say(REFUND)
            talk.say("Thanks")
            proxy.post(f"/api/runs/{style}/outcome", json={"passed": number > 1, "metrics": {"x": number}})
        proxy.stop()
        runs, lessons, arms = contents()
    (tmp_path / "runs.jsonl").write_text(runs)
    (tmp_path / "guidelines.yaml").write_text(lessons)
    assert cli("export").out == ""
    for _ in "twice", "changes nothing":
        assert cli("import", "runs.jsonl").code == cli("guidelines", "import", "guidelines.yaml").code == 0
        assert contents() == (runs, lessons, arms)
    Talk("chat", serve().url).say(REFUND)
    assert counts(provider.prompts[-1]) == [1, 0]


def test_the_retry_of_an_opening_that_died_with_its_replica_takes_no_other_run(replicas):
    first = ask(replicas[0], [user("hi")])
    body, marked = {"model": "m", "messages": [user("hi")]}, {"x-stainless-retry-count": "1"}
    retry = replicas[1].post(PATHS["chat"], json=body, headers=marked)
    assert retry.headers["x-surefoot-run"] != first.headers["x-surefoot-run"]


def test_a_failed_call_is_retried_once_only_whichever_process_saw_it_fail(open_surefoot, monkeypatch):
    monkeypatch.setattr("surefoot.store.writer._BATCH_SECONDS", 5)
    a, b = (open_surefoot(store={"timeout": 30}) for _ in "ab")

    def unreachable(**arguments):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        a.wrap(unreachable)(model="m", messages=[user("hi")])
    for sf in (b, a):
        asker(sf, Model())(user("hi"))
    runs = a._pipeline.store.trajectories(RunFilter())
    assert [[step.response.status for step in each.steps] for each in runs] == [["error", "ok"], ["ok"]]
