"""What the checks know of a request: its tools, its text, and the calls in a reply and before it."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from surefoot.config import SteadySettings
from surefoot.decisions.calls import Call, native_calls
from surefoot.decisions.decision import read_decision
from surefoot.decisions.tool_use import is_error, may_write, name_words
from surefoot.decisions.values import literal, parse_python
from surefoot.protocols import CHAT, PROTOCOLS
from surefoot.protocols.content import text_of
from surefoot.protocols.tools import Tool, declared_tools
from surefoot.protocols.values import as_object, json_text
from surefoot.records import Json, Request

_OBSERVATION = re.compile(r"\s*+(?:observation|<tool_response>|tool (?:result|output)) ?:?", re.IGNORECASE)


class Action(NamedTuple):
    call: Call
    native: bool = True  # the provider parsed it, so it is certain to be meant as a call
    whole: bool = True  # false for code, whose computed arguments are left out


class Result(NamedTuple):
    call: Call
    text: str
    failed: bool


class Context:
    """One request. Its parts are read when a check first asks, so that a reply with no call costs little."""

    def __init__(self, request: Request, settings: SteadySettings) -> None:
        self.request = request
        self._protocol = PROTOCOLS[request.protocol]
        self._settings = settings

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return declared_tools(self.request)

    @cached_property
    def messages(self) -> list[Json]:
        return self._protocol.chat_messages(self.request)

    @cached_property
    def given(self) -> list[str]:
        """All the text that the model did not write itself, latest first. The tools come last."""
        said = (each.get("content") for each in reversed(self.messages) if each.get("role") != "assistant")
        return [
            *(each if isinstance(each, str) else json_text(each) for each in said),
            json_text([*self.tools.values()]),
        ]

    @cached_property
    def has_media(self) -> bool:
        return any(self._protocol.turn(message).media for message in self.request.messages)

    @cached_property
    def is_complete(self) -> bool:
        """False where the model knows more than the request shows: tools or turns kept by the provider."""
        return not (self._protocol.hides_history(self.request) or self._protocol.why_not_probe(self.request))

    def is_write(self, name: str) -> bool:
        for patterns, verdict in ((self._settings.writes, True), (self._settings.reads, False)):
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                return verdict
        return may_write(self.tools.get(name) or Tool(name))

    def actions(self, reply: Json) -> list[Action]:
        """A call that is written as text or code counts if the agent was told of that function."""
        if calls := native_calls(reply):
            return list(map(Action, calls))
        decision = read_decision(reply)
        if decision is None or decision.kind not in ("calls", "code"):
            return []
        written = [Action(call, native=False) for call in decision.calls] or _calls_in(decision.text)
        return [self._named(each) for each in written if self._is_offered(each.call.name)]

    def results(self) -> Iterator[Result | None]:
        """The conversation's calls, latest first, with None wherever the user spoke."""
        answers: list[Json] = []
        for message in reversed(self.messages):
            role = message.get("role")
            if role in ("user", "tool", "function"):
                answers.insert(0, message)
            elif role == "assistant":
                actions = self.actions(message)
                # The result of a call that was written as text comes back as the user's next message.
                observed = answers[:1] if actions and not actions[0].native else []
                results = observed or [each for each in answers if each.get("role") != "user"]
                if len(results) < len(answers):
                    yield None
                yield from reversed(_paired(message, actions, results))
                answers = []

    @cached_property
    def instructions(self) -> str:
        opening = next((each for each in self.messages if each.get("role") == "user"), {})
        # Some agents have no system text, and list their tools in the first message.
        return self._protocol.system_text(self.request) or text_of(opening.get("content"))

    def _is_offered(self, name: str) -> bool:
        if self.tools:
            return name in self.tools
        # A name that is also a plain word, such as `get`, has to stand there as a function's does.
        listed = r"\b{0}\b" if len(name_words(name)) > 1 else r"\b{0}[(\[`\"]|^\W*{0} ?[:-]"
        return bool(name) and bool(re.search(listed.format(re.escape(name)), self.instructions, re.MULTILINE))

    def _named(self, action: Action) -> Action:
        """Positional arguments take the names in the tool's schema."""
        name, arguments = action.call.name, action.call.arguments
        if not isinstance(arguments, dict) or not (tool := self.tools.get(name)):
            return action
        names = {str(at): key for at, key in enumerate(as_object(as_object(tool.schema).get("properties")))}
        return action._replace(call=Call(name, {names.get(k, k): value for k, value in arguments.items()}))


def _paired(message: Json, actions: list[Action], results: list[Json]) -> list[Result]:
    """By id where the ids tell the calls apart, and otherwise by order. The rest have an empty result."""
    ids = [call.id for call in CHAT.turn(message).calls]
    by_id = {str(each.get("tool_call_id")): each for each in results}
    if len(set(ids)) == len(actions) and by_id.keys() <= set(ids):
        results = [by_id.get(call_id, {}) for call_id in ids]
    elif len(results) != len(actions):
        results = [{}] * len(actions)
    return [_result(action.call, result) for action, result in zip(actions, results, strict=True)]


def _result(call: Call, message: Json) -> Result:
    text = text_of(message.get("content"))
    if label := _OBSERVATION.match(text):
        text = text[label.end() :]
    return Result(call, text, bool(message.get("is_error")) or is_error(text))


def _calls_in(source: str) -> list[Action]:
    """Every call in Python code, with those of its arguments that are literals."""
    tree, actions = parse_python(source), []
    nodes = list(ast.walk(tree)) if tree else []
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            name = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
            given = {str(at): value for at, value in enumerate(node.args)}
            given |= {each.arg: each.value for each in node.keywords if each.arg}
            arguments = {}
            for key, value in given.items():
                with suppress(ValueError):
                    arguments[key] = literal(value)
            if name not in own:
                actions.append(Action(Call(name, arguments), native=False, whole=False))
    return actions
