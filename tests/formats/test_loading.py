import json
import sqlite3
from pathlib import Path

import pytest

from surefoot.files import open_source
from surefoot.formats import loading
from surefoot.formats.base import Format, Found, Options, new_run
from surefoot.records import Outcome, Run, Trajectory
from surefoot.store import RunFilter
from tests.formats import logs
from tests.formats.logs import ASK, DONE, TABLE, TOOL, imported, load, stored, write

FILES = {
    "table.csv": TABLE,
    "chat.jsonl": logs.chat(),
    "tau.json": logs.tau_bench(),
    "tau2.json": logs.tau2(),
    "inspect.json": logs.inspect_log(),
    "otel.jsonl": logs.traces(),
}


def outcomes(store):
    return sorted((run.task, run.passed) for run in store.runs.each(RunFilter()))


def rows(*lines):
    return "\n".join(["task,passed", *lines, ""])


@pytest.mark.parametrize("name", FILES)
def test_a_second_import_changes_nothing_even_renamed_and_saved_again(store, name):
    before = imported(store, name, FILES[name])
    saved_again = Path(name).read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-8-sig")
    for result in (load(store, name), load(store, f"copy-of-{name}", saved_again)):
        assert (result.added, result.steps, result.updated, result.present) == (0, 0, 0, len(before))
    assert stored(store) == before


@pytest.mark.parametrize("name", FILES)
def test_one_file_counts_in_full_in_each_arm(store, name):
    first = load(store, name, FILES[name], arm="a")
    second = load(store, name, arm="b")
    assert (second.added, second.steps) == (first.added, first.steps)
    assert "under another arm" in second.notes[0]
    assert load(store, name, arm="b").added == 0


def test_identical_rows_are_separate_runs(store):
    assert load(store, "a.csv", rows("a,1", "a,1", "a,1")).added == 3
    assert load(store, "a.jsonl", [logs.chat()[0]] * 2).added == 2


def test_a_table_saved_with_other_separators_is_the_same_table(store):
    load(store, "a.csv", "task,passed,cost\na,true,0.5\n")
    assert load(store, "b.csv", "Cost;Task;Passed\n0,50;a;TRUE\n").added == 0


@pytest.mark.parametrize("tuesday", [("a,1", "b,1"), ("b,0", "a,1"), ("a,1",), ("a,1", "b,0", "c,1")])
def test_two_days_that_share_rows_both_count_in_full(store, tuesday):
    load(store, "monday/results.csv", rows("a,1", "b,0"))
    assert load(store, "tuesday/results.csv", rows(*tuesday)).added == len(tuesday)


def test_two_days_that_are_wholly_equal_are_pointed_out_and_can_be_separated(store):
    load(store, "monday.csv", rows("a,1"))
    assert "--separate" in load(store, "tuesday.csv", rows("a,1")).notes[0]
    names = ["monday.csv", "tuesday.csv", "tuesday.csv"]
    assert [load(store, name, separate=True).added for name in names] == [0, 1, 0]


def test_a_file_that_has_grown_adds_only_its_new_rows(store):
    versions = [("a,1",), ("a,1", "a,1"), ("a,1", "a,1", "b,0"), ("a,1", "a,1")]
    assert [load(store, "log.csv", rows(*lines)).added for lines in versions] == [1, 1, 1, 0]
    assert outcomes(store) == [("a", True), ("a", True), ("b", False)]


def test_a_file_that_grew_another_way_overwrites_nothing(store):
    for lines in [("a,1",), ("a,1", "b,1"), ("a,1", "c,0")]:
        result = load(store, "log.csv", rows(*lines))
    assert "Both sets now count" in result.notes[0]
    assert outcomes(store) == [("a", True), ("a", True), ("b", True), ("c", False)]


def test_a_log_of_conversations_may_grow_under_another_name(store):
    load(store, "log.jsonl", logs.chat()[:1])
    assert load(store, "log.1.jsonl", logs.chat()).added == 1


@pytest.mark.parametrize(("mended", "added"), [(("z,1", "a,1", "b,0"), 1), (("a,1", "b,0"), 0)])
def test_mending_a_skipped_row_adds_only_that_row(store, mended, added):
    result = load(store, "log.csv", rows("z,maybe", "a,1", "b,0"), skip_bad=True)
    assert (result.added, result.skipped, "line 2" in result.notes[0]) == (2, 1, True)
    assert load(store, "log.csv", rows(*mended)).added == added
    assert len(outcomes(store)) == 2 + added


def test_a_bad_record_after_many_good_ones_leaves_nothing_behind(store):
    error = load(store, "log.csv", rows(*["a,1"] * 1200, "b,maybe")).error
    assert "log.csv, line 1202" in error
    assert "--skip-bad" in error
    assert stored(store) == []


def test_noise_at_the_top_of_a_log_does_not_hide_its_format(store):
    result = load(store, "log.jsonl", "Starting up\n" * 25 + json.dumps(logs.chat()[0]), skip_bad=True)
    assert (result.format, result.steps, result.skipped) == ("chat", 2, 25)


def test_a_file_with_no_good_record_fails_even_when_skipping(store):
    assert "line 2" in load(store, "log.csv", rows("a,maybe"), skip_bad=True).error


@pytest.mark.sqlite
def test_the_store_is_not_locked_while_a_file_is_read(store, monkeypatch):
    store.database.open()
    build, writes = loading._built, []

    def write_meanwhile(found):
        other = sqlite3.connect(store.database.path, timeout=0, isolation_level=None)
        writes.append(other.execute("UPDATE switch SET revision = revision + 1").rowcount)
        other.close()
        return build(found)

    monkeypatch.setattr(loading, "_built", write_meanwhile)
    monkeypatch.setattr(loading, "_BATCH_RUNS", 1)
    assert load(store, "log.csv", TABLE).added == sum(writes) == 3


def test_flags_supply_only_what_the_file_lacks_even_on_a_second_import(store):
    load(store, "log.jsonl", logs.chat())
    other = {"type": "function", "function": {"name": "other"}}
    result = load(store, "log.jsonl", model="large", tools=[other], tags=("old",))
    assert (result.added, result.updated) == (0, 2)
    requests = [each.steps[0].request for each in stored(store, tags=("old",))]
    assert [(request.model, request.tools) for request in requests] == [("small", [TOOL]), ("large", [other])]
    assert load(store, "log.jsonl").updated == 0


@pytest.mark.parametrize("name", FILES)
def test_an_outcome_reported_later_survives_another_import(store, name):
    run = imported(store, name, FILES[name])[0].run
    store.runs.grade({run.id: Outcome(False, note="checked")})
    load(store, name)
    assert store.runs.get(run.id).outcome.note == "checked"


def test_an_id_that_another_run_has_is_not_taken_over(store):
    live = Run("sim-1", task="3", started_at=5.0)
    store.save([live])
    assert [load(store, "tau2.json", logs.tau2()).added for _ in range(2)] == [2, 0]
    assert store.trajectory("sim-1").run == live
    assert store.trajectory("sim-1").steps == []


def test_steps_keep_their_order_when_the_clock_runs_backwards(store):
    replies = [{**DONE, "content": str(n), "timestamp": 1_700_000_000 - n} for n in range(12)]
    [trajectory] = imported(store, "log.json", [each for reply in replies for each in (ASK, reply)])
    assert [step.response.replies[0]["content"] for step in trajectory.steps] == list(map(str, range(12)))


def test_a_folder_gives_its_files_of_runs_and_goes_on_past_a_bad_one(store):
    write("logs/a/bad.csv", rows("a,maybe"))
    write("logs/b/good.CSV", rows("a,1"))
    write("logs/settings.json", {"theme": "dark"})
    write("logs/.hidden/old.csv", rows("z,1"))
    write("logs/notes.txt", "hello")
    bad_first = sorted(loading.import_files(store, [Path("logs")], Options()), key=lambda result: result.file)
    assert [(bool(each.error), each.added, len(each.notes)) for each in bad_first] == [
        (True, 0, 0),
        (False, 1, 0),
        (False, 0, 1),
    ]


@pytest.mark.parametrize("content", [[TOOL], {"tools": [TOOL]}, TOOL, [TOOL["function"]], json.dumps([TOOL])])
def test_tools_are_read_in_any_usual_form(content):
    with open_source(write("tools.json", content)) as source:
        assert loading.read_tools(source) == [TOOL]


def test_a_new_importer_needs_only_to_be_listed(store, monkeypatch):
    def read(source, records, options):
        return (Found(record, lambda: Trajectory(new_run(task="t"))) for record in records)

    monkeypatch.setitem(loading.FORMATS, "acme", Format(lambda value: "acme" in value, read, column_flags=()))
    result = load(store, "log.jsonl", [{"acme": 1}, {"acme": 2}], columns={"task": "id"})
    assert (result.format, result.added) == ("acme", 2)
    assert result.notes == ["log.jsonl is in the acme format, which ignores --task-column."]
