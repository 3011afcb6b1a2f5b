"""The report on a session's marked tests, and its gate."""

from __future__ import annotations

from collections import Counter
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import pytest

from surefoot.config import load_settings
from surefoot.errors import StoreError, SurefootError
from surefoot.reports import Report, build_report
from surefoot.reports.gates import Gates
from surefoot.reports.model import Note
from surefoot.reports.terminal import print_report
from surefoot.store import RunFilter, Store
from surefoot.text import counted, printable, shorten


class Summary:
    def __init__(self, experiment: str, files: dict[str, Path]) -> None:
        """`files` are options of `Gates`. Raises InputError."""
        self._experiment = experiment
        options: dict[str, Any] = files
        self._gates, self._gated = Gates(**options), bool(files)
        self._ks: Counter[int] = Counter()
        self._tests: list[tuple[str, int, int]] = []
        self._report: Report | None = None
        self._problem: str | None = None

    def add(self, test: str, k: int, passed: int, graded: int) -> None:
        self._ks[k] += 1
        self._tests.append((test, passed, graded))

    def finish(self, session: pytest.Session) -> None:
        ran = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        try:
            self._build(whole=ran and not (session.shouldfail or session.shouldstop))
        except SurefootError as error:
            self._problem = str(error)
        gates = self._report.gates if self._report else []
        failed = (self._problem and self._gated) or not all(gate.passed for gate in gates)
        if failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def show(self, terminal: pytest.TerminalReporter) -> None:
        if not (self._report or self._problem):
            return
        terminal.section("surefoot")
        listed = [each for each in self._tests if each[1] < each[2] or terminal.verbosity > 0]
        for test, passed, graded in sorted(listed, key=lambda each: (each[1] / each[2], each[0])):
            terminal.line(f"{passed} of {graded} passed  {printable(shorten(test, 200))}")
        if listed:
            terminal.line("")
        if self._report:
            with redirect_stdout(StringIO()) as text:
                print_report(self._report)
            terminal.write(text.getvalue())
            again = f"surefoot report --k {self._report.k} --experiment {self._experiment}"
            terminal.line(f"\nSee it again with: {again}")
        if self._problem:
            terminal.line(f"Error: {printable(self._problem)}", red=True)

    def _build(self, *, whole: bool) -> None:
        settings, only = load_settings(), RunFilter(experiment=self._experiment)
        k = max(self._ks, key=lambda k: (self._ks[k], k), default=5)
        with closing(Store.from_settings(settings)) as store:
            report = build_report(store, k=k, only=only, settings=settings)
            made = sum(graded for _, _, graded in self._tests)
            if (stored := sum(arm.runs - arm.ungraded for arm in report.arms.values())) < made:
                raise StoreError(
                    f"{store.database.name} holds {stored:,} of the {counted(made, 'run')}, so there is no "
                    "report. Every worker must be able to write to that store."
                )
            self._report = report
            if self._gates.save_counts and not whole:
                self._gates.save_counts = None
                text = "The session stopped early, so no counts were saved."
                report.notes.append(Note(code="counts_kept", text=text, warning=True))
            self._gates.apply(report, store, only)
