"""The headers in which a provider looks for its key."""

from collections.abc import Iterable

# A fixed list. Many other headers hold secrets, such as a CSRF token or a gateway's own key, and must be
# kept out of the store, but none of those opens the provider.
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})


def holds_key(names: Iterable[str]) -> bool:
    """Whether a caller's headers, named in lower case, take the place of `upstream_key`."""
    return not _KEY_HEADERS.isdisjoint(names)


def is_blank_key(name: str, value: str) -> bool:
    """A client whose key is unset may still send the header."""
    return name in _KEY_HEADERS and value.strip().lower() in ("", "bearer")


def key_headers(key: str, *, anthropic: bool) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} | ({"x-api-key": key} if anthropic else {})
