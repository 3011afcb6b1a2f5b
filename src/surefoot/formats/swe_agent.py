"""SWE-agent's `.traj`: the messages under `history`, and what each did under `trajectory`."""

from __future__ import annotations

from functools import partial
from typing import Any

from surefoot.files import Record, Source, json_row
from surefoot.formats.base import BadRecordError, Format, amount, count, parsed
from surefoot.formats.columns import Columns, read_each
from surefoot.formats.conversations import Conversation, reply_of, role_of
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Json, Outcome, Response, Run, Step, Trajectory

# How the last turn begins when SWE-agent writes it in the model's place.
_SCRIPTED = ("Exit due to", "Exiting due to")


def fits(value: Any) -> bool:
    given = as_object(value)
    given = next(iter(as_objects(given.get("attempts"))), given)
    acted = any("action" in entry and "response" in entry for entry in as_objects(given.get("trajectory")))
    return "history" in given and (acted or any("agent" in each for each in as_objects(given["history"])))


def run_of(record: Record, info: Json, columns: Columns) -> Run:
    """From the `info` that SWE-agent and mini-swe-agent share."""
    run, stats = columns.run(json_row(record)), as_object(info.get("model_stats"))
    run.answer = run.answer or as_text(info.get("submission")) or None
    run.cost = amount(stats.get("instance_cost")) or run.cost  # 0 where the model has no price
    run.tokens = count(stats.get("tokens_sent")) + count(stats.get("tokens_received")) or None
    if run.outcome is None and isinstance(info.get("resolved"), bool):
        run.outcome = Outcome(info["resolved"])
    status = as_text(info.get("exit_status"))
    # SWE-bench counts a run with no patch as unresolved. One that was cut short may still have submitted.
    if status and not status.lower().startswith("submitted") and not run.passed:
        run.error = f"The agent ended with {status}, and submitted nothing."
    return run


def file_task(source: Source) -> str | None:
    """Both agents name a file after its instance."""
    name, dot, _ = source.path.name.partition(".traj")
    return name if dot and "__" in name else None


def _trajectory(record: Record, source: Source, columns: Columns) -> Trajectory:
    given = as_object(record.value)
    if attempts := as_objects(given.get("attempts")):
        source.tally("other attempt", "at the task left out", len(attempts) - 1)
        given = given if "history" in given else attempts[-1]
    if not isinstance(history := given.get("history"), list):
        raise BadRecordError("it has no 'history'.")
    config = as_object(parsed(given.get("replay_config")))
    model = as_object(as_object(config.get("agent")).get("model"))
    transcript = Transcript(as_text(model.get("name")), params=model)
    steps = _steps(transcript, list(map(_message, history)), as_objects(given.get("trajectory")))
    info = as_object(given.get("info"))
    missing = count(as_object(info.get("model_stats")).get("api_calls")) - len(steps)
    source.tally("model call", "in its totals had no reply in the file", max(missing, 0))
    run = run_of(record, info, columns)
    named = as_text(as_object(config.get("problem_statement")).get("id"))
    run.task = run.task or named or file_task(source) or opening_task(steps)
    return Trajectory(run, steps)


def _steps(transcript: Transcript, history: list[Any], acts: list[Json]) -> list[Step]:
    acts = [act for act in acts if not as_text(act.get("response")).startswith(_SCRIPTED)]
    dropped = len(acts) - sum(map(_is_reply, history))  # replies that were refused, and asked for again
    for message in history:
        if not _is_reply(message):
            transcript.add(message)
            continue
        while dropped > 0 and not _did(acts[0], message):
            _as_asked(_dropped(transcript, acts[0]), acts.pop(0))
            dropped -= 1
        _as_asked(transcript.reply(message), acts.pop(0) if acts else {})
    for act in acts:
        _as_asked(_dropped(transcript, act), act)
    return transcript.steps


def _is_reply(message: Any) -> bool:
    generated = role_of(message) == "assistant" and not message.get("is_demo")
    return generated and not as_text(message.get("content")).startswith(_SCRIPTED)


def _did(act: Json, reply: Json) -> bool:
    return as_text(act.get("action")).strip() == as_text(reply.get("action")).strip()


def _dropped(transcript: Transcript, act: Json) -> Step:
    return transcript.aside(Response(replies=[reply_of({"content": act.get("response")})]))


def _as_asked(step: Step, act: Json) -> None:
    """Old observations are cut from a request, which newer releases keep under `query`."""
    if query := [_message(each) for each in as_objects(act.get("query")) if each]:
        asked = Conversation(query).request("")
        step.request.system, step.request.messages = asked.system, asked.messages


def _message(entry: Any) -> Any:
    ids = as_object(entry).get("tool_call_ids")
    return {**entry, "tool_call_id": ids[0]} if ids and isinstance(ids, list) else entry


FORMAT = Format(fits, partial(read_each, _trajectory))
