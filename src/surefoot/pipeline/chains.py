"""Finds the text pinned to a chain of requests, once its client sends the whole history again.

Clients do so when the provider has forgotten a reply that they name, as Anthropic does after five minutes.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.records import INHERITED, Injection, Step
from surefoot.store import Store


def resent_chain(
    store: Store, history: History, allow: Callable[[str], bool]
) -> tuple[Step, tuple[Injection, ...]] | None:
    """The chain's last step, in a run whose id is allowed, and its text where that stands in `history`."""
    if not history.may_be_resent or (echo := history.last_echo) is None:
        return None
    for last in store.steps.with_reply(echo.key):
        fits = _is_link(last) or last.history_key == echo.asked
        if fits and PROTOCOLS[last.request.protocol].may_be_chained(last.request) and allow(last.run_id):
            steps = {step.id: step for step in store.steps.of_runs([last.run_id])}
            linked = any(_is_link(step) and last.id in (step.id, step.parent) for step in steps.values())
            if linked and (injections := _placed(last, steps, history)) is not None:
                return last, injections
    return None


def _is_link(step: Step) -> bool:
    return bool(PROTOCOLS[step.request.protocol].previous_response(step.request))


def _placed(last: Step, steps: Mapping[str, Step], history: History) -> tuple[Injection, ...] | None:
    """Walks back through the chain and the history together. None where they differ."""
    step: Step | None = last
    placed: list[Injection] = []
    start = len(history.turns)
    for echo in history.echoes():
        if echo.start >= start:  # one of a link's own messages
            continue
        if step is None or step.reply_key != echo.key:
            return None
        if not _is_link(step):
            return (*step.injections, *placed) if step.history_key == echo.asked else None
        start = echo.start - len(step.request.messages)
        placed[:0] = [
            replace(added, after=start + added.after)
            for added in step.injections
            if added.after is not None and added.after != INHERITED
        ]
        key = step.history_key
        while step and step.history_key == key:  # past its earlier attempts
            step = steps.get(step.parent or "")
    return None
