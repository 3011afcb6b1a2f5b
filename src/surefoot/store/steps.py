"""Steps and their probes: how they are found, and how they become rows and back."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from sqlalchemy import Connection, Executable, Row, Select, bindparam, exists, func, select, true, union_all

from surefoot import records
from surefoot.protocols import CHAT, PROTOCOLS
from surefoot.records import Json, Probe, Probed, Record, Spending, Step
from surefoot.store.contents import ContentReader, ContentWriter, split_ids
from surefoot.store.database import IDS, Queries, chunks, fields_of, insert_new, rows_for, upsert
from surefoot.store.runs import RunFilter
from surefoot.store.tables import probes, runs, steps
from surefoot.text import well_formed

# How many steps with one fingerprint are considered as what a request continues, newest first.
MAX_CANDIDATES = 32
# How many of a request's earlier replies are looked for.
LOOK_BACK = 8
_IN_ORDER = (steps.c.started_at, steps.c.id)

# Fields that are stored as they are, in columns of the same names.
_STEP = ("id", "run_id", "parent", "agent", "started_at", "seconds", "history_key", "reply_key", "redacted")
_REQUEST = ("protocol", "model")
_RESPONSE = ("status", "cost", "error", "replayed")
_PROBE = tuple(field.name for field in fields(Probe) if field.name != "samples")
# Fields that are stored as a JSON list, in this order.
_ROUTE = ("litellm", "options", "headers", "own_key", "imported", "destination", "via")

AGENT = func.coalesce(steps.c.agent, runs.c.agent)

_ADD_STEP, _ADD_PROBE = insert_new(steps), insert_new(probes)
_ITS_PROBE = probes.c.step_id == steps.c.id
_WITH_PROBES = select(steps, probes).outerjoin(probes, _ITS_PROBE).order_by(*_IN_ORDER)
_BY_ID, _BY_RUN, _BY_RESPONSE = (
    _WITH_PROBES.where(column.in_(IDS)) for column in (steps.c.id, steps.c.run_id, steps.c.response_id)
)
_ANSWERED = (
    select(steps.c.run_id, steps.c.agent, steps.c.started_at, steps.c.response_id, steps.c.replies)
    .where(steps.c.run_id.in_(IDS), steps.c.status != "error")
    .order_by(*_IN_ORDER)
)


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
_NEWEST = select(steps.c.id).order_by(steps.c.started_at.desc())
_SAME_REPLY = steps.c.reply_key == bindparam("reply")
_WITH_TEXT = _NEWEST.limit(1).where(
    steps.c.history_key == bindparam("history"), _SAME_REPLY, steps.c.injections.is_not(None)
)
_WITH_REPLY = _NEWEST.limit(MAX_CANDIDATES).where(_SAME_REPLY)
_IN_RUN_BY_KEYS = _NEWEST.limit(MAX_CANDIDATES).where(
    steps.c.run_id == bindparam("run_id"),
    steps.c.history_key.in_([bindparam("history"), bindparam("failed")]) | _SAME_REPLY,
)


class Steps(Queries):
    def get(self, ids: Sequence[str]) -> list[Step]:
        """The steps that exist, in the order asked for."""
        found = {step.id: step for step in self._load(_BY_ID, ids)}
        return [found[step_id] for step_id in ids if step_id in found]

    def each(self, ids: Sequence[str]) -> Iterator[Step]:
        """As `get`, holding few in memory."""
        for chunk in chunks(ids, 50):
            yield from self.get(chunk)

    def of_runs(self, run_ids: Sequence[str]) -> list[Step]:
        """Each run's steps in order."""
        return self._load(_BY_RUN, run_ids)

    def by_response(self, response_id: str) -> Step | None:
        found = self._load(_BY_RESPONSE, [response_id])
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

    def with_reply(self, reply: bytes) -> list[Step]:
        """The latest steps whose reply has this fingerprint, continued or not."""
        return self._looked_up(_WITH_REPLY, {"reply": reply})

    def open_with(self, exchanges: Iterable[tuple[bytes, bytes]], known: Container[str] = ()) -> list[Step]:
        """The open steps that have one of the first LOOK_BACK pairs of history and reply fingerprints."""
        keys: Json = {}
        padded = itertools.chain(exchanges, itertools.repeat((None, None)))
        for n, pair in zip(range(LOOK_BACK), padded, strict=False):
            keys[f"history{n}"], keys[f"reply{n}"] = pair
        return self._looked_up(_OPEN_BY_EXCHANGES, keys, known)

    def unprobed(self, only: RunFilter, *, again: bool = False) -> list[str]:
        """Ids of answered steps with no probe, or only one whose calls all failed; with `again`, of all."""
        query = select_steps(only, steps.c.id).outerjoin(probes, _ITS_PROBE).where(steps.c.status == "ok")
        if not again:
            failed = probes.c.discarded["failed"].as_integer() > 0
            query = query.where(probes.c.step_id.is_(None) | (probes.c.agreement.is_(None) & failed))
        return self._scalars(query.order_by(runs.c.started_at, runs.c.id, *_IN_ORDER))

    def probed(self, only: RunFilter) -> list[str]:
        """Ids of steps whose probe has usable samples, lowest agreement first."""
        return self._scalars(select_probed(only, steps.c.id))

    def unstable(self, only: RunFilter, *, limit: int | None = None) -> list[str]:
        """Ids of steps whose probe found competing decisions, lowest agreement first."""
        return self._scalars(select_probed(only, steps.c.id).where(probes.c.agreement < 1).limit(limit))

    def any_probed(self, only: RunFilter) -> bool:
        return bool(self._scalars(select_probed(only, steps.c.id).order_by(None).limit(1)))

    def any_flipped(self, only: RunFilter) -> bool:
        """Whether any probe's samples differ among themselves or, for all that is known, from their step."""
        flipped = (probes.c.agreement < 1) | (func.coalesce(probes.c.matching, 0) == 0)
        return bool(self._scalars(select_probed(only, steps.c.id).where(flipped).order_by(None).limit(1)))

    def newest(self, only: RunFilter, *, limit: int, graded: bool = False) -> list[str]:
        """Ids of the latest answered steps or, with `graded`, of those whose run has an outcome."""
        query = select_steps(only, steps.c.id).where(steps.c.status == "ok")
        query = query.where(runs.c.passed.is_not(None)) if graded else query
        return self._scalars(query.order_by(runs.c.started_at.desc(), steps.c.started_at.desc()).limit(limit))

    def weight(self, ids: Sequence[str]) -> Spending:
        """What the steps took when they were recorded, as far as that is known."""
        tokens = func.coalesce(func.sum(steps.c.input_tokens + steps.c.output_tokens), 0)
        query = select(func.count(), tokens, func.sum(steps.c.cost)).where(steps.c.id.in_(IDS))
        with self._database.read() as connection:
            return sum((Spending(*row) for row in rows_for(connection, query, ids)), Spending())

    def position(self, step: Step) -> int:
        """The step's number within its run, from 1."""
        return self._scalars(select_ids(step.run_id)).index(step.id) + 1

    def save_probe(self, step_id: str, probe: Probe) -> None:
        contents = ContentWriter()
        row = _probe_row(step_id, self._redactor.probe(probe), contents)
        changes = row | {"sampled": probes.c.sampled | probe.sampled}  # its run stays in the sample
        with self._database.write(about=[step_id]) as connection:
            contents.save(connection)
            connection.execute(upsert(probes, changes).values(row))

    def _looked_up(self, query: Executable, values: Json, known: Container[str] = ()) -> list[Step]:
        ids = [step_id for (step_id,) in self._database.look_up(query, values) if step_id not in known]
        return self._load(_BY_ID, ids) if ids else []

    def _load(self, query: Executable, keys: Sequence[str]) -> list[Step]:
        try:
            return self._read(query, keys)
        except KeyError:  # a step was pruned between reading its row and its contents
            return self._read(query, keys)

    def _read(self, query: Executable, keys: Sequence[str]) -> list[Step]:
        with self._database.read() as connection:
            rows = list(rows_for(connection, query, keys))
            ids = []
            for row in rows:
                ids += [row.setup, row.system, row.tools, row.injections, row.steadied]
                ids += split_ids(row.replies + (row.samples or b""))
            contents = ContentReader(connection, ids, (row.history for row in rows))
            found = [_step(row, contents) for row in rows]
            _add_called(connection, found)
        return found


class StepBatch:
    """The steps and probes among some records, made into rows so that saving them is quick."""

    def __init__(self, batch: Sequence[Record]) -> None:
        self._contents = ContentWriter()
        self._steps = [_step_row(step, self._contents) for step in batch if isinstance(step, Step)]
        found = {step.id: step.probe for step in batch if isinstance(step, Step) and step.probe}
        found |= {later.step_id: later.probe for later in batch if isinstance(later, Probed)}
        self._probes = [_probe_row(step_id, probe, self._contents) for step_id, probe in found.items()]

    def save(self, connection: Connection) -> None:
        self._contents.save(connection)
        if self._steps:
            connection.execute(_ADD_STEP, self._steps)
        if self._probes:
            connection.execute(_ADD_PROBE, self._probes)


def select_steps(only: RunFilter, *columns: Any) -> Select[Any]:
    """A query over the steps of these runs. Its `agent` is the one that made the step, in whoever's run."""
    query = select_all_steps(replace(only, agent=None), *columns)
    return query if only.agent is None else query.where(AGENT.in_([only.agent]))


def select_all_steps(only: RunFilter, *columns: Any) -> Select[Any]:
    """A query over the steps of these runs, their sub-agents' included."""
    return select(*columns).join_from(steps, runs, runs.c.id == steps.c.run_id).where(*only.conditions())


def select_ids(run_id: Any) -> Select[Any]:
    """A query for the ids of one run's steps, in order. `run_id` is a value or a column."""
    return select(steps.c.id).where(steps.c.run_id == run_id).order_by(*_IN_ORDER)


def select_probed(only: RunFilter, *columns: Any) -> Select[Any]:
    """A query over these runs' steps whose agreement is known, lowest first."""
    query = select_steps(only, *columns).join(probes, _ITS_PROBE).where(probes.c.agreement.is_not(None))
    return query.order_by(probes.c.agreement, *_IN_ORDER)


def _step_row(step: Step, contents: ContentWriter) -> Json:
    request, response, usage = step.request, step.response, step.response.usage
    injections = [[added.text, added.guidelines, added.after, added.versions] for added in step.injections]
    return {
        **fields_of(step, _STEP),
        **fields_of(request, _REQUEST),
        **fields_of(response, _RESPONSE),
        **findings_row(step.findings),
        "setup": contents.add([request.params, *fields_of(step.route, _ROUTE).values()]),
        "system": None if request.system is None else contents.add(request.system),
        "tools": None if request.tools is None else contents.add(request.tools),
        "history": contents.add_history(request.messages),
        "injections": contents.add(injections) if injections else None,
        "replies": contents.add_each(response.replies),
        "finish_reasons": response.finish_reasons or None,
        "input_tokens": usage and usage.input,
        "output_tokens": usage and usage.output,
        "cached_tokens": usage and usage.cached,
        "response_id": response.id,
        "marks": step.marks if step.redacted else None,
        "steadied": step.steadied and contents.add(asdict(step.steadied)),
        "samples_drawn": step.steadied and step.steadied.samples,
        "changed": step.steadied and step.steadied.changed,
    }


def findings_row(findings: Sequence[records.Finding] | None) -> Json:
    stored = [
        {name: text and well_formed(text) for name, text in asdict(each).items()} for each in findings or ()
    ]
    return {"checked": findings is not None, "findings": stored or None}


def _probe_row(step_id: str, probe: Probe, contents: ContentWriter) -> Json:
    return fields_of(probe, _PROBE) | {"step_id": step_id, "samples": contents.add_each(probe.samples)}


def _add_called(connection: Connection, found: Sequence[Step]) -> None:
    """Tell each chained request which tools it answers, since it holds their results alone."""
    chained = [step for step in found if PROTOCOLS[step.request.protocol].keeps_history(step.request)]
    if not chained:
        return
    answered = defaultdict(list)
    for row in rows_for(connection, _ANSWERED, list({step.run_id for step in chained})):
        answered[row.run_id, row.agent].append(row)
    replies = {}
    for step in chained:
        named = PROTOCOLS[step.request.protocol].previous_response(step.request)
        for row in answered[step.run_id, step.agent]:
            if row.response_id == named if named else row.started_at < step.started_at:
                replies[step.id] = split_ids(row.replies)
    contents = ContentReader(connection, itertools.chain.from_iterable(replies.values()), ())
    for step in chained:
        turns = (CHAT.turn(contents.get(name)) for name in replies.get(step.id, ()))
        step.request.called = tuple(call.name for turn in turns for call in turn.calls)


def _step(row: Row[Any], contents: ContentReader) -> Step:
    params, *route = contents.get(row.setup)
    counted, probed = row.input_tokens is not None, row.step_id is not None
    return Step(
        **fields_of(row, _STEP),
        request=records.Request(
            **fields_of(row, _REQUEST),
            system=contents.get(row.system),
            messages=contents.history(row.history),
            tools=contents.get(row.tools),
            params=params,
        ),
        response=records.Response(
            **fields_of(row, _RESPONSE),
            replies=contents.get_each(row.replies),
            finish_reasons=row.finish_reasons or [],
            usage=records.Usage(row.input_tokens, row.output_tokens, row.cached_tokens) if counted else None,
            id=row.response_id,
        ),
        injections=tuple(
            records.Injection(text, tuple(names), after, tuple(versions))
            for text, names, after, versions in contents.get(row.injections) or ()
        ),
        route=records.Route(*route),
        findings=tuple(records.Finding(**each) for each in row.findings or ()) if row.checked else None,
        steadied=row.steadied and records.Steadied(**contents.get(row.steadied)),
        marks=row.marks or b"",
        probe=Probe(contents.get_each(row.samples), **fields_of(row, _PROBE)) if probed else None,
    )
