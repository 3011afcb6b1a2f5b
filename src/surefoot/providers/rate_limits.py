"""Reads a provider's refusal, and how long it asks its callers to wait."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

# Too many requests, unavailable, and Anthropic's "overloaded".
BUSY = (429, 503, 529)
# What SDKs read from an error's headers. The rest would tell a client about the server's account.
_ADVICE = ("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")
_LONGEST_CHAIN = 8


class Refusal(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


def refusal_in(error: BaseException) -> Refusal | None:
    """The provider's own answer behind an exception of LiteLLM's or an SDK's.

    LiteLLM rewords it and changes some statuses, such as Anthropic's 529 to 500.
    """
    cause: Any = error
    for _ in range(_LONGEST_CHAIN):
        response: Any = getattr(cause, "response", None)
        # Those that LiteLLM makes up have no headers.
        if getattr(response, "headers", None) and getattr(response, "is_error", False):
            with suppress(RuntimeError):  # its body was never read
                return Refusal(response.status_code, response.headers, response.text)
        match cause.args, getattr(cause, "headers", None):
            case (int(status), str(text)), list(headers):  # from LiteLLM's Rust client
                return Refusal(status, dict(headers), text)
        if (cause := cause.__cause__ or cause.__context__) is None:
            break
    return None


def status_of(error: BaseException) -> int | None:
    return refusal.status if (refusal := refusal_in(error)) else getattr(error, "status_code", None)


def advice_in(headers: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(name, str(headers[name])) for name in _ADVICE if name in headers]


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
    return retry_after(headers_of(error).items())


def headers_of(error: BaseException) -> Mapping[str, object]:
    if refusal := refusal_in(error):
        return refusal.headers
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None)
    return headers if isinstance(headers, Mapping) else {}
