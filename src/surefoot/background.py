"""Keeps slow or failing work from holding the agent up: a bounded pool of threads, and a cooldown."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

# Starting a thread costs more than many a job, so one that has finished stays a moment.
_IDLE_SECONDS = 0.5


class Workers:
    """Unlike ThreadPoolExecutor, it refuses work past a limit, survives a fork, and never holds up exit."""

    def __init__(self, name: str, *, threads: int, waiting: int) -> None:
        self._name = name
        self._max_threads = threads
        self._max_waiting = waiting
        self._start_empty()

    @property
    def is_busy(self) -> bool:
        return self._pid == os.getpid() and self._unfinished > 0

    def submit(self, job: Callable[[], T]) -> Future[T] | None:
        """None where too many jobs are waiting already."""
        if self._pid != os.getpid():
            self._start_empty()
        future: Future[T] = Future()
        with self._arrived:
            if self._unfinished >= self._max_threads + self._max_waiting:
                return None
            if self._threads <= self._unfinished and self._threads < self._max_threads:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._threads += 1
            self._jobs.append((job, future))
            self._unfinished += 1
            self._arrived.notify()
        return future

    def drain(self, timeout: float) -> int:
        """Wait for all jobs, then cancel those that have not begun. Returns how many were left."""
        if self._pid != os.getpid():
            return 0
        with self._finished:
            self._finished.wait_for(lambda: not self._unfinished, timeout)
            left = self._unfinished
            while self._jobs:
                self._jobs.pop()[1].cancel()
                self._unfinished -= 1
            return left

    def _start_empty(self) -> None:
        lock = threading.RLock()
        self._arrived, self._finished = threading.Condition(lock), threading.Condition(lock)
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._threads: int = 0
        self._unfinished: int = 0
        self._pid: int = os.getpid()

    def _work(self) -> None:
        while True:
            with self._arrived:
                if not self._arrived.wait_for(lambda: self._jobs, _IDLE_SECONDS):
                    self._threads -= 1
                    return
                job, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)
            del job, future
            with self._finished:
                self._unfinished -= 1
                self._finished.notify_all()


class Cooldown:
    """A time during which something that failed, or was slow, is left alone.

    Circuit-breaker libraries wrap one call and raise. Our callers ask first, and then take another way.
    """

    def __init__(self) -> None:
        self._until = 0.0

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0.0)

    def start(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    def end(self) -> None:
        self._until = 0.0
