"""Names, registers and resumes an experiment, and refuses to mix runs of different setups."""

import fcntl
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from surefoot import jsonio, terminal
from surefoot.config import Settings
from surefoot.errors import InputError
from surefoot.evaluation.arms import Arm
from surefoot.evaluation.commands import script_digest
from surefoot.evaluation.functions import identity
from surefoot.evaluation.graders import Answer, Command, GraderError, Python, Services
from surefoot.evaluation.judge import Judge
from surefoot.evaluation.tasks import Task, listed_tasks
from surefoot.evaluation.workspace import folder_digest
from surefoot.records import Guideline, Json
from surefoot.store import RunFilter, Store
from surefoot.store.evaluations import Evaluation
from surefoot.text import composed, shorten


@dataclass(frozen=True)
class Plan:
    tasks: Sequence[Task]
    arms: Sequence[Arm]
    k: int
    settings: Json  # whatever else must stay the same, by the words for it in a message
    learn_from: Sequence[Task] = ()

    @cached_property
    def fingerprints(self) -> Json:
        """Hashes only, since a command or its environment may hold a key. Stored, so they must not change."""
        content, script = cache(folder_digest), cache(script_digest)

        def asked(task: Task) -> str:
            return _digest(task.input, task.commit, task.folder and content(task.folder, task.withheld))

        def graded(task: Task) -> str:
            if (grader := task.grader) is None:
                return _digest(task.expected, None)
            options = (
                identity(grader.function) if isinstance(grader, Python) else grader.model_dump(mode="json")
            )
            in_place = not (task.folder or task.repo)
            scripts = grader.scripts(beside_the_tasks=in_place) if isinstance(grader, Command) else []
            return _digest(task.expected, [type(grader).__name__, options], *map(script, scripts))

        same = {f"arm {arm.name!r}": [arm.agent(), arm.guidelines] for arm in self.arms} | self.settings
        same["the tasks to learn from"] = sorted((task.id, asked(task)) for task in self.learn_from)
        return {
            "same": {name: _digest(value) for name, value in same.items()},
            "inputs": {task.id: asked(task) for task in self.tasks},
            "grading": {task.id: graded(task) for task in self.tasks},
        }


def settings_that_matter(settings: Settings, timeout: float) -> Json:
    """Not `upstream`, whose port may well change between two starts of one server."""
    injection = settings.inject.model_dump(exclude={"mode", "share"})
    return {
        "the `agent` setting": settings.agent,
        "the `models` setting": [[entry.name, entry.model] for entry in settings.models],
        "the `inject` or `embedder` setting": [injection, settings.embedder],
        "the timeout": float(timeout),
    }


def choose_name(store: Store, stem: str, plan: Plan) -> str:
    """The latest experiment on this task file if it can be finished, or else a new one."""
    stem = shorten(stem, 200)
    numbers = [re.fullmatch(rf"{re.escape(stem)}-(\d{{1,9}})", name) for name in store.evaluations.names()]
    number = max((int(found[1]) for found in numbers if found), default=0)
    if (latest := store.evaluations.get(f"{stem}-{number}")) and not _is_finished(store, latest, plan):
        if not (changed := _changes(store, latest, plan)):
            return latest.experiment
        terminal.note(f"Experiment {latest.experiment} is unfinished, but cannot be resumed: {changed}.")
    number += 1
    while store.runs.count(RunFilter(experiment=f"{stem}-{number}")):
        number += 1
    return f"{stem}-{number}"


def register(store: Store, name: str, plan: Plan) -> None:
    """Raises InputError if it exists with other tasks or arms."""
    if (earlier := store.evaluations.get(name)) is None:
        if store.runs.count(RunFilter(experiment=name)):
            raise InputError(f"Experiment {name!r} has runs that no eval made. Name another --experiment.")
    elif store.evaluations.attempts(name) and (changed := _changes(store, earlier, plan)):
        raise InputError(
            f"Experiment {name!r} cannot be resumed: {changed}. Undo that, or name another --experiment."
        )
    judged = {
        task.id: {
            "input": task.input,
            "expected": task.expected,
            "judge": task.grader.model_dump(mode="json") if isinstance(task.grader, Judge) else None,
        }
        for task in plan.tasks
    }
    runs = len(plan.tasks) * len(plan.arms) * plan.k
    store.evaluations.save(Evaluation(name, runs, plan.fingerprints, null_baseline(plan.tasks)), judged)


def null_baseline(tasks: Sequence[Task]) -> Json | None:
    """The commonest expected answer, and which tasks it passes, of those with a rule-based grader."""
    graded = [(task, task.grader) for task in tasks if task.grader and task.grader.rule_based]
    ideals = Counter(grader.ideal(task.expected) for task, grader in graded)
    del ideals[None]
    if not ideals:
        return None
    answer, services, passes = ideals.most_common(1)[0][0] or "", Services(), {}
    for task, grader in graded:
        with suppress(GraderError):
            passes[task.id] = grader.grade(Answer(answer, task.input, task.expected), services).passed
    return {"answer": answer, "passes": passes}


def frozen_guidelines(store: Store, name: str) -> tuple[int, list[Guideline]]:
    """Those that were active when the experiment's first run began, and their revision.

    They are every agent's, since a run may call on sub-agents.
    """
    evaluation = store.evaluations.get(name)
    if evaluation and evaluation.revision is not None and store.evaluations.attempts(name):
        return evaluation.revision, store.evaluations.frozen(name)
    while True:
        revision, active = store.switch.read().revision, store.guidelines.all(status="active")
        if store.switch.read().revision == revision:
            store.evaluations.freeze(name, revision, active)
            return revision, active


@contextmanager
def exclusively(data: Path, name: str) -> Iterator[None]:
    """A second eval would take the first one's open runs for abandoned. The lock ends with its process."""
    folder = data / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _digest(name)).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Experiment {name!r} is running already. Wait for it, or name another --experiment."
            ) from None
        yield


def _is_finished(store: Store, evaluation: Evaluation, plan: Plan) -> bool:
    gradable = {task.id for task in plan.tasks if task.grader}
    attempts = store.evaluations.attempts(evaluation.experiment)
    done = sum(each.answered and not (each.ungraded and each.task in gradable) for each in attempts)
    return done >= evaluation.planned


def _changes(store: Store, earlier: Evaluation, plan: Plan) -> str | None:
    old, new = earlier.setup, plan.fingerprints

    def differing(part: str) -> list[str]:
        return [name for name in old[part] | new[part] if old[part].get(name) != new[part].get(name)]

    found = differing("same")
    if inputs := differing("inputs"):
        found.append(listed_tasks(inputs))
    # A grader that has graded nothing may be mended.
    attempts = [each for each in store.evaluations.attempts(earlier.experiment) if each.answered]
    graded = {each.task for each in attempts if each.passed is not None}
    if grading := [task for task in differing("grading") if task in graded and task not in inputs]:
        found.append(f"the grading of {listed_tasks(grading)}")
    if (most := max(Counter((each.task, each.arm) for each in attempts).values(), default=0)) > plan.k:
        found.append(f"k (a task has {most} runs already)")
    return f"{', '.join(found)} changed since it began" if found else None


def _digest(*values: Any) -> str:
    return sha256(composed(jsonio.dumps(values).decode()).encode()).hexdigest()[:16]
