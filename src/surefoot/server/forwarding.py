"""How the pipeline sends a client's call upstream: as it came, and again for steadying."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from surefoot import jsonio
from surefoot.errors import ModelError
from surefoot.pipeline.drawing import AsyncSender
from surefoot.protocols.sse import MAX_STREAM_BYTES
from surefoot.providers.base import Answer
from surefoot.records import Json, Response
from surefoot.server.recording import Recording


class Forwarding(AsyncSender[Answer]):
    def __init__(self, recording: Recording, body: Json, on_send: Callable[[], None]) -> None:
        self._recording = recording
        self._body = body
        self._on_send = on_send

    async def send(self, body: Json | None) -> Answer:
        recording = self._recording
        if body is not None:
            recording.call.content = jsonio.dumps(body)
        self._on_send()
        return await recording.forwarder.send(recording.protocol, recording.call, body or self._body)

    async def hold(self, result: Answer) -> tuple[Answer, Response]:
        """The provider's own bytes are kept, so a stream stays valid and its signatures whole."""
        reader = self._recording.reader(result)
        if result.chunks is None:
            reader.feed(result.content)
            return result, self._recording.scrubbed(reader.response())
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
        again = replace(result, chunks=_again(pieces, result.chunks, failure))
        response = Response("error", error=str(failure)) if failure else reader.response()
        return again, self._recording.scrubbed(response)

    async def draw(self, body: Json) -> tuple[Answer | None, Response]:
        recording = self._recording
        try:
            answer = await recording.forwarder.send(
                recording.protocol, recording.call.again(jsonio.dumps(body)), body
            )
        except ModelError as error:
            if error.status == 429:
                recording.exchange.note_rate_limit(error.retry_after)
            return None, recording.scrubbed(Response("error", error=str(error)))
        try:
            return await self.hold(answer)
        finally:
            answer.close()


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
