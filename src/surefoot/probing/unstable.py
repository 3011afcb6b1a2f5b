"""The decisions that flip most, across runs."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from surefoot.protocols.history import History
from surefoot.records import Probe, Run, Step
from surefoot.store import RunFilter, Store
from surefoot.store.browsing import ProbedStep

# The probed steps at which runs of one task were asked the same, lowest agreement first.
Spot = list[ProbedStep]


class UnstableStep(NamedTuple):
    """The step of a `Spot` that has the lowest agreement."""

    spot: Spot
    run: Run
    step: Step
    probe: Probe
    number: int
    situation: str


def unstable_spots(store: Store, only: RunFilter) -> list[Spot]:
    """Ranked by their lowest agreement, then by the mean. Repeated runs would fill a list of steps."""
    spots: dict[Hashable, Spot] = {}
    for step in store.browsing.probed_steps(only):
        spots.setdefault((step.agent, step.task, step.history), []).append(step)
    unstable = (spot for spot in spots.values() if spot[0].agreement < 1)
    return sorted(unstable, key=lambda spot: (spot[0].agreement, mean_agreement(spot)))


def mean_agreement(spot: Spot) -> float:
    return sum(step.agreement for step in spot) / len(spot)


def described(store: Store, spots: Sequence[Spot]) -> Iterator[UnstableStep]:
    by_step = {spot[0].id: spot for spot in spots}
    for step in store.steps.each(list(by_step)):
        if step.probe and (run := store.runs.get(step.run_id)):
            number, situation = store.steps.position(step), History(step.request).situation
            yield UnstableStep(by_step[step.id], run, step, step.probe, number, situation)
