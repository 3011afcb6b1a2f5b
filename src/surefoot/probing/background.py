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
from surefoot.probing.prober import Prober, flips
from surefoot.providers import Provider
from surefoot.records import Probe, Steadied, Step
from surefoot.store import Probed, Writer
from surefoot.telemetry.monitoring import Counters

# Our own generator: drawing from the global one would disturb a host that seeds it.
_chance = random.SystemRandom()
_SAME_REPAIR_SECONDS = 60.0

Trace = Callable[[Probe, float], None]  # is given a probe, and when it began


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
        self._repairs: set[str | None] = set()
        self._forget_at = 0.0
        self._workers = Workers(
            "surefoot-probe", threads=settings.probe.concurrency, waiting=settings.probe.queue
        )

    def consider(self, step: Step, provider: Provider, trace: Trace | None) -> None:
        split = step.probe is not None and len(step.probe.groups) > 1
        if self._on_flip and step.steadied and (split or self._is_news(step.steadied)):
            self._on_flip(step.id, provider)
        if step.probe:  # a vote's samples
            self._counters.add("probes", step.probe.shape)
            return
        chosen = self._rate and step.response.status == "ok" and _chance.random() < self._rate
        if chosen and self._workers.submit(partial(self._try, step, provider, trace)) is None:
            self._counters.warn("probes_skipped", "queue_full")

    def _is_news(self, steadied: Steadied) -> bool:
        """Many steps may need the same repair, and learning from one reads them all."""
        if time.monotonic() >= self._forget_at:
            self._repairs, self._forget_at = set(), time.monotonic() + _SAME_REPAIR_SECONDS
        is_news = steadied.advice is not None and steadied.advice not in self._repairs
        self._repairs.add(steadied.advice)
        return is_news

    def drain(self, deadline: float) -> None:
        if left := self._workers.drain(max(deadline - time.monotonic(), 0)):
            self._counters.warn("probes_skipped", "shutdown", left)

    def _try(self, step: Step, provider: Provider, trace: Trace | None) -> None:
        if self._prober.budget.backoff.paused:
            self._counters.add("probes_skipped", "rate_limited")
            return
        with self._counters.guard("probes"):
            try:
                self._probe(step, provider, trace)
            except BudgetError:
                self._counters.warn("probes_skipped", "budget")

    def _probe(self, step: Step, provider: Provider, trace: Trace | None) -> None:
        began = time.time()
        probe, error = self._prober.probe(step, provider)
        self._writer.put(Probed(step.run_id, step.id, step.started_at, probe))
        if probe.skipped:
            self._counters.add("probes_skipped", "unsafe")
            return
        self._counters.add("probes", probe.shape)
        if trace:
            trace(probe, began)
        for reason, count in probe.discarded.items():
            self._counters.add("samples_discarded", reason, count)
        if error is not None:
            self._counters.failed("probes", error)
        if self._on_flip and flips(replace(step, probe=probe), self._prober.comparer):
            self._on_flip(step.id, provider)
