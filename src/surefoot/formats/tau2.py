"""tau2's results: the agent's settings under `info`, and a list of `simulations`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.files import Record, Source, json_row
from surefoot.formats.base import BadRecordError, Format, Found, Options, amount, elapsed, moment, new_run
from surefoot.formats.chat import response_beside
from surefoot.formats.conversations import Conversation, chat_tools, role_of
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Json, Step, Trajectory

# Running out of steps, or making too many bad calls, is a failure but not a crash.
_CRASHES = (
    *("agent_error", "user_error", "infrastructure_error", "unexpected_error", "error"),
    *("context_window_exceeded", "timeout"),
)


def fits(value: Any) -> bool:
    return isinstance(as_object(value).get("simulations"), list)


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for results in records:
        if not fits(results.get()):
            raise results.error("tau2's results hold a list of 'simulations', and this has none.")
        info = as_object(results.value.get("info"))
        for record in results.items("simulations"):
            yield Found(record, partial(_trajectory, record, info, options))


def _trajectory(record: Record, info: Json, options: Options) -> Trajectory:
    row = json_row(record)
    task, reward = row.name("task_id"), row.number("reward_info.reward")
    if task is None:
        raise BadRecordError("it has no 'task_id'.")
    reason = as_text(row.get("termination_reason"))
    run = new_run(
        row.name("id") or "",
        task=task,
        outcome=None if reward is None else options.outcome(reward),
        error=f"The simulation ended with {reason}." if reason in _CRASHES else None,
        model=as_text(as_object(info.get("agent_info")).get("llm")) or None,
        started_at=moment(row.get("start_time")),
        ended_at=moment(row.get("end_time")) or None,
        cost=amount(row.get("agent_cost")),
        seconds=amount(row.get("duration")),
    )
    if not isinstance(messages := row.get("messages") or [], list):
        raise BadRecordError("its messages must be a list.")
    return Trajectory(run, _steps(messages, info, run.model or ""))


def _steps(messages: list[Any], info: Json, model: str) -> list[Step]:
    environment = as_object(info.get("environment_info"))
    # tau2 wraps the policy in a few lines of instruction that it does not save.
    policy = as_text(environment.get("policy"))
    conversation = Conversation([{"role": "system", "content": policy}] if policy else [])
    tools = chat_tools(_schemas(environment.get("tool_defs")))
    params = as_object(as_object(info.get("agent_info")).get("llm_args"))
    steps: list[Step] = []
    previous = 0.0
    for index, message in enumerate(_unbatched(messages)):
        role, ended = role_of(message), moment(as_object(message).get("timestamp"))
        # The opening greeting is scripted, not generated.
        if role == "assistant" and (index or message.get("usage") or message.get("tool_calls")):
            request = conversation.request(model, tools, params)
            step = conversation.step(message, request, response_beside(message))
            step.started_at, step.seconds = previous, elapsed(previous, ended)
            step.route.litellm = bool(model)
            steps.append(step)
        elif role is None or not _is_users_tool_use(role, message):
            conversation.add(message)
        previous = ended
    return steps


def _unbatched(messages: list[Any]) -> Iterator[Any]:
    for message in messages:
        yield from as_objects(as_object(message).get("tool_messages")) or [message]


def _is_users_tool_use(role: str, message: Json) -> bool:
    """The simulated user has tools of its own, which the agent never sees."""
    return message.get("requestor") == "user" or (role == "user" and bool(message.get("tool_calls")))


def _schemas(definitions: Any) -> list[Json]:
    return [
        {"name": name, "description": fields.get("doc"), "parameters": fields.get("params")}
        for name, fields in as_object(definitions).items()
        if isinstance(fields, dict)
    ]


FORMAT = Format(fits, read, ids="reusable", column_flags=(), numbered_tasks=True)
