"""An id or an email address that no system, user or tool text has given."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from surefoot.protocols.tools import Tool
from surefoot.protocols.values import as_object, as_text
from surefoot.records import Finding
from surefoot.stability.calls import Call
from surefoot.stability.tool_use import name_words, singular
from surefoot.stability.values import words_of
from surefoot.steadying.actions import Action, Context
from surefoot.text import composed

NAME = "invented"
_MAX_VALUES = 64  # of one call
_LONGEST_VALUE = 200
_ADDRESS = re.compile(r"[\w.+'-]++@[\w-]++(?:\.[\w-]++)++")
_PARAMETER = re.compile(r"[A-Za-z_][\w-]{0,59}")
_PAIR = re.compile(r'"(\w{1,60})": ?"([^"\\]{1,200})"')  # what can still be read of broken JSON
_ESCAPES = re.compile(r'(?:\\(?:u[\da-fA-F]{4}|["\\/bfnrt]))++')
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?")
# Such as "me", "primary" and "Europe/Paris", which everyone knows.
_CONSTANT = re.compile(r"[A-Z]?[a-z]++(?:/[\w/-]++)?|[A-Z]++")
_ID_WORDS = words_of("id uuid guid identifier")
# These name an id only where the value has the looks of one.
_CODE_WORDS = words_of("number no sku ref reference")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d#_-]{5,}|\d{7,}")
_CALLERS_OWN = words_of("idempotency request correlation trace nonce new unique dedup deduplication temp")
_MAKE_IT_UP = re.compile(
    r"\b(?:generate|(?:client|caller|user)[- ](?:generated|chosen|supplied|defined|assigned)"
    r"|ma[dk]e[ -](?:it |one )?up"
    r"|choose|pick|invent|of your (?:own )?choice|random|arbitrary|idempoten|an? (?:new|unique|fresh)\b"
    r"|any (?:unique|string)|must be unique|to assign)",
    re.IGNORECASE,
)
_CREATING = words_of("add create define insert new open put register save start upsert write")


class _Value(NamedTuple):
    argument: str
    text: str
    is_address: bool


def check(context: Context, actions: Sequence[Action]) -> Iterator[Finding]:
    made_up: list[str] = []
    for action in actions:
        for value, is_made_up in _values(context, action.call):
            if is_made_up:
                made_up.append(value.text)
            elif value.text not in made_up and not _is_given(context, value.text):
                yield _finding(context, action.call.name, value)


def _values(context: Context, call: Call) -> Iterator[tuple[_Value, bool]]:
    """The call's ids and addresses, each with whether the tool leaves it to the caller to choose."""
    tool = context.tools.get(call.name) or Tool(call.name)
    arguments = dict(_PAIR.findall(call.arguments)) if call.broken else call.arguments
    found = (
        (value, _is_made_up(tool, value, about))
        for argument, leaf, about in _leaves("", arguments, tool.schema or {})
        for value in _identifying(argument, leaf)
    )
    return islice(found, _MAX_VALUES)


def _leaves(name: str, value: Any, schema: Any) -> Iterator[tuple[str, Any, str]]:
    """Each plain value, with its argument's name and description."""
    schema = as_object(schema)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item, as_object(schema.get("properties")).get(key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(
                name, item, {"description": schema.get("description")} | as_object(schema.get("items"))
            )
    else:
        yield name, value, as_text(schema.get("description"))


def _identifying(argument: str, leaf: Any) -> list[_Value]:
    if type(leaf) is int and 10 <= leaf < 10**30:  # a smaller one is as likely a position
        leaf = str(leaf)
    if not isinstance(leaf, str) or not 0 < len(text := leaf.strip()) <= _LONGEST_VALUE:
        return []
    listed = re.split(r"\s*[,;]\s*", text)
    if all(map(_ADDRESS.fullmatch, listed)):
        return [_Value(argument, each, is_address=True) for each in listed]
    kind = _words(argument)[-1:]
    if _ID_WORDS.intersection(kind):
        named = [each for each in listed if not (_CONSTANT.fullmatch(each) or _DATE.fullmatch(each))]
        return [_Value(argument, each, is_address=False) for each in named if re.search(r"[^\W_]", each)]
    if _CODE_WORDS.intersection(kind) and _CODE.fullmatch(text):
        return [_Value(argument, text, is_address=False)]
    return []


def _is_made_up(tool: Tool, value: _Value, description: str) -> bool:
    if value.is_address:
        return False
    subject, action = _words(value.argument)[:-1], _words(tool.name)
    told = [
        each for each in re.split(r"(?<=[.!;])\s", tool.description[:2000]) if _ID_WORDS & set(_words(each))
    ]
    if _CALLERS_OWN.intersection(subject) or any(map(_MAKE_IT_UP.search, [description, *told])):
        return True
    # create_ticket(ticket_id) names what it makes. add_comment(ticket_id) does not.
    return bool(_CREATING.intersection(action)) and subject[-1:] in ([], action[-1:]) and "to" not in action


def _is_given(context: Context, value: str) -> bool:
    """True also where there is no telling, as when the model may have read it in a picture."""
    if not context.is_complete or any(_holds(text, value) for text in context.given):
        return True
    pattern = _any_spelling(value)
    earlier = (each for result in context.results() if result for each in _values(context, result.call))
    return (
        any(pattern.search(reading) for text in context.given for reading in _readings(text))
        or any(is_made_up and each.text == value for each, is_made_up in earlier)
        or context.has_media
    )


def _holds(text: str, value: str) -> bool:
    """The usual case, which needs no pattern compiled."""
    start = text.find(value)
    return start >= 0 and not any(map(str.isalnum, text[start - 1 : start] + text[start + len(value) :][:1]))


def _any_spelling(value: str) -> re.Pattern[str]:
    """In any letter case. "AB 12" gives the id "AB-12", but "Ann Lee" does not give "ann-lee"."""
    value = composed(value)
    spelt = re.escape(value.strip("#@"))
    if re.search(r"\d", value):
        spelt += "|" + r"[\W_]{0,3}".join(re.findall(r"[^\W_]", value))
    return re.compile(rf"(?:(?<![^\W_])|(?<=[a-z])(?=\d))(?:{spelt})(?![^\W_])", re.IGNORECASE)


def _readings(text: str) -> list[str]:
    """As it stands and, since a result is often JSON, with its escapes undone."""
    unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return list(map(composed, {text, unescaped}))


def _finding(context: Context, tool: str, value: _Value) -> Finding:
    """The words come from the tools, never from the conversation."""
    is_declared = any(value.argument in text for text in (context.given[-1], context.instructions))
    argument = value.argument if is_declared and _PARAMETER.fullmatch(value.argument) else "value"
    what = "an email address" if value.is_address else f"any {argument}"
    source = _source(context, tool, value)
    if source is None:
        advice = (
            f"Do not make up {what} for {tool}. Use one from the conversation, look it up, or ask for it."
        )
        return Finding(NAME, tool, advice, procedure=advice)
    # With a reason added, a small model often makes the second call too. An address needs one, to say whose.
    advice = f"For now, only call {source}{f', for the {argument}' * value.is_address}."
    return Finding(NAME, tool, advice, f"Before you use {what}, call {source} on its own to get it.", source)


def _source(context: Context, tool: str, value: _Value) -> str | None:
    """The read whose name and description are nearest to the value's name, of those that do not need it."""
    subject = (
        {"email", "address"} if value.is_address else set(_words(value.argument)[:-1] or _words(tool)[1:])
    )

    def nearness(other: Tool) -> tuple[int, bool]:
        summary = re.split(r"\.\s|\n", other.description[:1000])[0]  # the rest mentions all sorts
        name, about = set(_words(other.name)), set(_words(summary))
        return 2 * len(subject & name) + len(subject & about), not value.is_address and "id" in name | about

    def needs_it(other: Tool) -> bool:
        required = as_object(other.schema).get("required")
        return isinstance(required, list) and any(
            each == value.argument or (value.is_address and "email" in _words(str(each))) for each in required
        )

    reads = [each for name, each in context.tools.items() if name != tool and not context.is_write(name)]
    best = max((each for each in reads if not needs_it(each)), key=nearness, default=None)
    return best.name if best and nearness(best)[0] else None


def _words(name: str) -> list[str]:
    return list(map(singular, name_words(name.replace("IDs", "Ids"))))
