"""Finds the decision that tells a task's passing runs from its failing ones. Uses no model or embedder."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar, get_args

from surefoot.divergence.actions import RunActions, actions_of
from surefoot.divergence.branches import Branch, Kind, branches_of
from surefoot.divergence.features import Feature, Form, features_of
from surefoot.records import Run, Trajectory
from surefoot.stats.exact import chance_among, split_chance
from surefoot.store.summaries import RunSummary
from surefoot.text import shorten

AnyRun = TypeVar("AnyRun", bound=Run | RunSummary)

MAX_RUNS = 30
# A split that luck gives at most this often counts as strong evidence.
STRONG = 0.05
# On weak evidence, how many times less likely by luck a split must be to be chosen over a write or an
# answer: where it is a read or an order, and where no two runs agree on the value.
_INCIDENTAL_HANDICAP = 4
_SCATTER_HANDICAP = 1.5


class Divergence(NamedTuple):
    kind: Kind
    tool: str | None  # the one at issue; None for answers
    arguments: tuple[str, ...]  # those that differ
    summary: str  # without the task's particulars, so that tasks which diverge alike share it
    incidental: bool  # only a read, going by the name of the tool, or only an order
    branches: list[Branch]  # those that fail most come first
    separates: bool  # no branch has both passing and failing runs
    weight: float  # Fisher's test for this split alone, by which to rank
    chance: float  # at most how often luck would give some split as good, among all that were tried


def comparable(runs: Sequence[AnyRun]) -> list[AnyRun]:
    """Of one task's runs, oldest first, those to compare: the latest, as even in outcome as they come.

    A crash is no decision, and an ambiguous run may hold another's steps. Empty without both outcomes.
    """
    usable = [run for run in runs if run.error is None and not run.ambiguous]
    few, many = sorted(([run.id for run in usable if run.passed == each] for each in (True, False)), key=len)
    few = few[-MAX_RUNS // 2 :]
    kept = {*few, *many[len(few) - MAX_RUNS :]}
    return [run for run in usable if run.id in kept] if few else []


def find_divergence(trajectories: Iterable[Trajectory], *, ignore: Sequence[str] = ()) -> Divergence | None:
    """The first decision that tells a task's passing runs from its failing ones, or None if none does.

    The runs must be of one agent, task and arm. `ignore` names arguments as `compare.ignore` does.
    """
    given = {each.run.id: each for each in trajectories}
    if len({(each.run.agent, each.run.task, each.run.arm) for each in given.values()}) > 1:
        raise ValueError("Runs of different agents, tasks or arms differ for other reasons than flakiness.")
    # A run of which nothing was recorded did not choose to do nothing.
    recorded = [each.run for each in given.values() if each.steps or each.run.answer is not None]
    return divergence_of([actions_of(given[run.id], ignore) for run in comparable(recorded)])


def divergence_of(runs: Sequence[RunActions]) -> Divergence | None:
    """As `find_divergence`, for runs that are `comparable` and already read."""
    passes = _passes(runs)
    features = features_of(runs) if 0 < passes < len(runs) else []
    ranked = [(rank, feature) for feature in features if (rank := _rank(feature, runs, passes))]
    if not ranked:
        return None
    _, best = min(ranked, key=lambda entry: entry[0])
    own, size = _passes(best.runs), len(best.runs)
    weight = split_chance(own, size, passes, len(runs))
    splits = {frozenset(each.runs if runs[0] in each.runs else runs - each.runs.keys()) for each in features}
    kind, arguments, branches = branches_of(best, runs)
    separates = all(branch.passed in (0, branch.runs) for branch in branches)
    return Divergence(
        kind=kind,
        tool=best.tool or None,
        arguments=arguments,
        summary=_summary(kind, best, runs, separates=separates),
        incidental=_is_read(best) or best.form == "order",
        branches=branches,
        separates=separates,
        weight=weight,
        chance=chance_among(weight, map(len, splits), passes, len(runs)),
    )


def _passes(runs: Iterable[RunActions]) -> int:
    return sum(bool(each.run.passed) for each in runs)


def _is_read(feature: Feature) -> bool:
    return next(run.actions[at] for run, at in feature.runs.items()).role == "read"


def _rank(feature: Feature, runs: Sequence[RunActions], passes: int) -> tuple[float, ...] | None:
    """Lower is better: the least likely by luck, then the earliest. None if it says too little."""
    size, own, read = len(feature.runs), _passes(feature.runs), _is_read(feature)
    chance = split_chance(own, size, passes, len(runs))
    if chance > STRONG:
        incidental = read or feature.form == "order"
        gap = abs(own / passes - (size - own) / (len(runs) - passes))
        if gap < (1 if incidental else 0.5):
            return None
        chance *= (
            _INCIDENTAL_HANDICAP if incidental else _SCATTER_HANDICAP if _scattered(feature, runs) else 1
        )
    # Reads come in any number, so the time of an action is told by the writes before it.
    earlier = [run.actions[:at] for run, at in feature.runs.items()]
    writes = min(sum(action.role != "read" for action in actions) for actions in earlier)
    tools = min(len({action.tool for action in actions}) for actions in earlier)
    form = get_args(Form).index(feature.form)
    # Of two features that split the runs alike, the failing runs' one is named, in every task.
    return round(chance, 12), feature.form == "write", writes, tools, read, form, own > 0, -size


def _scattered(feature: Feature, runs: Sequence[RunActions]) -> bool:
    """Whether this may be a value that is new in every run, as a timestamp or a wording is."""
    if feature.form not in ("value", "whole") or len(feature.runs) > 1:
        return False
    tool, name = feature.tool, feature.name
    used = [
        {each.key if name is None else each.values.get(name) for each in run.actions if each.tool == tool}
        for run in runs
    ]
    return len(set().union(*used)) == sum(map(len, used)) > 1


def _summary(kind: Kind, feature: Feature, runs: Sequence[RunActions], *, separates: bool) -> str:
    """A sentence that holds for every one of the runs."""
    tool = shorten(feature.tool, 80)
    if kind in ("answer", "arguments") and separates and all(feature.tool in run.tools for run in runs):
        differ = f"call {tool} with different arguments" if tool else "give different answers"
        return f"Passing and failing runs {differ}."
    own, size, passes = _passes(feature.runs), len(feature.runs), _passes(runs)
    helps = own * len(runs) > passes * size
    clean = (own, size) == ((passes, passes) if helps else (0, len(runs) - passes))
    these, those = ("Passing", "failing") if helps else ("Failing", "passing")
    # A refused call is no action, but a reader who opens the run will see it.
    well = " successfully" * any({feature.tool, feature.name} & run.refused for run in runs)
    if feature.form == "write":
        deed, contrast = "change something", f" where {those} runs change nothing"
    elif feature.form == "order":
        deed = f"call {tool}{well} before {shorten(feature.name or '', 80)}"
        contrast = f", and {those} runs do not"
    elif not tool:
        deed, contrast = "give a certain answer", f" that {those} runs do not"
    elif feature.form == "tool" or not any(feature.tool in run.tools for run in runs - feature.runs.keys()):
        deed, contrast = f"call {tool}{well}", f" where {those} runs do not"
    else:
        deed, contrast = f"make a certain call to {tool}{well}", f" that {those} runs do not"
    if clean:
        return f"{these} runs {deed}{contrast}."
    return f"Runs that {deed} {'pass' if helps else 'fail'} more often than the others."
