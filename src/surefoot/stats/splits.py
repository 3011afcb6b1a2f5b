"""How well a split of one task's runs tells passes from failures, and how often luck would do as well."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from math import comb

from surefoot.stats.exact import chance_of_such_a_rise


@functools.lru_cache(maxsize=4096)
def split_chance(passes: int, size: int, all_passes: int, runs: int) -> float:
    """Fisher's test for `size` of the runs holding `passes` passes, one-sided in the direction seen."""
    rest = all_passes - passes, runs - size
    return min(chance_of_such_a_rise(*rest, passes, size), chance_of_such_a_rise(passes, size, *rest))


def chance_among(best: float, sizes: Iterable[int], all_passes: int, runs: int) -> float:
    """An upper bound on the chance that any of the splits tried would reach `best`, were outcomes dealt
    to the runs at random. It sums each split's exact chance of doing so, in either direction."""
    ways = sum(
        comb(size, passes) * comb(runs - size, all_passes - passes)
        for size in sizes
        for passes in range(max(0, all_passes - runs + size), min(size, all_passes) + 1)
        if split_chance(passes, size, all_passes, runs) <= best * (1 + 1e-9)
    )
    return min(1.0, ways / comb(runs, all_passes))
