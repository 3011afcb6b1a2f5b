from contextlib import ExitStack

import httpx
import pytest

from surefoot.config import load_settings
from surefoot.pipeline.core import Pipeline
from surefoot.server import in_background
from surefoot.store import RunFilter
from tests.server.clients import Process
from tests.server.provider import Provider


class Served(httpx.Client):
    """A client of a server that runs in this process."""

    def __init__(self, **settings):
        self.pipeline = Pipeline(load_settings(**{"probe": {"rate": 0}} | settings))
        self._running = ExitStack()
        self._running.callback(self.pipeline.close, 10)
        self.server = self._running.enter_context(in_background(self.pipeline))
        self.url = self.server.url
        super().__init__(base_url=self.url, timeout=120, verify=False, trust_env=False)

    def runs(self):
        self.pipeline.flush()
        return list(self.pipeline.store.trajectories(RunFilter()))

    def steps(self):
        return [step for trajectory in self.runs() for step in trajectory.steps]

    def stop(self):
        self.close()
        self._running.close()


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def serve(provider):
    """Starts servers that relay to `provider` unless told otherwise."""
    with ExitStack() as running:

        def start(**settings):
            served = Served(**{"upstream": provider.url} | settings)
            running.callback(served.stop)
            return served

        yield start


@pytest.fixture
def proxy(serve):
    return serve()


@pytest.fixture
def spawn(provider, monkeypatch):
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    with ExitStack() as running:

        def start(*arguments):
            process = Process("--upstream", provider.url, *arguments)
            running.callback(process.end)
            return process

        yield start
