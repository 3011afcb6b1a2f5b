"""Fast JSON that also takes what orjson refuses: lone surrogates, huge integers and NaN."""

import json
from typing import Any

import orjson


def dumps(value: Any) -> bytes:
    """Compact UTF-8. Key order is kept, since a model reads a tool's schema in order."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return json.dumps(value, separators=(",", ":")).encode()


def loads(data: bytes | str) -> Any:
    """Parse JSON or raise ValueError."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None
