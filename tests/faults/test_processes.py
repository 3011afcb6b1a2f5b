"""Processes are killed, forked, and share one data folder."""

import itertools
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from tests.faults.trouble import attempt, output, tally
from tests.server.clients import Process, body_for, eventually

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]


def test_kill_9_loses_no_acknowledged_outcome_and_no_step_past_its_last_second(
    upstream, data, cli, recorded, monkeypatch
):
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    server, answered, graded, numbers = Process("--upstream", upstream.url), {}, set(), itertools.count()

    def traffic(grading):
        with (
            httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
            suppress(httpx.TransportError),
        ):
            for name in (f"r{number}" for number in numbers):
                reply = client.post(f"/r/{name}/v1/chat/completions", json=body_for("chat", name))
                assert reply.json()["choices"][0]["message"]["content"] == "ok"
                answered[name] = time.monotonic()
                if grading and client.post(f"/api/runs/{name}/outcome", json={"passed": True}).is_success:
                    graded.add(name)

    with ThreadPoolExecutor(4) as pool:
        try:
            clients = [pool.submit(traffic, grading) for grading in (True, True, False, False)]
            eventually(lambda: len(graded) >= 20, 120)
            time.sleep(1.5)
        finally:
            killed_at = time.monotonic()
            server.end()
    for client in clients:
        client.result()
    with closing(sqlite3.connect(data / "surefoot.db")) as opened:
        assert opened.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert cli("runs", "list").code == 0
    found = {each.run.id: each for each in recorded()}
    assert all(found[name].run.passed for name in graded)
    assert all(len(each.steps) <= 1 for each in found.values())
    assert all(found[name].steps for name, at in answered.items() if at < killed_at - 1)


def test_processes_that_create_and_share_one_folder_lose_nothing(start, cli, recorded):
    script = """
        sf = surefoot.Surefoot()
        for number in range(25):
            attempt(sf, f"{os.getpid()}-{number}")
    """
    for process in [start(script) for _ in range(3)]:
        output(process)
    assert cli("runs", "list").code == 0
    assert tally(recorded()) == (75, 75, 75)


def test_workers_forked_from_a_busy_parent_record_and_get_guidelines(start, add_guideline, cli, recorded):
    """As under gunicorn's --preload, the parent has used the store, the embedder and Chroma."""
    rule = add_guideline("Check the purchase date first.", "The customer wants a refund for an order")
    process = start("""
        import multiprocessing, threading
        from surefoot.embeddings.embedder import shared_embedder
        from surefoot.guidelines import searches

        searches.STALLED_SECONDS = 100  # so that only a hang fails this, however busy the machine
        sf = surefoot.Surefoot()

        def work(name):
            attempt(sf, name, "I would like my money back for this order,")

        work("parent")
        pipeline, held, forked = sf._pipeline, threading.Event(), threading.Event()

        def hold_every_lock():
            embedder = shared_embedder(pipeline.settings.embedder)
            with embedder._lock, pipeline.counters._lock, pipeline.runs._lock, pipeline.conversations._lock:
                with pipeline.writer._changed, pipeline.store.database._writing:
                    held.set()
                    forked.wait()

        threading.Thread(target=hold_every_lock).start()
        held.wait()
        pool = multiprocessing.get_context("fork").Pool(2)
        if (child := os.fork()) == 0:
            work("forked")
            sf.close()
            os._exit(0)
        forked.set()
        with pool:
            pool.map(work, ["one", "two", "three"])
        assert os.waitpid(child, 0)[1] == 0
        work("parent again")
    """)
    output(process)
    assert cli("runs", "list").code == 0
    found = recorded()
    assert tally(found) == (6, 6, 6)
    assert [each.steps[0].guidelines for each in found] == [[rule]] * 6


def test_a_child_keeps_its_records_when_its_parent_closes_the_store(start, recorded):
    """With an inherited connection, SQLite would think that the child holds locks which it does not."""
    process = start("""
        import gc, multiprocessing
        gc.disable()  # collecting an inherited connection would hide the fault
        sf, context = surefoot.Surefoot(), multiprocessing.get_context("fork")
        turn = context.Barrier(2)
        attempt(sf, "parent")

        def work():
            attempt(sf, "early")
            sf.outcome("early", passed=True)
            turn.wait(), turn.wait()
            attempt(sf, "late")
            sf.outcome("late", passed=True)
            os._exit(0)

        (child := context.Process(target=work)).start()
        turn.wait()
        sf.close()
        turn.wait()
        child.join()
    """)
    output(process)
    assert tally(recorded()) == (3, 3, 3)


def test_a_child_forked_during_a_write_can_write(start, recorded):
    process = start("""
        import threading
        sf, writing = surefoot.Surefoot(), threading.Event()

        def write():
            with sf._pipeline.store.database.write():
                writing.set()
                time.sleep(0.3)

        threading.Thread(target=write).start()
        writing.wait()
        if (child := os.fork()) == 0:
            attempt(sf, "child")
            sf.outcome("child", passed=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)
    output(process)
    assert tally(recorded()) == (1, 1, 1)


def test_a_new_process_starts_afresh_where_an_idle_one_holds_a_deleted_store(start, sf, data, recorded):
    attempt(sf, "lost")
    sf._pipeline.flush()
    (data / "surefoot.db").unlink()
    _, err = output(start("attempt(surefoot.Surefoot(), 'newcomer')"))
    attempt(sf, "after")
    found = recorded(sf)
    assert ([each.run.id for each in found], tally(found)) == (["newcomer", "after"], (2, 2, 2))
    assert "Cannot use" not in err
