"""Stores each distinct piece of JSON, and each list of messages, once."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any

from sqlalchemy import BindParameter, Connection, bindparam, select

from surefoot import jsonio
from surefoot.records import Json
from surefoot.store.database import chunks, insert_new
from surefoot.store.tables import contents, histories

ID_BYTES = 16

_ADD_CONTENT = insert_new(contents)
_ADD_HISTORY = insert_new(histories)
_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_STORED_HISTORIES = select(histories.c.id).where(histories.c.id.in_(_IDS))
_BODIES = select(contents.c.id, contents.c.body).where(contents.c.id.in_(_IDS))
_tips = select(histories).where(histories.c.id.in_(_IDS)).cte(recursive=True)
_ANCESTRY = select(_tips.union(select(histories).join(_tips, histories.c.id == _tips.c.before)))


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()[:ID_BYTES]


def split_ids(joined: bytes) -> list[bytes]:
    return [joined[start : start + ID_BYTES] for start in range(0, len(joined), ID_BYTES)]


class ContentWriter:
    """Hands out ids for a batch of records, then saves whatever the store lacks."""

    def __init__(self) -> None:
        self._bodies: dict[bytes, bytes] = {}
        self._links: dict[bytes, tuple[bytes | None, bytes, bytes]] = {}  # before, message, its body
        self._tips: list[bytes] = []
        self._last: tuple[list[Json], list[bytes]] = [], []  # the latest history, with its links

    def add(self, value: Any) -> bytes:
        body = jsonio.dumps(value)
        self._bodies[content_id := _hash(body)] = body
        return content_id

    def add_each(self, values: Iterable[Json]) -> bytes:
        return b"".join(map(self.add, values))

    def add_history(self, messages: Sequence[Json]) -> bytes | None:
        # A run's steps often share their message objects, and hashing those again would be quadratic.
        last, links = self._last
        shared = sum(takewhile(bool, map(operator.is_, last, messages)))
        del links[shared:]
        tip = links[-1] if links else None
        for message in messages[shared:]:
            body = jsonio.dumps(message)
            before, message_id = tip, _hash(body)
            tip = _hash((before or b"") + message_id)
            self._links[tip] = before, message_id, body
            links.append(tip)
        self._last = list(messages), links
        if tip is not None:
            self._tips.append(tip)
        return tip

    def save(self, connection: Connection) -> None:
        """In the order of their ids, or two replicas with the same new rows could each wait for the other."""
        links = []
        for link in sorted(self._missing_links(connection)):
            before, message_id, body = self._links[link]
            self._bodies[message_id] = body
            links.append({"id": link, "before": before, "message": message_id})
        if self._bodies:
            connection.execute(
                _ADD_CONTENT, [{"id": key, "body": body} for key, body in sorted(self._bodies.items())]
            )
        if links:
            connection.execute(_ADD_HISTORY, links)

    def _missing_links(self, connection: Connection) -> set[bytes]:
        """Walk back from each tip, in growing strides, to a stored history: all before that is stored too."""
        missing: set[bytes] = set()
        frontier, stride = set(self._tips), 4
        while frontier:
            paths = [self._walk_back(tip, stride) for tip in frontier]
            stored: set[bytes] = set()
            for ids in chunks({link for path in paths for link in path}):
                stored.update(connection.scalars(_STORED_HISTORIES, {"ids": ids}))
            missing.update(link for path in paths for link in path if link not in stored)
            earlier = (self._links[path[-1]][0] for path in paths if path[-1] not in stored)
            frontier = {link for link in earlier if link is not None and link not in missing}
            stride *= 4
        return missing

    def _walk_back(self, tip: bytes, limit: int) -> list[bytes]:
        path = [tip]
        while len(path) < limit and (before := self._links[path[-1]][0]):
            path.append(before)
        return path


class ContentReader:
    """Loads what a batch of rows refers to. Equal contents come back as one shared object."""

    def __init__(
        self, connection: Connection, ids: Iterable[bytes | None], tips: Iterable[bytes | None]
    ) -> None:
        self._links: dict[bytes, tuple[bytes | None, bytes]] = {}
        for chunk in chunks(set(filter(None, tips))):
            for link, before, message in connection.execute(_ANCESTRY, {"ids": chunk}):
                self._links[link] = before, message
        wanted = {*filter(None, ids), *(message for _, message in self._links.values())}
        self._values = {
            content_id: jsonio.loads_exactly(body)
            for chunk in chunks(wanted)
            for content_id, body in connection.execute(_BODIES, {"ids": chunk})
        }

    def get(self, content_id: bytes | None) -> Any:
        return None if content_id is None else self._values[content_id]

    def get_each(self, joined: bytes) -> list[Json]:
        return [self._values[content_id] for content_id in split_ids(joined)]

    def history(self, tip: bytes | None) -> list[Json]:
        messages = []
        while tip is not None:
            tip, message = self._links[tip]
            messages.append(self._values[message])
        return messages[::-1]
