"""What the runs of flaky and failing tasks did. Reading conversations is slow, so there is a budget."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from surefoot.divergence.actions import Course, course_of
from surefoot.divergence.analysis import MAX_RUNS, comparable
from surefoot.reports.arms import Runs
from surefoot.stats.triage import Pile
from surefoot.store import RunFilter, Store
from surefoot.store.database import chunks

# For each of the two piles.
MAX_TASKS = 100
MAX_STEPS = 5_000

TaskKey = tuple[str, str | None, str]  # agent, task, arm


@dataclass(slots=True)
class Courses:
    flaky: dict[TaskKey, list[Course]] = field(default_factory=dict)
    failing: dict[TaskKey, list[Course]] = field(default_factory=dict)
    flaky_left_out: int = 0
    failing_left_out: int = 0


def key_of(runs: Runs) -> TaskKey:
    return runs[0].agent, runs[0].task, runs[0].arm


def read_courses(store: Store, tasks: Sequence[tuple[Pile | None, Runs]], ignore: Sequence[str]) -> Courses:
    """`tasks` holds each task's runs in one arm, oldest first."""
    flaky = [
        compared
        for pile, runs in tasks
        if pile == "flaky"
        and (compared := comparable([run for run in runs if run.steps or run.answer is not None]))
    ]
    flaky.sort(key=_contrast, reverse=True)
    failing = [
        unstated[-MAX_RUNS:]
        for pile, runs in tasks
        if pile == "always_fail"
        and len(unstated := [run for run in runs if run.reply and run.passed is False and not run.error]) > 1
    ]
    failing.sort(key=len, reverse=True)
    found = Courses(_read(store, flaky, ignore), _read(store, failing, ignore))
    found.flaky_left_out = len(flaky) - len(found.flaky)
    found.failing_left_out = len(failing) - len(found.failing)
    return found


def _contrast(runs: Runs) -> tuple[int, float]:
    """The more pairs of a pass and a failure, the more a task can show. Then the latest."""
    passes = sum(bool(run.passed) for run in runs)
    return passes * (len(runs) - passes), runs[-1].started_at


def _read(store: Store, tasks: Sequence[Runs], ignore: Sequence[str]) -> dict[TaskKey, list[Course]]:
    chosen: list[Runs] = []
    steps = 0
    for runs in tasks[:MAX_TASKS]:
        size = sum(run.steps or 0 for run in runs)
        if steps + size <= MAX_STEPS or not chosen:
            chosen.append(runs)
            steps += size
    courses = {
        trajectory.run.id: course_of(trajectory, ignore)
        for ids in chunks(run.id for runs in chosen for run in runs)
        for trajectory in store.trajectories(RunFilter(ids=tuple(ids)))
    }
    return {key_of(runs): [courses[run.id] for run in runs if run.id in courses] for runs in chosen}
