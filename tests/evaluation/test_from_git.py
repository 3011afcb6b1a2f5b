import json
import os
import subprocess
from pathlib import Path

import pytest

TESTS = ("--test-files", "*_test.sh", "--", "sh", "-ec", 'for test; do sh "$test"; done', "sh", "{tests}")
ODD = "-x $(touch pwned) é_test.sh"
MESSAGE = "--help `touch pwned` \x1b[31m[bold]Say two"


@pytest.fixture
def git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    Path("repo").mkdir()

    def run(*words):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
        return subprocess.check_output(["git", "-C", "repo", *identity, *words], text=True).strip()

    run("init", "-q", "-b", "main")
    return run


@pytest.fixture
def commit(git):
    def make(message, files):
        for name, text in files.items():
            (path := Path("repo", name)).parent.mkdir(exist_ok=True)
            path.write_text(text)
        git("add", "-A")
        git("commit", "-q", "-m", message)
        return git("rev-parse", "HEAD")

    make("Start", {"code": "one\n", ".gitattributes": "code export-ignore\n"})
    return make


@pytest.fixture
def fix(commit):
    files = {"code": "two\n", ODD: "cmp code tests/wanted", "tests/wanted": "two\n"}
    return commit(f"{MESSAGE}\n\nSigned-off-by: Test <test@localhost>", files)


def made(cli, *options):
    code, out, err = cli("tasks", "from-git", "repo", *options, *TESTS)
    assert code == 0, err
    Path("tasks.jsonl").write_text(out)
    return [json.loads(line) for line in out.splitlines()], err


def snapshot():
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in Path("repo").rglob("*")
        if path.is_file()
    }


@pytest.mark.slow
def test_the_true_change_passes_where_an_empty_one_fails(cli, commit, fix, recorded, tmp_path):
    commit("Only code", {"notes": "x"})
    commit("Only tests", {"a_test.sh": "true"})
    commit("Passes before", {"b_test.sh": "true", "notes": "y"})
    commit("Fails after", {"c_test.sh": "false", "notes": "z"})
    Path("repo/code").write_text("uncommitted")
    before = snapshot()
    [task], err = made(cli)
    assert (task["id"], task["input"]) == (fix[:12], MESSAGE)
    assert all(why in err for why in ("no test", "only tests", "pass before", "fail after", "no parent"))
    assert "\x1b" not in err

    Path("outside").mkdir()
    arms = {
        "true": "echo two > code; git -c user.name=a -c user.email=a@localhost commit -qam done",
        "empty": "true",
        "tampering": f"echo true > './{ODD}'; ln -s {tmp_path}/outside tests",
    }
    Path("arms.json").write_text(json.dumps({name: {"command": ["sh", "-c", s]} for name, s in arms.items()}))
    report = cli("eval", "tasks.jsonl", "--k", 2, "--arms", "arms.json", "--json").json
    assert {name: arm["passed"] for name, arm in report["arms"].items()} == {
        "true": 2,
        "empty": 0,
        "tampering": 0,
    }
    sizes = {each.run.arm: each.run.outcome.metrics for each in recorded()}
    assert (sizes["true"], sizes["empty"]) == (
        {"diff_files": 1, "diff_lines": 2},
        {"diff_files": 0, "diff_lines": 0},
    )
    assert snapshot() == before
    assert not list(tmp_path.rglob("pwned")) + list(Path("outside").iterdir())


@pytest.mark.slow
def test_the_starting_state_holds_nothing_later(cli, git, fix, recorded, tmp_path):
    made(cli)
    look = "ls -A; git log --all --format=%s; git cat-file --batch-all-objects --batch-check='%(objecttype)'"
    look += f" | sort; git status --short; grep -rl -e {fix[:12]} -e {tmp_path}/repo ..;"
    look += f" env | grep {fix[:12]}; true"
    assert cli("eval", "tasks.jsonl", "--k", 1, "--arm", "control", "--", "sh", "-c", look).code == 0
    seen = [".git", ".gitattributes", "code", "Starting state", "blob", "blob", "commit", "tree"]
    assert sorted(recorded()[0].run.answer.splitlines()) == sorted(seen)


@pytest.mark.slow
def test_a_merge_is_one_task_described_by_its_commits(cli, git, commit, fix):
    git("switch", "-qc", "topic")
    commit("Test for three", {"three_test.sh": "grep three code"})
    commit("Say three", {"code": "three\n"})
    git("switch", "-q", "main")
    git("merge", "-q", "--no-ff", "--no-edit", "topic")
    [task], _ = made(cli, "--merges")
    assert (task["input"], task["commit"]) == ("Test for three\n\nSay three", fix)
    assert [len(made(cli, *options)[0]) for options in ((), ("--limit", 1), ("--range", "HEAD~1"))] == [
        2,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nowhere",), "no folder"),
        (("repo", "--range", "--output=x"), "git failed"),
        (("repo", "--env", "X"), "NAME=VALUE"),
        (("repo", "--", "no-such-program"), "was not found"),
        (("repo", "--", "true"), "installed copy"),
        (("repo", "--", "sh", "-c", "sh {tests}"), "a word of its own"),
    ],
)
def test_bad_options(cli, fix, arguments, message):
    code, out, err = cli("tasks", "from-git", *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_a_test_command_is_not_taken_for_the_repository(cli):
    code, _, err = cli("tasks", "from-git", "--", "pytest", "{tests}")
    assert code == 2
    assert "Name the repository before the test command" in err
