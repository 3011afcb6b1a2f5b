"""This process's Chroma index of situations. It follows the store, and can be thrown away at any time.

An index has named partitions, which are filled and searched apart.
"""

from __future__ import annotations

import math
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from surefoot import forks
from surefoot.background import Cooldown, Workers
from surefoot.guidelines.matching import most_similar, vectors_of
from surefoot.records import Situation
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

QUERY_SECONDS = 2.0
_IMPORT_SECONDS = 30.0
_REST_SECONDS = 5.0

Contents = Mapping[str, Situation]  # by id, which must change when the vector does


class OwnIndex:
    """Chroma's embedded client is safe in one process only, so each process builds its own.

    It has a temporary folder, because in-memory clients share their state with the host's.
    """

    def __init__(self) -> None:
        import chromadb

        folder = tempfile.mkdtemp(prefix="surefoot-index-")
        self._remove = weakref.finalize(self, _remove, folder, os.getpid())
        self._client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        self._partitions: dict[str, tuple[Any, Contents]] = {}

    def fill(self, partition: str, situations: Contents) -> None:
        """Make a partition hold exactly these. Costs nothing if it was last filled from this very mapping."""
        collection, held = self._partitions.get(partition) or (self._create(partition), {})
        if held is situations:
            return
        size = self._client.get_max_batch_size()
        gone, new = list(held.keys() - situations.keys()), list(situations.keys() - held.keys())
        for start in range(0, len(gone), size):
            collection.delete(ids=gone[start : start + size])
        for start in range(0, len(new), size):
            ids = new[start : start + size]
            collection.add(ids=ids, embeddings=vectors_of([situations[key] for key in ids]))
        self._partitions[partition] = collection, situations

    def nearest(self, partition: str, vector: Vectors, count: int) -> list[str]:
        collection, held = self._partitions[partition]
        ids: list[str] = collection.query(query_embeddings=[vector], n_results=count, include=[])["ids"][0]
        if held and not (ids and all(key in held for key in ids)):
            raise LookupError("The index has lost its contents.")
        return ids

    def close(self) -> None:
        self._client.close()
        self._remove()

    def _create(self, partition: str) -> Any:
        name, search = "partition-" + sha256(partition.encode()).hexdigest()[:32], {"space": "cosine"}
        return self._client.create_collection(name, configuration={"hnsw": search}, embedding_function=None)


class FallbackIndex:
    """An `OwnIndex` that always answers: while Chroma is slow or damaged, vectors are compared directly."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._worker = Workers("surefoot-chroma", threads=1, waiting=1)
        self._partitions: dict[str, Contents] = {}
        self._chroma: OwnIndex | None = None
        self._asked: Future[list[str]] | None = None
        self._cooldown = Cooldown()
        if forks.inherited("chromadb"):  # any use of it hangs in a process forked after it was loaded
            self._cooldown.start(math.inf)

    def fill(self, partition: str, situations: Contents) -> None:
        self._partitions[partition] = situations

    def nearest(self, partition: str, vector: Vectors, count: int) -> list[str]:
        situations = self._partitions[partition]
        if not self._cooldown.seconds_left and (self._asked is None or self._asked.done()):
            patience = QUERY_SECONDS if "chromadb" in sys.modules else _IMPORT_SECONDS
            try:
                self._asked = self._worker.submit(partial(self._ask, partition, vector, count))
                if self._asked is not None:
                    return self._asked.result(patience)
            except Exception as error:
                self._counters.failed("index", error)
                self._cooldown.start(_REST_SECONDS)
        return most_similar(list(situations), vectors_of(list(situations.values())), vector, count)

    def close(self) -> None:
        if not self._worker.drain(QUERY_SECONDS):
            self._discard()

    def _ask(self, partition: str, vector: Vectors, count: int) -> list[str]:
        try:
            self._chroma = self._chroma or OwnIndex()
            self._chroma.fill(partition, self._partitions[partition])
            return self._chroma.nearest(partition, vector, count)
        except Exception:
            self._discard()  # the next search builds a new one
            raise

    def _discard(self) -> None:
        chroma, self._chroma = self._chroma, None
        if chroma is not None:
            with suppress(Exception):
                chroma.close()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
