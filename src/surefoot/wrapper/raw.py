"""Records calls made through the OpenAI SDK's `with_raw_response` and `with_streaming_response`."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from surefoot.pipeline.exchange import Exchange
from surefoot.providers.base import Answer
from surefoot.providers.prices import add_list_price
from surefoot.providers.reply_reader import ReplyReader
from surefoot.records import Response
from surefoot.telemetry.monitoring import Counters
from surefoot.wrapper.streams import Finish, Replay, Result, aheld, held

_VIEWS = ("with_raw_response", "with_streaming_response")


def beneath_view(function: Any, wrap: Callable[[Any], Any]) -> Any:
    """For a method of one of the two, the same over the wrapped method that makes the call. Else None.

    One of them makes no call until its `with` block begins, so it cannot be wrapped from outside.
    """
    method = getattr(function, "__wrapped__", None)
    resource, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
    for view in _VIEWS:
        like = getattr(getattr(resource, view, None), name, None)
        if like is not None and like.__code__ is getattr(function, "__code__", None):
            twin: Any = copy.copy(resource)
            del vars(twin)[view]
            setattr(twin, name, wrap(method))
            return getattr(getattr(twin, view), name)
    return None


def raw_held(raw: Any) -> Result:
    if raw.http_response.is_closed:
        return Result(raw)
    result = held(raw.http_response.stream)
    raw.http_response.stream.close()
    return result._replace(value=raw)


async def raw_aheld(raw: Any) -> Result:
    if raw.http_response.is_closed:
        return Result(raw)
    try:
        return (await aheld(raw.http_response.stream))._replace(value=raw)
    finally:
        await raw.http_response.stream.aclose()


def read_raw(result: Result, exchange: Exchange, counters: Counters) -> Response:
    """The record of a response that the SDK has read, or that is held."""
    reader = _reader(result.value.http_response, exchange, counters)
    for chunk in [result.value.http_response.content] if result.chunks is None else result.chunks:
        reader.feed(chunk)
    return reader.response()


def tap_raw(result: Result, exchange: Exchange, counters: Counters, finish: Finish) -> None:
    """Record the body as the agent reads it, in whichever way, or at once if the SDK has read it."""
    http = result.value.http_response
    if http.is_closed:
        finish(read_raw(result, exchange, counters), None)
        return
    reader = _reader(http, exchange, counters)
    if reader.events:
        exchange.watch(reader.events.peek)
    source = http.stream if result.chunks is None else Replay(result)
    http.stream = _Body(http.stream, source, reader, counters, finish)


def _reader(http: Any, exchange: Exchange, counters: Counters) -> ReplyReader:
    request = exchange.request
    answer = Answer(http.status_code, [], amend=lambda response: add_list_price(response, request.model))
    if not http.is_closed:  # what has been read is decoded already
        answer.encoding = http.headers.get("content-encoding", "")
    return ReplyReader(exchange.protocol, answer, counters, streamed=bool(request.params.get("stream")))


class _Body:
    """Stands in for httpx's stream of a body's bytes."""

    def __init__(
        self, stream: Any, source: Any, reader: ReplyReader, counters: Counters, finish: Finish
    ) -> None:
        self._stream = stream
        self._source = source
        self._reader = reader
        self._counters = counters
        self._finish: Finish | None = finish

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """httpx tells a blocking stream from an asynchronous one by its type."""
        return type(self._stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._source:
                self._reader.feed(chunk)
                yield chunk
        except Exception as error:
            self._end(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._source:
                self._reader.feed(chunk)
                yield chunk
        except Exception as error:
            self._end(error)
            raise

    def close(self) -> None:
        self._end()
        self._stream.close()

    async def aclose(self) -> None:
        self._end()
        await self._stream.aclose()

    def __del__(self) -> None:
        self._end()

    def _end(self, error: Exception | None = None) -> None:
        finish, self._finish = self._finish, None
        if finish is not None:
            with self._counters.guard("recording"):
                finish(self._reader.response("The agent did not read the reply to its end."), error)
