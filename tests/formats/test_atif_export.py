import json

from tests.formats import agent_logs, logs
from tests.formats.logs import CONVERSATION, imported, load, said, stored


def exported(cli, *arguments):
    return [json.loads(line) for line in cli("export", "--format", "atif", *arguments).out.splitlines()]


def test_a_trajectory_comes_out_as_it_went_in(store, cli):
    given = agent_logs.atif()
    load(store, "trajectory.json", given)
    [written] = exported(cli)
    kept = ("step_id", "source", "message", "tool_calls", "observation", "metrics")
    assert [[step.get(name) for name in kept] for step in written["steps"]] == [
        [step.get(name) for name in kept] for step in given["steps"]
    ]
    assert written["agent"]["tool_definitions"] == [logs.TOOL]
    assert written["final_metrics"]["total_cost_usd"] == 0.5


def test_another_store_gets_the_runs_and_this_one_nothing_new(store, cli, tmp_path):
    load(store, "chat.json", logs.chat(), arm="new", agent="shop", tags=("eu",))
    load(store, "tau.json", logs.tau_bench())
    load(
        store, "promptfoo.json", agent_logs.promptfoo(agent_logs.promptfoo_result(namedScores={"tone": 0.5}))
    )
    written, outcomes = exported(cli), [each.run.outcome for each in stored(store)]
    again = load(store, "atif.jsonl", written)
    assert (again.added, again.steps, again.present) == (0, 0, 5)
    assert [each.run.outcome for each in stored(store)] == outcomes
    assert cli("import", "atif.jsonl", "--data", tmp_path / "other").code == 0
    assert exported(cli, "--data", tmp_path / "other") == written


def test_a_history_that_was_replaced_is_marked_and_read_back(store, cli):
    lines = agent_logs.codex()
    lines.insert(8, {"type": "compacted", "payload": {"message": "So far"}})
    [original] = imported(store, "rollout.jsonl", lines)
    load(store, "atif.jsonl", exported(cli), agent="copy")
    assert list(map(said, stored(store, agent="copy")[0].steps)) == list(map(said, original.steps))


def test_turns_from_before_the_first_step_are_marked_as_copied(store, cli):
    load(store, *agent_logs.FILES["promptfoo"])
    [written] = exported(cli)
    assert [step.get("is_copied_context") for step in written["steps"]] == [None, None, True, None]
    load(store, "atif.json", written, agent="copy")
    assert list(map(said, stored(store, agent="copy")[0].steps)) == [CONVERSATION]


def test_an_unknown_format_is_refused(cli):
    ended = cli("export", "--format", "atiff")
    assert (ended.code, "'atif'" in ended.err) == (2, True)
