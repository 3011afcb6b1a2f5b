"""Sends a function's model calls through the pipeline."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.pipeline.exchange import Exchange
from surefoot.pipeline.runs import Labels
from surefoot.protocols import Protocol, of_function
from surefoot.providers.litellm_objects import read_call, read_result
from surefoot.providers.live_call import LiveCall, preset_arguments
from surefoot.providers.via_litellm import nested
from surefoot.records import Json, Response
from surefoot.wrapper.run import current_run
from surefoot.wrapper.sending import AwaitingSender, BlockingSender, Invocation
from surefoot.wrapper.streams import Result, tapped

Function = Callable[..., Any]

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
                    home,
                    protocol or of_function(getattr(function, "__name__", ""), kwargs),
                    target,
                    args[method:],
                    kwargs,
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
    """Whatever fails on our side, the function is called and its result or error goes back as it is."""

    def __init__(self, pipeline: Pipeline, exchange: Exchange, invocation: Invocation) -> None:
        self._pipeline = pipeline
        self._exchange = exchange
        self._invocation = invocation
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
        if exchange is None:
            return None
        return cls(
            pipeline, exchange, Invocation(exchange, pipeline.counters, function, positional, arguments)
        )

    def run(self) -> Any:
        try:
            result = self._exchange.call(BlockingSender(self._invocation))
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                self._exchange.share()
            raise
        # A lambda can hide that a function is asynchronous.
        if inspect.isawaitable(result.value):
            return self.arun(result.value)
        answered = self._answered(result)
        if answered is result.value:  # not a stream, whose step is yet to end
            self._exchange.share()
        return answered

    async def arun(self, begun: Awaitable[Any] | None = None) -> Any:
        try:
            result = await self._exchange.acall(AwaitingSender(self._invocation, begun))
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                await self._pipeline.aside(self._exchange.share)
            raise
        with self._pipeline.counters.guard("recording"):
            self._loop = asyncio.get_running_loop()
        answered = self._answered(result)
        if answered is result.value:
            await self._pipeline.aside(self._exchange.share)
        return answered

    def _answered(self, result: Result) -> Any:
        protocol, counters = self._invocation.protocol, self._pipeline.counters
        with counters.guard("recording"):
            finish = self._finisher(result.value)
            if isinstance(result.value, Iterator | AsyncIterator):
                return tapped(result, protocol, counters, self._exchange.watch, finish)
            finish(read_result(protocol, result.value), None)
        return result.value

    def _failed(self, error: BaseException) -> None:
        with self._pipeline.counters.guard("recording"):
            self._finisher(None)(Response("incomplete"), error)

    def _finisher(self, result: Any) -> Callable[[Response, BaseException | None], None]:
        timeout = self._pipeline.settings.probe.timeout
        invocation = self._invocation
        made = LiveCall(invocation.function, invocation.arguments, result, timeout=timeout, loop=self._loop)

        def finish(response: Response, error: BaseException | None) -> None:
            # Being cancelled or interrupted is no error of the call's.
            if isinstance(error, Exception):
                response.status, response.error = "error", invocation.note_failure(error)
            self._exchange.finish(response, made.route(), made)

        return finish


def _is_async(function: Function) -> bool:
    """The OpenAI SDK hides its async methods under a plain decorator."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__))) or (
        inspect.ismethod(function) and inspect.iscoroutinefunction(inspect.unwrap(function))
    )


def _positional_names(protocol: Protocol, function: Function, count: int) -> tuple[str, ...]:
    if not count:
        return ()
    parameters = inspect.signature(function).parameters.values()
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    usual = protocol.litellm_positional
    return (names if usual[0] in names or usual[1] in names else usual)[:count]
