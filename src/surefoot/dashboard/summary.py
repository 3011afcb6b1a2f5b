"""All that the overview and the task lists show, worked out once for each state of the store."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.records import GUIDED, Request
from surefoot.reports import Report
from surefoot.reports.arms import Runs, grouped, rates, task_of
from surefoot.reports.repeats import category_of
from surefoot.reports.transcript import result_of
from surefoot.store import RunFilter, Store

# In the order that they need attention.
CATEGORIES = {
    "flaky": "Flaky",
    "always_fail": "Always fail",
    "unknown": "Too few runs",
    "always_pass": "Always pass",
}
RUNS_SHOWN = 20
TREND_DAYS = 90
DAY = 86_400
_LAST_DAY = 2_932_896  # of the year 9999; an imported time may be past any calendar
_URGENCY = {name: place for place, name in enumerate(CATEGORIES)}


class Record(NamedTuple):
    """One task's runs in one arm."""

    arm: str
    category: str
    runs: int
    graded: int
    passed: int
    latest: list[tuple[str, str]]  # each run's id and result, oldest first

    @property
    def urgency(self) -> tuple[int, float, int]:
        """Flaky first, and of those the nearest to a coin toss. Among the rest, failures first."""
        rate = self.passed / self.graded if self.graded else 0.5
        return _URGENCY[self.category], abs(rate - 0.5) if self.category == "flaky" else rate, -self.graded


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


class Summary:
    """A report, with every task and each day's rates. `only` is the filter that it was built with."""

    def __init__(self, store: Store, only: RunFilter, report: Report, *, brief: bool = False) -> None:
        """For a `brief` report it lists no task or day."""
        self.report = report
        self.brief = brief
        self.probed = not brief and store.steps.any_probed(only)
        # With injection on, runs are in this arm before there is any guideline.
        guided = None if brief else report.arms.get(GUIDED)
        recorded = bool(guided and guided.measures["steps"].total)
        self.unguided = recorded and store.browsing.nothing_injected(replace(only, arm=GUIDED))
        active = (each for each in store.guidelines.briefs() if each.status == "active")
        self.guidelines_added = [each.created_at for each in active if only.agent in (None, each.agent)]
        # An arm may have begun since the report was built.
        runs = [] if brief else [it for it in store.summaries.of(only, brief=True) if it.arm in report.arms]
        unanswered = set() if brief else store.summaries.unanswered(only)
        arm_order = {arm: place for place, arm in enumerate(report.arms)}
        tasks = (_task(its_runs, arm_order, unanswered) for its_runs in grouped(runs, task_of).values())
        self.tasks = sorted(tasks, key=SORTS["flakiest"])
        by_day = grouped(runs, lambda run: int(run.started_at // DAY))
        self.days = {  # by days since 1970, then by arm
            day: {arm: rates(some, 1) for arm, some in grouped(by_day[day], lambda run: run.arm).items()}
            for day in sorted(day for day in by_day if 0 <= day <= _LAST_DAY)[-TREND_DAYS:]
        }
        self.several_agents = len({task.agent for task in self.tasks}) > 1
        self.final_decisions = {(task.agent, task.task, task.arm): task.endings for task in report.tasks}
        search = functools.lru_cache(8)(functools.partial(_search, store, self.tasks))
        self.select = functools.lru_cache(32)(functools.partial(_select, search))


def openings(store: Store, run_ids: Sequence[str]) -> dict[str, str]:
    """What each run was first asked, which says more than a task's number or hash."""
    return {run_id: History(request).situation for run_id, request in store.browsing.first_requests(run_ids)}


def _task(runs: Runs, arm_order: dict[str, int], unanswered: set[str]) -> Task:
    records = []
    for arm, some in grouped(runs, lambda run: run.arm).items():
        outcomes = [run.passed for run in some if run.passed is not None]
        latest = [(run.id, result_of(run, unanswered)) for run in some[-RUNS_SHOWN:]]
        category = category_of(outcomes) or "unknown"
        records.append(Record(arm, category, len(some), len(outcomes), sum(outcomes), latest))
    records.sort(key=lambda record: arm_order[record.arm])
    return Task(runs[0].agent, runs[0].task, runs[-1].id, runs[-1].started_at, records)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _asked(request: Request) -> str:
    """All that the user said last. A situation keeps only its ends, and worked examples come before it."""
    turns = map(PROTOCOLS[request.protocol].turn, reversed(request.messages))
    since_user = dropwhile(lambda turn: turn.role != "user", turns)
    return " ".join(turn.text for turn in takewhile(lambda turn: turn.role == "user", since_user))


def _search(store: Store, tasks: list[Task], words: str) -> list[Task]:
    """By name, by first request, or by the whole id of one of its runs."""
    if not (folded := _folded(words)):
        return tasks
    requests = store.browsing.first_requests(task.last_run for task in tasks)
    asked = {run_id for run_id, request in requests if folded in _folded(_asked(request))}
    owner = (run.agent, run.task or run.id) if (run := store.runs.get(words)) else None
    return [
        task
        for task in tasks
        if task.last_run in asked
        or folded in _folded(name := task.name or task.last_run)
        or (task.agent, name) == owner
    ]


def _select(
    search: Callable[[str], list[Task]], category: str, arm: str | None, words: str, sort: str
) -> list[Task]:
    tasks = search(words)
    if category != "all" or arm:
        tasks = [
            task
            for task in tasks
            if any(category in ("all", record.category) and arm in (None, record.arm) for record in task.arms)
        ]
    return tasks if sort == "flakiest" else sorted(tasks, key=SORTS[sort])
