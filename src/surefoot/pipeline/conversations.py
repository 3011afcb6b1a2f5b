"""Finds the earlier step that a request continues or retries, from its history alone."""

from __future__ import annotations

import heapq
import itertools
import re
import time
from bisect import bisect_left
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from cachetools import FIFOCache

from surefoot import forks
from surefoot.protocols import CHAT, PROTOCOLS, Turn
from surefoot.protocols.history import Echo, History, read_turn
from surefoot.records import INHERITED, Injection, Request, Response, Run, Step
from surefoot.store.contents import split_ids
from surefoot.store.steps import LOOK_BACK, MAX_CANDIDATES

# An agent may add turns of its own making after the model's reply.
_ECHOES_TRIED = 3
# Later than this, the same request is a new attempt at the task rather than a retry.
_RETRY_SECONDS = 600
# Parameters by which a caller may say whose conversation it is.
_WHOSE = ("user", "safety_identifier", "prompt_cache_key", "metadata")


class Hints(NamedTuple):
    """What tells apart conversations with one history. Any of it may also change within a conversation."""

    system: int = 0
    whose: int = 0
    origin: int = 0  # the caller's asyncio task, thread or connection

    @classmethod
    def of(cls, request: Request, origin: int = 0) -> Hints:
        whose = repr(list(map(request.params.get, _WHOSE)))
        return cls(hash(PROTOCOLS[request.protocol].system_text(request)), hash(whose), origin)

    def shared_with(self, tip: Tip) -> tuple[bool, bool, bool]:
        theirs = tip.hints
        return self.system == theirs.system, self.whose == theirs.whose, self.origin == theirs.origin


@dataclass(slots=True, eq=False)
class Tip:
    """The latest step of a conversation: what its next request is matched against."""

    step_id: str
    run: Run
    key: bytes
    marks: Sequence[bytes]
    started_at: float
    injections: tuple[Injection, ...] = ()
    named: bool = False  # its caller names the run, and so is unlikely to send an unnamed call
    replies: list[Turn] = field(default_factory=list)
    peek: Callable[[], Response] | None = None  # the reply so far, while it streams
    listed: list[Hashable] = field(default_factory=list)
    conversation: bytes | None = None
    keeps_system_text: bool = False
    saved: bool = False  # known to be in the store, which can then say if it was continued
    hints: Hints = field(default_factory=Hints)

    @classmethod
    def of(
        cls, step_id: str, run: Run, history: History, started_at: float, injections: tuple[Injection, ...]
    ) -> Tip:
        tip = cls(step_id, run, history.key, history.marks, started_at, injections)
        tip.conversation, tip.keeps_system_text = history.conversation, history.keeps_system_text
        return tip


@dataclass(slots=True)
class Lookup:
    """A request whose earlier step is to be found, and the runs that it may belong to."""

    history: History
    marked_retry: bool
    run_id: str | None = None
    allow: Callable[[Run], bool] = lambda _: True
    claims: bool = True  # False for a look that leaves the step to the request that continues it
    hints: Hints = field(default_factory=Hints)


@dataclass(slots=True)
class Position:
    """Where a request stands in its run."""

    run: Run
    parent: str | None = None  # the step that it continues or retries
    injections: tuple[Injection, ...] = ()  # pinned earlier, and moved to where their messages now stand
    settled: bool = False  # this very request was sent before, or its pins are unknown: add nothing
    tied: Sequence[Run] = ()  # every run that fitted equally well, where their arms differ
    called: tuple[str, ...] = ()  # by the reply that a chained request continues


class Conversations:
    """Open tips, indexed by fingerprints. Each is continued by one request."""

    def __init__(self, remembered: int) -> None:
        self._remembered = remembered
        # Not a cache of cachetools', since a tip that is evicted must leave the index too.
        self._open: OrderedDict[str, Tip] = OrderedDict()
        self._index: dict[Hashable, dict[str, Tip]] = {}
        self._taken = FIFOCache[str, None](remembered)
        # A reply's id is a stated link, so any number of requests may branch from it.
        self._by_response = FIFOCache[str, Tip](remembered)
        # Continued tips that carry text, in case the agent goes back to regenerate a turn.
        self._passed = FIFOCache[bytes, Tip](remembered)
        self._lock = forks.lock()

    def __contains__(self, step_id: object) -> bool:
        """Whether the store could tell nothing new about this step."""
        return step_id in self._open or step_id in self._taken

    def add(self, tip: Tip) -> None:
        with self._lock:
            self._open[tip.step_id] = tip
            self._list(tip, "asked", tip.key)
            if tip.conversation:
                self._list(tip, "conversation", tip.conversation)
            if len(self._open) > self._remembered:
                self._remove(next(iter(self._open.values())))

    def settle(self, tip: Tip, response: Response, *, chainable: bool = True) -> None:
        """Note how a tip's call ended. A later request may name a `chainable` reply by its id."""
        read = [read_turn(CHAT, reply) for reply in response.replies]
        replies = [turn for turn, _ in read]
        with self._lock:
            tip.replies, tip.peek = replies, None
            if response.id and chainable:
                self._by_response[response.id] = tip
            if tip.step_id not in self._open:
                return
            for _, key in read:
                self._list(tip, "answered", tip.key + key)
                self._list(tip, "replied", key)
            # An agent that leaves a stream once it has read enough has not failed.
            if response.status == "error" or (response.status != "ok" and not any(r.text for r in replies)):
                self._list(tip, "failed", tip.key)

    def restore(self, tip: Tip, step: Step, *, even_if_taken: bool) -> None:
        """Add a tip from the store, which may not know yet that it was continued."""
        with self._lock:
            if tip.step_id not in self._open and (even_if_taken or tip.step_id not in self._taken):
                # A redacted step is known by the fingerprints of what was really sent and answered.
                if step.redacted and step.history_key:
                    tip.key, tip.marks = step.history_key, split_ids(step.marks) or tip.marks
                self.add(tip)
                self.settle(tip, step.response)
                if step.redacted and step.reply_key and not tip.conversation:
                    self._list(tip, "answered", tip.key + step.reply_key)
                    self._list(tip, "replied", step.reply_key)

    def take(self, lookup: Lookup, trust: Callable[[Tip], bool] = lambda _: True) -> Position | None:
        """Claim the tip that fits best."""
        history, run_id, allow = lookup.history, lookup.run_id, lookup.allow

        def listed(kind: str, key: Hashable) -> list[Tip]:
            if kind == "response":
                return [t for t in self._replying(str(key)) if run_id in (None, t.run.id) and allow(t.run)]
            if (found := self._index.get((run_id, kind, key))) is None:
                return []
            likeliest: Iterable[Tip] = reversed(found.values())
            if kind == "replied":  # thousands of unrelated conversations may have given one reply
                likeliest = itertools.islice(likeliest, MAX_CANDIDATES)
            if len(found) > 1:
                likeliest = heapq.nlargest(MAX_CANDIDATES, likeliest, key=lookup.hints.shared_with)
            return [tip for tip in likeliest if allow(tip.run) and trust(tip)]

        with self._lock:
            for tips, upto, is_retry in _tiers(history, listed, lookup.marked_retry):
                if tips := [tip for tip in tips if not tip.named] or tips:
                    tip = tips[0]
                    if lookup.claims:
                        if tip.step_id in self._open:
                            self._remove(tip)
                        self._taken[tip.step_id] = None
                        if tip.injections and not is_retry and (echo := history.last_echo):
                            self.note_passed(echo, tip)
                    tied = [other.run for other in tips] if len({t.run.arm for t in tips}) > 1 else []
                    carried = _inherited(tip) if upto is None else _carried(tip, history.marks[:upto])
                    replies = _replies(tip) if upto is None else ()
                    called = tuple(call.name for reply in replies for call in reply.calls)
                    return Position(tip.run, tip.step_id, carried, is_retry, tied, called)
        return None

    def note_passed(self, echo: Echo, tip: Tip) -> None:
        with self._lock:
            self._passed[echo.asked + echo.key] = tip

    def branch(self, history: History) -> Position | None:
        """The step that this request continues for a second time, if it had text injected."""
        with self._lock:
            if (echo := history.last_echo) and (tip := self._passed.get(echo.asked + echo.key)):
                return Position(tip.run, tip.step_id, _carried(tip, history.marks[: echo.start]))
        return None

    def _replying(self, response_id: str) -> list[Tip]:
        """The step with that reply, which an agent may continue before it has read the stream to its end."""
        if tip := self._by_response.get(response_id):
            return [tip]
        return [tip for tip in self._open.values() if tip.peek and tip.peek().id == response_id]

    def _list(self, tip: Tip, kind: str, key: Hashable) -> None:
        for entry in ((None, kind, key), (tip.run.id, kind, key)):
            self._index.setdefault(entry, {})[tip.step_id] = tip
            tip.listed.append(entry)

    def _remove(self, tip: Tip) -> None:
        del self._open[tip.step_id]
        for entry in set(tip.listed):
            del self._index[entry][tip.step_id]
            if not self._index[entry]:
                del self._index[entry]


def _tiers(
    history: History, listed: Callable[[str, Hashable], list[Tip]], marked_retry: bool
) -> Iterator[tuple[list[Tip], int | None, bool]]:
    """Tips that fit, best fit first: each with how many of the turns it has seen, and if this is a retry.

    The count is None where the tip's turns are not in the request, since the provider keeps them.
    """
    everything = len(history.turns)
    failed = [tip for tip in listed("failed", history.key) if time.time() - tip.started_at < _RETRY_SECONDS]
    if marked_retry:
        yield failed or listed("asked", history.key), everything, True
    if history.is_chained:
        yield failed, everything, True
    if history.previous_response:
        yield listed("response", history.previous_response), None, False
    if history.conversation:
        yield listed("conversation", history.conversation), None, False
    if last := history.last_echo:
        yield listed("answered", last.asked + last.key), last.start, False
    yield failed, everything, True
    echoes = list(itertools.islice(history.echoes(), LOOK_BACK))
    for echo in echoes[:_ECHOES_TRIED]:
        yield listed("answered", echo.asked + echo.key), echo.start, False
        yield _trimmed_to(listed("replied", echo.key), history, echo), echo.start, False
        reworded = [tip for tip in listed("asked", echo.asked) if _was_reworded_to(tip, echo)]
        yield sorted(reworded, key=partial(_distance, echo)), echo.start, False
    for echo in echoes[_ECHOES_TRIED:]:
        yield listed("answered", echo.asked + echo.key), echo.start, False


def _trimmed_to(tips: list[Tip], history: History, echo: Echo) -> list[Tip]:
    """Turns may be gone and tool results shortened, but all that the user said must be the tip's."""
    said = [at for at in range(echo.start) if history.turns[at].role == "user"] if tips else []
    words = {history.marks[at] for at in said}
    return [
        tip
        for tip in tips
        if words.issubset(tip.marks)
        and set(_aligned(tip.marks, history.marks[: echo.start]).values()).issuperset(said)
    ]


def _was_reworded_to(tip: Tip, echo: Echo) -> bool:
    """Agents cut a reply short, wrap it, give its calls new ids, or retell them as text."""
    said = echo.turn.text.strip()
    for reply in _replies(tip):
        text, names = reply.text.strip(), {call.name for call in reply.calls}
        if names and echo.turn.calls:
            if {call.name for call in echo.turn.calls} <= names:
                return True
        elif said and ((text and text in said) or said in text or any(name in said for name in names)):
            return True
    return False


def _distance(echo: Echo, tip: Tip) -> int:
    """How many words, arguments included, only one of the repeated reply and the tip's has."""

    def words(turn: Turn) -> set[str]:
        return set(re.findall(r"\w+", " ".join([turn.text, *(call.arguments for call in turn.calls)])))

    return min(len(words(reply) ^ words(echo.turn)) for reply in _replies(tip))


def _replies(tip: Tip) -> Iterable[Turn]:
    return map(CHAT.turn, tip.peek().replies) if tip.peek else tip.replies


def _inherited(tip: Tip) -> tuple[Injection, ...]:
    """The provider has all the text that went into messages. Only that beside them is sent again."""
    return tuple(
        added if added.after is None and not tip.keeps_system_text else replace(added, after=INHERITED)
        for added in tip.injections
    )


def _carried(tip: Tip, marks: Sequence[bytes]) -> tuple[Injection, ...]:
    """Text that was pinned to a message follows it, and goes when the message is trimmed away."""
    if all(added.after is None for added in tip.injections) or marks == tip.marks:
        return tip.injections
    moved = _aligned(tip.marks, marks) | {INHERITED: INHERITED}
    return tuple(
        added if added.after is None else replace(added, after=moved[added.after])
        for added in tip.injections
        if added.after is None or added.after in moved
    )


def _aligned(old: Sequence[bytes], new: Iterable[bytes]) -> dict[int, int]:
    """Where each old turn now stands. Matched from the end, since trimming takes the early ones."""
    places = defaultdict(list)
    for index, mark in enumerate(old):
        places[mark].append(index)
    moved, before = {}, len(old)
    for index, mark in reversed(list(enumerate(new))):
        if earlier := bisect_left(places[mark], before):
            before = places[mark][earlier - 1]
            moved[before] = index
    return moved
