"""Finds steps, with their probes."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    bindparam,
    exists,
    func,
    select,
    true,
    union_all,
)

from surefoot.privacy.redaction import Redactor
from surefoot.records import Json, Probe, Spending, Step
from surefoot.store.contents import ContentReader, ContentWriter, split_ids
from surefoot.store.database import Database, chunks, upsert
from surefoot.store.runs import RunFilter
from surefoot.store.step_rows import probe_row, step_from_row
from surefoot.store.tables import probes, runs, steps
from surefoot.text import well_formed

# How many steps with one fingerprint are considered as what a request continues, newest first.
MAX_CANDIDATES = 32
# How many of a request's earlier replies are looked for.
LOOK_BACK = 8

_WITH_PROBES = select(steps, probes).outerjoin(probes, probes.c.step_id == steps.c.id)
_IN_ORDER = (steps.c.started_at, steps.c.id)


def _open_steps(column: str, key: str, *, failed: bool = False, reply: str | None = None) -> Select[Any]:
    """Of the newest steps with a fingerprint, those that no other step continues."""
    newest = (
        select(steps.c.id, steps.c.run_id, steps.c.status, steps.c.reply_key)
        .where(steps.c[column] == bindparam(key))
        .order_by(steps.c.started_at.desc())
        .limit(MAX_CANDIDATES)
        .subquery()
    )
    later = steps.alias()
    continued = exists().where(later.c.run_id == newest.c.run_id, later.c.parent == newest.c.id)
    answered = newest.c.reply_key == bindparam(reply) if reply else true()
    return select(newest.c.id).where(newest.c.status != "ok" if failed else true(), answered, ~continued)


_OPEN_BY_KEYS = union_all(
    _open_steps("history_key", "history"),
    _open_steps("reply_key", "reply"),
    _open_steps("history_key", "failed", failed=True),
)
_OPEN_BY_EXCHANGES = union_all(
    *(_open_steps("history_key", f"history{n}", reply=f"reply{n}") for n in range(LOOK_BACK))
)
_WITH_TEXT = (
    select(steps.c.id)
    .where(steps.c.history_key == bindparam("history"), steps.c.reply_key == bindparam("reply"))
    .where(steps.c.injections.is_not(None))
    .order_by(steps.c.started_at.desc())
    .limit(1)
)
_IN_RUN_BY_KEYS = (
    select(steps.c.id)
    .where(steps.c.run_id == bindparam("run_id"))
    .where(
        steps.c.history_key.in_([bindparam("history"), bindparam("failed")])
        | (steps.c.reply_key == bindparam("reply"))
    )
    .order_by(steps.c.started_at.desc())
    .limit(MAX_CANDIDATES)
)


class Steps:
    def __init__(self, database: Database, redactor: Redactor) -> None:
        self._database = database
        self._redactor = redactor

    def get(self, ids: Sequence[str]) -> list[Step]:
        """The steps that exist, in the order asked for."""
        found = {step.id: step for chunk in chunks(ids) for step in self._load(steps.c.id.in_(chunk))}
        return [found[step_id] for step_id in ids if step_id in found]

    def each(self, ids: Sequence[str]) -> Iterator[Step]:
        """As `get`, holding few in memory."""
        for chunk in chunks(ids, 50):
            yield from self.get(chunk)

    def of_runs(self, run_ids: Sequence[str]) -> list[Step]:
        """Each run's steps in order."""
        return [step for chunk in chunks(run_ids) for step in self._load(steps.c.run_id.in_(chunk))]

    def by_response(self, response_id: str) -> Step | None:
        found = self._load(steps.c.response_id == well_formed(response_id))
        return found[-1] if found else None

    def by_keys(
        self,
        run_id: str | None,
        *,
        history: bytes | None,
        reply: bytes | None,
        failed: bytes | None,
        known: Container[str] = (),
    ) -> list[Step]:
        """Steps that a request may continue or retry: one run's, or any open ones not `known` already."""
        keys = {"history": history, "reply": reply, "failed": failed}
        if run_id is None:
            return self._looked_up(_OPEN_BY_KEYS, keys, known)
        return self._looked_up(_IN_RUN_BY_KEYS, keys | {"run_id": run_id})

    def with_text(self, history: bytes, reply: bytes) -> Step | None:
        """The latest step with these fingerprints and injected text, even if another continues it."""
        return next(iter(self._looked_up(_WITH_TEXT, {"history": history, "reply": reply})), None)

    def open_with(self, exchanges: Iterable[tuple[bytes, bytes]], known: Container[str] = ()) -> list[Step]:
        """The open steps that have one of the first LOOK_BACK pairs of history and reply fingerprints."""
        keys: Json = {}
        padded = itertools.chain(exchanges, itertools.repeat((None, None)))
        for n, pair in zip(range(LOOK_BACK), padded, strict=False):
            keys[f"history{n}"], keys[f"reply{n}"] = pair
        return self._looked_up(_OPEN_BY_EXCHANGES, keys, known)

    def _looked_up(self, query: Executable, values: Json, known: Container[str] = ()) -> list[Step]:
        ids = [step_id for (step_id,) in self._database.look_up(query, values) if step_id not in known]
        return self._load(steps.c.id.in_(ids)) if ids else []

    def unprobed(self, only: RunFilter, *, again: bool = False) -> list[str]:
        """Ids of answered steps with no probe, or only one whose calls all failed; with `again`, of all."""
        query = self._ids(only).where(steps.c.status == "ok")
        if not again:
            failed = probes.c.discarded["failed"].as_integer() > 0
            query = query.where(probes.c.step_id.is_(None) | (probes.c.agreement.is_(None) & failed))
        return self._scalars(query.order_by(runs.c.started_at, runs.c.id, *_IN_ORDER))

    def probed(self, only: RunFilter) -> list[str]:
        """Ids of steps whose probe has usable samples, shakiest first."""
        query = self._ids(only).where(probes.c.agreement.is_not(None))
        return self._scalars(query.order_by(probes.c.agreement, *_IN_ORDER))

    def weight(self, ids: Sequence[str]) -> Spending:
        """What the steps took when they were recorded, as far as that is known."""
        tokens = func.coalesce(func.sum(steps.c.input_tokens + steps.c.output_tokens), 0)
        query = select(func.count(), tokens, func.sum(steps.c.cost))
        with self._database.read() as connection:
            rows = [connection.execute(query.where(steps.c.id.in_(chunk))).one() for chunk in chunks(ids)]
        return sum((Spending(*row) for row in rows), Spending())

    def unstable(self, only: RunFilter, *, limit: int | None = None) -> list[str]:
        """Ids of steps whose probe found competing decisions, shakiest first."""
        query = self._ids(only).where(probes.c.agreement < 1)
        return self._scalars(query.order_by(probes.c.agreement, *_IN_ORDER).limit(limit))

    def newest(self, only: RunFilter, *, limit: int) -> list[str]:
        """Ids of the latest answered steps."""
        query = self._ids(only).where(steps.c.status == "ok")
        return self._scalars(query.order_by(runs.c.started_at.desc(), steps.c.started_at.desc()).limit(limit))

    def position(self, step: Step) -> int:
        """The step's number within its run, from 1."""
        ids = self._scalars(select(steps.c.id).where(steps.c.run_id == step.run_id).order_by(*_IN_ORDER))
        return ids.index(step.id) + 1

    def save_probe(self, step_id: str, probe: Probe) -> None:
        contents = ContentWriter()
        row = probe_row(step_id, self._redactor.probe(probe), contents)
        with self._database.write(about=[step_id]) as connection:
            contents.save(connection)
            connection.execute(upsert(probes).values(row).on_conflict_do_update(["step_id"], set_=row))

    @staticmethod
    def _ids(only: RunFilter) -> Select[Any]:
        joined = steps.join(runs, runs.c.id == steps.c.run_id).outerjoin(
            probes, probes.c.step_id == steps.c.id
        )
        return select(steps.c.id).select_from(joined).where(*only.conditions())

    def _scalars(self, query: Select[Any]) -> list[str]:
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def _load(self, condition: ColumnElement[bool]) -> list[Step]:
        try:
            return self._read(condition)
        except KeyError:  # a step was pruned between reading its row and its contents
            return self._read(condition)

    def _read(self, condition: ColumnElement[bool]) -> list[Step]:
        with self._database.read() as connection:
            rows = connection.execute(_WITH_PROBES.where(condition).order_by(*_IN_ORDER)).all()
            ids = [
                content_id
                for row in rows
                for content_id in (
                    *(row.setup, row.system, row.tools, row.injections, row.steadied),
                    *split_ids(row.replies + (row.samples or b"")),
                )
            ]
            contents = ContentReader(connection, ids, (row.history for row in rows))
        return [step_from_row(row, contents) for row in rows]
