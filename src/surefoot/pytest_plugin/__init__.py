"""`@pytest.mark.surefoot(k=5, min_pass=4)` runs a test k times, as runs of one task.

Pytest loads this module wherever Surefoot is installed, so the rest waits until a test is marked.
"""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from surefoot.errors import InputError

if TYPE_CHECKING:
    from surefoot.pytest_plugin.summary import Summary

MARK = "surefoot"
# Properties of a marked test's reports, which xdist hands to its controller and --junitxml writes.
K, PASSED, GRADED = _COUNTS = "surefoot_k", "surefoot_passed", "surefoot_graded"

_FILES = {
    "against": "Fail if the marked tests are less reliable than these saved counts.",
    "save_counts": "Save each marked test's passes and runs, for --surefoot-against.",
    "markdown": "Write a summary of the marked tests in Markdown.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup(MARK)
    for name, about in _FILES.items():
        group.addoption(f"--surefoot-{name.replace('_', '-')}", type=Path, metavar="FILE", help=about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARK}(k=5, min_pass=k): run the test k times, and fail it if fewer than min_pass pass."
    )
    config.pluginmanager.register(_Session(config), "surefoot-session")


class _Session:
    """Under xdist, the workers repeat tests and the controller sums up."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._from_controller = getattr(config, "workerinput", {}).get("surefoot_experiment")
        self._experiment = self._from_controller or time.strftime(
            f"pytest-%Y%m%d-%H%M%S-{os.urandom(2).hex()}"
        )
        self._tasks: dict[pytest.Item, str] = {}
        self._summary: Summary | None = None
        given = {name: config.getoption(f"surefoot_{name}") for name in _FILES}
        self._files = {name: config.invocation_params.dir / path for name, path in given.items() if path}

    def pytest_sessionstart(self) -> None:
        if self._files and not self._from_controller:
            try:
                self._open_summary()
            except InputError as error:
                raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["surefoot_experiment"] = self._experiment

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._tasks[item] = item.nodeid  # before xdist appends a group's name

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tasks = {
            item: self._tasks.get(item, item.nodeid)
            for item in session.items
            if item.get_closest_marker(MARK)
        }
        if tasks and not _only_plans(self._config):
            from surefoot.pytest_plugin.repeats import Repeats

            self._config.pluginmanager.register(Repeats(tasks, self._experiment))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown" and not self._from_controller:
            found: dict[str, Any] = {name: value for name, value in report.user_properties if name in _COUNTS}
            if found:
                self._open_summary().add(report.nodeid, found[K], found[PASSED], found[GRADED])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._summary and not _only_plans(self._config):
            self._summary.finish(session)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            self._summary.show(terminalreporter)

    def _open_summary(self) -> Summary:
        from surefoot.pytest_plugin.summary import Summary

        self._summary = self._summary or Summary(self._experiment, self._files)
        return self._summary


def _only_plans(config: pytest.Config) -> bool:
    return any(config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan"))
