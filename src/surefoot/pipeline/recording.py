"""What follows a reply: its step is stored, traced and perhaps probed, and old runs are pruned."""

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot.background import Cooldown, Workers
from surefoot.config import Settings
from surefoot.pipeline.conversations import Conversations, Tip
from surefoot.pipeline.runs import LiveRuns
from surefoot.probing.background import OnlineProbes
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import fingerprint
from surefoot.providers import Provider
from surefoot.records import Step
from surefoot.store import Store, Writer
from surefoot.telemetry.monitoring import Counters
from surefoot.telemetry.tracing import Tracing

_PRUNE_EVERY_SECONDS = 3600.0


@dataclass
class Recorder:
    settings: Settings
    store: Store
    writer: Writer
    runs: LiveRuns
    conversations: Conversations
    probes: OnlineProbes
    tracing: Tracing | None
    counters: Counters
    _pruner: Workers = field(default_factory=partial(Workers, "surefoot-prune", threads=1, waiting=0))
    _pruned: Cooldown = field(default_factory=Cooldown)

    def start(self, tip: Tip) -> Any:
        """Let the next request find a step that is under way. Returns the span that it is made in."""
        self.conversations.add(tip)
        return self.tracing.current() if self.tracing else None

    def record(self, tip: Tip, step: Step, provider: Provider | None, trace_parent: Any) -> None:
        """Never waits. With no `provider`, the step is not probed."""
        chainable = PROTOCOLS[step.request.protocol].may_be_chained(step.request)
        self.conversations.settle(tip, step.response, chainable=chainable)
        step.history_key = tip.key
        step.marks = b"".join(tip.marks) if self.store.redactor.active else b""
        step.reply_key = tip.conversation or (fingerprint(tip.replies[0]) if tip.replies else None)
        trace_probe = None
        if self.tracing:
            with self.counters.guard("tracing"):
                span = self.tracing.step(tip.run, step, trace_parent)
                trace_probe = partial(self.tracing.probe, tip.run, step, span)
        self.counters.add("steps", step.response.status)
        self.writer.put(step)
        self.prune_if_due()
        if provider is not None:
            self.probes.consider(step, provider, trace_probe)

    def share(self, tip: Tip) -> None:
        """Wait until other replicas can see the step, since the next request may go to any."""
        if not self.store.database.remote:
            return
        with self.counters.guard("recording"):
            tip.saved = self.store.database.reachable and self.writer.flush(self.settings.store.timeout)
            at_stake = tip.injections or not tip.named  # its text, or its run and so its arm
            if at_stake and not tip.saved and not tip.run.degraded:
                self.runs.degrade(tip.run, "step_not_shared")

    def prune_if_due(self) -> None:
        if self.settings.retention_days is not None and not self._pruned.seconds_left:
            self._pruned.start(_PRUNE_EVERY_SECONDS)
            self._pruner.submit(partial(self._prune, self.settings.retention_days))

    def drain(self, deadline: float) -> None:
        self.probes.drain(deadline)
        self._pruner.drain(max(deadline - time.monotonic(), 0))

    def _prune(self, days: float) -> None:
        pruning = self.store.pruning
        with self.counters.guard("retention"), self.store.leases.hold("retention") as held:
            if held and (expired := pruning.idle_since(time.time() - days * 86_400)):
                self.counters.add("pruned", amount=pruning.prune(expired).runs)
                pruning.erase(compact=False)
