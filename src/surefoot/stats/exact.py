"""Exact tests for small counts."""

import functools
from collections.abc import Iterable
from math import comb


def chance_of_such_a_rise(hits_before: int, tries_before: int, hits_after: int, tries_after: int) -> float:
    """Fisher's one-sided test: the chance of at least `hits_after`, were both rates the same."""
    # scipy.stats.hypergeom.sf takes 74 µs a call against 1 here, and for 0/3 against 3/3 gives
    # 0.05000000000000001, which would miss a threshold of 0.05.
    hits = hits_before + hits_after
    ways = sum(
        comb(tries_after, after) * comb(tries_before, hits - after)
        for after in range(hits_after, min(hits, tries_after) + 1)
    )
    return ways / comb(tries_before + tries_after, hits)


@functools.lru_cache(maxsize=4096)
def split_chance(passes: int, size: int, all_passes: int, runs: int) -> float:
    """Fisher's test for `size` of the runs holding `passes` passes, one-sided in the direction seen."""
    rest = all_passes - passes, runs - size
    return min(chance_of_such_a_rise(*rest, passes, size), chance_of_such_a_rise(passes, size, *rest))


def chance_among(best: float, sizes: Iterable[int], all_passes: int, runs: int) -> float:
    """An upper bound on the chance that any of the splits tried would be as good as `best`, were outcomes
    dealt to the runs at random. It sums each split's exact chance of that, in either direction."""
    ways = sum(
        comb(size, passes) * comb(runs - size, all_passes - passes)
        for size in sizes
        for passes in range(max(0, all_passes - runs + size), min(size, all_passes) + 1)
        if split_chance(passes, size, all_passes, runs) <= best * (1 + 1e-9)
    )
    return min(1.0, ways / comb(runs, all_passes))
