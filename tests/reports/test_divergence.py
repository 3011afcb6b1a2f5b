import json
import re
import subprocess
import sys
from statistics import fmean

import pytest

from surefoot.reports import build_report, repeats
from surefoot.store import RunFilter
from tests.reports.runs import acted, call, codes, run, saved

REFUND, ESCALATE = call("refund", id=7), call("escalate", summary="They want their money back.")


def flaky(task, passes, failures, wrong=ESCALATE, **fields):
    return [acted(task, "P", REFUND, **fields) for _ in range(passes)] + [
        acted(task, "F", wrong, **fields) for _ in range(failures)
    ]


def test_a_recurring_contrast_is_grouped_and_strong_evidence_comes_first(store):
    saved(store, flaky("lone", 1, 1, call("refund", id=8)), flaky("a", 1, 1), flaky("b", 2, 1))
    saved(store, flaky("clear", 4, 4, call("cancel")), flaky("same", 1, 1, REFUND))
    found = build_report(store).divergence
    assert [[task.task for task in each.tasks] for each in found.contrasts] == [
        ["clear"],
        ["b", "a"],
        ["lone"],
    ]
    assert [each.tasks[0].strong for each in found.contrasts] == [True, False, False]
    assert (found.examined, found.unexplained, found.left_out) == (5, 1, 0)


def test_a_difference_between_arms_is_no_divergence(store):
    saved(store, flaky("a", 0, 3), flaky("a", 3, 0, arm="guided"), flaky("b", 1, 1, arm="guided"))
    (contrast,) = build_report(store).divergence.contrasts
    assert (contrast.arm, [task.task for task in contrast.tasks]) == ("guided", ["b"])


def test_bounds_are_stated(store, monkeypatch):
    monkeypatch.setattr(repeats, "MAX_STEPS", 31)
    saved(store, flaky("small", 1, 1), flaky("large", 20, 20))
    report = build_report(store)
    assert (report.divergence.examined, report.divergence.left_out) == (1, 1)
    (note,) = [note.text for note in report.notes if note.code == "divergence_bounded"]
    assert "1 of 2 flaky tasks" in note
    assert "only 30" in note


def test_runs_with_nothing_recorded_add_no_section(store):
    store.save([run("a", "P"), run("a", "F")])
    report = build_report(store)
    assert (report.divergence.examined, "divergence_bounded" in codes(report.notes)) == (0, False)


def test_answers_from_a_table_are_shown_as_text(cli, tmp_path):
    (path := tmp_path / "runs.csv").write_text("task,passed,answer\na,1,[red]x\na,0,\x1b[2Jy\na,0,\x1b[2Jy\n")
    cli("import", path)
    out = cli("report").out
    assert "[red]x (1 run, passed)" in out
    assert "\\x1b[2Jy (2 runs, all failed)" in out


def test_the_transfer_that_fails_a_tau2_task(cli, samples):
    cli("import", samples / "tau2/airline-grok3-task11-10trials.json")
    out = cli("report").out
    assert "transfer_to_human_agents (7 runs, all failed)" in out
    assert "get_user_details (3 runs, all passed)" in out
    (task,) = cli("report", "--json").json["divergence"]["contrasts"][0]["tasks"]
    assert (task["strong"], round(task["chance"] * 120, 6)) == (True, 1)


@pytest.mark.slow
def test_airline_tasks(cli, samples):
    cli("import", samples / "tau-bench/gpt-4o-airline.json")
    found = cli("report", "--json").json["divergence"]
    tasks = {task["task"]: task for each in found["contrasts"] for task in each["tasks"]}
    assert found["examined"] == 26
    assert not any(task["strong"] for task in tasks.values())
    assert [task["task"] for task in found["contrasts"][0]["tasks"]] == ["29", "41", "39", "47"]
    assert (tasks["31"]["arguments"], tasks["26"]["arguments"]) == (["reservation_id"], ["payment_id"])


@pytest.mark.slow
def test_no_model_library_is_loaded(store, tmp_path):
    saved(
        store,
        [acted("a", "P", "It costs 4 dollars in all."), acted("a", "F", "That will be 5 dollars, then.")],
    )
    program = (
        "import sys, pathlib; from surefoot.reports import build_report; from surefoot.store import Store\n"
        "assert build_report(Store(pathlib.Path(sys.argv[1]))).divergence.contrasts\n"
        "assert not {'torch', 'onnxruntime', 'sentence_transformers', 'litellm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, store.database.folder], check=True)


def calls_made(trajectory):
    """Each call's tool and arguments, and whether it got an error, read without the code under test."""
    last = trajectory.steps[-1]
    messages = [*last.request.messages, *last.response.replies]
    for at, message in enumerate(messages):
        for each in message.get("tool_calls") or ():
            results = (it["content"] for it in messages[at:] if it.get("tool_call_id") == each["id"])
            failed = (next(results, "") or "").startswith("Error")
            yield each["function"]["name"], json.loads(each["function"]["arguments"]), failed


def holds(summary, trajectories):
    made = [(each.run.passed, list(calls_made(each))) for each in trajectories]
    tool = (re.search(r"call (?:to )?(\w+)", summary) or [None, None])[1]
    any_result = "successfully" not in summary

    def arguments(calls):
        return [given for name, given, failed in calls if name == tool and (any_result or not failed)]

    if "different arguments" in summary:
        good, bad = ([arguments(calls) for passed, calls in made if passed == side] for side in (True, False))
        return all(good + bad) and not any(each in bad for each in good)
    if "change something" in summary:
        writes = ("book", "cancel", "send", "update", "transfer")
        tests = [lambda calls: any(name.startswith(writes) and not failed for name, _, failed in calls)]
    elif "a certain call" in summary:
        values = [item for _, calls in made for given in arguments(calls) for item in given.items()]
        tests = [
            lambda calls, item=item: any(item in given.items() for given in arguments(calls))
            for item in values
        ]
    else:
        assert re.fullmatch(r"(\w+ runs|Runs that) call \w+( successfully)? (where|pass|fail) .*", summary)
        tests = [lambda calls: bool(arguments(calls))]
    side = summary.startswith("Passing") or " pass more often" in summary
    for test in tests:
        have, lack = (
            [passed == side for passed, calls in made if test(calls) == has] for has in (True, False)
        )
        if "more often" not in summary and all(have) and not any(lack):
            return True
        if "more often" in summary and have and lack and fmean(have) > fmean(lack):
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("tau-bench/gpt-4o-airline.json", 26),
        ("tau2/airline-grok3-4tasks-4trials.json", 3),
        ("tau2/airline-tighter-grok3-4tasks-4trials.json", 2),
        ("tau2/airline-grok3-task11-10trials.json", 1),
    ],
)
def test_the_sentence_holds_for_the_runs_of_every_public_task(cli, samples, store, name, count):
    cli("import", samples / name)
    groups = build_report(store).divergence.contrasts
    said = {task.task: group.summary for group in groups for task in group.tasks}
    assert len(said) == count
    runs = {task: list(store.trajectories(RunFilter(task=task))) for task in said}
    assert {task: summary for task, summary in said.items() if not holds(summary, runs[task])} == {}
    if count == 26:  # the check can fail
        assert not holds("Passing runs call cancel_reservation where failing runs do not.", runs["30"])
        assert not holds(said["13"].replace(" successfully", ""), runs["13"])
