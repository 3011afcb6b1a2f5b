"""Learns a guideline's reach from the steps around its source, by replaying the nearest of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from surefoot.learning.neighbours import Neighbour, Neighbours
from surefoot.records import PRUNED, Guideline, Json

MAX_EXAMPLES = 8
MAX_COUNTER_EXAMPLES = 32
# Replayed on each side: steps that went well with its decision, and with another.
REPLAYED = 2
# Kept clear of the counter-examples by a guideline that changes what it should not reach.
MARGIN = 0.02
# With no counter-example to say where it ends, it reaches only what is plainly alike.
UNBOUNDED_FLOOR = 0.5


@dataclass(frozen=True, slots=True)
class Bounds:
    """`agrees` says whether a reply to another request decides as the guideline would have it."""

    neighbours: Neighbours
    agrees: Callable[[Json], bool]
    floor: float

    def draw(self, guideline: Guideline, disturbs: Callable[[Neighbour], bool | None]) -> bool:
        """Set a new guideline's reach. False if it spoils most of the steps that it is meant for.

        `disturbs` replays a neighbour with the guideline, and gives None where it cannot.
        """
        alike, unlike = list[Neighbour](), list[Neighbour]()
        for nearness, near in self.neighbours.nearest(guideline.cue, guideline.situations):
            if nearness < self.floor or (len(alike) >= MAX_EXAMPLES and len(unlike) >= REPLAYED):
                break
            (alike if self._agrees(near) else unlike).append(near)
        verdicts = [(near, disturbs(near)) for near in alike[:REPLAYED]]
        spoilt = [near for near, verdict in verdicts if verdict]
        unharmed = [near for near, verdict in verdicts if verdict is False]
        if len(spoilt) >= REPLAYED:
            return False
        # Those that were not replayed are trusted only if all that were came through.
        examples = alike[:MAX_EXAMPLES] if len(unharmed) == len(verdicts) else unharmed
        guideline.situations += [near.as_situation(applies=True) for near in examples]
        guideline.situations += [near.as_situation(applies=False) for near in spoilt]
        forceful = any(disturbs(near) is not False for near in unlike[:REPLAYED])
        guideline.margin = MARGIN if forceful or not unlike else 0.0
        self.narrow(guideline)
        return True

    def narrow(self, guideline: Guideline) -> None:
        """Stop its reach short of the nearest steps that went well with another decision. Calls no model."""
        nearest = self.neighbours.nearest(guideline.cue, guideline.situations)
        differing = islice((near for _, near in nearest if not self._agrees(near)), MAX_COUNTER_EXAMPLES)
        limits = [near.as_situation(applies=False) for near in differing]
        # A pruned step can no longer be found, but it still says where the guideline ends.
        limits += [each for each in guideline.situations if not each.applies and each.text == PRUNED]
        guideline.situations = [each for each in guideline.situations if each.applies] + limits
        guideline.floor = None if limits else max(UNBOUNDED_FLOOR, self.floor)

    def _agrees(self, near: Neighbour) -> bool:
        return bool(near.replies) and all(map(self.agrees, near.replies))
