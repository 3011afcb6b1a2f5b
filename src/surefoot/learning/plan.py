"""Which steps to probe first, since a budget seldom covers them all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from surefoot.divergence.points import WRITE_WEIGHT, Spot, Visit

# For each action at each place. A flip that a quarter of its steps have is then found 97 times in 100.
_ENOUGH = 12


class Plan(NamedTuple):
    graded: list[str]
    needed: list[str]  # some for each action at each place
    rest: list[str]


def plan(seen: Sequence[Visit], waiting: Sequence[str]) -> Plan:
    """Order the `waiting` steps. A place comes early if actions compete there, and earlier if one writes."""
    by_place: dict[tuple[str, str], list[Visit]] = defaultdict(list)
    for visit in seen:
        by_place[visit.spot[:2]].append(visit)
    weights = {place: _weight(steps) for place, steps in by_place.items()}
    probed: Counter[Spot] = Counter(visit.spot for visit in seen if visit.probed)
    unprobed, ordered, ranked = set(waiting), Plan([], [], []), []
    for visit in sorted(seen, key=lambda each: (each.passed is None, _shuffled(each))):
        if visit.step in unprobed:
            probed[visit.spot] += 1
            ranked.append((probed[visit.spot], visit))
    for nth, visit in sorted(ranked, key=lambda each: each[0] / weights[each[1].spot[:2]]):
        ungraded = ordered.needed if nth <= _ENOUGH else ordered.rest
        (ungraded if visit.passed is None else ordered.graded).append(visit.step)
    older = unprobed - {visit.step for visit in seen}
    ordered.rest.extend(step for step in waiting if step in older)
    return ordered


def _shuffled(visit: Visit) -> bytes:
    return sha256(visit.run.encode(errors="replace")).digest()


def _weight(steps: list[Visit]) -> int:
    competing = any(visit.contest or visit.spot != steps[0].spot for visit in steps)
    write = any(visit.write or (visit.contest and visit.contest.write) for visit in steps)
    return (1 + competing) * (WRITE_WEIGHT if write else 1)
