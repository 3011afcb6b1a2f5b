import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.dashboard.diffs import diffed, marked
from surefoot.records import Outcome, Probe, Request, Response, Run, Spending, Step
from surefoot.reports import build_report
from surefoot.store import Matched
from tests.dashboard.stores import calling, fill
from tests.reports.runs import runs, step
from tests.upstream import user


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def task_names(page):
    return re.findall(r'<b><a href="./task\?[^>]*>([^<]*)', page)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        pytest.param("", "surefoot demo", marks=pytest.mark.sqlite),
        ("tasks", "surefoot import"),
        ("decisions", "surefoot analyze"),
        ("guidelines", "surefoot learn"),
    ],
)
def test_an_empty_page_says_what_to_do(view, path, advice):
    assert advice in view(path)


def test_the_overview_has_the_reports_figures_and_every_caution(view, store):
    fill(store)
    page, report = view(""), build_report(store)
    lines = json.loads(re.search(r"data-chart='([^']*)'", page)[1])["lines"]
    assert lines[0]["values"] == list(report.arms["control"].pass_hat.values())
    assert lines[0]["low"] == [band.low for band in report.arms["control"].intervals.pass_hat.values()]
    assert lines[1]["values"] == list(report.arms["control"].pass_at.values())
    assert {note.code for note in report.comparison.warnings} >= {"not_randomised", "learned_tasks"}
    for note in (*report.comparison.warnings, *report.notes):
        assert re.split("[`-]", note.text)[0].strip() in words(page)
    assert report.comparison.summary.partition(": ")[2] in words(page)


def test_it_says_when_the_verdict_is_over_fewer_tasks_than_an_arm(view, store):
    store.save(runs(["PF", "PP"]) + runs(["PP", "PP"], "guided"))
    assert "runs that can be compared" not in view("")
    store.save(runs(["FF"], prefix="lone"))
    assert "runs that can be compared" in view("")


def test_unknown_figures_show_as_unknown(view, store):
    store.save(runs(["??E", "??"]))
    store.ledger.add("probe", Spending(5))
    page = view("")
    assert "one run passes – unknown without outcomes" in words(page)
    assert "Cost a run, $ unknown" in words(page)
    assert "Tokens 0 of 5,000,000 The cost is unknown" in words(page)
    assert "data-chart" not in page


def test_tasks_are_ranked_filtered_and_paged(view, store):
    store.save(runs(["PPPP", "FFFF", "PPPF", "PFPF", "?"]) + runs(["PP"] * 60, prefix="steady"))
    assert task_names(view("tasks"))[:5] == ["t3", "t2", "t1", "t4", "t0"]
    assert task_names(view("tasks", pile="flaky")) == ["t3", "t2"]
    assert task_names(view("tasks", q="T2")) == ["t2"]
    assert task_names(view("tasks", sort="newest"))[0] == "steady59"
    first, second = (task_names(view("tasks", page=number)) for number in (1, 2))
    assert (len(first), len({*first, *second})) == (50, 65)
    assert task_names(view("tasks", page=99)) == second
    assert "No run matches" in view("tasks", agent="other")


def test_search_reads_every_task_its_whole_request_and_run_ids(view, store):
    def asked(number, *messages):
        made = Run(f"ticket-{number}", f"{number:x}", started_at=number)
        return [made, Step(made.id, Request("chat", "m", messages=list(messages)), Response())]

    long = user("Hello. " * 200 + "Die STRASSE\nist zu. " + "Thanks. " * 200)
    example = user("An example."), {"role": "assistant", "content": "Its answer."}
    store.save(asked(0, *example, long, user("A second part.")))
    store.save([record for number in range(1, 2100) for record in asked(number, *example, user("Help."))])
    store.save([Run("later-ticket", "ff", started_at=5000)])
    for query, found in [
        ("straße ist", ["0"]),
        ("second part", ["0"]),
        ("ticket-255", ["ff"]),
        ("example", []),
    ]:
        assert task_names(view("tasks", q=query)) == found


def test_a_write_shows_on_the_next_view(view, store):
    store.save(made := runs(["PP"]))
    assert task_names(view("tasks", pile="flaky")) == []
    store.runs.grade({made[0].id: Outcome(False)})
    assert task_names(view("tasks", pile="flaky")) == ["t0"]


def test_stale_figures_show_their_age(view, store, monkeypatch):
    monkeypatch.setattr("surefoot.reports.snapshots.QUICK_SECONDS", 0)
    store.save(runs(["PP"]))
    assert "These figures are" not in view("")
    store.save(runs(["FF"]))
    assert re.search(r"These figures are \d+ seconds? old", view(""))


def test_a_new_text_does_not_show_the_old_ones_effect(view, store, monkeypatch):
    monkeypatch.setattr("surefoot.dashboard.views._LIST_SECONDS", 0)
    guideline = fill(store)
    store.save([Matched("g1", f"{arm}-{number}", 1) for arm in ("control", "guided") for number in range(6)])
    assert "6 of 6 passed with it and 3 of 6 without" in view("guideline", id="g1")
    guideline.text = "Another text."
    store.guidelines.save(guideline)
    assert "Not measured yet" in view("guideline", id="g1")


def test_a_long_run_is_paged_without_repeating_messages(view, store):
    messages, steps = [], []
    for number in range(1, 46):
        messages = [*messages, {"role": "user", "content": f"ask {number}."}]
        reply = {"role": "assistant", "content": f"reply {number}."}
        request = Request("chat", "m", messages=messages)
        steps.append(Step("r", request, Response(replies=[reply]), id=f"s{number}", started_at=number))
        messages = [*messages, reply]
    store.save([Run("r"), *steps])
    assert re.findall(r"ask (\d+)\.", view("run", id="r", step="s43")) == ["41", "42", "43", "44", "45"]


def test_injected_text_is_marked(view, store):
    fill(store)
    assert "Injected Added by Surefoot after the system text g1 Refund" in words(view("run", id="guided-0"))
    assert "Injected" not in view("run", id="control-0")


def test_a_decision_appears_once_and_leads_to_its_guideline(view, store):
    fill(store)
    same = [calling("refund", amount=1)] * 5
    store.steps.save_probe("control-1-step", Probe(same, [[0, 1, 2, 3, 4]], 1.0, "stable"))
    store.steps.save_probe("control-2-step", Probe(same, [[0, 1], [2, 3], [4]], 0.4, "scattered"))
    page = view("decisions")
    assert page.count('class="unstable"') == 1
    assert "flipped in 2 of 3 probes, mean agreement 66.7%" in page
    assert "guideline?id=g1" in page


def test_odd_runs_break_no_page(view, store):
    made = [Run("..", None, started_at=1e18), Run("a/b?c#d", "\u202e\ud800", started_at=-1e18, error="")]
    made += [run for arm in "abcdef" for run in runs(["PF", "E?"], arm)]
    store.save([*made, step(made[0], None, status="error", error="Boom"), step(made[1], agreement=0.5)])
    pages = [view(path) for path in ("", "tasks", "decisions")] + [view("task", name="t0")]
    pages += [view("", baseline="a", candidate="f"), *(view("run", id=run.id) for run in made[:2])]
    assert not any("\u202e" in page for page in pages)


@pytest.mark.parametrize(
    ("path", "values", "status", "message"),
    [
        ("", {"k": "x"}, 400, "k must be a whole number"),
        ("", {"k": 5000}, 400, "from 1 to 1000"),
        ("", {"since": "yesterday"}, 400, "2026-03-01"),
        ("", {"baseline": "controll"}, 400, "Did you mean 'control'"),
        ("tasks", {"pile": "flakey"}, 400, "Did you mean 'flaky'"),
        ("tasks", {"page": 0}, 400, "from 1 up"),
        ("task", {}, 404, "No run of task"),
        ("run", {"id": "nothing"}, 404, "no run with id"),
        ("guideline", {"id": "nothing"}, 404, "no guideline"),
    ],
)
def test_a_bad_address_is_explained(view, store, path, values, status, message):
    fill(store)
    assert message in words(view(path, status, **values))


def test_only_the_differing_parts_of_calls_are_marked():
    replies = [calling("book", user="u", legs=[{"day": day, "seat": "2A"}]) for day in (1, "1")]
    first, _, other = diffed([*replies, calling("ask")])
    assert [each.name for each in first.calls[0].arguments if each.differs] == ["legs[0].day"]
    assert other.calls[0].differs
    assert not diffed(replies)[0].calls[0].differs


@given(st.text("ab .\n", max_size=80), st.text("ab .\n", max_size=80))
def test_marking_keeps_the_whole_text(text, other):
    assert "".join(piece for piece, _ in marked(text, other)) == text
    assert not any(differs for _, differs in marked(text, text))


def test_the_html_report_keeps_the_gates_and_filters(cli, store, tmp_path):
    fill(store)
    result = cli("report", "--html", "out.html", "--task", "steady", "--json", "--fail-under", "0.5")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert result.json["arms"]["control"]["runs"] == 6
    assert "Gate passed" in page
    assert "refund-17" not in page
    assert not re.search(r'<form|(href|src)="(?!#|data:)', page)


def test_the_html_report_of_nothing_and_to_nowhere(cli, tmp_path):
    assert cli("report", "--html", "out.html").code == 0
    assert "No runs are recorded" in (tmp_path / "out.html").read_text(encoding="utf-8")
    for path in ("missing/out.html", "."):
        result = cli("report", "--html", path)
        assert (result.code, "Cannot write" in result.err) == (2, True)
    assert not list(tmp_path.glob(".surefoot-*"))
