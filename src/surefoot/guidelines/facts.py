"""The facts of a step: what its tools have returned, and what its user has said."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from math import isfinite
from typing import Any

from surefoot.decisions.masking import is_personal
from surefoot.decisions.tool_use import name_words
from surefoot.decisions.values import parse
from surefoot.protocols.history import History
from surefoot.steadying.context import Context

Value = str | float | bool | None
Facts = dict[str, Value]  # one that is not there is None

ANSWER = "the user's answer"
CALLS = "calls to "
MENTIONS = " mentions "
LAST_CALL = "the last call"

_LONGEST_RESULT = 100_000
_LONGEST_TEXT = 4000
_LONGEST_VALUE = 40
_MAX_DEPTH = 6
_MAX_FIELDS = 1000
_LARGEST_QUANTITY = 1e7  # a larger number is an id or a timestamp
_NAMING = frozenset({"id", "ids", "no", "number", "zip", "postcode", "phone", "sku", "ref", "reference"})
_WORD = re.compile(r"\b[^\W\d_]{3,20}\b")
_ANY_WORD = re.compile(r"[^\W\d_]+")
_KEY = re.compile(r"[^\W\d][\w -]{0,40}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TODAY = re.compile(rf"(?i:today|current (?:date|time)|now)\b[^\n\d]{{0,30}}({_DATE.pattern})")
_QUANTITY = re.compile(r"[$€£]? ?(-?\d[\d,]{0,12}(?:\.\d{1,6})?)(?: ?(?:%|[A-Za-z]{1,10}))?")
_LABELLED = re.compile(
    r"(?:^|(?<=[,;|.] ))[-* ]{0,4}([A-Za-z][\w ]{0,30}?) ?[:=] ?([^\n;|]{1,40}?)(?=[,;.]? ?$|[,;.] | \|)",
    re.M,
)
_IN_PROSE = re.compile(
    r"(?<![\w#.,-])([$€£])?(\d[\d,]{0,12}(?:\.\d{1,6})?)(?<!,)(?![\w-])(?: ([a-z]{2,20}))?"
)


def facts_of(context: Context, history: History, now: float | None = None) -> Facts:
    """Each tool's latest result counts. Dates become ages, as of the prompt's own date or else `now`."""
    results = [result for result in context.results() if result]
    facts: Facts = {ANSWER: history.answer, LAST_CALL: results[0].call.name if results else None}
    facts |= {CALLS + name: str(n) for name, n in Counter(each.call.name for each in results).items()}
    today = _today(context.instructions, time.time() if now is None else now)
    found: dict[str, set[Value]] = defaultdict(set)
    latest = {result.call.name: result.text for result in reversed(results)}
    for tool, text in latest.items():
        for _, (name, value) in zip(range(_MAX_FIELDS), _fields(tool, _data(text), today), strict=False):
            found[name].add(value)
    # The items of a list state a fact only where they agree.
    facts |= {name: values.pop() if len(values) == 1 else "mixed" for name, values in found.items()}
    facts |= dict(_words("the request", "\n".join(reversed(list(history.requests())))))
    # Who a customer is would only ever fit by chance, and would be quoted to others.
    policy = set(_ANY_WORD.findall(context.instructions.lower()))
    for name in [name for name in found if is_personal(name.rpartition(".")[2])]:
        if isinstance(value := facts[name], str) and (own := set(_ANY_WORD.findall(value.lower())) - policy):
            for fact in (name, *(f"the request{MENTIONS}{word}" for word in own)):
                facts.pop(fact, None)
    return facts


def _today(instructions: str, now: float) -> date:
    stated = _TODAY.search(instructions)
    return (stated and _date(stated[1])) or datetime.fromtimestamp(now, UTC).date()


def _date(text: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(text[:10]) if _DATE.match(text) else None
    return None


def _data(result: str) -> Any:
    with suppress(ValueError):
        if len(result) <= _LONGEST_RESULT and result.lstrip()[:1] in ("{", "["):
            return parse(result.strip(), lenient=True)
    return result


def _fields(name: str, data: Any, today: date, depth: int = 0) -> Iterator[tuple[str, Value]]:
    if depth > _MAX_DEPTH or data is None or _NAMING.intersection(name_words(name)[-1:] if depth else ()):
        return
    if isinstance(data, dict):
        for key, item in data.items():
            plain = _KEY.fullmatch(str(key)) and sum(map(str.isdigit, str(key))) < 3
            yield from _fields(f"{name}.{key if plain else '*'}", item, today, depth + 1)
    elif isinstance(data, list):
        yield f"the length of {name}", float(len(data))
        for item in data:
            yield from _fields(f"{name}[]", item, today, depth + 1)
    elif isinstance(data, bool):
        yield name, data
    elif isinstance(data, int | float):
        if abs(data) < _LARGEST_QUANTITY and isfinite(data):
            yield name, float(data)
    elif day := _date(text := str(data).strip()):
        yield f"the age in days of {name}", float((today - day).days)
    elif quantity := _QUANTITY.fullmatch(text):
        yield from _fields(name, float(quantity[1].replace(",", "")), today, depth)
    elif len(text) <= _LONGEST_VALUE and len(text.split()) <= 3 and not any(map(str.isdigit, text)):
        yield name, text
    elif " " in text or "=" in text:
        yield from _in_text(name, text[:_LONGEST_TEXT], today, depth)


def _in_text(name: str, text: str, today: date, depth: int) -> Iterator[tuple[str, Value]]:
    """A result in words: its `label: value` pairs, its amounts and counts, and the words themselves."""
    for label, value in _LABELLED.findall(text):
        yield from _fields(f"{name}.{label}", value, today, depth + 1)
    for currency, number, unit in _IN_PROSE.findall(text):
        if currency or unit:
            what = "the amount" if currency else f"the number of {unit}"
            yield from _fields(f"{what} in {name}", float(number.replace(",", "")), today)
    yield from _words(name, text)


def _words(source: str, text: str) -> Iterator[tuple[str, Value]]:
    return ((source + MENTIONS + word, True) for word in _WORD.findall(text[:_LONGEST_TEXT].lower()))
