"""The recorded steps that went well, which mark out where a guideline applies and where it ends."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from surefoot.embeddings.embedder import Embedder
from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.guidelines.setting import Setting, setting_of
from surefoot.protocols.history import History
from surefoot.records import Json, Run, Situation, Step
from surefoot.store import RunFilter, Store

RECENT_STEPS = 2000


@dataclass(slots=True)
class Neighbour:
    situation: Situation
    replies: list[Json] = field(default_factory=list)  # each that went well here; none for a known limit

    def as_situation(self, *, applies: bool) -> Situation:
        return replace(self.situation, applies=applies)


class Neighbours:
    """An agent's latest steps, read once and embedded only for the cues that are asked about."""

    def __init__(self, store: Store, embedder: Embedder, agent: str) -> None:
        self._embedder = embedder
        self._by_cue: dict[str, dict[str, Neighbour]] = {}
        self.settings: dict[str, list[Setting]] = {}  # by cue, newest first
        runs: dict[str, Run | None] = {}
        for step in store.steps.each(store.steps.newest(RunFilter(agent=agent), limit=RECENT_STEPS)):
            if step.run_id not in runs:
                runs[step.run_id] = store.runs.get(step.run_id)
            history = History(step.request)
            self.settings.setdefault(history.cue, []).append(setting_of(step))
            if (run := runs[step.run_id]) and step.response.replies and _went_well(run, step):
                fresh = Neighbour(Situation(history.situation, step_id=step.id))
                known = self._by_cue.setdefault(history.cue, {}).setdefault(history.situation, fresh)
                if step.response.replies[0] not in known.replies:
                    known.replies.append(step.response.replies[0])

    def nearest(self, cue: str, situations: list[Situation]) -> Iterator[tuple[float, Neighbour]]:
        """Others, by similarity to a guideline's examples. Its counter-examples stay in, however old."""
        examples = [each for each in situations if each.applies]
        limits = {each.text: Neighbour(each) for each in situations if not each.applies}
        own = {example.text for example in examples}
        others = [near for text, near in (self._by_cue.get(cue, {}) | limits).items() if text not in own]
        if others:
            found = [near.situation for near in others]
            fill_vectors([*examples, *found], self._embedder)
            nearness = (vectors_of(found) @ vectors_of(examples).T).max(axis=1)
            for index in (-nearness).argsort(kind="stable"):
                yield float(nearness[index]), others[index]


def _went_well(run: Run, step: Step) -> bool:
    """With no outcome, a step that is not known to flip gets the benefit of the doubt, and is protected."""
    if run.passed is not None:
        return run.passed
    return step.probe is None or len(step.probe.groups) <= 1
