"""One model call on its way through the pipeline."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from surefoot.guidelines.library import Query
from surefoot.guidelines.wording import block
from surefoot.pipeline.conversations import Tip
from surefoot.pipeline.history import History, fingerprint
from surefoot.pipeline.placing import Place, as_injections
from surefoot.protocols import PROTOCOLS
from surefoot.records import (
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
    from surefoot.providers import Provider


class Exchange:
    """Call `guide` or `aguide`, send `body()`, then `finish`. None of them raises."""

    def __init__(
        self, pipeline: Pipeline, request: Request, history: History, place: Place, *, named: bool
    ) -> None:
        self.request = request
        self.run = place.run
        self._pipeline = pipeline
        self._history = history
        self._place = place
        self._tip = Tip(new_id(), place.run, history.key, history.marks, time.time(), place.injections, named)
        self._sent_at = time.perf_counter()
        self._finished = False
        pipeline.conversations.add(self._tip)

    @property
    def injections(self) -> tuple[Injection, ...]:
        return self._tip.injections

    def guide(self) -> None:
        """Add the guidelines that fit. May wait for the embedder and for the pins' commit."""
        if query := self._query():
            self._retrieve(query)

    async def aguide(self) -> None:
        """As `guide`, leaving the event loop only where there is something to wait for."""
        if query := self._query():
            await asyncio.to_thread(self._retrieve, query)

    def body(self) -> Json:
        """The caller's request with the injected text. Without `injections`, send the original instead."""
        return PROTOCOLS[self.request.protocol].body(self.request, self.injections)

    def watch(self, peek: Callable[[], Response]) -> None:
        """Say how to read a stream so far, since an agent may act on it before it ends."""
        self._tip.peek = peek

    def finish(self, response: Response, route: Route, provider: Provider | None) -> None:
        """Record the step, once. `provider` repeats the call as it was made, for a probe."""
        if self._finished:
            return
        self._finished = True
        pipeline, tip = self._pipeline, self._tip
        with pipeline.counters.guard("recording"):
            pipeline.conversations.settle(tip, response)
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
                reply_key=fingerprint(tip.replies[0]) if tip.replies else None,
            )
            pipeline.record(step, provider)

    def _query(self) -> Query | None:
        """What to retrieve with, or None where no guideline could apply."""
        run, place, history = self.run, self._place, self._history
        if run.arm != GUIDED or place.settled or history.newest is None:
            return None
        with self._pipeline.counters.guard("retrieval"):
            if run.revision == 0:
                return None
            query = Query(
                agent=run.agent,
                cue=history.cue,
                situation=history.situation,
                revision=run.revision or 0,
                first_sight=place.parent is None and not place.injections,
                compared=run.assignment != "mode",
                given=place.injections,
            )
            if self._pipeline.library.could_apply(query):
                return query
        return None

    def _retrieve(self, query: Query) -> None:
        pipeline, history = self._pipeline, self._history
        with pipeline.counters.guard("retrieval"):
            placed: dict[Placement, list[Guideline]] = {}
            for guideline in pipeline.library.select(query):
                # Past the opening, the system text has been sent and may not change.
                placed.setdefault(guideline.placement if history.is_opening else "step", []).append(guideline)
            pins = [
                Pin(
                    self.run.id,
                    history.key,
                    where,
                    block(g.text for g in chosen),
                    tuple(g.id for g in chosen),
                )
                for where, chosen in placed.items()
            ]
            if pins:
                with pipeline.counters.guard("pinning"):
                    pins = pipeline.store.pins.commit(replace(self.run), pins)
                    self._tip.injections += as_injections(pins, history)
                    for pin in pins:
                        pipeline.counters.add("injections", pin.placement, len(pin.guidelines))
        self._sent_at = time.perf_counter()
