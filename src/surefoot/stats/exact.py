"""Exact tests for small counts."""

from math import comb


def chance_of_such_a_rise(hits_before: int, tries_before: int, hits_after: int, tries_after: int) -> float:
    """Fisher's one-sided test: the chance of at least `hits_after`, were both rates the same."""
    hits = hits_before + hits_after
    ways = sum(
        comb(tries_after, after) * comb(tries_before, hits - after)
        for after in range(hits_after, min(hits, tries_after) + 1)
    )
    return ways / comb(tries_before + tries_after, hits)
