"""Probes a share of live steps in the background."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from surefoot.background import Workers
from surefoot.config import Settings
from surefoot.errors import BudgetError
from surefoot.monitoring import Counters
from surefoot.providers import Provider
from surefoot.records import Step
from surefoot.stability.probing import Prober, flips
from surefoot.store import Probed, Writer

# After a rate limit, the provider's capacity is left to the agent for this long.
PAUSE_SECONDS = 60.0
# Our own generator: drawing from the global one would disturb a host that seeds it.
_chance = random.SystemRandom()


class OnlineProbes:
    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        prober: Prober,
        counters: Counters,
        on_flip: Callable[[str, Provider], None] | None,
    ) -> None:
        self._rate = settings.probe.rate
        self._writer = writer
        self._prober = prober
        self._counters = counters
        self._on_flip = on_flip
        self._workers = Workers(
            "surefoot-probe", threads=settings.probe.concurrency, waiting=settings.probe.queue
        )
        self._paused_until = 0.0

    def consider(self, step: Step, provider: Provider) -> None:
        chosen = self._rate and step.response.status == "ok" and _chance.random() < self._rate
        if chosen and self._workers.submit(partial(self._try, step, provider)) is None:
            self._counters.warn("probes_skipped", "queue_full")

    def drain(self, deadline: float) -> None:
        if left := self._workers.drain(max(deadline - time.monotonic(), 0)):
            self._counters.warn("probes_skipped", "shutdown", left)

    def _try(self, step: Step, provider: Provider) -> None:
        if time.monotonic() < self._paused_until:
            self._counters.add("probes_skipped", "rate_limited")
            return
        with self._counters.guard("probes"):
            try:
                self._probe(step, provider)
            except BudgetError:
                self._counters.warn("probes_skipped", "budget")

    def _probe(self, step: Step, provider: Provider) -> None:
        probe, error = self._prober.probe(step, provider)
        self._writer.put(Probed(step.run_id, step.id, step.started_at, probe))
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
        if self._on_flip and flips(replace(step, probe=probe), self._prober.comparer):
            self._on_flip(step.id, provider)
