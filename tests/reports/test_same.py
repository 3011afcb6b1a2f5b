"""Same^k in the report, and the random sample that it rests on."""

import random
import re
from collections import Counter
from dataclasses import replace
from statistics import mean

import pytest

from surefoot.probing.sampled import is_sampled, steps_to_probe
from surefoot.records import Probe
from surefoot.reports import build_report
from surefoot.store import RunFilter
from tests.decisions.test_messages import ASKED, DESK, TOOLS
from tests.reports.runs import codes, run, step
from tests.scripted import Model
from tests.upstream import calls, says, user


def probe(matching, **fields):
    samples = [says("ok")] * 5
    return Probe(samples, agreement=1.0, matching=matching, **{"sampled": True} | fields)


@pytest.fixture
def add(store):
    def add_run(mark, *probes, arm="control"):
        made = run(None, mark, arm)
        steps = [replace(step(made), probe=each) for each in probes]
        store.save([made, *steps])
        return [each.id for each in steps]

    return add_run


def same_of(store, arm="control", k=5):
    return build_report(store, k=k).arms[arm].same_hat


def test_by_arm_with_a_floor_where_there_are_outcomes(add, store):
    add("P", probe(5), probe(4))
    add("F", probe(5))
    add("?", probe(5), probe(2))
    add("?", probe(5), arm="guided")

    found = same_of(store)
    assert (found.estimate, found.runs, found.floor.estimate, found.floor.runs) == (0.4, 3, 0.1, 2)
    assert found.low < 0.1 < 0.9 < found.high
    assert same_of(store, k=2).estimate == pytest.approx((0.8 + 1 + 0.4) / 3)
    assert (same_of(store, "guided").estimate, same_of(store, "guided").floor) == (1, None)


def test_aimed_probes_count_only_once_nothing_is_left_out(add, store):
    add("?", probe(0, sampled=False))
    [waiting] = add("?", None)
    assert same_of(store) is None
    add("?", probe(5), probe(5, sampled=False))
    assert (same_of(store).estimate, same_of(store).runs) == (1, 1)
    store.steps.save_probe(waiting, probe(0, sampled=False))
    assert same_of(store).runs == 3


def test_probing_again_keeps_a_run_in_the_sample(add, store):
    add("?", None)
    [sampled] = add("?", probe(5))
    store.steps.save_probe(sampled, probe(4, sampled=False))
    assert same_of(store).estimate == 0.2


def test_unfinished_runs_widen_the_interval_and_are_named(add, store):
    for _ in range(20):
        add("?", probe(5, raised=True))
        add("?", probe(5), None)
    report = build_report(store)
    found = report.arms["control"].same_hat
    assert (found.estimate, found.runs, found.raised) == (1, 20, 20)
    assert found.low < 0.5
    assert len(steps_to_probe(store, RunFilter(), 1)) == 20
    assert {"same_assumes", "same_partial", "same_raised"} <= set(codes(report.notes))


def test_too_few_samples_for_k(add, store):
    add("?", probe(5))
    report = build_report(store, k=7)
    assert report.arms["control"].same_hat is None
    assert "lacks 6 usable samples" in report.notes[-1].text


def test_the_sample_is_of_whole_runs_in_each_arm_and_resumes(add, store):
    made = [add("?", None, probe(0, sampled=False), arm=arm) for arm in ["control"] * 20 + ["guided"] * 2]
    waiting = steps_to_probe(store, RunFilter(), 5)
    chosen = [waiting[at : at + 2] for at in range(0, len(waiting), 2)]
    assert len(chosen) == 7
    assert all(each in made for each in chosen)
    assert all(each in chosen for each in made[-2:])

    store.steps.save_probe(waiting[0], probe(5))
    assert steps_to_probe(store, RunFilter(), 5) == waiting[1:]
    assert steps_to_probe(store, RunFilter(ids=(store.steps.get(waiting)[-1].run_id,))) == []


@pytest.mark.slow
def test_a_desk_that_rewords_every_reply(open_surefoot, recorded, cli, tmp_path):
    asked = Counter()
    point_of = {text: point for point, texts in DESK.items() for text in texts}

    def desk(messages):
        # Probes run on another thread, so one shared generator would differ from run to run.
        asked[sent := str(messages)] += 1
        rng = random.Random(f"{sent} {asked[sent]}")
        if len(messages) == 1:
            return calls("find", f"call_{rng.random()}") | {"content": rng.choice(DESK["ask"])}
        offer = "confirm" if rng.random() < 0.9 else "refuse"
        return rng.choice(DESK[offer if messages[-1]["role"] == "tool" else "close"])

    sf = open_surefoot(probe={"rate": 0.5, "queue": 1000, "concurrency": 1})
    complete = sf.wrap(Model(desk))
    for ticket in range(100):
        with sf.run(id=ticket):
            messages = [user(f"Ticket {ticket}: please refund my order.")]
            for answer in (ASKED[0] | {"role": "tool"}, user("Yes"), None):
                reply = complete(model="m", messages=list(messages), tools=TOOLS)["choices"][0]["message"]
                messages += [reply, answer]
    runs = recorded(sf)

    assert all(bool(step.probe) == is_sampled(each.run.id, 0.5) for each in runs for step in each.steps)
    probes = [step.probe for each in runs for step in each.steps if step.probe]
    made = [["call" if "tool_calls" in s else point_of[s["content"]] for s in p.samples] for p in probes]
    arm = cli("report", "--json").json["arms"]["guided"]
    assert arm["agreement"] == pytest.approx(mean(max(map(m.count, m)) / 5 for m in made), abs=0.01)
    assert arm["reworded_steps"] > len(probes) / 3
    same = arm["same_hat"]
    assert same["runs"] == len(probes) / 3
    assert 0.2 < same["low"] < 0.9**5 + 0.1**5 < same["high"] < 0.95

    shown = cli("report").out
    assert "Same^5: 5 runs decide alike" in shown
    assert re.search(rf"differ in wording only +{arm['reworded_steps']}\b", shown)
    sampled = next(each for each in runs if each.steps[-1].probe)
    worded = len({each["content"] for each in sampled.steps[-1].probe.samples})
    assert f"stable, agreement 100%, in {worded} wordings" in cli("runs", "show", sampled.run.id).out
    cli("report", "--html", page := tmp_path / "report.html")
    assert "5 runs of a task would make the same decisions" in page.read_text().split("</section>")[0]
    assert f"{arm['reworded_steps']} of them differ in wording only" in page.read_text()
