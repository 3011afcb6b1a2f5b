"""Runs jobs a few at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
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
        workers.drain(_STOP_SECONDS)
        raise
