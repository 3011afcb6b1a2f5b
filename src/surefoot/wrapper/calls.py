"""Sends a function's model calls through the pipeline."""

from __future__ import annotations

import asyncio
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.pipeline.exchange import Exchange
from surefoot.pipeline.runs import Labels
from surefoot.privacy.credentials import describe_error
from surefoot.protocols import Protocol, of_function
from surefoot.protocols.bodies import SEEDS, without
from surefoot.providers.litellm_objects import is_raw, read_call, read_result, snapshot
from surefoot.providers.live_call import LiveCall, preset_arguments
from surefoot.providers.loops import caller_id
from surefoot.providers.rate_limits import BUSY, retry_after_of, status_of
from surefoot.providers.via_litellm import SAMPLING, nested, passing_through
from surefoot.records import Json, Response
from surefoot.wrapper.raw import beneath_view, raw_aheld, raw_held, read_raw, tap_raw
from surefoot.wrapper.run import current_agent, current_run
from surefoot.wrapper.streams import Result, aheld, assembled, held, tapped
from surefoot.wrapper.usage import StreamUsage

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
    if viewed := beneath_view(function, functools.partial(recorded, pipeline, protocol, active=active)):
        return cast(Function, viewed)
    usage = StreamUsage(function)

    def begin(args: tuple[Any, ...], kwargs: Json, origin: int) -> _Call | None:
        if not nested.get() and active():
            home = pipeline
            if under_eval := evaluated.get():
                under_eval.check()
                home = under_eval.pipeline
            with home.counters.guard("reading"):
                speaks = protocol or of_function(getattr(function, "__name__", ""), kwargs)
                target = functools.partial(function, args[0]) if method else function
                return _begin(home, speaks, target, usage, args[method:], kwargs, origin)
        return None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        begun = begin(args, kwargs, caller_id())
        return function(*args, **kwargs) if begun is None else begun.run()

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        begun = await pipeline.off_loop(functools.partial(begin, args, kwargs, caller_id()))
        return await (function(*args, **kwargs) if begun is None else begun.arun())

    return acall if _is_async(function) else call


def _begin(
    pipeline: Pipeline,
    protocol: Protocol,
    function: Function,
    usage: StreamUsage,
    args: tuple[Any, ...],
    kwargs: Json,
    origin: int,
) -> _Call | None:
    positional = _positional_names(protocol, function, len(args))
    arguments = dict(**dict(zip(positional, args, strict=True)), **kwargs)
    run = current_run(pipeline)
    if run and (model := pipeline.runs.model_for(run.id)):
        arguments["model"] = model
    given = preset_arguments(function) | arguments
    request, asking = read_call(protocol, given), usage.asking(protocol, given)
    exchange = pipeline.begin(request, run or _UNLABELLED, agent=current_agent(pipeline), origin=origin)
    if exchange is None:
        return None
    return _Call(pipeline, exchange, protocol, function, positional, arguments, usage, asking)


@dataclass(slots=True)
class _Call:
    """One call of a wrapped function, and the pipeline's `Sender` for it.

    Whatever fails on our side, the function is called and its result or error goes back as it is.
    """

    _pipeline: Pipeline
    _exchange: Exchange
    _protocol: Protocol
    _function: Function
    _positional: tuple[str, ...]
    _arguments: Json
    _usage: StreamUsage
    _asking: Json  # arguments of ours, which ask for token counts
    _begun: Awaitable[Any] | None = None  # the agent's own call, where that has been made already
    _loop: asyncio.AbstractEventLoop | None = None
    _from_litellm: bool = False

    def run(self) -> Any:
        try:
            result = self._exchange.call(self)
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                self._exchange.share()
            raise
        # A lambda can hide that a function is asynchronous.
        if inspect.isawaitable(result.value):
            self._begun = result.value
            return self.arun()
        answered = self._answered(result)
        if self._exchange.finished:  # not a stream, whose step is yet to end
            self._exchange.share()
        return answered

    async def arun(self) -> Any:
        try:
            result = await self._exchange.acall(self, injected=self._begun is not None)
        except BaseException as error:
            self._failed(error)
            if isinstance(error, Exception):
                await self._pipeline.off_loop(self._exchange.share)
            raise
        with self._pipeline.counters.guard("recording"):
            self._loop = asyncio.get_running_loop()
        answered = self._answered(result)
        if self._exchange.finished:
            await self._pipeline.off_loop(self._exchange.share)
        return answered

    def send(self, body: Json | None) -> Result:
        arguments = dict(self._arguments)
        if body is not None:
            with self._exchange.injecting():
                arguments |= self._conversation(body)
        try:
            return Result(self._invoke(arguments))
        except Exception as error:
            if not self._stops_asking(error):
                raise
        return self.send(body)

    async def asend(self, body: Json | None) -> Result:
        try:
            with passing_through():
                return Result(await (self._begun or self.send(body).value))
        except Exception as error:
            if not self._stops_asking(error):
                raise
        return await self.asend(body)

    def hold(self, result: Result) -> tuple[Result, Response]:
        if is_raw(result.value):
            return self._read(raw_held(result.value))
        return self._read(held(result.value) if isinstance(result.value, Iterator) else result)

    async def ahold(self, result: Result) -> tuple[Result, Response]:
        if is_raw(result.value):
            return self._read(await raw_aheld(result.value))
        return self._read(await aheld(result.value) if isinstance(result.value, AsyncIterator) else result)

    def draw(self, body: Json) -> tuple[Result | None, Response]:
        try:
            return self.hold(Result(self._invoke(self._resampling() | self._conversation(body))))
        except Exception as error:
            return None, Response("error", error=self._note_failure(error))

    async def adraw(self, body: Json) -> tuple[Result | None, Response]:
        try:
            with passing_through():
                return await self.ahold(
                    Result(await self._invoke(self._resampling() | self._conversation(body)))
                )
        except Exception as error:
            return None, Response("error", error=self._note_failure(error))

    def _stops_asking(self, error: Exception) -> bool:
        given = preset_arguments(self._function) | self._arguments
        if refused := bool(self._asking) and self._usage.is_refused(error, given, self._pipeline.counters):
            self._asking = {}
        return refused

    def _invoke(self, arguments: Json) -> Any:
        arguments |= self._asking
        with passing_through():
            return self._function(*[arguments.pop(name) for name in self._positional], **arguments)

    def _resampling(self) -> Json:
        """Without what would bring the first reply again."""
        preset = preset_arguments(self._function)
        arguments = without(self._arguments, (*SEEDS, "litellm_call_id"))
        arguments |= dict.fromkeys(preset.keys() & SEEDS)
        for name in ("extra_headers", "headers", "metadata"):  # LiteLLM writes into `metadata`
            if isinstance(given := (preset | arguments).get(name), dict):
                arguments[name] = {k: v for k, v in given.items() if "idempotency" not in str(k).lower()}
        if headers := self._live_call(None).fresh_headers():
            arguments["extra_headers"] = headers
        if self._from_litellm and getattr(sys.modules.get("litellm"), "cache", None) is not None:
            arguments["cache"] = SAMPLING["cache"]
        return arguments

    def _conversation(self, body: Json) -> Json:
        """The arguments that take injected text. Messages that take none stay the agent's own objects."""
        listed, system = self._protocol.history_field, self._protocol.system_field
        given = self._arguments.get(listed)
        copies = self._protocol.body(self._exchange.request).get(listed, ())
        own = dict(zip(map(id, copies), given, strict=False)) if isinstance(given, list) else {}
        changed = {system: body[system]} if system in body else {}
        return changed | {listed: [own.get(id(message)) or snapshot(message) for message in body[listed]]}

    def _read(self, result: Result) -> tuple[Result, Response]:
        self._from_litellm = type(result.value).__module__.startswith("litellm")
        with self._pipeline.counters.guard("recording"):
            if result.error:
                return result, Response("error", error=self._note_failure(result.error))
            if is_raw(result.value):
                return result, read_raw(result, self._exchange, self._pipeline.counters)
            if result.chunks is not None:
                return result, assembled(self._protocol, result.chunks)
            if not isinstance(result.value, Awaitable | Iterator | AsyncIterator):
                return result, read_result(self._protocol, result.value)
        return result, Response("incomplete")

    def _answered(self, result: Result) -> Any:
        with self._pipeline.counters.guard("recording"):
            finish = functools.partial(self._finish, self._live_call(result.value))
            counters = self._pipeline.counters
            if isinstance(result.value, Iterator | AsyncIterator):
                return tapped(result, self._exchange, counters, finish, hide_usage=bool(self._asking))
            if is_raw(result.value):
                tap_raw(result, self._exchange, counters, finish)
            else:
                finish(read_result(self._protocol, result.value), None)
        return result.value

    def _failed(self, error: BaseException) -> None:
        with self._pipeline.counters.guard("recording"):
            self._finish(self._live_call(None), Response("incomplete"), error)

    def _finish(self, made: LiveCall, response: Response, error: BaseException | None) -> None:
        # Being cancelled or interrupted is no error of the call's.
        if isinstance(error, Exception):
            response.status, response.error = "error", self._note_failure(error)
        self._exchange.finish(response, made.route(), made)

    def _note_failure(self, error: Exception) -> str:
        """The error in words, with no key in them."""
        if status_of(error) in BUSY:
            self._pipeline.backoff.note(retry_after_of(error))
        return describe_error(error, self._live_call(None).secrets())

    def _live_call(self, result: Any) -> LiveCall:
        timeout = self._pipeline.settings.probe.timeout
        return LiveCall(self._function, self._arguments, result, timeout=timeout, loop=self._loop)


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
