"""Decision points, findings, steadied steps, banners, and a large store's first view."""

import json
import re
import threading
import time

import pytest

from surefoot.config import load_settings
from surefoot.dashboard import cached, views
from surefoot.dashboard.banners import server_banners
from surefoot.probing.backoff import Backoff
from surefoot.records import REGRADED, Probe, Spending
from surefoot.reports import build_report
from surefoot.telemetry.monitoring import Counters
from tests.dashboard.stores import calling, fill, repairs, returns
from tests.dashboard.test_views import words
from tests.reports.runs import runs, step, traffic


def banners(page):
    found = re.search(r'<ul class="banners".*?</ul>', page, re.DOTALL)
    return words(found[0]) if found else ""


def test_the_overview_answers_three_questions_in_order(view, store):
    fill(store)
    repairs(store)
    store.ledger.add("probe", Spending(5, 100, 0.25))
    answers = words(re.search(r'class="answers".*?id="dependable"', view(""), re.DOTALL)[0])
    expected = ["How dependable", "Where does it go wrong", "1 decision point", "repaired 33 steps"]
    expected += ["Is Surefoot helping?", "Steadying drew 45 further samples", "own calls: 5 ($0.25)"]
    assert sorted(expected, key=answers.index) == expected


def test_two_models_are_not_taken_for_surefoots_effect(view, store):
    store.save(runs(["PF"] * 6, "small") + runs(["PP"] * 6, "large"))
    page = words(view(""))
    assert "100% Pass^2" in page
    assert "Which arm is better?" in page
    assert "Surefoot helping" not in page


def test_a_decision_point_has_its_actions_facts_runs_and_guideline(view, store, cli, tmp_path):
    returns(store)
    [point] = build_report(store).points
    assert (point.actions, point.steps, point.guidelines) == (["credit", "refund"], 64, ["g-returns"])
    assert f"point?id={point.id}" in view("")
    assert "credit or refund, a write" in " ".join(cli("report").out.split())
    assert cli("report", "--html", "out.html").code == 0
    for page in (view("point", id=point.id), (tmp_path / "out.html").read_text(encoding="utf-8")):
        credit, refund = map(words, re.findall(r'class="branch option".*?</section>', page, re.DOTALL))
        assert "30 of 30 get_order.days is at least 30 no outcomes" in credit
        assert "6 of 30 get_order.days is at most 29 0 in passing runs, 6 in failing ones" in credit
        assert "24 of 30 get_order.days is at most 29 24 in passing runs, 0 in failing ones" in refund
        assert "return-5" in credit
        assert "at least 30" not in refund
        assert "conditional learned here Refund within 30 days. Given at 4 steps: 4 refund" in words(page)
    assert "No such decision point" in view("point", 404, id="nothing")


def test_a_point_says_when_it_counts_only_some_steps(view, store, monkeypatch):
    returns(store)
    monkeypatch.setattr("surefoot.dashboard.point.MAX_STEPS", 40)
    page = words(view("point", id=build_report(store).points[0].id))
    assert "These counts are of 32 of its 64 steps" in page
    assert 'Take order 1 back. get_order returned: {"days": 1}' in page


def test_a_point_keeps_its_guideline_once_the_sources_are_old(store):
    returns(store)
    guideline = store.guidelines.get("g-returns")
    guideline.sources = []
    store.guidelines.save(guideline)
    assert build_report(store).points[0].guidelines == ["g-returns"]


@pytest.mark.parametrize(("matching", "share"), [(3, 2 / 6), (2, 3 / 6), (0, 3 / 6)])
def test_a_steps_own_reply_counts_with_the_samples_that_agree(store, matching, share):
    [run], tools = runs(["?"]), {3: "refund", 2: "credit", 0: "escalate"}
    taken = step(run, calling(tools[matching]))
    samples = [calling("refund")] * 3 + [calling("credit")] * 2
    taken.probe = Probe(samples, [[0, 1, 2], [3, 4]], 0.6, "split", wordings=2, matching=matching)
    store.save([run, taken])
    assert build_report(store).points[0].flip_rate == pytest.approx(share)


def test_a_steadied_step_shows_what_was_held_back_why_and_what_the_agent_got(view, store):
    repairs(store)
    for page in (view("run", id="steadied-0-0"), view("findings", kind="changed", page=2)):
        shown = words(page)
        assert 'First reply, held back delete id "42" invented It uses a value that nobody gave it' in shown
        assert 'The agent got Drawn after Surefoot added Call search first. search name "Ann"' in shown
    vote = words(view("run", id="steadied-0-19"))
    assert "changed by a vote 4 samples First reply, held back archive Another reply led the vote" in vote
    assert "The agent got 3 samples search" in vote
    unrepaired = words(view("findings", check="invented", tool="delete"))
    assert unrepaired.count("not repaired 2 samples") == 3
    assert "repaired 2 samples First" not in unrepaired
    assert "No finding matches" in view("findings", check="invented", tool="other")


def test_repairs_are_charted_apart_from_votes(view, store, cli):
    repairs(store)
    chart = json.loads(re.findall(r"data-chart='([^']*)'", view(""))[-1])
    assert chart["lines"][0]["values"] == [18 / 20, 10 / 20, 5 / 20]
    assert "Repaired 33 of 60 steps: 18 of 20 before" in " ".join(cli("report").out.split())
    assert "A vote changed 3 more" in view("")


@pytest.mark.parametrize(
    ("spent", "banner"),
    [
        (Spending(1700, 100, 0.1), ""),
        (Spending(1796, 100, 0.1), "Probes have stopped .* 3,000 calls"),
        (Spending(3000, 100, 0.1), "Probes and learning have stopped"),
        (Spending(100, 100, 9.9), r"Probes and learning have stopped .* \$10"),
        (Spending(100, 5_000_000), "Probes and learning have stopped .* tokens"),
    ],
)
def test_a_used_budget_is_a_banner_on_every_page(view, store, spent, banner):
    store.ledger.add("probe", spent)
    for path in ("", "guidelines"):
        assert re.match(banner or "$", banners(view(path)))


def test_a_guideline_that_surefoot_retired_is_a_banner_once(view, store, cli, tmp_path):
    guideline = fill(store)
    guideline.status, guideline.reason = "retired", "Retired by hand."
    store.guidelines.save(guideline)
    assert banners(view("")) == ""
    guideline.reason = REGRADED
    store.guidelines.save(guideline)
    assert "retired 1 guideline" in cli("report", "--html", "out.html").out
    for page in (view(""), (tmp_path / "out.html").read_text(encoding="utf-8")):
        assert "retired 1 guideline" in banners(page)
        assert page.count("retired 1 guideline") == 1


def test_a_run_that_went_without_its_guidelines_is_a_banner_for_a_while(view, store):
    store.save(runs(["P"], degraded=True, started_at=time.time() - 1000))
    assert banners(view("")) == ""
    store.save(runs(["PP"], degraded=True, started_at=time.time()))
    assert "could not be given to 2 runs" in banners(view(""))


def test_what_the_server_skipped_is_a_banner_for_a_while(monkeypatch):
    counters, backoff = Counters(), Backoff(live=True)
    counters.warn("refused", "malformed_http")
    assert server_banners(counters, backoff) == []
    counters.failed("index", OSError("Chroma is down"))
    backoff.note(None)
    paused, failed = server_banners(counters, backoff)
    assert "paused for 60 more seconds" in paused
    assert "(index: OSError: Chroma is down)" in failed
    later = time.monotonic() + 901
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert server_banners(counters, backoff) == []


def test_a_brief_report_has_the_whole_ones_rates_and_verdict(store):
    fill(store)
    store.save(traffic(200, 0.5, 0.9, tasks=20))
    whole, brief = (build_report(store, settings=load_settings(), brief=flag) for flag in (False, True))
    later = {"measures", "metrics", "failing", "same_answer"}
    assert brief.comparison.model_dump(exclude=later) == whole.comparison.model_dump(exclude=later)
    for name, arm in whole.arms.items():
        assert brief.arms[name].model_dump(exclude=later) == arm.model_dump(exclude=later)
    assert brief.arms["control"].probed_steps == 1


def test_a_large_store_shows_its_rates_first_and_then_the_rest_or_its_error(view, store, monkeypatch):
    fill(store)
    monkeypatch.setattr(views, "LARGE_STORE", 1)
    allowed, whole = threading.Event(), cached.report

    def slow(source, scope, brief=False):
        assert brief or allowed.wait(60)
        return whole(source, scope, brief=brief) if brief or scope.k == 5 else 1 / 0

    def reloaded(**values):
        deadline = time.monotonic() + 60
        while "data-reload" in (page := view("", **values)):
            assert time.monotonic() < deadline
        return words(page)

    monkeypatch.setattr(cached, "report", slow)
    first = words(view(""))
    assert "100% Pass^5" in first
    assert "Still reading" in first
    assert "Nothing found" not in first
    allowed.set()
    assert "1 decision point" in reloaded()
    with pytest.raises(ZeroDivisionError):
        reloaded(k=4)
