"""Runs a server: as the process's one job, or in a thread beside another."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from surefoot.pipeline.core import Pipeline
from surefoot.server.app import Server

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def until_signalled(server: Server, on_start: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the open calls. A second signal ends the process."""
    stopping = asyncio.Event()
    with asyncio.Runner(loop_factory=_new_loop) as runner:

        def stop(*_: object) -> None:
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            runner.get_loop().call_soon_threadsafe(stopping.set)

        for number in _SIGNALS:
            signal.signal(number, stop)
        runner.run(_serve(server, on_start, stopping))


@contextmanager
def in_background(pipeline: Pipeline, *, host: str = "127.0.0.1", port: int = 0) -> Iterator[Server]:
    """A started server, by default on a free loopback port. Leaving the block finishes its open calls."""
    server, stopping = Server(pipeline, host=host, port=port), asyncio.Event()
    started: Future[asyncio.AbstractEventLoop] = Future()

    def run() -> None:
        try:
            # Not uvloop, whose handling of child processes and forks is not the host's choice.
            asyncio.run(_serve(server, lambda: started.set_result(asyncio.get_running_loop()), stopping))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=run, name="surefoot-server", daemon=True)
    thread.start()
    loop = started.result()
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


async def _serve(server: Server, on_start: Callable[[], None], stopping: asyncio.Event) -> None:
    await server.start()
    on_start()
    await stopping.wait()
    await server.stop()


def _new_loop() -> asyncio.AbstractEventLoop:
    """uvloop where it is installed, as it is with Chroma everywhere but on Windows."""
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
