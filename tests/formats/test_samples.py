"""Public files give their published figures."""

from collections import defaultdict
from math import comb
from statistics import mean

import pytest

from tests.formats.logs import load, stored

pytestmark = pytest.mark.slow

TWO_BATCHES = {"passed": "outcome_match", "arm": "batch", "cost": "total_cost_usd", "seconds": "duration_s"}


def pass_hat(trajectories, k):
    tasks = defaultdict(list)
    for each in trajectories:
        tasks[each.run.task].append(each.run.passed)
    return mean(comb(sum(runs), k) / comb(len(runs), k) for runs in tasks.values())


@pytest.mark.parametrize(
    ("name", "runs", "steps", "figures"),
    [
        ("tau-bench/gpt-4o-airline.json", 200, 2454, [0.42, 0.2733, 0.22, 0.2]),
        ("tau2/airline-grok3-4tasks-4trials.json", 16, 153, [0.4375, 0.25, 0.25, 0.25]),
        ("tau2/airline-tighter-grok3-4tasks-4trials.json", 16, 186, [0.5625, 0.4167, 0.3125, 0.25]),
        ("tau2/airline-grok3-task11-10trials.json", 10, 42, [0.3, 0.0667, 0.0083, 0]),
        ("inspect/log_streaming-2epochs.eval", 4, 4, [0.75, 0.5]),
        ("inspect/arithmetic-with-tool-1epoch.json", 2, 4, [1]),
        ("chat/appworld_venmo_task_trajectory.json", 1, 17, []),
        ("chat/zava-tooluse-valid.jsonl", 55, 448, []),
        ("otel/openinference-smol_deep_research_agent.json", 1, 6, []),
        ("otel/genai-tempo_export_with_batches.json", 1, 2, []),
        ("otel/flat-pydantic_ai_live_spans.json", 1, 2, []),
    ],
)
def test_runs_steps_and_pass_rates(store, samples, cli, name, runs, steps, figures):
    result = load(store, samples / name)
    assert (result.added, result.steps, result.notes) == (runs, steps, [])
    trajectories = stored(store)
    assert all(
        step.request.messages and step.response.replies for each in trajectories for step in each.steps
    )
    ks = range(1, len(figures) + 1)
    assert [pass_hat(trajectories, k) for k in ks] == pytest.approx(figures, abs=5e-5)
    reported = cli("report", "--json", "--k", len(figures) or 1).json["arms"]["control"]
    assert reported["runs"] == runs
    assert [reported["pass_hat"][str(k)] for k in ks] == pytest.approx(figures, abs=5e-5)


def test_the_two_batches_need_their_columns_named(store, samples):
    path = samples / "tables/twobatch.metrics.jsonl"
    assert "--passed-column outcome_match" in load(store, path).error
    assert load(store, path, columns=TWO_BATCHES).added == 95
    first, second = stored(store, arm="1"), stored(store, arm="2")
    assert (len(first), len(second)) == (47, 48)
    assert [pass_hat(first, k) for k in (1, 2)] == pytest.approx([0.9583, 0.9167], abs=5e-5)
    assert [pass_hat(second, k) for k in (1, 2, 3)] == pytest.approx([0.9583, 0.9167, 0.875], abs=5e-5)
