"""Asks a model for a guideline in its own words."""

import re
from collections.abc import Iterable
from functools import cached_property
from importlib.resources import files
from string import Template

from surefoot.guidelines.prompt import MAX_CHARACTERS
from surefoot.learning.evidence import Flip, Option
from surefoot.probing.asking import ask_about
from surefoot.probing.prober import Prober
from surefoot.protocols import CHAT, PROTOCOLS, Turn
from surefoot.providers import Provider
from surefoot.text import shorten

_INSTRUCTION_CHARACTERS = 16_000
_TURN_CHARACTERS = 1500
_RECENT_TURNS = 10
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_LABEL = re.compile(r"\A\W{0,4}guideline\W{0,4}:\W{0,4}", re.IGNORECASE)


class Author:
    """It is shown the agent's own messages, never the text that Surefoot injected."""

    def __init__(self, prober: Prober, flip: Flip, provider: Provider | None) -> None:
        self._prober = prober
        self._flip = flip
        self._provider = provider
        self.failed = False  # a reply held no guideline

    @cached_property
    def advice(self) -> str:
        """A guideline that names no decision as right. The model is not told how often each came up."""
        return self._ask("advise", decisions=_listed(self._flip.options))

    def write(self, preferred: Option) -> str:
        others = _listed(option for option in self._flip.options if option is not preferred)
        text = self._ask("write", right=_shown(preferred), others=others)
        self.failed |= not text
        return text

    def _ask(self, prompt: str, **parts: str) -> str:
        """The guideline in the reply, masked. Empty if it was cut off or is too long."""
        asked = self._flip.step.request
        instructions = PROTOCOLS[asked.protocol].system_text(asked)[:_INSTRUCTION_CHARACTERS]
        template = Template((files(__package__) / "prompts" / f"{prompt}.md").read_text(encoding="utf-8"))
        text = template.substitute(
            parts, instructions=instructions or "(none)", conversation=self._transcript()
        )
        response = ask_about(self._prober, self._flip.step, text, self._provider)
        if not response.replies or "length" in response.finish_reasons:
            return ""
        reply = _THINKING.sub("", CHAT.turn(response.replies[0]).text).strip()
        written = " ".join(_LABEL.sub("", reply).split()).strip('"')
        return self._flip.masker.text(written)[:MAX_CHARACTERS] if len(written) <= MAX_CHARACTERS else ""

    def _transcript(self) -> str:
        turns = (turn for turn in self._flip.history.turns if turn.role != "system")
        lines = [_line(turn) for turn in turns if turn.text or turn.calls]
        if len(lines) > _RECENT_TURNS + 1:
            lines[1:-_RECENT_TURNS] = ["(earlier turns left out)"]
        return "\n".join(lines)


def _listed(options: Iterable[Option]) -> str:
    return "\n".join(sorted(f"- {_shown(option)}" for option in options))


def _line(turn: Turn) -> str:
    calls = (f"{call.name}({call.arguments})" for call in turn.calls)
    return f"{turn.role}: {shorten(' '.join([turn.text, *calls]), _TURN_CHARACTERS)}"


def _shown(option: Option) -> str:
    return shorten(option.decision.describe(), _TURN_CHARACTERS)
