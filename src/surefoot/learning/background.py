"""Learning and upkeep in the background of a live process."""

import threading
import time
from collections.abc import Callable
from functools import partial

from surefoot.background import Cooldown
from surefoot.config import Settings
from surefoot.guidelines.retrieval import Library, Query
from surefoot.probing.background import Jobs
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober
from surefoot.providers.routes import Caller
from surefoot.records import Guideline, Run
from surefoot.store import Matched, Store, Writer
from surefoot.telemetry.monitoring import Counters

# An outcome says which decision is right, so learning gives it a moment to arrive.
_OUTCOME_SECONDS = 5.0
# Upkeep rests this many times as long as it ran, so that it never takes much of a core.
_REST = 20
_WAITING_MATCHES = 1000
_TURN_SECONDS = 900.0


class BackgroundLearning:
    """The loop is imported only by its jobs, so that a process that never learns does not load it."""

    def __init__(
        self, settings: Settings, store: Store, writer: Writer, prober: Prober, counters: Counters
    ) -> None:
        self._settings = settings
        self._store = store
        self._writer = writer
        self._prober = prober
        self._counters = counters
        self._matching = Jobs("matching", counters, waiting=_WAITING_MATCHES)
        self._learning = Jobs("learning", counters, waiting=settings.probe.queue)
        self._upkeep = Jobs("upkeep", counters, waiting=1)
        self._graded: set[str] = set()
        self._draining = threading.Event()
        self._narrowing_rest, self._recheck_rest = Cooldown(), Cooldown()

    def note_matches(self, run: Run, guidelines: list[Guideline]) -> None:
        if guidelines:
            self._writer.put(*(Matched(each.id, run.id, each.version) for each in guidelines))

    def match_later(self, run: Run, query: Query, library: Library) -> None:
        """Note what a control run would have been given, so that it can be compared with those that were."""
        self._matching.submit(lambda: self.note_matches(run, library.select(query)))

    def learn_later(self, step_id: str, provider: Caller) -> None:
        self._learning.submit(partial(self._learn, step_id, provider, time.monotonic() + _OUTCOME_SECONDS))

    def note_outcome(self, run_id: str) -> None:
        self._graded.add(run_id)
        # A full queue is no loss: the pass that is waiting will see this outcome too.
        self._upkeep.submit(self._recheck, quietly=True)

    def drain(self, deadline: float) -> None:
        self._draining.set()
        for jobs in (self._matching, self._learning, self._upkeep):
            jobs.drain(deadline)
        self._draining.clear()

    def _in_turn(self, jobs: Jobs, job: Callable[[], None]) -> None:
        """Processes take turns, so that each finds what the others have done and does not repeat it."""
        with self._store.leases.hold(jobs.name, wait=_TURN_SECONDS) as held:
            if held:
                job()
            else:
                jobs.skipped("busy_elsewhere")

    def _learn(self, step_id: str, provider: Caller, ready_at: float) -> None:
        self._draining.wait(max(ready_at - time.monotonic(), 0))
        self._writer.flush(_OUTCOME_SECONDS)
        if self._prober.budget.backoff.paused:
            self._counters.add("learning_skipped", "rate_limited")
        else:
            self._in_turn(self._learning, partial(self._learn_now, step_id, provider))

    def _learn_now(self, step_id: str, provider: Caller) -> None:
        from surefoot.learning import upkeep
        from surefoot.learning.loop import Loop

        loop = Loop(self._settings, self._store, self._prober)
        [step] = self._store.steps.get([step_id])
        self._counters.add("lessons", loop.learn(step, provider).result)

        if not self._narrowing_rest.seconds_left:
            began = time.monotonic()
            self._note_withdrawn(upkeep.after_outcomes(loop))
            upkeep.add_counter_examples(loop)
            self._narrowing_rest.start(_REST * (time.monotonic() - began))
            upkeep.try_again(loop, outages := Outages(), provider)
            outages.raise_if_any()

    def _recheck(self) -> None:
        self._draining.wait(max(self._recheck_rest.seconds_left, 1))
        graded, self._graded = self._graded, set()
        if graded and self._store.switch.read().revision:
            self._writer.flush(_OUTCOME_SECONDS)
            self._in_turn(self._upkeep, partial(self.recheck_now, graded))

    def recheck_now(self, graded: set[str]) -> None:
        """Retire or flag the guidelines that these runs' outcomes speak against."""
        from surefoot.learning import upkeep
        from surefoot.learning.loop import Loop

        began = time.monotonic()
        self._note_withdrawn(upkeep.after_outcomes(Loop(self._settings, self._store, self._prober), graded))
        self._recheck_rest.start(_REST * (time.monotonic() - began))

    def _note_withdrawn(self, guidelines: list[Guideline]) -> None:
        for guideline in guidelines:
            standing = "retired" if guideline.status == "retired" else "flagged"
            self._counters.warn("guidelines", standing, id=guideline.id, why=guideline.explanation)
