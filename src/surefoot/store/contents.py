"""Stores each distinct piece of JSON, and each list of messages, once.

A list of messages is a linked list, named by its head: the link that holds its last message.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, select

from surefoot import jsonio
from surefoot.growing import Notes, mapped
from surefoot.records import Json
from surefoot.store.database import IDS, insert_new, rows_for
from surefoot.store.tables import contents, histories

ID_BYTES = 16
_History = tuple[Sequence[Json], list[bytes]]  # its messages, and the link of each

_ADD_CONTENT = insert_new(contents)
_ADD_HISTORY = insert_new(histories)
_STORED_HISTORIES = select(histories.c.id).where(histories.c.id.in_(IDS))
_BODIES = select(contents.c.id, contents.c.body).where(contents.c.id.in_(IDS))
_heads = select(histories).where(histories.c.id.in_(IDS)).cte(recursive=True)
_ANCESTRY = select(_heads.union(select(histories).join(_heads, histories.c.id == _heads.c.before)))


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()[:ID_BYTES]


def _link(message: Json, before: bytes) -> bytes:
    return _hash(before + _hash(jsonio.dumps(message)))


def split_ids(joined: bytes) -> list[bytes]:
    return [joined[start : start + ID_BYTES] for start in range(0, len(joined), ID_BYTES)]


class ContentWriter:
    """Hands out ids for a batch of records, then saves whatever the store lacks."""

    def __init__(self) -> None:
        self._bodies: dict[bytes, bytes] = {}
        self._histories: dict[bytes, _History] = {}  # by their heads
        self._notes: Notes = {}  # a run's steps often share their message objects

    def add(self, value: Any) -> bytes:
        body = jsonio.dumps(value)
        self._bodies[content_id := _hash(body)] = body
        return content_id

    def add_each(self, values: Iterable[Json]) -> bytes:
        return b"".join(map(self.add, values))

    def add_history(self, messages: Sequence[Json]) -> bytes | None:
        if not (links := mapped(messages, "links", _link, b"", self._notes)):
            return None
        self._histories[links[-1]] = messages, links
        return links[-1]

    def save(self, connection: Connection) -> None:
        """In the order of their ids, or two replicas with the same new rows could each wait for the other."""
        links = [
            {"id": link, "before": before, "message": self.add(message)}
            for link, (before, message) in sorted(self._missing_links(connection).items())
        ]
        if self._bodies:
            connection.execute(
                _ADD_CONTENT, [{"id": key, "body": body} for key, body in sorted(self._bodies.items())]
            )
        if links:
            connection.execute(_ADD_HISTORY, links)

    def _missing_links(self, connection: Connection) -> dict[bytes, tuple[bytes | None, Json]]:
        """Walk back from each head, in growing strides, to a stored link: all before it are stored too."""
        missing: dict[bytes, tuple[bytes | None, Json]] = {}
        frontier = [(messages, links, len(links)) for messages, links in self._histories.values()]
        stride = 4
        while frontier:
            asked = {
                links[at]: (links[at - 1] if at else None, messages[at])
                for messages, links, end in frontier
                for at in range(max(end - stride, 0), end)
            }
            stored = {link for (link,) in rows_for(connection, _STORED_HISTORIES, asked)}
            missing |= {link: row for link, row in asked.items() if link not in stored}
            frontier = [
                (messages, links, start)
                for messages, links, end in frontier
                if (start := end - stride) > 0 and links[start] in missing and links[start - 1] not in missing
            ]
            stride *= 4
        return missing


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
