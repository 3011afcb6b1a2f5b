"""Pruned content is gone, what others use stays, and reports keep their counts."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import func, select

from surefoot.records import Guideline, Outcome, Pin, Probe, Request, Response, Run, Situation, Step
from surefoot.store import Graded, Probed, tables
from surefoot.store.evaluations import Evaluation
from tests.faults.trouble import attempt, files_holding
from tests.guidelines.conftest import LATE, RIGHT, WRONG, learn, world  # noqa: F401
from tests.upstream import says, system, user

DAY = 86_400


def step(name, days=0):
    messages = [user("shared opening"), says("shared reply"), user(f"{name}-words " * 2000)]
    request = Request("chat", "m", [system("shared prompt")], messages)
    response = Response(replies=[says("shared choice"), says(f"{name}-words replied")], cost=0.25)
    probe = Probe([says(f"{name}-words sampled"), says("shared sample")], [[0], [1]], 0.5, "split")
    return Step(name, request, response, started_at=time.time() - days * DAY, seconds=2, probe=probe)


def save(store, name, days, passed=True, **fields):
    outcome = Outcome(passed, note=f"{name}-words noted")
    run = Run(name, "t", started_at=time.time() - days * DAY, outcome=outcome, **fields)
    store.save([run, step(name, days)])
    store.pins.commit(run, [Pin(name, b"anchor", "system", f"{name}-words pinned", (), ())])


def rows(store, *names):
    with store.database.read() as connection:
        return [connection.scalar(select(func.count()).select_from(getattr(tables, name))) for name in names]


@pytest.fixture
def filled(store):
    save(store, "old", 40, answer="old-words answered")
    save(store, "older", 50, error="older-words crashed")
    save(store, "new", 1, passed=False)
    return store


def test_old_runs_lose_their_content_and_keep_their_figures(filled, cli, monkeypatch):
    for module in ("pruning", "runs"):
        monkeypatch.setattr(f"surefoot.store.{module}._PAGE", 2)

    def figures():
        arm = cli("report", "--json", "--k", "2").json["arms"]["control"]
        return [arm[name] for name in ("runs", "errored", "mean", "pass_hat", "pass_at", "triage")]

    before, kept = figures(), filled.trajectory("new")
    preview = cli("prune", "--older-than", "30d", "--dry-run", "--json").json
    assert rows(filled, "steps") == [3]
    done = cli("prune", "--older-than", "30d", "--json").json
    assert [(each["runs"], each["steps"], each["contents"]) for each in (preview, done)] == [(2, 2, 6)] * 2
    assert (figures(), filled.trajectory("new")) == (before, kept)
    old = filled.trajectory("old")
    assert (old.steps, old.run.cost, old.run.model, old.run.answer) == ([], 0.25, "m", None)
    assert "pruned: " in cli("runs", "show", "old").out
    assert cli("prune", "--older-than", "30d", "--json").json["runs"] == 0
    assert cli("prune", "--run", "new").code == 0
    assert rows(filled, "runs", "steps", "probes", "pins", "contents", "histories") == [3, 0, 0, 0, 0, 0]


@pytest.mark.sqlite
def test_it_is_gone_from_the_files_while_another_process_has_them_open(filled, cli, data):
    assert files_holding("old-words", data)
    assert cli("prune", "--run", "old").code == 0
    assert files_holding("old-words", data) == []
    assert files_holding("older-words", data)


@pytest.mark.sqlite
def test_a_reader_that_keeps_a_copy_alive_is_reported(filled, cli, data, monkeypatch):
    monkeypatch.setattr("surefoot.store.pruning._READER_MILLISECONDS", 50)
    with closing(sqlite3.connect(data / "surefoot.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM steps").fetchone()
        result = cli("prune", "--run", "old")
    assert (result.code, "copies may remain" in result.err) == (2, True)
    assert cli("prune", "--run", "old").code == 0
    assert files_holding("old-words", data) == []


def test_an_old_run_that_is_still_going_stays(filled):
    filled.save([step("old")])
    assert filled.pruning.idle_since(time.time() - 30 * DAY) == ["older"]


def test_records_that_were_on_their_way_do_not_bring_it_back(filled):
    late, outcome = step("old"), Outcome(False, note="old-words again")
    filled.pruning.prune(["old"])
    filled.save([late, Probed("old", late.id, late.started_at, late.probe), Graded("old", outcome)])
    found = filled.trajectory("old")
    assert (found.steps, found.run.passed, found.run.outcome.note) == ([], False, None)
    assert rows(filled, "probes") == [2]


@pytest.mark.slow
def test_writers_that_share_content_with_what_is_pruned_lose_nothing(store):
    def write(worker):
        for number in range(15):
            name = f"{worker}-{number}"
            store.save([Run(name), written := step(name)])
            assert store.trajectory(name).steps[0].request == written.request
            store.pruning.prune([name])

    store.database.open()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    assert rows(store, "runs", "contents", "histories") == [45, 0, 0]


@pytest.mark.sqlite
def test_a_running_process_prunes_by_the_retention_setting(filled, open_surefoot, data, recorded):
    sf = open_surefoot(retention_days=45)
    attempt(sf, "live")
    assert {each.run.id: len(each.steps) for each in recorded(sf)} == {
        "older": 0,
        "old": 1,
        "new": 1,
        "live": 1,
    }
    assert files_holding("older-words", data) == []


@pytest.mark.sqlite
@pytest.mark.slow
def test_a_guideline_matches_as_before_and_loses_the_runs_words(world, learn, cli, store, data):  # noqa: F811
    text = f"{LATE} for the zebracorn"
    ids = [world.record(RIGHT, True, text), world.record(WRONG, False, text)]
    with store.database.write() as connection:
        connection.execute(tables.runs.update().values(task="late"))
    learn()
    [guideline] = store.guidelines.all(status="active")
    arguments = ["prune", "--json", "--run", ids[0], "--run", ids[1]]
    pruned = cli(*arguments).json
    assert (pruned["situations"], pruned["guidelines"]) == (1, [guideline.id])
    assert store.guidelines.get(guideline.id).when == "[pruned]"
    assert world.is_guided(LATE)
    assert not world.is_guided("What is the capital of Peru?")
    assert cli("learn").code == cli("guidelines", "show", guideline.id).code == 0
    cli("guidelines", "retire", guideline.id)
    world.sf.close()
    assert cli(*arguments, "--older-than", "0m").json["guidelines"] == []
    assert files_holding("zebracorn", data) == []


@pytest.mark.parametrize("form", ["written", "primer"])
@pytest.mark.parametrize(
    ("holds", "run", "text"),
    [
        ({"decision": says("refund")}, "old", "[pruned]"),
        ({"decision": says("refund")}, "older", "words"),
        ({"action": "refund"}, "older", "words"),
        ({}, "older", "[pruned]"),
        ({}, "new", "words"),
    ],
)
def test_what_a_guideline_holds_tells_which_sources_it_quotes(filled, form, holds, run, text):
    sources = [{"run": name, "step": name, "task": "t"} for name in ("old", "older")]
    situations = [Situation("when", vector=b"\xfb\xff")]
    guideline = Guideline("words", situations, status="retired", form=form, sources=sources, **holds)
    filled.guidelines.save(guideline)
    filled.evaluations.save(Evaluation("e", 1, {}), {})
    filled.evaluations.freeze("e", 1, [guideline])
    filled.pruning.prune([run])
    copies = [filled.guidelines.get(guideline.id), *filled.evaluations.frozen("e")]
    assert [(each.text, each.situations) for each in copies] == [(text, situations)] * 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Say what"),
        (["--run", "typo"], "no run"),
        (["--older-than", "30"], "not a time"),
        (["--older-than", "2999-01-01"], "future"),
    ],
)
def test_an_unclear_request_deletes_nothing(filled, cli, arguments, words):
    result = cli("prune", *arguments)
    assert (result.code, words in result.err, rows(filled, "steps")) == (2, True, [3])
