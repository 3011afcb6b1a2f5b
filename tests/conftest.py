import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from tests.upstream import Upstream

os.environ["LITELLM_OFFLINE_MODE"] = "true"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
# Tests run one to a core, where the spinning threads of PyTorch and NumPy would slow each other.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SAMPLES = os.environ.get("SUREFOOT_TEST_DATA")
SAMPLES = Path(SAMPLES).absolute() if SAMPLES else None
# `python -m tests.replicas.servers COMMAND` sets these.
POSTGRES = os.environ.get("SUREFOOT_TEST_POSTGRES")
CHROMA = os.environ.get("SUREFOOT_TEST_CHROMA")


def pytest_addoption(parser):
    parser.addoption("--servers", action="store_true", help="use PostgreSQL and a Chroma server in each test")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "sqlite: needs a store in a data folder, so it is not run with --servers"
    )


def needed(server):
    if not server:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs PostgreSQL and Chroma: run it with `python -m tests.replicas.servers pytest`")
    return server


@pytest.fixture
def postgres_url():
    """A database of this test's own."""
    from tests.replicas.servers import drop_database, new_database

    url = new_database(needed(POSTGRES))
    yield url
    drop_database(POSTGRES, url)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, request):
    """Each test gets its own working directory and data folder, and no provider's key."""
    for name in list(os.environ):
        if name.startswith("SUREFOOT_") or name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE")):
            monkeypatch.delenv(name)
    folder = tmp_path / "data"
    monkeypatch.setenv("SUREFOOT_DATA", str(folder))
    monkeypatch.chdir(tmp_path)
    if request.config.getoption("--servers"):
        if request.node.get_closest_marker("sqlite"):
            pytest.skip("about SQLite alone")
        monkeypatch.setenv("SUREFOOT_STORE__URL", request.getfixturevalue("postgres_url"))
        monkeypatch.setenv("SUREFOOT_CHROMA__URL", needed(CHROMA))
    return folder


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files, which are not ours to ship."""
    if SAMPLES is None:
        pytest.skip("set SUREFOOT_TEST_DATA to the folder of public sample files")
    return SAMPLES


@pytest.fixture
def store(data):
    from surefoot.config import load_settings
    from surefoot.store import Store

    opened = Store.from_settings(load_settings())
    yield opened
    opened.close()


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.close()


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs the `surefoot` command in this process, which spares each call the heavy imports."""
    from surefoot.cli import main

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["surefoot", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def open_surefoot():
    """Makes `Surefoot` objects that probe nothing unless told to, and closes them afterwards."""
    import surefoot

    opened = []

    def make(**settings):
        opened.append(surefoot.Surefoot(**{"probe": {"rate": 0}} | settings))
        return opened[-1]

    yield make
    for each in opened:
        each.close()


@pytest.fixture
def sf(open_surefoot):
    return open_surefoot()


@pytest.fixture
def recorded(store):
    """Closes the given `Surefoot` objects, and reads back every run, oldest first."""
    from surefoot.store import RunFilter

    def read(*clients):
        for client in clients:
            client.close()
        return list(store.trajectories(RunFilter()))

    return read


@pytest.fixture
def add_guideline(cli):
    def add(text, when, *options):
        return cli("guidelines", "add", text, "--when", when, "--json", *options).json["id"]

    return add
