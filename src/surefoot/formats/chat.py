"""OpenAI-style message lists: one conversation, or many with their tools, task and outcome beside them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from surefoot.files import Record, Row, Source, column_key, json_row
from surefoot.formats.base import BadRecordError, Format, Found, Options, amount, moment
from surefoot.formats.columns import Columns
from surefoot.formats.conversations import (
    MAX_MESSAGES,
    Conversation,
    chat_replies,
    chat_tools,
    in_chat_form,
    is_message,
    plain_text,
    role_of,
)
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
    conversation, schemas, steps = Conversation(), chat_tools(tools), []
    for message in in_chat_form(messages):
        # Fine-tuning files give weight 0 to turns that are only examples.
        if role_of(message) != "assistant" or not conversation.messages or message.get("weight") == 0:
            conversation.add(message)
            continue
        request = conversation.request(as_text(message.get("model")) or model, schemas, params)
        steps.append(conversation.step(message, request, response_beside(message)))
        with suppress(BadRecordError):
            steps[-1].started_at = moment(message.get("timestamp"))
    return steps


def opening_task(steps: list[Step]) -> str | None:
    """The task that a live run would have been given."""
    return next((task_of(step.request) for step in steps if step.request.messages), None)


def response_beside(message: Json) -> Response:
    """The usage, cost and finish reason that some programs keep on the message itself."""
    given = {"cost": message.get("cost"), **as_object(message.get("usage"))}
    usage = {name: amount(value) if isinstance(value, str) else value for name, value in given.items()}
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
    if role_of(response) == "assistant":
        return [response]
    return [{**reply, "usage": response.get("usage")} for reply in chat_replies(response)[:1]]


FORMAT = Format(fits, read)
