"""Prunes old runs in the background of a live process."""

from __future__ import annotations

import time

from surefoot.background import Workers
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

_EVERY_SECONDS = 3600.0


class Retention:
    def __init__(self, days: float | None, store: Store, counters: Counters) -> None:
        self._days = days
        self._store = store
        self._counters = counters
        self._worker = Workers("surefoot-prune", threads=1, waiting=0)
        self._due_at = 0.0

    def consider(self) -> None:
        if self._days is not None and time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _EVERY_SECONDS
            self._worker.submit(self._prune)

    def drain(self, deadline: float) -> None:
        self._worker.drain(max(deadline - time.monotonic(), 0))

    def _prune(self) -> None:
        pruning, moment = self._store.pruning, time.time() - (self._days or 0) * 86_400
        with self._counters.guard("retention"), self._store.leases.hold("retention") as held:
            if held and (expired := pruning.idle_since(moment)):
                self._counters.add("pruned", amount=pruning.prune(expired).runs)
                pruning.erase(compact=False)
