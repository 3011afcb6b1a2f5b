"""Fast JSON that also takes what orjson refuses: lone surrogates, huge integers and NaN."""

import json
from collections.abc import Callable
from typing import Any

import orjson

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_PAST_64_BITS = b"0" * 19


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    """Compact UTF-8. Key order is kept, since a model reads a tool's schema in order."""
    try:
        return orjson.dumps(value, default, orjson.OPT_NON_STR_KEYS)
    except TypeError:
        return json.dumps(value, default=default, separators=(",", ":")).encode()


def loads(data: bytes | str) -> Any:
    """Parse JSON or raise ValueError."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None


def may_hold_huge_integer(data: bytes) -> bool:
    """orjson rounds an integer past 64 bits to a float."""
    return _PAST_64_BITS in data.translate(_DIGITS_AS_ZEROS)


def loads_exactly(data: bytes) -> Any:
    """As `loads`, for what may be sent to a model again."""
    return json.loads(data) if may_hold_huge_integer(data) else loads(data)


def copy(value: Any, default: Callable[[Any], Any] | None = None) -> Any:
    """A deep copy made of plain JSON values, several times quicker than `copy.deepcopy`."""
    try:
        return orjson.loads(orjson.dumps(value, default, orjson.OPT_NON_STR_KEYS))
    except TypeError:
        return json.loads(json.dumps(value, default=default))
