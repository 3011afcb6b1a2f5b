"""Finds a request's run where replicas share the store, and any of them may have taken the last step."""

from dataclasses import replace

from surefoot.pipeline.conversations import Lookup, Position
from surefoot.pipeline.runs import Labels
from surefoot.pipeline.tracking import Tracker
from surefoot.protocols.history import History
from surefoot.records import Run, Step
from surefoot.store.steps import MAX_CANDIDATES


class SharedTracker(Tracker):
    """A step that this process remembers may have been continued elsewhere, so the store is asked first."""

    def _in_run(self, run: Run, lookup: Lookup) -> Position:
        if run.model is None and lookup.history.is_opening:
            return Position(run)
        if not lookup.marked_retry and (position := self._last_turn(lookup)):
            return position
        may_have_pins = self._may_have_pins(run, lookup.history)
        try:
            if position := self._stored(lookup):
                return position
            return self._from_pins(run, lookup.history) if may_have_pins else Position(run)
        except Exception as error:
            self.counters.failed("store", error)
        position = self.conversations.take(lookup) or Position(run)
        return self._degraded(position) if may_have_pins and self._expects_pins(run) else position

    def _by_history(self, labels: Labels, lookup: Lookup) -> Position:
        history = lookup.history
        # The first attempt may have died with its replica, and other runs of the task open just the same.
        lookup.marked_retry &= not history.is_opening
        try:
            if (position := self._stored(lookup)) is None:
                self._restore_branch(history)
            return self._unnamed(labels, history, position)
        except Exception as error:
            self.counters.failed("store", error)
        if position := self._last_turn(lookup):
            return self._unnamed(labels, history, position)
        position = self._unnamed(labels, history, self.conversations.take(lookup))
        return position if history.is_opening else self._degraded(position)

    def _last_turn(self, lookup: Lookup) -> Position | None:
        """The step whose reply the request repeats last, if this process took it: none can be later."""
        if (echo := lookup.history.last_echo) is None or lookup.history.is_chained:
            return None
        return self.conversations.take(replace(lookup, marked_retry=False), lambda tip: tip.key == echo.asked)

    def _stored(self, lookup: Lookup) -> Position | None:
        def take(found: list[Step], *, unsaved: bool = True) -> Position | None:
            self._restore(found, lookup)
            ids = {step.id for step in found}
            cut_short = len(ids) >= MAX_CANDIDATES  # then a step that is not listed may still be open
            return self.conversations.take(
                lookup, lambda tip: tip.step_id in ids or cut_short or (unsaved and not tip.saved)
            )

        history, echo, run_id = lookup.history, lookup.history.last_echo, lookup.run_id
        if echo and run_id is None and not (lookup.marked_retry or history.is_chained):
            # Many open steps may have been asked the same, and all would be loaded. Few gave this reply.
            found = self.store.steps.by_keys(None, history=None, reply=echo.key, failed=history.key)
            follows = any(step.history_key == echo.asked for step in found)
            if follows and (position := take(found, unsaved=False)):
                return position
        found = self._latest_steps(lookup)
        if not lookup.marked_retry and echo is None:
            found += self.store.steps.by_keys(run_id, history=None, reply=None, failed=history.key)
        if (position := take(found)) is None and run_id is None and echo:
            return take(self._earlier_steps(history))
        return position

    def _restore_branch(self, history: History) -> None:
        """The agent may be asking again for a turn that another replica has answered."""
        echo = history.last_echo
        step = self.store.steps.with_text(echo.asked, echo.key) if echo else None
        if echo and step and (tip := self._tip_of(step)):
            self.conversations.note_passed(echo, tip)
