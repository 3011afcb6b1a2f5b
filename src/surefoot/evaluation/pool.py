"""Runs jobs a few at a time, and stops them when an eval ends early."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from surefoot.background import Workers

T = TypeVar("T")

# Enough to end a process group. A judge's slower call is left behind, where ThreadPoolExecutor would join it.
_STOP_SECONDS = 6.0


class StoppedError(Exception):
    """The eval is ending, so the work under way says nothing about the agent."""


def run_jobs(
    jobs: Iterator[Callable[[], T]], concurrency: int, stopping: threading.Event, done: Callable[[T], object]
) -> None:
    """`jobs` is advanced only when there is room, and it and `done` run in this thread.

    On any exception, Ctrl-C included, `stopping` tells the other jobs to end.
    """
    workers = Workers("surefoot-eval", threads=concurrency, waiting=concurrency)
    running: set[Future[T]] = set()
    try:
        while (starting := list(islice(jobs, concurrency - len(running)))) or running:
            # `submit` refuses none of them, since there is room for as many to wait.
            running.update(filter(None, map(workers.submit, starting)))
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                done(future.result())
    except BaseException:
        stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        while True:
            # Leaving on a second Ctrl-C would orphan any process that is slow to heed SIGTERM.
            with suppress(KeyboardInterrupt):
                workers.drain(max(deadline - time.monotonic(), 0))
                break
        raise
