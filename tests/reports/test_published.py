"""Figures that others published, or that follow from their files, from import to report."""

import pytest


@pytest.mark.parametrize(
    ("name", "pass_hat", "pass_at", "flaky"),
    [
        (
            "tau2/airline-grok3-4tasks-4trials.json",
            {1: 0.4375, 2: 0.25, 3: 0.25, 4: 0.25},
            {1: 0.4375, 2: 0.625, 3: 0.8125, 4: 1},
            3,
        ),
        (
            "tau2/airline-tighter-grok3-4tasks-4trials.json",
            {1: 0.5625, 2: 0.4167, 3: 0.3125, 4: 0.25},
            {1: 0.5625, 2: 0.7083, 3: 0.75, 4: 0.75},
            2,
        ),
        (
            "tau2/airline-grok3-task11-10trials.json",
            {1: 0.3, 2: 0.0667, 3: 0.0083, 4: 0, 5: 0, 10: 0},
            {1: 0.3, 2: 0.5333, 3: 0.7083, 4: 0.8333, 5: 0.9167, 10: 1},
            1,
        ),
        ("inspect/log_streaming-2epochs.eval", {1: 0.75, 2: 0.5}, {1: 0.75, 2: 1}, 1),
    ],
)
def test_one_arm(cli, samples, name, pass_hat, pass_at, flaky):
    assert cli("import", samples / name).code == 0
    arm = cli("report", "--k", 10, "--json").json["arms"]["control"]
    assert {k: round(arm["pass_hat"][str(k)], 4) for k in pass_hat} == pass_hat
    assert {k: round(arm["pass_at"][str(k)], 4) for k in pass_at} == pass_at
    assert arm["triage"]["flaky"] == flaky


@pytest.mark.slow
def test_airline(cli, samples):
    cli("import", samples / "tau-bench/gpt-4o-airline.json")
    arm = cli("report", "--k", 4, "--json").json["arms"]["control"]
    assert list(arm["pass_hat"].values()) == pytest.approx([0.42, 0.2733, 0.22, 0.2], abs=5e-5)
    assert arm["pass_at"]["4"] == 0.72
    assert (arm["triage"], arm["gap"]) == ({"always_pass": 10, "flaky": 26, "always_fail": 14}, 0.22)
    assert "Gap: Mean@4 − Pass^4 22 points" in " ".join(cli("report").out.split())


def test_two_batches_with_uneven_trials(cli, samples):
    columns = ["--passed-column", "outcome_match", "--arm-column", "batch"]
    assert cli("import", samples / "tables/twobatch.metrics.jsonl", *columns).code == 0
    report = cli("report", "--k", 3, "--json").json
    first, second = report["arms"]["1"], report["arms"]["2"]
    assert [(arm["runs"], arm["passed"], arm["tasks_at_k"]) for arm in (first, second)] == [
        (47, 45, 15),
        (48, 46, 16),
    ]
    assert list(first["pass_hat"].values())[:2] == pytest.approx([0.9583, 0.9167], abs=1e-4)
    assert list(second["pass_hat"].values()) == pytest.approx([0.9583, 0.9167, 0.875], abs=1e-4)
    assert first["pass_at"]["2"] == second["pass_at"]["2"] == 1
    assert (report["comparison"]["baseline"], report["comparison"]["verdict"]) == ("1", "inconclusive")


@pytest.mark.parametrize("arms", [("old", "new"), ("new", "old"), ("a", "b"), ("b", "a")])
def test_the_first_arm_in_a_table_is_the_baseline(cli, tmp_path, arms):
    rows = [f"t{task},true,{arm}" for task in range(12) for arm in arms]
    (tmp_path / "runs.csv").write_text("\n".join(["task,passed,arm", *rows]))
    assert cli("import", "runs.csv").code == 0
    assert cli("report", "--json").json["comparison"]["baseline"] == arms[0]
