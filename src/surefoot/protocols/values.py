"""Read JSON whose shape cannot be trusted: a value of the wrong type counts as absent."""

import json
from typing import Any

from surefoot.records import Json

_LARGEST_EXACT = 2**53


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list | tuple) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_index(value: Any) -> int | None:
    return value if type(value) is int else None


def as_count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value < _LARGEST_EXACT else 0


def as_amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _LARGEST_EXACT else None


def type_of(value: Json) -> str:
    # LiteLLM's event types are members of a string enum, which hash and compare as their values.
    return as_text(value.get("type"))


def without_nulls(value: Json) -> Json:
    return {key: item for key, item in value.items() if item is not None}


def json_text(value: Any, *, sort_keys: bool = False) -> str:
    """Compact JSON, or nothing for a value that cannot be written."""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
    except (TypeError, ValueError, RecursionError):
        return ""


def arguments_text(arguments: Any) -> str:
    """A call's arguments as text. Some servers send an object instead."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json_text(arguments)


def canonical_arguments(arguments: Any) -> str:
    """One spelling for all the ways in which a client may write a call's arguments out again."""
    text = arguments_text(arguments)
    if not text.strip():
        return "{}"
    try:
        return json_text(_DECODER.decode(text), sort_keys=True) or text
    except (ValueError, RecursionError):
        return text


def _number(text: str) -> float:
    # JavaScript writes 1.0 back as 1.
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < _LARGEST_EXACT else value


# Not orjson, which rounds integers past 64 bits and so would make two long ids equal.
_DECODER = json.JSONDecoder(parse_float=_number)
