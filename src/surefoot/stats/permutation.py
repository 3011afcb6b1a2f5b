"""An exact test of whether the same tasks pass less often than before."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surefoot.stats.estimators import pass_hat

# Each task's change is rounded to this many steps, so that sums can be convolved. Any rounding keeps the
# test exact, since the observed sum is rounded alike.
_STEPS = 120
# By Hoeffding's inequality, a sum of T changes lies beyond this many times √T with a chance under 1e-13.
_REACH = 8


class Pair(NamedTuple):
    """One task's passes and runs, before and after."""

    passed_before: int
    runs_before: int
    passed_after: int
    runs_after: int


def chance_of_such_a_fall(pairs: Sequence[Pair], k: int) -> float:
    """The chance that Pass^k falls at least this far, were each task's outcomes dealt to its runs at random.

    A one-sided permutation test, stratified by task. For one task it is Fisher's test. Each task needs k
    runs or more on both sides.
    """
    reach = math.ceil(_STEPS * min(len(pairs), _REACH * math.sqrt(len(pairs)))) + len(pairs)
    size = 1 << (2 * reach).bit_length()
    spectrum, observed = np.ones(size // 2 + 1, complex), 0
    for (passed_before, before, passed_after, after), tasks in Counter(pairs).items():
        passes = passed_before + passed_after
        dealt = np.arange(max(0, passes - before), min(after, passes) + 1)
        exact = pass_hat(dealt, after, k) - pass_hat(passes - dealt, before, k)
        changes = np.rint(_STEPS * exact).astype(int)
        observed += tasks * int(changes[passed_after - dealt[0]])
        # Hypergeometric, each from the one before, which spares CI the import of scipy.stats.
        rises = (after - dealt) * (passes - dealt) / ((dealt + 1) * (before - passes + dealt + 1))
        logs = np.concatenate([[0], np.log(rises[:-1]).cumsum()])
        ways = np.exp(logs - logs.max())
        spectrum *= np.fft.rfft(np.bincount(changes % size, ways / ways.sum(), size)) ** tasks
    chances = np.roll(np.fft.irfft(spectrum, size), reach)
    return float(np.clip(chances[: max(observed + reach + 1, 0)].sum(), 0, 1).round(12))


def least_chance(pairs: Sequence[Pair]) -> float:
    """What the test would give had every run passed before and failed after."""
    sizes = ((each.runs_before, each.runs_after) for each in pairs)
    logs = (math.lgamma(old + 1) + math.lgamma(new + 1) - math.lgamma(old + new + 1) for old, new in sizes)
    return round(math.exp(sum(logs)), 12)


def detectable_fall(pairs: Sequence[Pair]) -> float:
    """About the least fall in the mean pass rate that a test at 2.5% finds four times in five.

    By the normal approximation, where it is hardest: with every task a coin toss.
    """
    variance = sum(1 / each.runs_before + 1 / each.runs_after for each in pairs) / 4
    return min((1.96 + 0.84) * math.sqrt(variance) / len(pairs), 1.0)
