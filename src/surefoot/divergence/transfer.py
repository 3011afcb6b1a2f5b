"""Whether the decision that one run made where a task's runs diverge could be made in another run."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from surefoot import jsonio
from surefoot.decisions.calls import native_calls
from surefoot.decisions.decision import read_decision
from surefoot.decisions.prose.figures import tokens
from surefoot.decisions.values import is_free_text
from surefoot.divergence.actions import actions_of, reply_of
from surefoot.divergence.analysis import Divergence
from surefoot.divergence.branches import Branch
from surefoot.protocols import PROTOCOLS
from surefoot.records import Json, Step, Trajectory


class Fork(NamedTuple):
    """One run at the step where it diverges from others."""

    step: Step
    reply: Json
    passed: bool
    branch: Branch
    goodbye: bool  # it did nothing, and this is only where its conversation ended
    used: frozenset[str]  # the tools that it had called by then
    known: frozenset[str]  # the words, ids and figures that it had been shown


def forks_of(divergence: Divergence, trajectories: Iterable[Trajectory]) -> list[Fork]:
    """Failing branches first."""
    runs, found = {each.run.id: each for each in trajectories}, []
    for branch in divergence.branches:
        for place in branch.places:
            trajectory = runs[place.run]
            if place.number is None or not (reply := reply_of(step := trajectory.steps[place.number - 1])):
                continue
            actions = actions_of(trajectory).actions
            used = (each.tool for each in actions if each.step is not None and each.step < place.number - 1)
            protocol = PROTOCOLS[step.request.protocol]
            turns = list(map(protocol.turn, step.request.messages))
            converses = sum(turn.role == "user" for turn in turns) > 1
            goodbye = not branch.acts and step is trajectory.steps[-1] and converses
            texts = (protocol.system_text(step.request), *(turn.text for turn in turns))
            known = frozenset(word for text in texts for word in _words(text))
            found.append(Fork(step, reply, place.passed, branch, goodbye, frozenset(used), known))
    return found


def fits(theirs: Fork, here: Fork) -> bool:
    """Whether their reply skips no tool here, and uses no tool, id or figure that only its own run had."""
    decision = read_decision(theirs.reply)
    if decision is None or theirs.goodbye or not theirs.used <= here.used:
        return False
    # Doing nothing has no step of its own, so only a reply to the user, after the same tools, stands for it.
    if not theirs.branch.acts and (decision.tools or theirs.used != here.used):
        return False
    if (offered := here.step.request.tools) != theirs.step.request.tools:
        listed = jsonio.dumps(offered).decode()
        if not all(f'"{call.name}"' in listed for call in native_calls(theirs.reply)):
            return False
    data = [call.arguments for call in decision.calls] or decision.text or decision.value
    return set(_identifiers("", data, prose=not decision.calls)) & theirs.known <= here.known


def _words(text: str, kinds: tuple[str, ...] = ("figure", "word")) -> Iterator[str]:
    return (word for kind, word in tokens(text) if kind in kinds)


def _identifiers(name: str, value: Any, *, prose: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _identifiers(key, item, prose=prose)
    elif isinstance(value, list):
        for item in value:
            yield from _identifiers(name, item, prose=prose)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value)
        yield from _words(text, ("figure",))
        # A code or a name in letters alone. A lower-case word is more likely a choice.
        if not prose and not is_free_text(name, text):
            yield from (word for word in _words(text, ("word",)) if not word.islower())
