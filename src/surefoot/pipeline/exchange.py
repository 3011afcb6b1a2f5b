"""One model call from start to end: inject guidelines, send it, steady the reply, record the step."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from surefoot.guidelines.retrieval import Query
from surefoot.pipeline.conversations import Tip
from surefoot.pipeline.drawing import AsyncSender, Drawing, Sender, Steadying
from surefoot.pipeline.injection import Injector
from surefoot.pipeline.recording import Recorder
from surefoot.pipeline.tracking import TrackedCall
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.records import Injection, Json, Response, Route, Step, new_id
from surefoot.telemetry.monitoring import Counters

T = TypeVar("T")


class Exchange:
    """`call` or `acall` gets the reply, and `finish` records it. Only the model's own errors are raised."""

    def __init__(
        self,
        call: TrackedCall,
        injector: Injector,
        steadying: Steadying,
        recorder: Recorder,
        counters: Counters,
    ) -> None:
        self.request = call.request
        self.protocol = PROTOCOLS[call.request.protocol]
        self.run = call.position.run
        self.finished = False
        self._call = call
        self._injector = injector
        self._steadying = steadying
        self._recorder = recorder
        self._counters = counters
        self._tip = Tip.of(new_id(), self.run, call.history, time.time(), call.position.injections)
        self._tip.named, self._tip.hints = call.named, call.hints
        self._sent_at = time.perf_counter()
        self._drawing: Drawing[Any] | None = None
        self.trace_parent = recorder.start(self._tip)

    def call(self, sender: Sender[T]) -> T:
        if query := self._query():
            self._inject(query)
        result = sender.send(self._body())
        drawing: Drawing[T] | None = self._begin_drawing()
        return drawing.run(result, sender) if drawing else result

    async def acall(self, sender: AsyncSender[T], *, injected: bool = False) -> T:
        """As `call`, leaving the event loop only to wait. With `injected`, `call` has done that part."""
        if not injected and (query := self._query()):
            if waiting := self._injector.waiters.submit(partial(self._inject, query)):
                await asyncio.wrap_future(waiting)
            else:
                self._injector.runs.degrade(self.run, "queue_full")
        result = await sender.asend(self._body())
        drawing: Drawing[T] | None = self._begin_drawing()
        return await drawing.arun(result, sender) if drawing else result

    def finish(self, response: Response, route: Route, provider: Provider | None) -> None:
        """Record the step, once. `provider` repeats the call as it was made, for a probe."""
        if self.finished:
            return
        self.finished, tip = True, self._tip
        with self._counters.guard("recording"):
            step = Step(
                self.run.id,
                self.request,
                response,
                id=tip.step_id,
                started_at=tip.started_at,
                seconds=time.perf_counter() - self._sent_at,
                injections=tip.injections,
                route=route,
                parent=self._call.position.parent,
                agent=self._call.sub_agent,
            )
            if self._drawing:
                with self._counters.guard("steadying"):
                    self._drawing.add_to(step)
            self._recorder.record(
                tip, step, provider if self._call.conditions.probed else None, self.trace_parent
            )

    def injecting(self) -> AbstractContextManager[None]:
        """Guards a block that puts the chosen text into the request."""
        return self._injector.runs.guard(self.run, "injecting")

    def share(self) -> None:
        """After `finish`: where replicas share the store, wait until they can see the step."""
        self._recorder.share(self._tip)

    def watch(self, peek: Callable[[], Response]) -> None:
        """Say how to read a stream so far, since an agent may act on it before it ends."""
        self._tip.peek = peek

    @property
    def is_only_link(self) -> bool:
        """Whether the next request could not find its pinned text after a crash without this very step."""
        if not (injections := self._tip.injections):
            return False
        newly_pinned = len(injections) > len(self._call.position.injections)
        return self.protocol.may_be_chained(self.request) or (newly_pinned and not self._call.named)

    def _query(self) -> Query | None:
        query = self._injector.query(self._call)
        with self._counters.guard("injecting"):
            if query and not self.protocol.takes_text(self.request, self._call.history.newest or 0):
                self._counters.warn("injections_skipped", "result_takes_no_text")
                return None
        return query

    def _inject(self, query: Query) -> None:
        self._tip.injections += self._injector.inject(self._call, query)
        self._sent_at = time.perf_counter()

    def _body(self) -> Json | None:
        """The caller's request with the injected text, or None where the original should go."""
        if self._tip.injections:
            with self.injecting():
                return self.protocol.body(self.request, self._tip.injections)
        return None

    def _begin_drawing(self) -> Drawing[Any] | None:
        if self._steadying.is_on and self._call.conditions.guided:
            self._drawing = Drawing(self._steadying, self._call, self._tip.injections, self._pin)
        return self._drawing

    def _pin(self, repair: Injection) -> bool:
        if repair not in self._tip.injections:
            if not self._injector.pin_repair(self._call, repair.text):
                return False
            self._tip.injections += (repair,)
        return True
