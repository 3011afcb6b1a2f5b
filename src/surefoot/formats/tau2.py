"""tau2's results: the agent's settings under `info`, and `simulations` in a list or in a folder."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from surefoot.files import Record, Source, json_beside, json_row
from surefoot.formats.base import BadRecordError, Format, Found, Options, amount, moment, new_run
from surefoot.formats.chat import response_beside
from surefoot.formats.conversations import role_of
from surefoot.formats.transcripts import Transcript
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Json, Step, Trajectory

# Running out of steps, or making too many bad calls, is a failure but not a crash.
_CRASHES = ("agent_error", "user_error", "unexpected_error", "error", "context_window_exceeded", "timeout")


def fits(value: Any) -> bool:
    given = as_object(value)
    listed = isinstance(given.get("simulations"), list)
    return listed or "agent_info" in as_object(given.get("info")) or _is_simulation(given)


def _is_simulation(given: Json) -> bool:
    return {"id", "task_id", "termination_reason", "start_time"} <= given.keys()


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for results in records:
        if not fits(results.get()):
            raise results.error("tau2's results hold a list of 'simulations', and this has none.")
        info = as_object(results.value.get("info"))
        for record in _simulations(source, results):
            yield Found(record, partial(_trajectory, record, info, source, options))


def _simulations(source: Source, results: Record) -> Iterator[Record]:
    if _is_simulation(results.value):
        source.note(f"{source.name} has no policy or model. Those are in its folder's results.json.")
        yield results
    elif as_objects(results.value.get("simulations")):
        yield from results.items("simulations")
    else:
        source.parts.add(folder := source.path.parent / "simulations")
        names = sorted(path.name for path in folder.glob("[!.]*.json"))
        if missing := max(len(as_objects(results.value.get("simulation_index"))) - len(names), 0):
            source.tally("simulation", f"in its index had no file in {folder}", missing)
        yield from filter(None, (json_beside(source, Path("simulations", name)) for name in names))


def _trajectory(record: Record, info: Json, source: Source, options: Options) -> Trajectory:
    row = json_row(record)
    task, reward = row.name("task_id"), row.number("reward_info.reward")
    if task is None:
        raise BadRecordError("it has no 'task_id'.")
    reason = as_text(row.get("termination_reason"))
    if reason == "infrastructure_error":
        source.tally("simulation", "ended in an infrastructure error: ungraded, as in tau2's own metrics")
        reward = None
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
    if row.get("ticks") and not messages:
        source.tally("voice simulation", "had ticks of audio for messages. The ticks were left out")
    return Trajectory(run, _steps(messages, info, run.model or ""))


def _steps(messages: list[Any], info: Json, model: str) -> list[Step]:
    environment = as_object(info.get("environment_info"))
    params = as_object(as_object(info.get("agent_info")).get("llm_args"))
    transcript = Transcript(model, _schemas(environment.get("tool_defs")), params)
    # tau2 wraps the policy in a few lines of instruction that it does not save.
    if policy := as_text(environment.get("policy")):
        transcript.add({"role": "system", "content": policy})
    for index, message in enumerate(_unbatched(messages)):
        role, at = role_of(message), moment(as_object(message).get("timestamp"))
        # The opening greeting is scripted, not generated.
        if role == "assistant" and (index or message.get("usage") or message.get("tool_calls")):
            transcript.reply(message, response_beside(message), at=at).route.litellm = bool(model)
        elif role is None or not _is_users_tool_use(role, message):
            transcript.add(message, at=at)
    return transcript.steps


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
