"""An audit's figures. Its JSON form is what `surefoot audit --json` prints."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from surefoot.evaluation.judge import Judge, Judgement
from surefoot.records import Spending
from surefoot.reports.model import Figure, Part, Spent
from surefoot.stats import judging
from surefoot.stats.intervals import paired_bounds
from surefoot.stats.judging import Votes


class Item(NamedTuple):
    """One distinct answer to one task."""

    task: str
    answer: str


class Rate(Part):
    """With a 95% interval."""

    rate: Figure = None
    low: Figure = None
    high: Figure = None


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
    experiment: str
    repeats: int
    answers: int
    runs: int
    runs_left_out: int
    rubrics: dict[str, RubricAudit]
    comparison: RubricComparison | None
    spent: Spent


Judgements = Sequence[Sequence[Judgement]]
Groups = Sequence[Sequence[int]]


def summarise(
    experiment: str,
    repeats: int,
    items: Sequence[Item],
    groups: Groups,
    left_out: int,
    judges: Mapping[str, Mapping[str, Judge]],
    found: Mapping[str, Judgements],
) -> Audit:
    rubrics, votes = {}, []
    for label, judgements in found.items():
        own = [judges[label][item.task] for item in items]
        scores = [[each.score for each in tries if each.score is not None] for tries in judgements]
        verdicts = [list(map(judge.passes, given)) for judge, given in zip(own, scores, strict=True)]
        votes.append([Votes(sum(given), len(given)) for given in verdicts])
        answers = list(map(_judged, items, own, scores))
        rubrics[label] = _rubric(judgements, answers, votes[-1], _inconsistency(groups, verdicts, votes[-1]))
    spent = sum((each.spent for rubric in found.values() for tries in rubric for each in tries), Spending())
    return Audit(
        experiment=experiment,
        repeats=repeats,
        answers=len(items),
        runs=sum(map(len, groups)),
        runs_left_out=left_out,
        rubrics=rubrics,
        comparison=_comparison(*votes) if len(votes) == 2 else None,
        spent=Spent(**asdict(spent)),
    )


def _judged(item: Item, judge: Judge, scores: list[int]) -> JudgedAnswer:
    scale = judge.highest - judge.lowest
    return JudgedAnswer(
        task=item.task,
        answer=item.answer,
        scores={str(score): count for score, count in sorted(Counter(scores).items())},
        passes=sum(map(judge.passes, scores)),
        verdicts=len(scores),
        spread=(max(scores) - min(scores)) / scale if len(scores) > 1 else None,
        two_modes=judging.has_two_modes(scores, scale),
    )


def _rubric(
    judgements: Judgements, answers: list[JudgedAnswer], votes: list[Votes], split: Inconsistency | None
) -> RubricAudit:
    calls = [each for tries in judgements for each in tries]
    repeated = [each for each in votes if each.total > 1]
    spreads = [answer.spread for answer in answers if answer.spread is not None]

    def steadiness(answer: JudgedAnswer) -> tuple[bool, int, float]:
        return (
            not answer.two_modes,
            -Votes(answer.passes, answer.verdicts).against_majority,
            -(answer.spread or 0),
        )

    return RubricAudit(
        unusable_replies=_rate(judging.share(sum(bool(each.unusable) for each in calls), len(calls))),
        causes=Counter(cause for each in calls for cause in each.unusable),
        failures=_rate(judging.share(sum(each.score is None for each in calls), len(calls))),
        flips=_rate(judging.flip_rate(repeated)) if repeated else Rate(),
        median_spread=statistics.median(spreads) if spreads else None,
        worst_spread=max(spreads, default=None),
        inconsistency=split,
        cached=sum(each.cached for each in calls),
        answers=sorted(answers, key=steadiness),
    )


def _inconsistency(groups: Groups, verdicts: list[list[bool]], votes: list[Votes]) -> Inconsistency | None:
    if (parts := judging.inconsistency(groups, votes)) is None:
        return None
    judge, agent = parts
    judged = [[index for index in runs if verdicts[index]] for runs in groups]
    # Runs with one answer each take another of its verdicts, as they would in an eval.
    single = [{verdicts[i][n % len(verdicts[i])] for n, i in enumerate(runs)} for runs in judged]
    return Inconsistency(
        total=judge + agent,
        judge=judge,
        agent=agent,
        judge_share=judge / (judge + agent) if judge + agent else None,
        flaky_tasks=sum(len(found) > 1 for found in single),
        flaky_by_majority=sum(len({_usually_passes(votes[i]) for i in runs}) > 1 for runs in judged),
    )


def _comparison(first: list[Votes], second: list[Votes]) -> RubricComparison | None:
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if min(a.total, b.total) > 1]
    if not pairs:
        return None
    differences = np.array([b.disagreement - a.disagreement for a, b in pairs])
    low, high = map(float, paired_bounds(differences))
    same = sum(_usually_passes(a) == _usually_passes(b) for a, b in pairs)
    return RubricComparison(
        difference=differences.mean(), low=low, high=high, answers=len(pairs), same_verdict=same
    )


def _usually_passes(votes: Votes) -> bool:
    return 2 * votes.passes > votes.total


def _rate(figures: tuple[float, float, float]) -> Rate:
    return Rate(rate=figures[0], low=figures[1], high=figures[2])
