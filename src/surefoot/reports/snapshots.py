"""Figures that are slow to work out, kept until the store changes."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from surefoot.config import Settings
from surefoot.store import Store

T = TypeVar("T")

# Figures that take no longer than this are waited for, and so are never stale.
QUICK_SECONDS = 0.5
# Slower ones are waited for too, once what there is to show is this old.
OLDEST_SECONDS = 300.0


class Snapshot(NamedTuple, Generic[T]):
    value: T
    read_at: float
    stale: bool  # the store has changed since


@dataclass(slots=True)
class _Entry:
    value: Any = None
    marker: Hashable = None  # None until there is a value
    read_at: float = 0.0
    took: float = 0.0
    ended: float = 0.0
    building: Future[None] | None = None


class Snapshots:
    """A store, and what has been worked out from it. Safe across threads.

    cachetools holds the entries. It has no way to serve an old value while a new one is being built.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        # Kept apart, so that many small pages cannot push out the figures that took seconds.
        self._quick: LRUCache[Hashable, _Entry] = LRUCache(64)
        self._slow: LRUCache[Hashable, _Entry] = LRUCache(12)
        self._lock = threading.Lock()
        self._builders = ThreadPoolExecutor(4, "surefoot-figures")

    def get(
        self, build: Callable[..., T], *arguments: Hashable, rest: float = 2, quick: float | None = None
    ) -> Snapshot[T]:
        """The result of `build(self, *arguments)`, which callers must not change.

        A slow one that is out of date is returned as it is and rebuilt meanwhile, after a pause of `rest`
        times what it took, so that a busy store does not keep a core busy. `quick` replaces QUICK_SECONDS.
        """
        key, marker = (build, arguments), self.store.browsing.change_marker()
        with self._lock:
            entry = self._slow.get(key) or self._quick.setdefault(key, _Entry())
            under_way = entry.building if entry.building and not entry.building.done() else None
            if entry.marker == marker:
                return Snapshot(entry.value, entry.read_at, False)
            age = time.monotonic() - entry.ended
            slow = entry.took > (QUICK_SECONDS if quick is None else quick) and age < OLDEST_SECONDS
            if not under_way and (not slow or age >= rest * entry.took):
                under_way = entry.building = self._builders.submit(self._build, entry, key, marker)
            if slow:
                return Snapshot(entry.value, entry.read_at, True)
        assert under_way is not None
        under_way.result()
        # A build that was already under way may have missed the latest write.
        return Snapshot(entry.value, entry.read_at, entry.marker != marker)

    def get_or_draft(
        self, build: Callable[..., T], draft: Callable[..., T], *arguments: Hashable
    ) -> Snapshot[T]:
        """As `get`, but where that would wait for a slow build, the quicker `draft` stands in for it."""
        key, marker = (build, arguments), self.store.browsing.change_marker()

        def must_wait(entry: _Entry | None) -> bool:
            recent = entry and entry.ended and time.monotonic() - entry.ended < OLDEST_SECONDS
            return not (recent or (entry and entry.marker == marker))

        with self._lock:
            waiting = must_wait(self._slow.get(key) or self._quick.get(key))
        if not waiting:
            return self.get(build, *arguments)
        drafted = self.get(draft, *arguments)  # first, or the two would share one core
        with self._lock:
            entry = self._slow.get(key) or self._quick.setdefault(key, _Entry())
            if must_wait(entry) and (not entry.building or entry.building.done()):
                entry.building = self._builders.submit(self._build, entry, key, marker)
        return drafted

    def _build(self, entry: _Entry, key: tuple[Callable[..., Any], Any], marker: Hashable) -> None:
        build, arguments = key
        # A busy machine does not stretch this thread's own time, but that leaves out a server's work.
        clock = time.monotonic if self.store.database.remote else time.thread_time
        read_at, began = time.time(), clock()
        try:
            value = build(self, *arguments)
        except Exception:
            with self._lock:  # the next reader then waits, and sees the error in place of old figures
                entry.marker, entry.took, entry.ended = None, 0.0, time.monotonic()
            raise
        with self._lock:
            entry.value, entry.marker, entry.read_at = value, marker, read_at
            entry.took, entry.ended = clock() - began, time.monotonic()
            self._quick.pop(key, None)
            self._slow.pop(key, None)
            (self._slow if entry.took > QUICK_SECONDS else self._quick)[key] = entry
