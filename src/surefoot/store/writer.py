"""Writes records in batches, off the request path."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence

from surefoot.errors import StoreError
from surefoot.monitoring import Counters
from surefoot.records import Run, Step
from surefoot.store.matches import Matched
from surefoot.store.runs import Graded, RunChange

Record = Run | Step | RunChange | Graded | Matched

MAX_WAITING = 10_000
_BATCH_SECONDS = 0.02
_MAX_BATCH = 500
_RETRY_SECONDS = 0.25
_EXIT_SECONDS = 5.0


class Writer:
    """A bounded queue, and a thread that lives only while there is something to write.

    The thread is no daemon, so the interpreter waits for it at exit. Unlike an `atexit` hook, that
    also holds in `multiprocessing` children.
    """

    _running: bool

    def __init__(self, save: Callable[[Sequence[Record]], None], counters: Counters) -> None:
        self._save = save
        self._counters = counters
        self._start_empty()

    def put(self, *records: Record) -> None:
        """Queue records, in order. Never blocks on the store; past MAX_WAITING they are dropped."""
        if self._pid != os.getpid():
            self._start_empty()  # what was queued before the fork is the parent's to write
        with self._changed:
            if self._queued - self._settled >= MAX_WAITING:
                self._counters.warn("dropped", "write_queue_full", len(records))
                return
            self._waiting += records
            self._queued += len(records)
            if self._running:
                return
            self._running = True
        if not self._start_thread():
            self._work()

    def flush(self, timeout: float) -> bool:
        """Wait until everything queued so far is written or dropped. False if that takes too long."""
        if self._pid != os.getpid():
            return True
        with self._changed:
            target = self._queued
            self._hurry.set()
            return self._changed.wait_for(lambda: self._settled >= target, timeout)

    def _start_empty(self) -> None:
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._waiting: list[Record] = []
        self._queued = self._settled = 0
        self._running = False
        self._give_up_at: float | None = None
        self._pid: int = os.getpid()

    def _start_thread(self) -> bool:
        if _exiting():
            return False  # nothing would wait for a thread started now
        try:
            threading.Thread(target=self._work, name="surefoot-writer", daemon=False).start()
        except RuntimeError:
            return False
        return True

    def _work(self) -> None:
        while True:
            if len(self._waiting) < _MAX_BATCH and not _exiting():
                self._hurry.wait(_BATCH_SECONDS)
            with self._changed:
                self._hurry.clear()
                batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
                if not batch:
                    self._running = False
                    return
            self._write(batch)
            with self._changed:
                self._settled += len(batch)
                self._changed.notify_all()

    def _write(self, batch: Sequence[Record]) -> None:
        while True:
            try:
                self._save(batch)
            except StoreError as error:
                self._counters.failed("store", error)
                if self._out_of_time():
                    self._counters.warn("dropped", "store_unavailable_at_exit", len(batch))
                    return
                time.sleep(_RETRY_SECONDS)
                continue
            except Exception as error:
                if len(batch) == 1:
                    self._counters.warn("dropped", "unwritable_record", error=type(error).__name__)
                    return
                # One bad record must not take the rest of its batch with it.
                self._write(batch[: len(batch) // 2])
                self._write(batch[len(batch) // 2 :])
            return

    def _out_of_time(self) -> bool:
        if not _exiting():
            return False
        self._give_up_at = self._give_up_at or time.monotonic() + _EXIT_SECONDS
        return time.monotonic() > self._give_up_at


def _exiting() -> bool:
    return not threading.main_thread().is_alive()
