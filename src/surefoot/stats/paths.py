"""The chance that reruns take a recorded run's path, from fresh samples of each of its steps."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefoot.stats.estimators import Floats
from surefoot.stats.intervals import rate_bounds


class Path(NamedTuple):
    chance: float
    whole: bool  # if not, some step is unknown, and the chance is anywhere from 0 to this


def same_path(steps: Iterable[tuple[int | None, int]], k: int) -> Path:
    """That k − 1 reruns decide as the run did, where at each step c of n samples did. Unbiased."""
    chance, whole = 1.0, True
    for c, n in steps:
        if c is None or n < k - 1:
            whole = False
        else:
            chance *= math.comb(c, k - 1) / math.comb(n, k - 1)
    return Path(chance, whole)


def mean_over_tasks(paths: Sequence[Path], tasks: NDArray[np.intp]) -> tuple[float, float, float]:
    """The mean of the whole paths, and its 95% interval. `tasks` numbers each path's task.

    Long runs are the likeliest both to be left unfinished and to differ, so the interval allows for the
    unfinished ones being anything that they could be.
    """
    chance, whole = np.array(paths, dtype=float).T
    mean = float(_by_task(chance[whole > 0], tasks[whole > 0]).mean())
    low = float(rate_bounds(_by_task(chance * whole, tasks)).low)
    high = float(rate_bounds(_by_task(chance, tasks)).high)
    return mean, min(low, mean), max(high, mean)


def _by_task(values: Floats, tasks: NDArray[np.intp]) -> Floats:
    runs = np.bincount(tasks)
    return np.asarray(np.bincount(tasks, values)[runs > 0] / runs[runs > 0])
