"""Where a task's passing and failing runs part. Calls no model and loads no embedder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from surefoot.divergence.actions import Course, course_of
from surefoot.divergence.features import Trait, traits_of
from surefoot.divergence.groups import Kind, Side, sides_of
from surefoot.records import Trajectory
from surefoot.stats.splits import chance_among, split_chance

MAX_RUNS = 30
# A split that luck gives at most this often counts as strong evidence.
STRONG = 0.05
# On weak evidence, how many times less likely by luck a split must be to be chosen over a change of
# state or an answer: where it is a look-up or an order, and where no two runs agree on the value.
_INCIDENTAL_HANDICAP = 4
_SCATTER_HANDICAP = 1.5


@dataclass(frozen=True, slots=True)
class Divergence:
    kind: Kind
    tool: str | None  # the one at issue; None for answers
    arguments: tuple[str, ...]  # those that differ
    ahead_of: str | None  # where only the order differs, the tool that `tool` came before
    helps: bool  # whether it is the passing runs that call `tool`, or call it so
    incidental: bool  # only a look-up, going by the name of the tool, or only an order
    sides: list[Side]  # those that fail most come first
    separates: bool  # no side has both passing and failing runs
    weight: float  # Fisher's test for this split alone, by which to rank
    chance: float  # at most how often luck would give some split as good, among all that were tried


class _Attempt(Protocol):
    @property
    def passed(self) -> bool | None: ...
    @property
    def error(self) -> str | None: ...
    @property
    def ambiguous(self) -> bool: ...


Attempt = TypeVar("Attempt", bound=_Attempt)


def comparable(runs: Sequence[Attempt]) -> list[Attempt]:
    """Of one task's runs, oldest first, those to compare: the latest, as even in outcome as they come.

    A crash is no decision, and an ambiguous run may hold another's steps. Empty without both outcomes.
    """
    usable = [
        (place, run)
        for place, run in enumerate(runs)
        if run.passed is not None and run.error is None and not run.ambiguous
    ]
    few, many = sorted(
        ([each for each in usable if each[1].passed == side] for side in (True, False)), key=len
    )
    few = few[-MAX_RUNS // 2 :]
    return [runs[place] for place in sorted(dict(few + many[len(few) - MAX_RUNS :]))] if few else []


def find_divergence(trajectories: Iterable[Trajectory], *, ignore: Sequence[str] = ()) -> Divergence | None:
    """The first decision that tells a task's passing runs from its failing ones, or None if none does.

    The runs must be of one agent, task and arm. `ignore` names arguments as `compare.ignore` does.
    """
    given = {each.run.id: each for each in trajectories}
    runs = [each.run for each in given.values()]
    if len({(run.agent, run.task, run.arm) for run in runs}) > 1:
        raise ValueError("Runs of different agents, tasks or arms differ for other reasons than flakiness.")
    # A run of which nothing was recorded did not choose to do nothing.
    recorded = [run for run in runs if given[run.id].steps or run.answer is not None]
    return divergence_of([course_of(given[run.id], ignore) for run in comparable(recorded)])


def divergence_of(courses: Sequence[Course]) -> Divergence | None:
    """As `find_divergence`, for runs that are `comparable` and already read."""
    passes = sum(bool(course.run.passed) for course in courses)
    if not 0 < passes < len(courses):
        return None
    traits = traits_of(courses)
    ranked = [(rank, place) for place, trait in enumerate(traits) if (rank := _rank(trait, courses, passes))]
    if not ranked:
        return None
    trait = traits[min(ranked)[1]]
    own = _passes(trait, courses)
    weight = split_chance(own, len(trait.shown), passes, len(courses))
    everyone = frozenset(range(len(courses)))
    splits = {
        frozenset(each.shown) if 0 in each.shown else everyone.difference(each.shown) for each in traits
    }
    kind, arguments, sides = sides_of(trait, courses)
    move = next(courses[number].moves[place] for number, place in trait.shown.items())
    return Divergence(
        kind=kind,
        tool=trait.tool or None,
        arguments=arguments,
        ahead_of=str(trait.detail) if trait.form == "order" else None,
        helps=own * len(courses) > passes * len(trait.shown),
        incidental=move.role == "look_up" or trait.form == "order",
        sides=sides,
        separates=all(side.passed in (0, len(side.places)) for side in sides),
        weight=weight,
        chance=chance_among(weight, map(len, splits), passes, len(courses)),
    )


def _passes(trait: Trait, courses: Sequence[Course]) -> int:
    return sum(bool(courses[number].run.passed) for number in trait.shown)


def _rank(trait: Trait, courses: Sequence[Course], passes: int) -> tuple[float, ...] | None:
    """Lower is better: the least likely by luck, then the earliest. None if it says too little."""
    size, own = len(trait.shown), _passes(trait, courses)
    chance = split_chance(own, size, passes, len(courses))
    gap = abs(own / passes - (size - own) / (len(courses) - passes))
    moves = [(courses[number], place) for number, place in trait.shown.items()]
    course, place = moves[0]
    look_up = course.moves[place].role == "look_up"
    if chance > STRONG:
        incidental = look_up or trait.form == "order"
        if gap < (1 if incidental else 0.5):
            return None
        chance *= (
            _INCIDENTAL_HANDICAP if incidental else _SCATTER_HANDICAP if _scattered(trait, courses) else 1
        )
    # Look-ups come in any number, so the time of a move is told by the changes before it.
    changes = min(sum(move.role != "look_up" for move in course.moves[:place]) for course, place in moves)
    calls = min(len({move.tool for move in course.moves[:place]}) for course, place in moves)
    # Of two sides that split the runs alike, the failing one names the contrast, in every task.
    form = ("tool", "order", "value", "whole", "change").index(trait.form)
    return round(chance, 12), trait.form == "change", changes, calls, look_up, form, own > 0, -size


def _scattered(trait: Trait, courses: Sequence[Course]) -> bool:
    """Whether this may be a value that is new in every run, as a timestamp or a wording is."""
    if trait.form not in ("value", "whole") or len(trait.shown) > 1:
        return False
    name = trait.detail[0] if trait.form == "value" and isinstance(trait.detail, tuple) else None
    used = [
        {
            move.key if name is None else move.values.get(name)
            for move in course.moves
            if move.tool == trait.tool
        }
        for course in courses
    ]
    return len(set().union(*used)) == sum(map(len, used)) > 1
