"""This process's Chroma index of situations. It follows the store, and can be thrown away at any time.

An index has named partitions, which are filled and searched apart.
"""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from surefoot.background import Cooldown, Workers
from surefoot.errors import StoreError
from surefoot.guidelines.matching import most_similar, vectors_of
from surefoot.records import Situation
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

# A search takes 2 ms. Past this, the step compares the vectors itself.
QUERY_SECONDS = 0.02
_STALLED_SECONDS = 120.0
_REST_SECONDS = 5.0
_START = "import sys; sys.path[:] = sys.argv[2:]; import surefoot.guidelines.index as i; i.serve(sys.argv[1])"

Contents = Mapping[str, Situation]  # by id, which must change when the vector does


class OwnIndex:
    """Embedded Chroma, in a child process and a temporary folder. For one thread at a time.

    In the agent's process it would hold the GIL while it waits for the disk, hang after a fork, and take
    its settings from the variables and the `.env` file that are meant for the host's own Chroma.
    """

    def __init__(self) -> None:
        if getattr(sys, "frozen", False):
            raise StoreError("A frozen program cannot start Python for the index. Set `chroma.url`.")
        folder = tempfile.mkdtemp(prefix="surefoot-index-")
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, folder, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the host
        )
        self.close = weakref.finalize(self, _end, self.process, folder, os.getpid())
        self.partitions: dict[str, Contents] = {}

    def fill(self, partition: str, situations: Contents) -> None:
        """Make a partition hold exactly these."""
        held = self.partitions.get(partition, {})
        gone, new = list(held.keys() - situations.keys()), list(situations.keys() - held.keys())
        self._ask("change", partition, gone, new, vectors_of([situations[key] for key in new]))
        self.partitions[partition] = situations

    def nearest(self, partition: str, vector: Vectors, count: int) -> list[str]:
        held = self.partitions[partition]
        ids: list[str] = self._ask("query", partition, vector, count)
        if held and not (ids and all(key in held for key in ids)):
            raise StoreError("The index has lost its contents.")
        return ids

    def _ask(self, *question: object) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(pickle.dumps(question))
            self.process.stdin.flush()
            answer, failure = pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError):
            failure = "its process has ended"
        if failure:
            raise StoreError(f"Chroma failed: {failure}")
        return answer


class FallbackIndex:
    """An `OwnIndex` that always answers: while Chroma does not, vectors are compared directly."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._worker = Workers("surefoot-chroma", threads=1, waiting=1)
        self._partitions: dict[str, tuple[Contents, list[str], Vectors]] = {}
        self._chroma: OwnIndex | None = None
        self._asked: Future[Any] | None = None
        self._asked_at = 0.0
        self._cooldown = Cooldown()

    def fill(self, partition: str, situations: Contents) -> None:
        self._partitions[partition] = situations, list(situations), vectors_of(list(situations.values()))

    def nearest(self, partition: str, vector: Vectors, count: int) -> list[str]:
        situations, ids, vectors = self._partitions[partition]
        try:
            if (found := self._from_chroma(partition, situations, vector, count)) is not None:
                return found
        except Exception as error:
            self._counters.failed("index", error)
            self._cooldown.start(_REST_SECONDS)
            self.close()  # a later search builds a new one
        return most_similar(ids, vectors, vector, count)

    def close(self) -> None:
        chroma, self._chroma, self._asked = self._chroma, None, None
        if chroma is not None:
            chroma.close()

    def _from_chroma(self, partition: str, held: Contents, vector: Vectors, count: int) -> list[str] | None:
        if self._asked and not self._asked.done():
            if time.monotonic() > self._asked_at + _STALLED_SECONDS:
                raise StoreError(f"Chroma has not answered for {_STALLED_SECONDS:.0f} s.")
            return None
        if self._asked:
            self._asked.result()  # it may have failed after its step went on
        if self._cooldown.seconds_left:
            return None
        chroma = self._chroma = self._chroma or OwnIndex()
        self._asked_at = time.monotonic()
        if chroma.partitions.get(partition) is not held:
            self._asked = self._worker.submit(partial(chroma.fill, partition, held))
            return None
        asked = self._asked = self._worker.submit(partial(chroma.nearest, partition, vector, count))
        return asked.result() if asked and wait([asked], QUERY_SECONDS).done else None


def _end(process: subprocess.Popen[bytes], folder: str, owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            process.wait(1)  # one that is stuck on its disk cannot even be killed
            for pipe in filter(None, (process.stdout, process.stdin)):
                pipe.close()
        shutil.rmtree(folder, ignore_errors=True)


class _Collections:
    """The child's side: a collection for each partition."""

    def __init__(self, folder: str) -> None:
        import chromadb

        self._client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        self._collections: dict[str, Any] = {}

    def change(self, partition: str, gone: list[str], new: list[str], vectors: Vectors) -> None:
        if partition not in self._collections:
            self._collections[partition] = self._client.create_collection(
                "partition-" + sha256(partition.encode()).hexdigest()[:32],
                configuration={"hnsw": {"space": "cosine"}},
                embedding_function=None,
            )
        collection, size = self._collections[partition], self._client.get_max_batch_size()
        for start in range(0, len(gone), size):
            collection.delete(ids=gone[start : start + size])
        for start in range(0, len(new), size):
            collection.add(ids=new[start : start + size], embeddings=vectors[start : start + size])

    def query(self, partition: str, vector: Vectors, count: int) -> Any:
        return self._collections[partition].query([vector], n_results=count, include=[])["ids"][0]


def serve(folder: str) -> None:
    """The child's work. It ends with its input, so even a host that is killed leaves nothing behind."""
    answers, collections = os.fdopen(os.dup(1), "wb", buffering=0), None
    os.dup2(2, 1)  # a stray print must not land among the answers
    os.chdir(folder)
    for name in os.environ.keys() - {"PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "TMPDIR"}:
        del os.environ[name]  # many of Chroma's have no prefix
    try:
        while True:
            answer: tuple[Any, str | None]
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                collections = collections or _Collections(folder)
                answer = getattr(collections, method)(*arguments), None
            except Exception as error:
                answer = None, f"{type(error).__name__}: {error}"
            answers.write(pickle.dumps(answer))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
