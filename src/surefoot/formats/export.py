"""One run as JSON, as it is exported and served. `own.py` reads it back."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from surefoot import jsonio
from surefoot.records import Json, Step, Trajectory

FORMAT_VERSION = 1
# Of its own, since a reader of the first would take steps that refer to their tools for steps with none.
COMPACT_VERSION = 2
# Every step repeats the conversation so far, so a run's size grows with the square of its length.
# Past this many bytes of messages, its remaining steps refer to earlier ones instead.
FULL_MESSAGE_BYTES = 16_000_000
# How far back a step looks for the conversation that it continues, since sub-agents interleave.
_LOOK_BACK = 16


def run_as_json(trajectory: Trajectory, *, compact: bool = False) -> Json:
    """The result shares the trajectory's messages, so treat it as read-only."""
    run, steps = trajectory.run, trajectory.steps
    whole = 0 if compact else _steps_in_full(steps)
    return {
        "format_version": COMPACT_VERSION if compact else FORMAT_VERSION,
        **_fields(run),
        "outcome": run.outcome and _fields(run.outcome),
        "steps": [
            _step(step, steps[max(0, index - _LOOK_BACK) : index] if index >= whole else [], compact)
            for index, step in enumerate(steps)
        ],
    }


def _step(step: Step, earlier: list[Step], compact: bool) -> Json:
    request, response, route = step.request, step.response, step.route
    return {
        "id": step.id,
        "parent": step.parent,
        "agent": step.agent,
        "started_at": step.started_at,
        "seconds": step.seconds,
        "status": response.status,
        **{name: value for name, value in _fields(request).items() if name != "called"},
        **_by_reference(request.messages, earlier),
        **(_repeated_parts(step, earlier) if compact else {}),
        "guidelines": step.guidelines,
        "injections": list(map(_fields, step.injections)),
        "replies": response.replies,
        "finish_reasons": response.finish_reasons,
        "usage": response.usage and _fields(response.usage),
        "cost": response.cost,
        "error": response.error,
        "response_id": response.id,
        "replayed": response.replayed,
        "redacted": step.redacted,
        # Whether a route is trusted is for the store that holds it to say, never for a file.
        "route": {name: value for name, value in _fields(route).items() if name != "imported"},
        "probe": step.probe and _fields(step.probe),
        "findings": None if step.findings is None else list(map(_fields, step.findings)),
        "steadied": step.steadied and _fields(step.steadied),
    }


def _steps_in_full(steps: list[Step]) -> int:
    sizes: dict[int, int] = {}  # by identity: a run's steps share their messages
    total = 0
    for index, step in enumerate(steps):
        for message in step.request.messages:
            if id(message) not in sizes:
                sizes[id(message)] = len(jsonio.dumps(message))
            total += sizes[id(message)]
        if total > FULL_MESSAGE_BYTES:
            return index
    return len(steps)


def _by_reference(messages: list[Json], earlier: list[Step]) -> Json:
    count, source = 0, None
    for step in reversed(earlier):
        theirs = step.request.messages
        if len(theirs) > count and (shared := _shared(messages, theirs)) > count:
            count, source = shared, step.id
    if source is None:
        return {}
    return {
        "messages": None,
        "earlier_messages": {"step": source, "count": count},
        "new_messages": messages[count:],
    }


def _repeated_parts(step: Step, earlier: list[Step]) -> Json:
    sources = {}
    for part in ("system", "tools"):
        if ours := getattr(step.request, part):
            alike = (each.id for each in reversed(earlier) if _shared([ours], [getattr(each.request, part)]))
            if source := next(alike, None):
                sources[part] = source
    return dict.fromkeys(sources) | {"same_as": sources}


def _shared(ours: list[Json], theirs: list[Json]) -> int:
    # Not ==, which ignores the order of keys and takes 1 for true.
    for index, (one, other) in enumerate(zip(ours, theirs, strict=False)):
        if one is not other and jsonio.dumps(one) != jsonio.dumps(other):
            return index
    return min(len(ours), len(theirs))


def _fields(record: Any) -> Json:
    """Not `asdict`, which would copy every message."""
    pairs = ((field.name, getattr(record, field.name)) for field in fields(record))
    return {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}
