"""Guidelines, with their situations and vectors. The search index is built from these rows."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, Connection, delete, insert, select, true

from surefoot.errors import InputError
from surefoot.records import Guideline, GuidelineStatus, Situation, Version
from surefoot.store.database import Database, storable
from surefoot.store.switch import advance_revision
from surefoot.store.tables import guidelines, situations, versions
from surefoot.text import shorten, well_formed

_ALL = ("guidelines",)


class Guidelines:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, guideline_id: str) -> Guideline:
        found = self._load(guidelines.c.id == well_formed(guideline_id))
        if not found:
            raise InputError(
                f"There is no guideline {shorten(guideline_id, 80)!r}. `surefoot guidelines list` shows them."
            )
        return found[0]

    def all(self, *, agent: str | None = None, status: GuidelineStatus | None = None) -> list[Guideline]:
        """Oldest first."""
        return self._load(
            true() if agent is None else guidelines.c.agent == well_formed(agent),
            true() if status is None else guidelines.c.status == status,
        )

    def briefs(self) -> list[Guideline]:
        """Every guideline without its situations, which are most of the bytes. Not for saving."""
        with self._database.read() as connection:
            return [
                Guideline(situations=[], **row) for row in connection.execute(select(guidelines)).mappings()
            ]

    def versions(self, guideline_id: str) -> list[Version]:
        with self._database.read() as connection:
            return _versions(connection, guideline_id)

    def source_tasks(self) -> set[tuple[str, str]]:
        """The agent and task of every run that an injected guideline, now or once, was learned from."""
        query = select(guidelines.c.agent, guidelines.c.sources)
        with self._database.read() as connection:
            rows = connection.execute(query.where(guidelines.c.status.in_(["active", "retired"])))
            return {
                (agent, source["task"]) for agent, sources in rows for source in sources if source["task"]
            }

    def save(self, *batch: Guideline) -> None:
        """Add or replace guidelines, all or none, and tell running processes if what they inject changed."""
        with self._database.write(durable=True, about=_ALL) as connection:
            _replace(connection, batch)

    def revise(self, *batch: Guideline) -> None:
        """As `save`, but one that someone else has changed since it was read stays as they left it."""
        with self._database.write(about=_ALL) as connection:
            stamp = select(guidelines.c.changed_at)
            unchanged = [
                g for g in batch if connection.scalar(stamp.where(guidelines.c.id == g.id)) == g.changed_at
            ]
            _replace(connection, unchanged)

    def _load(self, *conditions: ColumnElement[bool]) -> list[Guideline]:
        # One statement, so that a concurrent edit is seen whole or not at all.
        query = (
            select(guidelines, situations)
            .join(situations, situations.c.guideline_id == guidelines.c.id)
            .where(*conditions)
            .order_by(guidelines.c.created_at, guidelines.c.id, situations.c.position)
        )
        found: dict[str, Guideline] = {}
        with self._database.read() as connection:
            for row in connection.execute(query).mappings():
                guideline_id = row[guidelines.c.id]
                if guideline_id not in found:
                    fields = {column.name: row[column] for column in guidelines.c}
                    found[guideline_id] = Guideline(situations=[], **fields)
                found[guideline_id].situations.append(
                    Situation(**{name: row[situations.c[name]] for name in Situation.__slots__})
                )
        return list(found.values())


def _replace(connection: Connection, batch: Sequence[Guideline]) -> None:
    affects_injection = False
    for guideline in batch:
        guideline.changed_at = time.time()
        _keep_version(connection, guideline)
        this = guidelines.c.id == guideline.id
        was = connection.scalar(delete(guidelines).where(this).returning(guidelines.c.status))
        affects_injection |= "active" in (was, guideline.status)
        connection.execute(delete(situations).where(situations.c.guideline_id == guideline.id))
        row = {column.name: getattr(guideline, column.name) for column in guidelines.c}
        connection.execute(insert(guidelines), storable(row))
        rows = [
            storable(asdict(situation)) | {"guideline_id": guideline.id, "position": position}
            for position, situation in enumerate(guideline.situations)
        ]
        connection.execute(insert(situations), rows)
    if affects_injection:
        advance_revision(connection)


def _keep_version(connection: Connection, guideline: Guideline) -> None:
    """A change to what a guideline says, or where, makes a version, and its record in use starts afresh."""
    reads = well_formed(guideline.text), well_formed(guideline.when), guideline.placement
    if earlier := _versions(connection, guideline.id):
        last = earlier[-1]
        guideline.version = last.version
        if (last.text, last.when, last.placement) == reads:
            return
        guideline.version, guideline.harmful = last.version + 1, False
    version = Version(guideline.version, *reads, guideline.changed_at)
    connection.execute(insert(versions), asdict(version) | {"guideline_id": guideline.id})


def _versions(connection: Connection, guideline_id: str) -> list[Version]:
    query = (
        select(*versions.c[1:]).where(versions.c.guideline_id == guideline_id).order_by(versions.c.version)
    )
    return [Version(*row) for row in connection.execute(query)]
