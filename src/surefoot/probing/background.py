"""Probes every step of a share of live runs in the background."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from surefoot.background import Cooldown, Workers
from surefoot.config import Settings
from surefoot.errors import BudgetError
from surefoot.probing.prober import Prober, flips
from surefoot.probing.sampled import is_sampled
from surefoot.providers import Provider
from surefoot.providers.routes import Caller, route_of
from surefoot.records import Probe, Steadied, Step
from surefoot.store import Probed, Writer
from surefoot.telemetry.monitoring import Counters

_SAME_REPAIR_SECONDS = 60.0

Trace = Callable[[Probe, float], None]  # is given a probe, and when it began


class Jobs:
    """A named queue of background work. A job that fails, or is skipped, is counted under that name."""

    def __init__(self, name: str, counters: Counters, *, threads: int = 1, waiting: int) -> None:
        self.name = name
        self._counters = counters
        self._workers = Workers(f"surefoot-{name}", threads=threads, waiting=waiting)

    def submit(self, job: Callable[[], None], *, quietly: bool = False) -> None:
        """Drops the job if the queue is full, with a warning unless `quietly`."""
        if self._workers.submit(partial(self._run, job)) is None and not quietly:
            self.skipped("queue_full")

    def drain(self, deadline: float) -> None:
        if left := self._workers.drain(max(deadline - time.monotonic(), 0)):
            self.skipped("shutdown", left)

    def skipped(self, reason: str, count: int = 1) -> None:
        self._counters.warn(f"{self.name}_skipped", reason, count)

    def _run(self, job: Callable[[], None]) -> None:
        with self._counters.guard(self.name):
            try:
                job()
            except BudgetError:
                self.skipped("budget")


class OnlineProbes(Jobs):
    """`on_flip` is given the id and provider of each step that there may be something to learn from."""

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        prober: Prober,
        counters: Counters,
        on_flip: Callable[[str, Caller], None] | None,
    ) -> None:
        super().__init__("probes", counters, threads=settings.probe.concurrency, waiting=settings.probe.queue)
        self._rate = settings.probe.rate
        self._writer = writer
        self._prober = prober
        self._on_flip = on_flip
        # Not a TTLCache, which would need a lock on the request path.
        self._repairs: set[str | None] = set()
        self._repairs_expire = Cooldown()

    def consider(self, step: Step, provider: Provider, trace: Trace | None) -> None:
        split = step.probe is not None and len(step.probe.groups) > 1
        if self._on_flip and step.steadied and (split or self._is_new_repair(step.steadied)):
            self._on_flip(step.id, Caller(provider, route_of(step)))
        if step.probe:  # a vote's samples
            self._counters.add("probes", step.probe.shape)
        elif self._rate and step.response.status == "ok" and is_sampled(step.run_id, self._rate):
            self.submit(partial(self._probe, step, provider, trace))

    def _is_new_repair(self, steadied: Steadied) -> bool:
        """Many steps may need the same repair, and learning from one reads them all."""
        if not self._repairs_expire.seconds_left:
            self._repairs.clear()
            self._repairs_expire.start(_SAME_REPAIR_SECONDS)
        is_new = steadied.advice is not None and steadied.advice not in self._repairs
        self._repairs.add(steadied.advice)
        return is_new

    def _probe(self, step: Step, provider: Provider, trace: Trace | None) -> None:
        if self._prober.budget.backoff.paused:
            self._counters.add("probes_skipped", "rate_limited")
            return
        began = time.time()
        probe, error = self._prober.probe(step, provider, sampled=True)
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
            self._on_flip(step.id, Caller(provider, route_of(step)))
