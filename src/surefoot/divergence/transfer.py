"""Whether the decision that one run made where a task's runs part could be made in another run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from surefoot import jsonio
from surefoot.decisions.calls import native_calls
from surefoot.decisions.decision import read_decision
from surefoot.decisions.prose.figures import tokens
from surefoot.decisions.values import is_free_text
from surefoot.divergence.actions import course_of, reply_of
from surefoot.divergence.analysis import Divergence
from surefoot.divergence.groups import Side
from surefoot.protocols import PROTOCOLS
from surefoot.records import Json, Step, Trajectory


class Fork(NamedTuple):
    """One run at the step where it parts from others."""

    step: Step
    reply: Json
    passed: bool
    side: Side
    goodbye: bool  # it did nothing, and this is only where its conversation ended
    used: frozenset[str]  # the tools that it had called by then
    known: frozenset[str]  # the words, ids and figures that it had been shown


def forks_of(divergence: Divergence, trajectories: Iterable[Trajectory]) -> list[Fork]:
    """Failing sides first."""
    runs, found = {each.run.id: each for each in trajectories}, []
    for side in divergence.sides:
        for place in side.places:
            trajectory = runs[place.run_id]
            if place.step is None or not (reply := reply_of(step := trajectory.steps[place.step - 1])):
                continue
            moves = course_of(trajectory).moves
            used = (move.tool for move in moves if move.step is not None and move.step < place.step - 1)
            goodbye = not side.acts and step is trajectory.steps[-1] and _user_turns(step) > 1
            found.append(Fork(step, reply, place.passed, side, goodbye, frozenset(used), _known(step)))
    return found


def fits(theirs: Fork, here: Fork) -> bool:
    """It must skip no tool that it came after, and use no tool, id or figure that only its own run had."""
    decision = read_decision(theirs.reply)
    if decision is None or theirs.goodbye or not theirs.used <= here.used:
        return False
    # Doing nothing has no step of its own, so only a reply to the user, after the same tools, stands for it.
    if not theirs.side.acts and (decision.tools or theirs.used != here.used):
        return False
    if (offered := here.step.request.tools) != theirs.step.request.tools:
        listed = jsonio.dumps(offered).decode()
        if not all(f'"{call.name}"' in listed for call in native_calls(theirs.reply)):
            return False
    data = [call.arguments for call in decision.calls] or decision.text or decision.value
    return set(_particulars("", data, prose=not decision.calls)) & theirs.known <= here.known


def _user_turns(step: Step) -> int:
    protocol = PROTOCOLS[step.request.protocol]
    return sum(protocol.turn(message).role == "user" for message in step.request.messages)


def _known(step: Step) -> frozenset[str]:
    protocol = PROTOCOLS[step.request.protocol]
    turns = (protocol.turn(message).text for message in step.request.messages)
    return frozenset(word for text in (protocol.system_text(step.request), *turns) for word in _words(text))


def _words(text: str, kinds: tuple[str, ...] = ("figure", "word")) -> Iterator[str]:
    return (word for kind, word in tokens(text) if kind in kinds)


def _particulars(name: str, value: Any, *, prose: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _particulars(key, item, prose=prose)
    elif isinstance(value, list):
        for item in value:
            yield from _particulars(name, item, prose=prose)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value)
        yield from _words(text, ("figure",))
        # A code or a name in letters alone. A lower-case word is more likely a choice.
        if not prose and not is_free_text(name, text):
            yield from (word for word in _words(text, ("word",)) if not word.islower())
