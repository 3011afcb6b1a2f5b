"""A request's conversation, reduced to what identifies it and to what it asks for now."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

import orjson

from surefoot.growing import mapped
from surefoot.protocols import PROTOCOLS, Protocol, Turn
from surefoot.protocols.user_text import Answer, answer_in, own_words, request_in
from surefoot.records import OPENING, Json, Request
from surefoot.text import composed

# A situation is cut to its two ends, since prompts put what matters at either and the embedder
# reads about this much.
_SITUATION_CHARACTERS = 900
# An answer such as "yes, please" says nothing without the question.
_FEW_WORDS = 4
_LARGEST_CACHED_MESSAGE = 4096  # bytes
_OWN_ROLES = ("assistant", "system")
_NO_TURN = Turn("system", "")


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()[:16]


def fingerprint(turn: Turn) -> bytes:
    parts = [turn.role, turn.text.strip(), *turn.media]
    for call in turn.calls:
        parts += call
    return _hash(composed("\0".join(parts)).encode(errors="surrogatepass"))


def read_turn(protocol: Protocol, message: Json) -> tuple[Turn, bytes]:
    """A message's turn and fingerprint. Cached, since every request repeats its conversation."""
    try:
        if len(data := orjson.dumps(message)) <= _LARGEST_CACHED_MESSAGE:
            return _read_serialised(protocol, data)
    except TypeError:
        pass
    return (turn := protocol.turn(message)), fingerprint(turn)


@lru_cache(4096)
def _read_serialised(protocol: Protocol, data: bytes) -> tuple[Turn, bytes]:
    return (turn := protocol.turn(orjson.loads(data))), fingerprint(turn)


def _read_next(
    protocol: Protocol, message: Json, before: tuple[Turn, bytes, bytes]
) -> tuple[Turn, bytes, bytes]:
    """A message's turn, its fingerprint, and the key of the history that ends with it."""
    turn, mark = read_turn(protocol, message)
    return turn, mark, before[2] if turn.role == "system" else _hash(before[2] + mark)


class Echo(NamedTuple):
    """An earlier reply as a request repeats it."""

    start: int  # index of its first message
    turn: Turn
    key: bytes
    asked: bytes  # key of the history that it answered


class History:
    """System text has no part in any key, so a clock in the prompt changes nothing.

    A sub-agent's name has, since it may be asked in the very words that its parent was.
    """

    def __init__(self, request: Request, sub_agent: str | None = None) -> None:
        self._request, protocol = request, PROTOCOLS[request.protocol]
        self.previous_response = protocol.previous_response(request)
        conversation = protocol.conversation(request)
        # Stands in for a reply's fingerprint, by which the next request finds this one.
        self.conversation = _hash(conversation.encode(errors="surrogatepass")) if conversation else None
        self.keeps_system_text = protocol.keeps_system_text(request)
        self.is_chained = bool(self.previous_response or conversation)  # the provider holds the earlier turns
        self.may_be_resent = protocol.chains_replies and not self.is_chained  # a chain, sent again in full
        # keys[i] identifies the first i turns.
        start = self.previous_response or sub_agent or ""
        key = self.conversation or _hash(start.encode(errors="surrogatepass"))
        steps = mapped(request.messages, (protocol, key), partial(_read_next, protocol), (_NO_TURN, b"", key))
        self.turns: list[Turn] = [turn for turn, _, _ in steps]
        self.marks = [mark for _, mark, _ in steps]
        self.keys = [key, *[each for _, _, each in steps]]
        # The last turn that is not the model's own; a request may end in a prefilled reply.
        latest_first = reversed(range(len(steps)))
        self.newest = next((at for at in latest_first if self.turns[at].role not in _OWN_ROLES), None)
        asked = islice(self.turns, 0 if self.newest is None else self.newest + 1)
        self.is_opening = not self.is_chained and all(turn.role in ("user", "system") for turn in asked)
        self.key = self.keys[0 if self.newest is None else self.newest + 1]

    def echoes(self) -> Iterator[Echo]:
        """The model's earlier replies, latest first. One reply may span several messages."""
        end = len(self.turns)
        while end:
            start = end
            while start and self.turns[start - 1].role == "assistant":
                start -= 1
            if start < end:
                alone = end - start == 1
                turn = self.turns[start] if alone else _merged(self.turns[start:end])
                yield Echo(start, turn, self.marks[start] if alone else fingerprint(turn), self.keys[start])
            end = max(start - 1, 0)

    @cached_property
    def last_echo(self) -> Echo | None:
        return next(self.echoes(), None)

    @property
    def task(self) -> str:
        """A name for an unnamed task that begins here. Worked examples alone would not tell tasks apart."""
        # Each run of a task has a conversation of its own, so its id must have no part in the name.
        key = self.keys[0] if self.conversation is None else _hash(b"")
        for at, turn in enumerate(self.turns[: 0 if self.newest is None else self.newest + 1]):
            if turn.role == "user" and (words := self._own_words(at)) != turn.text.strip():
                key = _hash(key + fingerprint(turn._replace(text=words))) if words or turn.media else key
            elif turn.role != "system":
                key = _hash(key + self.marks[at])
        return key.hex()[:16]

    @cached_property
    def cue(self) -> str:
        """What kind of step this is. A guideline is only matched against steps of its own kind."""
        if self.is_opening:
            return OPENING
        if not any(self.turns[at].role == "tool" for at in self._since_reply()):
            return "user"
        return "tool:" + ",".join(sorted(set(self.called)))

    @property
    def called(self) -> tuple[str, ...]:
        """The tools that the model's last reply called, whether the request repeats it or only names it."""
        echo = self.last_echo
        return tuple(call.name for call in echo.turn.calls) if echo else self._request.called

    @property
    def situation(self) -> str:
        """What the model must answer now, as text to embed."""
        latest = "\n".join(filter(None, map(self._words, self._since_reply())))
        if (cue := self.cue).startswith("tool:"):
            result = f"{cue.removeprefix('tool:') or 'A tool'} returned: {_ends(latest, 2 / 3)}"
            return f"{_ends(next(self.requests(), ''), 1 / 3)}\n{result}".strip()
        if cue == "user" and (self.answer != "other" or len(latest.split(maxsplit=_FEW_WORDS)) <= _FEW_WORDS):
            question = next((echo.turn.text for echo in self.echoes()), "")
            # How a user words a yes says nothing of what it is a yes to.
            parts = (next(self.requests(), ""), question) if self.answer == "yes" else (question, latest)
            return "\n".join(_ends(part, 1 / 2) for part in parts).strip()
        return _ends(latest)

    @cached_property
    def answer(self) -> Answer:
        """What the user last said to the model: yes, no or something else."""
        at = next((at for at in self._user_turns() if self._words(at)), 0)
        return answer_in(self._words(at)) if self._is_reply(at) else "other"

    def requests(self) -> Iterator[str]:
        """What the user has said, latest first, but for bare confirmations."""
        for at in self._user_turns():
            if (words := self._words(at)) and not (self._is_reply(at) and answer_in(words) == "yes"):
                yield words

    def _user_turns(self) -> Iterator[int]:
        return (at for at in reversed(range(len(self.turns))) if self.turns[at].role == "user")

    def _is_reply(self, at: int) -> bool:
        if not self.turns or self.is_opening:
            return False
        return self.is_chained or any(turn.role == "assistant" for turn in self.turns[:at])

    def _words(self, at: int) -> str:
        words = self._own_words(at)
        return request_in(words) if self.turns[at].role == "user" else words

    def _own_words(self, at: int) -> str:
        followed = at + 1 < len(self.turns) and self.turns[at].role == self.turns[at + 1].role == "user"
        return own_words(self.turns[at].text, followed=followed)

    def _since_reply(self) -> list[int]:
        """The places of the turns since the model last spoke."""
        start = end = 0 if self.newest is None else self.newest + 1
        while start and self.turns[start - 1].role != "assistant":
            start -= 1
        return [at for at in range(start, end) if self.turns[at].role != "system"]


def task_of(request: Request) -> str:
    return History(request).task


def _merged(turns: Sequence[Turn]) -> Turn:
    calls = tuple(call for turn in turns for call in turn.calls)
    return Turn("assistant", "".join(turn.text for turn in turns), calls)


def _ends(text: str, share: float = 1) -> str:
    half = int(_SITUATION_CHARACTERS * share / 2)
    text = text.strip()
    return text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}"
