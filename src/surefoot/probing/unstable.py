"""The decisions that flip most, across runs."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from surefoot.protocols.history import History
from surefoot.records import Probe, Run, Step
from surefoot.store import RunFilter, Store
from surefoot.store.browsing import ProbedStep

# The probed steps at which runs of one task were asked the same, lowest agreement first.
StepGroup = list[ProbedStep]


class UnstableStep(NamedTuple):
    """The step of a `StepGroup` that has the lowest agreement."""

    group: StepGroup
    run: Run
    step: Step
    probe: Probe
    number: int
    situation: str


def unstable_groups(store: Store, only: RunFilter) -> list[StepGroup]:
    """Ranked by their lowest agreement, then by the mean. Repeated runs would fill a list of steps."""
    groups: dict[Hashable, StepGroup] = {}
    for step in store.browsing.probed_steps(only):
        groups.setdefault((step.agent, step.task, step.history), []).append(step)
    unstable = (group for group in groups.values() if group[0].agreement < 1)
    return sorted(unstable, key=lambda group: (group[0].agreement, mean_agreement(group)))


def mean_agreement(group: StepGroup) -> float:
    return sum(step.agreement for step in group) / len(group)


def described(store: Store, groups: Sequence[StepGroup]) -> Iterator[UnstableStep]:
    by_step = {group[0].id: group for group in groups}
    for step in store.steps.each(list(by_step)):
        if step.probe and (run := store.runs.get(step.run_id)):
            number, situation = store.steps.position(step), History(step.request).situation
            yield UnstableStep(by_step[step.id], run, step, step.probe, number, situation)
