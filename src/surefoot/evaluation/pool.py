"""Runs jobs a few at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import TypeVar

from surefoot.background import Workers

T = TypeVar("T")

# Enough to end a process group. A judge's call that takes longer is left behind.
_STOP_SECONDS = 6.0


def run_jobs(
    jobs: Iterable[Callable[[], T]], concurrency: int, stopping: threading.Event, done: Callable[[T], object]
) -> None:
    """`jobs` is advanced only when there is room, and it and `done` run in this thread.

    On any exception, Ctrl-C included, `stopping` tells the other jobs to end.
    """
    workers = Workers("surefoot-eval", threads=concurrency, waiting=concurrency)
    running: set[Future[T]] = set()

    def wait_until(count: int) -> None:
        while len(running) > count:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.remove(future)
                done(future.result())

    try:
        for job in jobs:
            future = workers.submit(job)
            assert future is not None
            running.add(future)
            wait_until(concurrency - 1)
        wait_until(0)
    except BaseException:
        stopping.set()
        _wait_for_the_end(workers)
        raise


def _wait_for_the_end(workers: Workers) -> None:
    """Through a second Ctrl-C too, which would leave behind any process that is slow to heed SIGTERM."""
    deadline = time.monotonic() + _STOP_SECONDS
    while True:
        with suppress(KeyboardInterrupt):
            workers.drain(max(deadline - time.monotonic(), 0))
            return
