import io
import json
import subprocess
import sys

import pytest

from surefoot.records import Run
from tests.formats import logs
from tests.formats.logs import TABLE, TOOL, write


def test_import_says_what_it_added_and_export_filters_it(cli):
    flags = "--arm", "v2", "--agent", "shop", "--experiment", "e", "--tag", "old", "--model", "large"
    tools = write("tools.json", [TOOL])
    result = cli("import", write("log.jsonl", logs.chat()), *flags, "--tools", tools)
    assert result == (0, "log.jsonl (chat): added 2 runs with 3 steps to arm v2.\n", "")
    assert cli("import", write("table.csv", TABLE), "--json").json["added"] == 3
    run = cli("export", *flags).json
    assert (run["outcome"]["passed"], run["steps"][0]["tools"]) == (False, [TOOL])
    assert cli("export", run["id"]).json == run
    assert len(cli("export").out.splitlines()) == 5
    assert cli("export", "--arm", "none") == (0, "", "No run fits those filters.\n")
    assert cli("export", "unknown").code == 2


def test_a_bad_file_fails_the_command_but_not_the_other_files(cli):
    result = cli(
        "import", write("bad.csv", "task,passed\na,\x1b[2J\n"), "absent.csv", write("good.csv", TABLE)
    )
    assert result.code == 2
    assert "bad.csv, line 2" in result.err
    assert "Cannot read absent.csv" in result.err
    assert "\x1b" not in result.err
    assert result.out.endswith("Added 3 runs in all; 2 files could not be imported.\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--format", "tau"], "Did you mean 'tau2'"),
        (["--encoding", "latin-99"], "no encoding 'latin-99'"),
        (["--arm", " "], "blank"),
        (["--tools", "t.csv"], "t.csv, line 1"),
    ],
)
def test_a_bad_flag_is_explained(cli, flags, cause):
    result = cli("import", write("t.csv", TABLE), *flags)
    assert (result.code, cause in result.err) == (2, True)


def test_import_reads_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TABLE.encode("utf-16"))))
    assert cli("import", "-").out == "standard input (table): added 3 runs to arm control.\n"


def test_an_encoding_may_be_named_for_runs_and_for_outcomes(cli, store):
    table = write("table.csv", "task,passed\nCafé,1\n".encode("cp850"))
    assert cli("import", table, "--encoding", "cp850").err == ""
    run = cli("export").json
    grades = write("grades.csv", f"run,passed,note\n{run['id']},0,Müller\n".encode("cp850"))
    assert cli("outcomes", grades, "--encoding", "cp850").err == ""
    assert (run["task"], store.runs.get(run["id"]).outcome.note) == ("Café", "Müller")


@pytest.mark.parametrize(
    "command", [("guidelines", "import", "file.yaml"), ("eval", "file.yaml", "--function", "os:getcwd")]
)
def test_other_commands_read_their_file_in_the_named_encoding(cli, command):
    write("file.yaml", "- id: Café\n")
    assert "file.yaml, line 1: it holds bytes" in cli(*command, "--encoding", "ascii").err


@pytest.mark.slow
def test_export_is_quiet_when_its_reader_leaves(cli):
    cli("import", write("table.csv", "task,passed\n" + "a,1\n" * 1000))
    command = [sys.executable, "-m", "surefoot", "export"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["task"] == "a"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_outcomes_grade_runs(cli, store):
    store.save([Run(name) for name in ("007", "b", "c")])
    table = write("grades.csv", "Run;Passed;Score;Note\n007;YES;0,5;fine\nb;pass;;\nc;;;\nb;fail;;\n")
    result = cli("outcomes", table)
    assert result.out == "Graded 2 runs: 1 passed, 1 failed. Left out 1 row with no outcome.\n"
    assert "line 5 contradicts grades.csv, line 3" in result.err
    outcome = store.runs.get("007").outcome
    assert (outcome.passed, outcome.score, outcome.note) == (True, 0.5, "fine")
    assert (store.runs.get("b").passed, store.runs.get("c").passed) == (False, None)


@pytest.mark.parametrize(
    ("row", "cause"), [("nope,1", "There is no run with id 'nope'"), ("a,2", "'passed' is")]
)
def test_outcomes_are_all_saved_or_none(cli, store, row, cause):
    store.save([Run("a")])
    result = cli("outcomes", write("grades.csv", f"run,passed\na,1\n{row}\n"))
    assert (result.code, f"grades.csv, line 3: {cause}" in result.err) == (2, True)
    assert store.runs.get("a").outcome is None
