import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefoot.errors import StoreError
from surefoot.records import (
    Guideline,
    Injection,
    Outcome,
    Probe,
    Request,
    Response,
    Run,
    Situation,
    Step,
    Usage,
)
from surefoot.store import Graded, RunFilter, Store, Writer, migrations, tables
from surefoot.telemetry.monitoring import Counters
from tests.upstream import says, system, user


def step_with(messages, run_id="r", **fields):
    return Step(
        run_id, Request("chat", "m", [system("Be kind.")], messages), Response(replies=[says("ok")]), **fields
    )


def count(data, table):
    with closing(sqlite3.connect(data / "surefoot.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_the_migrations_build_the_declared_schema(store):
    assert ScriptDirectory(str(Path(migrations.__file__).parent)).get_current_head() == migrations.FORMAT
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_newer_format_is_refused_and_left_alone(store, data, cli):
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    result = cli("runs", "list")
    assert (result.code, "newer Surefoot" in result.err) == (2, True)
    with store.database.read() as connection:
        assert migrations.stored_format(connection) == "9999"


def test_a_file_that_is_no_store_is_named(data):
    data.mkdir()
    (data / "surefoot.db").write_text("not a database, " * 100)
    with pytest.raises(StoreError, match=r"surefoot\.db"):
        Store(data).runs.get("r")


@pytest.mark.sqlite
def test_only_its_owner_can_read_it(store, data):
    store.save([Run("r")])
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [data, *data.iterdir()]} == {0}


@pytest.mark.slow
def test_processes_may_create_one_store_together(data, store):
    script = "import sys, surefoot\nwith surefoot.Surefoot() as sf, sf.run(id=sys.argv[1]): pass"
    processes = [subprocess.Popen([sys.executable, "-c", script, str(number)]) for number in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert store.runs.count(RunFilter()) == 4


def test_a_step_comes_back_as_it_went_in(store):
    step = step_with(
        [user("lone \ud800, NUL \x00, 😀")], injections=(Injection("text", ("g1",), 0),), seconds=0.5
    )
    step.request.tools = [{"type": "function", "function": {"parameters": {"b": 1, "a": 2}}}]
    step.request.params = {"id": 2**70 + 1}
    step.response.usage, step.response.cost = Usage(3, 2, 1), 0.25
    step.probe = Probe([says("a"), says("b")], [[0], [1]], 0.5, "split", 0.5, {"empty": 3})
    store.save([Run("r"), step, step])
    [stored] = store.trajectory("r").steps
    assert stored == step
    assert list(stored.request.tools[0]["function"]["parameters"]) == ["b", "a"]


def test_text_that_a_database_would_refuse_is_stored_and_found(store):
    odd = "lone \ud800, NUL \x00"
    step = step_with([user("a")], run_id=odd)
    step.response.id = odd
    store.save([Run(odd, task=odd, tags=(odd,), model=odd), step, Graded(odd, Outcome(True, note=odd))])
    assert store.runs.get(odd).outcome.note == "lone ?, NUL ?"
    assert store.runs.count(RunFilter(ids=(odd,), task=odd, tags=(odd,), model=odd)) == 1
    assert store.steps.by_response(odd).id == step.id


@pytest.mark.sqlite
def test_a_long_run_grows_with_its_messages_not_their_square(store, data):
    messages = [user(f"message {number}") for number in range(300)]
    for end in range(1, 301):
        store.save([step_with(messages[:end])])
    assert (count(data, "histories"), count(data, "contents")) == (300, 303)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.lists(st.sampled_from("ab"), max_size=40), max_size=4), max_size=3))
@pytest.mark.slow
def test_any_overlapping_histories_read_back(store, batches):
    batches = [[step_with(list(map(user, letters))) for letters in batch] for batch in batches]
    for batch in batches:
        store.save(batch)
    saved = [step for batch in batches for step in batch]
    assert store.steps.get([step.id for step in saved]) == saved


@pytest.mark.parametrize("size", [2, 3, 4])
def test_runs_come_oldest_first_across_pages(store, monkeypatch, size):
    monkeypatch.setattr("surefoot.store.runs._PAGE", size)
    store.save([Run(name, started_at=at) for name, at in {"a": 2, "d": 1, "c": 1, "b": 1}.items()])
    assert [run.id for run in store.runs.each(RunFilter())] == ["b", "c", "d", "a"]


def test_the_latest_outcome_stands_whatever_the_order_of_arrival(store):
    store.save(
        [Run("r"), Graded("r", Outcome(False, reported_at=2)), Graded("r", Outcome(True, reported_at=1))]
    )
    assert store.runs.get("r").passed is False


def test_background_learning_does_not_undo_a_persons_change(store):
    store.guidelines.save(Guideline("text", [Situation("when")], id="g", status="active"))
    learners, persons = store.guidelines.get("g"), store.guidelines.get("g")
    persons.status = "retired"
    store.guidelines.save(persons)
    store.guidelines.revise(learners)
    assert store.guidelines.get("g").status == "retired"


class TestWriter:
    @pytest.fixture
    def counters(self):
        return Counters()

    @pytest.fixture
    def queue(self, store, counters):
        store.database.open()
        return Writer(store, counters)

    def test_one_bad_record_takes_no_other_with_it(self, queue, store, counters):
        queue.put(
            Run("r"), step_with([user("a")]), step_with([{"content": object()}]), step_with([user("b")])
        )
        assert queue.flush(30)
        assert len(store.trajectory("r").steps) == 2
        assert counters.snapshot() == {("dropped", "unwritable_record"): 1}
