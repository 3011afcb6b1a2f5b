"""Findings and held-back replies in the store, the report and the commands."""

import json
import shutil
from pathlib import Path

import pytest

from surefoot.config import load_settings
from surefoot.reports import build_report
from tests.faults.trouble import files_holding
from tests.scripted import Model
from tests.steadying.desk import ASK, GUESS, SEARCH, TOOLS
from tests.steadying.test_draws import in_turn
from tests.upstream import calls


def record(sf, *replies, passed=None):
    with sf.run() as run:
        sf.wrap(Model(in_turn(*replies)))(model="m", messages=[ASK], tools=TOOLS)
        if passed is not None:
            run.outcome(passed=passed)
    sf.close()
    return run.id


def test_the_report_gives_them_with_the_pass_rate_of_their_runs(sf, cli):
    runs = [
        record(sf, reply, passed=passed)
        for reply, passed in [(GUESS, False), (GUESS, True), (GUESS, None), (SEARCH, True)]
    ]
    counts = {"runs": 3, "graded": 2, "passed": 1, "pass_rate": 0.5}
    assert cli("report", "--json").json["findings"] == [
        {"check": "invented", "tool": "update_customer", "steps": 3, **counts}
    ]
    shown = " ".join(cli("report").out.split())
    assert "3 runs of 4 had a finding. Of those, 50% (1/2) passed, against 100% (1/1) of the others." in shown
    assert "finding (invented, update_customer)" in cli("runs", "show", runs[0]).out
    assert cli("report", "--json", "--agent", "other").json["findings"] == []


def test_a_steadied_step_is_shown_exported_and_imported(open_surefoot, cli, tmp_path):
    run = record(open_surefoot(steady={"checks": True}), GUESS, SEARCH)
    shown = cli("runs", "show", run).out
    assert "held back (invented): update_customer" in shown
    report = cli("report", "--json").json
    drawn, counts = report["arms"]["guided"]["steadying"], ("steps", "samples", "changed", "repaired")
    assert (report["findings"], [drawn[name] for name in counts]) == ([], [1, 2, 1, 1])
    Path("runs.jsonl").write_text(exported := cli("export").out)
    assert cli("import", "runs.jsonl", "--data", tmp_path / "other").code == 0
    assert cli("export", "--data", tmp_path / "other").out == exported


@pytest.mark.slow
def test_imported_steps_are_checked_again_once_they_have_tools(cli, store):
    Path("run.json").write_text(json.dumps([ASK, calls("search_customer", query="Ann")]))
    Path("tools.json").write_text(json.dumps(TOOLS))
    cli("import", "run.json")
    assert build_report(store).findings == []
    cli("import", "run.json", "--tools", "tools.json")
    assert [each.check for each in build_report(store).findings] == ["schema"]


def test_an_earlier_releases_steps_are_checked_by_the_next_report(cli, data, store):
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0/store.zip", data)
    assert "unchecked" in [note.code for note in build_report(store).notes]
    assert "unchecked" not in [note["code"] for note in cli("report", "--json").json["notes"]]


def test_held_back_replies_are_redacted_and_pruned(open_surefoot, cli, data):
    redacted = open_surefoot(steady={"checks": True}, redact={"patterns": ["C-999"]})
    record(redacted, GUESS, SEARCH)
    quoting = {"checks": True, "functions": [lambda _, reply: None if reply == SEARCH else "Not C-999."]}
    record(open_surefoot(steady=quoting, redact={"patterns": ["C-999"]}), "Done.", SEARCH)
    record(redacted := open_surefoot(redact={"patterns": ["C-999"]}), GUESS)
    assert files_holding("C-999", data) == []
    assert [each.runs for each in redacted.report().findings] == [1]

    run = record(open_surefoot(steady={"checks": True}), GUESS, SEARCH)
    kept = record(open_surefoot(steady={"checks": True}), calls("get_customer", customer_id="C-555"), SEARCH)
    assert cli("prune", "--run", run).code == 0
    assert files_holding("C-999", data) == []
    assert "C-555" in cli("runs", "show", kept).out


def test_the_spool_keeps_them(open_surefoot, recorded, store):
    record(open_surefoot(steady={"checks": True, "max_samples": 2}), GUESS, GUESS)
    [step] = recorded()[0].steps
    store.spool.add([step])
    [back] = store.spool.read(store.spool.files()[0])
    assert (back.findings, back.steadied) == (step.findings, step.steadied)
    assert back.findings
    assert back.steadied.held


def test_settings_come_from_variables_and_arguments(monkeypatch):
    monkeypatch.setenv("SUREFOOT_STEADY__VOTE", "writes")
    monkeypatch.setenv("SUREFOOT_STEADY__FUNCTIONS", '["operator:eq"]')
    steady = load_settings(steady={"checks": True}).steady
    assert (steady.checks, steady.vote, steady.functions[0].__name__) == (True, "writes", "eq")


@pytest.mark.parametrize(
    ("file", "found"),
    [
        (
            "tau-bench/gpt-4o-airline.json",
            {("repeat", "book_reservation"): 7, ("invented", "update_reservation_flights"): 4},
        ),
        ("chat/zava-tooluse-valid.jsonl", {("invented", "get_order_details"): 32}),
        ("chat/appworld_venmo_task_trajectory.json", {}),
        ("tau2/airline-grok3-4tasks-4trials.json", {}),
    ],
)
@pytest.mark.slow
def test_public_runs_get_only_the_findings_that_hold_when_read(samples, cli, file, found):
    assert cli("import", samples / file).code == 0
    assert {
        (row["check"], row["tool"]): row["steps"] for row in cli("report", "--json").json["findings"]
    } == found
