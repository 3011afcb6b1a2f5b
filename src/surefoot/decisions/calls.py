"""Tool calls, whether the provider parsed them or the model wrote them in its text."""

import ast
import builtins
import re
from dataclasses import dataclass
from typing import Any

from surefoot.decisions.code import find_blocks
from surefoot.decisions.values import find_data, literal, parse, parse_python, plain_data, show
from surefoot.protocols.values import as_objects, as_text
from surefoot.records import Json

_NAME_KEYS = ("name", "action", "tool", "tool_name", "function", "function_name")
_ARGUMENT_KEYS = ("arguments", "action_input", "args", "parameters", "params", "tool_input", "input")
# These tags are not XML. ElementTree refuses `<function=f>`, a `<` in an argument and a missing end tag,
# and `html.parser` lower-cases the names and takes a `<b>` in an argument for a tag.
_CALL_TAG = re.compile(r"<(tool_call|function_call|tool_use)>(.*?)(?:</\1>|(?=<\1>)|\Z)", re.DOTALL)
_NAMED_TAG = r"""<({})(?:=| name=)["']?([\w.-]++)["']?>(.*?)(?:</\1>|\Z)"""
_FUNCTION_TAG = re.compile(_NAMED_TAG.format("function|invoke"), re.DOTALL)
_PARAMETER_TAG = re.compile(_NAMED_TAG.format("parameter"), re.DOTALL)
_REACT_FIELD = re.compile(
    r"(?:^[ \t#*]{0,8}+(thought|action[ _]input|action|observation|final[ _]answer)"
    r"|(?<=[.!?] |\w )(?-i:(Action Input))|(?<=[.!?] )(?-i:(Action)))(?: ?\d{1,3})?\*{0,2} ?:(?:\*\*)?",
    re.IGNORECASE | re.MULTILINE,
)
_BRACKET_CALL = re.compile(r"([\w.-]++) ?[\[(](.*)[\])]", re.DOTALL)
_TOOL_NAME = re.compile(r"[\w.:-]++")


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: Any  # usually a dict; a string for a tool that takes plain text
    broken: bool = False  # `arguments` is text that should have been JSON

    def describe(self) -> str:
        if isinstance(self.arguments, dict):
            shown = (show(v) if k.isdigit() else f"{k}={show(v)}" for k, v in self.arguments.items())
            return f"{self.name}({', '.join(shown)})"
        return f"{self.name}({self.arguments if self.broken else show(self.arguments)})"


def native_calls(reply: Json) -> list[Call]:
    """The calls that the provider parsed."""
    listed = reply.get("tool_calls")
    entries = listed if isinstance(listed, list | tuple) and listed else [reply.get("function_call")]
    if isinstance(content := reply.get("content"), list) and not any(entries):
        entries = [part for part in as_objects(content) if part.get("type") == "tool_use"]
    return [_native_call(entry) for entry in as_objects(entries) if entry]


def _native_call(entry: Json) -> Call:
    if isinstance(custom := entry.get("custom"), dict):
        return Call(as_text(custom.get("name")), as_text(custom.get("input")).strip())
    inner = entry["function"] if isinstance(entry.get("function"), dict) else entry
    name = as_text(inner.get("name") or entry.get("type"))
    given = next((inner[key] for key in (*_ARGUMENT_KEYS, "action") if key in inner), None)
    try:
        if isinstance(given, str):
            given = parse(given) if given.strip() else None
        return Call(name, {} if given is None else plain_data(given))
    except ValueError:
        return Call(name, as_text(given).strip(), broken=True)


def call_in_data(data: Any) -> Call | None:
    """The call in an object such as `{"name": ..., "arguments": ...}`."""
    if not isinstance(data, dict):
        return None
    name = next((key for key in _NAME_KEYS if isinstance(data.get(key), str)), None)
    arguments = next((key for key in _ARGUMENT_KEYS if key in data), None)
    if name is None or arguments is None:
        return None
    # Any other field may belong to an answer that only resembles a call.
    if data.keys() - {name, arguments, "id", "type", "thought", "thoughts", "reasoning", "reason"}:
        return None
    given = data[arguments]
    return _written_call(data[name], given) if isinstance(given, str) else Call(data[name], given or {})


def tagged_calls(text: str) -> list[Call]:
    calls = []
    for _, name, body in _FUNCTION_TAG.findall(text):
        named = {key: _value(value.strip()) for _, key, value in _PARAMETER_TAG.findall(body)}
        calls.append(Call(name, named) if named else _written_call(name, body))
    return calls or [_tagged_call(body.strip()) for _, body in _CALL_TAG.findall(text) if body.strip()]


def _tagged_call(body: str) -> Call:
    data = _value(body)
    if isinstance(data, dict) and (call := call_in_data({"arguments": {}} | data) or call_in_data(data)):
        return call
    if len(calls := python_calls(body)) == 1:
        return calls[0]
    name = re.search(r'"name":\s*+"([\w.-]++)"', body)
    return Call(name[1] if name else "", body, broken=True)


def react_fields(text: str) -> list[tuple[str, str]]:
    """The `Thought:`, `Action:` and like parts of a text, up to an observation that the model made up."""
    marks = list(_REACT_FIELD.finditer(text))
    fields: list[tuple[str, str]] = []
    acted = False
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        name = (mark[1] or mark[2] or mark[3]).lower().replace("_", " ")
        if name == "observation" and acted:
            break
        acted |= name == "action"
        fields.append((name, text[mark.end() : end].strip()))
    return fields


def react_calls(fields: list[tuple[str, str]]) -> list[Call]:
    calls = []
    for (field, body), (following, given) in zip(fields, [*fields[1:], ("", "")], strict=False):
        if field != "action":
            continue
        line = body.partition("\n")[0].strip("`*\"' ")
        if line.lower() in ("none", "n/a"):
            continue
        if following == "action input":
            calls.append(_written_call(line.strip("[]"), given))
        elif written := python_calls(body.strip("`")) or python_calls(line):
            calls += written
        elif bracketed := _BRACKET_CALL.fullmatch(line.rstrip(".")):
            calls.append(_written_call(bracketed[1], bracketed[2]))
        elif fields[0][0] == "thought" and _TOOL_NAME.fullmatch(line):
            calls.append(Call(line, {}))
        elif fields[0][0] == "thought" and line and "{" not in body and "```" not in body:
            name, _, rest = line.partition(" ")
            calls.append(_written_call(name.rstrip(":"), rest))
    return calls


def python_calls(source: str) -> list[Call]:
    """The calls, if the source is nothing but calls of plain names with literal arguments."""
    tree = parse_python(source)
    if tree is None or len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return []
    expression = tree.body[0].value
    calls = []
    for node in expression.elts if isinstance(expression, ast.List) else [expression]:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            return []
        if hasattr(builtins, node.func.id):
            return []
        try:
            arguments = {str(place): literal(value) for place, value in enumerate(node.args)}
            arguments |= {keyword.arg or "**": literal(keyword.value) for keyword in node.keywords}
        except ValueError:
            return []
        calls.append(Call(node.func.id, arguments))
    return calls


def _written_call(name: str, given: str) -> Call:
    given = given.strip()
    if given.startswith("```") and (blocks := find_blocks(given)):
        given = blocks[0].source
    given = given.strip("`")
    if not given.startswith("{"):
        return Call(name, _value(given) if given else {})
    start, _, data = next(find_data(given), (None, None, None))  # narration may follow
    return Call(name, data) if start == 0 else Call(name, given, broken=True)


def _value(text: str) -> Any:
    try:
        return parse(text, lenient=True)
    except ValueError:
        return text
