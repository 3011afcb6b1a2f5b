"""Sends one client's call upstream, and makes a step of what comes back."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from surefoot.errors import ModelError
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.exchange import Exchange
from surefoot.privacy.credentials import scrub, secrets_among
from surefoot.protocols.sse import MAX_STREAM_BYTES
from surefoot.providers.base import Answer, Forwarder, Outgoing
from surefoot.providers.rate_limits import BUSY, retry_after
from surefoot.providers.reply_reader import ReplyReader
from surefoot.records import Json, Response
from surefoot.server.metrics import Metrics

# The longest that a reply's end waits for a step without which its pinned text could be lost.
_SAVE_SECONDS = 0.5


@dataclass(slots=True)
class Forwarding:
    """The pipeline's `AsyncSender` for the proxy. Call `answer`, `copy` each chunk, and `finish`."""

    _pipeline: Pipeline
    _forwarder: Forwarder
    _metrics: Metrics
    _exchange: Exchange
    _call: Outgoing
    _body: Json
    _began: float
    _dumps: Callable[[Json], bytes]
    _reader: ReplyReader | None = None

    async def answer(self) -> Answer:
        """The provider's, or an error in its form where it gave none."""
        try:
            answer = await self._exchange.acall(self)
        except ModelError as error:
            status = error.status or 502
            self._record(Response("error", error=f"HTTP {status}: {error}"))
            await self._pipeline.off_loop(self._exchange.share)
            answer = Answer.of_json(self._exchange.protocol.error_body(status, str(error)), status)
        self._reader = self._reader_of(answer)
        if self._reader.events:
            self._exchange.watch(self._reader.events.peek)
        return answer

    async def copy(self, chunk: bytes, *, last: bool) -> None:
        """Note bytes that are about to go to the client, and record the step if they end the reply."""
        if self._reader is None or self._exchange.finished:
            return
        began = time.perf_counter()
        self._reader.feed(chunk)
        if last or (self._reader.events and self._reader.events.ended):
            self.finish()
            if self._pipeline.shared:
                await self._pipeline.off_loop(self._exchange.share)
            elif self._exchange.is_only_link:
                await asyncio.to_thread(self._pipeline.writer.flush, _SAVE_SECONDS)
            self._metrics.overhead("reply", time.perf_counter() - began)

    def finish(self, cut_short: str | None = None) -> None:
        """Record the step with what has been read, unless that is done."""
        if not self._exchange.finished:
            self._record(
                self._reader.response(cut_short) if self._reader else Response("incomplete", error=cut_short)
            )

    async def asend(self, body: Json | None) -> Answer:
        if body is not None:
            self._call.content = self._dumps(body)
        self._metrics.overhead("request", time.perf_counter() - self._began)
        return await self._forwarder.send(self._exchange.protocol, self._call, body or self._body)

    async def ahold(self, result: Answer) -> tuple[Answer, Response]:
        """The provider's own bytes are kept, so a stream stays valid and its signatures whole."""
        reader = self._reader_of(result)
        if result.chunks is None:
            reader.feed(result.content)
            return result, self._scrubbed(reader.response())
        pieces, size, failure = [], 0, None
        try:
            while size <= MAX_STREAM_BYTES and (chunk := await anext(result.chunks, None)) is not None:
                pieces.append(chunk)
                size += len(chunk)
                reader.feed(chunk)
        except ModelError as error:
            failure = error
        except BaseException:
            result.close()
            raise
        response = Response("error", error=str(failure)) if failure else reader.response()
        return replace(result, chunks=_again(pieces, result.chunks, failure)), self._scrubbed(response)

    async def adraw(self, body: Json) -> tuple[Answer | None, Response]:
        try:
            answer = await self._forwarder.send(
                self._exchange.protocol, self._call.again(self._dumps(body)), body
            )
        except ModelError as error:
            return None, self._scrubbed(Response("error", error=str(error)))
        try:
            return await self.ahold(answer)
        finally:
            answer.close()

    def _reader_of(self, answer: Answer) -> ReplyReader:
        if answer.status in BUSY:
            self._pipeline.backoff.note(retry_after(answer.headers))
        streamed = bool(self._exchange.request.params.get("stream"))
        return ReplyReader(self._exchange.protocol, answer, self._pipeline.counters, streamed=streamed)

    def _scrubbed(self, response: Response) -> Response:
        """Providers quote the key that they refuse."""
        if response.error:
            given = {"headers": dict(self._call.headers), "url": f"?{self._call.query}"}
            keys = secrets_among([given, self._exchange.request.params, self._exchange.request.tools])
            response.error = scrub(response.error, [*keys, *self._forwarder.secrets])
        return response

    def _record(self, response: Response) -> None:
        with self._pipeline.counters.guard("recording"):
            route = self._forwarder.route(self._call, self._exchange.request.model)
            self._exchange.finish(
                self._scrubbed(response), route, self._forwarder.provider(self._call, route)
            )


async def _again(
    pieces: list[bytes], rest: AsyncGenerator[bytes], failure: ModelError | None
) -> AsyncGenerator[bytes]:
    """Only a reply too large to hold has any `rest`."""
    async with aclosing(rest):
        for piece in pieces:
            yield piece
        async for piece in rest:
            yield piece
    if failure:
        raise failure
