"""An id or an email address that no system, user or tool text has given."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from surefoot.decisions.calls import Call
from surefoot.decisions.tool_use import name_words, singular
from surefoot.decisions.values import words_of
from surefoot.protocols.tools import Tool
from surefoot.protocols.values import as_object, as_text
from surefoot.records import Finding
from surefoot.steadying.context import Action, Context
from surefoot.text import composed

NAME = "invented"
_MAX_VALUES = 256  # of one reply
_LONGEST_VALUE = 200
_ADDRESS = re.compile(r"[\w.+'-]++@(?:[\w-]++\.)++(?!png|jpe?g|svg|webp)[^\W\d_]{2,}")
_PARAMETER = re.compile(r"[A-Za-z_][\w-]{0,59}")
_PAIR = re.compile(r'"(\w{1,60})": ?"([^"\\]{1,200})"')  # what can still be read of broken JSON
_ESCAPES = re.compile(r'(?:\\(?:u[\da-fA-F]{4}|["\\/bfnrt]))++')
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?")
# Such as "me", "primary", "Europe/Paris" and "en-US", which everyone knows, or a position.
_CONSTANT = re.compile(r"[A-Z]?[a-z]++(?:/[\w/-]++)?|[A-Z]++|[a-z]{2}[_-][A-Z]{2}|\d")
_ID_WORDS = words_of("id uuid guid identifier")
# These name an id only where the value looks like one.
_CODE_WORDS = words_of("number no sku ref reference")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d#_-]{5,}|\d{7,}")
_CALLERS_OWN = words_of("idempotency correlation trace nonce new unique dedup deduplication temp")
_MAKE_IT_UP = re.compile(
    r"\b(?:generate\b|(?:client|caller|user|randomly)[- ](?:generated|chosen|supplied|defined|assigned)"
    r"|ma[dk]e[ -](?:it |one )?up|choose|pick|invent\b|of your (?:own )?choice|random\b|arbitrary|idempoten"
    r"|an? (?:new|fresh)\b|any (?:unique|string)|must be unique|to assign)",
    re.IGNORECASE,
)
_MAKE_AN_ID = re.compile(
    r"\b(?:generate|make up|choose|pick|invent) (?:an?|the|your)(?: \w+){0,2}[ _](?:uu)?id", re.I
)
_UNIQUE = re.compile(r"\ban? unique\b", re.IGNORECASE)
_NOTHING = re.compile(
    r"\A(?:\[\]|\{\}|null|none|)\Z|not found|not exist|\bno (?:such|\w+ found)", re.IGNORECASE
)
# Text that is written or typed somewhere may be a test's data or a package's name.
_CONTENT_WORDS = words_of("body code command content file filename message package path pattern string text")
_CREATING = words_of("add create define insert new open put register save start upsert write")


class _Value(NamedTuple):
    argument: str
    text: str
    is_address: bool


def check(context: Context, actions: Sequence[Action]) -> Iterator[Finding]:
    given, found = _Given(context), set[tuple[str, str]]()
    values = ((action.call.name, *each) for action in actions for each in _values(context, action.call))
    for tool, value, is_made_up in islice(values, _MAX_VALUES):
        if is_made_up:
            given.made_up.add(value.text)
        elif (tool, value.argument) not in found and not given.holds(value):
            found.add((tool, value.argument))
            yield _finding(context, tool, value)


class _Given:
    """What the model has been told. Each way to look costs more than the last, and is prepared once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.made_up: set[str] = set()  # by this reply, where a tool asked for that

    def holds(self, value: _Value) -> bool:
        """True also where there is no telling, as when the model may have read it in a picture."""
        context = self._context
        return (
            value.text in self.made_up
            or not context.is_complete
            or any(_occurs_in(text, value.text) for text in context.given)
            or context.has_media
            or _any_spelling(value).search(self._text) is not None
            or value.text in self._accepted
        )

    @cached_property
    def _text(self) -> str:
        """As it stands and, since a result is often JSON, with its escapes undone."""
        text = "\n".join(self._context.given)
        unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
        return composed("\n".join({text, unescaped}))

    @cached_property
    def _accepted(self) -> set[str]:
        """Values in calls that went through. Whatever gave them may since have been cleared away."""
        results = (each for each in self._context.results() if each and not each.failed)
        accepted = (each.call for each in results if not _NOTHING.search(each.text[:200].strip()))
        return {value.text for call in accepted for value, _ in _values(self._context, call)}


def _values(context: Context, call: Call) -> Iterator[tuple[_Value, bool]]:
    """The call's ids and addresses, each with whether the tool leaves it to the caller to choose."""
    tool = context.tools.get(call.name) or Tool(call.name)
    arguments = dict(_PAIR.findall(call.arguments)) if call.broken else call.arguments
    return (
        (value, _is_made_up(tool, value, about))
        for argument, leaf, about in _leaves("", arguments, tool.schema or {})
        for value in _ids_in(argument, leaf)
    )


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


def _ids_in(argument: str, leaf: Any) -> list[_Value]:
    if type(leaf) is int and 0 <= leaf < 10**30:
        leaf = str(leaf)
    if not isinstance(leaf, str) or not 0 < len(text := leaf.strip()) <= _LONGEST_VALUE:
        return []
    listed = re.split(r"\s*[,;]\s*", text)
    kind = _words(argument)[-1:]
    if all(map(_ADDRESS.fullmatch, listed)) and not _CONTENT_WORDS.intersection(kind):
        return [_Value(argument, each, is_address=True) for each in listed]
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
    if _CALLERS_OWN.intersection(subject) or _MAKE_IT_UP.search(description):
        return True
    if _MAKE_AN_ID.search(tool.description[:2000]):
        return True
    if not _CREATING.intersection(action) or "to" in action:
        return False
    # create_ticket(ticket_id) names what it makes. add_comment(ticket_id) does not.
    return subject[-1:] in ([], action[-1:], ["request"]) or _UNIQUE.search(description) is not None


def _occurs_in(text: str, value: str) -> bool:
    """The usual case, which needs no pattern compiled."""
    start = text.find(value)
    before, after = text[start - 1 : start], text[start + len(value) :][:1]
    return start >= 0 and not (before.isalnum() or before == "." or after.isalnum())


def _any_spelling(value: _Value) -> re.Pattern[str]:
    """In any letter case. "AB 12" gives the id "AB-12", but "Ann Lee" does not give "ann-lee"."""
    text = composed(value.text)
    spelt = re.escape(text.strip("#@"))
    if value.is_address:
        return re.compile(rf"(?<![^\W_])(?<!\w\.){spelt}(?![^\W_])", re.IGNORECASE)
    if re.search(r"\d", text):
        spelt += "|" + r"[\W_]{0,3}".join(re.findall(r"[^\W_]", text))
    return re.compile(rf"(?:(?<![^\W_])|(?<=[a-z])(?=\d))(?:{spelt})(?![^\W_])", re.IGNORECASE)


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
    if (latest := next(context.results(), None)) and latest.call.name == source and not latest.failed:
        advice = f"Use {what} exactly as {source} returned it. If none fits, call it with other arguments."
        return Finding(NAME, tool, advice, source=source)  # telling every run to look again would loop
    # With a reason added, a small model often makes the second call too. An address needs one, to say whose.
    advice = f"For now, only call {source}{f', for the {argument}' * value.is_address}."
    return Finding(NAME, tool, advice, f"Before you use {what}, call {source} on its own to get it.", source)


def _source(context: Context, tool: str, value: _Value) -> str | None:
    """The read whose name and description best match the value's name, of those that do not need it."""
    subject = (
        {"email", "address"} if value.is_address else set(_words(value.argument)[:-1] or _words(tool)[1:])
    )

    def overlap(other: Tool) -> tuple[int, bool]:
        summary = re.split(r"\.\s|\n", other.description[:1000])[0]  # the rest mentions all sorts
        name, about = set(_words(other.name)), set(_words(summary))
        return 2 * len(subject & name) + len(subject & about), not value.is_address and "id" in name | about

    def needs_it(other: Tool) -> bool:
        required = as_object(other.schema).get("required")
        return isinstance(required, list) and any(
            each == value.argument or (value.is_address and "email" in _words(str(each))) for each in required
        )

    reads = [each for name, each in context.tools.items() if name != tool and not context.is_write(name)]
    best = max((each for each in reads if not needs_it(each)), key=overlap, default=None)
    return best.name if best and overlap(best)[0] else None


def _words(name: str) -> list[str]:
    return list(map(singular, name_words(name.replace("IDs", "Ids"))))
