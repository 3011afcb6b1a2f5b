"""Makes one attempt at a task, with a command or with a function."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from surefoot import jsonio
from surefoot.errors import InputError
from surefoot.evaluation.arms import Arm
from surefoot.evaluation.functions import Function, FunctionError, call_function, named_by
from surefoot.evaluation.process import fits_variable, run_command
from surefoot.evaluation.workspace import Workspace
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import Evaluated, evaluated
from surefoot.providers.litellm_objects import plain
from surefoot.records import Run
from surefoot.server.access import PLACEHOLDER_KEY

# For each provider, the variable that gets a placeholder unless one of them is set.
_KEYS = (("OPENAI_API_KEY",), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))


@dataclass(frozen=True, slots=True)
class Attempted:
    answer: str | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Agents:
    pipeline: Pipeline
    proxy: str | None  # None where no arm needs one
    timeout: float
    stopping: threading.Event

    def attempt(self, arm: Arm, text: str, run: Run, workspace: Workspace) -> Attempted:
        """Raises StoppedError, or InputError if the command cannot be started."""
        url = f"{self.proxy}/r/{run.id}"
        if arm.function is not None:
            named = named_by(arm.function, {"folder": workspace.folder, "base_url": f"{url}/v1"})
            return self._call(_bound(arm.function, text, named), run)
        try:
            ended = run_command(
                arm.command or (),
                stdin=text,
                variables=_variables(arm, text, url, workspace),
                folder=workspace.folder,
                timeout=self.timeout,
                stopping=self.stopping,
            )
        except OSError as error:
            advice = " Does the script begin with a #! line?" if "format" in str(error) else ""
            raise InputError(f"Cannot start the agent: {error}.{advice}") from None
        return Attempted(ended.output.rstrip("\r\n"), ended.failure)

    def _call(self, job: Callable[[], Any], run: Run) -> Attempted:
        under_eval = Evaluated(self.pipeline, run)
        token = evaluated.set(under_eval)
        try:
            result = call_function(job, self.timeout, self.stopping)
        except FunctionError as error:
            return Attempted(None, str(error))
        finally:
            under_eval.abandoned = True
            evaluated.reset(token)
        if result is None or isinstance(result, str):
            return Attempted(result or "", None)
        try:
            return Attempted(jsonio.dumps(result, _as_json).decode(), None)
        except (TypeError, ValueError, RecursionError):
            return Attempted(None, f"It returned a {type(result).__name__}, which is neither text nor JSON.")


def needs_proxy(arm: Arm) -> bool:
    return arm.function is None or bool(named_by(arm.function, {"base_url": None}))


def _bound(function: Function, text: str, named: dict[str, Any]) -> Callable[[], Any]:
    return lambda: function(text, **named)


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
        "SUREFOOT_INPUT": text if fits_variable(text) else None,
    }
