"""The store is locked, full, gone or too new. The agent gets its replies, and the records arrive once."""

import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from surefoot.records import Injection, Outcome, Probe, Request, Response, Run, Step, Usage
from surefoot.store import Graded, Matched, Probed, RunChange, Store, writer
from tests.faults.trouble import attempt, counts, dropped, files_holding, locked, output, tally
from tests.scripted import Model, asker
from tests.server.clients import eventually
from tests.upstream import says, system, user

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]


def noise(size):
    return os.urandom(size).hex()


@pytest.mark.slow
def test_records_wait_on_disk_while_the_store_is_locked(sf, data, store, recorded):
    with locked(data):
        for number in range(3):
            attempt(sf, f"r{number}")
        assert sf._pipeline.writer.secure(30)
        files = store.spool.files()
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
        assert stat.S_IMODE(files[0].parent.stat().st_mode) == 0o700
    eventually(lambda: not store.spool.files(), 30)  # with no further call to prompt it
    assert tally(recorded(sf)) == (3, 3, 3)
    assert counts(sf)["spooled", ""] >= 9
    assert not dropped(sf)


@pytest.mark.parametrize("heir", ["start", "command", "running"])
@pytest.mark.slow
def test_the_spool_outlives_a_killed_process(start, sf, open_surefoot, data, cli, store, recorded, heir):
    with locked(data):
        process = start("""
            sf = surefoot.Surefoot()
            attempt(sf, "first")
            attempt(sf, "second")
            sf._pipeline.writer.secure(60)
            os.kill(os.getpid(), 9)
        """)
        assert process.wait(120) == -9
    assert recorded() == []
    if heir == "start":
        open_surefoot()
    elif heir == "command":
        assert cli("runs", "list").code == 0
    else:
        sf.outcome("second", passed=True)
    eventually(lambda: not store.spool.files(), 30)
    assert tally(recorded()) == (2, 2, 2)


@pytest.mark.slow
def test_a_file_that_is_delivered_twice_counts_once(sf, data, store, cli, recorded, tmp_path):
    with locked(data):
        attempt(sf, "r")
        sf.close()
    shutil.copytree(data / "spool", tmp_path / "copy")
    cli("runs", "list")
    sf.outcome("r", passed=False)
    shutil.copytree(tmp_path / "copy", data / "spool")
    cli("runs", "list")
    assert not store.spool.files()
    assert tally(recorded(sf)) == (1, 1, 0)


def test_the_spool_gives_back_what_it_was_given(store):
    posing = ["Run", {"id": ["json", "x"]}]
    request = Request("chat", "m", None, [user("é\ud800"), {"role": "user", "content": posing}], [], {"n": 2})
    probe = Probe([says("a")], [[0]], 1.0, "stable")
    step = Step(
        "r", request, Response(replies=[says("b")], usage=Usage(1, 2)), history_key=b"\0\xff", probe=probe
    )
    step.injections = (Injection("text", ("g",), 1, (2,)),)
    records = [Run("r", tags=("a",), outcome=Outcome(True)), step, Probed("r", step.id, 1.5, probe)]
    records += [RunChange("r", {"ended_at": 2.0}), Graded("r", Outcome(False, 0.5)), Matched("g", "r", 1)]
    store.spool.add(records)
    assert [store.spool.read(file) for file in store.spool.files()] == [records]


@pytest.mark.slow
def test_a_full_spool_drops_steps_and_keeps_outcomes(open_surefoot, data, store, recorded, caplog):
    sf = open_surefoot(spool_mb=1)
    with locked(data):
        for number in range(6):
            attempt(sf, f"r{number}", noise(280_000))
            assert sf._pipeline.writer.secure(30)
        assert store.spool.size() <= 2**20
    assert sf._pipeline.flush()
    assert tally(recorded(sf)) == (6, 3, 6)
    assert dropped(sf) == {"spool_full": 3}
    assert "spool_full" in caplog.text


def converse(sf, turns, size):
    """Two conversations take turns in one run, and each step goes to a spool file of its own."""
    complete, rules = sf.wrap(Model()), system(noise(size))
    tools, talks = [{"type": "function", "function": {"name": "f", "description": noise(size)}}], ([], [])
    with sf.run(id="r"):
        for turn in range(turns):
            talk = talks[turn % 2]
            talk.append(user(noise(size)))
            talk.append(complete(model="m", messages=[rules, *talk], tools=tools)["choices"][0]["message"])
            assert sf._pipeline.writer.secure(30)
    return [rules], tools, talks


def test_the_spool_holds_each_message_of_a_run_once(open_surefoot, data, recorded, monkeypatch):
    monkeypatch.setattr(writer, "_LOCK_SECONDS", 0.001)
    sf = open_surefoot(spool_mb=1)
    with locked(data):
        rules, tools, talks = converse(sf, 20, 25_000)
    [run] = recorded(sf)
    assert not dropped(sf)
    assert [(step.request.system, step.request.tools, step.request.messages) for step in run.steps] == [
        (rules, tools, talks[turn % 2][: turn // 2 * 2 + 1]) for turn in range(20)
    ]


def test_a_step_whose_earlier_messages_were_lost_is_counted(
    sf, open_surefoot, data, store, recorded, monkeypatch
):
    monkeypatch.setattr(writer, "_LOCK_SECONDS", 0.001)
    with locked(data):
        converse(sf, 3, 10_000)
        attempt(sf, "other")
        sf.close()
        max(store.spool.files(), key=lambda file: file.stat().st_size).write_bytes(b"")
    heir = open_surefoot()
    assert [len(each.steps) for each in recorded(heir) if each.steps] == [1]
    assert dropped(heir)["earlier_step_lost"] == 2


def test_the_write_queue_is_bounded_in_bytes(open_surefoot, recorded, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BYTES", 1_050_000)
    monkeypatch.setattr(writer, "_UNWEIGHED", 0)
    go_on = threading.Event()
    sf = open_surefoot(redact={"function": lambda text: go_on.wait(60) and text})
    ask = asker(sf, Model())
    with sf.run(task="t") as run:
        for _ in range(15):
            ask(user(noise(50_000)))
        go_on.set()
        assert sf._pipeline.flush()
        ask(user(noise(50_000)))
        run.outcome(passed=True)
    assert tally(recorded(sf)) == (1, 11, 1)
    assert dropped(sf) == {"write_queue_full": 5}


def test_a_damaged_spool_file_is_counted_and_holds_nothing_up(open_surefoot, store, recorded):
    for name in "ab":
        store.spool.add([Run(name)])
    first = store.spool.files()[0]
    first.write_bytes(first.read_bytes()[:-3])
    sf = open_surefoot()
    assert [each.run.id for each in recorded(sf)] == ["b"]
    assert dropped(sf) == {"damaged_spool_file": 1}


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.slow
def test_on_a_full_disk_records_wait_on_another(small_disk, open_surefoot, temporary):
    sf = open_surefoot(data=small_disk / "data")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**22))
    for number in range(3):
        attempt(sf, f"r{number}", noise(50_000))
    assert sf._pipeline.writer.secure(30)
    assert list(temporary.glob("surefoot-spool-*/*"))
    (small_disk / "filler").unlink()
    arm = sf.report(k=1).arms["guided"]
    assert (arm.runs, arm.mean) == (3, 1)
    assert sum(len(sf._pipeline.store.trajectory(f"r{n}").steps) for n in range(3)) == 3
    assert not dropped(sf)
    assert not list(temporary.glob("surefoot-spool-*"))


@pytest.mark.parametrize("killed", [False, True])
def test_on_a_full_disk_prune_makes_room(small_disk, start, cli, temporary, monkeypatch, killed):
    """A process that was killed leaves its latest records in the log."""
    monkeypatch.setenv("SUREFOOT_DATA", str(small_disk / "data"))
    start(f"""
        sf = surefoot.Surefoot()
        attempt(sf, "large", "secret " + os.urandom(200_000).hex())
        attempt(sf, "small")
        os._exit(0) if sf._pipeline.flush() and {killed} else sf.close()
    """).wait(120)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**22))
    assert cli("prune", "--run", "large", "--dry-run", "--json").json["steps"] == 1
    assert cli("prune", "--run", "large", "--json").json["erased"]
    assert shutil.disk_usage(small_disk).free > 300_000
    runs = map(json.loads, cli("export").out.splitlines())
    assert [(len(run["steps"]), run["outcome"]["passed"]) for run in runs] == [(0, True), (1, True)]
    assert not files_holding("secret", small_disk / "data")
    assert not list(temporary.iterdir())


def test_on_a_full_disk_prune_leaves_a_store_in_use_alone(small_disk, start, open_surefoot, monkeypatch):
    monkeypatch.setenv("SUREFOOT_DATA", str(small_disk / "data"))
    sf = open_surefoot()
    attempt(sf, "large", noise(200_000))
    assert sf._pipeline.flush()
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**22))
    process = start("from surefoot.cli import main; sys.argv[1:] = ['prune', '--run', 'large']; main()")
    assert "Stop the programs that use it" in process.communicate(timeout=120)[1]
    assert len(sf._pipeline.store.trajectory("large").steps) == 1


@pytest.mark.parametrize("state", ["closed", "with its log", "with half its log", "from 0.1.0"])
def test_a_read_only_store_is_read_and_says_why_it_takes_nothing(
    small_disk, sf, data, cli, monkeypatch, temporary, state
):
    attempt(sf, "r")
    sf._pipeline.flush() if "log" in state else sf.close()
    shutil.copytree(data, copy := small_disk / "data")
    if state == "with half its log":
        (copy / "surefoot.db-shm").unlink()
    if state == "from 0.1.0":
        shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0/store.zip", copy)
    monkeypatch.setenv("SUREFOOT_DATA", str(copy))
    mount = ["mount", "-o", "remount,ro", small_disk]
    subprocess.run(mount, check=True)
    assert cli("report", "--k", "1", "--json").json["arms"]
    assert json.loads(cli("export").out.splitlines()[0])["id"]
    refused = cli("inject", "off")
    assert (refused.code, "read-only" in refused.err) == (2, True)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(start, tmp_path, temporary, recorded, how):
    (tmp_path / "runs.csv").write_text("task,passed\na,true\n")
    process = start(f"""
        from surefoot.cli import main
        from surefoot.store.imports import Staging
        Staging.commit = lambda *_: (os.kill(os.getpid(), {int(how)}), time.sleep(60))
        sys.stdin = open("runs.csv")
        sys.argv[1:] = ["import", {"-" if how == signal.SIGTERM else "runs.csv"!r}]
        main()
    """)
    assert process.wait(120) in (130, -signal.SIGKILL)
    assert (list(temporary.iterdir()), recorded()) == ([], [])


@pytest.mark.slow
def test_a_store_that_may_not_grow(start, cli, recorded):
    _, err = output(
        start("""
            import resource
            sf = surefoot.Surefoot()
            sf.close()
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
            for number in range(4):
                attempt(sf, f"r{number}", os.urandom(60_000).hex())
                sf._pipeline.writer.secure(60)
        """)
    )
    assert "Cannot use the store" in err
    assert tally(recorded()) < (4, 4, 4)
    cli("runs", "list")
    assert tally(recorded()) == (4, 4, 4)


@pytest.mark.slow
def test_with_nowhere_to_write_memory_is_bounded_and_drops_are_counted(
    open_surefoot, data, temporary, recorded, monkeypatch
):
    monkeypatch.setattr(writer, "MAX_WAITING", 5)
    temporary.rmdir()
    for place in (data, temporary):
        place.write_text("not a folder")
    sf = open_surefoot()
    with sf.run(task="t") as run:
        for number in range(5):
            assert asker(sf, Model())(user(str(number))) == says("ok")
        run.outcome(passed=True)
    data.unlink()
    assert sf._pipeline.flush()
    assert tally(recorded(sf)) == (1, 2, 1)
    assert dropped(sf) == {"write_queue_full": 3}


@pytest.mark.slow
def test_what_is_lost_at_exit_is_logged(start, data):
    data.write_text("not a folder")
    out, err = output(
        start(f"""
            import tempfile
            from surefoot.store import writer
            writer._EXIT_SECONDS, tempfile.tempdir = 0, {str(data)!r}
            attempt(surefoot.Surefoot(), "r")
            print("answered")
        """)
    )
    assert out == "answered\n"
    assert "store_unavailable_at_exit" in err


@pytest.mark.parametrize("gone", ["file", "folder"])
def test_a_deleted_store_is_made_again_with_the_runs_under_way(sf, data, recorded, caplog, gone):
    attempt(sf, "before")
    with sf.run(task="t", id="during") as run:
        sf._pipeline.flush()
        shutil.rmtree(data) if gone == "folder" else (data / "surefoot.db").unlink()
        assert asker(sf, Model())(user("hi")) == says("ok")
        run.outcome(passed=True)
    attempt(sf, "after")
    found = recorded(sf)
    assert ([each.run.id for each in found], tally(found)) == (["during", "after"], (2, 2, 2))
    assert "deleted or replaced" in caplog.text
    assert stat.S_IMODE((data / "surefoot.db").stat().st_mode) == 0o600


def test_a_replaced_store_is_followed_and_neither_file_is_damaged(sf, data, tmp_path, recorded):
    backup = Store(tmp_path / "backup")
    backup.save([Run("restored", started_at=1)])
    backup.close()
    attempt(sf, "before")
    sf._pipeline.flush()
    (data / "surefoot.db").rename(tmp_path / "old.db")
    (tmp_path / "backup" / "surefoot.db").rename(data / "surefoot.db")
    attempt(sf, "after")
    assert [(each.run.id, len(each.steps)) for each in recorded(sf)] == [("restored", 0), ("after", 1)]
    with closing(sqlite3.connect(data / "surefoot.db")) as new:
        assert new.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        assert old.execute("SELECT id FROM runs").fetchall() == [("before",)]


def test_a_store_from_a_newer_release_is_refused_and_left_alone(open_surefoot, store, data, cli, caplog):
    store.database.open()
    with closing(sqlite3.connect(data / "surefoot.db", isolation_level=None)) as other:
        other.execute("UPDATE alembic_version SET version_num = '9999'")
        sf = open_surefoot()
        attempt(sf, "r")
        sf.close()
        assert other.execute("SELECT count(*) FROM runs").fetchone() == (0,)
    assert "from a newer Surefoot" in caplog.text
    assert store.spool.files()
    refused = cli("report")
    assert (refused.code, "Upgrade Surefoot" in refused.err) == (2, True)
