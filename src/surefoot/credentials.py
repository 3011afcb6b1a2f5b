"""Keeps credentials out of everything that is stored or logged."""

import os
import re
from collections import deque
from collections.abc import Iterable
from typing import Any

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(api[-_]?key|access[-_]?key(_id)?|secret([-_]?key)?|private[-_]?key|password|credentials?"
    r"|authorization|cookie|(^|[-_])token)$",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s@]{1,512}(?=@)"  # user and password in a URL
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|(?:(?<=[kK]ey=)|(?<=token=)|(?<=secret=)|(?<=sig=)|(?<=password=))[^&\s'\"]+"
    r"|\b(?:sk-|gsk_|xai-|hf_|AIza|AKIA)[\w*-]{12,}"
)
_lately_known: deque[str] = deque(maxlen=256)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Remove the `known` secrets, and whatever looks like one, from an error text or a URL."""
    for secret in known:
        # Anything shorter is a placeholder, and replacing it would only mangle the text.
        if len(secret) >= 8:
            text = text.replace(secret, REDACTED)
    return _SECRET_TEXT.sub(REDACTED, text)


def scrub_fields(value: Any) -> Any:
    """A copy of JSON without the credentials that parameters and provider-run tools can carry."""
    if isinstance(value, list):
        return [scrub_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    clean: dict[str, Any] = {}
    for name, item in value.items():
        if isinstance(item, str) and is_secret_name(name):
            clean[name] = REDACTED
        elif isinstance(item, str) and name.endswith(("url", "api_base")):
            clean[name] = scrub(item)
        elif name.endswith("headers") and isinstance(item, dict):
            clean[name] = dict.fromkeys(item, REDACTED)
        elif name in ("schema", "parameters", "input_schema"):
            clean[name] = item  # describes fields, whatever they are called
        else:
            clean[name] = scrub_fields(item)
    return clean


def describe_error(error: BaseException, known: Iterable[str] = ()) -> str:
    """Providers quote keys in their errors, and an agent may raise one again where its key is not at hand."""
    _lately_known.extend(secret for secret in known if secret not in _lately_known)
    known = [*_lately_known, *(value for name, value in os.environ.items() if is_secret_name(name))]
    try:
        detail = str(error)
    except Exception:
        detail = ""
    name = type(error).__name__
    return scrub(f"{name}: {detail}" if detail else name, known)[:2000]
