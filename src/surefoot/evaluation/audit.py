"""Judges recorded answers repeatedly, to measure the judge's own noise. The agent is never called."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np

from surefoot import terminal
from surefoot.config import Settings
from surefoot.errors import InputError, ModelError
from surefoot.evaluation.graders import Answer, Services
from surefoot.evaluation.judge import Judge, Judgement
from surefoot.evaluation.pool import run_jobs
from surefoot.evaluation.specs import named_grader
from surefoot.records import Json, Run, Spending
from surefoot.reports.model import Figure, Part, Spent
from surefoot.stats import judging
from surefoot.stats.intervals import paired_bounds
from surefoot.stats.judging import Votes
from surefoot.store import RunFilter, Store
from surefoot.text import counted, shorten, suggestion

_RECORDED = "recorded"
_FAILURES_AT_THE_START = 5


class Rate(Part):
    """With a 95% interval."""

    rate: Figure = None
    low: Figure = None
    high: Figure = None

    @classmethod
    def of(cls, rate: float, low: float, high: float) -> Self:
        return cls(rate=rate, low=low, high=high)


class JudgedAnswer(Part):
    task: str
    answer: str
    scores: dict[str, int]  # how often each was given
    passes: int
    verdicts: int
    spread: Figure  # the highest score less the lowest, as a share of the scale
    two_modes: bool


class Inconsistency(Part):
    """The chance that two runs of a task get different verdicts, and the parts that make it up."""

    total: Figure
    judge: Figure
    agent: Figure
    judge_share: Figure
    flaky_tasks: int  # counted for each arm, with one verdict a run
    flaky_by_majority: int  # with each answer's usual verdict


class RubricAudit(Part):
    unusable_replies: Rate  # of first tries
    causes: dict[str, int]  # of all unusable tries
    failures: Rate  # judgements with no score after all tries
    flips: Rate
    median_spread: Figure
    worst_spread: Figure
    inconsistency: Inconsistency | None  # None unless a task has two runs
    cached: int
    answers: list[JudgedAnswer]  # the least steady first


class RubricComparison(Part):
    """The second rubric less the first, in the chance that two verdicts on one answer differ."""

    difference: Figure
    low: Figure
    high: Figure
    answers: int
    same_verdict: int  # answers whose usual verdict is the same under both


class Audit(Part):
    """What `surefoot audit --json` prints."""

    experiment: str
    repeats: int
    answers: int
    runs: int
    runs_left_out: int
    rubrics: dict[str, RubricAudit]
    comparison: RubricComparison | None
    spent: Spent


@dataclass
class _Repeats:
    """One rubric's judgements of one distinct answer to a task."""

    rubric: str
    judge: Judge
    task: str
    answer: str
    judgements: list[Judgement] = field(default_factory=list)

    @cached_property
    def scores(self) -> list[int]:
        return [each.score for each in self.judgements if each.score is not None]

    @cached_property
    def votes(self) -> Votes:
        return Votes(sum(map(self.judge.passes, self.scores)), len(self.scores))

    @property
    def usually_passes(self) -> bool:
        return 2 * self.votes.passes > self.votes.total

    def verdict(self, turn: int) -> bool:
        return self.judge.passes(self.scores[turn % len(self.scores)])

    def summary(self) -> JudgedAnswer:
        scores, scale = self.scores, self.judge.highest - self.judge.lowest
        return JudgedAnswer(
            task=self.task,
            answer=self.answer,
            scores={str(score): count for score, count in sorted(Counter(scores).items())},
            passes=self.votes.passes,
            verdicts=self.votes.total,
            spread=(max(scores) - min(scores)) / scale if len(scores) > 1 else None,
            two_modes=judging.has_two_modes(scores, scale),
        )


def audit(
    settings: Settings,
    store: Store,
    *,
    experiment: str | None,
    rubrics: Sequence[Path],
    judge_model: str | None,
    repeats: int,
    max_answers: int,
    concurrency: int,
    encoding: str | None = None,
) -> Audit:
    """With one of `rubrics`, it is compared with the eval's own, if there is one. With two, each other."""
    name = _experiment(store, experiment)
    tasks = store.evaluations.tasks(name)
    recorded = {task: Judge(**about["judge"]) for task, about in tasks.items() if about["judge"]}
    judges = {_RECORDED: recorded} if recorded and len(rubrics) < 2 else {}
    models = {judge.model for judge in recorded.values()}
    judge_model = judge_model or (models.pop() if len(models) == 1 else None)
    for path in rubrics:
        judge = named_grader(path, judge_model, encoding)
        if not isinstance(judge, Judge) or not judge.model:
            raise InputError(f"{path} must hold a judge, with a `rubric` and a `model` or --judge-model.")
        label = str(path.absolute() if str(path) == _RECORDED else path)
        judges[label] = dict.fromkeys(recorded or tasks, judge)
    if not judges:
        raise InputError(f"No task in experiment {name!r} has a judge. Name a rubric to try with --rubric.")
    runs = [run for run in store.runs.each(RunFilter(experiment=name)) if run.task in (recorded or tasks)]
    runs = [run for run in runs if run.error is None and run.answer is not None]
    answers, groups = _sample(runs, max_answers)
    if not answers:
        raise InputError(f"Experiment {name!r} has no answer to judge.")

    found = [[_Repeats(label, judges[label][task], task, text) for task, text in answers] for label in judges]
    # A round at a time, so that a change at the provider reaches every answer and rubric alike.
    queue = [each for same_answer in zip(*found, strict=True) for each in same_answer] * repeats
    with_each = f" with each of {len(judges)} rubrics" * (len(judges) > 1)
    terminal.note(
        f"Judging {counted(len(answers), 'answer')} of experiment {name} {repeats} times{with_each}: "
        f"{counted(len(queue), 'call')}, and any retries."
    )
    _judge_all(queue, tasks, Services(settings, store), concurrency)
    spent = sum((call.spent for judged in found for each in judged for call in each.judgements), Spending())
    return Audit(
        experiment=name,
        repeats=repeats,
        answers=len(answers),
        runs=sum(map(len, groups)),
        runs_left_out=len(runs) - sum(map(len, groups)),
        rubrics={label: _rubric(judged, groups) for label, judged in zip(judges, found, strict=True)},
        comparison=_comparison(*found) if len(found) == 2 else None,
        spent=Spent(**asdict(spent)),
    )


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
    for each in latest:
        if any(about["judge"] for about in store.evaluations.tasks(each).values()):
            return each
    return latest[0]


def _sample(runs: list[Run], max_answers: int) -> tuple[list[tuple[str, str]], list[list[int]]]:
    """Distinct answers with their tasks, and for each task and arm the index of each run's answer.

    Whole tasks are chosen, by a hash of their names, since blame is divided between the runs of a task.
    """
    by_task: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_task[run.task or ""].append(run)
    indexes: dict[tuple[str, str], int] = {}
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for task in sorted(by_task, key=lambda task: sha256(task.encode()).digest()):
        answers = [(task, (run.answer or "").strip()) for run in by_task[task]]
        if indexes and len(indexes) + len(set(answers)) > max_answers:
            break
        for run, answer in zip(by_task[task], answers, strict=True):
            if answer in indexes or len(indexes) < max_answers:
                groups[task, run.arm].append(indexes.setdefault(answer, len(indexes)))
    return list(indexes), list(groups.values())


def _judge_all(queue: list[_Repeats], tasks: Json, services: Services, concurrency: int) -> None:
    """Adds a judgement for each entry. Raises ModelError if a rubric's first calls all fail."""
    unanswered = dict.fromkeys((each.rubric for each in queue), 0)
    most_failures = min(_FAILURES_AT_THE_START, len(queue) // len(unanswered))

    def judge(each: _Repeats) -> tuple[_Repeats, Judgement]:
        task = tasks[each.task]
        return each, each.judge.judge(Answer(each.answer, task["input"], task["expected"]), services)

    def done(result: tuple[_Repeats, Judgement]) -> None:
        each, judgement = result
        each.judgements.append(judgement)
        progress.advance()
        if judgement.spent.calls:
            unanswered.pop(each.rubric, None)
        elif each.rubric in unanswered:
            unanswered[each.rubric] += 1
            if unanswered[each.rubric] == most_failures:
                advice = "Check the judge's model, its key, and `upstream` or `models`."
                raise ModelError(f"{judgement.error} {advice}")

    with terminal.ProgressBar("Judging", len(queue)) as progress:
        run_jobs((partial(judge, each) for each in queue), concurrency, services.stopping, done)


def _rubric(judged: list[_Repeats], groups: list[list[int]]) -> RubricAudit:
    calls = [judgement for each in judged for judgement in each.judgements]
    repeated = [each.votes for each in judged if each.votes.total > 1]
    answers = [each.summary() for each in judged]
    spreads = [answer.spread for answer in answers if answer.spread is not None]

    def unsteadiness(answer: JudgedAnswer) -> tuple[bool, int, float]:
        return answer.two_modes, Votes(answer.passes, answer.verdicts).against_majority, answer.spread or 0

    return RubricAudit(
        unusable_replies=Rate.of(*judging.share(sum(bool(each.unusable) for each in calls), len(calls))),
        causes=Counter(cause for each in calls for cause in each.unusable),
        failures=Rate.of(*judging.share(sum(each.score is None for each in calls), len(calls))),
        flips=Rate.of(*judging.flip_rate(repeated)) if repeated else Rate(),
        median_spread=statistics.median(spreads) if spreads else None,
        worst_spread=max(spreads, default=None),
        inconsistency=_inconsistency(judged, groups),
        cached=sum(each.cached for each in calls),
        answers=sorted(answers, key=unsteadiness, reverse=True),
    )


def _inconsistency(judged: list[_Repeats], groups: list[list[int]]) -> Inconsistency | None:
    if (parts := judging.inconsistency(groups, [each.votes for each in judged])) is None:
        return None
    judge, agent = parts
    tasks = [[judged[index] for index in runs if judged[index].scores] for runs in groups]
    # Runs with one answer each take another of its verdicts, as they would in an eval.
    single = [{run.verdict(n) for n, run in enumerate(runs)} for runs in tasks]
    return Inconsistency(
        total=judge + agent,
        judge=judge,
        agent=agent,
        judge_share=judge / (judge + agent) if judge + agent else None,
        flaky_tasks=sum(len(verdicts) > 1 for verdicts in single),
        flaky_by_majority=sum(len({run.usually_passes for run in runs}) > 1 for runs in tasks),
    )


def _comparison(first: list[_Repeats], second: list[_Repeats]) -> RubricComparison | None:
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if min(a.votes.total, b.votes.total) > 1]
    if not pairs:
        return None
    differences = np.array([b.votes.disagreement - a.votes.disagreement for a, b in pairs])
    low, high = map(float, paired_bounds(differences))
    same = sum(a.usually_passes == b.usually_passes for a, b in pairs)
    return RubricComparison(
        difference=differences.mean(), low=low, high=high, answers=len(pairs), same_verdict=same
    )
