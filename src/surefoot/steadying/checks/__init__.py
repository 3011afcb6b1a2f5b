"""Tests of a reply that need no model and no outcome.

A check is a module here with `NAME` and a function that yields findings: `check(context, actions)` for
replies that make a call, or `check_message(context, text)` for the others. List it in CHECKS.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module

from surefoot import jsonio
from surefoot.config import SteadySettings
from surefoot.privacy.redaction import Redactor
from surefoot.protocols.content import text_of
from surefoot.records import Finding, Json, Request, Step
from surefoot.steadying.context import Action, Context
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters, log
from surefoot.text import shorten

# In order, since a repair is for the first finding.
CHECKS = [import_module(f"{__name__}.{name}") for name in ("invented", "schema", "repeat", "claimed")]
MAX_CALLS = 128  # of one reply
MAX_FINDINGS = 16
MAX_ADVICE_CHARACTERS = 500


class Checker:
    """The built-in checks and the user's own. One that fails is logged and counted, and finds nothing."""

    def __init__(
        self, settings: SteadySettings, counters: Counters | None = None, redactor: Redactor | None = None
    ) -> None:
        """`redactor` is for advice that may be pinned, which is stored as it was sent."""
        self._redactor = redactor or Redactor()
        self.settings = settings
        self._counters = counters or Counters()

    def context(self, request: Request) -> Context:
        return Context(request, self.settings)

    def findings(self, context: Context, reply: Json) -> tuple[Finding, ...]:
        found: list[Finding] = []
        actions: list[Action] = []
        with self._counters.guard("checks"):
            actions = context.actions(reply)[:MAX_CALLS]
        for module in CHECKS:
            with self._counters.guard("checks"):
                if actions and hasattr(module, "check"):
                    found += module.check(context, actions)
                elif not actions and hasattr(module, "check_message"):
                    found += module.check_message(context, text_of(reply.get("content")))
        for function in self.settings.functions:
            with self._counters.guard("checks"):
                found += _own_check(function, context, reply, actions)
        return self._redactor.findings(tuple(dict.fromkeys(found))[:MAX_FINDINGS]) or ()

    def checked(self, step: Step) -> Step:
        """The step with the findings of the replies that the agent got."""
        if step.findings is not None:
            return step
        context = self.context(step.request)
        replies = step.response.replies if step.response.status == "ok" else ()
        found = (finding for reply in replies for finding in self.findings(context, reply))
        return replace(step, findings=tuple(dict.fromkeys(found)))

    def catch_up(self, store: Store) -> None:
        """Check the steps that were imported, or recorded by a release without checks."""
        unchecked = store.findings.unchecked()
        if unchecked and store.database.read_only:
            log.warning("surefoot cannot keep findings in a read-only store", unchecked_steps=len(unchecked))
        else:
            store.findings.save(map(self.checked, store.steps.each(unchecked)))


def _own_check(
    function: Callable[[Json, Json], str | None], context: Context, reply: Json, actions: list[Action]
) -> Iterator[Finding]:
    request, name = context.request, getattr(function, "__name__", type(function).__name__)
    asked = {"model": request.model, "messages": context.messages, "tools": request.tools or []}
    advice = function(*jsonio.loads_exactly(jsonio.dumps([asked, reply])))  # copies, which it may change
    if not isinstance(advice, str | None):
        raise TypeError(
            f"The check {name} returned {type(advice).__name__}. Return what to do instead, or None."
        )
    if advice and advice.strip():
        tools = {action.call.name for action in actions}
        advice = shorten(advice, MAX_ADVICE_CHARACTERS)
        yield Finding(name, tools.pop() if len(tools) == 1 else None, advice, procedure=advice)
