"""The difference in success between two arms: which method fits the runs, and what it finds.

Every choice of method looks at how many runs each task has, never at how they ended.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefoot.stats.estimators import Floats, pass_hat
from surefoot.stats.intervals import ALPHA, padded_variance, paired_bounds, unpaired_bounds
from surefoot.stats.sequences import randomised_scores, sequence_bounds

Metric = Literal["pass_hat", "mean"]
Finding = Literal["better", "worse", "mixed", "unclear"]

MIN_TASKS = 5
# Under about this many, a live interval holds zero even if every task flips.
MIN_LIVE_TASKS = 12
# Mean@k is a second chance to say "worse", so it has to clear a higher bar.
_SECOND_ALPHA = 0.01
# A live experiment moves from method to method as tasks repeat, so they share one error rate: this part
# for the unpaired one, as much for all the paired depths together, and the rest for the second chance.
LIVE_PART = 0.45


class Outcomes(NamedTuple):
    """Graded runs of both arms, in the order they began."""

    task: NDArray[np.intp]  # numbered from 0
    candidate: NDArray[np.bool_]
    passed: Floats
    chance: Floats | None = None  # of drawing the candidate, in a live experiment


@dataclass(frozen=True, slots=True)
class Effect:
    baseline: float
    candidate: float
    low: float
    high: float
    tasks: int
    variance: float  # that one task adds, for planning

    @property
    def difference(self) -> float:
        return self.candidate - self.baseline


@dataclass(frozen=True, slots=True)
class Contrast:
    paired: bool
    live: bool
    tasks: int
    shared: int  # tasks with runs in both arms
    metric: Metric
    mean: Effect
    pass_hat: Effect | None = None
    depth: int | None = None  # live and paired: how many of each task's runs the interval rests on
    mean_fell: bool = False  # by the higher bar
    separate_tasks: bool = False  # tasks repeat, yet never across arms

    @property
    def deciding(self) -> Effect:
        return self.pass_hat if self.metric == "pass_hat" and self.pass_hat else self.mean

    @property
    def min_tasks(self) -> int:
        return MIN_LIVE_TASKS if self.live else MIN_TASKS

    @property
    def finding(self) -> Finding:
        main = self.deciding
        effects = [effect for effect in (self.mean, self.pass_hat) if effect]
        if main.tasks < self.min_tasks:
            return "unclear"
        if any(effect.low > 0 for effect in effects) and any(effect.high < 0 for effect in effects):
            return "mixed"
        if main.high < 0 or self.mean_fell:
            return "worse"
        return "better" if main.low > 0 else "unclear"

    @property
    def decided_by(self) -> Metric:
        return "mean" if self.finding == "worse" and self.deciding.high >= 0 else self.metric

    def more_tasks(self) -> tuple[int, float]:
        """About how many more tasks would show an effect four times in five, and the effect assumed."""
        main = self.deciding
        # A small observed difference is mostly noise, so plan for one that the interval leaves room for.
        effect = max(abs(main.difference), min(0.1, (main.high - main.low) / 4))
        critical = 3.7 if self.live else 1.96  # standard errors; the live one is about so wide
        needed = (critical + 0.84) ** 2 * main.variance / effect**2
        if self.live:  # however steady the tasks, each can only add so much evidence
            needed = max(needed, MIN_LIVE_TASKS * math.log(2) / math.log1p(effect))
        more = max(needed - main.tasks, main.tasks / 5, self.min_tasks - main.tasks, 1)
        step = 10 ** max(int(math.log10(more)) - 1, 0)
        return int(math.ceil(more / step) * step), effect


def contrast(outcomes: Outcomes, k: int) -> Contrast | None:
    """None unless both arms have a graded run."""
    runs, passes = tally(outcomes)
    present = runs > 0
    if not present.any(axis=0).all():
        return None
    tasks, shared = int(present.any(axis=1).sum()), int(present.all(axis=1).sum())
    if outcomes.chance is not None:
        if 2 * shared >= tasks:
            return _live_paired(outcomes, runs, passes, tasks, k)
        return Contrast(
            False, True, tasks, shared, "mean", _live_unpaired(outcomes, outcomes.chance, runs, passes)
        )
    repeating = bool(2 * (runs.sum(axis=1) > 1).sum() >= tasks)
    if shared and (repeating or 2 * shared >= present.sum(axis=0).min()):
        return _fixed_paired(runs, passes, tasks, k)
    rates = _rates_by_arm(runs, passes)
    low, high = unpaired_bounds(*rates)
    mean = _unpaired_effect(rates, float(low), float(high), tasks)
    return Contrast(False, False, tasks, shared, "mean", mean, separate_tasks=repeating)


def depths(k: int) -> list[int]:
    """The numbers of runs, in each arm, at which a task enters a live paired comparison."""
    return [2**power for power in range((k - 1).bit_length())] + [k, 2 * k, 4 * k, 8 * k]


def tally(outcomes: Outcomes, counted: NDArray[np.bool_] | None = None) -> tuple[Floats, Floats]:
    """Runs, and their passes or other values summed: a row for each task, with the baseline's first."""
    cell = 2 * outcomes.task + outcomes.candidate
    cells = 2 * int(outcomes.task.max(initial=0) + 1)
    weight = np.ones(len(cell)) if counted is None else counted.astype(float)
    runs, passes = (
        np.bincount(cell, each, cells).astype(float) for each in (weight, weight * outcomes.passed)
    )
    return runs.reshape(-1, 2), passes.reshape(-1, 2)


def _pairs(runs: Floats, passes: Floats, k: int, at_least: int) -> Floats:
    """Pass^k in both arms, for tasks with enough runs in each."""
    enough = runs.min(axis=1) >= at_least
    return pass_hat(passes[enough], runs[enough], k)


def _paired_effect(pairs: Floats, low: float, high: float, counted: Floats) -> Effect:
    before, after = map(float, pairs.mean(axis=0))
    low, high = min(low, after - before), max(high, after - before)
    return Effect(before, after, low, high, len(counted), float(padded_variance(counted)))


def _fixed_paired(runs: Floats, passes: Floats, tasks: int, k: int) -> Contrast:
    def effect(power: int, alpha: float = ALPHA) -> Effect:
        pairs = _pairs(runs, passes, power, power)
        differences = pairs[:, 1] - pairs[:, 0]
        low, high = paired_bounds(differences, alpha)
        return _paired_effect(pairs, float(low), float(high), differences)

    mean = effect(1)
    at_k = effect(k) if runs.min(axis=1).max() >= k else None
    if at_k is None or 2 * at_k.tasks < mean.tasks:
        return Contrast(True, False, tasks, mean.tasks, "mean", mean, at_k)
    return Contrast(
        True, False, tasks, mean.tasks, "pass_hat", mean, at_k, mean_fell=effect(1, _SECOND_ALPHA).high < 0
    )


def _live_paired(outcomes: Outcomes, runs: Floats, passes: Floats, tasks: int, k: int) -> Contrast:
    """A task's estimate moves as its runs come in, so the interval uses a fixed number of its first runs."""
    fewest = runs.min(axis=1)
    shared, levels = int((fewest > 0).sum()), depths(k)
    depth = max(depth for depth in levels if 3 * (fewest >= depth).sum() >= 2 * shared)
    ordinal = _ordinals(2 * outcomes.task + outcomes.candidate)

    def effect(power: int, first: int, alpha: float = ALPHA) -> Effect:
        frozen = _pairs(*tally(outcomes, ordinal < first), power, first)
        differences = frozen[:, 1] - frozen[:, 0]
        low, high = sequence_bounds(differences, 1.0, alpha * LIVE_PART / len(levels))
        return _paired_effect(_pairs(runs, passes, power, power), low, high, differences)

    mean = effect(1, depth)
    at_k = effect(k, max(depth, k)) if fewest.max() >= k else None
    if depth < k:
        return Contrast(True, True, tasks, shared, "mean", mean, at_k, depth)
    fell = mean.high < 0 and effect(1, depth, _SECOND_ALPHA).high < 0
    return Contrast(True, True, tasks, shared, "pass_hat", mean, at_k, depth, fell)


def _live_unpaired(outcomes: Outcomes, chance: Floats, runs: Floats, passes: Floats) -> Effect:
    """Runs of one task are not independent, so the interval uses each task's first run alone."""
    first = _ordinals(outcomes.task) == 0
    scores, limits = randomised_scores(outcomes.candidate[first], outcomes.passed[first], chance[first])
    low, high = sequence_bounds(scores, limits, ALPHA * LIVE_PART)
    return _unpaired_effect(_rates_by_arm(runs, passes), low, high, len(scores))


def _rates_by_arm(runs: Floats, passes: Floats) -> tuple[Floats, Floats]:
    before, after = (passes[runs[:, arm] > 0, arm] / runs[runs[:, arm] > 0, arm] for arm in (0, 1))
    return before, after


def _unpaired_effect(rates: tuple[Floats, Floats], low: float, high: float, tasks: int) -> Effect:
    before, after = (float(each.mean()) for each in rates)
    variance = tasks * sum(float(np.append(each, (0, 1)).var()) / len(each) for each in rates)
    return Effect(before, after, min(low, after - before), max(high, after - before), tasks, variance)


def _ordinals(groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each item, how many of its group came before it."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    ordinals = np.empty_like(order)
    ordinals[order] = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups[order]]
    return ordinals
