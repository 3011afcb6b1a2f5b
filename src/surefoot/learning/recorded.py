"""The recorded runs as one pass of learning sees them. Nothing here calls a model."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

from cachetools import LRUCache, cached

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.divergence.analysis import STRONG, comparable, find_divergence
from surefoot.divergence.transfer import Fork, fits, forks_of
from surefoot.embeddings.embedder import shared_embedder
from surefoot.learning.evidence import Flip, weigh
from surefoot.learning.neighbours import Neighbours
from surefoot.probing.prober import flips
from surefoot.records import Guideline, Run, Step, Trajectory
from surefoot.steadying.checks import Checker
from surefoot.store import RunFilter, Store, UnknownRunError

_RECENT_STEPS = 2000
# A task's latest runs are enough to tell a decision that passes from one that fails.
_PEER_RUNS = 50
# How far back a flaky task's rare failure is looked for.
_FLAKY_RUNS = 1000
# Each step costs a trial, and a few of one task teach what the rest would.
_FAILING_STEPS = 3


class Recorded:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.comparer = Comparer(settings.compare, settings.embedder)
        self.embedder = shared_embedder(settings.embedder)
        self.neighbours = cache(lambda agent: Neighbours(store, self.embedder, self.recent_steps(agent)))
        # A task's runs are large, and its steps mostly come one after another, so only the last is kept.
        self._forks_of = lru_cache(1)(self._find_forks)
        self._peers_of = cached(LRUCache(1), key=lambda run: (run.agent, run.task))(self._read_peers)

    @cached_property
    def guidelines(self) -> list[Guideline]:
        """Oldest first. They are read when learning first needs them, so that upkeep can go before it."""
        return self.store.guidelines.all()

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.settings.steady)

    def recent_steps(self, agent: str) -> Iterator[Step]:
        """Newest first."""
        return self.store.steps.each(self.store.steps.newest(RunFilter(agent=agent), limit=_RECENT_STEPS))

    def unstable_steps(self, only: RunFilter) -> list[str]:
        """Ids of the steps to learn from: those with a finding or a flip, and where flaky tasks diverge."""
        steps = self.store.steps
        probed = [step.id for step in steps.each(steps.probed(only)) if flips(step, self.comparer)]
        found = self.store.findings.newest(only, limit=_RECENT_STEPS)
        return list(dict.fromkeys([*found, *probed, *self._diverging_steps(only)]))

    def _diverging_steps(self, only: RunFilter) -> Iterator[str]:
        """Of each task, a few failing steps and one passing, where a decision with the other outcome fits."""
        outcomes: dict[RunFilter, set[bool]] = {}
        for run in self.store.runs.each(RunFilter(agent=only.agent, task=only.task)):
            if run.task is not None and run.passed is not None:
                outcomes.setdefault(_task_of(run), set()).add(run.passed)
        flaky = {task for task, seen in outcomes.items() if len(seen) > 1}
        wanted: dict[RunFilter, set[str]] = {}
        for run in self.store.runs.each(only) if flaky else ():
            if (task := _task_of(run)) in flaky:
                wanted.setdefault(task, set()).add(run.id)
        for task, run_ids in wanted.items():
            forks = self._forks_of(task)
            opposed = [
                fork
                for fork in forks
                if fork.step.run_id in run_ids
                and any(
                    it.passed != fork.passed and it.branch is not fork.branch and fits(it, fork)
                    for it in forks
                )
            ]
            yield from [fork.step.id for fork in opposed if not fork.passed][:_FAILING_STEPS]
            yield from [fork.step.id for fork in opposed if fork.passed and not fork.goodbye][-1:]

    def flip_at(self, step: Step) -> Flip:
        run = self.store.runs.get(step.run_id)
        if run is None:
            raise UnknownRunError([step.run_id])
        return weigh(run, step, self._peers_of(run), self.comparer, self._forks_of(_task_of(run)))

    def _read_peers(self, run: Run) -> list[Trajectory]:
        task = RunFilter(agent=run.agent, task=run.task)
        latest = [peer.id for peer, _ in self.store.runs.newest(task, limit=_PEER_RUNS)] if run.task else []
        return list(self.store.trajectories(RunFilter(ids=(run.id, *latest))))

    def _find_forks(self, task: RunFilter) -> list[Fork]:
        latest = self.store.runs.newest(task, limit=_FLAKY_RUNS) if task.task is not None else []
        ids = tuple(run.id for run in comparable([run for run, length in reversed(latest) if length]))
        runs = list(self.store.trajectories(RunFilter(ids=ids))) if ids else []
        found = find_divergence(runs, ignore=self.settings.compare.ignore)
        # A trial shows that a guideline changes a decision, not that the decision matters.
        matters = found is not None and (found.chance <= STRONG or not found.incidental)
        return forks_of(found, runs) if found and matters else []


def _task_of(run: Run) -> RunFilter:
    """The runs that differ from this one only by chance."""
    return RunFilter(agent=run.agent, task=run.task, arm=run.arm)
