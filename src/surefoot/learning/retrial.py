"""A trial that a person asks for: of any guideline, on the recent steps that it would match."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Literal, NamedTuple

from surefoot.decisions.decision import read_decision
from surefoot.divergence.points import writes
from surefoot.errors import InputError
from surefoot.guidelines.conditions import hold
from surefoot.guidelines.matching import fill_vectors, match_score, vectors_of
from surefoot.learning.leaves import distinct
from surefoot.learning.peers import Peer
from surefoot.learning.recorded import Recorded
from surefoot.learning.trial import Tally, Trial, deciding_as, is_a_rise
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of
from surefoot.records import ANY_STEP, Guideline, Json, Situation

REPLAYED = 12


class Replayed(NamedTuple):
    """One step, with its commonest decision without the guideline and with it."""

    run: str
    step: str
    passed: bool | None
    before: str
    after: str
    changed: bool  # more than chance would
    write: bool


class Retrial(NamedTuple):
    matched: int
    steps: list[Replayed]
    baseline: Tally  # of samples that made a decision known to pass
    guided: Tally

    def as_json(self) -> Json:
        steps = [each._asdict() for each in self.steps]
        tallies = {"baseline": asdict(self.baseline), "guided": asdict(self.guided)}
        return {"verdict": self.verdict, "matched": self.matched, **tallies, "steps": steps}

    @property
    def verdict(self) -> Literal["helps", "harms", "unclear", "ungraded"]:
        if not self.baseline.samples:
            return "ungraded"
        if any(each.changed and each.passed for each in self.steps) or is_a_rise(self.guided, self.baseline):
            return "harms"
        return "helps" if is_a_rise(self.baseline, self.guided) else "unclear"


def matching_steps(recorded: Recorded, guideline: Guideline) -> list[Peer]:
    """Of its agent's recent steps that can be replayed, newest first. Calls no model."""
    near = [
        peer
        for peer in recorded.peers_of(guideline.agent)
        if guideline.cue in (ANY_STEP, peer.history.cue)
        and peer.history.situation
        and (not guideline.conditions or hold(guideline.conditions, peer.facts))
    ]
    situations = [Situation(peer.history.situation) for peer in near]
    fill_vectors([*guideline.situations, *situations], recorded.embedder)
    threshold = recorded.settings.inject.min_similarity
    scores = (match_score(guideline, vector, threshold) for vector in vectors_of(situations))
    return [peer for peer, score in zip(near, scores, strict=True) if score is not None]


def try_guideline(recorded: Recorded, prober: Prober, guideline: Guideline) -> Retrial:
    """Graded steps come first. Raises BudgetError or ModelError."""
    if not (matched := matching_steps(recorded, guideline)):
        raise InputError(
            f"{guideline.id} matches no recent step of agent {guideline.agent} that can be replayed. "
            "Record runs that it is meant for, or change its situation with `guidelines edit --when`."
        )
    alike = [each for each in matched if route_of(each.step) == route_of(matched[0].step)]
    peers = distinct(sorted(alike, key=lambda each: each.run.passed is None))[:REPLAYED]
    trial = Trial(prober, None, matched[0].step)
    steps, baseline, guided = [], Tally(), Tally()
    for peer in peers:
        others = tuple(each for each in peer.step.injections if guideline.id not in each.guidelines)
        step = replace(peer.step, injections=others)
        proven = recorded.flip_at(step).proven
        good = [proven.reply] if proven else []
        judge = deciding_as(recorded.comparer.at(step.request), good)
        without, with_it = trial.both_ways(guideline, step)
        if good:
            baseline.add(judge(without))
            guided.add(judge(with_it))
        steps.append(_compared(recorded, peer, without, with_it))
    done = Retrial(len(matched), steps, baseline, guided)
    # A learned text keeps the trial that admitted it. This one must not let it into a new model or prompt.
    stored = recorded.store.guidelines.get(guideline.id)
    if baseline.samples and stored.text == guideline.text and stored.approved and not stored.kind.one_version:
        trial.note(guideline, done.verdict == "helps", baseline, guided)
        stored.trial = trial.record()
        recorded.store.guidelines.revise(stored)
    return done


def _compared(recorded: Recorded, peer: Peer, without: list[Json], with_it: list[Json]) -> Replayed:
    replies = [*without, *with_it]
    groups = recorded.comparer.at(peer.step.request).compare(replies).groups
    before = Counter({group[0]: sum(at < len(without) for at in group) for group in groups})
    after = Counter({group[0]: sum(at >= len(without) for at in group) for group in groups})
    old, new = (max(counts, key=counts.__getitem__, default=None) for counts in (before, after))
    decisions = [None if at is None else read_decision(replies[at]) for at in (old, new)]
    rose = new is not None and is_a_rise(Tally(before[new], len(without)), Tally(after[new], len(with_it)))
    kept = peer.run.passed and new is not None and recorded.as_recorded(peer.step).judge([replies[new]])[0]
    first, second = (each.describe() if each else "no usable reply" for each in decisions)
    write = any(writes(peer.context, each) for each in decisions if each)
    changed = rose and old != new and not kept
    return Replayed(peer.run.id, peer.step.id, peer.run.passed, first, second, changed, write)
