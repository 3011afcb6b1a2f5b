import os
import shutil
from contextlib import ExitStack

import pytest

from surefoot.config import load_settings
from surefoot.dashboard import views
from surefoot.reports.snapshots import Snapshots
from tests.server.conftest import Served

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@pytest.fixture
def serve():
    """Starts servers that have no model."""
    with ExitStack() as running:

        def start(**settings):
            served = Served(**settings)
            running.callback(served.stop)
            return served

        yield start


@pytest.fixture
def source(store):
    return Snapshots(load_settings(), store)


@pytest.fixture
def view(source):
    """A page as the worker makes it, without the process."""

    def get(path, status=200, **values):
        frame = {"destination": "No model is set.", "origin": "http://localhost"}
        code, html = views.page(source, path, {name: str(value) for name, value in values.items()}, frame)
        assert code == status
        return html.decode()

    return get


# For one module only: while Playwright runs, its thread can start no other event loop.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=list(QUIET))


@pytest.fixture
def page(browser):
    """A tab whose console errors, policy violations included, are kept in `errors`."""
    tab = browser.new_page()
    tab.set_default_timeout(90_000)
    tab.errors, tab.requested = [], []
    tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    tab.on("request", lambda request: tab.requested.append(request.url))
    yield tab
    tab.close()
