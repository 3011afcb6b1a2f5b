"""Runs a marked test k times, each with fresh fixtures, and reports it to pytest as one test."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from surefoot.config import load_settings
from surefoot.errors import InputError
from surefoot.privacy.credentials import describe_error
from surefoot.pytest_plugin import GRADED, MARK, PASSED, K
from surefoot.pytest_plugin.recording import Recording
from surefoot.reports.build import MAX_K
from surefoot.text import counted, printable, shorten, suggestion

_CAUSES_SHOWN = 5


@dataclass
class _Attempt:
    reports: list[pytest.TestReport] = field(default_factory=list)  # setup, call if it got there, teardown
    error: BaseException | None = None
    passed: bool | None = None  # None where it was skipped


class Repeats:
    """A plugin that is registered only where a test is marked."""

    def __init__(self, tasks: dict[pytest.Item, str], experiment: str) -> None:
        self._tasks = tasks
        self._attempt: _Attempt | None = None
        self._timeouts: dict[pytest.Item, Any] = {}
        self._problems: dict[pytest.Item, str] = {}
        try:
            # Before any fixture changes the working directory or the environment.
            self._recording = Recording(load_settings(), experiment)
        except InputError as error:
            self._problems = dict.fromkeys(tasks, str(error))
        self._marks: dict[pytest.Item, tuple[int, int]] = {}
        for item in tasks.keys() - self._problems.keys():
            try:
                self._marks[item] = _read_mark(item)
            except InputError as error:
                self._problems[item] = str(error)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if item in self._problems:
            pytest.fail(self._problems[item], pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item not in self._marks:
            return None
        k, min_pass = self._marks[item]
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._cancel_timer(item)
        with self._recording.instrumented():
            # With its parent as the next item, only the test's own fixtures are torn down.
            attempts = [self._run(item, item.parent if left else nextitem) for left in reversed(range(k))]
        for report in _as_one_test(attempts, min_pass):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (attempt := self._attempt) is None or call.when == "teardown":
            return report
        # By the exception, since an xfail mark turns a report's outcome round.
        skipped = report.skipped and (call.when == "setup" or not hasattr(report, "wasxfail"))
        if call.excinfo and not skipped:
            attempt.error = attempt.error or call.excinfo.value
        # Subtests report before their test does, and the last word is the test's.
        attempt.passed = False if attempt.error else None if skipped else True
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._attempt and self._attempt.passed is not None:
            self._cancel_timer(item)
            self._recording.grade(self._attempt.error)  # while the agent's own store is still there
            self._set_timer(item)
        return (yield)

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """For an async test that no other plugin has taken."""
        if self._attempt is None or not inspect.iscoroutinefunction(pyfuncitem.obj):
            return None
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        asyncio.run(pyfuncitem.obj(**arguments))
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        """pytest-timeout's timer fires once, so each run needs its own, and recording is not on it."""
        if item in self._marks and not settings.func_only:
            self._timeouts[item] = settings

    def pytest_sessionfinish(self) -> None:
        if self._marks:
            self._recording.close()

    def _run(self, item: pytest.Item, nextitem: Any) -> _Attempt:
        self._set_timer(item)
        self._attempt = attempt = _Attempt()
        properties = list(item.user_properties)
        try:
            with self._recording.run(self._tasks[item]):
                attempt.reports = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._attempt = None
            self._cancel_timer(item)
        item.user_properties[:] = properties
        item._report_sections.clear()
        if isinstance(item, pytest.Function) and item.cls:  # or one run's `self` would be the next one's
            vars(item).pop("_instance", None)
            item._obj = None
        return attempt

    def _set_timer(self, item: pytest.Item) -> None:
        if item in self._timeouts:
            item.config.hook.pytest_timeout_set_timer(item=item, settings=self._timeouts[item])

    def _cancel_timer(self, item: pytest.Item) -> None:
        if item in self._timeouts:
            item.config.hook.pytest_timeout_cancel_timer(item=item)


def _read_mark(item: pytest.Item) -> tuple[int, int]:
    mark = item.get_closest_marker(MARK)
    assert mark is not None
    if mark.args:
        raise InputError(f"Name the mark's arguments, as in @pytest.mark.{MARK}(k=5, min_pass=4).")
    for name in mark.kwargs.keys() - {"k", "min_pass"}:
        raise InputError(f"The {MARK} mark has no argument {name!r}. {suggestion(name, ('k', 'min_pass'))}")
    k = mark.kwargs.get("k", 5)
    min_pass = mark.kwargs.get("min_pass", k)
    for name, value, least, most in (("k", k, 1, MAX_K), ("min_pass", min_pass, 0, k)):
        if type(value) is not int or not least <= value <= most:
            raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return k, min_pass


def _as_one_test(attempts: list[_Attempt], min_pass: int) -> list[pytest.TestReport]:
    """The reports of one run that ended as the whole did, so that xfail and the like keep their meaning."""
    results = Counter(attempt.passed for attempt in attempts)
    passed, graded = results[True], results[True] + results[False]
    # Where the skipped runs would have decided it, the test is skipped.
    verdict = True if graded and passed >= min_pass else None if passed + results[None] >= min_pass else False
    shown = next((attempt for attempt in attempts if attempt.passed is verdict), attempts[0])
    # A fixture that cannot be torn down is an error whichever run it follows.
    teardowns = [attempt.reports[-1] for attempt in attempts]
    reports = [*shown.reports[:-1], next((each for each in teardowns if each.failed), shown.reports[-1])]
    ending = reports[-2]
    if verdict and not passed:  # with min_pass=0
        if ending.when == "call" and ending.failed:
            ending.outcome, ending.longrepr = "passed", None
    elif verdict is False and ending.failed:
        _explain(ending, attempts, f"{passed} of {counted(len(attempts), 'run')} passed, and {min_pass} must")
    for report in reports:
        phases = (each for attempt in attempts for each in attempt.reports if each.when == report.when)
        report.duration = sum(each.duration for each in phases)
        report.user_properties += [(K, len(attempts)), (PASSED, passed), (GRADED, graded)] * bool(graded)
    return reports


def _explain(report: pytest.TestReport, attempts: list[_Attempt], headline: str) -> None:
    causes = Counter(printable(shorten(describe_error(each.error), 200)) for each in attempts if each.error)
    lines = "\n".join(f"{count}× {cause}" for cause, count in causes.most_common(_CAUSES_SHOWN))
    if addsection := getattr(report.longrepr, "addsection", None):
        addsection(headline, lines)
    else:
        report.sections.append((headline, lines))
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = f"{headline}: {crash.message}"
