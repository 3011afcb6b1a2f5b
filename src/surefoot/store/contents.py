"""Stores each distinct piece of JSON, and each list of messages, once.

A list of messages is a linked list, named by its head: the link that holds its last message.
"""

import operator
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, select

from surefoot import jsonio
from surefoot.records import Json
from surefoot.store.database import IDS, insert_new, rows_for
from surefoot.store.tables import contents, histories

ID_BYTES = 16

_ADD_CONTENT = insert_new(contents)
_ADD_HISTORY = insert_new(histories)
_STORED_HISTORIES = select(histories.c.id).where(histories.c.id.in_(IDS))
_BODIES = select(contents.c.id, contents.c.body).where(contents.c.id.in_(IDS))
_heads = select(histories).where(histories.c.id.in_(IDS)).cte(recursive=True)
_ANCESTRY = select(_heads.union(select(histories).join(_heads, histories.c.id == _heads.c.before)))


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()[:ID_BYTES]


def split_ids(joined: bytes) -> list[bytes]:
    return [joined[start : start + ID_BYTES] for start in range(0, len(joined), ID_BYTES)]


class ContentWriter:
    """Hands out ids for a batch of records, then saves whatever the store lacks."""

    def __init__(self) -> None:
        self._bodies: dict[bytes, bytes] = {}
        self._links: dict[bytes, tuple[bytes | None, bytes, bytes]] = {}  # before, message, its body
        self._heads: list[bytes] = []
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
        head = links[-1] if links else None
        for message in messages[shared:]:
            body = jsonio.dumps(message)
            before, message_id = head, _hash(body)
            head = _hash((before or b"") + message_id)
            self._links[head] = before, message_id, body
            links.append(head)
        self._last = list(messages), links
        if head is not None:
            self._heads.append(head)
        return head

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
        """Walk back from each head, in growing strides, to a stored link: all before it are stored too."""
        missing: set[bytes] = set()
        frontier, stride = set(self._heads), 4
        while frontier:
            paths = [self._walk_back(head, stride) for head in frontier]
            asked = {link for path in paths for link in path}
            stored = {link for (link,) in rows_for(connection, _STORED_HISTORIES, asked)}
            missing |= asked - stored
            earlier = (self._links[path[-1]][0] for path in paths if path[-1] not in stored)
            frontier = {link for link in earlier if link is not None and link not in missing}
            stride *= 4
        return missing

    def _walk_back(self, head: bytes, limit: int) -> list[bytes]:
        path = [head]
        while len(path) < limit and (before := self._links[path[-1]][0]):
            path.append(before)
        return path


class ContentReader:
    """Loads what a batch of rows refers to. Equal contents come back as one shared object."""

    def __init__(
        self, connection: Connection, ids: Iterable[bytes | None], heads: Iterable[bytes | None]
    ) -> None:
        links = rows_for(connection, _ANCESTRY, set(filter(None, heads)))
        self._links = {link: (before, message) for link, before, message in links}
        wanted = {*filter(None, ids), *(message for _, message in self._links.values())}
        self._values = {
            key: jsonio.loads_exactly(body) for key, body in rows_for(connection, _BODIES, wanted)
        }

    def get(self, content_id: bytes | None) -> Any:
        return None if content_id is None else self._values[content_id]

    def get_each(self, joined: bytes) -> list[Json]:
        return [self._values[content_id] for content_id in split_ids(joined)]

    def history(self, head: bytes | None) -> list[Json]:
        messages = []
        while head is not None:
            head, message = self._links[head]
            messages.append(self._values[message])
        return messages[::-1]
