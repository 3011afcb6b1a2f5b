import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.errors import InputError
from surefoot.records import Spending
from surefoot.reports import Report, build_report
from surefoot.reports.gates import check_gates
from surefoot.reports.terminal import print_report
from surefoot.store import RunFilter, Store
from tests.reports.runs import codes, run, runs, step


def test_one_pass_and_three_crashes(store):
    store.save(runs(["P", "E", "E", "E"]))
    report = build_report(store, k=2)
    arm = report.arms["control"]
    assert (arm.pass_hat, arm.errored, arm.gap, arm.tasks_at_k) == ({"1": 0.25, "2": None}, 3, None, 0)
    assert arm.triage == {"always_pass": 0, "flaky": 0, "always_fail": 0}
    assert codes(report.notes) == {"no_repeats"}
    assert report.comparison is None


def test_tasks_weigh_equally_and_short_ones_are_left_out_of_pass_hat(store):
    store.save(runs(["PPPF", "PPP", "F", "PF?", "??"]))
    report = build_report(store, k=3)
    arm = report.arms["control"]
    assert (arm.tasks, arm.runs, arm.ungraded, arm.tasks_at_k, arm.tasks_left_out) == (5, 13, 3, 2, 3)
    assert arm.mean == (0.75 + 1 + 0 + 0.5) / 4
    assert arm.pass_hat == {"1": arm.mean, "2": 0.5, "3": 0.625}
    assert arm.tasks_at == {"1": 4, "2": 3, "3": 2}
    assert arm.gap == 0.875 - 0.625
    assert arm.intervals.pass_hat["3"].low < 0.625 < arm.intervals.pass_hat["3"].high
    assert codes(report.notes) == {"ungraded", "tasks_left_out"}


def test_an_error_fails_a_run_whatever_its_outcome(store):
    store.save([run("a", "P", error="Boom")])
    assert build_report(store).arms["control"].mean == 0


def test_partial_grading_shows_errors_and_graded_success_apart(store):
    store.save(runs(["P"] * 9 + ["F"] + ["E"] * 10 + ["?"] * 80))
    report = build_report(store)
    arm = report.arms["control"]
    assert (arm.mean, arm.error_rate, arm.graded_success) == (0.45, 0.1, 0.9)
    assert arm.graded_share == pytest.approx(1 / 9)
    assert "partly_graded" in codes(report.notes)


def test_without_outcomes_it_gives_agreement_and_same_answers(store):
    made = runs(["???", "??"])
    replies = ["Yes", "yes.", "No", "42", "42"]
    store.save(made + [step(each, reply, agreement=0.6) for each, reply in zip(made, replies, strict=True)])
    report = build_report(store)
    arm = report.arms["control"]
    assert (arm.mean, arm.pass_hat["1"], arm.intervals.mean.low) == (None, None, None)
    assert (arm.agreement, arm.probed_steps) == (0.6, 5)
    assert arm.same_answer == pytest.approx((1 / 3 + 1) / 2)
    assert codes(report.notes) == {"no_outcomes"}


def test_unnamed_runs_and_other_agents_are_other_tasks(store):
    store.save([run(None, "P"), run(None, "F"), run("a", "P"), run("a", "F", agent="other")])
    arm = build_report(store).arms["control"]
    assert (arm.tasks, arm.repeated_tasks) == (4, 0)


def test_k_larger_than_any_task(store):
    store.save(runs(["PPF", "PP"]))
    report = build_report(store, k=10)
    assert list(report.arms["control"].pass_hat) == [str(k) for k in range(1, 11)]
    assert report.arms["control"].pass_hat["10"] is None
    assert "--k 3" in report.notes[0].text


def test_one_repeated_task_among_forty_does_not_lead(store, capsys):
    store.save(runs(["P", "F"] * 20 + ["PPPPP"]))
    report = build_report(store)
    print_report(report)
    said = " ".join(capsys.readouterr().out.split())
    assert (report.depth, report.arms["control"].pass_hat["5"]) == (1, 1)
    assert "Only 1 of 41 tasks has 5 graded runs" in said
    assert "100%" not in said


def test_the_curve_is_over_one_set_of_tasks_and_says_which(store, capsys):
    store.save(runs(["PPP", "PPP", "PPF", "F", "F"]))
    report = build_report(store)
    print_report(report)
    assert [point.pass_hat for point in report.arms["control"].curve] == pytest.approx([8 / 9, 7 / 9, 2 / 3])
    said = " ".join(capsys.readouterr().out.split())
    assert "In the 3 of 5 tasks with 3 graded runs, it passes 88.9% of the time, and all 3 runs" in said


def test_own_spending_is_kept_apart(store):
    store.save([run("a", "P", cost=0.5), run("b", "P")])
    store.ledger.add("probe", Spending(5, 100, 2.0))
    report = build_report(store)
    assert report.arms["control"].measures["cost"] == {"mean": 0.5, "total": 0.5, "runs": 1}
    assert report.spending["probe"] == {"calls": 5, "tokens": 100, "cost": 2.0}


def test_reads_like_its_json(store):
    store.save(runs(["PPPPP"]))
    report = build_report(store)
    assert report["arms"]["control"]["pass_hat"]["5"] == 1
    assert "comparison" in report
    assert report.get("model_dump") is None
    with pytest.raises(KeyError):
        report["model_dump"]
    assert Report.model_validate(report.model_dump(mode="json")) == report


def test_an_empty_report_says_why(store):
    assert "surefoot import" in build_report(store).notes[0].text
    assert "filters" in build_report(store, only=RunFilter(agent="nobody")).notes[0].text


@pytest.mark.parametrize("k", [0, -1, 1001, 2.5, "5", True])
def test_a_bad_k_is_refused(store, k):
    with pytest.raises(InputError, match="whole number"):
        build_report(store, k=k)


def test_splits(store):
    store.save(
        runs(["PP"], tags=("easy", "eu"), started_at=0)
        + runs(["FF"], prefix="h", tags=("hard", "eu"), started_at=86_400)
        + runs(["PF"], prefix="u", started_at=1e18)
    )

    def means(by):
        return [(part.name, part.arms["control"].mean) for part in build_report(store, by=by).slices]

    assert means("tag") == [("easy", 1), ("eu", 0.5), ("hard", 0), (None, 0.5)]
    assert means("day") == [("1970-01-01", 1), ("1970-01-02", 0), (None, 0.5)]
    assert means("week") == [("1970-W01", 0.5), (None, 0.5)]
    with pytest.raises(InputError, match="Did you mean 'tag'"):
        means("tags")


def test_only_the_largest_groups_are_kept(store):
    store.save([run("a", "P", model=f"m{number}") for number in [*range(101), 0]])
    report = build_report(store, by="model")
    assert (len(report.slices), report.slices[0].name) == (100, "m0")
    assert "many_slices" in codes(report.notes)


any_run = st.builds(
    run,
    st.sampled_from([None, "a", "b", "c"]),
    st.sampled_from("PFE?"),
    st.sampled_from(["control", "guided"]),
    assignment=st.sampled_from(["random", "named"]),
    share=st.sampled_from([None, 0, 0.5, 0.999, 1]),
    ambiguous=st.sampled_from([False, False, True]),
    answer=st.none() | st.text(max_size=5),
    cost=st.none() | st.floats(),
    metrics=st.dictionaries(st.just("size"), st.floats()),
)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_runs_give_a_report_with_no_nan(tmp_path):
    store, names = Store(tmp_path), iter(range(10**6))

    @given(st.lists(any_run, max_size=25), st.integers(1, 3))
    def check(made, k):
        only = RunFilter(experiment=str(next(names)))
        for each in made:
            each.experiment = only.experiment
        store.save(made)
        report = build_report(store, k=k, only=only, by="agent")
        report.gates = check_gates(report, fail_under=0.5, fail_if_worse=True)
        json.dumps(report.model_dump(), allow_nan=False)
        print_report(report)
        for arm in report.arms.values():
            assert all(a.pass_hat >= b.pass_hat for a, b in itertools.pairwise(arm.curve))
        assert sum(arm.runs for arm in report.arms.values()) == len(made)

    check()
    store.close()


def test_success_is_null_where_only_errors_and_ungraded_runs_are_on_record(store):
    store.save(runs(["E?", "EE", "??"]) + runs(["PP", "PF", "PP"], "guided"))
    report = build_report(store, k=2).model_dump(mode="json")
    arm, compared = report["arms"]["control"], report["comparison"]
    assert (arm["mean"], arm["gap"], arm["pass_hat"]["2"], arm["pass_at"]["1"]) == (None,) * 4
    assert (arm["error_rate"], arm["intervals"]["mean"]["high"]) == (0.5, None)
    assert (compared["mean"]["baseline"], compared["reason"]) == (None, "no_outcomes")


def test_filtering_by_model_agrees_with_splitting_by_it(store):
    made = [run("a", "P"), run("a", "F", model="stated")]
    store.save([*made, *map(step, made)])
    for part in build_report(store, by="model").slices:
        arm = build_report(store, only=RunFilter(model=part.name)).arms["control"]
        assert (arm.runs, arm.mean) == (1, part.arms["control"].mean)
