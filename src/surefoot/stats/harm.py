"""The effect of each of many guidelines, from the runs in both arms that it matched."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surefoot.stats.intervals import ALPHA
from surefoot.stats.sequences import randomised_scores, sequence_bounds

# Two guidelines that share this much of their runs cannot be told apart.
_TOGETHER = 0.95
# With no effect in sight, plan for one of this size.
_SMALLEST_EFFECT = 0.1


class Observation(NamedTuple):
    run: str
    guided: bool
    passed: bool
    chance: float  # that this run would be guided


@dataclass(frozen=True, slots=True)
class Effect:
    """Guided less control success. The interval holds at every look, and for all the guidelines at once."""

    control_runs: int
    control_passed: int
    guided_runs: int
    guided_passed: int
    difference: float | None = None
    low: float = -1.0
    high: float = 1.0
    more_runs: int | None = None  # about how many a verdict still needs
    together_with: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        return "harms" if self.high < 0 else "helps" if self.low > 0 else "unclear"


def effects(
    matched: Mapping[str, Sequence[Observation]], known_harmful: Iterable[str] = ()
) -> dict[str, Effect]:
    """Each guideline's runs are given in the order they began.

    A harmful guideline drags down whatever it appears with. So the worst is settled first, and the
    others are then judged on the runs that it had no part in.
    """
    alpha = ALPHA / max(len(matched), 1)
    together = _co_occurring(matched)
    found = {name: _effect(runs, alpha, together[name]) for name, runs in matched.items()}
    waiting, left_out = dict(matched), set[str]()
    settled = [name for name in known_harmful if name in waiting]
    while settled := settled or _worst(found, waiting):
        for name in settled:
            left_out.update(each.run for each in waiting.pop(name))
        for name, runs in waiting.items():
            rest = [each for each in runs if each.run not in left_out]
            found[name] = _effect(rest, alpha, together[name])
        settled = []
    return found


def _worst(found: Mapping[str, Effect], among: Collection[str]) -> list[str]:
    """The most harmful guideline, with any that cannot be told apart from it."""
    harmful = [name for name in among if found[name].verdict == "harms"]
    if not harmful:
        return []
    worst = min(harmful, key=lambda name: found[name].difference or 0)
    return [worst, *(name for name in found[worst].together_with if name in among)]


def _effect(runs: Sequence[Observation], alpha: float, together_with: tuple[str, ...]) -> Effect:
    guided = np.array([each.guided for each in runs], dtype=bool)
    passed = np.array([each.passed for each in runs], dtype=float)
    counts = [int(count) for arm in (~guided, guided) for count in (arm.sum(), passed[arm].sum())]
    effect = Effect(counts[0], counts[1], counts[2], counts[3], together_with=together_with)
    if not effect.control_runs or not effect.guided_runs:
        return effect
    scores, limits = randomised_scores(guided, passed, np.array([each.chance for each in runs]))
    low, high = sequence_bounds(scores, limits, alpha)
    difference = float(passed[guided].mean() - passed[~guided].mean())
    effect = replace(effect, difference=difference, low=low, high=high)
    if effect.verdict != "unclear":
        return effect
    # The interval narrows with the root of the runs, and has to fit inside the effect.
    needed = len(runs) * ((high - low) / 2 / max(abs(difference), _SMALLEST_EFFECT)) ** 2
    more = max(needed - len(runs), len(runs) / 5, 10)
    return replace(effect, more_runs=int(round(more, 1 - int(math.log10(more)))))


def _co_occurring(matched: Mapping[str, Sequence[Observation]]) -> dict[str, tuple[str, ...]]:
    by_run = defaultdict(list)
    for name, runs in matched.items():
        for each in runs:
            by_run[each.run].append(name)
    found = {}
    for name, runs in matched.items():
        shared = Counter(other for each in runs for other in by_run[each.run] if other != name)
        found[name] = tuple(
            other
            for other, count in shared.items()
            if count >= _TOGETHER * max(len(runs), len(matched[other]))
        )
    return found
