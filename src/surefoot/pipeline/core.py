"""The one pipeline behind the wrapper and the proxy."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import wait
from contextvars import copy_context
from functools import partial
from importlib import import_module
from typing import TypeVar

from surefoot.background import Workers
from surefoot.config import CustomEmbedder, Settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import StoreError
from surefoot.guidelines.retrieval import Library
from surefoot.learning.background import BackgroundLearning
from surefoot.pipeline.conversations import Conversations
from surefoot.pipeline.drawing import Steadying
from surefoot.pipeline.exchange import Exchange
from surefoot.pipeline.injection import Injector
from surefoot.pipeline.recording import Recorder
from surefoot.pipeline.runs import Labels, LiveRuns
from surefoot.pipeline.shared_tracking import SharedTracker
from surefoot.pipeline.tracking import Tracker
from surefoot.probing.background import OnlineProbes
from surefoot.probing.budget import Budget
from surefoot.probing.prober import Prober
from surefoot.providers.loops import in_thread
from surefoot.providers.routes import Routes
from surefoot.records import Injection, Outcome, Request, Run
from surefoot.steadying.checks import Checker
from surefoot.store import Graded, Store, UnknownRunError, Writer
from surefoot.store.folder import DataFolder
from surefoot.telemetry.monitoring import Counters
from surefoot.telemetry.tracing import Tracing

T = TypeVar("T")

FLUSH_SECONDS = 10.0
_WARMED_TEXTS = 2000
# How long a process may take to get ready, with a model of ours and with the user's own function.
_WARM_SECONDS = 60.0
_WARM_FUNCTION_SECONDS = 5.0
# Runs and conversations held in memory. Older ones are found through the store, which a replica asks first
# in any case.
_REMEMBERED = 10_000
_REMEMBERED_BY_A_REPLICA = 2500
# How long a run that has just ended in another process may take to reach the store.
_ARRIVAL_SECONDS = 1.0


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.counters = Counters()
        self.store = Store.from_settings(settings, self.counters)
        self.checker = Checker(settings.steady, self.counters, self.store.redactor)
        self.writer = Writer(
            self.store, self.counters, lambda run_id: self.runs.recall(run_id), self.checker.checked
        )
        self.shared = self.store.database.remote
        remembered = _REMEMBERED_BY_A_REPLICA if self.shared else _REMEMBERED
        self.library = Library(settings, self.store, counters=self.counters)
        self.runs = LiveRuns(settings, self.store, self.writer, self.library, self.counters, remembered)
        self.conversations = Conversations(remembered)
        # Async calls wait for their guidelines here. The host's own executor is not ours to fill.
        self._waiters = Workers("surefoot-guide", threads=256, waiting=100_000)
        self._store_waiters = Workers("surefoot-share", threads=256, waiting=100_000)
        budget = Budget(settings.probe, self.store.ledger, live=True)
        routes = Routes(settings, self.store.routes.confirmed, recorded=self.store.routes.recorded)
        prober = Prober(settings, budget, routes)
        self.backoff = prober.budget.backoff  # told when the agent is told to wait, so that we make way
        self.tracing = Tracing(self.store.redactor) if settings.tracing else None
        self.learning = BackgroundLearning(settings, self.store, self.writer, prober, self.counters)
        on_flip = self.learning.learn_later if settings.learn.auto else None
        probes = OnlineProbes(settings, self.writer, prober, self.counters, on_flip)

        # The four stages of a call, in order.
        tracker = SharedTracker if self.shared else Tracker
        self._tracker = tracker(settings, self.store, self.runs, self.conversations, self.counters)
        self._injector = Injector(
            self.store, self.runs, self.learning, self.counters, self._waiters, settings.steady
        )
        self._steadying = Steadying(self.checker, prober, self.counters)
        self._recorder = Recorder(
            settings,
            self.store,
            self.writer,
            self.runs,
            self.conversations,
            probes,
            self.tracing,
            self.counters,
        )

        if isinstance(self.store.database, DataFolder):
            self.store.database.on_replaced = self._note_new_store
        self.writer.resume()

    def begin(
        self,
        request: Request,
        caller: Run | Labels,
        *,
        agent: str | None = None,
        marked_retry: bool = False,
        origin: int = 0,
    ) -> Exchange | None:
        """Find a call's run. None means that Surefoot failed, and the call goes on unrecorded.

        `agent` names who makes the call within a given run, as labels do for themselves. `origin` is
        a number that one conversation's calls are likely to share.
        """
        with self.counters.guard("placing"), self.store.database.urgently():
            call = self._tracker.track(request, caller, agent, marked_retry=marked_retry, origin=origin)
            return Exchange(call, self._injector, self._steadying, self._recorder, self.counters)
        if isinstance(caller, Run) and self.runs.conditions_of(caller).guided and caller.revision:
            self.runs.degrade(caller, "placing")
        return None

    def guide(self, request: Request, run: Run) -> tuple[Injection, ...]:
        """The text that this call would be sent with, for a caller that makes the call itself."""
        call = self._tracker.track(request, run, None, marked_retry=False)
        query = self._injector.query(call)
        return call.position.injections + (self._injector.inject(call, query) if query else ())

    def pinned(self, request: Request, labels: Labels) -> tuple[Injection, ...]:
        """The text pinned to a request's conversation, without making a step of it."""
        with self.counters.guard("placing"), self.store.database.urgently():
            return self._tracker.pinned(request, labels)
        return ()

    async def off_loop(self, job: Callable[[], T]) -> T:
        """Do what may wait for a shared store without holding up the event loop."""
        return (
            await in_thread(self._store_waiters, partial(copy_context().run, job)) if self.shared else job()
        )

    def grade(self, run_id: str, outcome: Outcome) -> None:
        """Returns once the outcome is on disk. Raises UnknownRunError or StoreError."""
        if not self.flush():
            raise StoreError(
                f"The store {self.store.database.name} cannot be written now. Report the outcome again."
            )
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while self.store.runs.get(run_id) is None:
            if time.monotonic() > deadline:
                raise UnknownRunError([run_id])
            time.sleep(0.05)
        self.store.runs.grade({run_id: outcome})
        self.learning.note_outcome(run_id)

    def grade_own(self, run: Run, outcome: Outcome, *, wait: float) -> None:
        """For a caller that must not fail: if the store is slow, the outcome waits in the spool."""
        self.writer.put(Graded(run.id, outcome))
        self.writer.secure(wait)
        with self.counters.guard("upkeep"):
            self.learning.note_outcome(run.id)

    def warm(self, *, fully: bool = False) -> None:
        """Load what guidelines and votes need, since no call waits for that. A download is only begun.

        `fully` is for a server, which should also be ready for guidelines that are yet to come.
        """
        embedder = shared_embedder(self.settings.embedder)

        def load() -> None:
            with self.counters.guard("embedder"):  # or "still loading" would keep the cause out of the log
                if loading := embedder.load():
                    loading.result()
                self.library.warm().result()
                import_module("jsonschema")  # a run's first guided reply may wait for its step's checks
                # Choosing among guidelines that favour no decision compares their texts.
                active = self.store.guidelines.all(status="active") if fully else ()
                embedder.embed([each.text for each in active if not each.decision][:_WARMED_TEXTS])

        needed = self.settings.steady.vote != "off"
        with self.counters.guard("store"):
            needed = needed or self.store.guidelines.any_active()
        # A hosted model is not called, and none is downloaded, on the mere chance of a guideline.
        if not (needed or (fully and not isinstance(self.settings.embedder, CustomEmbedder))):
            return
        if embedder.needs_download():
            if needed:
                self._waiters.submit(load)
        elif warming := self._waiters.submit(load):
            wait([warming], _WARM_FUNCTION_SECONDS if embedder.is_function else _WARM_SECONDS)

    def prune_if_due(self) -> None:
        """For runs that reach the store by another way than a call."""
        self._recorder.prune_if_due()

    def flush(self) -> bool:
        """Put all that is recorded so far on disk. False if the store does not take it in time."""
        return self.writer.flush(FLUSH_SECONDS)

    def finish_background(self, timeout: float) -> None:
        """Give probes and learning this long to end."""
        deadline = time.monotonic() + timeout
        self._recorder.drain(deadline)
        self.learning.drain(deadline)

    def close(self, timeout: float) -> None:
        """Calls made afterwards still work, and open again what they need."""
        self.finish_background(timeout)
        self.writer.close(FLUSH_SECONDS)
        self.library.close()
        self.store.close()

    def _note_new_store(self) -> None:
        name = self.store.database.name
        self.counters.warn("failures", "store_replaced", error=f"{name} was deleted or replaced.")
        self.library.forget()
