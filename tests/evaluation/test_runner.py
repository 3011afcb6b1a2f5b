import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from surefoot.evaluation import commands
from surefoot.store import RunFilter
from tests.upstream import Refuse

EXAMPLES = Path(__file__).parents[2] / "examples"
AGENT = ("--", "sh", EXAMPLES / "eval_agent.sh")
ONCE = ("--k", 1, "--arm", "control")
RULE = "Fees are a matter for billing."


def asked(body):
    return next(message["content"] for message in body["messages"] if message["role"] == "user")


def slots(runs):
    return Counter((each.run.task, each.run.arm) for each in runs)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    stat = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(stat.strip()) and not stat.strip().startswith("Z")


@pytest.mark.slow
def test_the_examples_steps_land_in_the_right_runs_and_arms(cli, model, recorded, add_guideline):
    k = 2
    guideline = add_guideline(RULE, "Why does my invoice show a delivery fee?")

    def script(body):
        text = asked(body)
        if "fee" in text:
            return "Billing." if RULE in json.dumps(body) else "Shipping."
        return "Billing." if "card" in text else "Shipping." if "parcel" in text else "Technical."

    model.script = script
    report = cli("eval", EXAMPLES / "eval_tasks.yaml", "--k", k, "--json", *AGENT).json
    assert [arm["pass_hat"][str(k)] for arm in report["arms"].values()] == [0.75, 1]
    assert report["evaluation"]["bypassed"] == {"control": 0, "guided": 0}
    assert report["evaluation"]["injected"]["control"] == 0 < report["evaluation"]["injected"]["guided"]
    assert report["evaluation"]["null_baseline"] == {
        "answer": "billing",
        "score": 0.5,
        "tasks": 4,
        "arms": {"control": 0.75, "guided": 1},
    }
    assert cli("report", "--k", k, "--experiment", "eval_tasks-1", "--json").json == report
    runs = recorded()
    assert list(slots(runs).values()) == [k] * 8
    words = {"double-charge": "card", "late-parcel": "parcel", "app-crash": "app", "delivery-fee": "fee"}
    for each in runs:
        [step] = each.steps
        assert words[each.run.task] in step.request.messages[0]["content"]
        assert each.run.answer == step.response.replies[0]["content"].lower().rstrip(".")
        if each.run.task == "delivery-fee" or each.run.arm == "control":
            assert step.guidelines == [guideline] * (each.run.arm == "guided")


@pytest.mark.slow
def test_the_example_that_uses_openais_sdk(cli, model, recorded, task_file, add_guideline):
    guideline = add_guideline(RULE, "a delivery fee")
    model.script = lambda body: "Billing." if RULE in json.dumps(body) else "Shipping."
    tasks = task_file({"id": "fee", "input": "a delivery fee", "expected": "billing"})
    agent = ("--", sys.executable, EXAMPLES / "eval_agent.py")
    assert cli("eval", tasks, "--k", 1, "--arm", "guided", *agent).code == 0
    [found] = recorded()
    assert (found.run.passed, [step.guidelines for step in found.steps]) == (True, [[guideline]])


@pytest.mark.slow
def test_arms_are_interleaved_and_nothing_is_probed(cli, model, recorded, task_file, monkeypatch):
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "1")
    model.script = asked
    assert "No run in guided was given a guideline" in cli("eval", task_file("a", "b"), "--k", 2, *AGENT).out
    order = [f"{each.run.task}{each.run.arm[0]}" for each in recorded()]
    assert order == ["ac", "ag", "bg", "bc", "ag", "ac", "bc", "bg"]
    assert len(model.requests) == 8
    assert cli("eval", task_file("a"), *ONCE, "--probe", *AGENT).code == 0
    assert recorded()[-1].steps[0].probe.shape == "stable"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_an_eval_killed_halfway_resumes_to_exactly_k_runs(
    cli, model, store, recorded, task_file, scratch, how
):
    # Each run makes two calls, so the kill finds runs that have a step on disk and no answer.
    Path("twice.sh").write_text(
        f'sh "{AGENT[2]}" >/dev/null; printf "again $SUREFOOT_INPUT" | sh "{AGENT[2]}"'
    )
    release, seconds = threading.Event(), []

    def script(body):
        if asked(body).startswith("again"):
            seconds.append(body)
            if len(seconds) > 8:
                release.wait()
        return asked(body)[-1]

    model.script = script
    arguments = ["eval", task_file("a", "b", "c"), "--k", "3", "--json", "--", "sh", "twice.sh"]
    with subprocess.Popen([sys.executable, "-m", "surefoot", *arguments], stderr=subprocess.DEVNULL) as first:
        try:
            wait_for(lambda: len(seconds) == 12)
            wait_for(lambda: sum(len(each.steps) for each in recorded()) == 20)
            assert "running already" in cli(*arguments).err
            finished = {each.run.id for each in recorded() if each.run.passed}
        finally:
            first.send_signal(how)
            first.wait()
            release.set()
    assert len(finished) == 8
    assert len(recorded()) == (12 if how == signal.SIGKILL else 8)
    assert "8 of 18 runs" in cli("report", "--json").json["notes"][0]["text"]

    assert cli(*arguments).json["evaluation"]["finished"] == 18
    runs = recorded()
    assert list(slots(runs).values()) == [3] * 6
    assert all(each.run.passed and len(each.steps) == 2 for each in runs)
    assert finished <= {each.run.id for each in runs}
    assert len(seconds) == 12 + 10
    assert len(store.steps.unprobed(RunFilter())) == 36
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_guidelines_stay_frozen_across_a_resume(cli, model, recorded, task_file, add_guideline):
    first = add_guideline(RULE, "a delivery fee")
    arguments = ("eval", task_file("a delivery fee"), "--experiment", "x", "--arm", "guided")
    assert cli(*arguments, "--k", 1, *AGENT).code == 0
    assert cli("guidelines", "retire", first).code == 0
    add_guideline("Be brief.", "a delivery fee")
    assert cli(*arguments, "--k", 3, *AGENT).code == 0
    runs = recorded()
    assert [each.steps[0].guidelines for each in runs] == [[first]] * 3
    assert len({each.run.revision for each in runs}) == 1


def test_a_changed_experiment_is_not_mixed(cli, recorded, task_file):
    Path("agent.sh").write_text("cat")

    def run(tasks, *more):
        return cli("eval", tasks, "--experiment", "x", *ONCE, "--", "sh", "agent.sh", *more)

    assert run(task_file("a", "b")).code == 0
    assert "1 task (b) changed" in run(task_file("a", {"id": "b", "input": "B", "expected": "b"})).err
    assert "the grading of 1 task (b)" in run(task_file("a", {"id": "b", "input": "b", "expected": "B"})).err
    assert "arm 'control' changed" in run(task_file("a", "b"), "-v").err
    assert "2 runs done, 0 left" in run(task_file("b", "a")).err
    Path("agent.sh").write_text("cat; true")
    assert run(task_file("a", "b")).code == 2
    assert len(recorded()) == 2


def test_k_may_not_fall_below_the_runs_made(cli, task_file):
    tasks = task_file({"id": "a", "input": "a", "split": "test"}, {"id": "b", "input": "b", "split": "tset"})
    first, second = (
        cli("eval", tasks, "--experiment", "x", "--split", "test", "--k", k, "--", "cat") for k in (2, 1)
    )
    assert "left out by --split: 1 in tset" in first.err
    assert "a task has 2 runs already" in second.err


def test_a_finished_eval_is_measured_afresh(cli, task_file):
    arguments = ("eval", task_file("a"), *ONCE, "--json", "--", "cat")
    assert [cli(*arguments).json["evaluation"]["experiment"] for _ in range(2)] == ["tasks-1", "tasks-2"]


@pytest.mark.slow
def test_variants_have_their_own_command_environment_model_and_guidelines(
    cli, model, recorded, task_file, add_guideline
):
    guideline = add_guideline(RULE, "a delivery fee")
    Path("arms.yaml").write_text(
        "old: {env: {MODEL: 1.10}}\nnew: {model: big, guidelines: true}\nlazy: {command: echo no}\n"
    )
    model.script = lambda body: body["model"]
    report = cli("eval", task_file("a delivery fee"), "--k", 1, "--arms", "arms.yaml", "--json", *AGENT).json
    assert (report["comparison"]["baseline"], report["comparison"]["candidate"]) == ("old", "new")
    assert report["evaluation"]["bypassed"] == {"old": 0, "new": 0, "lazy": 1}
    found = {
        e.run.arm: (e.run.answer, [(s.request.model, s.guidelines) for s in e.steps]) for e in recorded()
    }
    assert found == {
        "old": ("1.10", [("1.10", [])]),
        "new": ("big", [("big", [guideline])]),
        "lazy": ("no", []),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_child_in_a_group_of_its_own_ends_with_the_run(cli, task_file):
    script = "timeout 200 sh -c 'echo $$ > child; exec sleep 200' & until test -s child; do sleep 0.01; done"
    assert cli("eval", task_file("a"), *ONCE, "--", "sh", "-c", script).code == 0
    wait_for(lambda: not is_running(Path("child").read_text().strip()))


@pytest.mark.slow
def test_a_second_interruption_leaves_no_process(task_file):
    script = "trap 'touch asked' TERM; echo $$ > pid; for i in $(seq 2000); do sleep 0.1; done"
    arguments = ["eval", task_file("a"), *map(str, ONCE), "--", "sh", "-c", script]
    with subprocess.Popen([sys.executable, "-m", "surefoot", *arguments], stderr=subprocess.DEVNULL) as eval_:
        for sign in ("pid", "asked"):
            wait_for(Path(sign).exists)
            eval_.terminate()
    assert not is_running(Path("pid").read_text().strip())


def test_a_starting_state_holds_neither_the_task_file_nor_the_store(cli, task_file):
    Path("start").touch()
    tasks = task_file({"id": "a", "input": "a", "expected": "start", "folder": "."})
    # Runs get their own folders under `scratch`, so that one must lie outside.
    Path("project").mkdir()
    for name in ("start", tasks):
        Path(name).rename(Path("project", name))
    arguments = (
        "eval",
        f"project/{tasks}",
        "--data",
        "project/kept",
        "--experiment",
        "x",
        "--arm",
        "control",
    )
    for k in (1, 2):
        assert cli(*arguments, "--k", k, "--json", "--", "ls", "-A").json["arms"]["control"]["passed"] == k


@pytest.mark.parametrize(("start", "script"), [({}, "check.sh"), ({"folder": "start"}, "{here}/check.sh")])
def test_runs_are_not_graded_by_two_versions_of_a_script(cli, task_file, start, script):
    Path("start").mkdir()
    tasks = task_file({"id": "a", "input": "a", "grader": f"command: sh {script}", **start})
    arguments = ("eval", tasks, "--experiment", "x", "--arm", "control")
    Path("check.sh").write_text("false")
    assert [cli(*arguments, "--k", k, "--", "cat").code for k in (1, 2)] == [0, 0]
    Path("check.sh").write_text("true")
    assert "the grading of 1 task (a) changed" in cli(*arguments, "--k", 3, "--", "cat").err


@pytest.mark.slow
def test_runs_that_end_on_a_providers_failure_are_pointed_out(cli, model, task_file):
    def script(body):
        if asked(body) == "b":
            raise Refuse(503, "down")
        return asked(body)

    model.script = script
    assert "call failed" not in cli("eval", task_file("a"), "--k", 1, *AGENT).out
    shown = cli("eval", task_file("a", "b"), "--k", 1, *AGENT).out
    assert "last model call failed in 2 runs (1 in control, 1 in guided)" in shown


def test_a_misspelt_arm_is_said_to_have_no_guidelines(cli, task_file):
    err = cli("eval", task_file("a"), *ONCE, "--arm", "Guided", "--", "cat").err
    assert "Arm 'Guided' is given no guidelines" in err
    assert "Arm 'control'" not in err


@pytest.mark.slow
def test_a_timeout_ends_the_whole_process_group(cli, recorded, task_file, monkeypatch):
    monkeypatch.setattr(commands, "_GRACE_SECONDS", 0.05)
    script = "trap '' TERM; sleep 200 & echo $! > child; wait"
    assert cli("eval", task_file("a"), *ONCE, "--timeout", 1, "--", "sh", "-c", script).code == 0
    assert recorded()[0].run.error == "Timed out after 1 s."
    wait_for(lambda: not is_running(Path("child").read_text().strip()))


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("sleep 200 & echo a", None),
        ("echo a; echo $MY_TOKEN >&2; exit 3", "Exit status 3: [redacted]"),
        ("kill -9 $$", "Killed by signal 9."),
        ("yes", "It printed more than 10 MiB."),
    ],
)
def test_how_a_command_ends(cli, recorded, task_file, monkeypatch, script, error):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    assert cli("eval", task_file("a"), *ONCE, "--", "sh", "-c", script).code == 0
    [found] = recorded()
    assert (found.run.error, found.run.passed) == (error, error is None)


def test_input_stays_text_whatever_its_size(cli, task_file):
    texts = ["$(touch x); `touch x` 'é\n\"", "a\0b", "long " * 100_000]
    tasks = task_file(*({"id": n, "input": text, "expected": text} for n, text in enumerate(texts)))
    assert cli("eval", tasks, *ONCE, "--json", "--", "cat").json["arms"]["control"]["passed"] == 3
    result = cli("eval", tasks, *ONCE, "--json", "--", "printenv", "SUREFOOT_INPUT")
    assert result.json["arms"]["control"]["passed"] == 1
    assert "input of 2 tasks (1, 2) on stdin only" in result.err
    assert not Path("x").exists()


def test_each_run_starts_from_a_fresh_copy(cli, task_file, scratch):
    Path("start").mkdir()
    Path("start/log").write_text("0")
    Path("start/link").symlink_to(Path("start/log").absolute())
    Path("agent.sh").write_text("printf 1 >> link")
    task = {"id": "a", "input": "a", "folder": "start", "grader": "command: grep -x 01 log"}
    report = cli("eval", task_file(task), "--k", 3, "--json", "--", "sh", "agent.sh").json
    assert [arm["passed"] for arm in report["arms"].values()] == [3, 3]
    assert Path("start/log").read_text() == "0"
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_concurrency_is_bounded(cli, model, task_file):
    together, inside, peak = threading.Barrier(2, timeout=60), [], []

    def script(body):
        inside.append(1)
        together.wait()
        time.sleep(0.05)
        peak.append(len(inside))
        inside.pop()
        return "a"

    model.script = script
    assert cli("eval", task_file("a"), "--k", 3, "--concurrency", 2, *AGENT).code == 0
    assert max(peak) == 2


@pytest.mark.slow
def test_keys_and_the_token(cli, model, task_file, monkeypatch, data):
    monkeypatch.setenv("SUREFOOT_TOKEN", "server-token-123")
    monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", "upstream-key-123")
    assert cli("eval", task_file("a"), *ONCE, *AGENT).code == 0
    monkeypatch.setenv("OPENAI_API_KEY", "agents-key-123")
    assert cli("eval", task_file("a"), *ONCE, *AGENT, "agents-key-123").code == 0
    assert [each["authorization"] for each in model.headers] == [
        "Bearer upstream-key-123",
        "Bearer agents-key-123",
    ]
    assert not any(b"key-123" in path.read_bytes() for path in data.glob("surefoot.db*"))
    other = 'curl -s -o /dev/null -w "%{http_code}" -d {} "${ANTHROPIC_BASE_URL}x/v1/messages"'
    report = cli("eval", task_file("401"), *ONCE, "--json", "--", "sh", "-c", other)
    assert "proxy refused" in report.err
    assert len(model.requests) == 2


@pytest.mark.slow
def test_a_wrong_key_stops_the_eval_and_leaves_no_run(cli, model, recorded, task_file):
    def refuse(body):
        raise Refuse(401, "bad key")

    model.script = refuse
    arguments = ("eval", task_file(*"abcdef"), "--k", 1, "--concurrency", 2, "--json", *AGENT)
    code, _, err = cli(*arguments)
    assert (code, recorded()) == (2, [])
    assert "bad key" in err
    assert len(model.requests) < 12
    model.script = asked
    assert cli(*arguments).json["arms"]["guided"]["passed"] == 6


def test_a_grader_error_is_counted_and_graded_again_in_the_runs_own_folder(cli, task_file, scratch):
    Path("start").mkdir()
    check = "command: sh -c 'test -e {here}/mended || exit 127; test -e made'"
    tasks = task_file({"id": "a", "input": "a", "folder": "start", "grader": check})
    arguments = ("eval", tasks, *ONCE, "--json", "--", "sh", "-c", f"touch made; echo >> {Path.cwd()}/count")
    report = cli(*arguments).json
    assert (report["arms"]["control"]["ungraded"], report["evaluation"]["grader_errors"]) == (
        1,
        {"control": 1},
    )
    assert "Grader errors" in cli("report").out
    Path("mended").touch()
    report = cli(*arguments).json
    assert (report["arms"]["control"]["passed"], report["evaluation"]["grader_errors"]) == (1, {"control": 0})
    assert Path("count").read_text() == "\n"
    assert not list(scratch.iterdir())


def test_gates_and_an_agent_no_better_than_the_null_baseline(cli, task_file):
    code, out, _ = cli("eval", task_file("a", "b"), *ONCE, "--fail-under", 0.9, "--", "echo", "a")
    text = " ".join(out.split())
    assert code == 1
    assert "Null baseline: one answer to all 50%" in text
    assert "The agent does no better than that." in text
    assert "No model call was recorded in 2 runs" in text


@pytest.mark.slow
def test_learning_on_one_split_and_comparing_on_the_other(cli, model, recorded, store, task_file):
    turns = Counter()

    def script(body):
        text = json.dumps(body["messages"])
        turns[asked(body)] += 1
        return "billing" if text.count("billing") > 1 or turns[asked(body)] % 2 else "shipping"

    model.script = script
    texts = {
        "train": "Why does my invoice show a delivery fee?",
        "test": "Why is there a delivery fee on my invoice?",
    }
    tasks = task_file(*({"id": s, "input": t, "expected": "billing", "split": s} for s, t in texts.items()))
    arguments = (
        "eval",
        tasks,
        "--k",
        4,
        "--learn",
        "--concurrency",
        1,
        "--experiment",
        "x",
        "--json",
        *AGENT,
    )
    report = cli(*arguments).json
    assert report["arms"]["guided"]["pass_hat"]["4"] == 1
    assert report["arms"]["control"]["pass_hat"]["4"] == 0
    assert store.guidelines.source_tasks() == {("default", "train")}
    assert slots(recorded()) == {("train", "control"): 4, ("test", "control"): 4, ("test", "guided"): 4}
    calls = len(model.requests)
    assert cli(*arguments).code == 0
    assert len(model.requests) == calls


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name the agent"),
        (("--", "python agent.py"), "give each of its words separately"),
        (("--k", 0, *AGENT), "k must be"),
        (("--timeout", "nan", *AGENT), "timeout must be"),
        (("--fail-under", 80, *AGENT), "a rate from 0 to 1"),
        (("--baseline", "controll", *AGENT), "Did you mean 'control'"),
        (("--arm", "a", "--arm", "a", *AGENT), "each once"),
        (("--split", "test", *AGENT), "No task is in split"),
        (("--learn", *AGENT), "at least one task in each"),
        (("--grader", "judge: Is it kind?", *AGENT), "--judge-model"),
        (("--function", "os:getenv", *AGENT), "not both"),
        (("--function", "nowhere:agent"), "cannot import"),
        (("--function", "os:getcwd"), "must take one argument"),
    ],
)
def test_bad_options_cost_nothing(cli, model, recorded, task_file, arguments, message):
    code, _, err = cli("eval", task_file("a"), *arguments)
    assert (code, model.requests, recorded()) == (2, [], [])
    assert message in err


def test_the_users_git_variables_do_not_reach_a_run(cli, task_file, monkeypatch):
    monkeypatch.setenv("GIT_DIR", os.devnull)
    report = cli("eval", task_file("a"), *ONCE, "--json", "--", "sh", "-c", "echo a$GIT_DIR").json
    assert report["arms"]["control"]["passed"] == 1
