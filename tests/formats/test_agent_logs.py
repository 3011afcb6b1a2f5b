"""The logs of coding agents, benchmarks and gateways."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from surefoot.formats.base import Options
from surefoot.formats.loading import import_files
from surefoot.records import Usage
from tests.formats import agent_logs as logs
from tests.formats.agent_logs import FILES, claude_line
from tests.formats.logs import (
    ASK,
    CALL,
    CONVERSATION,
    DONE,
    SYSTEM,
    TOOL,
    imported,
    load,
    said,
    stored,
    write,
)


def load_folder(store, folder):
    results = list(import_files(store, [Path(folder)], Options()))
    assert [each.error for each in results] == [None] * len(results)
    return " ".join(note for each in results for note in each.notes)


def texts(trajectory):
    return [[message["content"] for message in said(step)] for step in trajectory.steps]


@pytest.mark.parametrize("name", FILES)
def test_each_is_recognised_and_imported_once(store, name):
    first, again = load(store, *FILES[name]), load(store, *FILES[name])
    assert (first.format, first.added) == (name, 1)
    assert (again.added, again.steps, again.updated, again.present) == (0, 0, 0, 1)


@pytest.mark.parametrize("name", ["atif", "mini-swe-agent", "claude-code", "codex", "litellm", "langfuse"])
def test_each_gives_the_same_steps_tokens_and_cost(store, name):
    [trajectory] = imported(store, *FILES[name])
    start = 1 if name == "claude-code" else 0  # which does not log its system prompt
    assert [said(step) for step in trajectory.steps] == [CONVERSATION[start:3], CONVERSATION[start:]]
    used = [(step.request.model, step.response.usage, step.response.cost) for step in trajectory.steps]
    assert used == [("small", Usage(30, 5, 20), None if name == "codex" else 0.25)] * 2


@pytest.mark.parametrize("name", ["harbor", "terminal-bench", "swe-agent"])
def test_totals_are_kept_where_steps_have_no_counts(store, name):
    [trajectory] = imported(store, *FILES[name])
    assert (trajectory.run.tokens, trajectory.run.cost) == (70, None if name == "terminal-bench" else 0.5)


def test_atif_steps_that_no_model_wrote_are_only_history(store):
    given = logs.atif()
    given["steps"][2]["llm_call_count"] = 0
    assert [said(step) for step in imported(store, "t.json", given)[0].steps] == [CONVERSATION]


def test_atif_follows_its_links_and_counts_those_that_lead_nowhere(store):
    given = logs.atif(continued_trajectory_ref="trajectory.cont-1.json")
    links = [{"trajectory_path": name} for name in ("missing.json", "../outside.json")]
    given["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = links
    write("job/trajectory.json", given)
    write("job/trajectory.cont-1.json", logs.atif(continued_trajectory_ref="trajectory.json"))
    write("outside.json", logs.atif())
    assert "2 linked trajectory files could not be found" in load_folder(store, "job")
    assert [len(each.steps) for each in stored(store)] == [4]


def test_a_harbor_job_is_graded_by_its_verifier(store, cli):
    timeout = {"exception_info": {"exception_type": "AgentTimeoutError", "exception_message": "900 s"}}
    trials = {
        "passed": logs.harbor_trial("passed"),
        "late": logs.harbor_trial("late", **timeout),
        "failed": logs.harbor_trial("failed", 0),
        "crashed": logs.harbor_trial("crashed", None, **timeout),
        "void": logs.harbor_trial("void", 0, reward_valid=False),
    }
    for name, trial in trials.items():
        write(f"job/{name}/result.json", trial)
    write("job/passed/agent/trajectory.json", logs.atif())
    write("job/result.json", {"n_total_trials": 6, "stats": {}})
    notes = load_folder(store, "job")
    assert {each.run.id: (each.run.passed, len(each.steps)) for each in stored(store)} == {
        "passed": (True, 2),
        "late": (True, 0),
        "failed": (False, 0),
        "crashed": (False, 0),
        "void": (None, 0),
    }
    assert "1 trial of the job had no result" in notes
    assert "4 trials had no agent/trajectory.json" in notes
    arm = cli("report", "--json").json["arms"]["control"]
    assert (arm["mean"], arm["errored"]) == (0.5, 1)


def test_a_harbor_jobs_file_alone_gives_the_outcomes_in_its_summary(store):
    stats = {
        "reward_stats": {"reward": {"1.0": ["fix-git__a", "fix-git__b"], "0.0": ["chess__c"]}},
        "exception_stats": {"AgentTimeoutError": ["fix-git__b", "chess__d"]},
    }
    job = {"n_total_trials": 4, "started_at": logs.at(0), "stats": {"evals": {"terminus__small__tb": stats}}}
    first, again = load(store, "result.json", job), load(store, "result.json")
    assert sorted((each.run.task, each.run.passed, each.run.error or "") for each in stored(store)) == [
        ("chess", False, ""),
        ("chess", False, "AgentTimeoutError"),
        *[("fix-git", True, "")] * 2,
    ]
    assert {each.run.model for each in stored(store)} == {"small"}
    assert (again.added, sum("from its summary" in note for note in first.notes)) == (0, 1)


def test_each_agent_of_a_harbor_job_is_an_arm(store):
    trials = [logs.harbor_trial("a"), logs.harbor_trial("b", 0, agent_info={"name": "nop"})]
    runs = imported(store, "result.json", {"n_total_trials": 2, "stats": {}, "trial_results": trials})
    assert [each.run.arm for each in runs] == ["terminus-2 | acme/small", "nop"]


def test_a_harbor_reward_written_as_text_is_not_taken_for_a_failure(store):
    assert "'reward' is 'high'" in load(store, "result.json", logs.harbor_trial(reward="high")).error
    assert imported(store, "result.json", logs.harbor_trial(reward="1.0"))[0].run.passed


def test_terminal_bench_counts_a_trial_with_no_verdict_as_failed(store):
    late = logs.terminal_bench_trial("late", True, "agent_timeout")
    write("run/results.json", {"results": [late, logs.terminal_bench_trial("crashed", None, "parse_error")]})
    write("run/refund-7/late/results.json", late)
    for episode in (2, 10):
        write(f"run/refund-7/late/agent-logs/episode-{episode}/prompt.txt", f"screen {episode}")
        write(f"run/refund-7/late/agent-logs/episode-{episode}/response.json", f"keys {episode}")
    load_folder(store, "run")
    crashed, late = sorted(stored(store), key=lambda each: each.run.id)
    assert (late.run.passed, crashed.run.passed) == (True, False)
    assert texts(late)[-1] == ["screen 2", "keys 2", "screen 10", "keys 10"]


def test_swe_agents_demonstrations_and_forced_exits_are_not_steps(store):
    given = logs.swe_agent("exit_cost")
    given["history"][1:1] = [
        {"role": role, "content": "demo", "is_demo": True} for role in ("user", "assistant")
    ]
    given["history"].append({"role": "assistant", "content": "Exit due to cost limit"})
    given["trajectory"].append({"action": "exit_cost", "response": "Exit due to cost limit"})
    [trajectory] = imported(store, "shop__refund-7.traj", given)
    assert [step.response.replies for step in trajectory.steps] == [[CALL], [DONE]]
    assert said(trajectory.steps[1])[3:] == CONVERSATION[1:]
    assert (trajectory.run.task, trajectory.run.passed) == ("shop__refund-7", False)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (logs.swe_agent("submitted (exit_cost)"), None),
        (logs.mini_swe_agent(), None),
        (logs.mini_swe_agent("LimitsExceeded"), False),
    ],
)
def test_only_a_run_that_submitted_nothing_is_known_to_have_failed(store, given, passed):
    assert imported(store, "a.traj", given)[0].run.passed is passed


def test_claude_codes_own_words_are_not_the_models(store):
    lines = [
        claude_line(1, "Hi"),
        claude_line(2, "API Error: 529", "m1", model="<synthetic>", isApiErrorMessage=True),
        claude_line(3, "No response requested.", "m2", model="<synthetic>"),
    ]
    [step] = imported(store, "s.jsonl", lines)[0].steps
    assert (step.response.status, step.response.error) == ("error", "API Error: 529")


def test_claude_code_keeps_rewinds_and_sub_agents_apart(store):
    lines = [
        claude_line(1, "Hi"),
        claude_line(2, "Hello", "m1"),
        claude_line(3, "A"),
        claude_line(4, "a", "m2"),
    ]
    lines += [claude_line(7, "B", parentUuid="u2"), claude_line(8, "b", "m3")]
    write("p/s1.jsonl", lines)
    aside = [claude_line(5, "Search", parentUuid=None), claude_line(6, "Found", "m4")]
    write("p/agent-1.jsonl", [line | {"isSidechain": True} for line in aside])
    load_folder(store, "p")
    [trajectory] = stored(store)
    opening = ["Hi", "Hello"]
    assert texts(trajectory) == [opening, [*opening, "A", "a"], ["Search", "Found"], [*opening, "B", "b"]]
    assert (
        trajectory.run.task
        == imported(store, "c.json", [{"role": "user", "content": "Hi"}, DONE])[-1].run.task
    )


@pytest.mark.parametrize(("name", "lines"), [("claude-code", 5), ("codex", 8), ("litellm", 1)])
def test_a_session_that_has_grown_adds_its_new_steps(store, name, lines):
    file, content = FILES[name]
    load(store, file, content[:lines])
    result = load(store, file, content)
    assert (result.added, result.steps, [len(each.steps) for each in stored(store)]) == (0, 1, [2])


def test_codex_goes_on_from_its_summary_after_a_compaction(store):
    lines = logs.codex()
    lines.insert(8, {"type": "compacted", "payload": {"message": "So far"}})
    assert texts(imported(store, "r.jsonl", lines)[0])[1] == [SYSTEM["content"], "So far", "Refunded."]


def test_codexs_early_files_have_bare_items(store):
    items = [line["payload"] for line in logs.codex() if line["type"] == "response_item"]
    header = {"id": "s1", "timestamp": logs.at(0), "instructions": SYSTEM["content"]}
    [trajectory] = imported(store, "r.jsonl", [header, {"record_type": "state"}, *items])
    assert said(trajectory.steps[1]) == CONVERSATION


def test_promptfoos_repeats_are_one_task_and_its_providers_are_arms(store):
    crash = {"success": False, "failureReason": 2, "error": "429", "response": None, "gradingResult": None}
    wrong = {"success": False, "failureReason": 1, "error": "Expected a refund"}
    results = [logs.promptfoo_result(0), logs.promptfoo_result(1, **crash)]
    runs = imported(store, "o.json", logs.promptfoo(*results, logs.promptfoo_result(0, "echo", **wrong)))
    assert len({each.run.task for each in runs}) == 1
    assert [(each.run.arm, each.run.passed, each.run.error) for each in runs] == [
        ("openai:chat:small", True, None),
        ("openai:chat:small", False, "429"),
        ("echo", False, None),
    ]
    [step] = runs[0].steps
    assert (said(step), step.request.model, step.response.usage) == (CONVERSATION, "small", Usage(30, 5))


def test_litellms_spend_logs_hold_json_as_text(store):
    row = {
        "request_id": "r1",
        "call_type": "acompletion",
        "startTime": logs.at(0),
        "spend": 0.25,
        "messages": "{}",
    }
    row["proxy_server_request"] = json.dumps({"model": "small", "messages": [ASK]})
    row["response"] = json.dumps(logs.completion(DONE))
    embedding = {**row, "request_id": "r2", "call_type": "aembedding", "response": '{"data": []}'}
    result = load(store, "spend.json", [row, embedding])
    [step] = stored(store)[0].steps
    assert (said(step), step.response.cost) == ([ASK, DONE], 0.25)
    assert "1 call had neither a model call's type nor its reply" in result.notes[0]


@pytest.mark.parametrize("kind", ["agenerate_content_stream", "pass_through_endpoint", "acomplet"])
def test_a_litellm_call_with_a_reply_is_a_step_whatever_its_type(store, kind):
    first, second = logs.litellm()
    fetched = {**second, "id": "again", "call_type": "aget_responses", "messages": None}
    result = load(store, "calls.jsonl", [first, {**second, "call_type": kind}, fetched])
    [trajectory] = stored(store)
    assert (len(trajectory.steps), said(trajectory.steps[-1])) == (2, CONVERSATION)
    assert "1 call had neither" in result.notes[0]


@pytest.mark.parametrize(("model", "steps"), [("small", 2), (None, 1)])
def test_a_langfuse_observation_of_an_unknown_type_gets_a_note(store, model, steps):
    trace = logs.langfuse()
    trace["observations"][1] |= {"type": "GENERATON", "model": model}
    result = load(store, "trace.json", trace)
    assert len(stored(store)[0].steps) == steps
    assert "1 observation had an unknown type" in result.notes[0]


@pytest.mark.parametrize("name", ["id", "traceId"])
def test_a_langfuse_observation_without_its_ids_is_not_passed_over(store, name):
    trace = logs.langfuse()
    del trace["observations"][1][name]
    [result] = import_files(store, [Path(write("trace.json", trace))], Options())
    assert "lacks an id" in str(result.error)


def test_a_langfuse_download_has_its_observations_beside_the_trace(store):
    trace = logs.langfuse()
    observations = trace.pop("observations")
    [trajectory] = imported(store, "trace.json", {"trace": trace, "observations": observations})
    assert (trajectory.run.task, said(trajectory.steps[-1])) == ("refund-7", CONVERSATION)


def generation(**fields):
    return logs.langfuse()["observations"][0] | fields


ORDER = {"order": 7}
VERCEL = {"toolCallId": "c1", "toolName": "refund", "input": '{"order":7}'}
GEMINI = {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "refund", "args": ORDER}}]}
ITEM = {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order":7}'}
GENAI = {"type": "tool_call", "id": "c1", "name": "refund", "arguments": ORDER}
RETURNED = {
    "genai": [{"role": "assistant", "parts": [GENAI]}],
    "choice": {"index": 0, "message": CALL},
    "vercel": [VERCEL],
    "vercel with text": {"role": "assistant", "content": "", "tool_calls": json.dumps([VERCEL])},
    "gemini": {"candidates": [{"content": GEMINI}]},
    "anthropic": [{"type": "tool_use", "id": "c1", "name": "refund", "input": ORDER}],
    "bedrock": [{"toolUse": {"toolUseId": "c1", "name": "refund", "input": ORDER}}],
    "responses item": ITEM,
    "responses items": [{"type": "reasoning", "summary": []}, ITEM],
    "langchain": {**CALL, "role": None, "type": "AIMessageChunk"},
}


@pytest.mark.parametrize("form", RETURNED)
def test_a_generations_tool_call_is_read_in_each_frameworks_form(store, form):
    [trajectory] = imported(store, "trace.json", [generation(output=json.dumps(RETURNED[form]))])
    assert trajectory.steps[0].response.replies == [CALL]


@pytest.mark.parametrize(
    "written",
    [
        [{"type": "book"}],
        [{"role": "admin"}],
        {"message": "Hi"},
        {"content": {"a": 1}},
        [],
        [{"text": "a", "n": 1}],
    ],
)
def test_json_that_the_model_wrote_stays_its_text(store, written):
    [trajectory] = imported(store, "trace.json", [generation(output=json.dumps(written))])
    assert trajectory.steps[0].response.replies == [{"role": "assistant", "content": json.dumps(written)}]


@pytest.mark.parametrize(
    "given", [ASK, {"args": [ASK["content"]]}, {"args": [], "kwargs": {"messages": [ASK]}}]
)
def test_a_generations_request_may_be_one_message_or_a_functions_arguments(store, given):
    assert imported(store, "trace.json", [generation(input=given)])[0].steps[0].request.messages == [ASK]


def test_a_result_may_have_its_tools_name_for_a_role(store):
    given = [SYSTEM, ASK, CALL, {"role": "refund", "content": "ok"}]
    [trajectory] = imported(store, "trace.json", [generation(input=given, output=DONE)])
    assert said(trajectory.steps[0]) == CONVERSATION


def test_geminis_functions_are_tools(store):
    given = {"contents": "Hi", "tools": [{"function_declarations": [TOOL["function"]]}]}
    assert imported(store, "trace.json", [generation(input=given)])[0].steps[0].request.tools == [TOOL]


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ({}, {}),
        (
            {
                "output": {
                    "choices": [{"message": CALL}],
                    "usage": {"prompt_tokens": 30, "completion_tokens": 5},
                }
            },
            {"input": "system: Be brief. user: Refund it.", "output": "None"},
        ),
    ],
    ids=["same reply", "provider's counts"],
)
def test_a_wrapper_whose_tokens_langfuse_estimated_is_no_second_call(store, outer, inner):
    wrapper = generation(id="outer", usageDetails={"input": 14, "output": 43}, **outer)
    [trajectory] = imported(store, "trace.json", [wrapper, generation(parentObservationId="outer", **inner)])
    assert [(said(step), step.response.usage.output) for step in trajectory.steps] == [(CONVERSATION[:3], 5)]


@pytest.mark.parametrize(
    ("output", "note"),
    [
        (None, "1 call had no reply"),
        (
            {"role": "assistant", "content": "Call(refund)", "finish_reason": "tool_calls"},
            "could not be read",
        ),
    ],
)
def test_a_reply_that_is_missing_or_not_understood_gets_a_note(store, output, note):
    assert note in load(store, "trace.json", [generation(output=output)]).notes[0]


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ({"type": "system", "subtype": "init", "session_id": "s"}, "~/.claude/projects"),
        ({"type": "thread.started", "thread_id": "t"}, "~/.codex/sessions"),
    ],
)
def test_a_coding_agents_printed_output_points_to_its_session(store, line, folder):
    assert folder in load(store, "out.jsonl", [line]).error


def test_a_langfuse_score_can_grade_its_trace(store):
    [trajectory] = imported(store, *FILES["langfuse"], columns={"passed": "correct"})
    assert (trajectory.run.task, trajectory.run.passed) == ("refund-7", True)


@pytest.mark.slow
def test_the_example(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    files = [write(*FILES[name]) for name in ("claude-code", "langfuse")]
    subprocess.run(["sh", Path(__file__).parents[2] / "examples" / "import_logs.sh", *files], check=True)
    lines = Path("trajectories.jsonl").read_text(encoding="utf-8").splitlines()
    assert [[step["source"] for step in json.loads(line)["steps"]][-2:] for line in lines] == [
        ["agent"] * 2
    ] * 2
