"""Looks after guidelines in the background of a live process."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial

from surefoot.background import Workers
from surefoot.config import Settings
from surefoot.errors import BudgetError
from surefoot.guidelines.retrieval import Library, Query
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of
from surefoot.providers import Provider
from surefoot.records import Guideline, Run, Step
from surefoot.store import Matched, Store, Writer
from surefoot.telemetry.monitoring import Counters

# An outcome says which decision is right, so learning gives it a moment to arrive.
_OUTCOME_SECONDS = 5.0
# Housekeeping rests this many times as long as it ran, so that it never takes much of a core.
_REST = 20
_WAITING_MATCHES = 1000
_TURN_SECONDS = 900.0


class Tending:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        writer: Writer,
        prober: Prober,
        counters: Counters,
    ) -> None:
        self._settings = settings
        self._store = store
        self._writer = writer
        self._prober = prober
        self._counters = counters
        self._workers = {
            "matching": Workers("surefoot-match", threads=1, waiting=_WAITING_MATCHES),
            "learning": Workers("surefoot-learn", threads=1, waiting=settings.probe.queue),
            "upkeep": Workers("surefoot-upkeep", threads=1, waiting=1),
        }
        self._graded: set[str] = set()
        self._draining = threading.Event()
        self._rest_until = {"learning": 0.0, "upkeep": 0.0}

    def note_matches(self, run: Run, guidelines: list[Guideline]) -> None:
        if guidelines:
            self._writer.put(*(Matched(each.id, run.id, each.version) for each in guidelines))

    def match_later(self, run: Run, query: Query, library: Library) -> None:
        """Note what a control run would have been given, so that it can be compared with those that were."""
        self._submit("matching", lambda: self.note_matches(run, library.select(query)))

    def learn_later(self, step_id: str, provider: Provider) -> None:
        self._submit("learning", partial(self._learn, step_id, provider, time.monotonic() + _OUTCOME_SECONDS))

    def note_outcome(self, run_id: str) -> None:
        self._graded.add(run_id)
        # A full queue is no loss: the pass that is waiting will see this outcome too.
        self._workers["upkeep"].submit(partial(self._run, "upkeep", self._after_outcomes))

    def drain(self, deadline: float) -> None:
        self._draining.set()
        for name, workers in self._workers.items():
            if left := workers.drain(max(deadline - time.monotonic(), 0)):
                self._counters.warn(f"{name}_skipped", "shutdown", left)
        self._draining.clear()

    def _submit(self, name: str, job: Callable[[], None]) -> None:
        if self._workers[name].submit(partial(self._run, name, job)) is None:
            self._counters.warn(f"{name}_skipped", "queue_full")

    def _run(self, name: str, job: Callable[[], None]) -> None:
        with self._counters.guard(name):
            try:
                job()
            except BudgetError:
                self._counters.warn(f"{name}_skipped", "budget")

    def _learn(self, step_id: str, provider: Provider, ready_at: float) -> None:
        self._draining.wait(max(ready_at - time.monotonic(), 0))
        self._writer.flush(_OUTCOME_SECONDS)
        if self._prober.budget.backoff.paused:
            self._counters.add("learning_skipped", "rate_limited")
        else:
            self._in_turn("learning", partial(self._learn_now, step_id, provider))

    def _in_turn(self, name: str, job: Callable[[], None]) -> None:
        """Processes take turns, so that each finds what the others have done and does not repeat it."""
        with self._store.leases.hold(name, wait=_TURN_SECONDS) as held:
            if held:
                job()
            else:
                self._counters.warn(f"{name}_skipped", "busy_elsewhere")

    def _learn_now(self, step_id: str, provider: Provider) -> None:
        from surefoot.learning import upkeep
        from surefoot.learning.loop import Learner
        from surefoot.learning.recorded import Casebook

        casebook = Casebook(self._settings, self._store)
        [step] = self._store.steps.get([step_id])
        self._counters.add("lessons", Learner(casebook, self._prober).learn(step, provider).result)

        def provider_of(other: Step) -> Provider | None:
            """The caller's client and key are only good for the caller's model."""
            return provider if route_of(other) == route_of(step) else None

        if (began := time.monotonic()) >= self._rest_until["learning"]:
            upkeep.narrow_reaches(casebook)
            self._rest("learning", began)
            upkeep.try_again(casebook, self._prober, provider_of, outages := Outages())
            outages.raise_if_any()

    def _after_outcomes(self) -> None:
        self._draining.wait(max(self._rest_until["upkeep"] - time.monotonic(), 1))
        graded, self._graded = self._graded, set()
        if graded and self._store.switch.read().revision:
            self._writer.flush(_OUTCOME_SECONDS)
            self._in_turn("upkeep", partial(self._weigh, graded))

    def _weigh(self, graded: set[str]) -> None:
        from surefoot.learning import upkeep
        from surefoot.learning.recorded import Casebook

        began = time.monotonic()
        for guideline in upkeep.after_outcomes(Casebook(self._settings, self._store), graded):
            standing = "retired" if guideline.status == "retired" else "flagged"
            self._counters.warn("guidelines", standing, id=guideline.id, why=guideline.reason)
        self._rest("upkeep", began)

    def _rest(self, name: str, began: float) -> None:
        now = time.monotonic()
        self._rest_until[name] = now + _REST * (now - began)
