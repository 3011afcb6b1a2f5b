"""Replays steps with and without a guideline, to see whether it helps and what else it changes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from surefoot.decisions.comparison import Comparer
from surefoot.errors import ModelError
from surefoot.guidelines.agent_version import version_of
from surefoot.guidelines.prompt import as_injected
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of, why_not_replay
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.providers import Provider
from surefoot.records import Guideline, Injection, Json, Spending, Step
from surefoot.stats.exact import chance_of_such_a_rise

MAX_ROUNDS = 4
# A guideline must make the preferred decision this common, and chance must be this poor a reason.
MIN_SHARE = 0.8
SIGNIFICANCE = 0.025
_HOPELESS_SHARE = 0.6
HOPELESS_SCREEN = 0.4  # lower, since it rests on fewer samples
# A neighbour is changed if its own decision becomes this much rarer.
_DISTURBANCE = 0.3
# By how much a guideline may lower the pooled share of the other steps that it is tried on.
_HELD_OUT_FALL = 0.03
# The chance that one pass of learning activates any guideline that does nothing.
FALSE_DISCOVERY = 0.05
_CONFIRMING_ROUNDS = 3
_REFUSED = (400, 413, 422)

Judge = Callable[[list[Json]], list[bool]]  # which of a step's samples are hits


class Replay(NamedTuple):
    step: Step
    judge: Judge


def deciding_as(comparer: Comparer, good: Sequence[Json]) -> Judge:
    """A hit makes the same decision as one of the replies that went well."""

    def judge(replies: list[Json]) -> list[bool]:
        groups = comparer.compare([*good, *replies]).groups
        hits = {index - len(good) for group in groups if group[0] < len(good) for index in group}
        return [index in hits for index in range(len(replies))]

    return judge


@dataclass(slots=True)
class Tally:
    """An empty or cut-off reply is a miss here: a guideline that causes them does not help."""

    hits: int = 0
    samples: int = 0

    @property
    def share(self) -> float:
        return self.hits / self.samples

    def add(self, hits: Sequence[bool]) -> None:
        self.hits += sum(hits)
        self.samples += len(hits)


class Verdict(NamedTuple):
    helps: bool
    share: float  # of hits at the sources, with the guideline
    spoilt: list[tuple[Step, list[Json]]]  # each step, with the replies that it gave instead


class Trial:
    """Every sample is fresh. Those of the probe were picked for looking bad, and would flatter any text."""

    def __init__(
        self, prober: Prober, provider: Provider | None, step: Step, preferred: Json | None = None
    ) -> None:
        self._prober = prober
        self._provider = provider
        self._step = step
        self._preferred = deciding_as(prober.comparer.at(step.request), [preferred or {}])
        self._samples = prober.settings.learn.trial_samples
        self._few = max(self._samples // 2, 4)  # for each of many steps
        self._baseline = Tally()  # shared by all the wordings tried
        self.attempts: list[Json] = []
        self.confirmation: Json | None = None
        self._neighbours: list[Json] = []
        self._spent = Spending()
        self._helped: dict[tuple[str, str], Sequence[Replay]] = {}  # where each wording seemed to

    def has_room(self) -> bool:
        """Whether the step misses the preferred decision often enough for a gain to show."""
        for _ in range(MAX_ROUNDS // 2):
            self._draw_source(self._baseline, ())
            if self._baseline.share < 1:
                return True
        return False

    def helps(self, guideline: Guideline) -> bool:
        """Sample the source step in rounds, stopping once the answer is clear."""
        baseline, guided, helps = self._baseline, Tally(), False
        for _ in range(MAX_ROUNDS):
            self._draw_source(guided, injected(guideline, self._step))
            if guided.share < _HOPELESS_SHARE:
                break
            if baseline.samples < guided.samples:
                self._draw_source(baseline, ())
            helps = guided.share >= MIN_SHARE and is_a_rise(baseline, guided)
            if helps or guided.share <= baseline.share:
                break
        self.note(guideline, helps, baseline, guided)
        self._helped[guideline.text, guideline.placement] = [Replay(self._step, self._preferred)]
        return helps

    def confirms(self, guideline: Guideline, unconfirmed: int) -> bool:
        """Whether a wording that seemed to help does so again. Of many that are tried, some pass by luck.

        The level falls with each of the pass's guidelines that went `unconfirmed`, and the levels sum to
        FALSE_DISCOVERY. Each round doubles the samples, and takes an equal part of the level.
        """
        level = FALSE_DISCOVERY / ((unconfirmed + 1) * (unconfirmed + 2)) / _CONFIRMING_ROUNDS
        helped = self._helped[guideline.text, guideline.placement]
        steps = [Replay(_as_tried(guideline, step), good) for step, good in helped]
        baseline, guided, helps = Tally(), Tally(), False
        for _ in range(_CONFIRMING_ROUNDS):
            count = math.ceil(max(baseline.samples, 2 * self._samples) / len(steps))
            for step, good in steps:
                self._draw(baseline, step, good, count, ())
            for step, good in steps:
                self._draw_guided(guided, guideline, step, good, count)
            if (helps := is_a_rise(baseline, guided, level)) or guided.share <= baseline.share:
                break
        self.confirmation = {"baseline": asdict(baseline), "guided": asdict(guided), "level": level}
        return helps

    def unguided(self, replay: Replay, draws: int, *, until: int | None = None) -> Tally:
        """So many samples with no guideline, or fewer once there are `until` hits."""
        tally = Tally()
        while tally.samples < draws and tally.hits < (until or draws):
            count = max(until - tally.hits + 1, tally.samples // 2) if until else draws
            self._draw(tally, *replay, count, ())
        return tally

    def both_ways(self, guideline: Guideline, step: Step) -> tuple[list[Json], list[Json]]:
        """Fresh replies without the guideline, and with it."""
        step, none = _as_tried(guideline, step), lambda replies: [False] * len(replies)
        without = self._draw(Tally(), step, none, self._samples, ())
        return without, self._draw_guided(Tally(), guideline, step, none, self._samples)

    def screen(self, guideline: Guideline, replay: Replay) -> float:
        """The share of hits in a few samples with the guideline, which says whether to try it in full."""
        guided = Tally()
        self._draw_guided(guided, guideline, _as_tried(guideline, replay.step), replay.judge, self._few)
        if guided.share < HOPELESS_SCREEN:
            self.note(guideline, False, Tally(), guided)
        return guided.share

    def affords(self, steps: int) -> bool:
        """Whether the budget has room for a round of `across`, which cannot be resumed."""
        return self._prober.budget.calls_left() >= 2 * steps * self._few

    def across(self, guideline: Guideline, sources: Sequence[Replay], held_out: Sequence[Replay]) -> Verdict:
        """Whether it raises the pooled share of the good replies, and spoils no `held_out` step.

        Those alone could seldom show a gain, since the least stable steps are among the sources.
        """
        steps = [Replay(_as_tried(guideline, step), good) for step, good in (*held_out, *sources)]
        held = len(held_out)
        before, after = [Tally() for _ in steps], [Tally() for _ in steps]
        counts = [self._few] * held + [self._few if len(sources) > 1 else self._samples] * len(sources)
        rechecked: dict[int, list[Json] | None] = {}
        for _ in range(MAX_ROUNDS):
            # All without it and then all with it, so that a provider's prompt cache is of use.
            for (step, good), tally, count in zip(steps, before, counts, strict=True):
                self._draw(tally, step, good, count, ())
            for (step, good), tally, count in zip(steps, after, counts, strict=True):
                self._draw_guided(tally, guideline, step, good, count)
            baseline, guided = _pooled(before), _pooled(after)
            for at, replay in enumerate(steps[:held]):
                if at not in rechecked and before[at].share - after[at].share > _DISTURBANCE:
                    rechecked[at] = self._spoilt(guideline, *replay)
            spoilt = {at: instead for at, instead in rechecked.items() if instead is not None}
            fall = _pooled(before[:held]).share - _pooled(after[:held]).share if held else 0
            helps = is_a_rise(baseline, guided) and fall <= _HELD_OUT_FALL and not spoilt
            if helps or spoilt or guided.share <= baseline.share or not self.affords(len(steps)):
                break
        self.note(guideline, helps, baseline, guided)
        self._helped[guideline.text, guideline.placement] = sources
        replayed = {step.id for step, _ in held_out}
        self._neighbours = [each for each in self._neighbours if each["step"] not in replayed]
        for at, (step, _) in enumerate(held_out):
            self._note_neighbour(step, at in spoilt, before[at], after[at])
        harmed = [(held_out[at].step, instead) for at, instead in spoilt.items()]
        return Verdict(helps, _pooled(after[held:]).share, harmed)

    def disturbs(
        self, guideline: Guideline, step: Step, replies: Sequence[Json], *, strictly: bool = False
    ) -> bool | None:
        """Whether it turns another step away from the replies that went well there. None if unknown.

        `strictly`, as for a write, any fall counts.
        """
        # The text may quote its source, and is not tried on a step that went elsewhere.
        if route_of(step) != route_of(self._step) or why_not_replay(step):
            return None
        step = _as_tried(guideline, step)
        guided, baseline = Tally(), Tally()
        good = deciding_as(self._prober.comparer.at(step.request), replies)
        allowed = 0 if strictly else _DISTURBANCE
        self._draw(guided, step, good, self._few, injected(guideline, step))
        if guided.share < 1 - allowed:
            self._draw(baseline, step, good, self._few, ())
        changed = bool(baseline.samples) and baseline.share - guided.share > allowed
        self._note_neighbour(step, changed, baseline, guided)
        return changed

    def record(self) -> Json:
        found = {"attempts": self.attempts, "confirmation": self.confirmation, "neighbours": self._neighbours}
        return version_of(self._step)._asdict() | {"earlier": []} | found | asdict(self._spent)

    def _spoilt(self, guideline: Guideline, step: Step, good: Judge) -> list[Json] | None:
        """The replies given instead, if fresh samples confirm a fall. Among many steps, some fall by luck."""
        baseline, guided, samples = Tally(), Tally(), MAX_ROUNDS * self._few
        self._draw(baseline, step, good, samples, ())
        instead = self._draw_guided(guided, guideline, step, good, samples)
        fell = baseline.share - guided.share > _DISTURBANCE and is_a_rise(guided, baseline)
        return instead if fell else None

    def note(self, guideline: Guideline, helps: bool, baseline: Tally, guided: Tally) -> None:
        wording = {"form": guideline.form, "text": guideline.text, "placement": guideline.placement}
        self.attempts.append(
            wording | {"helps": helps, "baseline": asdict(baseline), "guided": asdict(guided)}
        )

    def _note_neighbour(self, step: Step, changed: bool, baseline: Tally, guided: Tally) -> None:
        tallies = {"baseline": asdict(baseline), "guided": asdict(guided)}
        self._neighbours.append({"run": step.run_id, "step": step.id, "changed": changed, **tallies})

    def _draw_source(self, tally: Tally, extra: Sequence[Injection]) -> None:
        self._draw(tally, self._step, self._preferred, self._samples, extra)

    def _draw_guided(
        self, tally: Tally, guideline: Guideline, step: Step, good: Judge, count: int
    ) -> list[Json]:
        """For a step that was answered without the text. A refusal with it, as for length, is its doing."""
        try:
            return self._draw(tally, step, good, count, injected(guideline, step))
        except ModelError as error:
            if error.status not in _REFUSED:
                raise
            tally.samples += count
            return []

    def _draw(
        self, tally: Tally, step: Step, good: Judge, count: int, extra: Sequence[Injection]
    ) -> list[Json]:
        """Returns the replies that missed.

        Raises ModelError if no call gave a fresh reply, since that says nothing about the guideline.
        """
        drawn = self._prober.sampler.sample(step, self._provider, count, "trial", extra)
        self._spent += drawn.spent
        fresh = count - drawn.discarded["failed"] - drawn.discarded["replayed"]
        if not fresh:
            raise drawn.error or ModelError("A cache replayed every sample. Exempt Surefoot's calls from it.")
        tally.samples += fresh
        hits = good(drawn.replies)
        tally.hits += sum(hits)
        return [reply for reply, hit in zip(drawn.replies, hits, strict=True) if not hit]


def is_a_rise(old: Tally, new: Tally, level: float = SIGNIFICANCE) -> bool:
    return chance_of_such_a_rise(old.hits, old.samples, new.hits, new.samples) <= level


def _pooled(tallies: Sequence[Tally]) -> Tally:
    return Tally(sum(each.hits for each in tallies), sum(each.samples for each in tallies))


def _as_tried(guideline: Guideline, step: Step) -> Step:
    """New system text voids earlier signed thinking, so the samples with it and without it both lose that."""
    if guideline.placement != "system":
        return step
    return replace(step, request=PROTOCOLS[step.request.protocol].without_signed_thinking(step.request))


def injected(guideline: Guideline, step: Step) -> list[Injection]:
    after = None if guideline.placement == "system" else History(step.request).newest
    return [Injection(as_injected([guideline]), after=after)]
