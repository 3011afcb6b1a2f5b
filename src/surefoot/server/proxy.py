"""The proxy's routes: a model call goes through the pipeline, and a side route straight on."""

from __future__ import annotations

import asyncio
import time
from contextlib import aclosing, suppress
from functools import partial
from urllib.parse import quote

from aiohttp import web

from surefoot import jsonio
from surefoot.errors import InputError, ModelError
from surefoot.growing import Growing
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.exchange import Exchange
from surefoot.protocols import PROTOCOLS, Protocol
from surefoot.protocols.side_routes import SIDE_ROUTES, TOKEN_COUNTS, SideRoute
from surefoot.providers.base import Answer, Forwarder, Headers, Outgoing
from surefoot.records import Json
from surefoot.server.access import Access
from surefoot.server.forwarding import Forwarding
from surefoot.server.long_bodies import LongBodies, Parsed
from surefoot.server.metrics import Metrics
from surefoot.server.reading import LARGE_BYTES, is_marked_retry, parse_object, read_content, read_labels

# Each base URL, and for those of Azure's clients what follows /openai.
_BASES = {
    run + base: base.removeprefix("/openai") if base != "/v1" else None
    for base in ("/v1", "/openai", "/openai/v1", "/openai/deployments/{deployment}")
    for run in ("", "/r/{run:[^/]+}")
}
_CLIENT_LEFT = "The client left, or Surefoot was stopped, before the reply ended."


class Proxy:
    def __init__(self, pipeline: Pipeline, forwarder: Forwarder, access: Access, metrics: Metrics) -> None:
        self._pipeline = pipeline
        self._forwarder = forwarder
        self._access = access
        self._metrics = metrics
        self._bodies = LongBodies()
        self._limit = pipeline.settings.server.max_body_mb * 2**20

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for base, azure in _BASES.items():
            for protocol in PROTOCOLS.values():
                router.add_post(base + protocol.path, partial(self._model_call, protocol, azure))
        for base, azure in _BASES.items():
            for route in SIDE_ROUTES:
                path = route.path.replace("{model}", "{model:.+}")  # a model's name may hold slashes
                router.add_route(route.method, base + path, partial(self._side_call, route, azure))

    async def _model_call(
        self, protocol: Protocol, azure: str | None, request: web.Request
    ) -> web.StreamResponse:
        call = await self._outgoing(request, protocol.path, azure)
        began = time.perf_counter()
        wait = asyncio.to_thread if len(call.content) > LARGE_BYTES else self._pipeline.off_loop
        body, parsed, exchange = await wait(partial(self._begin, protocol, request, call))
        if exchange is None:
            self._pipeline.counters.add("dropped", "unplaced_call")
            return await self._reply(request, await self._forwarder.send(protocol, call, body))
        if tracing := self._pipeline.tracing:
            exchange.trace_parent = tracing.from_headers(request.headers)
        dumps = parsed.dumps if parsed else jsonio.dumps
        forwarding = Forwarding(
            self._pipeline, self._forwarder, self._metrics, exchange, call, body, began, dumps
        )
        try:
            answer = await forwarding.answer()
            answer.headers += _run_headers(exchange)
            return await self._reply(request, answer, forwarding)
        finally:
            forwarding.finish(_CLIENT_LEFT)

    def _begin(
        self, protocol: Protocol, request: web.Request, call: Outgoing
    ) -> tuple[Json, Parsed | None, Exchange | None]:
        body, parsed = self._bodies.parse(call.content, protocol.history_field)
        labels = read_labels(request)
        self._name_model(request, call, body, self._pipeline.runs.model_for(labels.id))
        read = protocol.read_request(body)
        if parsed:
            read.messages = Growing(read.messages, parsed.notes, len(call.content))
        self._forwarder.check(protocol, body)
        return (
            body,
            parsed,
            self._pipeline.begin(
                read, labels, marked_retry=is_marked_retry(request), origin=id(request.protocol)
            ),
        )

    def _name_model(self, request: web.Request, call: Outgoing, body: Json, model: str | None) -> None:
        """An eval's `model` stands over the client's. An Azure client names its own in the path."""
        if deployment := request.match_info.get("deployment"):
            if model:
                call.azure_path = f"/deployments/{quote(model, safe='')}"
            elif not (self._pipeline.settings.upstream and body.get("model")):
                model = deployment
        if model:
            body["model"] = model
            call.content = jsonio.dumps(body)

    async def _side_call(
        self, route: SideRoute, azure: str | None, request: web.Request
    ) -> web.StreamResponse:
        ids = {name: value for name, value in request.match_info.items() if name not in ("run", "deployment")}
        path = route.path.format_map({name: _path_part(name, value) for name, value in ids.items()})
        call = await self._outgoing(request, path, azure)
        body = await asyncio.to_thread(parse_object, call.content) if call.content else {}
        if body:
            self._name_model(request, call, body, None)
        self._pipeline.counters.add("side_calls", route.name)
        if route.name in TOKEN_COUNTS:
            body = await asyncio.to_thread(self._with_pins, TOKEN_COUNTS[route.name][0], request, call, body)
        return await self._reply(request, await self._forwarder.send_side_call(route.name, call, ids, body))

    def _with_pins(self, protocol: Protocol, request: web.Request, call: Outgoing, body: Json) -> Json:
        """A count is of what the model would be sent, and signed thinking is checked against that."""
        with suppress(InputError):  # the provider says best what is wrong with it
            read = protocol.read_request(body)
            if injections := self._pipeline.pinned(read, read_labels(request)):
                body = protocol.body(read, injections)
                call.content = jsonio.dumps(body)
        return body

    async def _outgoing(self, request: web.Request, path: str, azure: str | None) -> Outgoing:
        content = await read_content(request, self._limit)
        query, headers = self._access.query_to_forward(request), self._access.headers_to_forward(request)
        if azure and (deployment := request.match_info.get("deployment")):
            azure = azure.format(deployment=_path_part("deployment", deployment))
        return Outgoing(request.method, path, query, headers, content, azure)

    async def _reply(
        self, request: web.Request, answer: Answer, forwarding: Forwarding | None = None
    ) -> web.StreamResponse:
        """The step is recorded before the client can see the reply end, since it may go on at once."""
        if answer.chunks is None:
            if forwarding:
                await forwarding.copy(answer.content, last=True)
            return web.Response(status=answer.status, headers=answer.headers, body=answer.content)
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        try:
            async with aclosing(answer.chunks) as chunks:
                await response.prepare(request)
                async for chunk in chunks:
                    if forwarding:
                        await forwarding.copy(chunk, last=False)
                    await response.write(chunk)
            if forwarding:
                await forwarding.copy(b"", last=True)
        except ModelError as error:
            if forwarding:
                forwarding.finish(str(error))
            # A clean end would pass half a reply off as a whole one.
            if request.transport is not None:
                request.transport.close()
        except ConnectionError:
            pass  # the client left
        finally:
            answer.close()
        return response


def _run_headers(exchange: Exchange) -> Headers:
    named = (("x-surefoot-run", exchange.run.id), ("x-surefoot-arm", exchange.run.arm))
    return [(name, value if value.isprintable() else quote(value, errors="replace")) for name, value in named]


def _path_part(name: str, value: str) -> str:
    """Keeps an id from steering the call to another of the upstream's paths."""
    parts = value.split("/")
    if (len(parts) > 1 and name != "model") or any(
        not part.partition(";")[0].strip(". ") or "%" in part or "\\" in part for part in parts
    ):
        raise InputError(f"The {name} in the path is not a valid id.")
    return quote(value, safe="/:@=", errors="replace")
