"""Accepts as many connections as the limit on open files allows. Further ones wait in the system's queue."""

import asyncio
import errno
import socket
import sys
import time
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from surefoot.telemetry.monitoring import Counters

# macOS refuses more than the first, whatever its hard limit says.
_WANTED_FILES = (10_240, 65_536)
_OTHER_FILES = 128  # for the store, child processes and probes
_BACKLOG = 4096
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 2.0

if sys.platform != "win32":
    import resource


def raise_file_limit() -> None:
    """For a process that is ours. The usual 1,024 would serve only about 450 calls at once."""
    if sys.platform != "win32":
        for wanted in _WANTED_FILES:
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            if 0 <= soft < wanted:
                with suppress(ValueError, OSError):
                    resource.setrlimit(
                        resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard)
                    )


def connection_limit() -> int:
    """Each connection needs a second file for its upstream call."""
    files = -1 if sys.platform == "win32" else resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max(((files if files > 0 else _WANTED_FILES[-1]) - _OTHER_FILES) // 2, 8)


class Listener:
    """While it is full, replies end their connections and idle ones are closed, so that the queue moves."""

    def __init__(self, app: web.Application, counters: Counters) -> None:
        self.limit = connection_limit()
        self._counters = counters
        self._is_full = False
        self._busy: set[web.RequestHandler] = set()
        self._idle_since: dict[web.RequestHandler, float] = {}
        self._sockets: list[socket.socket] = []
        self._accepting: list[asyncio.Task[None]] = []
        app.middlewares.insert(0, self._note_busy)
        app.on_response_prepare.append(self._make_way)

    def start(self, server: web.Server, host: str, port: int) -> int:
        """Listen on each of the host's addresses, and return the port. Raises OSError."""
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        for family, (address, _, *scope) in {each[0]: each[4] for each in found}.items():
            try:
                opened = socket.create_server((address, port, *scope), family=family, backlog=_BACKLOG)
            except OSError as error:
                if family == socket.AF_INET6 and len(found) > 1 and error.errno != errno.EADDRINUSE:
                    continue  # `localhost` names ::1 even where IPv6 is off
                raise
            opened.setblocking(False)
            port = opened.getsockname()[1]
            self._sockets.append(opened)
            self._accepting.append(asyncio.create_task(self._accept(opened, server)))
        return port

    async def stop(self) -> None:
        for task in self._accepting:
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        for each in self._sockets:
            each.close()

    async def _accept(self, listening: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if len(server.connections) >= self.limit:
                self._counters.warn("queued", "open_files", connections=self.limit, remedy="ulimit -n")
                await self._until_there_is_room(server)
            try:
                client, _ = await loop.sock_accept(listening)
                await loop.connect_accepted_socket(server, client)
            except OSError as error:
                self._counters.failed("accepting", error)
                await asyncio.sleep(_POLL_SECONDS)

    async def _until_there_is_room(self, server: web.Server) -> None:
        while len(connections := server.connections) >= self.limit:
            self._is_full, now = True, time.monotonic()
            idle = (each for each in connections if each not in self._busy)
            self._idle_since = {each: self._idle_since.get(each, now) for each in idle}
            for connection, since in self._idle_since.items():
                if connection.transport and now > since + _IDLE_SECONDS:
                    connection.transport.close()
            await asyncio.sleep(_POLL_SECONDS)
        self._is_full = False

    @web.middleware
    async def _note_busy(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._busy.add(request.protocol)
        self._idle_since.pop(request.protocol, None)
        try:
            return await handler(request)
        finally:
            self._busy.discard(request.protocol)

    async def _make_way(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._is_full:
            response.force_close()
            response.headers["connection"] = "close"
