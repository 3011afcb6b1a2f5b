"""Puts the routes together behind one gate, and starts and stops them."""

from __future__ import annotations

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from surefoot.dashboard.worker import Worker
from surefoot.errors import InputError, SurefootError
from surefoot.pipeline.core import Pipeline
from surefoot.privacy.credentials import scrub
from surefoot.providers.base import Forwarder
from surefoot.providers.model_list import NO_MODEL, ModelList
from surefoot.providers.prices import price_table
from surefoot.providers.relay import Relay
from surefoot.server.access import Access, is_page
from surefoot.server.api import Api
from surefoot.server.listening import Listener
from surefoot.server.metrics import Metrics
from surefoot.server.pages import Pages
from surefoot.server.proxy import Proxy
from surefoot.server.refusals import classify, error_response, json_response
from surefoot.server.traces import Traces
from surefoot.telemetry.monitoring import Counters
from surefoot.text import counted, shorten

# Calls wait in these for guidelines and commits, so there must be one for each of many.
_WAITING_THREADS = 256


class _HttpLog(logging.LoggerAdapter[logging.Logger]):
    """aiohttp's log, less its tracebacks for malformed HTTP: they quote the line, which may hold a key."""

    def __init__(self, counters: Counters) -> None:
        super().__init__(logging.getLogger("aiohttp.server"))
        self._counters = counters

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if isinstance(error := kwargs.get("exc_info"), HttpProcessingError):
            self._counters.warn("refused", "malformed_http", error=type(error).__name__)
        else:
            super().log(level, msg, *args, **kwargs)


class Server:
    """Serves a pipeline, which stays its caller's to close. Needs an event loop of its own.

    Routes added to `app` before `start` pass the same checks, and may raise Surefoot's errors.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        host: str | None = None,
        port: int | None = None,
        worker: Worker | None = None,
    ) -> None:
        settings = pipeline.settings
        self.pipeline = pipeline
        self.host = settings.server.host if host is None else host
        self.port = settings.server.port if port is None else port
        # For reports and other long reads of the store, which must not crowd out proxied calls.
        self.readers = ThreadPoolExecutor(2, "surefoot-read")
        self._access = Access(settings, self.host)
        self.app = web.Application(middlewares=[self._gate])
        self._listener = Listener(self.app, pipeline.counters)
        self._forwarder: Forwarder = (
            Relay(settings, self._listener.limit)
            if settings.upstream
            else ModelList(settings, self._model_of, pipeline.counters)
        )
        self._runner: web.AppRunner | None = None

        self.worker = worker or Worker(settings)
        self._pages = Pages(pipeline, self._access, self.worker, self.destination)
        metrics = Metrics(pipeline, self.worker)
        Proxy(pipeline, self._forwarder, self._access, metrics).add_routes(self.app.router)
        Api(pipeline, metrics, self.readers, self.worker).add_routes(self.app.router)
        Traces(pipeline).add_routes(self.app.router)
        self.app.router.add_get("/healthz", self._health)
        self._pages.add_routes(self.app.router)

    @property
    def url(self) -> str:
        """Where a client on this machine reaches it, once started."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def destination(self) -> str:
        """A sentence on where model calls go."""
        settings = self.pipeline.settings
        if settings.upstream:
            return f"Model calls are relayed to {scrub(settings.upstream)}."
        if settings.models:
            return f"Model calls go through LiteLLM to the {counted(len(settings.models), 'listed model')}."
        return NO_MODEL.replace("send this to", "send calls to")

    async def start(self) -> None:
        """Raises InputError where the address cannot be had."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_WAITING_THREADS, "surefoot-wait"))
        await asyncio.to_thread(self.pipeline.warm)
        price_table()
        await self._forwarder.open()
        self._runner = web.AppRunner(
            self.app,
            handler_cancellation=True,  # a client that leaves cancels its upstream call
            auto_decompress=False,
            access_log=None,  # a URL may hold a key
            logger=_HttpLog(self.pipeline.counters),
            # aiohttp waits this long twice over before it cancels a handler.
            shutdown_timeout=self.pipeline.settings.server.shutdown_seconds / 2,
            max_field_size=2**16,
            max_line_size=2**16,
        )
        await self._runner.setup()
        try:
            assert self._runner.server
            self.port = self._listener.start(self._runner.server, self.host, self.port)
        except OSError as error:
            await self.stop()
            reason = str(error.strerror).partition(" (while")[0]
            raise InputError(
                f"Cannot listen on {self.host}:{self.port}: {reason}. Try another --port."
            ) from None

    async def stop(self) -> None:
        """Take no new call, let the open ones finish, and put their steps on disk."""
        if self._runner is not None:
            await self._listener.stop()
            await self._runner.cleanup()
            await self._forwarder.close()
            self._runner = None
        self.readers.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self.worker.close)
        await asyncio.to_thread(self.pipeline.flush)

    @web.middleware
    async def _gate(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            # An eval's agent cannot send the token, but only it knows its run's random id.
            run = request.match_info.get("run") if request.path.startswith("/r/") else None
            self._access.check(request, invited=run in self.pipeline.runs.conditions)
            return await handler(request)
        except SurefootError as error:
            (status, reason), message = classify(error), str(error)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            status, reason = error.status, "unknown_route"
            message = (
                f"Surefoot does not serve {request.method} {shorten(request.path, 200)}. OpenAI clients "
                "need a base URL that ends in /v1, and Anthropic clients one that does not."
            )
        self.pipeline.counters.add("refused", reason)
        if is_page(request):
            return self._pages.refusal(request, status, message)
        response = error_response(request, status, message)
        if reason == "token":  # a browser then asks for it, as the password
            response.headers["www-authenticate"] = 'Basic realm="Surefoot", charset="UTF-8"'
        return response

    async def _health(self, request: web.Request) -> web.Response:
        return json_response({"status": "ok"})

    def _model_of(self, response_id: str) -> str | None:
        self.pipeline.flush()
        step = self.pipeline.store.steps.by_response(response_id)
        return step.request.model if step and not step.route.imported else None
