"""The recorded runs as one pass of learning sees them. Nothing here calls a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache

from cachetools import LRUCache, cached

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.divergence.analysis import STRONG, comparable, find_divergence
from surefoot.divergence.points import DecisionPoint, recent_step_ids, writes
from surefoot.divergence.transfer import Fork, fits, forks_of
from surefoot.embeddings.embedder import shared_embedder
from surefoot.learning.evidence import Flip, weigh
from surefoot.learning.neighbours import Neighbours
from surefoot.learning.peers import Peer, group_of, grouped
from surefoot.learning.trial import Replay, deciding_as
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
        self.unconfirmed = 0  # guidelines of this pass that seemed to help, and then did not
        self.asked: set[bytes] = set()  # questions that this pass has paid for
        self.peers_of = cache(self._read_peers)
        self._groups = cache(lambda agent: grouped(self.peers_of(agent)))
        self.neighbours = cache(lambda agent: Neighbours(store, self.embedder, self.recent_steps(agent)))
        # A task's runs are large, and its steps mostly come one after another, so only the last is kept.
        self._forks_of = lru_cache(1)(self._find_forks)
        self._repeats_of = cached(LRUCache(1), key=lambda run: (run.agent, run.task))(self._read_repeats)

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

    def peers(self, flip: Flip) -> list[Peer]:
        """The recent steps at the same place, under the same model and prompt. Newest first."""
        return self._groups(flip.run.agent)[group_of(flip.step)]

    def is_about_a_write(self, flip: Flip) -> bool:
        context = self.checker.context(flip.step.request)
        return any(writes(context, option.decision) for option in flip.options)

    def as_recorded(self, step: Step) -> Replay:
        """A hit makes the decision that the step made."""
        return Replay(step, deciding_as(self.comparer.at(step.request), step.response.replies))

    def unstable_steps(self, only: RunFilter, points: Sequence[DecisionPoint] = ()) -> list[str]:
        """Ids of the steps to learn from: those with a finding or a flip, and where flaky tasks diverge.

        Flips come in the order of their decision points, and graded ones first within each.
        """
        steps = self.store.steps
        probed = [step.id for step in steps.each(steps.probed(only)) if flips(step, self.comparer)]
        found = self.store.findings.newest(only, limit=_RECENT_STEPS)
        ranked = (sorted(point.flipped, key=lambda it: it.passed is None) for point in points)
        worst = [visit.step for visits in ranked for visit in visits]
        return list(dict.fromkeys([*found, *worst, *probed, *self._diverging_steps(only)]))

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
        repeats, forks = self._repeats_of(run), self._forks_of(_task_of(run))
        return weigh(replace(run, agent=step.agent or run.agent), step, repeats, self.comparer, forks)

    def _read_peers(self, agent: str) -> list[Peer]:
        run_of = cache(self.store.runs.get)
        steps = self.store.steps.each(recent_step_ids(self.store, RunFilter(agent=agent)))
        in_runs = ((run, step) for step in steps if (run := run_of(step.run_id)))
        peers = (Peer.of(run, step, self.checker.context(step.request)) for run, step in in_runs)
        return list(filter(None, peers))

    def _read_repeats(self, run: Run) -> list[Trajectory]:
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
