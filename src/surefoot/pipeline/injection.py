"""Chooses the guidelines for a call, and pins their text before it is sent."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial

from surefoot.background import Workers
from surefoot.config import SteadySettings
from surefoot.guidelines.agent_version import AgentVersion
from surefoot.guidelines.facts import facts_of
from surefoot.guidelines.prompt import as_injected
from surefoot.guidelines.retrieval import Query
from surefoot.learning.background import BackgroundLearning
from surefoot.pipeline.runs import LiveRuns
from surefoot.pipeline.tracking import TrackedCall, as_injections
from surefoot.protocols import PROTOCOLS
from surefoot.records import CONTROL, Guideline, Injection, Pin, Placement
from surefoot.steadying.context import Context
from surefoot.store import Store
from surefoot.telemetry.monitoring import Counters

_SUMMARY = re.compile(r"\b(?:summary|summari[sz]ed|recap|so far|(?:earlier|previous) conversation)\b", re.I)


@dataclass
class Injector:
    store: Store
    runs: LiveRuns
    learning: BackgroundLearning
    counters: Counters
    waiters: Workers  # where async calls wait for `inject`
    steady: SteadySettings

    def query(self, call: TrackedCall) -> Query | None:
        """What to retrieve with, or None where no guideline could be injected. It never waits."""
        request, history, position, conditions, *_ = call
        run = position.run
        concerned = conditions.guided or (run.arm == CONTROL and _is_evidence(call))
        if not concerned or run.revision == 0 or position.settled or history.newest is None:
            return None
        with self.runs.guard(run, "retrieval"):
            agent, revision = call.sub_agent or run.agent, run.revision or 0
            first_sight = position.parent is None and not position.injections
            if not conditions.library.could_apply(agent, history.cue, revision, first_sight=first_sight):
                return None
            context = Context(request, self.steady)
            query = Query(
                agent=agent,
                version=AgentVersion.of(request),
                cue=history.cue,
                situation=history.situation,
                revision=revision,
                first_sight=first_sight,
                compared=run.assignment != "mode",
                given=position.injections,
                tools=frozenset(context.tools),
                facts=cache(partial(facts_of, context, history)),
            )
            if query.situation:
                if conditions.guided:
                    return query
                self.learning.match_later(run, query, conditions.library)
        return None

    def inject(self, call: TrackedCall, query: Query) -> tuple[Injection, ...]:
        """The text to add, once it is on disk. Nothing if that fails."""
        run, history = call.position.run, call.history
        pins = []
        with self.runs.guard(run, "retrieval"):
            if call.named and query.first_sight and _is_summary(call):
                earlier = self.store.pins.of_run(run.id)
                query = replace(query, carried=tuple(name for pin in earlier for name in pin.guidelines))
            selected = call.conditions.library.select(query)
            if _is_evidence(call):
                self.learning.note_matches(run, selected)
            placed: dict[Placement, list[Guideline]] = {}
            for guideline in selected:
                # Past the opening, the system text has been sent and may not change.
                begins = history.is_opening or guideline.id in query.carried
                placed.setdefault(guideline.placement if begins else "step", []).append(guideline)
            pins = [_pin(call, where, chosen) for where, chosen in placed.items()]
        if pins:
            with self.runs.guard(run, "pinning"):
                # Within a provider's conversation, the same words twice have the same anchor.
                given = {added.text for added in call.position.injections}
                pins = [pin for pin in self.store.pins.commit(replace(run), pins) if pin.text not in given]
                for pin in pins:
                    self.counters.add("injections", pin.placement, len(pin.guidelines))
                return as_injections(pins, history)
        return ()

    def pin_repair(self, call: TrackedCall, text: str) -> bool:
        """Commit the text of a repair whose reply is about to be used. False if another stands there."""
        pin = Pin(call.position.run.id, call.history.key, "repair", text, (), ())
        return self.store.pins.commit(replace(call.position.run), [pin]) == [pin]


def _pin(call: TrackedCall, where: Placement, chosen: list[Guideline]) -> Pin:
    ids, versions = tuple(each.id for each in chosen), tuple(each.version for each in chosen)
    return Pin(call.position.run.id, call.history.key, where, as_injected(chosen), ids, versions)


def _is_summary(call: TrackedCall) -> bool:
    """Whether a conversation that was not seen before carries on from one that was."""
    request, history = call.request, call.history
    texts = (PROTOCOLS[request.protocol].system_text(request), *(turn.text for turn in history.turns))
    return not history.is_opening or bool(history.last_echo) or any(map(_SUMMARY.search, texts))


def _is_evidence(call: TrackedCall) -> bool:
    """Whether the run's outcome may be put down to the guidelines that it met."""
    return call.position.run.assignment != "mode" and call.conditions.isolated
