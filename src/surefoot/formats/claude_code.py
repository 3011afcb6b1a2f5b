"""Claude Code's transcripts: a line for each message, or for each block of a reply. A session is a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from surefoot.files import Record, Source
from surefoot.formats.base import Format, Found, NoRunsError, Options, amount, moment, new_run, unreadable
from surefoot.formats.conversations import from_protocol
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols import MESSAGES
from surefoot.protocols.content import text_of
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Response, Step, Trajectory

# Keys of the lines that may fill the start of a file, or all of it.
_BOOKKEEPING = ("leafUuid", "isSnapshotUpdate", "sessionId")


@dataclass(slots=True)
class _Thread:
    """One conversation. A sub-agent, a compaction and a rewind each begin another."""

    inherited: list[Json] = field(default_factory=list)  # lines whose steps another thread has
    lines: list[Json] = field(default_factory=list)


def fits(value: Any) -> bool:
    named = bool(type_of(as_object(value))) and any(key in value for key in _BOOKKEEPING)
    return named or _is_printed(as_object(value))


def _is_printed(line: Json) -> bool:
    return type_of(line) in ("system", "result") and {"subtype", "session_id"} <= line.keys()


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    sessions: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        line = as_object(record.value)
        if not sessions and _is_printed(line):
            raise NoRunsError(
                f"{source.name} is the output of `claude -p`, which lacks the prompt. Import the session's "
                "own file, from ~/.claude/projects."
            )
        spoken = type_of(line) in ("user", "assistant")
        has_content = isinstance(as_object(line.get("message")).get("content"), str | list)
        if record.problem:
            yield unreadable(record)
        elif not type_of(line) or (spoken and not (has_content and line.get("sessionId"))):
            source.tally("line", "held no message of a session. Those were left out")
        elif line.get("sessionId"):
            sessions[str(line["sessionId"])].append(record)
    for session, held in sessions.items():
        lines = [record.value for record in held]
        if any(type_of(line) == "assistant" for line in lines):
            yield Found(held[0], partial(_trajectory, session, lines))


def _trajectory(session: str, lines: list[Json]) -> Trajectory:
    threads = _threads(lines)
    steps = {id(thread): _steps(session, thread) for thread in threads}
    # A sub-agent's own file adds its steps to the session, but does not say what the task was.
    main = [step for each in threads if not each.lines[0].get("isSidechain") for step in steps[id(each)]]
    started = moment(threads[0].lines[0].get("timestamp"))
    every = sorted((step for each in steps.values() for step in each), key=lambda step: step.started_at)
    return Trajectory(new_run(session, task=opening_task(main), started_at=started), every)


def _threads(lines: list[Json]) -> list[_Thread]:
    threads: list[_Thread] = []
    latest: dict[bool, _Thread] = {}  # of the session itself, and of its sub-agents
    places: dict[str, tuple[_Thread, int]] = {}  # by uuid: its thread, and that thread's length after it
    replies: dict[str, Json] = {}
    for line in lines:
        uuid, kind, side = as_text(line.get("uuid")), type_of(line), bool(line.get("isSidechain"))
        if uuid in places:  # a resumed session writes its history again
            continue
        thread, length = places.get(as_text(line.get("parentUuid")), (None, 0))
        is_prompt = kind == "user" and "tool_result" not in map(type_of, _blocks(line))
        if line.get("subtype") == "compact_boundary" or (side and is_prompt and thread is None):
            threads.append(thread := _Thread())
        elif thread and is_prompt and _has_moved_on(thread.lines[length:]):
            threads.append(thread := _Thread(thread.inherited + thread.lines[:length]))
        elif (thread := thread or latest.get(side)) is None:
            threads.append(thread := _Thread())
        reply_id = as_text(line["message"].get("id")) if kind == "assistant" else ""
        if first := replies.get(reply_id):  # its last line has the final counts
            first["message"] = line["message"] | {"content": _blocks(first) + _blocks(line)}
            first["timestamp"] = line.get("timestamp")
        elif kind in ("user", "assistant"):
            thread.lines.append(line)
            replies |= {reply_id: line} if reply_id else {}
        latest[side] = thread
        places |= {uuid: (thread, len(thread.lines))} if uuid else {}
    return [thread for thread in threads if thread.lines]


def _has_moved_on(later: list[Json]) -> bool:
    """Parallel results branch too, but no reply follows them before the prompt does."""
    return any(type_of(line) == "assistant" for line in later)


def _blocks(line: Json) -> list[Json]:
    content = line["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def _steps(session: str, thread: _Thread) -> list[Step]:
    transcript = Transcript()
    for index, line in enumerate(thread.inherited + thread.lines):
        message = line["message"] | {"role": type_of(line), "content": _blocks(line)}
        at, model = moment(line.get("timestamp")), as_text(message.get("model"))
        own = type_of(line) == "assistant" and index >= len(thread.inherited)
        if line.get("isApiErrorMessage"):
            if not own:
                continue
            step = transcript.aside(Response("error", error=text_of(message["content"])), at=at)
        elif own and model != "<synthetic>":  # which Claude Code wrote itself
            response = MESSAGES.read_response(message)
            response.cost, transcript.model = amount(line.get("costUSD")), model
            step = transcript.reply(next(iter(response.replies), {}), response, at=at)
        else:
            transcript.add(*from_protocol(MESSAGES, [message]), at=at)
            continue
        if name := as_text(line.get("uuid")):
            step.id = f"{session}-{name}"
    return transcript.steps


FORMAT = Format(fits, read, ids="unique", column_flags=())
