"""What the pages and the terminal both say."""

import html
import re
import shlex

import pytest

from surefoot.config import load_settings
from surefoot.dashboard.commands import command
from surefoot.guidelines.conditions import in_words
from surefoot.records import Outcome, Request, Response, Run, Spending, Step
from surefoot.reports import build_report
from tests.dashboard.stores import calling, fill
from tests.dashboard.test_views import words
from tests.reports.runs import run, runs, step


def terminal(cli, *arguments):
    return " ".join(cli(*arguments).out.split())


def test_one_repeated_task_is_no_headline(view, store):
    store.save(runs(["P", "F"] * 20 + ["PPPPP"]))
    page = view("")
    assert "51.2% success 95% interval 35.1–67.1%, over 41 tasks" in words(page)
    assert "20 failed runs" in words(page)
    assert ("Pass^5 100%" in words(page), "data-chart" in page) == (False, False)


def test_a_mean_of_tasks_is_not_labelled_as_a_mean_of_runs(view, store):
    for arm in ("control", "guided"):
        store.save([*runs(["PPP"], arm, cost=1), *runs(["P"], arm, prefix="dear", cost=5)])
    page = words(view(""))
    assert ("Cost a run, $ 2 2" in page, "Cost a run, $ (mean of tasks) 3 3" in page) == (True, True)


def test_a_run_whose_every_call_failed_says_so(view, store, cli):
    dead, retried, graded = run("t", "?"), run("t", "?"), run("t", "F")
    failures = [step(each, None, status="error", error="HTTP 500") for each in (dead, dead, retried, graded)]
    store.save([dead, retried, graded, *failures, step(retried)])
    assert build_report(store).arms["control"].unanswered == 1
    for said in (terminal(cli, "report"), words(view(""))):
        assert "Every model call failed in 1 run" in said
    for said in (terminal(cli, "runs", "list"), words(view("task", name="t"))):
        assert re.search(rf"{dead.id} (?:(?!run-).)*unanswered", said)
        assert re.search(rf"{retried.id} (?:(?!run-).)*ungraded", said)
    assert f"{dead.id}: unanswered" in terminal(cli, "runs", "show", dead.id)
    assert "Every model call failed" in view("run", id=dead.id)
    assert view("tasks").count('class="mark unanswered" tabindex') == 1


def test_long_endings_and_arm_names_can_be_told_apart(view, store, cli):
    start = "After a long look at the order and the policy, " * 8
    arms = [f"openrouter/some-lab/a-model-with-a-very-long-name-{end}" for end in ("old", "new")]
    for arm in arms:
        store.save([run("t", "F", arm, answer=start + end) for end in ("refund", "refuse") * 2])
    assert re.search(r"2× [^×]*refund, 2× [^×]*refuse", terminal(cli, "report"))
    for path in ("", "tasks", "task"):
        page = html.unescape(view(path, name="t"))
        assert re.findall(r"openrouter/[^<\"…]*…(?![^<\"]*(?:old|new))", page) == [], path
    assert all(f"{end} (0 passed)" in words(page) for end in ("refund", "refuse"))


def test_an_edit_keeps_the_reason_and_disowns_the_trial(view, store, cli):
    guideline = fill(store)
    tallies = {"baseline": {"hits": 1, "samples": 8}, "guided": {"hits": 7, "samples": 8}}
    attempt = {"form": "manual", "text": guideline.text, "placement": "system", "helps": True, **tallies}
    again = {"baseline": {"hits": 2, "samples": 12}, "guided": {"hits": 11, "samples": 12}}
    spent = {"calls": 40, "tokens": 9, "cost": None, "model": "m", "prompt": "p"}
    guideline.trial = {"attempts": [attempt], "confirmation": again, "neighbours": [], **spent}
    guideline.status, guideline.reason = "candidate", "It concerns a write."
    guideline.conditions = {"get_order.status": ["paid"]}
    store.guidelines.save(guideline)
    page = words(view("guideline", id="g1"))
    assert "Again, on fresh samples 2 of 12 11 of 12" in page
    assert f"Only if {in_words(guideline.conditions)[0]}" in page
    assert "earlier version" not in page
    assert cli("guidelines", "edit", "g1", "--text", "Ask first.", "--version", 2).code == 2
    assert cli("guidelines", "edit", "g1", "--text", "Ask first.", "--version", 1).code == 0
    for said in (view("guideline", id="g1"), view("guidelines"), terminal(cli, "guidelines", "show", "g1")):
        assert ("of an earlier version" in said, "It concerns a write." in said) == (True, True)


def test_the_commands_keep_a_share_and_warn_of_a_text_that_cannot_fit(cli, monkeypatch):
    for arguments in (("ab", "--share", 0.1), ("off",)):
        cli("inject", *arguments)
    assert cli("inject", "ab", "--json").json["share"] == 0.1
    assert cli("inject", "reset", "--json").json["share"] == 0.5
    monkeypatch.setenv("SUREFOOT_INJECT__MAX_TOKENS", "20")
    assert "never injected" in cli("guidelines", "add", "Check it. " * 9, "--when", "A refund").err


def test_an_empty_pages_command_fills_that_pages_store(view, cli, tmp_path, monkeypatch):
    shown = html.unescape(re.search(r"<pre>surefoot (import[^<]*)", view(""))[1])
    (tmp_path / "runs.jsonl").write_text('{"task": "found", "passed": true}\n')
    monkeypatch.setenv("SUREFOOT_DATA", str(tmp_path / "another shell"))
    assert cli(*shlex.split(shown)).code == 0
    assert "found" in view("tasks")


def test_a_command_names_the_upstream_and_no_password():
    settings = load_settings(data="/a b", upstream="http://me:hunter2-secret@127.0.0.1:9/v1")
    variable, *rest = shlex.split(command(settings, "analyze"))
    assert re.fullmatch(r"SUREFOOT_UPSTREAM=http://.*127.0.0.1:9/v1", variable)
    assert ("hunter2" in variable, rest) == (False, ["surefoot", "analyze", "--data", "/a b"])


def attempt(text, hits, placement="system"):
    tallies = {"baseline": {"hits": 1, "samples": 8}, "guided": {"hits": hits, "samples": 8}}
    return {"form": "manual", "text": text, "placement": placement, "helps": True, **tallies}


def test_a_trial_says_which_wording_each_figure_is_of(view, store, cli):
    guideline = fill(store)
    spent = {"neighbours": [], "calls": 40, "tokens": 9, "cost": None, "model": "m", "prompt": "p"}
    guideline.trial = {"attempts": [attempt(guideline.text, 7), attempt("Other words.", 3)], **spent}
    store.guidelines.save(guideline)
    assert "1/8 without, 7/8 with" in words(view("guidelines"))
    page = words(view("guideline", id="g1"))
    assert "The text above after the system text 1 of 8 7 of 8" in page
    assert "“Other words.” after the system text 1 of 8 3 of 8" in page

    guideline.trial = {"attempts": [attempt(guideline.text, 2, "step")], **spent}
    store.guidelines.save(guideline)
    for said in (view("guideline", id="g1"), view("guidelines"), terminal(cli, "guidelines", "show", "g1")):
        assert ("of another text or placement" in said, "earlier version" in said) == (True, False)


def test_a_command_in_a_note_reaches_the_pages_store_but_a_report_names_no_folder(view, store, cli, data):
    store.save(runs(["?"]))
    commands = re.findall(r"<code>(surefoot [^<]*)", html.unescape(view("")))
    assert {tuple(shlex.split(each)[-2:]) for each in commands} == {("--data", str(data))}
    assert len(commands) > 2
    assert cli("report", "--html", data / "out.html").code == 0
    assert "--data" not in (data / "out.html").read_text(encoding="utf-8")


def test_an_arm_named_guided_says_when_it_had_no_guideline(view, store):
    made = run("t", "P", "guided")
    store.save([made, step(made)])
    assert "No run here has been given a guideline" in view("")
    fill(store)
    assert "No run here has been given a guideline" not in view("")


def test_tasks_learned_from_are_set_apart_only_in_a_comparison_and_count_their_grades(view, store, cli):
    fill(store)
    store.save([run("steady", "?")])
    assert "unseen control 1 7 6 100%" in terminal(cli, "report")
    store.save([run("refund-17", "P", "guided", experiment="alone")])
    assert "learned from" not in view("", experiment="alone")


@pytest.mark.parametrize(
    ("cost", "shown"), [(0.0000783, "$0.000078"), (0.05, "$0.05"), (1234.5, "$1,234.50")]
)
def test_money_reads_the_same_everywhere(view, store, cli, cost, shown):
    for arm, price in (("control", 1), ("guided", 2)):
        store.save(runs(["PP"] * 2, arm, cost=price))
    store.ledger.add("probe", Spending(5, 100, cost))
    assert f"5 calls ({shown})" in terminal(cli, "report")
    assert f"took $2.00 in guided, against $1.00 in control. Surefoot’s own calls: 5 ({shown})" in words(
        view("")
    )


def acting(task, number, passed, *replies):
    made = Run(f"{task}-{number}", task, outcome=Outcome(passed))
    request = Request("chat", "m", messages=[{"role": "user", "content": "Go."}])
    return [
        made,
        *(Step(made.id, request, Response(replies=[it]), started_at=at) for at, it in enumerate(replies)),
    ]


def test_endings_lead_with_the_changes_that_differ(store, cli):
    shared = [calling("book", seat=f"{row}A", note="1" * 90) for row in range(3)]
    for number in range(4):
        store.save(acting("t", number, number < 2, *shared, *[calling("cancel", id=7)] * (number < 2)))
    assert [each.text for each in build_report(store).tasks[0].endings] == [
        "cancel(id=7); and the 3 changes that every run makes",
        "only the 3 changes that every run makes",
    ]


def test_the_overview_leaves_out_no_divergence(view, store):
    for task in "abcdefgh":
        store.save(acting(task, 0, True, calling(f"send_{task}")) + acting(task, 1, False, calling("get_it")))
    page = words(view(""))
    assert "And 2 more" in page
    assert all(f"call send_{task} where" in page for task in "abcdefgh")
