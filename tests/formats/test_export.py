import dataclasses

import pytest

from surefoot import jsonio
from surefoot.formats import export
from surefoot.formats.export import run_as_json
from surefoot.records import Injection, Outcome, Probe, Request, Response, Route, Run, Step, Trajectory, Usage
from surefoot.store import Store
from tests.formats.logs import ASK, CALL, DONE, RESULT, SYSTEM, TOOL, imported, load, stored


def full_trajectory():
    """Every field has something other than its default."""
    outcome = Outcome(True, 0.5, "fine", {"refunds": 1.0}, 1_700_000_020.25)
    labels = "refund-7", "guided", "shop", "week-3", ("hard",), "random", 0.25, 4
    run = Run(
        "r1", *labels, 1_700_000_000.1, 1_700_000_030.0, "late", outcome, True, True, "small", "ok", 0.5, 9.0
    )
    step = Step(
        "r1",
        Request(
            "chat", "small", [SYSTEM], [{**ASK, "content": "lone \ud800 half"}], [TOOL], {"temperature": 1}
        ),
        Response("incomplete", [CALL], ["length"], Usage(30, 5, 20), 0.25, "reply-1", "cut", True),
        id="s1",
        started_at=1_700_000_001.5,
        seconds=0.5,
        injections=(Injection("Check first.", ("g1", "g2"), 0),),
        route=Route(True, {"api_base": "http://127.0.0.1:9/v1"}, {"anthropic-beta": "x"}, True),
        parent="s0",
        probe=Probe([CALL, DONE], [[0], [1]], 0.5, "split", 0.5, {"empty": 1}, "why", 1_700_000_002.0),
    )
    other = Step("r1", Request("messages", "", "Be brief.", [ASK]), Response("error"), "s2", 1_700_000_003.0)
    return Trajectory(run, [step, other])


def lines(store):
    return b"".join(jsonio.dumps(run_as_json(each)) + b"\n" for each in stored(store))


@pytest.fixture
def other(tmp_path):
    opened = Store(tmp_path / "other")
    yield opened
    opened.close()


def test_the_fixed_keys():
    run = run_as_json(full_trajectory())
    assert (run["id"], run["task"], run["arm"], run["outcome"]["passed"]) == (
        "r1",
        "refund-7",
        "guided",
        True,
    )
    first, second = run["steps"]
    assert (first["status"], first["replies"], first["guidelines"]) == ("incomplete", [CALL], ["g1", "g2"])
    assert (first["probe"]["agreement"], first["probe"]["shape"], second["probe"]) == (0.5, "split", None)
    assert run_as_json(Trajectory(Run("r2")))["outcome"] is None


def test_a_round_trip_loses_nothing_and_marks_the_routes(store, other):
    original = full_trajectory()
    store.save([original.run, *original.steps])
    [copy] = imported(other, "runs.jsonl", lines(store))
    assert lines(other) == lines(store)
    for step in original.steps:
        step.route.imported = True
    assert copy == original


def test_a_file_cannot_call_its_own_route_trusted(store):
    run = run_as_json(full_trajectory())
    run["steps"][0]["route"]["imported"] = False
    assert imported(store, "runs.jsonl", jsonio.dumps(run))[0].steps[0].route.imported


def test_importing_into_the_same_store_leaves_live_steps_as_they_are(store):
    original = full_trajectory()
    store.save([original.run, *original.steps])
    result = load(store, "runs.jsonl", lines(store), model="other")
    assert (result.added, result.updated, stored(store)) == (0, 0, [original])


def test_a_later_export_completes_a_run_and_an_earlier_one_does_not_undo_it(store):
    late = full_trajectory()
    early = Trajectory(dataclasses.replace(late.run, outcome=None, ended_at=None, error=None), late.steps[:1])
    for trajectory in (early, late, early):
        [result] = imported(store, "runs.jsonl", jsonio.dumps(run_as_json(trajectory)))
    assert run_as_json(result) == run_as_json(late)


def test_a_run_moved_to_another_arm_is_no_longer_randomised(store):
    [moved] = imported(store, "runs.jsonl", jsonio.dumps(run_as_json(full_trajectory())), arm="old")
    assert (moved.run.arm, moved.run.assignment, moved.run.share) == ("old", "imported", None)


def test_a_long_run_grows_in_step_with_its_length_and_still_comes_back_whole(store, other, monkeypatch):
    monkeypatch.setattr(export, "FULL_MESSAGE_BYTES", 2_000)
    messages = [ASK, *[CALL, RESULT] * 100, DONE]
    [original] = imported(store, "log.json", messages)
    steps = run_as_json(original)["steps"]
    assert steps[1]["messages"] == messages[:3]
    assert (steps[-1]["messages"], steps[-1]["new_messages"]) == (None, [CALL, RESULT])
    assert steps[-1]["earlier_messages"] == {"step": steps[-2]["id"], "count": 199}
    assert imported(other, "runs.jsonl", lines(store)) == [original]


def test_a_compact_export_says_everything_once_and_comes_back_whole(store, other, cli):
    tools = [{"type": "function", "function": {"name": "find", "description": "Finds a thing."}}]
    messages = [{"role": "system", "content": "Be kind."}, ASK, *[CALL, RESULT] * 40, DONE]
    [original] = imported(store, "log.json", {"messages": messages, "tools": tools})
    full, compact = cli("export").out, cli("export", "--compact").out
    for text in ("Finds a thing.", "Be kind.", ASK["content"]):
        assert (full.count(text), compact.count(text)) == (41, 1)
    assert imported(other, "runs.jsonl", compact.encode()) == [original]


def test_runs_that_reuse_step_ids_keep_all_their_steps(store):
    runs = [jsonio.dumps({**run_as_json(full_trajectory()), "id": name}) for name in ("r1", "r2")]
    for _ in range(2):
        assert [len(each.steps) for each in imported(store, "runs.jsonl", b"\n".join(runs))] == [2, 2]


def test_the_fixed_keys_are_enough_to_import(store):
    step = {
        "status": "ok",
        "replies": [DONE],
        "guidelines": ["g1"],
        "probe": {"agreement": 0.6, "shape": "split"},
    }
    run = {"id": "r", "task": "t", "arm": "guided", "outcome": {"passed": True}, "steps": [step]}
    [trajectory] = imported(store, "runs.jsonl", [run])
    assert (trajectory.run.passed, trajectory.steps[0].guidelines) == (True, ["g1"])


@pytest.mark.parametrize(
    ("run", "step", "place"),
    [
        ({"share": 2}, {}, "share"),
        ({"cost": "nan"}, {}, "cost"),
        ({"outcome": {"passed": "maybe"}}, {}, "outcome.passed"),
        ({}, {"usage": {"input": -1}}, "steps.0.usage.input"),
        ({}, {"steadied": {"held": [{"reply": 1}]}}, "steps.0.steadied.held.0.reply"),
        ({}, {"route": {"headers": {"a": 1}}}, "steps.0.route.headers.a"),
    ],
)
def test_a_bad_value_is_named_by_its_place(store, run, step, place):
    whole = run_as_json(full_trajectory()) | run
    whole["steps"][0] |= step
    assert f"line 1: '{place}'" in load(store, "runs.jsonl", jsonio.dumps(whole)).error


@pytest.mark.parametrize("skip_bad", [False, True])
def test_a_newer_format_is_refused(store, skip_bad):
    runs = jsonio.dumps(run_as_json(full_trajectory())) + b'\n{"format_version": 3}\n'
    error = load(store, "runs.jsonl", runs, skip_bad=skip_bad).error
    assert "line 2: this was exported in format 3" in error
    assert stored(store) == []
