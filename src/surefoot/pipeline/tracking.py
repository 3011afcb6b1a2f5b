"""Places a request in its run, with the text that is pinned to its conversation."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace

from surefoot.config import Settings
from surefoot.pipeline.conversations import Conversations, Match, Tip
from surefoot.pipeline.runs import Labels, LiveRuns
from surefoot.protocols.history import History
from surefoot.records import GUIDED, Injection, Pin, Run, Step
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

_PIN_ORDER = ("system", "step", "repair")


@dataclass(slots=True)
class Place:
    run: Run
    parent: str | None = None
    injections: tuple[Injection, ...] = ()
    settled: bool = False  # this very request was sent before, or its pins are unknown: add nothing


class Placer:
    def __init__(
        self,
        store: Store,
        runs: LiveRuns,
        conversations: Conversations,
        counters: Counters,
        settings: Settings,
    ) -> None:
        self._store = store
        self._runs = runs
        self._conversations = conversations
        self._counters = counters
        self._agent = settings.agent
        self._repairs = settings.steady.checks

    def in_run(self, run: Run, history: History, *, marked_retry: bool) -> Place:
        """A named run may hold several conversations, each with its own pins."""

        def take() -> Match | None:
            return self._conversations.take(history, run.id, lambda _: True, marked_retry=marked_retry)

        match = take()
        if match is None and (branch := self._conversations.branch(history)) and branch.tip.run.id == run.id:
            match = branch
        if match is None and self._may_have_pins(run, history):
            try:
                self._restore(history, run.id, marked_retry)
                if (match := take()) is None:
                    return from_pins(run, self._store.pins.of_run(run.id), history)
            except Exception as error:
                if not self._expects_pins(run):
                    self._counters.failed("store", error)
                    return Place(run)
                self._counters.warn("degraded", "pins_unreadable", error=type(error).__name__)
                self._runs.change(run, degraded=True)
                return Place(run, settled=True)
        return from_match(match) if match else Place(run)

    def by_history(self, labels: Labels, history: History, *, marked_retry: bool) -> Place:
        allow = self._allowing(labels)

        def take() -> Match | None:
            return self._conversations.take(history, None, allow, marked_retry=marked_retry)

        match = take()
        # A history trimmed to its last exchange looks like an opening with a greeting.
        if match is None and (marked_retry or not history.is_opening or any(history.echoes())):
            with self._counters.guard("store"):
                if self._restore(history, None, marked_retry):
                    match = take()
        return self._unnamed(labels, history, match)

    def _may_have_pins(self, run: Run, history: History) -> bool:
        # A run has no model before its first call.
        fixed = self._runs.conditions.get(run.id)
        guided = fixed.guided if fixed else run.arm == GUIDED
        return guided and not (run.model is None and history.is_opening)

    def _expects_pins(self, run: Run) -> bool:
        """With no guideline yet and repairs off, it could only have some from before a restart."""
        return run.revision != 0 or self._repairs

    def _allowing(self, labels: Labels) -> Callable[[Run], bool]:
        def allow(run: Run) -> bool:
            # A run that was read from the store has its task's name as redacted.
            as_stored = labels.task not in (None, run.task) and run.task == self._store.redactor.label(
                labels.task
            )
            asked = replace(labels, task=None) if as_stored else labels
            return run.agent == (labels.agent or self._agent) and asked.allow(run)

        return allow

    def _unnamed(self, labels: Labels, history: History, match: Match | None) -> Place:
        allow = self._allowing(labels)
        if match is None and (branch := self._conversations.branch(history)) and allow(branch.tip.run):
            # A run of its own, which was not drawn for, but whose history has to stay as it was sent.
            run = self._runs.open(replace(labels, arm=branch.tip.run.arm))
            self._runs.change(run, ambiguous=True)
            return Place(run, injections=branch.injections)
        if match is None:
            return Place(self._runs.open(labels))
        for rival in match.rivals:
            if not rival.ambiguous:
                self._counters.add("ambiguous")
                self._runs.change(rival, ambiguous=True)
        return from_match(match)

    def _restore(self, history: History, run_id: str | None, marked_retry: bool) -> bool:
        """Bring in the stored steps that may fit: those from before a restart, or from another process."""
        found = self._latest_steps(history, run_id, marked_retry, known=self._conversations)
        if run_id is None:
            found += self._earlier_steps(history, known=self._conversations)
        self._bring_in(found, history, run_id)
        return bool(found)

    def _bring_in(self, found: list[Step], history: History, run_id: str | None) -> None:
        for step in found:
            if (run := self._runs.find(step.run_id)) is not None:
                tip = Tip.of(step.id, run, History(step.request), step.started_at, step.injections)
                tip.saved = True
                # Where the link is stated rather than inferred, a second request may branch from it.
                stated = bool(run_id or history.previous_response)
                self._conversations.restore(tip, step, even_if_taken=stated)

    def _latest_steps(
        self, history: History, run_id: str | None, marked_retry: bool, known: Container[str] = ()
    ) -> list[Step]:
        steps = self._store.steps
        if history.previous_response:
            return [step] if (step := steps.by_response(history.previous_response)) else []
        if history.conversation:
            return steps.by_keys(run_id, history=None, reply=history.conversation, failed=None)[-1:]
        found = steps.by_keys(run_id, history=history.key, reply=None, failed=None) if marked_retry else []
        # A trailing reply may be a prefill, so look behind it as well.
        for echo in history.echoes():
            found += steps.by_keys(
                run_id, history=echo.asked, reply=echo.key, failed=history.key, known=known
            )
            if echo.asked != history.key:
                break
        return found

    def _earlier_steps(self, history: History, known: Container[str] = ()) -> list[Step]:
        """A process that was killed may have lost the conversation's last few steps."""
        if history.previous_response or history.conversation:
            return []
        return self._store.steps.open_with(((echo.asked, echo.key) for echo in history.echoes()), known)


def as_injections(pins: Iterable[Pin], history: History) -> tuple[Injection, ...]:
    """Those pins whose anchor lies in this history, in the order that they were made."""
    # A key repeats across system turns; its first place is right after the message it ends with.
    ends = {key: end for end, key in reversed(list(enumerate(history.keys)))}
    present = sorted(
        (pin for pin in pins if pin.anchor in ends),
        key=lambda pin: (ends[pin.anchor], _PIN_ORDER.index(pin.placement)),
    )
    return tuple(
        Injection(
            pin.text,
            pin.guidelines,
            None if pin.placement == "system" else ends[pin.anchor] - 1,
            pin.versions,
        )
        for pin in present
    )


def from_pins(run: Run, pins: list[Pin], history: History) -> Place:
    """For a conversation whose last step is not on disk, though its pins must be."""
    settled = any(pin.anchor == history.key for pin in pins)
    return Place(run, injections=as_injections(pins, history), settled=settled)


def from_match(match: Match) -> Place:
    return Place(match.tip.run, match.tip.step_id, match.injections, settled=match.is_retry)
