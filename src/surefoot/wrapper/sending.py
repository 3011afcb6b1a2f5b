"""How the pipeline calls a wrapped function: as the agent did, and again for steadying."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from surefoot.pipeline.drawing import AsyncSender, Sender
from surefoot.pipeline.exchange import Exchange
from surefoot.privacy.credentials import describe_error
from surefoot.protocols import PROTOCOLS, Protocol
from surefoot.protocols.bodies import SEEDS, without
from surefoot.providers.litellm_objects import read_result, snapshot
from surefoot.providers.live_call import LiveCall, preset_arguments
from surefoot.providers.rate_limits import retry_after_of
from surefoot.providers.via_litellm import SAMPLING, passing_through
from surefoot.records import Json, Response
from surefoot.telemetry.monitoring import Counters
from surefoot.wrapper.streams import Result, aheld, assembled, held


@dataclass(slots=True)
class Invocation:
    """A function and the arguments that the agent gave it."""

    exchange: Exchange
    counters: Counters
    function: Callable[..., Any]
    positional: tuple[str, ...]
    arguments: Json
    _from_litellm: bool = False

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.exchange.request.protocol]

    def call(self, body: Json | None, *, again: bool = False) -> Any:
        arguments = self._resampling() if again else dict(self.arguments)
        if body is not None and again:
            arguments |= self._conversation(body)
        elif body is not None:
            with self.counters.guard("injecting"):
                arguments |= self._conversation(body)
        with passing_through():
            return self.function(*[arguments.pop(name) for name in self.positional], **arguments)

    def read(self, result: Result) -> tuple[Result, Response]:
        self._from_litellm = type(result.value).__module__.startswith("litellm")
        with self.counters.guard("recording"):
            if result.error:
                return result, Response("error", error=self.note_failure(result.error))
            if result.chunks is not None:
                return result, assembled(self.protocol, result.chunks)
            if not isinstance(result.value, Awaitable | Iterator | AsyncIterator):
                return result, read_result(self.protocol, result.value)
        return result, Response("incomplete")

    def note_failure(self, error: Exception) -> str:
        """The error in words, with no key in them."""
        if getattr(error, "status_code", None) == 429:
            self.exchange.note_rate_limit(retry_after_of(error))
        return describe_error(
            error, LiveCall(self.function, self.arguments, None, timeout=0, loop=None).secrets()
        )

    def _resampling(self) -> Json:
        """Without what would bring the first reply again."""
        preset = preset_arguments(self.function)
        arguments = without(self.arguments, (*SEEDS, "litellm_call_id")) | dict.fromkeys(
            preset.keys() & SEEDS
        )
        for name in ("extra_headers", "headers", "metadata"):  # LiteLLM writes into `metadata`
            if isinstance(given := (preset | arguments).get(name), dict):
                arguments[name] = {k: v for k, v in given.items() if "idempotency" not in str(k).lower()}
        if self._from_litellm and getattr(sys.modules.get("litellm"), "cache", None) is not None:
            arguments["cache"] = SAMPLING["cache"]
        return arguments

    def _conversation(self, body: Json) -> Json:
        """The arguments that take injected text. Messages that take none stay the agent's own objects."""
        listed, system = self.protocol.history_field, self.protocol.system_field
        given = self.arguments.get(listed)
        copies = self.protocol.body(self.exchange.request).get(listed, ())
        own = dict(zip(map(id, copies), given, strict=False)) if isinstance(given, list) else {}
        changed = {system: body[system]} if system in body else {}
        return changed | {listed: [own.get(id(message)) or snapshot(message) for message in body[listed]]}


class BlockingSender(Sender[Result]):
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation

    def send(self, body: Json | None) -> Result:
        return Result(self._invocation.call(body))

    def hold(self, result: Result) -> tuple[Result, Response]:
        with passing_through():  # a Router may fall back in mid-stream
            return self._invocation.read(held(result.value) if isinstance(result.value, Iterator) else result)

    def draw(self, body: Json) -> tuple[Result | None, Response]:
        try:
            return self.hold(Result(self._invocation.call(body, again=True)))
        except Exception as error:
            return None, Response("error", error=self._invocation.note_failure(error))


class AwaitingSender(AsyncSender[Result]):
    """`begun` is the agent's own call, where that has been made already."""

    def __init__(self, invocation: Invocation, begun: Awaitable[Any] | None) -> None:
        self._invocation = invocation
        self._begun = begun

    async def send(self, body: Json | None) -> Result:
        with passing_through():
            return Result(await (self._begun or self._invocation.call(body)))

    async def hold(self, result: Result) -> tuple[Result, Response]:
        with passing_through():
            is_stream = isinstance(result.value, AsyncIterator)
            return self._invocation.read(await aheld(result.value) if is_stream else result)

    async def draw(self, body: Json) -> tuple[Result | None, Response]:
        try:
            with passing_through():
                return await self.hold(Result(await self._invocation.call(body, again=True)))
        except Exception as error:
            return None, Response("error", error=self._invocation.note_failure(error))
