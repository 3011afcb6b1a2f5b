"""The tools that a request declares, in one form for every protocol."""

from __future__ import annotations

from typing import Any, NamedTuple

from surefoot.protocols.bodies import all_tools, sent_params
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Request


class Tool(NamedTuple):
    name: str  # empty for a built-in tool that is declared by its type alone
    description: str = ""
    schema: Json | None = None
    annotations: Json | None = None  # MCP's hints, where the client passes them on


def declared_tools(request: Request) -> dict[str, Tool]:
    entries = [*as_objects(all_tools(request)), *as_objects(sent_params(request).get("functions"))]
    members = (
        member
        for entry in entries
        for member in (as_objects(entry.get("tools")) if type_of(entry) == "namespace" else [entry])
    )
    tools: dict[str, Tool] = {}
    for tool in map(_tool, members):
        # Two namespaces may use one name, and then neither's schema is known to apply.
        tools[tool.name] = Tool(tool.name) if tool.name in tools else tool
    return tools


def _tool(entry: Json) -> Tool:
    fields: dict[str, Any] = entry | as_object(entry.get("function")) | as_object(entry.get("custom"))
    schema = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
    return Tool(
        as_text(fields.get("name")),
        as_text(fields.get("description")),
        as_object(schema) or None,
        as_object(fields.get("annotations")),
    )
