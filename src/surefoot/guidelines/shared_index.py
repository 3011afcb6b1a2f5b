"""The index of situations on a Chroma server, which replicas share."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import httpx

from surefoot.background import Cooldown, Workers
from surefoot.errors import StoreError
from surefoot.guidelines.matching import most_similar, vectors_of
from surefoot.records import Json, Situation
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

_COLLECTIONS = "api/v2/tenants/default_tenant/databases/default_database/collections"
_BATCH = 200
_UPLOAD_SECONDS = 30.0
_REST_SECONDS = 5.0
# Versions of a partition that stay on the server, for replicas that have yet to see the newest.
_KEPT = 3


@dataclass(slots=True)
class _Partition:
    name: str
    ids: list[str]
    vectors: Vectors
    collection: str | None = None  # the server's id for it, once all of it is there
    uploading: bool = False


class SharedIndex:
    """A collection is named after its contents and never edited, so replicas cannot undo each other's.

    Until the server has a partition, and whenever it fails, the vectors are compared here instead.
    This speaks Chroma's HTTP API, since its client has no timeout and runs the embedding function that
    a server names. Only ids and vectors are sent.
    """

    def __init__(self, url: str, timeout: float, counters: Counters | None = None) -> None:
        given = httpx.URL(url)
        address = given.copy_with(username=None, password=None, query=None)  # httpx logs it
        self._name = str(address).rstrip("/")
        self._client = httpx.Client(
            auth=(given.username, given.password) if given.userinfo else None, timeout=timeout
        )
        self._counters = counters or Counters()
        self._uploads = Workers("surefoot-index", threads=1, waiting=1000)
        self._partitions: dict[str, _Partition] = {}
        self._cooldown = Cooldown()

    def check(self) -> None:
        """Raises StoreError unless the server answers."""
        self._call("GET", "?limit=1")

    def fill(self, partition: str, situations: Mapping[str, Situation]) -> None:
        """Make a partition hold exactly these. An id must change when its vector does."""
        ids = sorted(situations)
        name = f"surefoot-{_digest(partition)}-{_digest(repr(ids))}"
        if partition not in self._partitions or self._partitions[partition].name != name:
            self._partitions[partition] = _Partition(name, ids, vectors_of([situations[key] for key in ids]))

    def nearest(self, partition: str, vector: Vectors, count: int) -> list[str]:
        held = self._partitions[partition]
        if not held.ids:
            return []
        if not self._cooldown.seconds_left:
            if held.collection is not None:
                try:
                    return self._query(held, vector, count)
                except StoreError as error:
                    self._failed(held, error)
            elif not held.uploading:
                held.uploading = True  # first, or an upload that fails at once could not undo it
                if self._uploads.submit(partial(self._upload, held)) is None:
                    held.uploading = False
        return most_similar(held.ids, held.vectors, vector, count)

    def close(self) -> None:
        self._uploads.drain(1)
        self._client.close()

    def _query(self, held: _Partition, vector: Vectors, count: int) -> list[str]:
        query = {"query_embeddings": [vector.tolist()], "n_results": count, "include": []}
        reply = self._call("POST", f"/{held.collection}/query", query)
        with suppress(LookupError, TypeError):
            ids: list[str] = reply["ids"][0]
            if len(ids) == min(count, len(held.ids)) and set(ids).issubset(held.ids):
                return ids
        raise StoreError(
            f"The Chroma server {self._name} has lost part of the index, which will be sent again."
        )

    def _upload(self, held: _Partition) -> None:
        call = partial(self._call, timeout=_UPLOAD_SECONDS)
        try:
            wanted = {
                "name": held.name,
                "configuration": {"hnsw": {"space": "cosine"}},
                "metadata": {"created_at": time.time()},
                "get_or_create": True,
            }
            collection = call("POST", "", wanted)["id"]
            if call("GET", f"/{collection}/count") != len(held.ids):
                for start in range(0, len(held.ids), _BATCH):
                    part = slice(start, start + _BATCH)
                    rows = {"ids": held.ids[part], "embeddings": held.vectors[part].tolist()}
                    call("POST", f"/{collection}/upsert", rows)
            held.collection = collection
        except Exception as error:
            self._failed(held, error)
            return
        with suppress(StoreError):  # another replica may be removing them too
            self._remove_versions_before(held)

    def _remove_versions_before(self, held: _Partition) -> None:
        prefix = held.name.rpartition("-")[0]
        listed = self._call("GET", "", timeout=_UPLOAD_SECONDS)
        others = [each for each in listed if each["name"].startswith(prefix) and each["name"] != held.name]
        others.sort(key=lambda each: -each["metadata"]["created_at"])
        for old in others[_KEPT - 1 :]:
            self._call("DELETE", f"/{old['name']}", timeout=_UPLOAD_SECONDS)

    def _failed(self, held: _Partition, error: Exception) -> None:
        self._counters.failed("index", error)
        self._cooldown.start(_REST_SECONDS)
        held.collection, held.uploading = None, False

    def _call(self, method: str, path: str, body: Json | None = None, **options: Any) -> Any:
        try:
            reply = self._client.request(method, f"{self._name}/{_COLLECTIONS}{path}", json=body, **options)
            if reply.is_success:
                return reply.json()
            cause = f"HTTP {reply.status_code}"
        except (httpx.HTTPError, ValueError) as error:
            cause = type(error).__name__
        raise StoreError(
            f"Cannot use the Chroma server {self._name}: {cause}. Check `chroma.url`, and that it is up."
        )


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:24]
