"""One model call on its way through the pipeline."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot.guidelines.prompt import as_injected
from surefoot.guidelines.retrieval import Query
from surefoot.pipeline.conversations import Tip
from surefoot.pipeline.drawing import AsyncSender, Drawing, Sender
from surefoot.pipeline.tracking import Place, as_injections
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History, fingerprint
from surefoot.protocols.tools import declared_tools
from surefoot.records import (
    CONTROL,
    GUIDED,
    Guideline,
    Injection,
    Json,
    Pin,
    Placement,
    Request,
    Response,
    Route,
    Step,
    new_id,
)

if TYPE_CHECKING:
    from surefoot.pipeline.core import Pipeline
    from surefoot.probing.background import Trace
    from surefoot.providers import Provider

T = TypeVar("T")


class Exchange:
    """`call` or `acall` gets the reply, and `finish` records it. Only the model's own errors are raised."""

    def __init__(
        self, pipeline: Pipeline, request: Request, history: History, place: Place, *, named: bool
    ) -> None:
        self.request = request
        self.run = place.run
        self._pipeline = pipeline
        self._history = history
        self._place = place
        self._fixed = pipeline.runs.conditions.get(place.run.id)
        self._library = self._fixed.library if self._fixed else pipeline.library
        self._tip = Tip.of(new_id(), place.run, history, time.time(), place.injections)
        self._tip.named = named
        self._sent_at = time.perf_counter()
        self._guided = self._finished = False
        self._drawing: Drawing[Any] | None = None
        self.trace_parent = pipeline.tracing.current() if pipeline.tracing else None
        pipeline.conversations.add(self._tip)

    @property
    def injections(self) -> tuple[Injection, ...]:
        return self._tip.injections

    @property
    def is_only_link(self) -> bool:
        """Whether the next request could not find its pinned text after a crash without this very step."""
        if self._pipeline.shared:
            return True  # the next request may go to a replica that knows only what is in the store
        if not self.injections:
            return False
        newly_pinned = len(self.injections) > len(self._place.injections)
        return self._chainable or (newly_pinned and not self._tip.named)

    @property
    def _chainable(self) -> bool:
        return PROTOCOLS[self.request.protocol].chains_replies

    @property
    def _is_guided(self) -> bool:
        return self._fixed.guided if self._fixed else self.run.arm == GUIDED

    @property
    def _is_evidence(self) -> bool:
        """Whether the run's outcome may be put down to the guidelines that it met."""
        return self.run.assignment != "mode" and (self._fixed is None or self._fixed.isolated)

    def call(self, sender: Sender[T]) -> T:
        """Add the guidelines that fit, send the request, and steady the reply where that is asked for."""
        if query := self._query():
            self._retrieve(query)
        result = sender.send(self._body())
        drawing: Drawing[T] | None = self._steadying()
        return drawing.run(result, sender) if drawing else result

    async def acall(self, sender: AsyncSender[T]) -> T:
        """As `call`, leaving the event loop only where there is something to wait for."""
        if query := self._query():
            if waiting := self._pipeline.waiters.submit(partial(self._retrieve, query)):
                await asyncio.wrap_future(waiting)
            else:
                self._pipeline.counters.warn("injections_skipped", "queue_full")
        result = await sender.send(self._body())
        drawing: Drawing[T] | None = self._steadying()
        return await drawing.arun(result, sender) if drawing else result

    def watch(self, peek: Callable[[], Response]) -> None:
        """Say how to read a stream so far, since an agent may act on it before it ends."""
        self._tip.peek = peek

    def note_rate_limit(self, retry_after: float | None) -> None:
        """The agent was refused with 429, so Surefoot's own calls make way."""
        self._pipeline.backoff.note(retry_after)

    def finish(self, response: Response, route: Route, provider: Provider | None) -> None:
        """Record the step, once. `provider` repeats the call as it was made, for a probe."""
        if self._finished:
            return
        self._finished = True
        pipeline, tip = self._pipeline, self._tip
        with pipeline.counters.guard("recording"):
            pipeline.conversations.settle(tip, response, chainable=self._chainable)
            step = Step(
                self.run.id,
                self.request,
                response,
                id=tip.step_id,
                started_at=tip.started_at,
                seconds=time.perf_counter() - self._sent_at,
                injections=tip.injections,
                route=route,
                parent=self._place.parent,
                history_key=tip.key,
                marks=b"".join(tip.marks) if pipeline.store.redactor.active else b"",
                reply_key=tip.conversation or (fingerprint(tip.replies[0]) if tip.replies else None),
            )
            if self._drawing:
                with pipeline.counters.guard("steadying"):
                    self._drawing.add_to(step)
            pipeline.record(
                step, provider if self._fixed is None or self._fixed.probed else None, self._traced(step)
            )

    def _traced(self, step: Step) -> Trace | None:
        """Emit the step's span, and say how to emit its probe's."""
        if tracing := self._pipeline.tracing:
            with self._pipeline.counters.guard("tracing"):
                return partial(tracing.probe, self.run, step, tracing.step(self.run, step, self.trace_parent))
        return None

    def share(self) -> None:
        """After `finish`: wait until other replicas can see the step, since the next may go to any."""
        pipeline = self._pipeline
        if not pipeline.shared:
            return
        with pipeline.counters.guard("recording"):
            reachable = pipeline.store.database.reachable
            self._tip.saved = reachable and pipeline.writer.flush(pipeline.settings.store.timeout)
            at_stake = self.injections or not self._tip.named  # its text, or its run and so its arm
            if at_stake and not self._tip.saved and not self.run.degraded:
                pipeline.counters.warn("degraded", "step_not_shared")
                pipeline.runs.change(self.run, degraded=True)

    def _body(self) -> Json | None:
        """The caller's request with the injected text, or None where the original should go."""
        if self.injections:
            with self._pipeline.counters.guard("injecting"):
                return PROTOCOLS[self.request.protocol].body(self.request, self.injections)
        return None

    def _steadying(self) -> Drawing[Any] | None:
        steadying = self._pipeline.steadying
        if steadying.is_on and self._is_guided:
            self._drawing = Drawing(steadying, self.request, self.injections, self._history.newest, self._pin)
        return self._drawing

    def _pin(self, repair: Injection) -> bool:
        """Commit the text of a repair whose reply is about to be used. False if another stands there."""
        if repair not in self.injections:
            pin = Pin(self.run.id, self._history.key, "repair", repair.text, (), ())
            if self._pipeline.store.pins.commit(replace(self.run), [pin]) != [pin]:
                return False
            self._tip.injections += (repair,)
        return True

    def _query(self) -> Query | None:
        """What to retrieve with, or None where no guideline could be injected."""
        run, place, history = self.run, self._place, self._history
        protocol, compared = PROTOCOLS[self.request.protocol], run.assignment != "mode"
        guided = self._is_guided
        concerned = guided or (run.arm == CONTROL and self._is_evidence)
        again, self._guided = self._guided, True
        if again or not concerned or run.revision == 0 or place.settled or history.newest is None:
            return None
        with self._pipeline.counters.guard("retrieval"):
            query = Query(
                agent=run.agent,
                model=self.request.model,
                cue=history.cue,
                situation=history.situation,
                revision=run.revision or 0,
                first_sight=place.parent is None and not place.injections,
                compared=compared,
                given=place.injections,
                system=protocol.system_text(self.request) if history.is_opening else "",
            )
            if self._library.could_apply(query):
                query = replace(query, tools=frozenset(declared_tools(self.request)))
                if guided:
                    return query
                self._pipeline.learning.match_later(run, query, self._library)
        return None

    def _retrieve(self, query: Query) -> None:
        pipeline, history = self._pipeline, self._history
        with pipeline.counters.guard("retrieval"):
            placed: dict[Placement, list[Guideline]] = {}
            selected = self._library.select(query)
            if self._is_evidence:
                pipeline.learning.note_matches(self.run, selected)
            for guideline in selected:
                # Past the opening, the system text has been sent and may not change.
                placed.setdefault(guideline.placement if history.is_opening else "step", []).append(guideline)
            pins = [
                Pin(
                    self.run.id,
                    history.key,
                    where,
                    as_injected(chosen),
                    tuple(g.id for g in chosen),
                    tuple(g.version for g in chosen),
                )
                for where, chosen in placed.items()
            ]
            if pins:
                with pipeline.counters.guard("pinning"):
                    pins = pipeline.store.pins.commit(replace(self.run), pins)
                    # Within a provider's conversation, the same words twice have the same anchor.
                    given = {added.text for added in self.injections}
                    pins = [pin for pin in pins if pin.text not in given]
                    self._tip.injections += as_injections(pins, history)
                    for pin in pins:
                        pipeline.counters.add("injections", pin.placement, len(pin.guidelines))
        self._sent_at = time.perf_counter()
