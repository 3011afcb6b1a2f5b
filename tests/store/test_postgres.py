"""What SQLite's single writer gives for nothing, on a server that has many."""

import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine

import surefoot
from surefoot.config import ProbeSettings, load_settings
from surefoot.errors import BudgetError, InputError, StoreError
from surefoot.probing.budget import Budget
from surefoot.records import Guideline, Outcome, Pin, Request, Response, Run, Situation, Spending, Step, Usage
from surefoot.store import Graded, RunFilter, Store, Writer, leases, migrations, tables
from surefoot.telemetry.monitoring import Counters
from tests.replicas.servers import PASSWORD, free_port
from tests.upstream import says, user


def step(run_id, *texts):
    request = Request("chat", "m", None, list(map(user, texts)))
    return Step(run_id, request, Response(replies=[says(texts[-1])], usage=Usage(3, 2, 0)))


@pytest.fixture
def stores(postgres_url):
    opened = [
        Store.from_settings(load_settings(store={"url": postgres_url, "timeout": 30})) for _ in range(4)
    ]
    yield opened
    for store in opened:
        store.close()


def together(stores, work):
    for store in stores:
        store.database.open()
    start = threading.Barrier(len(stores))

    def begin(number):
        start.wait()
        return work(stores[number], number)

    with ThreadPoolExecutor(len(stores)) as pool:
        return list(pool.map(begin, range(len(stores))))


@pytest.mark.slow
def test_replicas_may_create_the_tables_together(postgres_url, stores, data):
    script = (
        "import sys, alembic.command\nfrom surefoot.config import load_settings\n"
        "from surefoot.store import Store\n"
        "store = Store.from_settings(load_settings(store={'url': sys.argv[1], 'timeout': 30}))\n"
        "print(flush=True); input(); store.database.open()"
    )
    command, pipes = [sys.executable, "-c", script, postgres_url], subprocess.PIPE
    processes = [subprocess.Popen(command, stdin=pipes, stdout=pipes, bufsize=0) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0] * 3
    assert stores[0].switch.read().revision == 0
    assert not (data / "surefoot.db").exists()


def test_the_first_releases_rows_are_migrated_as_on_sqlite(stores, data, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0/store.zip", data)
    released, schema = create_engine(f"sqlite:///{data}/surefoot.db"), MetaData()
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "FORMAT", "0001")
        with released.connect() as source, stores[0].database.write() as target:
            assert migrations.stored_format(source) == migrations.stored_format(target) == "0001"
            schema.reflect(target)
            for table in schema.tables.values():
                target.execute(table.delete())
                if rows := source.execute(table.select()).mappings().all():
                    target.execute(table.insert(), rows)
    released.dispose()

    def content(store):
        return list(store.trajectories(RunFilter())), store.guidelines.all(), set(store.findings.unchecked())

    with closing(Store(data)) as local:
        migrated = content(stores[1])
        assert all(migrated)
        assert migrated == content(local)
    with stores[1].database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_the_budget_is_shared_and_never_passed(stores):
    def spend(store, _):
        budget = Budget(ProbeSettings(daily_calls=50), store.ledger)
        for _ in range(25):
            with suppress(BudgetError), budget.reserve("trial", Spending(1)) as reserved:
                reserved.used = Spending(1)
        return budget.spent.calls

    assert sum(together(stores, spend)) == 50
    assert repr(stores[0].ledger.today().calls) == "50"


def test_the_first_pin_stands(stores, monkeypatch):
    monkeypatch.setattr("surefoot.store.pins.COMMIT_SECONDS", 10)

    def pin(store, number):
        chosen = [
            Pin(f"r{n}", b"anchor", ("system", "step")[number % 2], str(number), (), ()) for n in range(20)
        ]
        return [store.pins.commit(Run(each.run_id), [each]) for each in chosen]

    first, *others = together(stores, pin)
    assert others == [first] * 3


def test_edits_at_one_moment_each_get_a_version(stores):
    def edit(store, number):
        for again in range(5):
            store.guidelines.save(
                Guideline(f"{number} {again}", [Situation("when")], id="g", status="active")
            )

    together(stores, edit)
    assert [each.version for each in stores[0].guidelines.versions("g")] == list(range(1, 21))
    assert stores[0].switch.read().revision == 20


@pytest.mark.slow
def test_batches_with_the_same_rows_in_any_order_do_not_deadlock(stores):
    with stores[0].database.write() as connection:  # slow inserts, so that the transactions overlap
        connection.exec_driver_sql(
            "CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.005); RETURN NEW; END' "
            "LANGUAGE plpgsql; "
            "CREATE TRIGGER slow BEFORE INSERT ON contents FOR EACH ROW EXECUTE FUNCTION slow()"
        )

    def write(store, number):
        order = random.Random(number)
        for turn in range(2):
            ids = [f"{turn} {number // 2} {n}" for n in order.sample(range(5), 5)]
            steps = [step(ids[0], f"{turn} {n}") for n in order.sample(range(40), 40)]
            records = [*map(Run, ids), *steps, *(Graded(each, Outcome(True)) for each in ids)]
            start.wait(60)
            store.save_redacted(records, wait=60)

    start = threading.Barrier(len(stores))
    together(stores, write)
    assert sum(summary.steps or 0 for summary in stores[0].summaries.of(RunFilter())) == 4 * 2 * 40


def test_filters_and_sums_read_as_on_sqlite(stores, tmp_path):
    long_task = random.Random(0).randbytes(9000).hex()
    records = [Run("a", task=long_task, tags=("x", "é'")), Run("b", tags=("x",)), Run("c"), step("a", "hi")]
    found = []
    for store in (stores[0], Store(tmp_path)):
        store.save(records)
        found.append(repr([store.summaries.of(RunFilter(tags=tags)) for tags in ((), ("x",), ("x", "é'"))]))
        assert store.runs.count(RunFilter(task=long_task)) == 1
        store.close()
    assert found[0] == found[1]


def test_an_id_too_long_for_an_index_holds_up_nothing_else(stores):
    chance, counters = random.Random(0), Counters()
    writer = Writer(stores[0], counters)
    writer.put(Run("".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(1000))), Run("short"))
    assert writer.flush(30)
    assert [run.id for run in stores[0].runs.each(RunFilter())] == ["short"]
    assert counters.snapshot()["dropped", "unwritable_record"] == 1


@pytest.mark.slow
def test_a_lease_has_one_holder_until_it_is_let_go(stores, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
    with (
        stores[0].leases.hold("job") as first,
        stores[1].leases.hold("job", wait=3) as second,
        stores[1].leases.hold("other") as other,
    ):
        assert (first, second, other) == (True, False, True)
    with stores[1].leases.hold("job") as later:
        assert later


def test_a_dead_holders_lease_runs_out(stores):
    with stores[0].database.write() as connection:
        connection.exec_driver_sql(f"INSERT INTO leases VALUES ('job', 'killed', {time.time() - 1})")
    with stores[1].leases.hold("job") as held:
        assert held


def test_a_wrong_password_is_reported_and_not_shown(postgres_url, cli, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STORE__URL", postgres_url.replace(PASSWORD, "wr0ng-secret"))
    result = cli("runs", "list")
    assert (result.code, "authentication failed" in result.err, "wr0ng" in result.err) == (2, True, False)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:s3cret@127.0.0.1:PORT/db",
        "me:s3cret@127.0.0.1:PORT/db",
        "postgresql://me:a@s3cret@127.0.0.1:PORT/db",
        "postgresql://me:a/s3cret@127.0.0.1:PORT/db",
        "postgresql://me:%s3cret@127.0.0.1:PORT/db",
        "postgresql://me:s3cret@127.0.0.1:PORT/db?unknown=1",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match=r"store\.url") as refusal:
        Store.from_settings(load_settings(store={"url": url.replace("PORT", str(free_port()))}))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg"])
def test_a_server_that_is_down_is_named_without_its_password(scheme):
    port = free_port()
    settings = load_settings(store={"url": f"{scheme}://me:s3cret@127.0.0.1:{port}/db"})
    store = Store.from_settings(settings)
    with pytest.raises(StoreError, match=f"postgresql://127.0.0.1:{port}/db") as failure:
        store.runs.get("r")
    store.close()
    assert "s3cret" not in f"{failure.value} {settings!r}"


def test_a_missing_driver_is_named(monkeypatch):
    with monkeypatch.context() as patch:  # with --servers, the fixtures need the driver afterwards
        patch.setitem(sys.modules, "psycopg", None)
        patch.delitem(sys.modules, "surefoot.store.postgres", raising=False)
        with pytest.raises(InputError, match="`postgres` extra"):
            surefoot.Surefoot(store={"url": f"postgresql://127.0.0.1:{free_port()}/db"})


def test_the_demo_stays_out_of_a_shared_store(postgres_url, cli, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STORE__URL", postgres_url)
    result = cli("demo")
    assert (result.code, "shared store" in result.err) == (2, True)
