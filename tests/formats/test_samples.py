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
        ("otel/openai_agents_openinference_live_spans.json", 1, 5, []),
        ("otel/smolagents_live_spans.json", 1, 2, []),
        ("swe-agent/pydicom__pydicom-1458.traj", 1, 12, []),
        ("swe-agent/marshmallow-1867.traj", 1, 13, []),
        ("atif/openhands_hello-world.trajectory.json", 1, 2, []),
        ("claude-code/representative_messages.jsonl", 1, 5, []),
    ],
)
def test_runs_steps_and_pass_rates(store, samples, cli, name, runs, steps, figures):
    result = load(store, samples / name)
    assert (result.added, result.steps, result.notes) == (runs, steps, [])
    again = load(store, samples / name)
    assert (again.added, again.steps, again.updated) == (0, 0, 0)
    trajectories = stored(store)
    assert all(
        step.request.messages and step.response.replies for each in trajectories for step in each.steps
    )
    ks = range(1, len(figures) + 1)
    assert [pass_hat(trajectories, k) for k in ks] == pytest.approx(figures, abs=5e-5)
    reported = cli("report", "--json", "--k", len(figures) or 1).json["arms"]["control"]
    assert reported["runs"] == runs
    assert [reported["pass_hat"][str(k)] for k in ks] == pytest.approx(figures, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "runs", "steps", "note"),
    [
        ("tau2/folder-layout", 3, 0, "3 voice simulations"),
        # Its three generations are one inside another, around a single call.
        ("langfuse/langfuse-1.json", 1, 1, "2 generations only wrapped"),
    ],
)
def test_files_that_are_partly_left_out_say_so(store, samples, name, runs, steps, note):
    result, again = load(store, samples / name), load(store, samples / name)
    assert (result.added, result.steps, again.added, again.steps) == (runs, steps, 0, 0)
    assert note in result.notes[0]
    assert {each.run.passed for each in stored(store)} == {None}


def test_parallel_results_follow_the_calls_that_they_answer(store, samples):
    load(store, samples / "otel/openai_agents_openinference_live_spans.json")
    longest = max((step.request.messages for step in stored(store)[0].steps), key=len)
    names = {call["id"]: call["function"]["name"] for call in longest[1]["tool_calls"]}
    answers = [(names[each["tool_call_id"]], each["content"]) for each in longest[2:4]]
    assert answers == [("multiply_numbers", "714"), ("divide_numbers", "0.0")]


def test_the_two_batches_need_their_columns_named(store, samples):
    path = samples / "tables/twobatch.metrics.jsonl"
    assert "--passed-column outcome_match" in load(store, path).error
    assert load(store, path, columns=TWO_BATCHES).added == 95
    first, second = stored(store, arm="1"), stored(store, arm="2")
    assert (len(first), len(second)) == (47, 48)
    assert [pass_hat(first, k) for k in (1, 2)] == pytest.approx([0.9583, 0.9167], abs=5e-5)
    assert [pass_hat(second, k) for k in (1, 2, 3)] == pytest.approx([0.9583, 0.9167, 0.875], abs=5e-5)
