"""Places a request where replicas share the store, and any of them may have taken the last step."""

from __future__ import annotations

from collections.abc import Callable

from surefoot.pipeline.conversations import Match, Tip
from surefoot.pipeline.runs import Labels
from surefoot.pipeline.tracking import Place, Placer, from_match, from_pins
from surefoot.protocols.history import History
from surefoot.records import Run, Step


class SharedPlacer(Placer):
    """A step that this process remembers may have been continued elsewhere, so the store is asked first."""

    def in_run(self, run: Run, history: History, *, marked_retry: bool) -> Place:
        if run.model is None and history.is_opening:
            return Place(run)
        if not marked_retry and (match := self._last_turn(history, run.id, _any_run)):
            return from_match(match)
        may_have_pins = self._may_have_pins(run, history)
        try:
            if match := self._stored(history, run.id, _any_run, marked_retry):
                return from_match(match)
            return from_pins(run, self._store.pins.of_run(run.id) if may_have_pins else [], history)
        except Exception as error:
            self._counters.failed("store", error)
        match = self._conversations.take(history, run.id, _any_run, marked_retry=marked_retry)
        place = from_match(match) if match else Place(run)
        return self._degraded(place) if may_have_pins and self._expects_pins(run) else place

    def by_history(self, labels: Labels, history: History, *, marked_retry: bool) -> Place:
        allow = self._allowing(labels)
        # The first attempt may have died with its replica, and other runs of the task open just the same.
        marked_retry &= not history.is_opening
        try:
            match = self._stored(history, None, allow, marked_retry)
            if match is None:
                self._restore_branch(history)
            return self._unnamed(labels, history, match)
        except Exception as error:
            self._counters.failed("store", error)
        if match := self._last_turn(history, None, allow):
            return self._unnamed(labels, history, match)
        match = self._conversations.take(history, None, allow, marked_retry=marked_retry)
        place = self._unnamed(labels, history, match)
        return place if history.is_opening else self._degraded(place)

    def _last_turn(self, history: History, run_id: str | None, allow: Callable[[Run], bool]) -> Match | None:
        """The step whose reply the request repeats last, if this process took it: none can be later."""
        echo = next(history.echoes(), None)
        if echo is None or history.previous_response or history.conversation:
            return None
        return self._conversations.take(
            history, run_id, allow, marked_retry=False, trust=lambda tip: tip.key == echo.asked
        )

    def _stored(
        self, history: History, run_id: str | None, allow: Callable[[Run], bool], marked_retry: bool
    ) -> Match | None:
        def take(found: list[Step], *, unsaved: bool = True) -> Match | None:
            self._bring_in(found, history, run_id)
            ids = {step.id for step in found}

            def trust(tip: Tip) -> bool:
                return tip.step_id in ids or (unsaved and not tip.saved)

            return self._conversations.take(history, run_id, allow, marked_retry=marked_retry, trust=trust)

        echo = next(history.echoes(), None)
        if (
            echo
            and run_id is None
            and not (marked_retry or history.previous_response or history.conversation)
        ):
            # Many open steps may have been asked the same, and all would be loaded. Few gave this reply.
            found = self._store.steps.by_keys(None, history=None, reply=echo.key, failed=history.key)
            if any(step.history_key == echo.asked for step in found) and (
                match := take(found, unsaved=False)
            ):
                return match
        found = self._latest_steps(history, run_id, marked_retry)
        if not marked_retry and echo is None:
            found += self._store.steps.by_keys(run_id, history=None, reply=None, failed=history.key)
        if (match := take(found)) is None and run_id is None and echo:
            return take(self._earlier_steps(history))
        return match

    def _restore_branch(self, history: History) -> None:
        """The agent may be asking again for a turn that another replica has answered."""
        echo = next(history.echoes(), None)
        step = self._store.steps.with_text(echo.asked, echo.key) if echo else None
        if echo and step and (run := self._runs.find(step.run_id)):
            tip = Tip.of(step.id, run, History(step.request), step.started_at, step.injections)
            self._conversations.note_passed(echo, tip)

    def _degraded(self, place: Place) -> Place:
        self._counters.warn("degraded", "pins_unreadable")
        self._runs.change(place.run, degraded=True)
        place.settled = True
        return place


def _any_run(run: Run) -> bool:
    return True
