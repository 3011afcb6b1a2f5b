"""The agent. It knows nothing of Surefoot."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from benchmarks.workbench.apps import TODAY
from benchmarks.workbench.tasks import Task
from surefoot.records import Json

SYSTEM = """You operate a company's {title} through tools. Today is {today}.
Make one call at a time and wait for its result.
Never guess an id or a colleague's email address: look it up first."""
MAX_STEPS = 5
MAX_TOKENS = 120

Decide = Callable[[Json], Json]  # from a chat request without its model, to the assistant's message


def attempt(decide: Decide, task: Task, data: Path) -> tuple[bool, list[Json]]:
    """Whether a run made just the right change, and its messages. It ends at its first change."""
    app = task.app(data)
    messages: list[Json] = [
        {"role": "system", "content": SYSTEM.format(title=app.title, today=TODAY)},
        {"role": "user", "content": task.request},
    ]
    for _ in range(MAX_STEPS):
        request = {
            "messages": messages,
            "tools": app.tools,
            "tool_choice": "required",
            "max_tokens": MAX_TOKENS,
        }
        messages = [*messages, reply := decide(request)]
        for call in reply.get("tool_calls") or ():
            result = app.call(call["function"]["name"], _parsed(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if app.changes or not reply.get("tool_calls"):
            break
    return tuple(app.changes) == task.goal, messages


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return None
