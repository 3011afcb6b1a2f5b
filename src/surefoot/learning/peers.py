"""The steps of other tasks that stand at the same place in the work, with their facts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from surefoot.decisions.actions import place_of
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.masking import Masker
from surefoot.guidelines.agent_version import version_of
from surefoot.guidelines.facts import Facts, facts_of
from surefoot.probing.sampling import route_of, why_not_replay
from surefoot.protocols.history import History
from surefoot.records import Run, Step
from surefoot.steadying.context import Context


@dataclass(eq=False)
class Peer:
    run: Run
    step: Step
    history: History
    context: Context
    decision: Decision

    @classmethod
    def of(cls, run: Run, step: Step, context: Context) -> "Peer | None":
        replies = step.response.replies
        decision = read_decision(replies[0]) if len(replies) == 1 and not why_not_replay(step) else None
        return cls(run, step, History(step.request), context, decision) if decision else None

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.context, self.history, self.step.started_at)

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.step.request)

    @cached_property
    def case(self) -> Hashable:
        return case_of(self.history)


def case_of(history: History) -> Hashable:
    """Equal for repeated runs of one task that were told the same."""
    return tuple(turn.text for turn in history.turns if turn.role in ("user", "tool"))


def group_of(step: Step) -> Hashable:
    return route_of(step), version_of(step), place_of(History(step.request))


def grouped(peers: Iterable[Peer]) -> dict[Hashable, list[Peer]]:
    groups: dict[Hashable, list[Peer]] = defaultdict(list)
    for peer in peers:
        groups[group_of(peer.step)].append(peer)
    return groups
