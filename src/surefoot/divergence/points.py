"""Decision points: the steps, of any task, at which the same actions compete at the same place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from surefoot.config import Settings
from surefoot.decisions.actions import MESSAGE, Naming, place_of
from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.masking import Masker
from surefoot.protocols.history import History
from surefoot.records import Json, Step
from surefoot.steadying.context import Context
from surefoot.store import RunFilter, Store

RECENT_STEPS = 5000
# In the ranking, a flip that may change something counts as this many that do not.
WRITE_WEIGHT = 5


class Spot(NamedTuple):
    """Steps with the same agent, place and recorded action."""

    agent: str
    place: str
    action: str


class Contest(NamedTuple):
    """The two commonest decisions at a probed step."""

    actions: tuple[str, ...]
    write: bool
    share: float  # of its replies that did not make the commonest


class Visit(NamedTuple):
    """A step, without its conversation."""

    step: str
    run: str
    spot: Spot
    passed: bool | None
    write: bool
    probed: bool
    contest: Contest | None


@dataclass(slots=True)
class DecisionPoint:
    agent: str
    place: str
    actions: tuple[str, ...]
    write: bool = False
    steps: int = 0  # at this place, that took one of the actions
    probed: int = 0
    flips: float = 0.0  # how many of them are expected not to make their commonest decision
    flipped: list[Visit] = field(default_factory=list)  # least stable first

    @property
    def weight(self) -> float:
        return self.flips * (WRITE_WEIGHT if self.write else 1)

    def as_json(self) -> Json:
        return {
            "agent": self.agent,
            "place": self.place,
            "actions": list(self.actions),
            "write": self.write,
            "steps": self.steps,
            "probed": self.probed,
            "flip_rate": self.flips / self.steps,
            "runs": list(dict.fromkeys(each.run for each in self.flipped)),
        }


def recent_step_ids(store: Store, only: RunFilter) -> list[str]:
    """Newest first. Outcomes are scarce, so graded runs stay in however old."""
    newest = (store.steps.newest(only, limit=RECENT_STEPS, graded=graded) for graded in (False, True))
    return list(dict.fromkeys(step_id for ids in newest for step_id in ids))


def visits(settings: Settings, store: Store, only: RunFilter) -> Iterator[Visit]:
    comparer, run_of = Comparer(settings.compare, settings.embedder), cache(store.runs.get)
    for step in store.steps.each(recent_step_ids(store, only)):
        decision = next(map(read_decision, step.response.replies), None)
        if decision and (run := run_of(step.run_id)):
            context, masker = Context(step.request, settings.steady), Masker(step.request)
            spot = Spot(
                step.agent or run.agent, place_of(History(step.request)), Naming().of(decision, masker)
            )
            probed = step.probe is not None and step.probe.agreement is not None
            contest = _contest(step, comparer, context, masker) if probed else None
            yield Visit(step.id, run.id, spot, run.passed, writes(context, decision), probed, contest)


def decision_points(seen: Iterable[Visit]) -> list[DecisionPoint]:
    """Worst first. Probes are aimed, so each stands for the unprobed steps of its own spot alone."""
    by_spot: dict[Spot, list[Visit]] = defaultdict(list)
    for visit in seen:
        by_spot[visit.spot].append(visit)
    points: dict[tuple[str, str, tuple[str, ...]], DecisionPoint] = {}
    for spot, steps in by_spot.items():
        stands_for = len(steps) / max(sum(each.probed for each in steps), 1)
        for visit in steps:
            if contest := visit.contest:
                key = spot.agent, spot.place, contest.actions
                point = points.setdefault(key, DecisionPoint(*key))
                point.write |= contest.write
                point.flipped.append(visit)
                point.flips += contest.share * stands_for
    for point in points.values():
        spots = {Spot(point.agent, point.place, it) for it in point.actions} | {
            it.spot for it in point.flipped
        }
        steps = [visit for spot in spots for visit in by_spot.get(spot, ())]
        point.steps, point.probed = len(steps), sum(each.probed for each in steps)
        point.flipped.sort(key=lambda visit: -visit.contest.share if visit.contest else 0)
    return sorted(points.values(), key=lambda point: (-point.weight, point.place, point.actions))


def writes(context: Context, decision: Decision) -> bool:
    return any(context.is_write(call.name) for call in decision.calls)


def _contest(step: Step, comparer: Comparer, context: Context, masker: Masker) -> Contest | None:
    replies = [*step.response.replies, *(step.probe.samples if step.probe else ())]
    groups = comparer.at(step.request).compare(replies).groups
    if len(groups) < 2:
        return None
    rivals = [decision for group in groups[:2] if (decision := read_decision(replies[group[0]]))]
    naming = Naming.between(rivals)
    first, second = sorted(naming.of(each, masker) for each in rivals)
    if first == second:
        second = "a message at odds with it" if first == MESSAGE else "the same with other values"
    share = 1 - len(groups[0]) / sum(map(len, groups))
    return Contest((first, second), any(writes(context, each) for each in rivals), share)
