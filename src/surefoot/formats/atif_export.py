"""One run as an ATIF trajectory. What ATIF has no field for is under `extra.surefoot`."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from surefoot.formats.base import parsed
from surefoot.protocols import CHAT, PROTOCOLS, replies
from surefoot.protocols.content import readable
from surefoot.protocols.tools import declared_tools
from surefoot.protocols.values import as_object, as_objects, as_text, type_of, without_nulls
from surefoot.records import Json, Step, Trajectory
from surefoot.text import counted

VERSION = "ATIF-v1.7"

_NEW_HISTORY = {"context_management": {"type": "compaction", "boundary": "replace"}}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def run_as_atif(trajectory: Trajectory) -> Json:
    run = trajectory.run
    answered = [step for step in trajectory.steps if step.response.replies]
    entries = _entries(answered) or [{"source": "system", "message": ""}]  # ATIF requires one
    tools = {name: tool for step in answered for name, tool in declared_tools(step.request).items() if name}
    definitions = [
        {"name": tool.name, "description": tool.description or None, "parameters": tool.schema}
        for tool in tools.values()
    ]
    agent = {
        "name": run.agent,
        "version": "unknown",
        "model_name": run.model,
        "tool_definitions": [{"type": "function", "function": without_nulls(d)} for d in definitions] or None,
    }
    metrics = [_metrics(step) for step in answered]
    totals = {
        f"total_{name}": sum(each[name] for each in metrics)
        for name in ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")
        if metrics and all(name in each for each in metrics)
    }
    labels = ("task", "arm", "agent", "experiment", "started_at", "error", "answer", "seconds")
    ours = {name: getattr(run, name) for name in labels} | {"tags": list(run.tags)}
    if outcome := run.outcome:
        ours |= {
            "passed": run.passed,
            "score": outcome.score,
            "note": outcome.note,
            "metrics": outcome.metrics,
        }
    failed = len(trajectory.steps) - len(answered)
    return without_nulls(
        {
            "schema_version": VERSION,
            "session_id": run.id,
            "agent": without_nulls(agent),
            "steps": [without_nulls({"step_id": n, **entry}) for n, entry in enumerate(entries, 1)],
            "notes": f"Left out {counted(failed, 'model call')} that gave no reply." if failed else None,
            "final_metrics": totals | without_nulls({"total_cost_usd": run.cost}),
            "extra": {"surefoot": without_nulls(ours)},
        }
    )


def _entries(steps: list[Step]) -> list[Json]:
    """ATIF holds each message once, so a request that does not continue the last begins a new history."""
    entries: list[Json] = []
    said: list[Json] = []
    for step in steps:
        protocol = PROTOCOLS[step.request.protocol]
        messages = protocol.chat_messages(step.request)
        if said and protocol.keeps_history(step.request):
            messages = said + [each for each in messages if each.get("role") != "system"]
        if len(messages) < len(said) or not all(map(_is_same, said, messages)):
            entries.append(
                {"source": "system", "message": "The history was replaced.", "extra": _NEW_HISTORY}
            )
            said = []
        for message in messages[len(said) :]:
            _add(entries, message)
        reply = step.response.replies[0]
        ours = {"id": step.id, "guidelines": step.guidelines}
        entries.append(
            _agent_entry(reply)
            | {"timestamp": datetime.fromtimestamp(step.started_at, UTC).isoformat()}
            | {"model_name": step.request.model or None, "metrics": _metrics(step) or None}
            | {"extra": {"surefoot": ours}}
        )
        said = [*messages, reply]
    return entries


def _is_same(one: Json, other: Json) -> bool:
    return one is other or CHAT.turn(one) == CHAT.turn(other)


def _add(entries: list[Json], message: Json) -> None:
    role, call_id = CHAT.turn(message).role, message.get("tool_call_id")
    calls = entries[-1].get("tool_calls") or [] if entries else []
    if role == "assistant":
        entries.append(_agent_entry(message) | {"is_copied_context": True})
    elif role == "tool" and any(call["tool_call_id"] == call_id for call in calls):
        results = entries[-1].setdefault("observation", {"results": []})["results"]
        results.append({"source_call_id": call_id, "content": _content(message)})
    else:
        entries.append({"source": "system" if role == "system" else "user", "message": _content(message)})


def _agent_entry(reply: Json) -> Json:
    calls = []
    for call in replies.tool_calls(reply):
        fields = call[call["type"]]
        text = fields.get("arguments", fields.get("input"))
        # ATIF's arguments are an object, whatever the model wrote.
        arguments = given if isinstance(given := parsed(text or "{}"), dict) else {"input": text}
        calls.append({"tool_call_id": call["id"], "function_name": fields["name"], "arguments": arguments})
    return {"source": "agent", "message": CHAT.turn(reply).text, "tool_calls": calls or None}


def _content(message: Json) -> Any:
    parts = as_objects(message.get("content"))
    if not any(type_of(part) == "image_url" for part in parts):
        return readable(CHAT.turn(message))
    return list(map(_part, parts))


def _part(part: Json) -> Json:
    if not (url := as_text(as_object(part.get("image_url")).get("url") or part.get("image_url"))):
        return {"type": "text", "text": readable(CHAT.turn({"role": "user", "content": [part]}))}
    named = (kind for kind in _IMAGE_TYPES if url.startswith(f"data:{kind}") or url.endswith(kind[6:]))
    return {"type": "image", "source": {"media_type": next(named, "image/jpeg"), "path": url}}


def _metrics(step: Step) -> Json:
    usage = step.response.usage
    return without_nulls(
        {
            "prompt_tokens": usage and usage.input,
            "completion_tokens": usage and usage.output,
            "cached_tokens": usage and usage.cached,
            "cost_usd": step.response.cost,
        }
    )
