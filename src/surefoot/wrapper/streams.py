"""Passes a stream on untouched, and records what the agent read of it."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from surefoot.pipeline.exchange import Exchange
from surefoot.protocols import Protocol
from surefoot.providers.litellm_objects import plain, with_hidden
from surefoot.providers.prices import add_list_price
from surefoot.providers.via_litellm import passing_through
from surefoot.records import Response
from surefoot.telemetry.monitoring import Counters

Finish = Callable[[Response, BaseException | None], None]


class Result(NamedTuple):
    """What a wrapped function returned. A stream that has been read already comes with its chunks."""

    value: Any
    chunks: list[Any] | None = None
    error: Exception | None = None  # that ended them


def held(stream: Any) -> Result:
    chunks: list[Any] = []
    try:
        with passing_through():  # a Router may fall back in mid-stream
            chunks.extend(stream)
    except Exception as error:
        return Result(stream, chunks, error)
    return Result(stream, chunks)


async def aheld(stream: Any) -> Result:
    chunks = []
    try:
        with passing_through():
            async for chunk in stream:
                chunks.append(chunk)
    except Exception as error:
        return Result(stream, chunks, error)
    return Result(stream, chunks)


def assembled(protocol: Protocol, chunks: list[Any]) -> Response:
    assembler = protocol.assembler()
    for chunk in chunks:
        assembler.add(plain(chunk))
    return _priced(assembler.result(done=True), chunks[-1] if chunks else None)


def _priced(response: Response, last: Any) -> Response:
    return add_list_price(with_hidden(response, last), getattr(last, "model", None) or "")


class Replay:
    """Gives a held stream's chunks again, and then its error."""

    def __init__(self, result: Result) -> None:
        self._chunks = deque(result.chunks or ())
        self._error = result.error

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._take(StopIteration)

    async def __anext__(self) -> Any:
        return self._take(StopAsyncIteration)

    def _take(self, end: type[Exception]) -> Any:
        if self._chunks:
            return self._chunks.popleft()
        error, self._error = self._error, None
        raise error or end


def tapped(
    result: Result, exchange: Exchange, counters: Counters, finish: Finish, *, hide_usage: bool
) -> Any:
    """A stand-in with just the stream's own ways of iterating, since callers test for those."""
    copy = _Copy(exchange.protocol, counters, finish, hide_usage=hide_usage)
    exchange.watch(copy.assembler.result)
    stream = result.value
    source = stream if result.chunks is None else Replay(result)
    if hasattr(stream, "__next__"):
        return (_EitherStream if hasattr(stream, "__anext__") else _SyncStream)(stream, source, copy)
    return _AsyncStream(stream, source, copy)


class _Copy:
    def __init__(self, protocol: Protocol, counters: Counters, finish: Finish, *, hide_usage: bool) -> None:
        self.assembler = protocol.assembler()
        self._protocol = protocol
        self._hide_usage = hide_usage
        self._counters = counters
        self._finish: Finish | None = finish
        self._last: Any = None

    def add(self, chunk: Any) -> bool:
        """Whether the agent is to get the chunk: not one that only answers our request for token counts."""
        before, self._last = self._last, chunk
        with self._counters.guard("recording"):
            self.assembler.add(event := plain(chunk))
            if self._hide_usage and self._protocol.is_usage_alone(event):
                if isinstance(hidden := getattr(before, "_hidden_params", None), dict):
                    hidden["usage"] = chunk.usage  # where LiteLLM leaves them for a caller that did not ask
                return False
        return True

    def end(self, error: BaseException | None = None) -> None:
        finish, self._finish = self._finish, None
        if finish is not None:
            with self._counters.guard("recording"):
                done = isinstance(error, StopIteration | StopAsyncIteration)
                finish(_priced(self.assembler.result(done=done), self._last), None if done else error)


class _Stream:
    __slots__ = ("__weakref__", "_surefoot_copy", "_surefoot_source", "_surefoot_stream")
    _surefoot_stream: Any
    _surefoot_source: Any
    _surefoot_copy: _Copy

    def __init__(self, stream: Any, source: Any, copy: _Copy) -> None:
        object.__setattr__(self, "_surefoot_source", source)
        object.__setattr__(self, "_surefoot_stream", stream)
        object.__setattr__(self, "_surefoot_copy", copy)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Frameworks check `isinstance(reply, CustomStreamWrapper)`."""
        return type(self._surefoot_stream)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_surefoot_stream"), name)
        if name not in ("close", "aclose"):
            return found

        def close() -> Any:
            self._surefoot_copy.end()
            return found()

        async def aclose() -> Any:
            return await close()

        return aclose if inspect.iscoroutinefunction(found) else close

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._surefoot_stream, name, value)

    def __del__(self) -> None:
        self._surefoot_copy.end()


class _SyncStream(_Stream):
    __slots__ = ()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            with passing_through():
                chunk = next(self._surefoot_source)
        except BaseException as error:
            self._surefoot_copy.end(error)
            raise
        return chunk if self._surefoot_copy.add(chunk) else next(self)

    def __enter__(self) -> Self:
        self._surefoot_stream.__enter__()
        return self

    def __exit__(self, *details: object) -> Any:
        self._surefoot_copy.end()
        return self._surefoot_stream.__exit__(*details)


class _AsyncStream(_Stream):
    __slots__ = ()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            with passing_through():
                chunk = await anext(self._surefoot_source)
        except BaseException as error:
            self._surefoot_copy.end(error)
            raise
        return chunk if self._surefoot_copy.add(chunk) else await anext(self)

    async def __aenter__(self) -> Self:
        await self._surefoot_stream.__aenter__()
        return self

    async def __aexit__(self, *details: object) -> Any:
        self._surefoot_copy.end()
        return await self._surefoot_stream.__aexit__(*details)


class _EitherStream(_SyncStream, _AsyncStream):
    __slots__ = ()
