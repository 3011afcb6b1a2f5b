"""The agent under test, and the variants of it that are compared."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from surefoot.errors import InputError
from surefoot.evaluation.functions import Function, check_call, identity, load_function
from surefoot.evaluation.graders import explain
from surefoot.evaluation.programs import (
    checked_variables,
    command_words,
    is_file,
    leading_words,
    script_digest,
)
from surefoot.pipeline.runs import Labels
from surefoot.records import CONTROL, GUIDED
from surefoot.text import shorten

OFFERED = ("folder", "base_url")

Arms = Iterable[str] | Mapping[str, Any]


class Arm(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = Field(exclude=True)
    command: list[str] | None = None
    function: Function | None = None
    env: dict[str, str] = Field(default_factory=dict)
    model: str | None = Field(None, min_length=1)
    guidelines: bool

    _variables = field_validator("env")(checked_variables)

    @field_validator("command", mode="before")
    @classmethod
    def _anchored(cls, command: Any, info: ValidationInfo) -> list[str]:
        """A run may start in another folder, so the program and its script are named in full."""
        words = command_words(command)
        for position in leading_words(words):
            path = Path(info.context or Path.cwd()) / words[position]
            if (position or "/" in words[0]) and is_file(path):
                words[position] = str(path)
        return words

    @field_validator("function", mode="before")
    @classmethod
    def _loaded(cls, function: Any, info: ValidationInfo) -> Any:
        found = load_function(function, info.context or Path.cwd()) if isinstance(function, str) else function
        if callable(found):
            check_call(found, dict.fromkeys(OFFERED))
        return found

    def agent(self) -> Any:
        """All that makes its agent this one, guidelines aside, as JSON."""
        if self.function is not None:
            return [identity(self.function), self.model]
        words = self.command or []
        script = Path(words[leading_words(words)[-1]])
        content = script_digest(script) if script.is_absolute() else None
        return [words, content, sorted(self.env.items()), self.model]


def read_arms(agent: Any, arms: Arms | None, here: Path | None = None) -> list[Arm]:
    """`agent` is a function, its name, or a command's words. A variant's paths are relative to `here`."""
    if isinstance(arms, str):
        arms = [arms]
    names = [CONTROL, GUIDED] if arms is None else list(arms)
    if not names or len(set(names)) < len(names):
        raise InputError("Name one arm or more, each once.")
    shared: dict[str, Any] = {}
    if agent is not None:
        kind = "function" if callable(agent) or isinstance(agent, str) else "command"
        shared[kind] = getattr(_arm("The agent", {"name": "", "guidelines": False, kind: agent}, None), kind)
    found = []
    for name in names:
        Labels(arm=name)
        own = (arms[name] if isinstance(arms, Mapping) else None) or {}
        own = {"function": own} if callable(own) else own
        who = f"Arm {shorten(name, 60)!r}"
        if not isinstance(own, Mapping):
            raise InputError(f"{who} must be a mapping of command or function, env, model and guidelines.")
        inherited = {} if "command" in own or "function" in own else shared
        arm = _arm(who, {"guidelines": name == GUIDED, **inherited, **own, "name": str(name)}, here)
        if arm.guidelines != (name == GUIDED) and name in (CONTROL, GUIDED):
            raise InputError(f"{who} cannot change whether it has guidelines. Give it another name.")
        found.append(arm)
    return found


def _arm(who: str, options: Mapping[str, Any], here: Path | None) -> Arm:
    try:
        arm = Arm.model_validate(options, context=here)
    except ValidationError as error:
        raise InputError(f"{who} {explain(error, Arm)}.") from None
    if (arm.command is None) == (arm.function is None):
        raise InputError(f"{who} needs one agent: a command after --, or --function module:function.")
    if arm.function and arm.env:
        raise InputError(f"{who} cannot set `env` for a function, since all runs share one process.")
    if arm.command and shutil.which(arm.command[0], path=arm.env.get("PATH")) is None:
        raise InputError(
            f"The program {shorten(arm.command[0], 80)!r} was not found, or cannot be run. No shell runs the "
            "command, so give each of its words separately."
        )
    return arm
