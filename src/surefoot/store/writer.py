"""Writes records in batches, off the request path: to the store or, while that fails, to the spool."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from surefoot import jsonio
from surefoot.background import Cooldown
from surefoot.errors import StoreError
from surefoot.growing import Growing
from surefoot.records import Probed, Record, Step
from surefoot.store.core import Recall, Store
from surefoot.store.differences import made_whole
from surefoot.store.spool import SpoolFullError
from surefoot.telemetry.monitoring import Counters

# Past this, steps are dropped. Runs and outcomes, which are small, may wait in as many places again.
MAX_WAITING = 10_000
MAX_BYTES = 2**28  # of waiting steps' requests, as JSON
# Weighing a step takes time on the request path, so it begins only once this many records wait.
_UNWEIGHED = 16
_BATCH_SECONDS = 0.1
_MAX_BATCH = 500
# A killed process loses what is only in memory, so a locked store is not waited for any longer.
_LOCK_SECONDS = 0.5
_RETRY_SECONDS = 0.25
_LOOK_SECONDS = 1.0
_EXIT_SECONDS = 5.0


class Writer:
    """A bounded queue, and a thread that lives only while there is something to write.

    The thread is no daemon, so the interpreter waits for it at exit. Unlike an `atexit` hook, that
    also holds in `multiprocessing` children. While the spool holds anything, new records join it, which
    keeps a run ahead of its outcome.
    """

    _pid: int | None = None
    _running: bool
    _behind: bool  # the spool holds records

    def __init__(
        self,
        store: Store,
        counters: Counters,
        recall: Recall = lambda _: None,
        check: Callable[[Step], Step] = lambda step: step,
    ) -> None:
        """`check` adds a step's findings, before it is redacted."""
        self._check = check
        self._store = store
        self._spool = store.spool
        self._counters = counters
        self._recall = recall
        self._own_queue()

    def put(self, *records: Record) -> None:
        """Queue records, in order. Never blocks on the store."""
        self._own_queue()
        size = sum(map(_size, records)) if self._queued - self._settled >= _UNWEIGHED else 0
        with self._changed:
            if (waiting := self._queued - self._settled) >= MAX_WAITING or self._bytes + size > MAX_BYTES:
                kept = _essential(records) if waiting < 2 * MAX_WAITING else []
                self._drop("write_queue_full", len(records) - len(kept))
                records, size = tuple(kept), 0
            self._waiting += records
            self._queued += len(records)
            if size:
                self._sizes.append((self._queued, size))
                self._bytes += size
                if self._bytes > MAX_BYTES // 8:
                    self._hurry.set()
            self._closed = False
            if self._running:
                return
            self._running = True
        if not self._start_thread():
            self._work()

    def resume(self) -> None:
        """Begin delivering what any process has left in the spool."""
        if self._behind or self._spool.files():
            self._own_queue()
            with self._changed:
                self._behind = self._look_again = True
                self.put()

    def secure(self, timeout: float) -> bool:
        """Wait until everything queued so far is in the store, in the spool, or dropped."""
        return self._wait(timeout, lambda: True)

    def flush(self, timeout: float) -> bool:
        """As `secure`, and until the spool is empty. False if that takes too long."""
        self.resume()
        return self._wait(timeout, lambda: not self._behind)

    def close(self, timeout: float) -> None:
        """Try a failing store once more. What stays spooled waits for the next record, or another process."""
        self.secure(timeout)
        self.resume()
        self._closed = True
        self._wait(timeout, lambda: not self._running)

    def _wait(self, timeout: float, also: Callable[[], bool]) -> bool:
        self._own_queue()
        with self._changed:
            target = self._queued
            self._hurry.set()
            return self._changed.wait_for(lambda: self._settled >= target and also(), timeout)

    def _own_queue(self) -> None:
        """Starts empty in each process: what was queued before a fork is the parent's to write."""
        if self._pid == os.getpid():
            return
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._waiting: list[Record] = []
        self._queued = self._settled = self._bytes = 0
        self._sizes: deque[tuple[int, int]] = deque()  # each with its place in the count of `_queued`
        self._running = self._closed = self._look_again = False
        self._behind = self._failing = False
        self._looked = Cooldown()  # for what other processes have spooled
        self._give_up_at: float | None = None
        self._pid = os.getpid()

    def _start_thread(self) -> bool:
        if _exiting():
            return False  # nothing would wait for a thread started now
        try:
            threading.Thread(target=self._work, name="surefoot-writer", daemon=False).start()
        except RuntimeError:
            self._closed = True  # the caller's own thread must not stay to watch the store
            return False
        return True

    def _work(self) -> None:
        while True:
            if len(self._waiting) < _MAX_BATCH and not _exiting():
                self._hurry.wait(_RETRY_SECONDS if self._failing else _BATCH_SECONDS)
            with self._changed:
                self._hurry.clear()
                asked, self._look_again = self._look_again, False
                batch, self._waiting = self._waiting[:_MAX_BATCH], self._waiting[_MAX_BATCH:]
                leaving = self._out_of_time() or (
                    self._failing and not asked and (self._closed or _exiting())
                )
                if not batch and (leaving or not self._behind):
                    self._running = False
                    self._changed.notify_all()
                    return
            self._write(self._redacted(batch))
            with self._changed:
                self._settled += len(batch)
                while self._sizes and self._sizes[0][0] <= self._settled:
                    self._bytes -= self._sizes.popleft()[1]
                self._changed.notify_all()
            if self._behind:
                self._catch_up()

    def _redacted(self, batch: Sequence[Record]) -> list[Record]:
        done = []
        for record in batch:
            try:
                checked = self._check(record) if isinstance(record, Step) else record
                done.append(self._store.redactor.record(checked))
            except Exception as error:
                self._drop("unwritable_record", 1, error=type(error).__name__)
        return done

    def _write(self, batch: Sequence[Record]) -> None:
        if not self._behind and not self._looked.seconds_left:
            self._looked.start(_LOOK_SECONDS)
            self._behind = self._behind or bool(self._spool.files())
        while batch:
            if not self._behind and self._attempt(lambda: self._each_part(self._save, batch)):
                return
            try:
                self._each_part(self._set_aside, batch)
                return
            except OSError as error:
                self._counters.failed("spool", error)
            # There is nowhere to put them, so they stay in memory and the queue fills behind them.
            if self._out_of_time():
                self._drop("store_unavailable_at_exit", len(batch))
                return
            self._catch_up()
            if self._failing or self._behind:
                time.sleep(_RETRY_SECONDS)

    def _set_aside(self, batch: Sequence[Record]) -> None:
        try:
            self._spool.add(batch)
        except SpoolFullError:
            if not self._failing or not self._behind:
                raise  # the store is taking records again, so there will soon be room
            if kept := _essential(batch):
                self._spool.add(kept)
            self._drop("spool_full", len(batch) - len(kept))
            batch = kept
        self._behind = True
        self._counters.add("spooled", amount=len(batch))

    def _catch_up(self) -> None:
        """Deliver for a short while, so that new records do not wait long in memory."""
        if self._behind and self._attempt(lambda: self.deliver(until=time.monotonic() + _LOCK_SECONDS)):
            empty = not self._spool.files()
            with self._changed:
                self._behind = self._look_again or not empty
                self._changed.notify_all()

    def deliver(self, until: float = float("inf")) -> None:
        """Move spooled records to the store, oldest first. Raises StoreError or OSError.

        Two processes may deliver one file, or one may die before removing it: writing twice changes nothing.
        """
        for file in self._spool.files():
            try:
                spooled = self._spool.read(file)
            except ValueError:
                self._drop("damaged_spool_file", 1, file=str(file))
                spooled = []
            records, lost = made_whole(spooled, self._store.steps.get)
            self._each_part(self._save, records)
            self._drop("earlier_step_lost", lost)
            self._spool.remove(file)
            if time.monotonic() > until:
                return
        self._spool.tidy()

    def _attempt(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except (StoreError, OSError) as error:
            self._counters.failed("store", error)
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _save(self, batch: Sequence[Record]) -> None:
        lost = self._store.save_redacted(batch, wait=_LOCK_SECONDS, recall=self._recall)
        self._drop("outcome_of_unknown_run", lost)

    def _each_part(self, write: Callable[[Sequence[Record]], None], batch: Sequence[Record]) -> None:
        """One bad record must not take the rest of its batch with it."""
        try:
            if batch:
                write(batch)
        except (StoreError, OSError):
            raise
        except Exception as error:
            if len(batch) == 1:
                self._drop("unwritable_record", 1, error=type(error).__name__)
            else:
                self._each_part(write, batch[: len(batch) // 2])
                self._each_part(write, batch[len(batch) // 2 :])

    def _drop(self, reason: str, count: int, **details: str) -> None:
        if count:
            self._counters.warn("dropped", reason, count, **details)

    def _out_of_time(self) -> bool:
        if not _exiting():
            return False
        self._give_up_at = self._give_up_at or time.monotonic() + _EXIT_SECONDS
        return time.monotonic() > self._give_up_at


def _size(record: Record) -> int:
    if not isinstance(record, Step):
        return 0
    request = record.request
    if isinstance(request.messages, Growing):
        return request.messages.size
    return len(jsonio.dumps([request.system, request.tools, request.messages], repr))


def _essential(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if not isinstance(record, Step | Probed)]


def _exiting() -> bool:
    return not threading.main_thread().is_alive()
