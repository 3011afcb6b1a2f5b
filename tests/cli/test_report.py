import json

import pytest

from surefoot.reports import build_report
from tests.reports.runs import run, runs


def words(result):
    return " ".join(result.out.split())


def test_json_is_the_report_model(cli, store):
    store.save(runs(["PPF"] * 6) + runs(["PPP"] * 6, "guided"))
    printed = cli("report", "--k", 3, "--json").json
    assert printed == build_report(store, k=3).model_dump(mode="json")
    fixed = {
        "tasks",
        "runs",
        "errored",
        "ungraded",
        "mean",
        "tasks_at_k",
        "gap",
        "pass_hat",
        "pass_at",
        "triage",
    }
    assert fixed <= set(printed["arms"]["control"])
    assert {"baseline", "candidate", "method", "pass_hat", "mean", "metric", "verdict"} <= set(
        printed["comparison"]
    )


def test_the_terminal_leads_with_the_verdict(cli, store):
    store.save(runs(["PPF"] * 8, cost=1.0) + runs(["PPP"] * 8, "guided", cost=1.5, tags=("hard",)))
    shown = words(cli("report", "--k", 3, "--by", "tag"))
    assert shown.startswith("guided is better than control")
    for row in (
        "Tasks that are flaky 8 0",
        "Cost a run, $ (mean of tasks) 1 1.5 +0.5",
        "hard guided 8 24",
        "Warning: The arms",
    ):
        assert row in shown


def test_crashes_are_shown_and_no_pass_2(cli, store):
    store.save(runs(["P", "E", "E", "E"]))
    shown = words(cli("report"))
    assert "errored 3 (75%)" in shown
    assert "Success rate (Pass^1) 25%" in shown
    assert "Pass^2" not in shown


def test_errors_alone_are_not_shown_as_a_success_rate(cli, store):
    store.save(runs(["??", "?E"]))
    shown = words(cli("report"))
    assert "none with an outcome" in shown
    assert "Success rate" not in shown


def test_many_arms_get_a_row_each(cli, store):
    store.save([run("a", "P", f"arm{number}") for number in range(8)])
    assert "arm7 1 1 100%" in words(cli("report"))


def test_recorded_text_stays_text(cli, store):
    odd = "[red]x[/red]\x1b[2J"
    fields = {"answer": odd, "metrics": {odd: 1}, "tags": (odd,)}
    store.save([run(odd, "F", arm, **fields) for arm in ("control", odd) * 2])
    result = cli("report", "--by", "tag", "--fail-under", 0.5)
    assert "\x1b" not in result.out + result.err
    assert "[red]x[/red]\\x1b[2J: 0 of 2 passed" in result.out


@pytest.mark.parametrize(
    "flags",
    [
        ["--agent", "a"],
        ["--experiment", "e"],
        ["--model", "m"],
        ["--tag", "x", "--tag", "y"],
        ["--task", "one"],
        ["--until", "2000-01-01"],
    ],
)
def test_filters(cli, store, flags):
    wanted = run("one", "P", agent="a", experiment="e", model="m", tags=("x", "y"), started_at=5)
    store.save([wanted, run("two", "F", tags=("x",))])
    assert cli("report", "--json", *flags).json["arms"]["control"]["mean"] == 1
    assert cli("report", "--json", "--since", "2000-01-01").json["arms"]["control"]["mean"] == 0


@pytest.mark.parametrize(
    ("tasks", "flags", "code", "text"),
    [
        (["PP", "PF", "FF", "PF", "PF"], ["--k", 2, "--fail-under", 0.2], 0, "20%, not under 20%"),
        (["PP", "PF"], ["--k", 2, "--fail-under", 0.51], 1, "50%, under 51%"),
        (["PP", "PP"], ["--fail-under", 0], 1, "Cannot be evaluated"),
        (["PPPPP", "F", "F"], ["--fail-under", 0.9], 1, "1 of 3 tasks"),
        (["??", "E"], ["--k", 1, "--fail-under", 0], 1, "no run in control has an outcome"),
        ([], ["--fail-under", 0], 1, "there are no runs"),
        (["PP"], ["--fail-if-worse"], 1, "needs two arms"),
    ],
)
def test_gates(cli, store, tasks, flags, code, text):
    store.save(runs(tasks))
    result = cli("report", *flags)
    assert result.code == code
    assert text in words(result)


def test_the_floor_is_for_the_candidate(cli, store):
    store.save(runs(["F"] * 6) + runs(["P"] * 6, "guided"))
    assert cli("report", "--k", 1, "--fail-under", 0.9).code == 0
    assert cli("report", "--k", 1, "--fail-under", 0.9, "--candidate", "control").code == 1


def test_a_failed_gate_still_prints_clean_json(cli, store):
    store.save(runs(["PPPPP"] * 8) + runs(["FFFFF"] * 8, "guided"))
    result = cli("report", "--json", "--fail-if-worse")
    assert (result.code, json.loads(result.out)["gates"][0]["passed"]) == (1, False)
    assert "guided is worse than control" in result.err


@pytest.mark.parametrize(
    "flags",
    [
        ["--k", 0],
        ["--fail-under", 80],
        ["--fail-under", "nan"],
        ["--by", "colour"],
        ["--baseline", "x"],
        ["--since", "x"],
    ],
)
def test_bad_input_exits_2(cli, store, flags):
    store.save(runs(["P"]))
    result = cli("report", *flags)
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("Error: ")
