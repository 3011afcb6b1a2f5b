"""Guidelines: their vectors and versions, their matches, failed attempts at one, and their on/off switch."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, insert, select, true, update

from surefoot.errors import InputError
from surefoot.records import Guideline, GuidelineStatus, Matched, Mode, Record, Situation, Switch, Version
from surefoot.store.database import Queries, fields_of, insert_new
from surefoot.store.tables import failed_attempts, guidelines, matches, runs, situations, switch, versions
from surefoot.text import shorten, well_formed

_ALL = ("guidelines",)
_READ_SWITCH = select(switch.c.mode, switch.c.share, switch.c.revision)
# Tells running processes that the guidelines have changed.
ADVANCE_REVISION = update(switch).values(revision=switch.c.revision + 1)


class Guidelines(Queries):
    """The search index is built from these rows."""

    def get(self, guideline_id: str) -> Guideline:
        found = self._load(guidelines.c.id == guideline_id)
        if not found:
            raise InputError(
                f"There is no guideline {shorten(guideline_id, 80)!r}. `surefoot guidelines list` shows them."
            )
        return found[0]

    def all(self, *, agent: str | None = None, status: GuidelineStatus | None = None) -> list[Guideline]:
        """Oldest first."""
        return self._load(
            true() if agent is None else guidelines.c.agent == agent,
            true() if status is None else guidelines.c.status == status,
        )

    def any_active(self) -> bool:
        return bool(self._scalar(select(guidelines.c.id).where(guidelines.c.status == "active").limit(1)))

    def briefs(self) -> list[Guideline]:
        """Every guideline without its situations, which are most of the bytes. Not for saving."""
        return list(map(brief, self._rows(select(guidelines))))

    def versions(self, guideline_id: str) -> list[Version]:
        return [Version(*row) for row in self._rows(_versions(guideline_id))]

    def source_tasks(self) -> set[tuple[str, str]]:
        """The agent and task of every run that an injected guideline, now or once, was learned from."""
        query = select(guidelines.c.agent, guidelines.c.sources)
        rows = self._rows(query.where(guidelines.c.status.in_(["active", "retired"])))
        return {(agent, source["task"]) for agent, sources in rows for source in sources if source["task"]}

    def save(self, *batch: Guideline) -> None:
        """Add or replace guidelines, all or none, and tell running processes if what they inject changed."""
        with self._database.write(durable=True, about=_ALL) as connection:
            _replace(connection, batch)

    def revise(self, *batch: Guideline, durable: bool = False) -> bool:
        """As `save`, but one that was changed since it was read stays as it is. True if all were saved."""
        with self._database.write(durable=durable, about=_ALL) as connection:
            stamp = select(guidelines.c.changed_at)
            unchanged = [
                g for g in batch if connection.scalar(stamp.where(guidelines.c.id == g.id)) == g.changed_at
            ]
            _replace(connection, unchanged)
        return len(unchanged) == len(batch)

    def _load(self, *conditions: ColumnElement[bool]) -> list[Guideline]:
        # One statement, so that a concurrent edit is seen whole or not at all.
        query = (
            select(guidelines, *(situations.c[name] for name in Situation.__slots__))
            .join(situations, situations.c.guideline_id == guidelines.c.id)
            .where(*conditions)
            .order_by(guidelines.c.created_at, guidelines.c.id, situations.c.position)
        )
        found: dict[str, Guideline] = {}
        for row in self._rows(query):
            if row.id not in found:
                found[row.id] = brief(row)
            found[row.id].situations.append(Situation(*row[len(guidelines.c) :]))
        return list(found.values())


class Matches(Queries):
    """Which guidelines each run was given or, in the control arm, would have been."""

    def graded(self, agent: str) -> Sequence[Row[Any]]:
        """The comparable runs with a result that met each guideline's current version, oldest first."""
        current = (guidelines.c.id == matches.c.guideline_id) & (guidelines.c.version == matches.c.version)
        passed = runs.c.error.is_(None) & runs.c.passed
        return self._rows(
            select(matches, runs.c.arm, runs.c.share, runs.c.task, runs.c.experiment, passed.label("passed"))
            .join(guidelines, current)
            .join(runs, runs.c.id == matches.c.run_id)
            .where(guidelines.c.agent == agent, ~runs.c.ambiguous)
            .where(runs.c.passed.is_not(None) | runs.c.error.is_not(None))
            .order_by(runs.c.started_at, runs.c.id)
        )


class FailedAttempts(Queries):
    """Questions that learning has paid to answer and got no guideline from, so that it does not pay again."""

    def get(self, question: bytes) -> str | None:
        query = select(failed_attempts.c.result).where(failed_attempts.c.question == question)
        return next(iter(self._scalars(query)), None)

    def add(self, question: bytes, result: str) -> None:
        self._write(insert_new(failed_attempts).values(question=question, result=result), about=())


class InjectionSwitch(Queries):
    def read(self) -> Switch:
        [row] = self._database.look_up(_READ_SWITCH, {})
        return Switch(*row)

    def set(self, mode: Mode | None, share: float | None = None) -> None:
        """The share stays until another is given, or a mode of None hands both back to the settings."""
        values = {"mode": mode} if mode and share is None else {"mode": mode, "share": share}
        self._write(update(switch).values(values), durable=True, about=())


def brief(row: Row[Any]) -> Guideline:
    """The guideline in a row, without its situations."""
    return Guideline(situations=[], **fields_of(row, guidelines.c.keys()))


def save_matches(connection: Connection, records: Iterable[Record]) -> None:
    if rows := [asdict(record) for record in records if isinstance(record, Matched)]:
        connection.execute(insert_new(matches), rows)


def _replace(connection: Connection, batch: Sequence[Guideline]) -> None:
    affects_injection = False
    for guideline in batch:
        guideline.changed_at = time.time()
        _keep_version(connection, guideline)
        this = guidelines.c.id == guideline.id
        was = connection.scalar(delete(guidelines).where(this).returning(guidelines.c.status))
        affects_injection |= "active" in (was, guideline.status)
        connection.execute(delete(situations).where(situations.c.guideline_id == guideline.id))
        connection.execute(insert(guidelines), fields_of(guideline, guidelines.c.keys()))
        rows = [
            asdict(situation) | {"guideline_id": guideline.id, "position": position}
            for position, situation in enumerate(guideline.situations)
        ]
        connection.execute(insert(situations), rows)
    if affects_injection:
        connection.execute(ADVANCE_REVISION)


def _keep_version(connection: Connection, guideline: Guideline) -> None:
    """A change to what a guideline says, or where, makes a version, and its record in use starts afresh."""
    reads = well_formed(guideline.text), well_formed(guideline.when), guideline.placement
    if earlier := connection.execute(_versions(guideline.id)).all():
        last = earlier[-1]
        guideline.version = last.version
        if (last.text, last.when, last.placement) == reads:
            return
        guideline.version, guideline.harmful = last.version + 1, False
    version = Version(guideline.version, *reads, guideline.changed_at)
    connection.execute(insert(versions), asdict(version) | {"guideline_id": guideline.id})


def _versions(guideline_id: str) -> Select[Any]:
    return select(*versions.c[1:]).where(versions.c.guideline_id == guideline_id).order_by(versions.c.version)
