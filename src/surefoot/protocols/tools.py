"""The tools that a request declares, in one form for every protocol."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from surefoot import jsonio
from surefoot.protocols.bodies import all_tools, sent_params
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Request


class Tool(NamedTuple):
    name: str  # empty for a built-in tool that is declared by its type alone
    description: str = ""
    schema: Json | None = None
    annotations: Json | None = None  # MCP's hints, where the client passes them on


def declared_tools(request: Request) -> Mapping[str, Tool]:
    return _read(jsonio.dumps([*all_tools(request), *as_objects(sent_params(request).get("functions"))]))


@lru_cache(64)
def _read(entries: bytes) -> Mapping[str, Tool]:
    """Cached, since an agent's every request declares the same."""
    tools = []
    for entry in as_objects(jsonio.loads_exactly(entries)):
        if type_of(entry) == "namespace":  # its members are called as `namespace.name`
            members = map(_tool, as_objects(entry.get("tools")))
            tools += [each._replace(name=f"{as_text(entry.get('name'))}.{each.name}") for each in members]
        else:
            tools.append(_tool(entry))
    return {tool.name: tool for tool in tools}


def _tool(entry: Json) -> Tool:
    fields: dict[str, Any] = entry | as_object(entry.get("function")) | as_object(entry.get("custom"))
    schema = fields.get("parameters") or fields.get("input_schema") or fields.get("inputSchema")
    return Tool(
        as_text(fields.get("name")),
        as_text(fields.get("description")),
        as_object(schema) or None,
        as_object(fields.get("annotations")),
    )
