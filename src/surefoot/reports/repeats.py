"""The tasks that an arm ran more than once, and what their runs did.

Reading conversations is slow, so it is done within a budget, for flaky and for always failing tasks.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from surefoot.divergence.actions import RunActions, actions_of
from surefoot.divergence.analysis import MAX_RUNS, comparable
from surefoot.reports.arms import Runs, grouped, task_of
from surefoot.reports.model import Category
from surefoot.store import RunFilter, Store
from surefoot.store.database import chunks

# For each of the two categories.
MAX_TASKS = 100
MAX_STEPS = 5_000
_URGENCY = {"always_fail": 0, "flaky": 1, None: 2, "always_pass": 3}


@dataclass(slots=True)
class RepeatedTask:
    """One task's runs in one arm, oldest first."""

    runs: Runs
    category: Category | None
    selected: Runs = ()  # those whose actions are worth reading
    actions: list[RunActions] | None = None  # of the selected runs, if the budget allowed


def category_of(outcomes: Sequence[bool]) -> Category | None:
    """None under two graded runs: one run says nothing of consistency."""
    if len(outcomes) < 2:
        return None
    return "always_pass" if all(outcomes) else "flaky" if any(outcomes) else "always_fail"


def repeated_tasks(store: Store, arms: Iterable[Runs], ignore: Sequence[str]) -> list[RepeatedTask]:
    """The most urgent category first."""
    tasks = []
    for runs in arms:
        # Counting names first spares a list for each of the many tasks that are run once.
        names = Counter(run.task for run in runs)
        by_task = grouped((run for run in runs if names[run.task] > 1), task_of)
        tasks += [_repeated_task(its_runs) for its_runs in by_task.values() if len(its_runs) > 1]
    _read_actions(store, worth_reading(tasks, "flaky"), ignore)
    _read_actions(store, worth_reading(tasks, "always_fail"), ignore)
    return sorted(tasks, key=lambda task: _URGENCY[task.category])


def worth_reading(tasks: Iterable[RepeatedTask], category: Category) -> list[RepeatedTask]:
    """Those that can show most come first: by their runs or, if flaky, by pairs of a pass and a failure."""

    def evidence(task: RepeatedTask) -> tuple[int, float]:
        runs = task.selected
        passes = sum(bool(run.passed) for run in runs)
        return (passes * (len(runs) - passes), runs[-1].started_at) if passes else (len(runs), 0)

    return sorted(
        (task for task in tasks if task.category == category and task.selected), key=evidence, reverse=True
    )


def _repeated_task(runs: Runs) -> RepeatedTask:
    task = RepeatedTask(runs, category_of([run.passed for run in runs if run.passed is not None]))
    if task.category == "flaky":
        task.selected = comparable([run for run in runs if run.steps or run.answer is not None])
    elif task.category == "always_fail":
        unanswered = [run for run in runs if run.reply and run.passed is False and not run.error]
        task.selected = unanswered[-MAX_RUNS:] if len(unanswered) > 1 else ()
    return task


def _read_actions(store: Store, tasks: Sequence[RepeatedTask], ignore: Sequence[str]) -> None:
    chosen: list[RepeatedTask] = []
    steps = 0
    for task in tasks[:MAX_TASKS]:
        size = sum(run.steps or 0 for run in task.selected)
        if steps + size <= MAX_STEPS or not chosen:
            chosen.append(task)
            steps += size
    read = {
        trajectory.run.id: actions_of(trajectory, ignore)
        for ids in chunks(run.id for task in chosen for run in task.selected)
        for trajectory in store.trajectories(RunFilter(ids=tuple(ids)))
    }
    for task in chosen:
        task.actions = [read[run.id] for run in task.selected if run.id in read]
