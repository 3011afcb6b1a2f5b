import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from benchmarks import gate
from tests.reports.runs import run, runs

SAVED = Path("counts.json")
STEADY = ["PPPPP"] * 30


@pytest.fixture
def against(cli, store):
    """Saves one build's counts, and compares another's with them."""

    def compare(before, after, *options):
        store.save(runs(before, experiment="main") + runs(after, experiment="next"))
        assert cli("report", "--experiment", "main", "--save-counts", SAVED).code == 0
        ended = cli("report", "--experiment", "next", "--against", SAVED, "--json", *options)
        return ended.code, json.loads(ended.out)

    return compare


@pytest.mark.parametrize("case", [name for name in gate.CASES if "uneven" in name or "break" in name])
def test_error_rate_and_power_on_30_tasks(case):
    failed = gate.share_failed(gate.CASES[case], 30, experiments=200)
    assert failed <= 0.05 if case.startswith("unchanged") else failed >= 0.8


@pytest.mark.parametrize(
    ("before", "after", "code", "verdict", "words"),
    [
        (STEADY, STEADY, 0, "not_worse", "under about 16 points"),
        (STEADY, ["PPPPF"] * 2 + STEADY[2:], 0, "not_worse", "from 100% to 98.7%"),
        (STEADY, ["FFFFF", *STEADY[1:]], 1, "worse", "Pass^5 went from 100% to 96.7%"),
        (STEADY, ["PPPEE"] * 30, 1, "worse", "the pass rate went from 100% to 60%"),
        (["PPFFF"] * 30, STEADY, 0, "not_worse", "from 40% to 100%"),
        (["FFFFF"] * 6 + STEADY[6:], ["PPPPF"] * 30, 1, "worse", "from 80% to 80%"),
        (["P"] * 30, ["F"] * 5 + ["P"] * 25, 1, "worse", "Over 30 tasks, the pass rate"),
        (["PPPPP"] * 3, ["PPPPF"] * 3, 0, "too_few_runs", "Too few runs to tell"),
        (["PP"], ["PP"], 1, "unknown", "even if every one failed"),
        (STEADY, STEADY[:14], 1, "unknown", "14 of the 30 saved tasks"),
        (STEADY, ["?????"] * 30, 1, "unknown", "0 of the 30 saved tasks"),
        (STEADY, ["PPP??"] * 30, 1, "unknown", "60% of these"),
        (STEADY, STEADY[:25], 0, "not_worse", "Left out: 5 saved tasks."),
        (STEADY, STEADY + ["FFFFF"] * 20, 0, "not_worse", "Left out: 20 new tasks."),
    ],
)
def test_verdicts(against, before, after, code, verdict, words):
    ended, report = against(before, after)
    assert (ended, report["last_build"]["verdict"]) == (code, verdict)
    assert words in report["gates"][0]["text"]
    assert "includes_saved_runs" not in {note["code"] for note in report["notes"]}


def test_no_runs_fail_the_gate_and_are_not_saved(against, cli):
    code, report = against(STEADY, [])
    assert (code, report["gates"][0]["text"]) == (1, "Cannot be evaluated: there are no runs.")
    kept = SAVED.read_text()
    assert cli("report", "--experiment", "next", "--save-counts", SAVED).code == 2
    assert SAVED.read_text() == kept


@pytest.mark.parametrize(("marks", "saved"), [("PFFFF", 150), ("PPPPPP", 180)])
def test_only_a_build_that_passes_replaces_its_own_baseline(against, marks, saved):
    against(STEADY, [marks] * 30, "--save-counts", SAVED)
    assert sum(task["passed"] for task in json.loads(SAVED.read_text())["tasks"]) == saved


def test_the_file_has_a_line_for_each_of_the_candidates_tasks(cli, store):
    guided = [run("é", "P", "guided"), run("b", "E", "guided", agent="bot"), run("é", "?", "guided")]
    store.save([run("a", "P"), *guided, run(None, "P", "guided")])
    cli("report", "--save-counts", SAVED)
    assert SAVED.read_text(encoding="utf-8").splitlines() == [
        f'{{"surefoot_counts": 1, "arm": "guided", "last_run": "{guided[-1].id}", "tasks": [',
        '  {"agent": "bot", "task": "b", "passed": 0, "graded": 1},',
        '  {"task": "é", "passed": 1, "graded": 1, "ungraded": 1}',
        "]}",
    ]


def test_runs_that_include_the_saved_ones_get_a_warning(against, cli):
    against(STEADY, ["PPPPF"] * 30)
    assert "include the saved ones" in cli("report", "--against", SAVED).out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor(cli, store, encoding):
    store.save(runs(STEADY, prefix="café"))
    cli("report", "--save-counts", SAVED)
    text = json.dumps(json.loads(SAVED.read_bytes()), indent=4, sort_keys=True, ensure_ascii=False)
    SAVED.write_text(unicodedata.normalize("NFD", text), encoding=encoding, newline="\r\n")
    assert cli("report", "--against", SAVED, "--json").json["last_build"]["mean"]["tasks"] == 30


def listing(*tasks):
    return '{"surefoot_counts": 1, "arm": "a", "tasks": [\n' + ",\n".join(tasks) + "]}"


ONE = '{"task": "a", "passed": 1, "graded": 2}'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "is not a file of counts"),
        ('{"k": 5, "arms": {}}', "is not a file of counts"),
        ('{"surefoot_counts": 2}', "a later release"),
        ('{"surefoot_counts": null}', "'surefoot_counts': Input should be 1"),
        ('{"surefoot_counts": 1, "arm": "a", "tasks": 3}', "'tasks': Input should be a valid list"),
        (listing(ONE, ONE), "line 3: task 'a' is listed twice"),
        (listing(ONE, '{"task": "b", "passed": 3, "graded": 2}'), "line 3: more runs passed"),
        (listing('{"task": "b", "passed": -1, "graded": 2}'), "line 2: 'passed'"),
        (listing('{"task": "b", "passed": 1, "graded": 1e12}'), "line 2: 'graded'"),
        (listing(ONE, "<<<<<<< HEAD"), "line 3: this is not valid JSON"),
    ],
)
def test_a_bad_file(cli, text, problem):
    SAVED.write_text(text)
    ended = cli("report", "--against", SAVED)
    assert (ended.code, ended.out) == (2, "")
    assert problem in ended.err


def test_names_stay_text_in_markdown(against, store):
    name = "a|b <img src=x> [c](http://d.example) **e** `f` @g #1 &amp;\n# h\\"
    store.save([run(name, mark, experiment=build) for build, mark in [("main", "P"), ("next", "F")] * 5])
    against(STEADY, STEADY, "--markdown", "summary.md")
    text = Path("summary.md").read_text(encoding="utf-8")
    assert text.startswith("### Surefoot: failed\n\n**`--against` failed.** Less reliable")
    parts = [token.children for token in MarkdownIt().enable("table").parse(text) if "img" in token.content]
    [[cell]] = parts
    assert cell.content.replace("\u2060", "") == name.replace("\n", " ")
    assert not any(link in cell.content for link in ("@g", "#1", "://"))
    assert "| 5 of 5 | 0 of 5 |" in text


def test_eval(cli, monkeypatch):
    Path("tasks.jsonl").write_text("".join(f'{{"id": {n}, "input": "a", "expected": "a"}}\n' for n in "12"))

    def evaluate(function, *options):
        return cli("eval", "tasks.jsonl", "--k", 3, "--arm", "control", "--function", function, *options)

    monkeypatch.syspath_prepend(".")
    for flag in ("--against", "--save-counts", "--markdown"):
        ended = evaluate("string:capwords", flag, "no/such.json")
        assert (ended.code, "no/such.json" in ended.err, "Experiment" in ended.err) == (2, True, False)
    assert evaluate("textwrap:dedent", "--save-counts", SAVED).code == 0
    assert evaluate("textwrap:dedent", "--against", SAVED).code == 0
    ended = evaluate("string:capwords", "--against", SAVED)
    assert ended.code == 1
    assert "--against FAILED: Less reliable" in ended.out


@pytest.mark.slow
def test_the_example(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    examples = Path(__file__).parents[2] / "examples"
    command = ["sh", examples / "gate.sh", examples / "eval_tasks.yaml", "--", "echo"]
    assert [subprocess.run([*command, answer]).returncode for answer in ("billing", "sales")] == [0, 1]
    assert "Pass^5 went from 50% to 0%" in Path("summary.md").read_text(encoding="utf-8")
