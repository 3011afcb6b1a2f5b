"""The recorded steps that went well, which mark out where a guideline applies and where it ends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from surefoot.embedder import Embedder
from surefoot.guidelines.reach import fill_vectors, vectors_of
from surefoot.pipeline.history import History
from surefoot.records import Json, Run, Situation, Step
from surefoot.store import RunFilter, Store

RECENT_STEPS = 2000
MAX_COUNTER_EXAMPLES = 32


@dataclass(slots=True)
class _Neighbour:
    situation: Situation
    replies: list[Json]


class Neighbours:
    """An agent's latest steps, read once and embedded only for the cues that are asked about."""

    def __init__(self, store: Store, embedder: Embedder, agent: str) -> None:
        self._embedder = embedder
        self._by_cue: dict[str, dict[str, _Neighbour]] = {}
        runs: dict[str, Run | None] = {}
        for step in store.steps.each(store.steps.newest(RunFilter(agent=agent), limit=RECENT_STEPS)):
            if step.run_id not in runs:
                runs[step.run_id] = store.runs.get(step.run_id)
            if (run := runs[step.run_id]) and _went_well(run, step):
                history = History(step.request)
                fresh = _Neighbour(Situation(history.situation, applies=False, step_id=step.id), [])
                known = self._by_cue.setdefault(history.cue, {}).setdefault(history.situation, fresh)
                known.replies += [reply for reply in step.response.replies[:1] if reply not in known.replies]

    def counter_examples(
        self, cue: str, examples: list[Situation], *, known: list[Situation], agrees: Callable[[Json], bool]
    ) -> list[Situation]:
        """The situations nearest to the `examples` that went well with another decision.

        Those `known` already stay in the running, however old their steps are by now.
        """
        candidates = self._by_cue.get(cue, {}) | {each.text: _Neighbour(each, []) for each in known}
        own = {example.text for example in examples}
        others = [near for text, near in candidates.items() if text not in own]
        if not others:
            return []
        situations = [near.situation for near in others]
        fill_vectors([*examples, *situations], self._embedder)
        nearness = (vectors_of(situations) @ vectors_of(examples).T).max(axis=1)
        nearest_first = (others[index] for index in (-nearness).argsort(kind="stable"))
        differing = (near for near in nearest_first if not (near.replies and all(map(agrees, near.replies))))
        return [near.situation for near in islice(differing, MAX_COUNTER_EXAMPLES)]


def _went_well(run: Run, step: Step) -> bool:
    """With no outcome, a step that is not known to flip gets the benefit of the doubt, and is protected."""
    if run.passed is not None:
        return run.passed
    return step.probe is None or len(step.probe.groups) <= 1
