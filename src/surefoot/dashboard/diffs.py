"""Competing decisions, with the parts in which they differ picked out."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from surefoot import protocols
from surefoot.decisions.calls import Call, native_calls
from surefoot.decisions.decision import read_decision
from surefoot.decisions.values import show
from surefoot.records import Json, Probe

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
# Aligning two texts is quadratic in their length.
_MAX_WORDS = 1200
# In texts less alike than this, nearly every word would be marked.
_ALIKE = 0.6
_SHORT = 60
_MAX_ARGUMENTS = 60
_MAX_DECISIONS = 12


class Argument(NamedTuple):
    name: str  # a path, such as flights[0].date
    value: str
    differs: bool = False


class ShownCall(NamedTuple):
    name: str
    arguments: list[Argument]
    differs: bool = False  # another decision does not call this tool


class ShownDecision(NamedTuple):
    calls: list[ShownCall]
    text: list[tuple[str, bool]]  # pieces, and whether each differs


def shown_call(call: protocols.Call) -> ShownCall:
    [read] = native_calls({"tool_calls": [{"name": call.name, "arguments": call.arguments}]})
    return _shown(read)


def probe_decisions(probe: Probe) -> list[tuple[int, ShownDecision]]:
    """The commonest decisions, each with the number of samples that made it."""
    groups = probe.groups[:_MAX_DECISIONS]
    return list(zip(map(len, groups), diffed([probe.samples[group[0]] for group in groups]), strict=True))


def diffed(replies: Sequence[Json]) -> list[ShownDecision]:
    """Each reply's decision, marked where it differs from the others."""
    calls: list[dict[Hashable, ShownCall]] = []
    texts = []
    for decision in map(read_decision, replies):
        made = list(decision.calls) if decision else []
        if decision and decision.kind == "json":
            made = [Call("", decision.value)]
        # A tool's second call is set against its second call in the others.
        seen: Counter[str] = Counter()
        calls.append({})
        for call in made:
            seen[call.name] += 1
            calls[-1][call.name, seen[call.name]] = _shown(call)
        texts.append(decision.describe() if decision and not made else "")
    return [
        ShownDecision(
            [_against(call, [other.get(key) for other in calls]) for key, call in own.items()],
            marked(text, next((other for other in texts if other and other != text), text)),
        )
        for own, text in zip(calls, texts, strict=True)
    ]


def marked(text: str, other: str) -> list[tuple[str, bool]]:
    """`text` in pieces, with those that `other` lacks marked."""
    ours, theirs = (_WORD.findall(each[: 20 * _MAX_WORDS]) for each in (text, other))
    if text != other and max(len(ours), len(theirs)) <= _MAX_WORDS and "".join(ours) == text:
        matcher = SequenceMatcher(str.isspace, ours, theirs, autojunk=False)
        if len(text) <= _SHORT or matcher.ratio() >= _ALIKE:
            edits = matcher.get_opcodes()
            return [
                ("".join(ours[start:end]), kind != "equal") for kind, start, end, *_ in edits if end > start
            ]
    return [(text, False)] if text else []


def _against(call: ShownCall, others: Sequence[ShownCall | None]) -> ShownCall:
    values = [{each.name: each.value for each in other.arguments} for other in others if other]
    arguments = [
        each._replace(differs=any(other.get(each.name) != each.value for other in values))
        for each in call.arguments
    ]
    return ShownCall(call.name, arguments, None in others)


def _shown(call: Call) -> ShownCall:
    arguments = list(_leaves(call.arguments, "")) if call.arguments != {} else []
    if len(arguments) > _MAX_ARGUMENTS:
        arguments = [Argument("", show(call.arguments))]
    return ShownCall(call.name, arguments)


def _leaves(value: Any, path: str) -> Iterator[Argument]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for place, item in enumerate(value):
            yield from _leaves(item, f"{path}[{place}]")
    else:
        # Quotes tell "1" from 1. Code and long text read better without escapes.
        plain = isinstance(value, str) and (not path or "\n" in value or len(value) > _SHORT)
        yield Argument(path, value if plain else show(value))
