"""Parses and writes only the new messages of a long request, whose earlier ones are the last one's bytes."""

import json
import operator
import re
import secrets
from contextlib import suppress
from itertools import compress, count
from typing import Any, NamedTuple

from cachetools import LRUCache

from surefoot import forks, jsonio
from surefoot.errors import InputError
from surefoot.growing import Notes
from surefoot.records import Json
from surefoot.server.reading import EXACT_JSON, check_nesting, parse_object

# Below this, parsing all of it is quicker.
LONG_BYTES = 2**13
_REMEMBERED_BYTES = 2**25
# A conversation is found by one piece of its bytes, which lies a whole number of pieces into its list.
_PIECE = 512
# Clients move their cache markers along, which changes this many of the latest messages.
_UNSETTLED = 3
_DECODER = json.JSONDecoder(**EXACT_JSON)
_SPACE = re.compile(r"[ \t\n\r]*")
# Stands in for the list while the rest of a body is parsed or written. No client ever sees it.
_MARKER = secrets.token_hex(16)
_MARKER_JSON = jsonio.dumps(_MARKER)


class Parsed(NamedTuple):
    """A request's list of messages."""

    field: str
    content: bytes  # from its first message to its last
    messages: list[Any]
    ends: list[int]  # of each message in `content`
    notes: Notes

    def dumps(self, body: Json) -> bytes:
        """As `jsonio.dumps`, with the client's own bytes for each message that has not been replaced."""
        sent = body.get(self.field)
        if not isinstance(sent, list) or len(sent) != len(self.messages):
            return jsonio.dumps(body)
        before, after = jsonio.dumps(body | {self.field: _MARKER}).split(_MARKER_JSON)
        pieces: list[bytes | memoryview] = [before, b"["]
        content, at = memoryview(self.content), 0
        for index in compress(count(), map(operator.is_not, sent, self.messages)):
            if index:
                pieces += content[at : self.ends[index - 1]], b","
            pieces.append(jsonio.dumps(sent[index]))
            at = self.ends[index]
        return b"".join([*pieces, content[at:], b"]", after])


class LongBodies:
    def __init__(self) -> None:
        self._latest = LRUCache[bytes, Parsed](_REMEMBERED_BYTES, lambda parsed: len(parsed.content))
        self._lock = forks.lock()

    def parse(self, content: bytes, field: str) -> tuple[Json, Parsed | None]:
        """As `parse_object`, and for a long body its messages, which are in `field`."""
        if LONG_BYTES <= len(content) <= _REMEMBERED_BYTES // 4:
            with suppress(ValueError, RecursionError, InputError):  # `parse_object` words the error
                return self._parse(content, field)
        return parse_object(content), None

    def _parse(self, content: bytes, field: str) -> tuple[Json, Parsed]:
        if (opening := re.search(rb'"%b"\s*:[ \t\n\r]*\[' % field.encode(), content)) is None:
            raise ValueError("no list")
        start = opening.end()
        messages, ends, notes = self._recall(content, start)
        known = len(messages)
        rest = _read_on(content[start + (ends[-1] if ends else 0) :].decode(), messages, ends)
        check_nesting({field: messages[known:]})
        body = parse_object(content[: start - 1] + _MARKER_JSON + rest.encode())
        if body.get(field) != _MARKER:
            raise ValueError("the list was another of that name")
        parsed = Parsed(field, content[start : start + ends[-1]], messages, ends, notes)
        settled = ends[-_UNSETTLED:][0]
        if (end := start + settled - settled % _PIECE) > start:
            with self._lock:
                self._latest[content[end - _PIECE : end]] = parsed
        return body | {field: list(messages)}, parsed

    def _recall(self, content: bytes, start: int) -> tuple[list[Any], list[int], Notes]:
        """The leading messages that have been parsed before, and where each ends."""
        with self._lock:
            for at in reversed(range(start, len(content), _PIECE)):
                if (last := self._latest.get(piece := content[at : at + _PIECE])) is None:
                    continue
                for kept in range(len(last.ends), max(len(last.ends) - _UNSETTLED, 0), -1):
                    if content.startswith(memoryview(last.content)[: last.ends[kept - 1]], start):
                        del self._latest[piece]
                        return last.messages[:kept], last.ends[:kept], last.notes
        return [], [], {}


def _read_on(text: str, messages: list[Any], ends: list[int]) -> str:
    """Add the rest of a list of objects, and return what follows it. Raises ValueError."""
    at = 0
    while True:
        before, at = at, _after_space(text, at)
        if messages and text.startswith("]", at):
            return text[at + 1 :]
        if messages:
            if not text.startswith(",", at):
                raise ValueError("no comma")
            at = _after_space(text, at + 1)
        message, at = _DECODER.raw_decode(text, at)
        if not isinstance(message, dict):  # a number could go on past its remembered end
            raise ValueError("not an object")
        messages.append(message)
        ends.append((ends[-1] if ends else 0) + len(text[before:at].encode()))


def _after_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]
