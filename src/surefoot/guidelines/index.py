"""The Chroma index of situations. It follows the store, and can be thrown away at any time."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Protocol

from surefoot.config import Settings
from surefoot.guidelines.matching import vectors_of
from surefoot.records import Situation
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors


class Index(Protocol):
    def fill(self, shelf: str, situations: Mapping[str, Situation]) -> None: ...

    def nearest(self, shelf: str, vector: Vectors, count: int) -> list[str]: ...

    def close(self) -> None: ...


def open_index(settings: Settings, counters: Counters | None = None) -> Index:
    """On the server that `chroma.url` names, or else this process's own."""
    if settings.chroma.url is None:
        return OwnIndex()
    from surefoot.guidelines.shared_index import SharedIndex

    return SharedIndex(settings.chroma.url.get_secret_value(), settings.chroma.timeout, counters)


class OwnIndex:
    """Chroma's embedded client is safe in one process only, so each process builds its own.

    It has a temporary folder, because in-memory clients share their state with the host's.
    """

    def __init__(self) -> None:
        import chromadb

        folder = tempfile.mkdtemp(prefix="surefoot-index-")
        self._remove = weakref.finalize(self, _remove, folder, os.getpid())
        self._client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        self._shelves: dict[str, tuple[Any, set[str]]] = {}

    def fill(self, shelf: str, situations: Mapping[str, Situation]) -> None:
        """Make a shelf hold exactly these. An id must change when its vector does."""
        if shelf not in self._shelves:
            name = "shelf-" + sha256(shelf.encode()).hexdigest()[:32]
            search = {"hnsw": {"space": "cosine"}}
            self._shelves[shelf] = (
                self._client.create_collection(name, configuration=search, embedding_function=None),
                set(),
            )
        collection, held = self._shelves[shelf]
        size = self._client.get_max_batch_size()
        gone, new = list(held - situations.keys()), list(situations.keys() - held)
        for start in range(0, len(gone), size):
            collection.delete(ids=gone[start : start + size])
        for start in range(0, len(new), size):
            ids = new[start : start + size]
            collection.add(ids=ids, embeddings=vectors_of([situations[key] for key in ids]))
        held.clear()
        held.update(situations)

    def nearest(self, shelf: str, vector: Vectors, count: int) -> list[str]:
        collection, _ = self._shelves[shelf]
        ids: list[str] = collection.query(query_embeddings=[vector], n_results=count, include=[])["ids"][0]
        return ids

    def close(self) -> None:
        self._client.close()
        self._remove()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
