import pytest

from surefoot.records import Usage
from tests.formats import logs
from tests.formats.logs import ASK, CALL, CONVERSATION, DONE, RESULT, SYSTEM, imported, load, said


def test_tau_bench_runs_and_crashes(store):
    good, crashed = imported(store, "results.json", logs.tau_bench())
    assert (good.run.task, good.run.passed, said(good.steps[-1])) == ("0", True, CONVERSATION)
    assert (crashed.run.error, crashed.run.passed, crashed.steps) == ("rate limit", False, [])


def test_a_partial_reward_fails_unless_it_is_said_to_pass(store):
    records = [{**logs.tau_bench()[0], "reward": 0.5}]
    assert not imported(store, "results.json", records)[0].run.passed
    [trajectory] = imported(store, "results.json", min_score=0.5)
    assert (trajectory.run.passed, trajectory.run.outcome.score) == (True, 0.5)


def test_tau2_steps_are_the_agents_own(store):
    good, crashed = imported(store, "results.json", logs.tau2())
    first, second = good.steps
    assert said(second) == [SYSTEM, {"role": "assistant", "content": "Hello!"}, ASK, CALL, RESULT, DONE]
    assert (first.response.usage, first.response.cost, first.seconds) == (Usage(30, 5), 0.5, 3)
    assert (first.request.model, first.request.params) == ("acme/small", {"temperature": 0.0})
    assert first.response.finish_reasons == ["tool_calls"]
    assert (good.run.id, good.run.passed, good.run.cost, good.run.seconds) == ("sim-1", True, 0.75, 7)
    assert "agent_error" in crashed.run.error


def test_an_infrastructure_error_is_left_out_of_the_figures_as_tau2_leaves_it(store):
    results = logs.tau2()
    results["simulations"][1] |= {"termination_reason": "infrastructure_error", "reward_info": {"reward": 0}}
    assert "1 simulation ended in an infrastructure error" in load(store, "results.json", results).notes[0]
    assert [each.run.passed for each in logs.stored(store)] == [True, None]


@pytest.mark.parametrize("named", ["job", "job/results.json"])
def test_tau2s_folder_layout_gives_the_same_runs(store, named):
    results = logs.tau2()
    for simulation in results.pop("simulations"):
        logs.write(f"job/simulations/{simulation['id']}.json", simulation)
    logs.write("job/results.json", results | {"format_version": 2, "simulation_index": [{}] * 3})
    result = load(store, named)
    assert (result.added, result.steps) == (2, 2)
    assert "1 simulation in its index had no file" in result.notes[0]
    again = load(store, "whole.json", logs.tau2())
    assert (again.added, again.steps, again.updated) == (0, 0, 0)


def test_a_bad_simulation_is_named_by_its_own_line(store):
    results = logs.tau2()
    del results["simulations"][1]["task_id"]
    path = logs.write("results.json", results)
    line = path.read_text().splitlines().index('   "id": "sim-2",')
    assert f"line {line}: it has no 'task_id'" in load(store, path).error


def test_another_file_with_the_same_task_numbers_is_pointed_out(store):
    assert load(store, "airline.json", logs.tau_bench()).notes == []
    retail = logs.tau_bench()[::-1]
    assert "--agent" in load(store, "retail.json", retail).notes[0]
    assert load(store, "retail.json").notes == []


def test_numbers_may_be_text_but_a_time_is_never_guessed(store):
    results = logs.tau2()
    results["simulations"][0]["agent_cost"] = "0.75"
    results["simulations"][1]["start_time"] = "01/02/2025"
    assert "'01/02/2025' is not a time" in load(store, "results.json", results).error
    assert [each.run.cost for each in imported(store, "results.json", skip_bad=True)] == [0.75]
