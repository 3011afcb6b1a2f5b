"""A run as a list of actions: its tool calls and its answer, without the talk between them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from surefoot.decisions.calls import Call, native_calls
from surefoot.decisions.code import argument_block, normal_form
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.tool_use import effect_by_name, is_error
from surefoot.decisions.values import frozen, is_free_text, writes_file
from surefoot.protocols import CHAT, PROTOCOLS
from surefoot.records import Json, Run, Step, Trajectory


@dataclass(frozen=True, slots=True)
class Action:
    role: Literal["write", "read", "answer"]
    tool: str  # empty for an answer
    step: int | None  # an index into the run's steps; None for an answer that the run only states
    values: dict[str, Hashable]  # the exact part of each argument, or of an answer
    call: Call | None = None
    answer: Decision | None = None

    @property
    def key(self) -> Hashable:
        return self.tool, frozenset(self.values.items())


@dataclass(slots=True, eq=False)
class RunActions:
    """What one run did. Hashed by identity."""

    run: Run
    step_ids: list[str]
    actions: list[Action]
    refused: set[str]  # tools that refused a call, which is then not among the actions

    @property
    def tools(self) -> set[str]:
        return {action.tool for action in self.actions}


def reply_of(step: Step) -> Json | None:
    """With several choices, there is no telling which one the agent went on with."""
    response = step.response
    return response.replies[0] if response.status == "ok" and len(response.replies) == 1 else None


def actions_of(trajectory: Trajectory, ignore: Sequence[str] = ()) -> RunActions:
    """Leaves out chat, thinking tools, calls that their tool refused, and the arguments in `ignore`."""
    steps, stated = trajectory.steps, trajectory.run.answer
    actions: list[Action] = []
    refusing: set[str] = set()
    read = [
        (index, decision)
        for index, step in enumerate(steps)
        if (reply := reply_of(step)) and (decision := read_decision(reply))
    ]
    # In a conversation the last words are a goodbye. Prose is an answer only where it is said once.
    converses = sum(decision.kind in ("prose", "refusal") for _, decision in read) > 1
    for index, decision in read:
        last = index == read[-1][0]
        if decision.kind == "calls":
            refused = _refused(steps[index], steps[index + 1]) if index + 1 < len(steps) else ()
            calls = (call for at, call in enumerate(decision.calls) if at not in refused)
            refusing.update(call.name for at, call in enumerate(decision.calls) if at in refused)
            actions += _tool_actions(calls, index, ignore)
        elif decision.kind == "code" and not last:
            calls = (Call(tool, {"code": decision.text}) for tool in decision.tools or ("code",))
            actions += _tool_actions(calls, index, ignore)
        elif not (last and stated) and (decision.kind != "prose" or (last and not converses)):
            actions.append(_answer_action(decision, index, ignore))
    if stated is not None:
        answer = read_decision({"role": "assistant", "content": stated}) or Decision("label", value="")
        actions.append(_answer_action(answer, read[-1][0] if read else None, ignore))
    return RunActions(trajectory.run, [step.id for step in steps], actions, refusing)


def _tool_actions(calls: Iterator[Call], step: int, ignore: Sequence[str]) -> Iterator[Action]:
    for call in calls:
        role = effect_by_name(call.name) or "write"  # a tool whose name does not say may change things
        if role != "think":
            yield Action(role, call.name, step, _values(call.name, call.arguments, ignore), call=call)


def _answer_action(decision: Decision, step: int | None, ignore: Sequence[str]) -> Action:
    values: dict[str, Hashable]
    if decision.kind == "json" and isinstance(decision.value, dict):
        values = _values("", decision.value, ignore)
    elif decision.kind == "prose":
        values = {"": " ".join(decision.text.casefold().split()).rstrip(".!")}
    else:
        values = {"": (decision.kind, frozen(decision.value), tuple(map(Call.describe, decision.calls)))}
    return Action("answer", "", step, values, answer=decision)


def _values(tool: str, arguments: Any, ignore: Sequence[str]) -> dict[str, Hashable]:
    verbatim = writes_file(arguments)

    def kept(data: Json, path: tuple[str, ...]) -> Iterator[tuple[str, Hashable]]:
        for name, value in data.items():
            forms = (name, ".".join((*path, name)))
            worded = isinstance(value, str) and not verbatim and is_free_text(name, value)
            if not worded and not any(form in ignore or f"{tool}.{form}" in ignore for form in forms):
                yield name, exact(value, (*path, name))

    def exact(value: Any, path: tuple[str, ...]) -> Hashable:
        if isinstance(value, dict):
            return frozenset(kept(value, path))
        if isinstance(value, list):
            return ("list", *(exact(item, path) for item in value))
        if isinstance(value, str) and not verbatim and (block := argument_block(path[-1], value)):
            return ("code", normal_form([block]))
        return frozen(value)

    return dict(kept(arguments if isinstance(arguments, dict) else {"input": arguments}, ()))


def _refused(step: Step, following: Step) -> set[int]:
    """The indexes of a step's calls whose results, in the next request, are errors."""
    reply, request = reply_of(step) or {}, following.request
    count = len(native_calls(reply))
    if not count:
        return set()
    tail = replace(request, system=None, messages=request.messages[-count - 1 :])
    results: list[Json] = []
    for message in PROTOCOLS[request.protocol].chat_messages(tail):
        role = CHAT.turn(message).role
        results = [] if role == "assistant" else [*results, message] if role == "tool" else results
    ids = [call.id for call in CHAT.turn(reply | {"role": "assistant"}).calls]
    if len(results) != count:
        return set()
    by_id = {str(result.get("tool_call_id")): result for result in results}
    if by_id.keys() == set(ids) and len(by_id) == count:
        results = [by_id[call_id] for call_id in ids]
    return {at for at, result in enumerate(results) if is_error(CHAT.turn(result).text)}
