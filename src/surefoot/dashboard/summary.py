"""All that the overview and the task lists show, worked out once for each state of the store."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from surefoot.dashboard.query import Scope
from surefoot.protocols.history import History
from surefoot.reports import Report, build_report
from surefoot.reports.arms import Runs, grouped, rates, task_of
from surefoot.reports.model import Rates
from surefoot.reports.snapshots import Snapshots
from surefoot.reports.transcript import result_of
from surefoot.stats.triage import pile
from surefoot.store import Store

# In the order that they need attention.
PILES = {
    "flaky": "Flaky",
    "always_fail": "Always fail",
    "unknown": "Too few runs",
    "always_pass": "Always pass",
}
RUNS_SHOWN = 20
TREND_DAYS = 90
DAY = 86_400
_LAST_DAY = 2_932_896  # of the year 9999; an imported time may be past any calendar
_URGENCY = {name: place for place, name in enumerate(PILES)}


class Record(NamedTuple):
    """One task's runs in one arm."""

    arm: str
    pile: str
    runs: int
    graded: int
    passed: int
    latest: list[tuple[str, str]]  # each run's id and result, oldest first

    @property
    def urgency(self) -> tuple[int, float, int]:
        """Flaky first, and of those the nearest to a coin toss. Among the rest, failures first."""
        rate = self.passed / self.graded if self.graded else 0.5
        return _URGENCY[self.pile], abs(rate - 0.5) if self.pile == "flaky" else rate, -self.graded


class Task(NamedTuple):
    agent: str
    name: str | None  # None for a run that made no call and was given no task
    last_run: str
    last_at: float
    arms: list[Record]


SORTS: dict[str, Callable[[Task], Any]] = {
    "flakiest": lambda task: (min(record.urgency for record in task.arms), -len(task.arms)),
    "newest": lambda task: -task.last_at,
}


@dataclass
class Survey:
    report: Report
    tasks: list[Task]
    days: dict[int, dict[str, Rates]]  # by days since 1970, then by arm

    def __post_init__(self) -> None:
        self.tasks.sort(key=SORTS["flakiest"])
        self.several_agents = len({task.agent for task in self.tasks}) > 1
        self.advice = {(task.agent, task.task, task.arm): task for task in self.report.tasks}
        self.select = functools.lru_cache(32)(functools.partial(_select, self.tasks))


def survey(source: Snapshots, scope: Scope) -> Survey:
    return survey_of(source.store, scope, report_for(source, scope))


def report_for(source: Snapshots, scope: Scope) -> Report:
    return build_report(
        source.store,
        k=scope.k,
        only=scope.only,
        baseline=scope.baseline,
        candidate=scope.candidate,
        ignore=source.settings.compare.ignore,
    )


def survey_of(store: Store, scope: Scope, report: Report) -> Survey:
    # An arm may have begun since the report was built.
    runs = [run for run in store.summaries.of(scope.only) if run.arm in report.arms]
    places = {arm: place for place, arm in enumerate(report.arms)}
    tasks = [_task(its_runs, places) for its_runs in grouped(runs, task_of).values()]
    by_day = grouped(runs, lambda run: int(run.started_at // DAY))
    days = {
        day: {arm: rates(some, 1) for arm, some in grouped(by_day[day], lambda run: run.arm).items()}
        for day in sorted(day for day in by_day if 0 <= day <= _LAST_DAY)[-TREND_DAYS:]
    }
    return Survey(report, tasks, days)


def openings(store: Store, run_ids: Sequence[str]) -> dict[str, str]:
    """What each run was first asked, which says more than a task's number or hash."""
    firsts = store.steps.each(store.browsing.first_step_ids(run_ids))
    return {step.run_id: History(step.request).situation for step in firsts}


def _task(runs: Runs, places: dict[str, int]) -> Task:
    records = []
    for arm, some in grouped(runs, lambda run: run.arm).items():
        outcomes = [run.passed for run in some if run.passed is not None]
        passed, graded = sum(outcomes), len(outcomes)
        latest = [(run.id, result_of(run)) for run in some[-RUNS_SHOWN:]]
        records.append(Record(arm, pile(passed, graded) or "unknown", len(some), graded, passed, latest))
    records.sort(key=lambda record: places[record.arm])
    return Task(runs[0].agent, runs[0].task, runs[-1].id, runs[-1].started_at, records)


def _select(tasks: list[Task], its_pile: str, arm: str | None, words: str, sort: str) -> list[Task]:
    if words := words.casefold():
        tasks = [task for task in tasks if words in (task.name or task.last_run).casefold()]
    if its_pile != "all" or arm:
        tasks = [
            task
            for task in tasks
            if any(its_pile in ("all", record.pile) and arm in (None, record.arm) for record in task.arms)
        ]
    return tasks if sort == "flakiest" else sorted(tasks, key=SORTS[sort])
