"""The agent under test, a command or a function, and the variants of it that are compared."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from surefoot import jsonio, terminal
from surefoot.errors import InputError
from surefoot.evaluation import commands
from surefoot.evaluation.functions import Function, FunctionError, call_function, identity, keywords
from surefoot.evaluation.specs import explain, read_document
from surefoot.evaluation.workspace import Workspace
from surefoot.pipeline.runs import Labels
from surefoot.providers.litellm_objects import plain
from surefoot.records import CONTROL, GUIDED
from surefoot.server.access import PLACEHOLDER_KEY
from surefoot.text import shorten, suggestion

_OFFERED = ("folder", "base_url")
# For each provider, the variable that gets a placeholder unless one of them is set.
_KEYS = (("OPENAI_API_KEY",), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))


class Arm(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = Field(exclude=True)
    command: list[str] | None = None
    function: Function | None = None
    env: commands.Variables = {}
    model: str | None = Field(None, min_length=1)
    guidelines: bool

    @field_validator("command", mode="before")
    @classmethod
    def _absolute(cls, command: Any, info: ValidationInfo) -> list[str]:
        """A run may start in another folder, so the program and its script are named in full."""
        words = commands.command_words(command)
        for position in commands.leading_words(words):
            path = Path(info.context or Path.cwd()) / words[position]
            if (position or "/" in words[0]) and commands.is_file(path):
                words[position] = str(path)
        return words

    @field_validator("function")
    @classmethod
    def _callable_with_an_input(cls, function: Function | None) -> Function | None:
        if function is not None:
            keywords(function, _OFFERED)
        return function

    @property
    def needs_proxy(self) -> bool:
        return self.function is None or "base_url" in keywords(self.function, _OFFERED)

    def agent(self) -> Any:
        """All that makes its agent this one, guidelines aside, as JSON."""
        if self.function is not None:
            return [identity(self.function), self.model]
        words = self.command or []
        script = Path(words[commands.leading_words(words)[-1]])
        content = commands.script_digest(script) if script.is_absolute() else None
        return [words, content, sorted(self.env.items()), self.model]

    def attempt(
        self, text: str, url: str, workspace: Workspace, timeout: float, stopping: threading.Event
    ) -> tuple[str | None, str | None]:
        """The agent's answer and its error. Raises StoppedError, or InputError if it cannot be started."""
        try:
            if self.function is not None:
                offered = {"folder": workspace.folder, "base_url": f"{url}/v1"}
                return _answer(call_function(self.function, text, offered, timeout, stopping)), None
            ended = commands.run_command(
                self.command or (),
                stdin=text,
                variables=_variables(self, text, url, workspace),
                folder=workspace.folder,
                timeout=timeout,
                stopping=stopping,
            )
        except FunctionError as error:
            return None, str(error)
        except OSError as error:
            advice = " Does the script begin with a #! line?" if "format" in str(error) else ""
            raise InputError(f"Cannot start the agent: {error}.{advice}") from None
        return ended.output.rstrip("\r\n"), ended.failure


def read_arms(agent: Any, arms: Iterable[str] | None, here: Path | None = None) -> list[Arm]:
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


def arms_from_options(agent: Any, names: list[str], file: Path | None) -> list[Arm]:
    """From the command line's agent, `--arm` and `--arms`."""
    if file is None:
        if agent is None:
            raise InputError(
                "Name the agent: `surefoot eval TASKS -- COMMAND...`, or --function module:name."
            )
        for name in (name for name in names if name not in (CONTROL, GUIDED)):
            terminal.note(f"Arm {shorten(name, 60)!r} is given no guidelines. Only {GUIDED!r} is given them.")
        return read_arms(agent, names or None)
    variants = read_document(file)
    if not isinstance(variants, dict):
        raise InputError(f"{file} must map each arm's name to its command, function, env or model.")
    for name in names:
        if name not in (*variants, CONTROL, GUIDED):
            raise InputError(f"{file} has no arm {name!r}. {suggestion(name, variants)}")
    return read_arms(agent, {name: variants.get(name) for name in names or variants}, file.absolute().parent)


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


def _answer(result: Any) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    try:
        return jsonio.dumps(result, _as_json).decode()
    except (TypeError, ValueError, RecursionError):
        raise FunctionError(
            f"It returned a {type(result).__name__}, which is neither text nor JSON."
        ) from None


def _as_json(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "model_dump"):
        return plain(value)
    raise TypeError


def _variables(arm: Arm, text: str, url: str, workspace: Workspace) -> dict[str, str | None]:
    given = {**os.environ, **arm.env}
    direct = ",".join(filter(None, (given.get("no_proxy") or given.get("NO_PROXY"), "127.0.0.1")))
    return {
        # An agent that uses Surefoot itself must not record each call twice, or add live guidelines.
        "SUREFOOT_DATA": str(workspace.root / "data"),
        "SUREFOOT_PROBE__RATE": "0",
        **arm.env,
        **{names[0]: PLACEHOLDER_KEY for names in _KEYS if not any(map(given.get, names))},
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if direct.startswith("*,") else direct),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), url),
        "SUREFOOT_INPUT": text if commands.fits_variable(text) else None,
    }
