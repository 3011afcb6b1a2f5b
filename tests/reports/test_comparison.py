import pytest

from surefoot.errors import InputError
from surefoot.records import Guideline, Situation, Usage
from surefoot.reports import build_report
from surefoot.reports.gates import check_gates
from tests.reports.runs import codes, run, runs, step, traffic


def compare(store, control, guided, **options):
    store.save(runs(control) + runs(guided, "guided"))
    return build_report(store, **options).comparison


def gate(store):
    return check_gates(build_report(store), fail_if_worse=True)[0].passed


def test_a_clear_gain_is_better_and_seen_from_the_other_side_worse(store):
    found = compare(store, ["PPPFP"] * 12 + ["PPPPP"] * 8, ["PPPPP"] * 20)
    assert (found.verdict, found.metric, found.paired, found.live) == ("better", "pass_hat", True, False)
    assert (found.pass_hat.difference, found.mean.difference) == (0.6, 0.12)
    assert 0 < found.pass_hat.low < 0.6 < found.pass_hat.high
    assert found.summary.startswith("guided is better than control: Pass^5 went from 40% to 100%")
    assert codes(found.warnings) == {"not_randomised"}
    assert gate(store)
    assert build_report(store, baseline="guided").comparison.verdict == "worse"


def test_identical_arms_with_no_variance_prove_nothing(store):
    found = compare(store, ["PPPPP"] * 10, ["PPPPP"] * 10)
    assert (found.verdict, found.reason) == ("inconclusive", "within_noise")
    assert found.pass_hat.low < -0.2 < 0.2 < found.pass_hat.high
    assert f"About {found.more_tasks} more tasks" in found.summary
    assert gate(store)


@pytest.mark.parametrize(("control", "guided", "passes"), [("F", "P", True), ("P", "F", False)])
def test_four_tasks_get_no_verdict(store, control, guided, passes):
    found = compare(store, [control * 50] * 4, [guided * 50] * 4)
    assert (found.verdict, found.reason) == ("inconclusive", "too_few_tasks")
    assert gate(store) is passes


def test_steadier_but_clearly_less_often_right_is_not_better(store):
    found = compare(store, ["PPPPF"] * 60, ["PPPPP"] * 20 + ["FFFFF"] * 40)
    assert found.pass_hat.low > 0 > found.mean.high
    assert (found.verdict, found.reason) == ("inconclusive", "mixed")
    assert not gate(store)


def test_a_collapse_that_pass_hat_cannot_see_is_worse(store):
    found = compare(store, ["PPPFF"] * 30, ["FFFFF"] * 30)
    assert (found.pass_hat.difference, found.verdict, found.metric) == (0, "worse", "mean")
    assert "went from 60% to 0%" in found.summary
    assert not gate(store)


def test_the_mean_decides_when_few_tasks_have_k_runs(store):
    found = compare(store, ["FF"] * 20 + ["PPPPP"], ["PP"] * 20 + ["PPPPP"])
    assert (found.metric, found.verdict, found.pass_hat.tasks) == ("mean", "better", 1)


def test_unequal_graded_shares_withhold_the_verdict(store):
    found = compare(store, ["PFPFPF"] * 30, ["P?P?P?"] * 30)
    assert found.mean.low > 0
    assert (found.verdict, found.reason) == ("inconclusive", "graded_shares_differ")
    assert not gate(store)


def test_errors_do_not_win_a_verdict_through_sparse_grading(store):
    # Control truly succeeds more often: 95% of 90% against 80%.
    control = ["P"] * 180 + ["F"] * 20 + ["?"] * 1800 + ["E"] * 105
    guided = ["P"] * 160 + ["F"] * 40 + ["?"] * 1800
    store.save(runs(control) + runs(guided, "guided", prefix="g"))
    found = build_report(store).comparison
    assert found.mean.low > 0
    assert (found.verdict, found.reason) == ("inconclusive", "errors_overweighted")


def test_an_arm_that_only_crashes_is_worse(store):
    assert compare(store, ["PPPPP"] * 10, ["EEEEE"] * 10).verdict == "worse"


def test_with_no_outcomes_cost_is_still_compared(store):
    store.save(runs(["??"] * 6, cost=1.0) + runs(["??"] * 6, "guided", cost=3.0))
    found = build_report(store).comparison
    assert (found.reason, found.mean.difference, found.measures["cost"].difference) == (
        "no_outcomes",
        None,
        2,
    )
    assert not gate(store)


def test_two_task_sets_with_nothing_in_common_get_no_verdict(store):
    store.save(runs(["FFFFF"] * 20) + runs(["PPPPP"] * 20, "guided", prefix="other"))
    found = build_report(store).comparison
    assert (found.verdict, found.reason) == ("inconclusive", "different_tasks")
    assert not gate(store)


def test_tasks_in_one_arm_only_are_left_out_of_a_paired_comparison(store):
    found = compare(store, ["PPPPP"] * 10 + ["FFFFF"] * 30, ["PPPPP"] * 10)
    assert (found.pass_hat.difference, found.pass_hat.tasks) == (0, 10)
    assert "unshared_tasks" in codes(found.warnings)


def test_production_traffic_is_compared_unpaired_on_success(store):
    store.save(traffic(1500, 0.8, 0.6))
    report = build_report(store)
    found = report.comparison
    assert (found.verdict, found.metric, found.paired, found.live) == ("worse", "mean", False, True)
    assert found.mean.difference == pytest.approx(report.arms["guided"].mean - report.arms["control"].mean)
    assert found.mean.low < -0.2 < found.mean.high
    assert (found.pass_hat.difference, found.warnings) == (None, [])
    assert [each.passed for each in check_gates(report, fail_under=0.5, fail_if_worse=True)] == [True, False]


def test_an_uneven_share_is_read_from_either_side(store):
    store.save(traffic(3000, 0.5, 0.8, share=0.2))
    forward, back = (build_report(store, baseline=arm).comparison for arm in ("control", "guided"))
    assert 0 < forward.mean.low < 0.3 < forward.mean.high
    assert (back.mean.low, back.mean.high) == pytest.approx((-forward.mean.high, -forward.mean.low))


def test_live_repeated_tasks_are_paired(store):
    store.save(traffic(800, 0.6, 0.97, tasks=40))
    found = build_report(store).comparison
    assert (found.verdict, found.metric, found.paired, found.live) == ("better", "pass_hat", True, True)
    assert "always-valid" in found.method


def test_only_randomised_unambiguous_runs_are_compared_live(store):
    drawn = traffic(200, 0.7, 0.7)
    store.save(drawn)
    before = build_report(store).comparison
    store.save(runs(["F"] * 100, prefix="off", assignment="mode") + traffic(50, 0, 1, ambiguous=True))
    report = build_report(store)
    assert report.comparison.mean == before.mean
    assert codes(report.comparison.warnings) == {"unrandomised_runs", "ambiguous_runs"}
    assert sum(arm.ambiguous for arm in report.arms.values()) == 50


def test_degraded_runs_stay_in_their_arm(store):
    store.save(runs(["P"] * 6) + runs(["F"] * 6, "guided", degraded=True))
    report = build_report(store)
    assert (report.comparison.mean.tasks, report.arms["guided"].degraded) == (6, 6)
    assert "degraded_runs" in codes(report.notes)


@pytest.mark.parametrize(
    ("code", "first", "second"),
    [
        ("share_mismatch", {"actual": 0.3}, {"actual": 0.3}),
        ("share_changed", {"share": 0.2}, {}),
        ("guidelines_changed", {"revision": 1}, {"revision": 2}),
        ("mixed_experiments", {"experiment": "a"}, {"experiment": "b"}),
    ],
)
def test_warnings_about_the_experiment(store, code, first, second):
    store.save(traffic(200, 0.7, 0.7, **first) + traffic(200, 0.7, 0.7, **second))
    assert codes(build_report(store).comparison.warnings) - {"unshared_tasks"} == {code}


def test_learning_between_a_control_and_a_guided_batch_is_no_change(store):
    store.save(runs(["PF"] * 6, revision=0) + runs(["PP"] * 6, "guided", revision=3))
    assert "guidelines_changed" not in codes(build_report(store).comparison.warnings)


def test_warns_when_agreement_rose_and_success_fell(store):
    made = runs(["PF"] * 6) + runs(["FF"] * 6, "guided")
    store.save(made + [step(each, agreement=1 if each.arm == "guided" else 0.6) for each in made])
    found = build_report(store).comparison
    assert found.agreement.difference == 0.4
    assert "steadier_but_worse" in codes(found.warnings)


def test_amounts_are_paired_by_task(store):
    records = []
    for task in range(8):
        for arm, extra in (("control", 0), ("guided", 1 + task % 2)):
            amount = 100 * task + extra
            made = run(f"t{task}", "P", arm, seconds=amount, metrics={"lines": amount})
            records += [made, step(made, cost=amount, usage=Usage(amount, 1))]
    store.save(records)
    found = build_report(store).comparison
    for each in (*(found.measures[name] for name in ("cost", "seconds", "tokens")), found.metrics["lines"]):
        assert 1 < each.low < each.difference == 1.5 < each.high < 2
    assert (found.measures["steps"].difference, found.measures["score"].difference) == (0, None)


def test_two_equal_differences_get_no_interval(store):
    store.save(runs(["P"] * 2, cost=0.1) + runs(["P"] * 2, "guided", cost=0.3))
    cost = build_report(store).comparison.measures["cost"]
    assert (cost.difference, cost.low, cost.high) == (0.2, None, None)


def test_learned_tasks_are_reported_apart_and_cannot_hide_harm(store):
    store.save(runs(["FFFFF"] * 40 + ["PPPPP"] * 8) + runs(["PPPPP"] * 40 + ["FFFFF"] * 8, "guided"))
    assert build_report(store).unseen is None
    sources = [{"task": f"t{task}"} for task in range(40)]
    store.guidelines.save(Guideline("Do it.", [Situation("always")], status="active", sources=sources))
    report = build_report(store)
    assert (report.learned_from.comparison.verdict, report.unseen.comparison.verdict) == ("better", "worse")
    assert report.unseen.arms["guided"].tasks == 8
    assert report.comparison.summary.endswith("On unseen tasks alone the verdict is: worse.")
    assert not gate(store)


@pytest.mark.parametrize(
    ("arms", "named", "expected"),
    [
        (["old", "new"], {}, ("old", "new")),
        (["new", "control"], {}, ("control", "new")),
        (["guided", "plain"], {}, ("plain", "guided")),
        (["old", "new"], {"candidate": "old"}, ("new", "old")),
        (["x", "guided", "control"], {}, ("control", "guided")),
        (["x", "guided", "control"], {"candidate": "x"}, ("control", "x")),
        (["a", "b", "c"], {"baseline": "c", "candidate": "a"}, ("c", "a")),
        (["a", "b", "c"], {}, None),
        (["guided"], {}, None),
    ],
)
def test_which_arms_are_compared(store, arms, named, expected):
    store.save([run("a", "P", arm) for arm in arms])
    report = build_report(store, **named)
    assert (report.comparison and (report.comparison.baseline, report.comparison.candidate)) == expected
    assert ("many_arms" in codes(report.notes)) == (len(arms) > 2)


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"baseline": "alpah", "candidate": "beta"}, "Did you mean 'alpha'"),
        ({"baseline": "beta", "candidate": "beta"}, "two different arms"),
        ({"baseline": "beta"}, "Name both"),
    ],
)
def test_badly_named_arms_are_refused(store, named, message):
    store.save([run("a", "P", arm) for arm in ("alpha", "beta", "gamma")])
    with pytest.raises(InputError, match=message):
        build_report(store, **named)
