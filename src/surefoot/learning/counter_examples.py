"""Chooses a guideline's examples and counter-examples from the steps nearest to its source."""

from collections import defaultdict
from itertools import chain, islice, zip_longest

from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.learning.evidence import Flip, Option
from surefoot.learning.neighbours import Neighbour, went_well
from surefoot.learning.peers import Peer, case_of
from surefoot.learning.recorded import Recorded
from surefoot.learning.trial import Trial
from surefoot.records import PRUNED, Guideline, Situation

MAX_EXAMPLES = 8
MAX_COUNTER_EXAMPLES = 32
# So many are replayed of the steps that went well with its decision, and of those with another.
REPLAYED = 2
# Kept clear of the counter-examples by a guideline that changes steps that it should not match.
MARGIN = 0.02
# With no counter-example to say where it ends, it matches only what is plainly alike.
UNBOUNDED_THRESHOLD = 0.5
# For a guideline about a write: the fewest other cases that can show it to be safe, and the most replayed.
MIN_NEIGHBOURS = 4
REPLAYED_WRITES = 12
# Texts this similar differ only in their details.
_NARROWEST = 0.95


def has_neighbours(recorded: Recorded, flip: Flip) -> bool:
    return len(_went_well(recorded, flip)) >= MIN_NEIGHBOURS


def _went_well(recorded: Recorded, flip: Flip) -> list[Peer]:
    """One step of each other case at the same place."""
    own = case_of(flip.history)
    peers = (each for each in recorded.peers(flip) if each.case != own and went_well(each.run, each.step))
    return list({each.case: each for each in peers}.values())


class Scope:
    """Where a guideline that favours `preferred` should match."""

    def __init__(self, recorded: Recorded, flip: Flip, preferred: Option) -> None:
        self._recorded = recorded
        self._flip = flip
        self._preferred = preferred
        self._nearest = recorded.neighbours(flip.run.agent).nearest
        self._threshold = recorded.settings.inject.min_similarity
        self._is_write = recorded.is_about_a_write(flip)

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
        return not self._is_write or self._spares_writes(guideline, trial)

    def narrow(self, guideline: Guideline) -> None:
        """Keep it from the nearest steps that went well with another decision. Calls no model."""
        differing = (near for _, near in self._nearest(guideline) if not self._agrees(near))
        against = [near.as_situation(applies=False) for near in islice(differing, MAX_COUNTER_EXAMPLES)]
        # A pruned step can no longer be found, but it still says where the guideline ends.
        against += [each for each in guideline.counter_examples if each.text == PRUNED]
        guideline.situations = guideline.examples + against
        least = guideline.floor if self._is_write else None
        bounded = against and not self._is_write
        guideline.floor = None if bounded else max(UNBOUNDED_THRESHOLD, self._threshold, least or 0)

    def _spares_writes(self, guideline: Guideline, trial: Trial) -> bool:
        """Replay the nearest cases of each action, and raise its threshold above any that it changes.

        A counter-example would keep out that one case, but not the next customer who is like it.
        Where too few are near enough to show that it is safe, it is kept to the words of its examples.
        """
        peers = _went_well(self._recorded, self._flip)
        situations = [Situation(each.history.situation) for each in peers]
        fill_vectors([*guideline.situations, *situations], self._recorded.embedder)
        nearness = (vectors_of(situations) @ vectors_of(guideline.examples).T).max(axis=1).tolist()
        by_action: dict[tuple[str, ...], list[tuple[float, Peer]]] = defaultdict(list)
        for similarity, peer in sorted(zip(nearness, peers, strict=True), key=lambda each: -each[0]):
            by_action[peer.decision.tools].append((similarity, peer))
        # After a look-up the facts decide, and a threshold on words says nothing of those.
        looked_up = any(self._recorded.checker.context(self._flip.step.request).results())
        in_turn = filter(None, chain(*zip_longest(*by_action.values())))
        floor, spared = guideline.floor or 0, []
        for similarity, peer in islice(in_turn, REPLAYED_WRITES):
            if looked_up or similarity >= floor:
                if trial.disturbs(guideline, peer.step, peer.step.response.replies, strictly=True) is False:
                    spared.append(similarity)
                elif looked_up or (floor := similarity + MARGIN) > _NARROWEST:
                    return False
        shown_safe = looked_up or sum(similarity >= floor for similarity in spared) >= MIN_NEIGHBOURS
        guideline.floor = floor if shown_safe else _NARROWEST
        return True

    def _agrees(self, near: Neighbour) -> bool:
        favours, comparer = self._flip.favours, self._recorded.comparer
        return bool(near.replies) and all(favours(self._preferred, each, comparer) for each in near.replies)
