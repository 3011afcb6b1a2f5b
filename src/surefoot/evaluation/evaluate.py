"""One eval, from tasks and arms to the report."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surefoot import terminal
from surefoot.errors import InputError
from surefoot.evaluation.arms import Arm
from surefoot.evaluation.cycle import learn_from, split_tasks
from surefoot.evaluation.experiment import Plan, choose_name, exclusively, register, settings_that_matter
from surefoot.evaluation.graders import named_grader
from surefoot.evaluation.runner import Runner
from surefoot.evaluation.tasks import Task, Tasks, TaskSet, read_tasks, split_name
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.runs import Labels
from surefoot.records import CONTROL, GUIDED, Json
from surefoot.reports import Report, build_report
from surefoot.reports.build import MAX_K
from surefoot.store import RunFilter
from surefoot.text import suggestion, well_formed

MAX_CONCURRENCY = 256


@dataclass(frozen=True, slots=True)
class Options:
    k: int = 5
    experiment: str | None = None
    concurrency: int = 4
    timeout: float = 600.0
    split: str | None = None
    learn: bool = False
    max_calls: int | None = None
    probe: bool = False
    baseline: str | None = None
    candidate: str | None = None
    extras: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value, most in (("k", self.k, MAX_K), ("concurrency", self.concurrency, MAX_CONCURRENCY)):
            if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < math.inf:
            raise InputError(f"The timeout must be a number of seconds above 0, not {self.timeout!r}.")
        if self.learn and self.split:
            raise InputError("--learn uses both splits, so it cannot be combined with --split.")
        Labels(experiment=self.experiment and f"{self.experiment}-learn")


def load_tasks(tasks: Tasks, grader: Any, judge_model: str | None) -> TaskSet:
    default = None if grader is None else named_grader(grader, judge_model)
    return read_tasks(tasks, grader=default, judge_model=judge_model)


def evaluate(pipeline: Pipeline, found: TaskSet, arms: Sequence[Arm], options: Options) -> Report:
    """Progress goes to stderr. Everything is checked before the first run."""
    store, pair = pipeline.store, _pair(arms, options)
    withheld = frozenset(
        Path(os.path.realpath(path)) for path in (found.file, pipeline.settings.data) if path
    )
    # Under the names that their runs will be stored with.
    tasks = [replace(task, id=store.redactor.label(task.id) or "", withheld=withheld) for task in found.tasks]
    plan = _plan(pipeline, tasks, arms, options)
    store.database.open()
    name, remark = options.experiment, None
    if name is None:
        name, remark = choose_name(store, found.name, plan)
    name = well_formed(name)
    Labels(experiment=name)
    for line in filter(None, (*found.notes, remark)):
        terminal.note(line)
    with exclusively(pipeline.settings.data, name):
        register(store, name, plan)
        if plan.learn_from and not store.evaluations.attempts(name):
            # The agent that will be given the guidelines is the one to learn from.
            learner = next(arm for arm in arms if arm.guidelines)
            control = learner.model_copy(update={"name": CONTROL, "guidelines": False})
            first = replace(plan, tasks=plan.learn_from, arms=[control], learn_from=())
            register(store, f"{name}-learn", first)
            Runner(pipeline, f"{name}-learn", first).run()
            learn_from(pipeline, f"{name}-learn", options.max_calls)
        Runner(pipeline, name, plan).run()
    only, ignore = RunFilter(experiment=name), pipeline.settings.compare.ignore
    return build_report(store, k=options.k, only=only, baseline=pair[0], candidate=pair[1], ignore=ignore)


def _plan(pipeline: Pipeline, tasks: list[Task], arms: Sequence[Arm], options: Options) -> Plan:
    learn: list[Task] = []
    if options.learn:
        if not any(arm.guidelines for arm in arms):
            raise InputError(f"--learn needs an arm that is given guidelines, such as {GUIDED!r}.")
        learn, tasks = split_tasks(tasks)
    elif options.split is not None:
        splits, wanted = {task.split for task in tasks if task.split}, split_name(options.split)
        if wanted not in splits:
            advice = suggestion(wanted, splits) if splits else "Give the tasks a `split`."
            raise InputError(f"No task is in split {options.split!r}. {advice}")
        if others := Counter(task.split or "no split" for task in tasks if task.split != wanted):
            left_out = ", ".join(f"{count:,} in {name}" for name, count in others.most_common(10))
            terminal.note(f"Tasks left out by --split: {left_out}.")
        tasks = [task for task in tasks if task.split == wanted]
    extras = settings_that_matter(pipeline.settings) | options.extras
    return Plan(tasks, arms, options.k, options.concurrency, options.timeout, options.probe, learn, extras)


def _pair(arms: Sequence[Arm], options: Options) -> tuple[str | None, str | None]:
    """Unless they are named: control or the first arm, against guided or the next."""
    names = [arm.name for arm in arms]
    baseline, candidate = options.baseline, options.candidate
    for name in (baseline, candidate):
        if name is not None and name not in names:
            raise InputError(f"There is no arm {name!r}. {suggestion(name, names)}")
    if (baseline or candidate) and (len(names) == 1 or baseline == candidate):
        raise InputError("The baseline and the candidate must be two different arms.")
    if len(names) == 1:
        return None, None
    free = [name for name in names if name not in (baseline, candidate)]
    baseline = baseline or min(free, key=lambda name: (name != CONTROL, name != "baseline", name == GUIDED))
    return baseline, candidate or min(set(free) - {baseline}, key=lambda n: (n != GUIDED, names.index(n)))
