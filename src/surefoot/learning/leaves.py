"""Finds the facts under which an action is right, from recorded steps, a few outcomes and fresh samples."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from surefoot.decisions.actions import Naming
from surefoot.decisions.decision import read_decision
from surefoot.guidelines.conditions import (
    Conditions,
    around,
    both,
    clear_of_failures,
    hold,
    leading_to,
    likeliest_exception,
    within_policy,
)
from surefoot.guidelines.facts import ANSWER, Facts, Value
from surefoot.learning.peers import Peer
from surefoot.learning.trial import Replay, Trial
from surefoot.records import Json

MAX_RESAMPLED = 100
# The chance that any step which only flipped is taken for one that decides otherwise for a reason.
_MISTAKEN = 0.01
_DRAWS = range(10, 61)
# Runs also fail at other steps, so a right action need not always pass.
_MIN_PASS_RATE = 2 / 3
# An action that the agent mostly does not take needs this many outcomes in its favour.
_AGAINST_HABIT = 3
# A group of steps is an exception if fresh samples of it take the action this much less often.
_EXCEPTIONAL = 0.2
_EXCEPTION_SAMPLES = 30
_MAX_SUSPECTS = 6


class Bounds(NamedTuple):
    conditions: Conditions
    stated: Conditions  # those that keep recorded steps out
    examples: list[Peer]
    unexplained: list[Peer]  # they meet the conditions, and went well with another action


@dataclass
class Leaf:
    """The steps at one place whose facts give no sign that an action is likelier in some than in others."""

    action: str
    naming: Naming
    path: Conditions
    made: list[Peer] = field(default_factory=list)
    differed: list[Peer] = field(default_factory=list)
    outside: list[Peer] = field(default_factory=list)
    anywhere: list[Peer] = field(default_factory=list)  # all that took the action, inside or not

    @classmethod
    def of(cls, facts: Facts, taken: dict[Peer, str], action: str, naming: Naming) -> "Leaf":
        """The one that these facts lead to, given the action that each peer has taken."""
        # Repeats of one task would make any fact of it look like a cause.
        cases = {(peer.case, took): (peer.facts, took == action) for peer, took in taken.items()}
        leaf = cls(action, naming, leading_to(facts, list(cases.values())))
        for peer, took in taken.items():
            inside = leaf.made if took == action else leaf.differed
            (inside if hold(leaf.path, peer.facts) else leaf.outside).append(peer)
        leaf.anywhere = [peer for peer, took in taken.items() if took == action]
        return leaf

    @property
    def share(self) -> float:
        return len(self.made) / (len(self.made) + len(self.differed))

    @property
    def support(self) -> int:
        """How many outcomes speak for the action, or 0 if they are not enough to go by."""
        made, differed = (Counter(each.run.passed for each in peers) for peers in (self.made, self.differed))
        support = made[True] + differed[False]
        passes = made[True] >= max(_MIN_PASS_RATE * (made[True] + made[False]), 1)
        # Where another action has passed too, `bounds` must find the fact that sets those runs apart.
        matters = differed[False] > 0 or differed[True] < made[True]
        return support if passes and matters and (self.share > 1 / 2 or support >= _AGAINST_HABIT) else 0

    def takes(self, peer: Peer, reply: Json) -> bool:
        decision = read_decision(reply)
        return decision is not None and self.naming.of(decision, peer.masker) == self.action

    def replay(self, peer: Peer) -> Replay:
        return Replay(peer.step, lambda replies: [self.takes(peer, each) for each in replies])

    def bounds(self, trial: Trial) -> Bounds:
        """Resample the steps that took another action. Those that keep to it are counter-examples."""
        made = [each for each in self.made if each.run.passed is not False]
        proven = next(each for each in made if each.run.passed)
        draws = {each: [True] for each in made}
        steady = [each for each in self.differed if each.run.passed]
        flipping = {each.case for each in self.made} | {
            it.case for it in self.differed if it.run.passed is False
        }
        others = distinct([each for each in self.differed if not each.run.passed])[:MAX_RESAMPLED]
        enough = _draws_to_tell(self.share, len(others))
        for peer in others:
            if peer.case in flipping:
                draws[peer] = [False]
            elif (tally := trial.unguided(self.replay(peer), enough, until=2)).hits >= 2:
                draws[peer] = [False, *_each(tally.hits, tally.samples)]
            else:
                steady.append(peer)
        path = self._without_exceptions(proven, draws, trial)
        cases = [(each.facts, each in draws) for each in (*draws, *steady) if hold(path, each.facts)]
        path = short_of_failures(both(path, leading_to(proven.facts, cases)), self.made)
        passed = [each.facts for each in made if each.run.passed and hold(path, each.facts)]
        path = within_policy(path, passed, proven.context.instructions)
        examples = [each for each in draws if hold(path, each.facts)]
        if proven.facts[ANSWER] == "yes" and all(each.facts[ANSWER] != "no" for each in examples):
            path.setdefault(ANSWER, ["yes", "other"])
        failed = [each for each in self.made if each.run.passed is False]
        left_out = [*steady, *self.outside, *(it for it in (*draws, *failed) if not hold(path, it.facts))]
        own, apart, anywhere = ([it.facts for it in peers] for peers in (examples, left_out, self.anywhere))
        conditions, stated = around(own, path, apart, anywhere)
        for fact, test in stated.items():
            for side in test if isinstance(test, dict) else ():
                test[side] = conditions[fact][side] = self._sure_end(fact, side, examples, trial)
                examples = [each for each in examples if hold(conditions, each.facts)]
        # One of these can sink the guideline, so it must keep to its action a second time.
        unexplained = [
            each
            for each in steady
            if hold(conditions, each.facts)
            and (each.run.passed or trial.unguided(self.replay(each), enough, until=2).hits < 2)
        ]
        return Bounds(conditions, stated, examples, unexplained)

    def _sure_end(self, fact: str, side: str, examples: list[Peer], trial: Trial) -> Value:
        """The outermost examples of a range may be slips from past the true limit, so resample them."""
        ends = sorted({each.facts[fact] or 0.0 for each in examples}, reverse=side == "max")
        for end in ends[:_MAX_SUSPECTS]:
            there = [each for each in examples if each.facts[fact] == end]
            if any(each.run.passed and each in self.made for each in there):
                return end
            if _share(self._afresh(there, trial)) >= self.share - _EXCEPTIONAL / 2:
                return end
        return ends[min(_MAX_SUSPECTS, len(ends) - 1)]

    def _afresh(
        self, peers: list[Peer], trial: Trial, samples: int = _EXCEPTION_SAMPLES
    ) -> dict[Peer, list[bool]]:
        peers = peers[:samples]
        count = math.ceil(samples / len(peers))
        tallies = {peer: trial.unguided(self.replay(peer), count) for peer in peers}
        return {peer: _each(tally.hits, tally.samples) for peer, tally in tallies.items()}

    def _without_exceptions(self, proven: Peer, draws: dict[Peer, list[bool]], trial: Trial) -> Conditions:
        """A small group that is owed another action may flip too, and then shows only in further samples."""
        path, cleared = dict(self.path), 0
        for _ in range(_MAX_SUSPECTS):
            inside = [each for each in draws if hold(path, each.facts)]
            seen = [(peer.facts, hit) for peer in inside for hit in draws[peer]]
            if cleared == 2 or (condition := likeliest_exception(proven.facts, seen)) is None:
                break
            suspects = [each for each in inside if not hold(condition, each.facts)]
            kept = [each for each in inside if hold(condition, each.facts)]
            if len(kept) < len(suspects):  # a lucky few, and most of the guideline's use is at stake
                fresh, usual = (
                    self._afresh(each, trial, 3 * _EXCEPTION_SAMPLES) for each in (suspects, kept)
                )
            else:
                fresh, usual = self._afresh(suspects, trial), {each: draws[each][:1] for each in kept}
            for peer, drawn in fresh.items():
                draws[peer] += drawn
            if _share(fresh) < _share(usual) - _EXCEPTIONAL:
                path = both(path, condition)
            else:
                cleared += 1
        return path


def short_of_failures(conditions: Conditions, made: Sequence[Peer]) -> Conditions:
    """The agent may take an action out of habit where it is wrong, which only a failed run can show."""
    inside = [each for each in made if hold(conditions, each.facts)]
    cases = [(each.facts, each.run.passed) for each in inside]
    return (
        both(conditions, clear_of_failures(cases, inside[0].context.instructions)) if inside else conditions
    )


def distinct(peers: Sequence[Peer]) -> list[Peer]:
    """The first of each case."""
    first: dict[Hashable, Peer] = {}
    for peer in peers:
        first.setdefault(peer.case, peer)
    return list(first.values())


def _share(draws: dict[Peer, list[bool]]) -> float:
    return fmean(hit for hits in draws.values() for hit in hits)


def _each(hits: int, samples: int) -> list[bool]:
    return [at < hits for at in range(samples)]


def _draws_to_tell(share: float, steps: int) -> int:
    """After which a step that takes an action this often has almost surely taken it twice."""
    enough = (n for n in _DRAWS if steps * (1 - share) ** (n - 1) * (1 - share + n * share) <= _MISTAKEN)
    return next(enough, _DRAWS[-1])
