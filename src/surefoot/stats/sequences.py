"""A confidence sequence: an interval that holds at every look, however often one looks.

Against each possible mean, a gambler bets a fixed part of their wealth that the next score will be higher.
At the true mean the game is fair, so by Ville's inequality their wealth ever rises to 1/a with chance at
most a (Waudby-Smith and Ramdas, arXiv:2010.09686). A score must not change once it has been counted.
"""

import numpy as np
from numpy.typing import NDArray

from surefoot.stats.estimators import Floats

# Large stakes find large effects soon, and small ones find small effects at all. More of the wealth starts
# on the large ones, since a head start matters most when tasks are few.
STAKES = np.array([0.9, 0.6, 0.4, 0.25, 0.15, 0.08, 0.04, 0.02, 0.01, 0.004])
_WEIGHTS = 1 / np.arange(1, len(STAKES) + 1)
LOG_WEALTH = np.log(_WEIGHTS / _WEIGHTS.sum())
_HALVINGS = 20


def sequence_bounds(scores: Floats, limit: Floats | float, alpha: float) -> tuple[float, float]:
    """For a mean between -1 and 1, from scores that each lie within `limit` (1 or more) of zero."""
    # Scores repeat, so work on the distinct ones. Complex numbers sort far faster than rows.
    distinct, counts = np.unique(scores + 1j * np.asarray(limit), return_counts=True)
    values, limits = distinct.real, distinct.imag
    return _lower(values, limits, counts, alpha / 2), -_lower(-values, limits, counts, alpha / 2)


def log_gains(scores: Floats, limit: Floats | float, mean: float) -> Floats:
    """What each score does to the log of the wealth bet against `mean`. Stakes lie along a new last axis."""
    returns = (scores - mean) / (limit + mean)
    return np.asarray(np.log1p(returns[..., None] * STAKES))


def _lower(scores: Floats, limit: Floats, counts: NDArray[np.intp], tail: float) -> float:
    needed = -np.log(tail)
    refuted, possible = -1.0, 1.0
    for _ in range(_HALVINGS):
        mean = (refuted + possible) / 2
        if np.logaddexp.reduce(LOG_WEALTH + counts @ log_gains(scores, limit, mean)) >= needed:
            refuted = mean
        else:
            possible = mean
    return refuted


def randomised_scores(candidate: NDArray[np.bool_], passed: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """A score for each run, with the most it could be, whose mean is the difference in success rate.

    `chance` is that of drawing the candidate. Weighting by it keeps a share that changes over time from
    passing for an effect. Subtracting the success rate of the earlier runs only lowers the variance.
    """
    earlier = np.cumsum(passed, axis=-1) - passed
    expected = ((earlier + 1) / (np.arange(passed.shape[-1]) + 2)).round(2)
    scores = (passed - expected) * np.where(candidate, 1 / chance, -1 / (1 - chance))
    return scores, np.maximum(expected, 1 - expected) / np.minimum(chance, 1 - chance)
