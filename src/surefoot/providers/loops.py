"""Bridges between threads and event loops."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from surefoot.background import Workers

T = TypeVar("T")

_blocked: set[asyncio.AbstractEventLoop] = set()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def caller_id() -> int:
    """A number for the running asyncio task, or else the thread."""
    return id(asyncio.current_task()) if running_loop() else threading.get_ident()


async def in_thread(workers: Workers, job: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but not in the host's executor. With no thread to spare, it runs here."""
    future = workers.submit(job)
    return job() if future is None else await asyncio.wrap_future(future)


@contextmanager
def blocking_this_thread() -> Iterator[None]:
    """For a wait on background calls: any that need this thread's loop would never end, so they move."""
    loops = set(filter(None, [running_loop()]))
    _blocked.update(loops)
    try:
        yield
    finally:
        _blocked.difference_update(loops)


def run(
    call: Callable[[], Awaitable[Any]], timeout: float, preferred: asyncio.AbstractEventLoop | None = None
) -> Any:
    """An async client belongs to the loop that it was first used on, so that one is used while it turns."""

    async def bounded() -> Any:
        return await asyncio.wait_for(call(), timeout)

    if preferred is not None and _turns(preferred):
        future = asyncio.run_coroutine_threadsafe(bounded(), preferred)
        while _turns(preferred) and not future.done():
            concurrent.futures.wait([future], timeout=0.05)
        if not future.cancel():
            return future.result()
    return asyncio.run_coroutine_threadsafe(bounded(), _own_loop(os.getpid())).result()


def _turns(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop not in _blocked


@functools.cache
def _own_loop(process: int) -> asyncio.AbstractEventLoop:
    """One long-lived loop a process, since LiteLLM leaves tasks behind when loops change."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="surefoot-loop", daemon=True).start()
    return loop
