"""A database that restarts, crashes or answers nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from surefoot.errors import StoreError
from surefoot.records import Run
from tests.conftest import POSTGRES, needed
from tests.replicas.servers import PASSWORD, Postgres, new_database
from tests.replicas.test_moving import ask
from tests.server.clients import eventually
from tests.server.test_runs import REFUND, counts
from tests.upstream import user

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    needed(POSTGRES)
    with Postgres() as own:
        yield own


@pytest.fixture(autouse=True)
def postgres(server, data, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STORE__URL", new_database(server.url))
    yield server
    server.thaw() if server.process.poll() is None else server.start()


def test_a_restart_between_two_uses_goes_unnoticed(postgres, store):
    store.save([Run("r")])
    postgres.stop()
    postgres.start()
    assert store.runs.get("r").id == "r"


def test_silence_ends_an_urgent_read_and_later_ones_do_not_ask(postgres, store):
    store.save([Run("r")])
    postgres.freeze()
    with pytest.raises(StoreError, match="did not answer in time"), store.database.urgently():
        store.runs.get("r")
    with pytest.raises(StoreError, match="did not answer in time"):
        store.runs.get("r")
    postgres.thaw()
    eventually(lambda: store.database.reachable, 60)
    assert store.runs.get("r").id == "r"


def test_a_call_that_waits_for_the_database_holds_up_no_other(postgres, serve):
    proxy = serve(store={"timeout": 60})
    ask(proxy, [user("hi")])
    postgres.freeze()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(ask, proxy, [user("hi")])
        assert [proxy.get("/healthz", timeout=20).status_code for _ in range(50)] == [200] * 50
        assert not waiting.done()
        postgres.thaw()
        waiting.result()


@pytest.mark.parametrize("fault", ["crash", "freeze"])
def test_a_run_that_moves_in_an_outage_is_degraded_and_keeps_its_arm(
    postgres, guidelines, serve, provider, cli, tmp_path, caplog, fault
):
    provider.strict = False
    a, b = (serve(data=tmp_path / name) for name in "ab")
    assert cli("inject", "off").code == 0
    ask(b, [user("hi")], run="other")  # the last that b hears of the switch
    assert cli("inject", "on").code == 0
    turns = [user(REFUND)]

    def go_on(replica):
        reply = ask(replica, turns, run="r")
        turns.extend([reply.json()["choices"][0]["message"], user("Go on")])
        return reply.headers["x-surefoot-arm"]

    go_on(a)
    getattr(postgres, fault)()
    go_on(b)
    postgres.start() if fault == "crash" else postgres.thaw()
    eventually(lambda: b.pipeline.store.database.reachable and b.pipeline.flush(), 60)
    assert go_on(b) == go_on(a) == "guided"
    trajectory = a.pipeline.store.trajectory("r")
    assert (trajectory.run.arm, trajectory.run.degraded, len(trajectory.steps)) == ("guided", True, 4)
    assert counts(provider.prompts[1]) == [1, 0]
    assert "Cannot use the store" in caplog.text
    assert PASSWORD not in caplog.text


def test_an_outcome_is_not_acknowledged_without_the_database(postgres, serve):
    proxy = serve()
    ask(proxy, [user("hi")], run="r")
    postgres.crash()
    assert proxy.post("/api/runs/r/outcome", json={"passed": True}).status_code == 503
    postgres.start()
    eventually(lambda: proxy.post("/api/runs/r/outcome", json={"passed": False}).status_code == 200, 60)
    assert proxy.runs()[0].run.passed is False
