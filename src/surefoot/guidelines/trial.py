"""Replays a step with and without a guideline, to see whether it helps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from surefoot.errors import ModelError
from surefoot.guidelines.evidence import Flip, Option
from surefoot.guidelines.wording import block
from surefoot.providers import Provider
from surefoot.records import Injection, Placement
from surefoot.stability.probing import Prober
from surefoot.stats.exact import chance_of_such_a_rise

MAX_ROUNDS = 4
# A guideline must make the preferred decision this common, and chance must be this poor a reason.
MIN_SHARE = 0.8
SIGNIFICANCE = 0.025
_HOPELESS_SHARE = 0.6


@dataclass(slots=True)
class Tally:
    """An empty or cut-off reply is a miss here: a guideline that causes them does not help."""

    hits: int = 0
    samples: int = 0

    @property
    def share(self) -> float:
        return self.hits / self.samples


@dataclass(frozen=True, slots=True)
class Result:
    helps: bool
    baseline: Tally
    guided: Tally


class Trial:
    """Every sample is fresh. Those of the probe were picked for looking bad, and would flatter any text."""

    def __init__(
        self, prober: Prober, provider: Provider, flip: Flip, preferred: Option, samples: int
    ) -> None:
        self._prober = prober
        self._provider = provider
        self._flip = flip
        self._preferred = preferred
        self._samples = samples
        self.baseline = Tally()  # shared by all the wordings tried

    def has_room(self) -> bool:
        """Whether the step misses the preferred decision often enough for a gain to show."""
        for _ in range(MAX_ROUNDS // 2):
            self._draw(self.baseline, ())
            if self.baseline.share < 1:
                return True
        return False

    def run(self, text: str, placement: Placement) -> Result:
        """Sample in rounds, stopping once the answer is clear."""
        added = Injection(block([text]), after=None if placement == "system" else self._flip.history.newest)
        baseline, guided, helps = self.baseline, Tally(), False
        for _ in range(MAX_ROUNDS):
            self._draw(guided, [added])
            if guided.share < _HOPELESS_SHARE:
                break
            if baseline.samples < guided.samples:
                self._draw(baseline, ())
            chance = chance_of_such_a_rise(baseline.hits, baseline.samples, guided.hits, guided.samples)
            helps = guided.share >= MIN_SHARE and chance <= SIGNIFICANCE
            if helps or guided.share <= baseline.share:
                break
        return Result(helps, Tally(baseline.hits, baseline.samples), guided)

    def _draw(self, tally: Tally, extra: Sequence[Injection]) -> None:
        """Raises ModelError if no call gave a fresh reply, since that says nothing about the guideline."""
        drawn = self._prober.sampler.sample(self._flip.step, self._provider, self._samples, "trial", extra)
        fresh = self._samples - drawn.discarded["failed"] - drawn.discarded["replayed"]
        if not fresh:
            raise drawn.error or ModelError("A cache replayed every sample. Exempt Surefoot's calls from it.")
        tally.samples += fresh
        tally.hits += sum(self._prober.comparer.same(self._preferred.reply, reply) for reply in drawn.replies)
