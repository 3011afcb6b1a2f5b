"""Decision points: the steps, of any task, at which the same actions compete at the same place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from surefoot import jsonio
from surefoot.config import SteadySettings
from surefoot.decisions.actions import MESSAGE, Naming, place_of
from surefoot.decisions.comparison import has_tools
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.masking import Masker
from surefoot.protocols.history import History
from surefoot.records import OPENING, Guideline, Json, Probe, Step
from surefoot.steadying.context import Context
from surefoot.store import RunFilter, Store
from surefoot.store.database import chunks
from surefoot.text import counted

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
    naming: Naming  # that tells them apart


class Visit(NamedTuple):
    """A step, without its conversation."""

    step: str
    run: str
    spot: Spot
    passed: bool | None
    write: bool
    probed: bool
    contest: Contest | None
    given: tuple[str, ...]  # the guidelines that were first sent with it


@dataclass(slots=True)
class DecisionPoint:
    agent: str
    place: str
    actions: tuple[str, ...]
    naming: Naming
    write: bool = False
    visits: list[Visit] = field(default_factory=list)  # at this place, that took one of the actions
    flips: float = 0.0  # how many of them are expected not to make their commonest decision
    flipped: list[Visit] = field(default_factory=list)  # least stable first

    @property
    def id(self) -> str:
        return sha256(jsonio.dumps([self.agent, self.place, self.actions])).hexdigest()[:12]

    @property
    def weight(self) -> float:
        return self.flips * (WRITE_WEIGHT if self.write else 1)

    def learned_here(self, guidelines: Iterable[Guideline]) -> list[Guideline]:
        steps = {visit.step for visit in self.visits}
        return [each for each in guidelines if any(source["step"] in steps for source in each.sources)]

    def guided_by(self, guidelines: Sequence[Guideline]) -> list[str]:
        """Ids of those learned or given here. On a busy store, their sources are soon too old to be read."""
        names = {name for visit in self.visits for name in visit.given}
        names |= {each.id for each in self.learned_here(guidelines)}
        return [each.id for each in guidelines if each.id in names]

    def as_json(self) -> Json:
        return {
            "id": self.id,
            "agent": self.agent,
            "place": self.place,
            "actions": list(self.actions),
            "write": self.write,
            "steps": len(self.visits),
            "probed": sum(each.probed for each in self.visits),
            "flip_rate": self.flips / len(self.visits),
            "runs": list(dict.fromkeys(each.run for each in self.flipped)),
        }


def point_in_words(point: Json) -> str:
    agent = "" if point["agent"] == "default" else f"{point['agent']}, "
    return (
        f"{agent}{point['place']}: {' or '.join(point['actions'])}{', a write' if point['write'] else ''}. "
        f"About {point['flip_rate']:.0%} of {counted(point['steps'], 'step')} flip "
        f"({point['probed']:,} probed)."
    )


def recent_step_ids(store: Store, only: RunFilter) -> list[str]:
    """Newest first. Outcomes are scarce, so graded runs stay in however old."""
    newest = (store.steps.newest(only, limit=RECENT_STEPS, graded=graded) for graded in (False, True))
    return list(dict.fromkeys(step_id for ids in newest for step_id in ids))


def visits(steady: SteadySettings, store: Store, only: RunFilter) -> Iterator[Visit]:
    """Goes by how each probe was grouped when it was made, so it needs no embedder."""
    for ids in chunks(recent_step_ids(store, only), 100):
        steps = store.steps.get(ids)
        runs = store.runs.get_many([step.run_id for step in steps])
        for step in steps:
            decision = next(map(read_decision, step.response.replies), None)
            if decision and (run := runs.get(step.run_id)):
                context, masker = Context(step.request, steady), Masker(step.request)
                history = History(step.request)
                spot = Spot(step.agent or run.agent, place_of(history), Naming().of(decision, masker))
                probe = step.probe if step.probe and step.probe.agreement is not None else None
                contest = _contest(step, probe, decision, context, masker) if probe else None
                write = writes(context, decision)
                here = (len(step.request.messages) - 1, *[None] * (history.cue == OPENING))
                given = tuple(name for it in step.injections if it.after in here for name in it.guidelines)
                yield Visit(step.id, run.id, spot, run.passed, write, probe is not None, contest, given)


def points_in(steady: SteadySettings, store: Store, only: RunFilter) -> list[DecisionPoint]:
    """Worst first. Reads no conversation unless some probe found a flip."""
    return decision_points(visits(steady, store, only)) if store.steps.any_flipped(only) else []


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
                point = points.setdefault(key, DecisionPoint(*key, contest.naming))
                point.write |= contest.write
                point.flipped.append(visit)
                point.flips += contest.share * stands_for
    for point in points.values():
        spots = {Spot(point.agent, point.place, it) for it in point.actions} | {
            it.spot for it in point.flipped
        }
        point.visits = [visit for spot in sorted(spots) for visit in by_spot.get(spot, ())]
        point.flipped.sort(key=lambda visit: -visit.contest.share if visit.contest else 0)
    return sorted(points.values(), key=lambda point: (-point.weight, point.place, point.actions))


def writes(context: Context, decision: Decision) -> bool:
    return any(context.is_write(call.name) for call in decision.calls)


def _contest(step: Step, probe: Probe, own: Decision, context: Context, masker: Masker) -> Contest | None:
    made = _with_own(probe, own, masker)
    if len(made) < 2:
        return None
    rivals = [decision for _, decision in made[:2]]
    naming = Naming.between(rivals)
    first, second = sorted(naming.of(each, masker) for each in rivals)
    if first == second:
        # Release 0.1.0 told wordings apart, which in an agent with tools is no flip.
        if first == MESSAGE and probe.wordings is None and has_tools(step.request):
            return None
        second = "a message at odds with it" if first == MESSAGE else "the same with other values"
    share = 1 - made[0][0] / sum(count for count, _ in made)
    return Contest((first, second), any(writes(context, each) for each in rivals), share, naming)


def _with_own(probe: Probe, own: Decision, masker: Masker) -> list[tuple[int, Decision]]:
    """Each decision and how often it was made, commonest first. The step's own reply counts too."""
    leaders = ((len(group), read_decision(probe.samples[group[0]])) for group in probe.groups)
    made = [(count, decision) for count, decision in leaders if decision]
    naming = Naming.between([own, *(decision for _, decision in made)])
    # A probe keeps how many samples agreed with the step, but not which.
    possible = [at for at, (count, _) in enumerate(made) if probe.matching in (None, count)]
    named = [at for at in possible if naming.of(made[at][1], masker) == naming.of(own, masker)]
    if found := named or (possible if probe.matching else []):
        made[found[0]] = made[found[0]][0] + 1, made[found[0]][1]
    else:
        made.append((1, own))
    return sorted(made, key=lambda each: -each[0])
