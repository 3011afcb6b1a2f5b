"""Probes a share of live steps, and learns from the unstable ones, in the background."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from surefoot.background import Workers
from surefoot.config import Settings
from surefoot.errors import BudgetError
from surefoot.guidelines.learning import Learner, flips
from surefoot.monitoring import Counters
from surefoot.providers import Provider
from surefoot.records import Step
from surefoot.stability.budget import Budget
from surefoot.stability.probing import Prober
from surefoot.store import Store, Writer

# After a rate limit, the provider's capacity is left to the agent for this long.
PAUSE_SECONDS = 60.0
# An outcome says which decision is right, so learning gives it a moment to arrive.
_OUTCOME_SECONDS = 5.0
# Our own generator: drawing from the global one would disturb a host that seeds it.
_chance = random.SystemRandom()


class Online:
    def __init__(self, settings: Settings, store: Store, writer: Writer, counters: Counters) -> None:
        self._settings = settings
        self._store = store
        self._writer = writer
        self._counters = counters
        self._prober = Prober(settings, Budget(settings.probe, store.ledger))
        self._probing = Workers(
            "surefoot-probe", threads=settings.probe.concurrency, waiting=settings.probe.queue
        )
        self._learning = Workers("surefoot-learn", threads=1, waiting=settings.probe.queue)
        self._rechecking = Workers("surefoot-recheck", threads=1, waiting=1)
        self._draining = threading.Event()
        self._paused_until = 0.0

    def consider(self, step: Step, provider: Provider) -> None:
        rate = self._settings.probe.rate
        if rate and step.response.status == "ok" and _chance.random() < rate:
            self._submit(self._probing, "probes", partial(self._probe, step, provider))

    def note_outcome(self) -> None:
        if self._settings.learn.auto:
            # A full queue is no loss: the check that is waiting will see this outcome too.
            self._rechecking.submit(partial(self._run, "learning", self._recheck))

    def drain(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._draining.set()
        for name, workers in (
            ("probes", self._probing),
            ("learning", self._learning),
            ("learning", self._rechecking),
        ):
            if left := workers.drain(max(deadline - time.monotonic(), 0)):
                self._counters.warn(f"{name}_skipped", "shutdown", left)
        self._draining.clear()

    def _submit(self, workers: Workers, name: str, job: Callable[[], None]) -> None:
        if workers.submit(partial(self._run, name, job)) is None:
            self._counters.warn(f"{name}_skipped", "queue_full")

    def _run(self, name: str, job: Callable[[], None]) -> None:
        with self._counters.guard(name):
            try:
                job()
            except BudgetError:
                self._counters.warn(f"{name}_skipped", "budget")

    def _probe(self, step: Step, provider: Provider) -> None:
        if time.monotonic() < self._paused_until:
            self._counters.add("probes_skipped", "rate_limited")
            return
        probe, error = self._prober.probe(step, provider)
        self._store.steps.save_probe(step.id, probe)
        if probe.skipped:
            self._counters.add("probes_skipped", "unsafe")
            return
        self._counters.add("probes", probe.shape)
        for reason, count in probe.discarded.items():
            self._counters.add("samples_discarded", reason, count)
        if error is not None:
            self._counters.failed("probes", error)
            if error.status == 429:
                self._paused_until = time.monotonic() + PAUSE_SECONDS
        if self._settings.learn.auto and flips(replace(step, probe=probe), self._prober.comparer):
            ready_at = time.monotonic() + _OUTCOME_SECONDS
            self._submit(self._learning, "learning", partial(self._learn, step.id, provider, ready_at))

    def _learn(self, step_id: str, provider: Provider, ready_at: float) -> None:
        self._draining.wait(max(ready_at - time.monotonic(), 0))
        self._writer.flush(_OUTCOME_SECONDS)
        learner = Learner(self._settings, self._store, self._prober)
        for step in self._store.steps.get([step_id]):
            self._counters.add("lessons", learner.learn(step, provider).result)
        learner.recheck()

    def _recheck(self) -> None:
        self._draining.wait(_OUTCOME_SECONDS)  # so that a stream of outcomes is checked in batches
        Learner(self._settings, self._store, self._prober).recheck()
