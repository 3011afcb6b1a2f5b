"""Chooses a guideline's examples and counter-examples from the steps nearest to its source."""

from itertools import islice

from surefoot.learning.evidence import Flip, Option
from surefoot.learning.neighbours import Neighbour
from surefoot.learning.recorded import Recorded
from surefoot.learning.trial import Trial
from surefoot.records import PRUNED, Guideline

MAX_EXAMPLES = 8
MAX_COUNTER_EXAMPLES = 32
# So many are replayed of the steps that went well with its decision, and of those with another.
REPLAYED = 2
# Kept clear of the counter-examples by a guideline that changes steps that it should not match.
MARGIN = 0.02
# With no counter-example to say where it ends, it matches only what is plainly alike.
UNBOUNDED_THRESHOLD = 0.5


class Scope:
    """Where a guideline that favours `preferred` should match."""

    def __init__(self, recorded: Recorded, flip: Flip, preferred: Option) -> None:
        self._recorded = recorded
        self._flip = flip
        self._preferred = preferred
        self._nearest = recorded.neighbours(flip.run.agent).nearest
        self._threshold = recorded.settings.inject.min_similarity

    def fit(self, guideline: Guideline, trial: Trial) -> bool:
        """Set a new guideline's situations. False if it spoils most of the steps that it is meant for."""

        def disturbs(near: Neighbour) -> bool | None:
            steps = self._recorded.store.steps.get([near.situation.step_id or ""])
            return trial.disturbs(guideline, steps[0], near.replies) if steps else None

        alike, unlike = list[Neighbour](), list[Neighbour]()
        for similarity, near in self._nearest(guideline):
            if similarity < self._threshold or (len(alike) >= MAX_EXAMPLES and len(unlike) >= REPLAYED):
                break
            (alike if self._agrees(near) else unlike).append(near)
        verdicts = [(near, disturbs(near)) for near in alike[:REPLAYED]]
        spoilt = [near for near, verdict in verdicts if verdict]
        unharmed = [near for near, verdict in verdicts if verdict is False]
        if len(spoilt) >= REPLAYED:
            return False
        # Those that were not replayed are trusted only if all that were came through.
        examples = alike[:MAX_EXAMPLES] if len(unharmed) == len(verdicts) else unharmed
        guideline.situations += [near.as_situation(applies=True) for near in examples]
        guideline.situations += [near.as_situation(applies=False) for near in spoilt]
        forceful = any(disturbs(near) is not False for near in unlike[:REPLAYED])
        guideline.margin = MARGIN if forceful or not unlike else 0.0
        self.narrow(guideline)
        return True

    def narrow(self, guideline: Guideline) -> None:
        """Keep it from the nearest steps that went well with another decision. Calls no model."""
        differing = (near for _, near in self._nearest(guideline) if not self._agrees(near))
        against = [near.as_situation(applies=False) for near in islice(differing, MAX_COUNTER_EXAMPLES)]
        # A pruned step can no longer be found, but it still says where the guideline ends.
        against += [each for each in guideline.counter_examples if each.text == PRUNED]
        guideline.situations = guideline.examples + against
        guideline.floor = None if against else max(UNBOUNDED_THRESHOLD, self._threshold)

    def _agrees(self, near: Neighbour) -> bool:
        favours, comparer = self._flip.favours, self._recorded.comparer
        return bool(near.replies) and all(favours(self._preferred, each, comparer) for each in near.replies)
