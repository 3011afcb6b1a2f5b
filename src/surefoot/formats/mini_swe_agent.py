"""mini-swe-agent's `.traj.json`: messages that each keep their provider's response under `extra`."""

from __future__ import annotations

from functools import partial
from typing import Any

from surefoot.files import Record, Source
from surefoot.formats.base import BadRecordError, Format, amount, moment
from surefoot.formats.columns import Columns, read_each
from surefoot.formats.conversations import in_chat_form, protocol_of, response_of, role_of
from surefoot.formats.swe_agent import file_task, run_of
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols.values import as_object, as_text
from surefoot.records import Response, Trajectory


def fits(value: Any) -> bool:
    return as_text(as_object(value).get("trajectory_format")).startswith("mini-swe-agent")


def _trajectory(record: Record, source: Source, columns: Columns) -> Trajectory:
    given = as_object(record.value)
    if not isinstance(messages := given.get("messages"), list):
        raise BadRecordError("it has no 'messages'.")
    info = as_object(given.get("info"))
    model = as_object(as_object(info.get("config")).get("model"))
    transcript = Transcript(as_text(model.get("model_name")), params=as_object(model.get("model_kwargs")))
    for message in messages:
        extra = as_object(as_object(message).get("extra"))
        at = moment(extra.get("timestamp") or as_object(message).get("timestamp"))
        # With the Responses API, the whole response stands as the message.
        whole = role_of(message) is None and protocol_of(message) is not None
        response = response_of(message if whole else extra.get("response")) or Response()
        response.cost = amount(extra.get("cost")) or response.cost
        if whole or role_of(message) == "assistant":
            transcript.reply(response.replies[0] if whole and response.replies else message, response, at=at)
            continue
        if response.replies:  # it was badly formatted, and only the complaint about it stays in the history
            transcript.aside(response, at=at)
        if as_object(message).get("role") != "exit":
            transcript.add(*in_chat_form([message]), at=at)
    run, steps = run_of(record, info, columns), transcript.steps
    if run.error:
        run.answer = None  # version 1 puts the error's text under `submission`
    run.task = run.task or as_text(given.get("instance_id")) or file_task(source) or opening_task(steps)
    return Trajectory(run, steps)


FORMAT = Format(fits, partial(read_each, _trajectory))
