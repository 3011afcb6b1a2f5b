"""The recorded steps that went well, which mark out where a guideline applies and where it ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from surefoot.embeddings.embedder import Embedder
from surefoot.guidelines.agent_version import Seen, version_of
from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.protocols.history import History
from surefoot.records import Guideline, Json, Run, Situation, Step
from surefoot.store import Store


@dataclass(slots=True)
class Neighbour:
    situation: Situation
    replies: list[Json] = field(default_factory=list)  # each that went well here; none for a counter-example

    def as_situation(self, *, applies: bool) -> Situation:
        return replace(self.situation, applies=applies)


class Neighbours:
    """An agent's latest steps, read once and embedded only for the cues that are asked about."""

    def __init__(self, store: Store, embedder: Embedder, steps: Iterable[Step]) -> None:
        self._embedder = embedder
        self._by_cue: dict[str, dict[str, Neighbour]] = defaultdict(dict)
        self.versions: dict[str, list[Seen]] = defaultdict(list)  # by cue, newest first
        run_of = cache(store.runs.get)
        for step in steps:
            history = History(step.request)
            self.versions[history.cue].append(Seen(version_of(step), step.id, step.run_id))
            if (run := run_of(step.run_id)) and step.response.replies and went_well(run, step):
                fresh = Neighbour(Situation(history.situation, step_id=step.id))
                known = self._by_cue[history.cue].setdefault(history.situation, fresh)
                if step.response.replies[0] not in known.replies:
                    known.replies.append(step.response.replies[0])

    def nearest(self, guideline: Guideline) -> Iterator[tuple[float, Neighbour]]:
        """Others, by similarity to a guideline's examples. Its counter-examples stay in, however old."""
        examples = guideline.examples
        against = {each.text: Neighbour(each) for each in guideline.counter_examples}
        own = {example.text for example in examples}
        others = [near for text, near in (self._by_cue[guideline.cue] | against).items() if text not in own]
        if others:
            found = [near.situation for near in others]
            fill_vectors([*examples, *found], self._embedder)
            similarity = (vectors_of(found) @ vectors_of(examples).T).max(axis=1)
            for index in (-similarity).argsort(kind="stable"):
                yield float(similarity[index]), others[index]


def went_well(run: Run, step: Step) -> bool:
    """With no outcome, a step that is not known to flip gets the benefit of the doubt, and is protected."""
    if run.passed is not None:
        return run.passed
    return step.probe is None or len(step.probe.groups) <= 1
