"""OpenAI-style message lists: one conversation, or many with their tools, task and outcome beside them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from surefoot.files import Record, Row, Source, column_key, json_row
from surefoot.formats.base import BadRecordError, Format, Found, Options, amount, count, moment
from surefoot.formats.columns import Columns
from surefoot.formats.conversations import (
    MAX_MESSAGES,
    Conversation,
    in_chat_form,
    is_message,
    response_of,
    role_of,
)
from surefoot.formats.parts import plain_text
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols import CHAT
from surefoot.protocols.history import task_of
from surefoot.protocols.values import as_object, as_text
from surefoot.records import Json, Response, Step, Trajectory

_LIST_NAMES = ("messages", "conversation", "trajectory")


def fits(value: Any) -> bool:
    return is_message(value) or _is_run(value) or _wrapped(value) is not None


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    columns = Columns(source, options)
    for record in _runs(records):
        yield Found(record, partial(_trajectory, record, source, columns, options))
    columns.finish()


def steps_of(messages: Any, model: str = "", tools: Any = None, params: Json | None = None) -> list[Step]:
    """A step for each of the assistant's turns."""
    transcript = Transcript(model, tools, params)
    for index, message in enumerate(in_chat_form(messages)):
        # Fine-tuning files give weight 0 to turns that are only examples.
        if role_of(message) != "assistant" or not index or message.get("weight") == 0:
            transcript.add(message)
            continue
        step = transcript.reply(message, response_beside(message), model=as_text(message.get("model")))
        with suppress(BadRecordError):
            step.started_at = moment(message.get("timestamp"))
    return transcript.steps


def response_beside(message: Json) -> Response:
    """The usage, cost and finish reason that some programs keep on the message itself."""
    # LangChain's messages have `usage_metadata`.
    given = {"cost": message.get("cost"), **as_object(message.get("usage") or message.get("usage_metadata"))}
    usage = {name: amount(value) if isinstance(value, str) else value for name, value in given.items()}
    if "cache_read_input_tokens" in usage and "prompt_tokens" not in usage:  # Anthropic counts them apart
        usage["prompt_tokens"] = sum(count(usage[name]) for name in usage if name.endswith("input_tokens"))
    usage.setdefault("prompt_tokens", usage.get("input_tokens"))
    usage.setdefault("completion_tokens", usage.get("output_tokens"))
    reason = message.get("finish_reason") or as_object(message.get("raw_data")).get("finish_reason")
    return CHAT.read_response({"choices": [{"finish_reason": reason}], "usage": usage})


def _runs(records: Iterator[Record]) -> Iterator[Record]:
    opening = list(itertools.islice(records, 20))
    first = next((record.value for record in opening if not record.problem), None)
    records = itertools.chain(opening, records)
    if is_message(first) and not _is_run(first):  # the whole file is one conversation
        messages = [record.get() for record in itertools.islice(records, MAX_MESSAGES + 1)]
        yield Record(opening[0].file, opening[0].line, messages)
        return
    for record in records:
        if record.problem or _is_run(record.value):
            yield record
        elif key := _wrapped(record.value):
            yield from record.items(key)
        elif isinstance(record.value, list) and record.value and _is_run(record.value[0]):
            yield from record.items()
        else:
            yield record


def _is_run(value: Any) -> bool:
    if isinstance(value, dict):
        value = next((item for name, item in value.items() if column_key(name) in _LIST_NAMES), None)
    return isinstance(value, list) and any(map(is_message, value[:5]))


def _wrapped(value: Any) -> str | None:
    """The key of the list of runs in a wrapper such as {"runs": [...]}."""
    lists = ((key, items) for key, items in as_object(value).items() if isinstance(items, list))
    return next((key for key, items in lists if any(map(_is_run, items[:5]))), None)


def _trajectory(record: Record, source: Source, columns: Columns, options: Options) -> Trajectory:
    row = Row(record, {"messages": record.value}) if isinstance(record.value, list) else json_row(record)
    messages = next((row.get(name) for name in _LIST_NAMES if row.has(name)), None)
    run = columns.run(row)
    if messages is None and not run.error:
        raise BadRecordError("it has no 'messages'.")
    messages = in_chat_form(messages or [])
    if system := row.get("system"):
        messages = [{"role": "system", "content": plain_text(system)}, *messages]
    messages = messages + _final_reply(row.get("response"), messages)
    steps = steps_of(messages, run.model or "", row.get("tools") or row.get("functions"), row.cells)
    run.tokens = _tokens(as_object(row.get("usage")))
    if run.task is None and "task" not in options.columns:
        run.task = row.name("task_id")
    if run.task is None:
        if not messages:
            raise BadRecordError("it has neither a task nor any messages.")
        run.task = opening_task(steps) or task_of(Conversation(messages).request(""))
    try:
        run.started_at = moment(row.get("started_at") or row.get("timestamp"))
    except BadRecordError:
        source.note(f"{source.name} has times that are not ISO 8601. Those runs bear the time of the import.")
    return Trajectory(run, steps)


def _final_reply(response: Any, messages: list[Any]) -> list[Json]:
    """Logs of single calls keep the reply beside the messages."""
    if not messages or role_of(messages[-1]) == "assistant":
        return []
    if isinstance(response, str):
        return [{"role": "assistant", "content": response}]
    if (whole := response_of(response)) is None:
        return [response] if role_of(response) == "assistant" else []
    return [{**whole.replies[0], "finish_reason": whole.finish_reasons[0], "usage": response.get("usage")}]


def _tokens(usage: Json) -> int | None:
    counted = response_beside({"usage": usage}).usage
    return counted.input + counted.output if counted else count(usage.get("total_tokens")) or None


FORMAT = Format(fits, read)
