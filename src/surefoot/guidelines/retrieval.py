"""Chooses the guidelines for a step."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice
from typing import TYPE_CHECKING

from surefoot.background import Workers
from surefoot.config import Settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError
from surefoot.guidelines.duplicates import Likeness
from surefoot.guidelines.fallback_index import SteadyIndex
from surefoot.guidelines.index import Index, open_index
from surefoot.guidelines.matching import closeness, fill_vectors
from surefoot.guidelines.prompt import block, estimated_tokens
from surefoot.guidelines.setting import bare_model, prompt_hash
from surefoot.records import ANY_STEP, OPENING, Guideline, Injection, Situation
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

# The longest that an agent waits for guidelines: while the embedder first loads, and after that.
FIRST_LOAD_SECONDS = 120.0
DEADLINE_SECONDS = 5.0
_NEAREST = 64
_RUNNERS_UP = 4
_CACHED_SITUATIONS = 4096

Shelf = tuple[str, str]  # agent, cue


@dataclass(frozen=True, slots=True)
class Query:
    agent: str
    model: str
    cue: str
    situation: str
    revision: int
    first_sight: bool  # no earlier step of this conversation is known
    compared: bool  # a control arm would expose a harmful guideline
    given: tuple[Injection, ...] = ()
    system: str = ""  # the caller's system text, at an opening
    tools: frozenset[str] = frozenset()


class Library:
    """This process's view of the active guidelines. One worker thread does all the slow work.

    With `frozen`, it serves those guidelines whatever becomes of them in the store.
    """

    _index: Index | None

    def __init__(
        self,
        settings: Settings,
        store: Store,
        frozen: Sequence[Guideline] | None = None,
        *,
        counters: Counters | None = None,
    ) -> None:
        self._open_index: Callable[[], Index] = (
            partial(open_index, settings, counters) if settings.chroma.url else partial(SteadyIndex, counters)
        )
        self._frozen = frozen
        self._settings = settings.inject
        self._store = store
        self._likeness = Likeness(settings)
        self._embedder = shared_embedder(settings.embedder)
        self._worker = Workers("surefoot-retrieve", threads=1, waiting=1000)
        self._revision = -1
        self._shelves: dict[Shelf, dict[str, Guideline]] = {}
        self._known: dict[str, Guideline] = {}  # those since retired too, which may still be pinned
        self._first_load_by: float | None = None
        self._overdue: tuple[int, Future[None]] | None = None  # a process, and the end of its backlog
        self._start_index()

    def could_apply(self, query: Query) -> bool:
        """Quick, and never waits. False spares the step an embedding."""
        return bool(query.situation) and (query.revision > self._revision or any(self._shelves_for(query)))

    def select(self, query: Query) -> list[Guideline]:
        """The nearest guidelines that reach this step and fit the caps. Raises if that takes too long."""
        if self._overdue and self._overdue[0] == os.getpid() and not self._overdue[1].done():
            raise ModelError("An earlier retrieval of guidelines has not ended.")
        future = self._worker.submit(partial(self._select, query))
        if future is None:
            raise ModelError("Too many steps are waiting for guidelines.")
        try:
            if not wait([future], DEADLINE_SECONDS).done:
                wait([future], (self._first_load_by or 0) - time.monotonic())
            return future.result(0)
        except TimeoutError:
            future.cancel()
            # Until the worker is heard from again, no other step waits for it.
            if backlog := self._worker.submit(lambda: None):
                self._overdue = os.getpid(), backlog
            raise ModelError("Retrieving guidelines took too long.") from None

    def warm(self) -> Future[None] | None:
        """Load the embedder and build the index ahead of the first request, if there are guidelines."""

        def load() -> None:
            self._refresh(self._store.switch.read().revision)
            for shelf in self._shelves:
                self._reached(shelf, "warming up")

        return self._worker.submit(load)

    def forget(self) -> None:
        """The store is another one now, whose revisions count afresh."""
        self._revision = -1

    def close(self) -> None:
        if not self._worker.drain(DEADLINE_SECONDS) and self._index and self._pid == os.getpid():
            self._index.close()
            self._start_index()

    def _shelves_for(self, query: Query) -> Iterator[Shelf]:
        cues = [query.cue, ANY_STEP]
        if query.first_sight and query.cue != OPENING:
            cues.append(OPENING)  # worked examples make a new task look like a conversation under way
        return (shelf for cue in cues if (shelf := (query.agent, cue)) in self._shelves)

    def _select(self, query: Query) -> list[Guideline]:
        self._refresh(query.revision)
        reached = [
            found for shelf in self._shelves_for(query) for found in self._reached(shelf, query.situation)
        ]
        names = (name for added in query.given for name in added.guidelines)
        given = [self._known[name] for name in names if name in self._known]
        room = self._settings.max_tokens - sum(estimated_tokens(added.text) for added in query.given)
        chosen: list[Guideline] = []
        nearest = (guideline for _, guideline in sorted(reached, key=lambda found: (-found[0], found[1].id)))
        allowed = (each for each in nearest if self._allowed(each, query) and each not in given)
        # Checking one for contradictions can cost an embedding, and the agent is waiting.
        for guideline in islice(allowed, self._settings.max_guidelines + _RUNNERS_UP):
            size = estimated_tokens(block([guideline.text]))
            if size <= room and self._goes_with(guideline, given, chosen):
                chosen.append(guideline)
                room -= size
                if len(chosen) == self._settings.max_guidelines:
                    break
        return chosen

    def _allowed(self, guideline: Guideline, query: Query) -> bool:
        if guideline.form != "manual" and guideline.cue != query.cue:
            return False  # it was not tried on this kind of step
        if guideline.form == "procedure" and guideline.action and guideline.action not in query.tools:
            return False  # it names a look-up that this agent does not have here
        trial = guideline.trial if guideline.form == "primer" else None
        if trial and (trial["model"], trial["prompt"]) != (
            bare_model(query.model),
            prompt_hash(query.system),
        ):
            return False  # its examples answer to that prompt's rules, and that model's weaknesses
        tried = guideline.trial is None or guideline.trial["model"] == bare_model(query.model)
        if guideline.approved or (guideline.verified and tried):
            return True
        return self._settings.unverified == "always" or (
            self._settings.unverified == "compared" and query.compared
        )

    def _goes_with(self, guideline: Guideline, given: list[Guideline], chosen: list[Guideline]) -> bool:
        """Of two that repeat or contradict each other, the earlier or the nearer one stands."""
        return not any(
            other.id == guideline.id
            or other.text == guideline.text
            or self._likeness.contradict(guideline, other, same_step=others is chosen)
            for others in (given, chosen)
            for other in others
        )

    def _refresh(self, revision: int) -> None:
        if revision <= self._revision:
            return
        with self._store.database.urgently():
            latest = self._store.switch.read().revision
        shelves: dict[Shelf, dict[str, Guideline]] = {}
        active = self._store.guidelines.all(status="active") if self._frozen is None else self._frozen
        for guideline in active:
            self._known[guideline.id] = guideline
            shelves.setdefault((guideline.agent, guideline.cue), {})[guideline.id] = guideline
        self._shelves, self._revision = shelves, max(latest, revision)
        self._filled.clear()
        self._cache.clear()

    def _reached(self, shelf: Shelf, situation: str) -> list[tuple[float, Guideline]]:
        if self._pid != os.getpid():
            self._start_index()
        if (shelf, situation) not in self._cache:
            if len(self._cache) >= _CACHED_SITUATIONS:
                self._cache.clear()
            self._first_load_by = self._first_load_by or time.monotonic() + FIRST_LOAD_SECONDS
            self._cache[shelf, situation] = self._search(shelf, situation)
            self._first_load_by = time.monotonic()
        return self._cache[shelf, situation]

    def _search(self, shelf: Shelf, situation: str) -> list[tuple[float, Guideline]]:
        guidelines = self._shelves[shelf]
        vector = self._embedder.embed([situation])[0]
        try:
            ids = self._index_of(shelf, vector).nearest(repr(shelf), vector, _NEAREST)
        except ModelError:
            raise
        except Exception:
            self._start_index()  # the next step builds a new one
            raise
        near = [guidelines[name] for name in dict.fromkeys(key.rpartition(" ")[0] for key in ids)]
        scores = [closeness(guideline, vector, self._settings.min_similarity) for guideline in near]
        return [
            (score, guideline) for score, guideline in zip(scores, near, strict=True) if score is not None
        ]

    def _index_of(self, shelf: Shelf, like: Vectors) -> Index:
        self._index = self._index or self._open_index()
        if shelf not in self._filled:
            guidelines = self._shelves[shelf].values()
            situations = [each for guideline in guidelines for each in guideline.situations]
            for each in situations:
                if len(each.vector or b"") != like.nbytes:  # another model has taken the same name
                    each.embedder = None
            fill_vectors(situations, self._embedder)
            examples = {_key(g, each): each for g in guidelines for each in g.situations if each.applies}
            self._index.fill(repr(shelf), examples)
            self._filled.add(shelf)
        return self._index

    def _start_index(self) -> None:
        self._index = None
        self._filled: set[Shelf] = set()
        self._cache: dict[tuple[Shelf, str], list[tuple[float, Guideline]]] = {}
        self._pid: int = os.getpid()


def _key(guideline: Guideline, situation: Situation) -> str:
    return f"{guideline.id} {sha256(situation.vector or b'').hexdigest()[:16]}"
