"""Codex's session files: items of the Responses API, between events that count tokens. A file is a run."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.files import Record, Source
from surefoot.formats.base import (
    UNTIMED,
    Format,
    Found,
    NoRunsError,
    Options,
    count,
    moment,
    new_run,
    unreadable,
)
from surefoot.formats.conversations import from_protocol
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols import RESPONSES
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Trajectory, Usage

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_PRINTED = "thread.started"
_ITEMS = ("message", "reasoning")  # and calls and their outputs


def fits(value: Any) -> bool:
    line = as_object(value)
    return (
        (type_of(line) in _KINDS and "payload" in line) or _is_old_header(line) or type_of(line) == _PRINTED
    )


def _is_old_header(line: Json) -> bool:
    return line.keys() - {"git"} == {"id", "timestamp", "instructions"}


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    lines = []
    for record in records:
        if record.problem:
            yield unreadable(record)
        elif type_of(as_object(record.value)) == _PRINTED:
            raise NoRunsError(
                f"{source.name} is the output of `codex exec --json`, which lacks the prompt. Import the "
                "session's own file, from ~/.codex/sessions."
            )
        else:
            lines.append(_wrapped(as_object(record.value)))
    if any(type_of(line) == "response_item" and _is_models(line["payload"]) for line in lines):
        yield Found(Record(source.name, None), partial(_trajectory, lines, source), lines)


def _wrapped(line: Json) -> Json:
    """Early releases wrote bare items."""
    if "payload" in line or "record_type" in line:
        return {**line, "payload": as_object(line.get("payload"))}
    return {"type": "session_meta" if _is_old_header(line) else "response_item", "payload": line}


def _is_models(item: Json) -> bool:
    return item.get("role") == "assistant" or type_of(item) == "reasoning" or type_of(item).endswith("_call")


def _trajectory(lines: list[Json], source: Source) -> Trajectory:
    meta: Json = next((line["payload"] for line in lines if type_of(line) == "session_meta"), {})
    session = _Session(
        as_text(as_object(meta.get("base_instructions")).get("text") or meta.get("instructions"))
    )
    session.counted = any(as_object(line["payload"].get("info")).get("last_token_usage") for line in lines)
    own_from = count(meta.get("subagent_history_start_ordinal"))  # a sub-agent copies its parent's history
    for line in lines:
        kind, payload, at = type_of(line), line["payload"], moment(line.get("timestamp"))
        session.copying = count(line.get("ordinal")) < own_from
        if kind == "turn_context":
            session.end_turn()
            session.transcript.model = as_text(payload.get("model")) or session.transcript.model
        elif kind == "compacted":
            summary = [{"role": "user", "content": payload.get("message")}]
            session.compact(as_objects(payload.get("replacement_history")) or summary)
        elif type_of(payload) == "token_count":
            session.count(as_object(payload.get("info")))
        elif kind == "response_item":
            if type_of(payload) in _ITEMS or type_of(payload).endswith(("_call", "_output")):
                session.add(payload, at)
            else:
                source.tally("item", "held no message, call or result. Those were left out")
    session.end_turn()
    steps = session.transcript.steps
    started = moment(meta.get("timestamp"))
    return Trajectory(new_run(as_text(meta.get("id")), task=opening_task(steps), started_at=started), steps)


class _Session:
    """Tools run while a reply streams, so their results may stand among its items. Its count ends it."""

    def __init__(self, instructions: str) -> None:
        self.counted = self.copying = False
        self.transcript = Transcript()
        self._system = [{"role": "system", "content": instructions}] if instructions else []
        self.transcript.restart(self._system)
        self._reply: list[Json] = []
        self._results: list[tuple[Json, float]] = []
        self._at, self._copied = UNTIMED, False
        self._total: Any = None
        self._usages: deque[Usage] = deque()  # some releases count a reply before they write it

    def add(self, item: Json, at: float) -> None:
        if _is_models(item):
            if self._results and (not self.counted or type_of(item) in _ITEMS):
                self._end_reply()
            self._reply.append(item)
            self._at, self._copied = at, self.copying
        elif self._reply and type_of(item) != "message":
            self._results.append((item, at))
        else:
            if type_of(item) == "message":
                self.end_turn()
            self.transcript.add(*from_protocol(RESPONSES, [item]), at=at)

    def count(self, info: Json) -> None:
        """The last count is sent again whenever the rate limits change."""
        last, total = as_object(info.get("last_token_usage")), info.get("total_token_usage")
        if last and (total is None or total != self._total):
            self._total = total
            tokens = (count(last.get(f"{kind}_tokens")) for kind in ("input", "output", "cached_input"))
            self._usages.append(Usage(*tokens))
            self._end_reply()

    def compact(self, history: list[Json]) -> None:
        self.end_turn()
        self.transcript.restart([*self._system, *from_protocol(RESPONSES, history)])

    def end_turn(self) -> None:
        self._end_reply()
        self._usages.clear()

    def _end_reply(self) -> None:
        if not self._reply:
            return
        response = RESPONSES.read_response({"output": self._reply, "status": "completed"})
        response.usage = self._usages.popleft() if self._usages else None
        reply = next(iter(response.replies), {"role": "assistant"})
        if self._copied:
            self.transcript.add(reply)
        else:
            self.transcript.reply(reply, response, at=self._at)
        for result, at in self._results:
            self.transcript.add(*from_protocol(RESPONSES, [result]), at=at)
        self._reply, self._results = [], []


FORMAT = Format(fits, read, ids="unique", column_flags=())
