"""Chooses the guidelines for a step."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import sha256
from itertools import islice
from typing import TYPE_CHECKING

from cachetools import LRUCache

from surefoot.config import Settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError
from surefoot.guidelines.agent_version import AgentVersion, change_since_trial
from surefoot.guidelines.conditions import hold
from surefoot.guidelines.duplicates import Likeness
from surefoot.guidelines.facts import Facts
from surefoot.guidelines.index import FallbackIndex
from surefoot.guidelines.matching import fill_vectors, match_score
from surefoot.guidelines.prompt import block, estimated_tokens
from surefoot.guidelines.searches import Searches
from surefoot.records import ANY_STEP, OPENING, Guideline, Injection, Situation
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors
    from surefoot.guidelines.shared_index import SharedIndex

_EVAL_SECONDS = 600.0
_NEAREST = 64
_RUNNERS_UP = 4
_CACHED_TEXTS = 4096

Partition = tuple[str, str]  # agent, cue
Match = tuple[float, Guideline]  # with its score


@dataclass(frozen=True, slots=True)
class Query:
    agent: str
    version: AgentVersion
    cue: str
    situation: str
    revision: int
    first_sight: bool  # no earlier step of this conversation is known
    compared: bool  # a control arm would expose a harmful guideline
    given: tuple[Injection, ...] = ()
    tools: frozenset[str] = frozenset()
    facts: Callable[[], Facts] = dict  # read only for a guideline with conditions
    carried: tuple[str, ...] = ()  # guidelines that the run had before its history was summarised


class Library:
    """This process's view of the active guidelines. One worker thread does all the slow work.

    With `frozen`, it serves those guidelines whatever becomes of them in the store.
    """

    _index: FallbackIndex | SharedIndex | None

    def __init__(
        self,
        settings: Settings,
        store: Store,
        frozen: Sequence[Guideline] | None = None,
        *,
        counters: Counters | None = None,
    ) -> None:
        self._chroma = settings.chroma
        self._counters = counters or Counters()
        self._frozen = frozen
        self._settings = settings.inject
        self._store = store
        self._likeness = Likeness(settings)
        self._embedder = shared_embedder(settings.embedder)
        self._searches = Searches(self._embedder)
        self._revision = -1
        self._partitions: dict[Partition, dict[str, Guideline]] = {}
        self._known: dict[str, Guideline] = {}  # those since retired too, which may still be pinned
        self._start_index()

    def could_apply(self, agent: str, cue: str, revision: int, *, first_sight: bool) -> bool:
        """Quick, and never waits. False spares the step a query."""
        return revision > self._revision or any(self._partitions_for(agent, cue, first_sight))

    def select(self, query: Query) -> list[Guideline]:
        """The nearest guidelines that match this step and fit the caps. Raises if that takes too long."""
        if self._frozen is not None:  # an eval is no live traffic, and must measure its guidelines
            return self._searches.submit(partial(self._select, query)).result(_EVAL_SECONDS)
        return self._searches.run(partial(self._select, query), query.situation)

    def warm(self) -> Future[None]:
        """Load the embedder and build the index ahead of the first request, if there are guidelines."""

        def load() -> None:
            self._refresh(self._store.switch.read().revision)
            for partition in self._partitions:
                self._matches(partition, "warming up")

        return self._searches.submit(load)

    def forget(self) -> None:
        """The store is another one now, whose revisions count afresh."""
        self._revision = -1

    def close(self) -> None:
        if self._searches.drain() and self._index and self._pid == os.getpid():
            self._index.close()
            self._start_index()

    def _partitions_for(self, agent: str, cue: str, first_sight: bool) -> Iterator[Partition]:
        cues = [cue, ANY_STEP]
        if first_sight and cue != OPENING:
            cues.append(OPENING)  # few-shot examples make a new task look like a conversation under way
        return (partition for each in cues if (partition := (agent, each)) in self._partitions)

    def _select(self, query: Query) -> list[Guideline]:
        self._refresh(query.revision)
        names = {name for added in query.given for name in added.guidelines}
        given = [self._known[name] for name in names if name in self._known]
        room = self._settings.max_tokens - sum(estimated_tokens(added.text) for added in query.given)

        def allows(guideline: Guideline) -> bool:
            return (
                guideline.id not in names
                and _size(guideline.text) <= room
                and self._allowed(guideline, query)
            )

        # The embedding is most of the cost, and is spared where every match is ruled out without it.
        partitions = self._partitions_for(query.agent, query.cue, query.first_sight)
        possible = [each for each in partitions if any(map(allows, self._partitions[each].values()))]
        matches = [match for partition in possible for match in self._matches(partition, query.situation)]
        opening = self._partitions.get((query.agent, OPENING), {})
        matches += [(1.0, opening[name]) for name in query.carried if name in opening]
        chosen: list[Guideline] = []
        nearest = (guideline for _, guideline in sorted(matches, key=lambda match: (-match[0], match[1].id)))
        # Checking one for contradictions can cost an embedding, and the agent is waiting.
        for guideline in islice(filter(allows, nearest), self._settings.max_guidelines + _RUNNERS_UP):
            if self._goes_with(guideline, given, chosen):
                chosen.append(guideline)
                room -= _size(guideline.text)
                if len(chosen) == self._settings.max_guidelines:
                    break
        return chosen

    def _allowed(self, guideline: Guideline, query: Query) -> bool:
        kind = guideline.kind
        if guideline.cue != query.cue and not kind.any_cue and guideline.id not in query.carried:
            return False
        if kind.calls_first and guideline.action and guideline.action not in query.tools:
            return False
        if guideline.conditions and not hold(guideline.conditions, query.facts()):
            return False
        policy = self._settings.unverified
        unverified_too = policy == "always" or (policy == "compared" and query.compared)
        if (change := change_since_trial(guideline, query.version)) is None:
            return guideline.verified or guideline.approved or unverified_too
        if unverified_too and not kind.one_version:
            return True
        if guideline.verified and (change == "new_model" or not kind.many_decisions):
            self._counters.warn("guidelines_withheld", change, id=guideline.id, remedy="surefoot learn")
        return False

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
        partitions: dict[Partition, dict[str, Guideline]] = {}
        active = self._store.guidelines.all(status="active") if self._frozen is None else self._frozen
        for guideline in active:
            self._known[guideline.id] = guideline
            partitions.setdefault((guideline.agent, guideline.cue), {})[guideline.id] = guideline
        self._partitions, self._revision = partitions, max(latest, revision)
        self._filled.clear()
        self._cache.clear()

    def _matches(self, partition: Partition, situation: str) -> list[Match]:
        if self._pid != os.getpid():
            self._start_index()
        if (partition, situation) not in self._cache:
            self._cache[partition, situation] = self._search(partition, situation)
        return self._cache[partition, situation]

    def _search(self, partition: Partition, situation: str) -> list[Match]:
        guidelines = self._partitions[partition]
        vector = self._embedder.embed([situation])[0]
        try:
            ids = self._index_of(partition, vector).nearest(repr(partition), vector, _NEAREST)
        except ModelError:
            raise
        except Exception:
            self._start_index()  # the next step builds a new one
            raise
        near = [guidelines[name] for name in dict.fromkeys(key.rpartition(" ")[0] for key in ids)]
        scored = ((match_score(each, vector, self._settings.min_similarity), each) for each in near)
        return [(score, guideline) for score, guideline in scored if score is not None]

    def _index_of(self, partition: Partition, like: Vectors) -> FallbackIndex | SharedIndex:
        if self._index is None and self._chroma.url:
            from surefoot.guidelines.shared_index import SharedIndex

            url = self._chroma.url.get_secret_value()
            self._index = SharedIndex(url, self._chroma.timeout, self._counters)
        self._index = self._index or FallbackIndex(self._counters)
        if partition not in self._filled:
            guidelines = self._partitions[partition].values()
            situations = [each for guideline in guidelines for each in guideline.situations]
            for each in situations:
                if len(each.vector or b"") != like.nbytes:  # another model has taken the same name
                    each.embedder = None
            fill_vectors(situations, self._embedder)
            examples = {_key(g, each): each for g in guidelines for each in g.examples}
            self._index.fill(repr(partition), examples)
            self._filled.add(partition)
        return self._index

    def _start_index(self) -> None:
        self._index = None
        self._filled: set[Partition] = set()
        self._cache: LRUCache[tuple[Partition, str], list[Match]] = LRUCache(_CACHED_TEXTS)
        self._pid: int = os.getpid()


@lru_cache(_CACHED_TEXTS)
def _size(text: str) -> int:
    return estimated_tokens(block([text]))


def _key(guideline: Guideline, situation: Situation) -> str:
    return f"{guideline.id} {sha256(situation.vector or b'').hexdigest()[:16]}"
