"""All that the overview and the task lists show, worked out once for each state of the store."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from surefoot.protocols.history import History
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
# A search reads the first requests of this many tasks. An unnamed one is known by nothing else.
SEARCHED = 2000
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
        requests = functools.cache(functools.partial(_requests, store, self.tasks))
        self.select = functools.lru_cache(32)(functools.partial(_select, self.tasks, requests))


def openings(store: Store, run_ids: Sequence[str]) -> dict[str, str]:
    """What each run was first asked, which says more than a task's number or hash."""
    firsts = store.steps.each(store.browsing.first_step_ids(run_ids))
    return {step.run_id: History(step.request).situation for step in firsts}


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


def _requests(store: Store, tasks: list[Task]) -> dict[str, str]:
    newest = sorted(tasks, key=SORTS["newest"])[:SEARCHED]
    return openings(store, [task.last_run for task in newest])


def _select(
    tasks: list[Task],
    requests: Callable[[], dict[str, str]],
    category: str,
    arm: str | None,
    words: str,
    sort: str,
) -> list[Task]:
    if words := _folded(words):
        asked = {run for run, text in requests().items() if words in _folded(text)}
        tasks = [it for it in tasks if it.last_run in asked or words in _folded(it.name or it.last_run)]
    if category != "all" or arm:
        tasks = [
            task
            for task in tasks
            if any(category in ("all", record.category) and arm in (None, record.arm) for record in task.arms)
        ]
    return tasks if sort == "flakiest" else sorted(tasks, key=SORTS[sort])
