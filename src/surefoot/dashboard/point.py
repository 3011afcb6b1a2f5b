"""A decision point's competing actions, and the facts and runs that go with each."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from surefoot.config import SteadySettings
from surefoot.dashboard.diffs import ShownDecision, diffed
from surefoot.decisions.decision import read_decision
from surefoot.decisions.masking import Masker
from surefoot.divergence.points import DecisionPoint, Visit
from surefoot.guidelines.conditions import hold, in_words, leading_to
from surefoot.guidelines.facts import Facts, facts_of
from surefoot.learning.peers import case_of
from surefoot.protocols.history import History
from surefoot.records import Guideline, Json, Step
from surefoot.steadying.context import Context
from surefoot.store import Store

MAX_STEPS = 1000
_MAX_GROUPS = 12
_RUNS_SHOWN = 6


class Taken(NamedTuple):
    """A recorded step, by what it knew and did."""

    visit: Visit
    action: str | None  # None for neither of the point's
    reply: Json
    guidelines: list[str]
    facts: Facts
    case: Hashable


class Tally(NamedTuple):
    steps: int
    passed: int
    failed: int


class FactGroup(NamedTuple):
    """Steps whose facts meet the same conditions, and those of them that took one action."""

    conditions: list[str]
    steps: int
    took: Tally


class Action(NamedTuple):
    name: str | None
    took: Tally
    example: ShownDecision | None
    facts: list[FactGroup]  # where it is likeliest first
    runs: list[Visit]


class PointDetail:
    """Over at most MAX_STEPS of the point's steps, spread evenly."""

    def __init__(self, steady: SteadySettings, store: Store, point: DecisionPoint) -> None:
        self.point = point
        visits = {each.step: each for each in point.visits[:: (len(point.visits) - 1) // MAX_STEPS + 1]}
        self.sampled = len(visits) < len(point.visits)
        steps = store.steps.each(list(visits))
        self.taken = [_taken(steady, point, visits[step.id], step) for step in steps]
        # Steps that were given a guideline would hide what the agent does by itself.
        self.compared = [each for each in self.taken if not each.guidelines] or self.taken
        flipped = store.steps.get([point.flipped[0].step])
        self.probe = flipped[0].probe if flipped else None  # of the least stable step, unless just pruned
        groups = list(_groups(self.compared, point.actions[0]))
        took = {name: [each for each in self.taken if each.action == name] for name in (*point.actions, None)}
        seen = [name for name, some in took.items() if some]
        examples = dict(zip(seen, diffed([took[name][0].reply for name in seen]), strict=True))
        self.actions = [
            Action(name, _tally(some), examples.get(name), _facts(groups, name), _runs(some))
            for name, some in took.items()
            if name or some
        ]

    def guidelines(self, briefs: Sequence[Guideline]) -> list[tuple[Guideline, bool, Counter[str | None]]]:
        """Those learned or given here, whether learned here, and what the steps that were given each did."""
        learned = {each.id for each in self.point.learned_here(briefs)}
        given: dict[str, Counter[str | None]] = {name: Counter() for name in learned}
        for taken in self.taken:
            for name in taken.guidelines:
                given.setdefault(name, Counter())[taken.action] += 1
        found = [(each, each.id in learned, given[each.id]) for each in briefs if each.id in given]
        return sorted(found, key=lambda it: (it[0].status != "active", not it[1], -it[2].total()))


_Group = tuple[list[str], list[Taken]]


def _taken(steady: SteadySettings, point: DecisionPoint, visit: Visit, step: Step) -> Taken:
    reply, history = step.response.replies[0], History(step.request)
    decision = read_decision(reply)
    name = decision and point.naming.of(decision, Masker(step.request))
    facts = facts_of(Context(step.request, steady), history, step.started_at)
    action = name if name in point.actions else None
    return Taken(visit, action, reply, step.guidelines, facts, hash(case_of(history)))


def _groups(steps: Sequence[Taken], action: str) -> Iterator[_Group]:
    """The leaves of the decision tree that learning would fit. None where no fact tells the steps apart."""
    # Repeats of one task would make any fact of it look like a cause.
    cases = list({(each.case, each.action): (each.facts, each.action == action) for each in steps}.values())
    left = list(steps)
    for _ in range(_MAX_GROUPS):
        if not (left and (path := leading_to(left[0].facts, cases))):
            return
        yield in_words(path), [each for each in steps if hold(path, each.facts)]
        left = [each for each in left[1:] if not hold(path, each.facts)]


def _facts(groups: Sequence[_Group], action: str | None) -> list[FactGroup]:
    found = (
        FactGroup(conditions, len(steps), _tally([each for each in steps if each.action == action]))
        for conditions, steps in groups
    )
    taken = (group for group in found if group.took.steps)
    return sorted(taken, key=lambda group: (-round(group.took.steps / group.steps, 1), -group.steps))


def _tally(steps: Sequence[Taken]) -> Tally:
    ended = Counter(each.visit.passed for each in steps)
    return Tally(len(steps), ended[True], ended[False])


def _runs(steps: Sequence[Taken]) -> list[Visit]:
    """Failed and passed ones in turn, and then those with no outcome."""
    by_run = {each.visit.run: each.visit for each in steps}.values()
    failed, passed, ungraded = ([it for it in by_run if it.passed is end] for end in (False, True, None))
    graded = [visit for pair in zip_longest(failed, passed) for visit in pair if visit]
    return [*graded, *ungraded][:_RUNS_SHOWN]
