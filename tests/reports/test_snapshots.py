import threading

import pytest

from surefoot.config import load_settings
from surefoot.records import Run
from surefoot.reports import snapshots
from surefoot.store import RunFilter
from tests.server.clients import eventually


@pytest.fixture
def source(store):
    return snapshots.Snapshots(load_settings(), store)


def test_figures_are_built_once_for_each_state_of_the_store(source, store):
    builds = []

    def count(_):
        builds.append(store.runs.count(RunFilter()))
        return builds[-1]

    assert [source.get(count).value for _ in range(3)] == [0, 0, 0]
    store.save([Run("r")])
    assert (source.get(count).value, source.get(count).stale, builds) == (1, False, [0, 1])


def test_slow_figures_are_served_stale_while_they_are_rebuilt(source, store, monkeypatch):
    monkeypatch.setattr(snapshots, "QUICK_SECONDS", 0)
    allowed = threading.Semaphore(1)

    def count(_):
        allowed.acquire(timeout=60)
        return store.runs.count(RunFilter())

    first = source.get(count)
    store.save([Run("r")])
    assert [source.get(count, rest=0) for _ in range(2)] == [(0, first.read_at, True)] * 2
    allowed.release()
    eventually(lambda: source.get(count).value == 1)
    assert not source.get(count).stale


def test_figures_that_are_too_old_are_waited_for(source, store, monkeypatch):
    monkeypatch.setattr(snapshots, "OLDEST_SECONDS", 0)

    def count(_):
        return store.runs.count(RunFilter())

    source.get(count)
    store.save([Run("r")])
    assert source.get(count, quick=0).value == 1


def test_a_failed_rebuild_is_not_hidden_behind_old_figures(source, store, monkeypatch):
    monkeypatch.setattr(snapshots, "QUICK_SECONDS", 0)

    def share(_):
        return 1 / (1 - store.runs.count(RunFilter()))

    source.get(share)
    store.save([Run("r")])
    with pytest.raises(ZeroDivisionError):
        eventually(lambda: not source.get(share, rest=0).stale)


def test_quick_figures_do_not_push_out_slow_ones(source, monkeypatch):
    builds = []

    def build(_, name):
        builds.append(name)

    monkeypatch.setattr(snapshots, "QUICK_SECONDS", -1)
    source.get(build, "slow")
    monkeypatch.setattr(snapshots, "QUICK_SECONDS", 60)
    for name in (*range(100), "slow", 0):
        source.get(build, name)
    assert (builds.count("slow"), builds.count(0)) == (1, 2)
