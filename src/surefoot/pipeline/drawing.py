"""Makes the draws that steadying asks for, through the entrance's own way of sending a request."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextvars import copy_context
from functools import partial
from typing import Generic, Protocol, TypeVar

from surefoot.background import Workers
from surefoot.embeddings.embedder import without_loading
from surefoot.pipeline.tracking import TrackedCall
from surefoot.probing.prober import Prober
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.bodies import SEEDS, sent_params, without
from surefoot.providers.loops import in_thread
from surefoot.records import Injection, Json, Probe, Response, Steadied, Step
from surefoot.steadying.checks import Checker
from surefoot.steadying.draws import Draw, Order, Steadier
from surefoot.telemetry.monitoring import Counters

T = TypeVar("T")

_TOO_LATE = "No reply came within steady.timeout."


class Sender(Protocol[T]):
    """How an entrance calls the model. `T` is what it hands back to its agent."""

    def send(self, body: Json | None) -> T:
        """The agent's own call, with any `body` in place of its request. Raises what that call does."""

    def hold(self, result: T) -> tuple[T, Response]:
        """Read a result to its end. Returns one that plays it again, errors included, and its record."""

    def draw(self, body: Json) -> tuple[T | None, Response]:
        """Send and hold a further sample, past any cache. A failure is in the record."""


class AsyncSender(Protocol[T]):
    async def asend(self, body: Json | None) -> T: ...
    async def ahold(self, result: T) -> tuple[T, Response]: ...
    async def adraw(self, body: Json) -> tuple[T | None, Response]: ...


class Steadying:
    """What all steadied steps of one pipeline share."""

    def __init__(self, checker: Checker, prober: Prober, counters: Counters) -> None:
        self.checker = checker
        self.prober = prober
        self.counters = counters
        self.is_on = checker.settings.checks or checker.settings.vote != "off"
        self.workers = Workers("surefoot-steady", threads=1024, waiting=0)


class Drawing(Generic[T]):
    """One step's further draws. Whatever goes wrong here, the agent gets the first reply."""

    def __init__(
        self,
        shared: Steadying,
        call: TrackedCall,
        injections: tuple[Injection, ...],
        pin: Callable[[Injection], bool],
    ) -> None:
        self._shared = shared
        self._counters = shared.counters
        self._request = call.request
        self._injections = injections
        self._newest = call.history.newest
        self._pin = pin
        self._skipped: str | None = None
        self._steadier: Steadier[T] | None = None
        self._probe: Probe | None = None
        self._deadline = 0.0

    def run(self, first: T, sender: Sender[T]) -> T:
        if not self._may_draw():
            return first
        first, response = sender.hold(first)
        steadier = self._begin(first, response)
        with self._counters.guard("steadying"):
            while order := self._next(steadier):
                body = self._body(order.advice)
                jobs = [partial(copy_context().run, sender.draw, body) for _ in range(order.samples)]
                futures = [future for job in jobs if (future := self._shared.workers.submit(job))]
                done = wait(futures, self._deadline - time.monotonic()).done
                steadier.draws += _draws(order, [future.result() for future in futures if future in done])
            return steadier.chosen.result or first
        steadier.chosen = steadier.draws[0]
        return first

    async def arun(self, first: T, sender: AsyncSender[T]) -> T:
        if not self._may_draw():
            return first
        first, response = await sender.ahold(first)
        steadier = self._begin(first, response)
        with self._counters.guard("steadying"):
            # Comparing runs the embedder, a pin waits for the store, and a user's check may be slow.
            while order := await in_thread(self._shared.workers, partial(self._next, steadier)):
                body = self._body(order.advice)
                tasks = [asyncio.ensure_future(sender.adraw(body)) for _ in range(order.samples)]
                try:
                    done, _ = await asyncio.wait(tasks, timeout=self._deadline - time.monotonic())
                finally:
                    for task in tasks:
                        task.cancel()
                steadier.draws += _draws(order, [task.result() for task in tasks if task in done])
            return steadier.chosen.result or first
        steadier.chosen = steadier.draws[0]
        return first

    def add_to(self, step: Step) -> None:
        """Put the other draws, and their cost, in the step's record."""
        if (steadier := self._steadier) is None:
            step.steadied = Steadied(skipped=self._skipped)
            return
        step.steadied, step.probe = steadier.record(), self._probe
        step.response = steadier.with_all_costs(step.response)
        if steadier.chosen.reply and step.response.status == "ok":
            step.findings = steadier.chosen.findings
        self._counters.add("steadied", "changed" if step.steadied.changed else "kept")
        self._counters.add("extra_samples", amount=step.steadied.samples - 1)

    def _may_draw(self) -> bool:
        with self._counters.guard("steadying"):
            request = self._request
            if why := PROTOCOLS[request.protocol].why_not_probe(request):
                self._skip("unsafe", why)
            elif sent_params(request).get("n") not in (None, 1):
                self._skip("several_choices", "it asks for several replies")
            elif self._newest is None:
                self._skip("no_message", "it has no message to answer")
            elif self._shared.prober.budget.backoff.paused:
                self._skip("rate_limited", "the provider is limiting the rate")
            return self._skipped is None
        return False

    def _skip(self, code: str, why: str) -> None:
        self._skipped = why
        self._counters.warn("steadying_skipped", code, why=why)

    def _begin(self, first: T, response: Response) -> Steadier[T]:
        checker = self._shared.checker
        self._deadline = time.monotonic() + checker.settings.timeout
        self._steadier = Steadier(self._request, checker, self._shared.prober.comparer, Draw(first, response))
        return self._steadier

    @without_loading()
    def _next(self, steadier: Steadier[T]) -> Order | None:
        """What to draw next. Once there is nothing, the chosen reply is ready to be handed over."""
        if (order := steadier.next()) and time.monotonic() < self._deadline:
            return order
        if failed := [draw for draw in steadier.draws[1:] if draw.reply is None]:
            self._counters.warn("draws_failed", "", len(failed), error=failed[0].response.error)
        if len(steadier.voters) > 1 and self._shared.prober.sampler.is_warm(self._request):
            self._probe = self._shared.prober.from_votes(
                self._request, [each.response for each in steadier.voters]
            )
        if (advice := steadier.chosen.advice) and not self._pin(self._repair(advice)):
            self._counters.warn("steadying_skipped", "pinned_before")
            steadier.chosen, self._probe = steadier.draws[0], None
        return None

    def _repair(self, advice: str) -> Injection:
        return Injection(advice, after=self._newest)

    def _body(self, advice: str | None) -> Json:
        """A seed would bring the same sample again. All else stays, so that any draw can be the reply."""
        added = dict.fromkeys([*self._injections, *([self._repair(advice)] if advice else ())])
        return without(PROTOCOLS[self._request.protocol].body(self._request, list(added)), SEEDS)


def _draws(order: Order, back: list[tuple[T | None, Response]]) -> list[Draw[T]]:
    late = [(None, Response("incomplete", error=_TOO_LATE))] * (order.samples - len(back))
    return [Draw(result, response, order.advice) for result, response in (*back, *late)]
