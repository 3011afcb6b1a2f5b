"""The recorded runs as one pass of learning sees them. Nothing here calls a model."""

from __future__ import annotations

from collections.abc import Iterator

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.divergence.analysis import STRONG, comparable, find_divergence
from surefoot.divergence.transfer import Fork, fits, forks_of
from surefoot.embeddings.embedder import shared_embedder
from surefoot.learning.counter_examples import Bounds
from surefoot.learning.evidence import Flip, Option, weigh
from surefoot.learning.neighbours import RECENT_STEPS, Neighbours
from surefoot.probing.prober import flips
from surefoot.records import Guideline, Step, Trajectory
from surefoot.store import RunFilter, Store, UnknownRunError

# A task's latest runs are enough to tell a decision that passes from one that fails.
_PEER_RUNS = 50
# How far back a flaky task's rare failure is looked for.
_FLAKY_RUNS = 1000
# Each step costs a trial, and a few of one task teach what the rest would.
_FAILING_STEPS = 3


class Casebook:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.comparer = Comparer(settings.compare, settings.embedder)
        self.embedder = shared_embedder(settings.embedder)
        self._neighbours: dict[str, Neighbours] = {}
        self._peers: tuple[RunFilter, list[Trajectory]] | None = None
        self._forks: tuple[RunFilter, list[Fork]] | None = None

    def unstable_steps(self, only: RunFilter) -> list[str]:
        """Ids of the steps to learn from: those with findings, the shakiest, and where flaky tasks part."""
        steps = self.store.steps
        probed = [step.id for step in steps.each(steps.probed(only)) if flips(step, self.comparer)]
        found = self.store.findings.newest(only, limit=RECENT_STEPS)
        return list(dict.fromkeys([*found, *probed, *self._parting_steps(only)]))

    def _parting_steps(self, only: RunFilter) -> Iterator[str]:
        """Of each task, a few failing steps and one passing, where the other side's decision fits."""
        outcomes: dict[RunFilter, set[bool]] = {}
        for run in self.store.runs.each(RunFilter(agent=only.agent, task=only.task)):
            if run.task is not None and run.passed is not None:
                task = RunFilter(agent=run.agent, task=run.task, arm=run.arm)
                outcomes.setdefault(task, set()).add(run.passed)
        flaky = {task for task, seen in outcomes.items() if len(seen) > 1}
        wanted: dict[RunFilter, set[str]] = {}
        for run in self.store.runs.each(only) if flaky else ():
            if (task := RunFilter(agent=run.agent, task=run.task, arm=run.arm)) in flaky:
                wanted.setdefault(task, set()).add(run.id)
        for task, run_ids in wanted.items():
            forks = self._forks_of(task)
            opposed = [
                fork
                for fork in forks
                if fork.step.run_id in run_ids
                and any(
                    it.passed != fork.passed and it.side is not fork.side and fits(it, fork) for it in forks
                )
            ]
            yield from [fork.step.id for fork in opposed if not fork.passed][:_FAILING_STEPS]
            yield from [fork.step.id for fork in opposed if fork.passed and not fork.goodbye][-1:]

    def _forks_of(self, task: RunFilter) -> list[Fork]:
        if self._forks is None or self._forks[0] != task:
            latest = self.store.runs.newest(task, limit=_FLAKY_RUNS) if task.task is not None else []
            ids = tuple(run.id for run in comparable([run for run, length in reversed(latest) if length]))
            runs = list(self.store.trajectories(RunFilter(ids=ids))) if ids else []
            found = find_divergence(runs, ignore=self.settings.compare.ignore)
            # A trial shows that a guideline moves a decision, not that the decision matters.
            matters = found is not None and (found.chance <= STRONG or not found.incidental)
            self._forks = task, forks_of(found, runs) if found and matters else []
        return self._forks[1]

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
        forks = self._forks_of(RunFilter(agent=run.agent, task=run.task, arm=run.arm))
        return weigh(run, step, self._peers[1], self.comparer, forks)

    def cases_of(self, guideline: Guideline) -> list[tuple[Flip, Option]]:
        """The flip and the favoured option at one source step of each task, where those are still stored."""
        if guideline.form == "procedure":  # it favours no decision
            return []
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
