"""Few-shot examples: one guideline for a whole run of several steps, showing each decision made in it.

A guideline for one decision is only as good as the match that picks it, and an embedder matches varied
wording less well than the agent's model does. Examples of every decision leave the choice to the model.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import zip_longest

from surefoot.decisions.decision import read_decision
from surefoot.decisions.masking import Masker
from surefoot.guidelines import prompt
from surefoot.guidelines.agent_version import AgentVersion, version_of, was_tried_under
from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.learning.evidence import source_of
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.recorded import Recorded
from surefoot.learning.results import Lesson
from surefoot.learning.trial import Replay, Trial, Verdict
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of, why_not_replay
from surefoot.protocols.history import History
from surefoot.providers import Provider
from surefoot.records import OUTDATED, REGRADED, Guideline, Json, Run, Situation, Step
from surefoot.text import shorten

_FORM = "primer"  # as release 0.1.0 stored it
EXAMPLES_A_DECISION = 2
REPLAYED_SOURCES = 6
# Steps that it does not quote, on which it is tried.
MIN_HELD_OUT = 8
MAX_HELD_OUT = 24
MAX_OPENINGS = 64
MAX_NARROWINGS = 2
# Of `inject.max_tokens`. The rest is for guidelines at the steps that still flip.
_SHARE_OF_TOKENS = 0.75
# It matches an opening that is as near to its own as those are to each other, within so many deviations.
_DEVIATIONS = 3


@dataclass(frozen=True, slots=True)
class Case:
    """A step of a passing run, and how often its decision is made there."""

    run: Run
    step: Step
    history: History
    action: str
    share: float
    write: bool  # an example would go to every user, whatever their facts, so it is only held out

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.history.echoes())


class Learner(BaseLearner):
    def __init__(self, recorded: Recorded, prober: Prober) -> None:
        super().__init__(recorded, prober)
        self._not_drafted: set[tuple[str, AgentVersion]] = set()  # for lack of steps or budget

    def learn(self, step: Step, provider: Provider | None, earlier: Lesson | None) -> Lesson | None:
        """Try one for each model and system prompt. What still flips under it is left to the next kind."""
        run = self.store.runs.get(step.run_id)
        allowed = "evidence" in self.settings.learn.forms and "system" in self.settings.learn.placements
        if not allowed or run is None or run.passed is None or step.injections:
            return None
        if self.recorded.is_about_a_write(self.recorded.flip_at(step)):
            return None
        key = (agent := step.agent or run.agent), version_of(step)
        for known in reversed(self.recorded.guidelines):
            # One that quoted a failing run leaves room for another.
            lapsed = known.status == "retired" and known.reason in (REGRADED, *OUTDATED)
            if (known.form, known.agent) != (_FORM, agent) or lapsed:
                continue
            if known.status == "retired" or was_tried_under(known, key[1]):
                return Lesson("covered") if known.status in ("active", "candidate") else None
        if key in self._not_drafted:
            return None
        lesson = self._try(agent, step, Trial(self.prober, provider, step))
        if lesson is None:
            self._not_drafted.add(key)
        return lesson if lesson and lesson.result != "rejected" else None

    def recheck(self, guideline: Guideline) -> str | None:
        quoted = self.store.runs.get_many([source["run"] for source in guideline.sources])
        return REGRADED if any(run.passed is False for run in quoted.values()) else None

    def _try(self, agent: str, like: Step, trial: Trial) -> Lesson | None:
        """From the unguided steps under this one's model and prompt. None if they, or the calls, are too few.

        Examples of a decision draw other steps towards it. Where that spoils one, they are left out.
        """
        version, route = version_of(like), route_of(like)
        steps = [step for step in self.recorded.recent_steps(agent) if version_of(step) == version]
        unguided = [step for step in steps if route_of(step) == route and not step.injections]
        openings = _openings(steps)
        # A run of one step is better served by a guideline chosen for that step.
        if len(openings) < 2 or all(History(step.request).is_opening for step in unguided):
            return None
        cases = list(self._cases(unguided))
        left_out: set[str] = set()  # decisions
        spoilt: set[str] = set()  # situations, which stay among the held-out steps
        last = None
        for _ in range(1 + MAX_NARROWINGS):
            quotable = [
                it
                for it in cases
                if not (it.write or it.action in left_out or it.history.situation in spoilt)
            ]
            quoted = _examples(quotable, int(_SHARE_OF_TOKENS * self.settings.inject.max_tokens))
            held_out = _held_out(cases, quoted, first=spoilt)
            least_stable = sorted(quoted, key=lambda case: case.share)[:REPLAYED_SOURCES]
            enough = len(held_out) >= MIN_HELD_OUT and len({case.depth for case in quoted}) >= 2
            if not enough or not trial.affords(len(least_stable) + len(held_out)):
                break
            draft = Guideline(
                text=_text(quoted),
                situations=openings,
                agent=agent,
                form=_FORM,
                floor=self._threshold(openings),
                verified=True,
                sources=[source_of(case.step, case.run) for case in quoted],
            )
            verdict = trial.across(draft, self._replays(least_stable), self._replays(held_out))
            last = draft, quoted, verdict.helps
            if not (drawing := _drawn_to(verdict) & {case.action for case in quoted}):
                break
            left_out |= drawing
            spoilt |= {History(step.request).situation for step, _ in verdict.spoilt}
        if last is None:
            return None
        draft, quoted, helps = last
        # Earlier drafts quote runs that are not among the sources, where pruning would look for them.
        for attempt in trial.attempts[:-1]:
            attempt["text"] = "An earlier draft."
        if helps:
            return self.admit(draft, trial, (self.recorded.flip_at(case.step) for case in quoted))
        return self.reject(
            draft, trial, "It did not clearly help, or it spoilt steps that it does not quote."
        )

    def _cases(self, steps: list[Step]) -> Iterator[Case]:
        """One for each distinct request at which a run went on to pass."""
        runs = self.store.runs.get_many(tuple({step.run_id for step in steps}))
        asked: dict[bytes, list[Step]] = defaultdict(list)
        for step in steps:
            if step.response.status == "ok" and len(step.response.replies) == 1 and step.run_id in runs:
                asked[History(step.request).key].append(step)
        for repeats in asked.values():
            passing = [step for step in repeats if runs[step.run_id].passed]
            if not passing or why_not_replay(passing[0]):
                continue
            ordered = [*passing, *(step for step in repeats if not runs[step.run_id].passed)]
            replies = [step.response.replies[0] for step in ordered]
            replies += [sample for step in repeats if step.probe for sample in step.probe.samples]
            comparer = self.recorded.comparer.at(passing[0].request)
            groups = [it for it in comparer.compare(replies).groups if min(it) < len(passing)]
            # Where passing runs disagree, there is no one decision to show or to test for.
            if len(groups) == 1:
                step = passing[min(groups[0])]
                if action := _action(step, step.response.replies[0]):
                    share = len(groups[0]) / len(replies)
                    context = self.recorded.checker.context(step.request)
                    calls = context.actions(step.response.replies[0])
                    write = any(context.is_write(each.call.name) for each in calls)
                    yield Case(runs[step.run_id], step, History(step.request), action, share, write)

    def _replays(self, cases: list[Case]) -> list[Replay]:
        return [self.recorded.as_recorded(case.step) for case in cases]

    def _threshold(self, openings: list[Situation]) -> float:
        import numpy as np

        fill_vectors(openings, self.recorded.embedder)
        similarity = vectors_of(openings) @ vectors_of(openings).T
        np.fill_diagonal(similarity, -1)
        nearest = similarity.max(axis=1)
        return max(float(min(nearest.min(), nearest.mean() - _DEVIATIONS * nearest.std())), 0.0)


def _openings(steps: list[Step]) -> list[Situation]:
    """What it is matched against. It needs no counter-example, as it meets no other system prompt."""
    histories = ((step.id, History(step.request)) for step in steps)
    openings = {each.situation: step_id for step_id, each in histories if each.is_opening and each.situation}
    return [Situation(text, step_id=step_id) for text, step_id in openings.items()][:MAX_OPENINGS]


def _drawn_to(verdict: Verdict) -> set[str]:
    """The commonest wrong decision at each spoilt step."""
    made = (
        Counter(filter(None, (_action(step, each) for each in instead))) for step, instead in verdict.spoilt
    )
    return {action for counts in made for action, _ in counts.most_common(1)}


def _action(step: Step, reply: Json) -> str | None:
    decision = read_decision(reply)
    return Masker(step.request).decision(decision) if decision else None


def _examples(cases: list[Case], max_tokens: int) -> list[Case]:
    """The least stable cases of each decision that recurs. Every decision gets one before any gets two."""
    by_action: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in sorted(cases, key=lambda case: (case.share, _shuffled(case))):
        if not case.step.redacted:
            by_action[case.action].setdefault(case.history.situation, case)
    piles = [list(pile.values())[:EXAMPLES_A_DECISION] for pile in by_action.values() if len(pile) > 1]
    chosen: list[Case] = []
    for case in _in_turn(piles):
        text = _text([*chosen, case])
        short = len(text.encode(errors="replace")) <= prompt.MAX_CHARACTERS
        if short and prompt.estimated_tokens(prompt.block([text])) <= max_tokens:
            chosen.append(case)
    return sorted(chosen, key=lambda case: (case.depth, _shuffled(case)))


def _held_out(cases: list[Case], quoted: list[Case], first: Collection[str]) -> list[Case]:
    """The decisions take turns, so that harm to a rare one shows."""
    said = {case.history.situation for case in quoted}
    by_action: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=_shuffled):
        if case.history.situation not in said:
            by_action[case.action].append(case)
    in_turn = _in_turn(by_action.values())
    return sorted(in_turn, key=lambda case: case.history.situation not in first)[:MAX_HELD_OUT]


def _in_turn(piles: Iterable[list[Case]]) -> Iterator[Case]:
    return (case for row in zip_longest(*piles) for case in row if case)


def _text(cases: list[Case]) -> str:
    shown = (f"{_in_lines(case)}\n{shorten(case.action, prompt.QUOTED_DECISION)}" for case in cases)
    return "\n\n".join(["Examples of correct responses:", *shown])


def _in_lines(case: Case) -> str:
    """Its situation as the model met it, but for blank lines, which part one example from the next."""
    situation = Masker(case.step.request).text(case.history.situation)
    text = "\n".join(line.strip() for line in situation.splitlines() if line.strip())
    half = prompt.QUOTED_SITUATION // 2
    return text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}"


def _shuffled(case: Case) -> bytes:
    """An order that favours no decision and no time, and is the same on every pass."""
    return sha256(case.history.key).digest()
