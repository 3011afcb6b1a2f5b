"""Sorting tasks by how their repeated runs went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal

Pile = Literal["always_pass", "flaky", "always_fail"]
Pattern = Literal["same", "two_readings", "scattered", "unknown"]


def pile(passes: int, runs: int) -> Pile | None:
    """None under two graded runs: one run says nothing of consistency."""
    if runs < 2:
        return None
    return "always_pass" if passes == runs else "flaky" if passes else "always_fail"


def pattern(endings: Sequence[Hashable | None]) -> Pattern:
    """How a task's runs ended. None stands for an ending that was not recorded."""
    counts = Counter(ending for ending in endings if ending is not None)
    if counts.total() < 2:
        return "unknown"
    if len(counts) == 1:
        return "same"
    recurring = [count for count in counts.values() if count > 1]
    # A stray ending among many does not undo two clear readings.
    return "two_readings" if len(recurring) == 2 and sum(recurring) >= 0.8 * counts.total() else "scattered"
