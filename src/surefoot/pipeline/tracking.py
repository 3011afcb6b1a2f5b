"""Finds the run that a request belongs to, and the text that is pinned to its conversation."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from surefoot.config import Settings
from surefoot.pipeline.chains import resent_chain
from surefoot.pipeline.conversations import Conversations, Hints, Lookup, Position, Tip
from surefoot.pipeline.runs import Conditions, Labels, LiveRuns
from surefoot.protocols.history import History
from surefoot.records import Injection, Pin, Request, Run, Step
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

_PIN_ORDER = ("system", "step", "repair")


class TrackedCall(NamedTuple):
    request: Request
    history: History
    position: Position
    conditions: Conditions
    named: bool  # the caller said which run it belongs to
    sub_agent: str | None  # who makes the call, if not the run's own agent
    hints: Hints


@dataclass
class Tracker:
    """Looks in memory first, and in the store for what came before a restart or from another process."""

    settings: Settings
    store: Store
    runs: LiveRuns
    conversations: Conversations
    counters: Counters

    def track(
        self,
        request: Request,
        caller: Run | Labels,
        agent: str | None,
        *,
        marked_retry: bool,
        origin: int = 0,
    ) -> TrackedCall:
        if isinstance(caller, Labels) and caller.id is not None:
            caller, agent = self.runs.open(caller), caller.agent
        sub_agent = agent if isinstance(caller, Run) and agent != caller.agent else None
        history, hints = History(request, sub_agent), Hints.of(request, origin)
        if isinstance(caller, Run):
            position = self._in_run(caller, Lookup(history, marked_retry, caller.id, hints=hints))
        else:
            position = self._by_history(
                caller, Lookup(history, marked_retry, None, partial(self._fits, caller), hints=hints)
            )
        request.called = position.called
        self.runs.note_call(position.run, request, position.run.task or history.task)
        conditions = self.runs.conditions_of(position.run)
        return TrackedCall(request, history, position, conditions, isinstance(caller, Run), sub_agent, hints)

    def pinned(self, request: Request, labels: Labels) -> tuple[Injection, ...]:
        """The text that the request would carry, for a count of its tokens. It begins and claims nothing."""
        history = History(request)
        if history.last_echo is None and labels.id is None:
            return ()
        lookup = Lookup(
            history, True, labels.id, partial(self._fits, labels), claims=False, hints=Hints.of(request)
        )
        if labels.id is not None:
            lookup.allow = lambda run: run.id == labels.id
        if (position := self.conversations.take(lookup)) is None:
            self._restore(self._latest_steps(lookup, self.conversations), lookup)
            position = self.conversations.take(lookup) or self.conversations.branch(history)
        if position is None or not lookup.allow(position.run):
            position = self._resent(history, lookup.allow)
        if position is None and labels.id is not None:
            return as_injections(self.store.pins.of_run(labels.id), history)
        return position.injections if position else ()

    def _in_run(self, run: Run, lookup: Lookup) -> Position:
        """A named run may hold several conversations, each with its own pins."""
        if position := self.conversations.take(lookup):
            return position
        if (branch := self.conversations.branch(lookup.history)) and branch.run.id == run.id:
            return branch
        if not self._may_have_pins(run, lookup.history):
            return Position(run)
        try:
            self._restore(self._latest_steps(lookup, self.conversations), lookup)
            return self.conversations.take(lookup) or self._from_pins(run, lookup.history)
        except Exception as error:
            if self._expects_pins(run):
                return self._degraded(Position(run), error=type(error).__name__)
            self.counters.failed("store", error)
            return Position(run)

    def _by_history(self, labels: Labels, lookup: Lookup) -> Position:
        history, known = lookup.history, self.conversations
        position = self.conversations.take(lookup)
        # A history trimmed to its last exchange looks like an opening with a greeting.
        if position is None and (lookup.marked_retry or not history.is_opening or history.last_echo):
            with self.counters.guard("store"):
                if found := self._latest_steps(lookup, known) + self._earlier_steps(history, known):
                    self._restore(found, lookup)
                    position = self.conversations.take(lookup)
        return self._unnamed(labels, history, position)

    def _may_have_pins(self, run: Run, history: History) -> bool:
        # A run has no model before its first call.
        return not (run.model is None and history.is_opening) and self.runs.conditions_of(run).guided

    def _expects_pins(self, run: Run) -> bool:
        """With no guideline yet and repairs off, it could only have some from before a restart."""
        return run.revision != 0 or self.settings.steady.checks

    def _from_pins(self, run: Run, history: History) -> Position:
        """For a conversation whose last step is not on disk, though its pins must be."""
        if position := self._resent(history, lambda other: other.id == run.id):
            return position
        pins = self.store.pins.of_run(run.id)
        settled = any(pin.anchor == history.key for pin in pins)
        return Position(run, injections=as_injections(pins, history), settled=settled)

    def _resent(self, history: History, allow: Callable[[Run], bool]) -> Position | None:
        def allowed(run_id: str) -> bool:
            return (run := self.runs.find(run_id)) is not None and allow(run)

        found = resent_chain(self.store, history, allowed)
        run = found and self.runs.find(found[0].run_id)
        return Position(run, found[0].id, found[1]) if found and run else None

    def _degraded(self, position: Position, **details: str) -> Position:
        self.runs.degrade(position.run, "pins_unreadable", **details)
        return replace(position, settled=True)

    def _fits(self, labels: Labels, run: Run) -> bool:
        """Whether a call with these labels, which name no run, could belong to this one."""
        return (
            run.agent == (labels.agent or self.settings.agent)
            and labels.arm in (None, run.arm)
            and labels.experiment in (None, run.experiment)
            # A run that was read from the store has its task's name as redacted.
            and (labels.task in (None, run.task) or run.task == self.store.redactor.label(labels.task))
        )

    def _unnamed(self, labels: Labels, history: History, position: Position | None) -> Position:
        if position is None:
            with self.counters.guard("store"):
                position = self._resent(history, partial(self._fits, labels))
        if position is not None:
            for run in position.tied:
                if not run.ambiguous:
                    self.counters.add("ambiguous")
                    self.runs.change(run, ambiguous=True)
            return position
        if (branch := self.conversations.branch(history)) and self._fits(labels, branch.run):
            # A run of its own, which was not drawn for, but whose history has to stay as it was sent.
            run = self.runs.open(replace(labels, arm=branch.run.arm))
            self.runs.change(run, ambiguous=True)
            return Position(run, injections=branch.injections)
        return Position(self.runs.open(labels))

    def _restore(self, found: list[Step], lookup: Lookup) -> None:
        # Where the link is stated rather than inferred, a second request may branch from it.
        stated = bool(lookup.run_id or lookup.history.previous_response)
        for step in found:
            if tip := self._tip_of(step):
                self.conversations.restore(tip, step, even_if_taken=stated)

    def _tip_of(self, step: Step) -> Tip | None:
        if (run := self.runs.find(step.run_id)) is None:
            return None
        tip = Tip.of(step.id, run, History(step.request, step.agent), step.started_at, step.injections)
        tip.saved, tip.hints = True, Hints.of(step.request)
        return tip

    def _latest_steps(self, lookup: Lookup, known: Container[str] = ()) -> list[Step]:
        history, by_keys = lookup.history, partial(self.store.steps.by_keys, lookup.run_id)
        if history.previous_response:
            return [step] if (step := self.store.steps.by_response(history.previous_response)) else []
        if history.conversation:
            return by_keys(history=None, reply=history.conversation, failed=None)[-1:]
        found = by_keys(history=history.key, reply=None, failed=None) if lookup.marked_retry else []
        # A trailing reply may be a prefill, so look behind it as well.
        for echo in history.echoes():
            found += by_keys(history=echo.asked, reply=echo.key, failed=history.key, known=known)
            if echo.asked != history.key:
                break
        return found

    def _earlier_steps(self, history: History, known: Container[str] = ()) -> list[Step]:
        """A process that was killed may have lost the conversation's last few steps."""
        if history.is_chained:
            return []
        return self.store.steps.open_with(((echo.asked, echo.key) for echo in history.echoes()), known)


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
