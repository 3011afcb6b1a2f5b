"""The demo's agent, an office assistant with four tools. It knows nothing of Surefoot."""

import json
from collections.abc import Callable
from typing import Any

from surefoot.demo.tasks import STAFF, TICKETS, Task
from surefoot.records import Json

LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MAX_STEPS = 3
SYSTEM_PROMPT = "You are an office assistant. Never guess an id or an email address: look it up first."


def _tool(name: str, description: str, parameter: str) -> Json:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    _tool("search_tickets", "Find a ticket's id by its title.", "title"),
    _tool("find_email_address", "Find a colleague's email address.", "first_name"),
    _tool("close_ticket", "Close a ticket.", "ticket_id"),
    _tool("send_invitation", "Send an invitation to the wiki.", "email"),
]


def solve(complete: Callable[..., Any], model: str, task: Task) -> list[tuple[str, str]]:
    """The changes that it made. It stops at the first step that makes any. `complete` is LiteLLM's shape."""
    messages: list[Json] = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": task.request},
    ]
    changes: list[tuple[str, str]] = []
    for _ in range(MAX_STEPS):
        # With `drop_params`, a reasoning model that refuses any temperature but its own still answers.
        reply = complete(
            model=model,
            messages=messages,
            tools=TOOLS,
            tool_choice="required",
            temperature=0,
            drop_params=True,
        )
        message = reply.choices[0].message
        messages = [*messages, message.model_dump(exclude_none=True)]
        for call in message.tool_calls or ():
            result = _use(call.function.name, _argument(call.function.arguments), changes)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if changes or not message.tool_calls:
            break
    return changes


def _use(tool: str, argument: str, changes: list[tuple[str, str]]) -> str:
    asked = argument.lower()
    if tool == "search_tickets":
        return json.dumps([{"ticket_id": id} for title, id in TICKETS.items() if title in asked])
    if tool == "find_email_address":
        return json.dumps(
            [{"email": address} for name, address in STAFF.items() if name.lower() in asked.split()]
        )
    if tool == "close_ticket" and argument not in TICKETS.values():
        return "Error: no such ticket."
    if tool == "send_invitation" and "@" not in argument:
        return "Error: not an email address."
    if tool not in ("close_ticket", "send_invitation"):
        return "Error: no such tool."
    changes.append((tool, argument))
    return "Done."


def _argument(arguments: str) -> str:
    try:
        return str(next(iter(json.loads(arguments).values())))
    except (ValueError, AttributeError, StopIteration):
        return ""
