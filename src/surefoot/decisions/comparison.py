"""Which replies make the same decision."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from surefoot.config import DEFAULT_EMBEDDER, CompareSettings
from surefoot.decisions.code import argument_block, normal_form
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.prose.comparison import ProseJudge
from surefoot.decisions.prose.messages import MessageJudge
from surefoot.decisions.values import frozen, is_free_text, is_message, writes_file
from surefoot.errors import InputError
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.protocols.tools import declared_tools
from surefoot.records import Json, Request, Shape

_DEFAULTS = CompareSettings()
_MESSAGE_KEYS = ("role", "content", "tool_calls", "function_call", "refusal")
# Pairing off parallel calls by meaning is quadratic. Past this many, they are paired in order.
_MAX_PAIRED_CALLS = 16
# An argument this short, such as the reason "ordered by mistake", is a choice more than a message.
_MAX_CHOICE_WORDS = 4
_SPOKEN = {"prose", "label", "refusal"}


@dataclass(frozen=True, slots=True)
class Comparison:
    groups: list[list[int]]
    """Indexes of the replies that make each decision, largest group first. Empty replies are in none."""
    wordings: int = 0
    """How many different replies there are, word for word. More than `groups` means some were reworded."""

    @property
    def agreement(self) -> float | None:
        """The share of usable replies that make the commonest decision; None under two of them."""
        usable = sum(map(len, self.groups))
        return len(self.groups[0]) / usable if usable >= 2 else None

    @property
    def shape(self) -> Shape:
        if self.agreement is None:
            return "unknown"
        return "stable" if len(self.groups) == 1 else "split" if len(self.groups) == 2 else "scattered"

    def __repr__(self) -> str:
        return f"Comparison(groups={self.groups}, agreement={self.agreement}, shape={self.shape!r})"


class _Text(NamedTuple):
    text: str
    is_message: bool


@dataclass(frozen=True, slots=True)
class _Part:
    """A call or a JSON answer: what must be equal, and the free text that must mean the same."""

    exact: Hashable
    texts: tuple[_Text, ...]


class Comparer:
    """Compares replies under one set of settings. Safe to share between threads.

    Raises ModelError if prose needs the embedder and it fails.
    """

    def __init__(
        self,
        settings: CompareSettings = _DEFAULTS,
        embedder: str = DEFAULT_EMBEDDER,
        *,
        tools: bool = False,
        conversation: Callable[[], str] = str,
    ) -> None:
        self._settings = settings
        self._embedder = embedder
        self._tools = tools
        self._conversation = conversation

    def at(self, request: Request) -> "Comparer":
        """For replies to this request. If its agent has tools, messages differ only where they conflict."""
        conversation = partial(_conversation, request)
        return Comparer(self._settings, self._embedder, tools=has_tools(request), conversation=conversation)

    def same(self, a: Json, b: Json) -> bool:
        """Whether two replies make one decision. False if either is empty."""
        return self.compare([a, b]).shape == "stable"

    def matching(self, reply: Json, others: Sequence[Json]) -> int | None:
        """How many of the others make the reply's decision. None if it is empty."""
        groups = self.compare([reply, *others]).groups
        return next((len(group) - 1 for group in groups if group[0] == 0), None)

    def compare(self, replies: Sequence[Json]) -> Comparison:
        read = {index: found for index, reply in enumerate(replies) if (found := read_decision(reply))}
        if own := self._settings.same:
            groups = _grouped([[index] for index in read], lambda a, b: bool(own(replies[a], replies[b])))
            return Comparison(groups, len(groups))
        parts = {index: self._parts(decision) for index, decision in read.items()}
        copies: dict[Hashable, list[int]] = {}
        # Sorted by content, so that ties do not fall by the order of the replies.
        for index in sorted(read, key=lambda index: read[index].describe()):
            decision = read[index]
            answer = decision.kind, decision.text if decision.kind == "prose" else decision.value
            copies.setdefault(frozenset(parts[index].items()) or answer, []).append(index)
        prose, messages = ProseJudge(self._embedder), MessageJudge(self._conversation)
        acts = self._tools or any(decision.kind == "calls" for decision in read.values())

        def same_text(a: _Text, b: _Text) -> bool:
            is_long = max(len(a.text.split()), len(b.text.split())) > _MAX_CHOICE_WORDS
            # "Call the dentist" against "Call the plumber" is no rewording, though no rule sees a conflict.
            is_loose = a.is_message and is_long and not messages.differ_in_one_term(a.text, b.text)
            return (messages if is_loose else prose).same(a.text, b.text)

        def alike(a: int, b: int) -> bool:
            if parts[a] or parts[b]:
                return _same_parts(parts[a], parts[b], same_text)
            return (
                _same_message(read[a], read[b], messages) if acts else _same_answer(read[a], read[b], prose)
            )

        return Comparison(_grouped(list(copies.values()), alike), len(copies))

    def _parts(self, decision: Decision) -> Counter[_Part]:
        if decision.kind == "json":
            return Counter([self._part(None, decision.value)])
        return Counter(
            _Part(("broken", call.name, call.arguments), ())
            if call.broken
            else self._part(call.name, call.arguments)
            for call in decision.calls
        )

    def _part(self, tool: str | None, data: Any) -> _Part:
        texts: list[_Text] = []
        verbatim = tool is not None and writes_file(data)

        def named(names: tuple[str, ...], path: tuple[str, ...]) -> bool:
            forms = (".".join(path), path[-1]) if names else ()
            return any(form in names or f"{tool}.{form}" in names for form in forms)

        def exact_form(value: Any, path: tuple[str, ...], prose: bool) -> Hashable:
            """The value without its ignored fields, and with its free text moved to `texts`."""
            if isinstance(value, dict):
                paths = ((*path, key) for key in sorted(value))
                return frozenset(
                    (at[-1], exact_form(value[at[-1]], at, prose or named(self._settings.prose, at)))
                    for at in paths
                    if not named(self._settings.ignore, at)
                )
            if isinstance(value, list):
                return ("list", *(exact_form(item, path, prose) for item in value))
            if not isinstance(value, str) or (verbatim and not prose):
                return frozen(value)
            name = path[-1] if path else ""
            if not prose and (block := argument_block(name, value)):
                return ("code", normal_form([block]))
            if prose or is_free_text(name, value):
                texts.append(_Text(value, tool is not None and is_message(name)))
                return ("text",)
            return value

        # A tool that takes one plain string has one argument, `input`.
        exact = exact_form({"input": data} if isinstance(data, str) else data, (), False)
        return _Part((tool, exact), tuple(texts))


def has_tools(request: Request) -> bool:
    """An imported run may lack its tools' definitions, and still show them in use."""
    return bool(declared_tools(request)) or any(turn.role == "tool" for turn in History(request).turns)


def _conversation(request: Request) -> str:
    texts = (turn.text for turn in History(request).turns)
    return "\n".join([PROTOCOLS[request.protocol].system_text(request), *texts])


def _same_message(a: Decision, b: Decision, judge: MessageJudge) -> bool:
    if not {a.kind, b.kind} <= _SPOKEN:
        return False
    if "refusal" in (a.kind, b.kind):
        return all(each.kind == "refusal" or judge.refuses(each.text) for each in (a, b))
    return judge.same(a.text, b.text)


def _same_answer(a: Decision, b: Decision, judge: ProseJudge) -> bool:
    """For answers that are not equal outright. Only prose can still match."""
    kinds = {a.kind, b.kind}
    if kinds == {"label", "prose"}:
        label, prose = (a, b) if a.kind == "label" else (b, a)
        return judge.states(prose.text, label.text)
    return kinds == {"prose"} and judge.same(a.text, b.text)


def _same_parts(a: Counter[_Part], b: Counter[_Part], same_text: Callable[[_Text, _Text], bool]) -> bool:
    ours, theirs = list((a - b).elements()), list((b - a).elements())
    if Counter(part.exact for part in ours) != Counter(part.exact for part in theirs):
        return False

    def alike(x: _Part, y: _Part) -> bool:
        return x.exact == y.exact and all(map(same_text, x.texts, y.texts))

    if len(ours) > _MAX_PAIRED_CALLS:
        return all(map(alike, ours, theirs))
    partner: dict[int, _Part] = {}

    def pair_off(part: _Part, tried: set[int]) -> bool:  # Kuhn's augmenting paths
        for place, other in enumerate(theirs):
            if place not in tried and alike(part, other):
                tried.add(place)
                if place not in partner or pair_off(partner[place], tried):
                    partner[place] = part
                    return True
        return False

    return all(pair_off(part, set()) for part in ours)


def _grouped(copies: list[list[int]], alike: Callable[[int, int], bool]) -> list[list[int]]:
    """Groups in which every two replies are alike, so that no middle reply joins two unlike ones.

    Each list in `copies` holds equal replies. Those with the most support are placed first.
    """
    near = {copy[0]: {copy[0]} for copy in copies}
    for a, b in itertools.combinations(near, 2):
        if alike(a, b):
            near[a].add(b)
            near[b].add(a)
    members = {copy[0]: copy for copy in copies}
    support = {first: sum(len(members[other]) for other in near[first]) for first in near}
    cliques: list[set[int]] = []
    for first in sorted(near, key=lambda first: (-support[first], -len(members[first]))):
        if fitting := next((clique for clique in cliques if clique <= near[first]), None):
            fitting.add(first)
        else:
            cliques.append({first})
    groups = [sorted(index for first in clique for index in members[first]) for clique in cliques]
    return sorted(groups, key=lambda group: (-len(group), group[0]))


def compare(
    replies: Iterable[Any],
    *,
    ignore: Iterable[str] = (),
    prose: Iterable[str] = (),
    same: Callable[[Json, Json], bool] | None = None,
    tools: bool = False,
) -> Comparison:
    """Group replies by the decision that each makes.

    A reply is a chat-style assistant message (a dict, or LiteLLM's or OpenAI's object) or a string.
    `ignore` names arguments that are no part of a decision and `prose` those to compare by meaning,
    each as `name` or `tool.name`. `same` replaces the comparison: it gets two non-empty messages.
    `tools` says that the agent has tools, as a call among the replies does: its messages are then the
    same unless their facts or verdicts conflict.
    """
    is_one = isinstance(replies, str | bytes | Mapping) or hasattr(replies, "model_dump")
    if is_one or not isinstance(replies, Iterable):
        raise InputError(f"compare() takes a list of replies, not one {type(replies).__name__}.")
    if same is not None and not callable(same):
        raise InputError(f"`same` must be a function of two messages, not {type(same).__name__}.")
    settings = CompareSettings(ignore=_names("ignore", ignore), prose=_names("prose", prose), same=same)
    comparer = Comparer(settings, tools=tools)
    return comparer.compare([_message(index, reply) for index, reply in enumerate(replies)])


def _names(option: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"`{option}` takes argument names, such as ['note', 'refund.note'].")
    return names


def _message(index: int, reply: Any) -> Json:
    if reply is None or isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    message = _dumped(reply)
    if not isinstance(message, Mapping):
        raise InputError(f"Reply {index} is of type {type(reply).__name__}. Pass a message or a string.")
    for key, path in (("choices", "choices[0].message"), ("message", "message")):
        if key in message and "role" not in message:
            raise InputError(f"Reply {index} is not a message but holds one. Pass its `{path}`.")
    if message and not any(key in message for key in _MESSAGE_KEYS):
        raise InputError(
            f"Reply {index} has no `content` or `tool_calls`. Pass an assistant message, or JSON as a string."
        )
    if not isinstance(message.get("content"), str | list | tuple | None):
        raise InputError(f"Reply {index}'s `content` must be a string, a list of parts or None.")
    if not isinstance(message.get("tool_calls"), list | tuple | None):
        raise InputError(f"Reply {index}'s `tool_calls` must be a list.")
    # A message built by hand may still hold the SDK's objects.
    return {
        key: list(map(_dumped, value)) if isinstance(value, list | tuple) else _dumped(value)
        for key, value in message.items()
    }


def _dumped(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") and not isinstance(value, type) else value
