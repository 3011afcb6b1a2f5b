"""Names for decisions that hold across tasks: no call id, name or amount is part of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from surefoot.decisions.decision import Decision
from surefoot.decisions.masking import Masker
from surefoot.decisions.values import frozen, is_free_text, show
from surefoot.protocols.history import History
from surefoot.records import OPENING
from surefoot.text import shorten

MESSAGE = "a message"
_LONGEST_ANSWER = 80


@dataclass(frozen=True, slots=True)
class Naming:
    """A call is named by its tool, and by the arguments in which calls of that tool compete."""

    arguments: frozenset[tuple[str, str]] = frozenset()  # each with its tool

    @classmethod
    def between(cls, competing: Sequence[Decision]) -> "Naming":
        rivals = (zip(a.calls, b.calls, strict=True) for a, b in combinations(competing, 2) if _alike(a, b))
        return cls(
            frozenset(
                (ours.name, name)
                for pairs in rivals
                for ours, theirs in pairs
                if isinstance(ours.arguments, dict) and isinstance(theirs.arguments, dict)
                for name in ours.arguments | theirs.arguments
                if frozen(value := ours.arguments.get(name)) != frozen(theirs.arguments.get(name))
                and not (isinstance(value, str) and is_free_text(name, value))
            )
        )

    def of(self, decision: Decision, masker: Masker) -> str:
        if decision.calls:
            names = (self._call(call.name, call.arguments, masker) for call in decision.calls)
            return " and ".join(sorted(set(names)))
        if decision.kind == "code":
            return " and ".join(sorted(set(decision.tools))) or "code"
        return shorten(masker.decision(decision), _LONGEST_ANSWER) if decision.kind == "json" else MESSAGE

    def _call(self, tool: str, arguments: object, masker: Masker) -> str:
        given = arguments.items() if isinstance(arguments, dict) else ()
        shown = [f"{k}={show(masker.value(v, k))}" for k, v in sorted(given) if (tool, k) in self.arguments]
        return f"{tool}({', '.join(shown)})" if shown else tool


def place_of(history: History) -> str:
    """Where in the work a step stands."""
    if (cue := history.cue) == OPENING:
        return "at the opening"
    called = next((echo.turn.calls for echo in history.echoes() if echo.turn.calls), ())
    tools = " and ".join(sorted({call.name for call in called} or set(history.called)))
    if cue != "user":
        return f"after {tools or 'a tool'}"
    return f"after {tools} and the user's reply" if tools else "after the user's reply"


def _alike(a: Decision, b: Decision) -> bool:
    return [call.name for call in a.calls] == [call.name for call in b.calls]
