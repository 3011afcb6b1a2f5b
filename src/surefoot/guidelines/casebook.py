"""The recorded runs as one pass of learning sees them. Nothing here calls a model."""

from __future__ import annotations

from surefoot.config import Settings
from surefoot.embedder import shared_embedder
from surefoot.guidelines.bounding import Bounds
from surefoot.guidelines.evidence import Flip, Option, weigh
from surefoot.guidelines.neighbours import Neighbours
from surefoot.records import Guideline, Step, Trajectory
from surefoot.stability.comparison import Comparer
from surefoot.stability.probing import flips
from surefoot.store import RunFilter, Store, UnknownRunError

# A task's latest runs are enough to tell a decision that passes from one that fails.
_PEER_RUNS = 50


class Casebook:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.comparer = Comparer(settings.compare, settings.embedder)
        self.embedder = shared_embedder(settings.embedder)
        self._neighbours: dict[str, Neighbours] = {}
        self._peers: tuple[RunFilter, list[Trajectory]] | None = None

    def unstable_steps(self, only: RunFilter) -> list[str]:
        """Ids of the steps to learn from, shakiest first."""
        steps = self.store.steps
        return [step.id for step in steps.each(steps.probed(only)) if flips(step, self.comparer)]

    def flip_at(self, step: Step) -> Flip:
        run = self.store.runs.get(step.run_id)
        if run is None:
            raise UnknownRunError([step.run_id])
        task = RunFilter(agent=run.agent, task=run.task)
        if self._peers is None or self._peers[0] != task:
            latest = (
                [peer.id for peer, _ in self.store.runs.newest(task, limit=_PEER_RUNS)] if run.task else []
            )
            self._peers = task, list(self.store.trajectories(RunFilter(ids=(run.id, *latest))))
        return weigh(run, step, self._peers[1], self.comparer)

    def cases_of(self, guideline: Guideline) -> list[tuple[Flip, Option]]:
        """The flip and the favoured option at one source step of each task, where those are still stored."""
        step_ids = {source["task"]: source["step"] for source in reversed(guideline.sources)}
        found = []
        for step in self.store.steps.get(list(step_ids.values())[::-1]):
            flip = self.flip_at(step)
            if option := self.option_of(guideline, flip):
                found.append((flip, option))
        return found

    def option_of(self, guideline: Guideline, flip: Flip) -> Option | None:
        favoured = guideline.decision or {}
        same = (option for option in flip.options if self.comparer.same(option.reply, favoured))
        alike = (
            option for option in flip.options if flip.masker.decision(option.decision) == guideline.action
        )
        return next(same, None) or next(alike, None)

    def neighbours(self, agent: str) -> Neighbours:
        if agent not in self._neighbours:
            self._neighbours[agent] = Neighbours(self.store, self.embedder, agent)
        return self._neighbours[agent]

    def bounds(self, flip: Flip, preferred: Option) -> Bounds:
        return Bounds(
            self.neighbours(flip.run.agent),
            agrees=lambda reply: flip.favours(preferred, reply, self.comparer),
            floor=self.settings.inject.min_similarity,
        )
