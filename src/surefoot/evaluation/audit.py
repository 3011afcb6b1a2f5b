"""Judges recorded answers again and again, to measure the judge's own noise. The agent is never called."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from surefoot import terminal
from surefoot.config import Settings
from surefoot.errors import InputError, ModelError
from surefoot.evaluation.audit_report import Audit, Item, summarise
from surefoot.evaluation.grading import Answer, Services
from surefoot.evaluation.judge import Judge, Judgement
from surefoot.evaluation.pool import run_jobs
from surefoot.records import Json, Run
from surefoot.store import RunFilter, Store
from surefoot.text import counted, shorten, suggestion

RECORDED = "recorded"

_FAILURES_AT_THE_START = 5


@dataclass(frozen=True, slots=True)
class Sample:
    items: list[Item]
    groups: list[list[int]]  # the runs of one task in one arm, as indexes of `items`
    left_out: int  # runs


def audit(
    settings: Settings,
    store: Store,
    *,
    experiment: str | None,
    rubrics: Mapping[str, Judge],
    repeats: int,
    max_answers: int,
    concurrency: int,
) -> Audit:
    """With one of `rubrics`, it is compared with the eval's own, if there is one. With two, each other."""
    name = _experiment(store, experiment)
    tasks = store.evaluations.tasks(name)
    recorded = {task: Judge(**about["judge"]) for task, about in tasks.items() if about["judge"]}
    judges: dict[str, Mapping[str, Judge]] = {RECORDED: recorded} if recorded and len(rubrics) < 2 else {}
    judges |= {label: dict.fromkeys(recorded or tasks, judge) for label, judge in rubrics.items()}
    if not judges:
        raise InputError(f"No task in experiment {name!r} has a judge. Name a rubric to try with --rubric.")
    runs = [run for run in store.runs.each(RunFilter(experiment=name)) if run.task in (recorded or tasks)]
    sample = _sample([run for run in runs if run.error is None and run.answer is not None], max_answers)
    if not sample.items:
        raise InputError(f"Experiment {name!r} has no answer to judge.")

    found: dict[str, list[list[Judgement]]] = {label: [[] for _ in sample.items] for label in judges}
    services, total = Services(settings, store), len(judges) * len(sample.items) * repeats
    each = f" with each of {len(judges)} rubrics" * (len(judges) > 1)
    terminal.note(
        f"Judging {counted(len(sample.items), 'answer')} of experiment {name} {repeats} times{each}: "
        f"{counted(total, 'call')}, and any retries."
    )

    def judge(label: str, index: int) -> tuple[str, int, Judgement]:
        item = sample.items[index]
        return label, index, judges[label][item.task].judge(_answer(item, tasks[item.task]), services)

    def jobs() -> Iterator[Callable[[], tuple[str, int, Judgement]]]:
        # A round at a time, so that a change at the provider reaches every answer and rubric alike.
        for _ in range(repeats):
            yield from (
                partial(judge, label, index) for index in range(len(sample.items)) for label in judges
            )

    unanswered: dict[str, int] = dict.fromkeys(judges, 0)
    with terminal.ProgressBar("Judging", total) as progress:

        def done(result: tuple[str, int, Judgement]) -> None:
            label, index, judgement = result
            found[label][index].append(judgement)
            progress.advance()
            if judgement.spent.calls:
                unanswered.pop(label, None)
            elif label in unanswered:
                unanswered[label] += 1
                if unanswered[label] == min(_FAILURES_AT_THE_START, total // len(judges)):
                    raise ModelError(
                        f"{judgement.error} Check the judge's model, its key, and `upstream` or `models`."
                    )

        run_jobs(jobs(), concurrency, services.stopping, done)
    return summarise(name, repeats, sample.items, sample.groups, sample.left_out, judges, found)


def recorded_model(store: Store, experiment: str | None) -> str | None:
    """The eval's judge model, if it had just one, for a rubric that names none."""
    tasks = store.evaluations.tasks(_experiment(store, experiment))
    models = {about["judge"]["model"] for about in tasks.values() if about["judge"]}
    return models.pop() if len(models) == 1 else None


def _experiment(store: Store, name: str | None) -> str:
    """By default the latest that had a judge, or else the latest."""
    names = store.evaluations.names()
    if not names:
        raise InputError(
            "No eval is recorded here. `surefoot eval` records the answers that an audit judges."
        )
    if name is not None:
        if name not in names:
            raise InputError(f"No eval is called {shorten(name, 80)!r}. {suggestion(name, names[-20:])}")
        return name
    learning = {f"{each}-learn" for each in names}
    latest = [each for each in reversed(names) if each not in learning]
    judged = (
        each for each in latest if any(about["judge"] for about in store.evaluations.tasks(each).values())
    )
    return next(judged, latest[0])


def _sample(runs: list[Run], max_answers: int) -> Sample:
    """Whole tasks, chosen by a hash of their names, since blame is divided between the runs of a task."""
    by_task: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_task[run.task or ""].append(run)
    items: dict[Item, int] = {}
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for task in sorted(by_task, key=lambda task: sha256(task.encode()).digest()):
        answers = [Item(task, (run.answer or "").strip()) for run in by_task[task]]
        if items and len(items) + len(set(answers)) > max_answers:
            break
        for run, item in zip(by_task[task], answers, strict=True):
            if item in items or len(items) < max_answers:
                groups[task, run.arm].append(items.setdefault(item, len(items)))
    return Sample(list(items), list(groups.values()), len(runs) - sum(map(len, groups.values())))


def _answer(item: Item, task: Json) -> Answer:
    return Answer(item.answer, task["input"], task["expected"])
