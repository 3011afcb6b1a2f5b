"""This process's own index, made to answer when Chroma does not."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from surefoot import forks
from surefoot.background import Workers
from surefoot.guidelines.index import OwnIndex
from surefoot.guidelines.matching import vectors_of
from surefoot.records import Situation
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

QUERY_SECONDS = 2.0
_IMPORT_SECONDS = 30.0
_REST_SECONDS = 5.0


class SteadyIndex:
    """While Chroma is slow, or until a damaged index is rebuilt, the vectors are compared directly.

    So they are in a process that was forked after Chroma was loaded, where any use of it hangs.
    """

    def __init__(self, counters: Counters | None = None) -> None:
        self._counters = counters or Counters()
        self._worker = Workers("surefoot-chroma", threads=1, waiting=1)
        self._shelves: dict[str, Mapping[str, Situation]] = {}
        self._filled: dict[str, Mapping[str, Situation]] = {}
        self._chroma: OwnIndex | None = None
        self._asked: Future[list[str]] | None = None
        self._rest_until = float("inf") if forks.inherited("chromadb") else 0.0

    def fill(self, shelf: str, situations: Mapping[str, Situation]) -> None:
        self._shelves[shelf] = situations

    def nearest(self, shelf: str, vector: Vectors, count: int) -> list[str]:
        situations = self._shelves[shelf]
        if time.monotonic() >= self._rest_until and (self._asked is None or self._asked.done()):
            patience = QUERY_SECONDS if "chromadb" in sys.modules else _IMPORT_SECONDS
            try:
                self._asked = self._worker.submit(partial(self._ask, shelf, situations, vector, count))
                if self._asked is not None:
                    return self._asked.result(patience)
            except Exception as error:
                self._counters.failed("index", error)
                self._rest_until = time.monotonic() + _REST_SECONDS
        ids = list(situations)
        nearness = vectors_of(list(situations.values())) @ vector
        return [ids[place] for place in nearness.argsort()[::-1][:count]]

    def close(self) -> None:
        if not self._worker.drain(QUERY_SECONDS):
            self._discard()

    def _ask(self, shelf: str, situations: Mapping[str, Situation], vector: Vectors, count: int) -> list[str]:
        try:
            self._chroma = self._chroma or OwnIndex()
            if self._filled.get(shelf) is not situations:
                self._chroma.fill(shelf, situations)
                self._filled[shelf] = situations
            ids = self._chroma.nearest(shelf, vector, count)
            if situations and not (ids and set(ids).issubset(situations)):
                raise LookupError("The index has lost its contents.")
        except Exception:
            self._discard()  # the next question builds a new one
            raise
        return ids

    def _discard(self) -> None:
        chroma, self._chroma, self._filled = self._chroma, None, {}
        if chroma is not None:
            with suppress(Exception):
                chroma.close()
