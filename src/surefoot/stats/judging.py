"""How a judge's repeated verdicts and scores on the same answers vary."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from surefoot.stats.intervals import ALPHA, rate_bounds


class Votes(NamedTuple):
    """One answer's usable verdicts."""

    passes: int
    total: int

    @property
    def against_majority(self) -> int:
        return min(self.passes, self.total - self.passes)

    @property
    def disagreement(self) -> float:
        """An unbiased estimate of the chance that two of its verdicts differ. Needs two."""
        return 2 * self.passes * (self.total - self.passes) / (self.total * (self.total - 1))


def share(count: int, total: int, alpha: float = ALPHA) -> tuple[float, float, float]:
    """Of independent calls, with Clopper and Pearson's 95% interval."""
    low, high = rate_bounds((np.arange(total) < count).astype(float), alpha)
    return count / total, float(low), float(high)


def flip_rate(answers: Sequence[Votes]) -> tuple[float, float, float]:
    """The chance that a verdict goes against the one that its answer usually gets, with a 95% interval.

    A sample's own majority hides flips where an answer is near even. So the upper bound counts every
    verdict that a majority of the answer's other verdicts does not share. Those come in clumps and vary
    more than independent calls do, so that bound takes a tenth of the tail.
    """
    total, seen = sum(votes.total for votes in answers), sum(votes.against_majority for votes in answers)
    unbacked = sum(
        votes.total if votes.total - 2 * votes.against_majority <= 1 else votes.against_majority
        for votes in answers
    )
    rate, low, _ = share(seen, total)
    return rate, low, min(share(unbacked, total, ALPHA / 10)[2], 0.5)


def has_two_modes(scores: Sequence[int], scale: int) -> bool:
    """Whether scores fall in two camps, not in one cloud. `scale` is the highest score less the lowest.

    A gap that skips a score, and is wider than either camp, must part a quarter or more from the rest.
    On a pass-or-fail scale there is no score to skip, and it takes a third.
    """
    ordered = sorted(scores)
    least = max(len(ordered) / (3 if scale == 1 else 4), 2)
    for size, (below, above) in enumerate(pairwise(ordered), 1):
        widest = max(below - ordered[0], ordered[-1] - above)
        apart = above - below >= max(min(2, scale), scale / 4) and above - below > widest
        if apart and min(size, len(ordered) - size) >= least:
            return True
    return False


def inconsistency(tasks: Sequence[Sequence[int]], answers: Sequence[Votes]) -> tuple[float, float] | None:
    """The chance that two runs of a task get different verdicts, as the judge's part and the agent's.

    Each task lists its runs' answers, as indexes. For answers that pass with chances p and q, that chance
    is p(1-p) + q(1-q), which is the judge's, plus (p-q)², which is the agent's and is 0 for one answer twice.
    """
    judge, agent = [], []
    for runs in tasks:
        usable = [index for index in runs if answers[index].total >= 2]
        if len(usable) >= 2:
            judge.append(fmean(answers[index].disagreement for index in usable))
            pairs = combinations(usable, 2)
            agent.append(fmean(0 if a == b else _squared_gap(answers[a], answers[b]) for a, b in pairs))
    return (fmean(judge), max(fmean(agent), 0.0)) if judge else None


def _squared_gap(a: Votes, b: Votes) -> float:
    """Less what sampling alone adds to it."""
    noise = a.disagreement / (2 * a.total) + b.disagreement / (2 * b.total)
    return (a.passes / a.total - b.passes / b.total) ** 2 - noise
