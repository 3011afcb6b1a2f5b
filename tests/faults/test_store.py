"""The store is locked, full, gone or too new. The agent gets its replies, and the records arrive once."""

import os
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from surefoot.records import Injection, Outcome, Probe, Request, Response, Run, Step, Usage
from surefoot.store import Graded, Matched, Probed, RunChange, Store, writer
from tests.faults.trouble import attempt, counts, dropped, locked, output, tally
from tests.scripted import Model, asker
from tests.server.clients import eventually
from tests.upstream import says, user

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
    monkeypatch.setattr(writer, "MAX_WAITING", 4)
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
