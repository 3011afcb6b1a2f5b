"""Reads how long a provider asks its callers to wait."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime

# Too many requests, unavailable, and Anthropic's "overloaded".
BUSY = (429, 503, 529)


def status_of(error: BaseException) -> int | None:
    """LiteLLM reports Anthropic's 529 as 500, and keeps the true status on the error that it replaced."""
    status, first = (getattr(each, "status_code", None) for each in (error, error.__context__))
    return first if status == 500 and first in BUSY else status


def retry_after(headers: Iterable[tuple[str, object]]) -> float | None:
    """Seconds, from `retry-after-ms`, or from `retry-after` as a number or a date."""
    given = {name.lower(): str(value) for name, value in headers}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(given[name]) / per_second) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(given["retry-after"]).timestamp() - time.time(), 0)
    return None


def retry_after_of(error: BaseException) -> float | None:
    """The same, from an exception of LiteLLM's or an SDK's."""
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None)
    return retry_after(headers.items()) if headers is not None and hasattr(headers, "items") else None
