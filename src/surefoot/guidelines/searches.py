"""The queue in which steps wait for their guidelines."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from surefoot.background import Workers
from surefoot.embeddings.embedder import Embedder, without_loading
from surefoot.errors import ModelError

T = TypeVar("T")

# A step waits as long as the queue moves, since a burst takes longer than any one search should.
STALLED_SECONDS = 5.0
LONGEST_SECONDS = 60.0
_BATCH = 16
_WAITING = 100_000


class Searches:
    """One thread searches for one step at a time, and embeds the texts of waiting steps in batches."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._worker = Workers("surefoot-retrieve", threads=1, waiting=_WAITING)
        self._texts: dict[str, None] = {}  # of the waiting steps, in order
        self._moved_at = time.monotonic()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """For work that no live call waits on, which may therefore load the embedder."""

        def work() -> T:
            self._moved_at = time.monotonic()
            return job()

        if not self._worker.is_busy:
            self._moved_at = time.monotonic()
            self._texts.clear()
        if (future := self._worker.submit(work)) is None:
            raise ModelError("Too many steps are waiting for guidelines.")
        return future

    def run(self, search: Callable[[], T], text: str) -> T:
        """For a live call, whose `search` will embed `text`. Raises ModelError rather than hold it up."""
        if self._worker.is_busy:
            if not self._seconds_left():
                raise ModelError("An earlier retrieval of guidelines has not ended.")
            self._texts[text] = None

        def work() -> T:
            with without_loading():
                self._embed_waiting(text)
                return search()

        future, give_up_at = self.submit(work), time.monotonic() + LONGEST_SECONDS
        while not wait([future], self._seconds_left()).done:
            if not self._seconds_left() or time.monotonic() > give_up_at:
                future.cancel()
                raise ModelError("Retrieving guidelines took too long.")
        return future.result()

    def drain(self) -> bool:
        """Whether all searches have ended, after waiting as long as one may take."""
        return not self._worker.drain(self._seconds_left())

    def _seconds_left(self) -> float:
        return max(self._moved_at + STALLED_SECONDS - time.monotonic(), 0)

    def _embed_waiting(self, text: str) -> None:
        """Fills the embedder's cache. If one text spoils the batch, each is tried again in its turn."""
        if text in self._texts:
            batch = [text, *islice(self._texts, _BATCH)]
            for each in batch:
                self._texts.pop(each, None)
            with suppress(ModelError):
                self._embedder.embed(batch)
            self._moved_at = time.monotonic()
