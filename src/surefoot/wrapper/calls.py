"""Sends a function's model calls through the pipeline."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from surefoot.credentials import describe_error
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.pipeline.exchange import Exchange
from surefoot.pipeline.runs import Labels
from surefoot.protocols import CHAT, RESPONSES, Protocol
from surefoot.providers.litellm_objects import read_call, read_result, snapshot
from surefoot.providers.live_call import LiveCall, preset_arguments
from surefoot.providers.rate_limits import retry_after_of
from surefoot.providers.via_litellm import nested, passing_through
from surefoot.records import Json, Response
from surefoot.wrapper.run import current_run
from surefoot.wrapper.streams import tapped

Function = Callable[..., Any]

_POSITIONAL = {"chat": ("model", "messages"), "responses": ("input", "model")}
_CONVERSATION = {"chat": ("messages",), "responses": ("input", "instructions")}
_UNLABELLED = Labels()


def recorded(
    pipeline: Pipeline,
    protocol: Protocol | None,
    function: Function,
    *,
    active: Callable[[], bool] = lambda: True,
    method: bool = False,
) -> Function:
    """A function that behaves as `function` does. With `method`, its first argument is `self`.

    With no `protocol`, each call's arguments decide it.
    """

    def begin(args: tuple[Any, ...], kwargs: Json) -> _Call | None:
        if not nested.get() and active():
            home = pipeline
            if under_eval := evaluated.get():
                under_eval.check()
                home = under_eval.pipeline
            with home.counters.guard("reading"):
                target = functools.partial(function, args[0]) if method else function
                return _Call.begin(
                    home, protocol or _shape_of(function, kwargs), target, args[method:], kwargs
                )
        return None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        begun = begin(args, kwargs)
        return function(*args, **kwargs) if begun is None else begun.run()

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        begun = await pipeline.aside(functools.partial(begin, args, kwargs))
        return await (function(*args, **kwargs) if begun is None else begun.arun())

    return acall if _is_async(function) else call


class _Call:
    """Whatever fails on our side, the function is called once and its result or error goes back as it is."""

    def __init__(
        self,
        pipeline: Pipeline,
        protocol: Protocol,
        function: Function,
        exchange: Exchange,
        positional: tuple[str, ...],
        arguments: Json,
    ) -> None:
        self._pipeline = pipeline
        self._protocol = protocol
        self._function = function
        self._exchange = exchange
        self._positional = positional
        self._arguments = arguments
        self._loop: asyncio.AbstractEventLoop | None = None

    @classmethod
    def begin(
        cls, pipeline: Pipeline, protocol: Protocol, function: Function, args: tuple[Any, ...], kwargs: Json
    ) -> _Call | None:
        positional = _positional_names(protocol, function, len(args))
        arguments = dict(**dict(zip(positional, args, strict=True)), **kwargs)
        run = current_run(pipeline)
        if run and (model := pipeline.runs.model_for(run.id)):
            arguments["model"] = model
        exchange = pipeline.begin(
            read_call(protocol, preset_arguments(function) | arguments), run or _UNLABELLED
        )
        return cls(pipeline, protocol, function, exchange, positional, arguments) if exchange else None

    def run(self) -> Any:
        try:
            self._exchange.guide()
            with passing_through():
                result = self._send()
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                self._exchange.share()
            raise
        # A lambda can hide that a function is asynchronous.
        if inspect.isawaitable(result):
            return self._awaited(result)
        answered = self._answered(result)
        if answered is result:  # not a stream, whose step is yet to end
            self._exchange.share()
        return answered

    async def arun(self) -> Any:
        async def guided() -> Any:
            await self._exchange.aguide()
            return await self._send()

        return await self._awaited(guided())

    async def _awaited(self, pending: Awaitable[Any]) -> Any:
        try:
            with passing_through():
                result = await pending
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                await self._pipeline.aside(self._exchange.share)
            raise
        with self._pipeline.counters.guard("recording"):
            self._loop = asyncio.get_running_loop()
        answered = self._answered(result)
        if answered is result:
            await self._pipeline.aside(self._exchange.share)
        return answered

    def _send(self) -> Any:
        arguments = dict(self._arguments)
        if self._exchange.injections:
            with self._pipeline.counters.guard("injecting"):
                arguments |= self._conversation()
        return self._function(*[arguments.pop(name) for name in self._positional], **arguments)

    def _conversation(self) -> Json:
        """The arguments that take injected text. Messages that take none stay the agent's own objects."""
        protocol, body = self._protocol, self._exchange.body()
        listed, *others = _CONVERSATION[protocol.name]
        given = self._arguments.get(listed)
        copies = protocol.body(self._exchange.request).get(listed, ())
        own = dict(zip(map(id, copies), given, strict=False)) if isinstance(given, list) else {}
        changed = {name: body[name] for name in others if name in body}
        return changed | {listed: [own.get(id(message)) or snapshot(message) for message in body[listed]]}

    def _answered(self, result: Any) -> Any:
        with self._pipeline.counters.guard("recording"):
            finish = self._finisher(result)
            if isinstance(result, Iterator | AsyncIterator):
                return tapped(result, self._protocol, self._pipeline.counters, self._exchange.watch, finish)
            finish(read_result(self._protocol, result), None)
        return result

    def _failed(self, error: BaseException) -> None:
        with self._pipeline.counters.guard("recording"):
            self._finisher(None)(Response("incomplete"), error)

    def _finisher(self, result: Any) -> Callable[[Response, BaseException | None], None]:
        timeout = self._pipeline.settings.probe.timeout
        made = LiveCall(self._function, self._arguments, result, timeout=timeout, loop=self._loop)

        def finish(response: Response, error: BaseException | None) -> None:
            # Being cancelled or interrupted is no error of the call's.
            if isinstance(error, Exception):
                response.status, response.error = "error", describe_error(error, made.secrets())
                if getattr(error, "status_code", None) == 429:
                    self._exchange.note_rate_limit(retry_after_of(error))
            self._exchange.finish(response, made.route(), made)

        return finish


def _is_async(function: Function) -> bool:
    """The OpenAI SDK hides its async methods under a plain decorator."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__))) or (
        inspect.ismethod(function) and inspect.iscoroutinefunction(inspect.unwrap(function))
    )


def _shape_of(function: Function, kwargs: Json) -> Protocol:
    is_responses = "input" in kwargs or getattr(function, "__name__", "").endswith("responses")
    return RESPONSES if is_responses and "messages" not in kwargs else CHAT


def _positional_names(protocol: Protocol, function: Function, count: int) -> tuple[str, ...]:
    if not count:
        return ()
    parameters = inspect.signature(function).parameters.values()
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    usual = _POSITIONAL[protocol.name]
    return (names if usual[0] in names or usual[1] in names else usual)[:count]
