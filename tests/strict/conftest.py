from contextlib import ExitStack

import pytest

from tests import strict
from tests.server.conftest import Served


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def claude(running):
    return running.enter_context(strict.Anthropic())


@pytest.fixture
def gpt(running):
    return running.enter_context(strict.OpenAI())


@pytest.fixture
def azure(running):
    return running.enter_context(strict.Azure())


@pytest.fixture
def ollama(running):
    return running.enter_context(strict.Ollama())


@pytest.fixture
def serve(running):
    def start(**settings):
        served = Served(**settings)
        running.callback(served.stop)
        return served

    return start
