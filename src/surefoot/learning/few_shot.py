"""One guideline for a whole run of several steps: worked examples of the decisions that compete in it.

A guideline for one decision is only as good as the match that picks it, and an embedder matches varied
wording less well than the agent's model does. A primer shows every side, and leaves the choice to the model.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import zip_longest

from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import read_decision
from surefoot.guidelines import prompt as wording
from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.guidelines.setting import setting_of
from surefoot.learning.masking import Masker
from surefoot.learning.neighbours import RECENT_STEPS
from surefoot.learning.recorded import Casebook
from surefoot.learning.trial import Replay, Trial, Verdict, deciding_as
from surefoot.probing.sampling import route_of
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.records import Guideline, Json, Run, Situation, Step
from surefoot.store import RunFilter

EXAMPLES_A_DECISION = 2
REPLAYED_SOURCES = 6
# Steps that it does not quote, on which it is tried.
MIN_PANEL = 8
MAX_PANEL = 24
MAX_OPENINGS = 64
MAX_NARROWINGS = 2
# Of `inject.max_tokens`. The rest is for guidelines at the steps that still flip.
_SHARE_OF_TOKENS = 0.75
# It reaches an opening that is as near to its own as those are to each other, within so many deviations.
_DEVIATIONS = 3
REGRADED = "One of the runs that it quotes has since been graded as failing."

Key = tuple[str, str, str]  # agent, model, prompt


@dataclass(frozen=True, slots=True)
class Case:
    """A step of a passing run, and how often its decision is made there."""

    run: Run
    step: Step
    history: History
    action: str
    share: float

    def replay(self, comparer: Comparer) -> Replay:
        return Replay(self.step, deciding_as(comparer, self.step.response.replies))

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.history.echoes())


@dataclass(frozen=True, slots=True)
class Draft:
    guideline: Guideline
    quoted: list[Case]
    sources: list[Replay]  # the shakiest of those
    panel: list[Replay]


def by_setting(guidelines: Iterable[Guideline]) -> dict[Key, Guideline | None]:
    """The primers that have been tried. One that quoted a failing run leaves room for another."""
    return {
        (each.agent, each.trial["model"], each.trial["prompt"]): each
        for each in guidelines
        if each.form == "primer" and each.trial and (each.status, each.reason) != ("retired", REGRADED)
    }


def tried(casebook: Casebook, agent: str, like: Step, trial: Trial) -> tuple[Draft, bool] | None:
    """The last draft that was tried, and whether it helps. None where the steps or the budget are too few.

    Examples of a decision draw other steps towards it. Where that spoils one, they are left out.
    """
    left_out: set[str] = set()
    spoilt: set[str] = set()
    last = None
    for _ in range(1 + MAX_NARROWINGS):
        draft = _draft(casebook, agent, like, left_out, spoilt)
        if draft is None or not trial.affords(len(draft.sources) + len(draft.panel)):
            break
        verdict = trial.across(draft.guideline, draft.sources, draft.panel)
        last = draft, verdict.helps
        if not (drawing := _drawn_to(verdict) & {case.action for case in draft.quoted}):
            break
        left_out |= drawing
        spoilt |= {History(step.request).situation for step, _ in verdict.spoilt}
    return last


def _drawn_to(verdict: Verdict) -> set[str]:
    """The commonest wrong decision at each spoilt step."""
    made = (
        Counter(filter(None, (_action(step, each) for each in instead))) for step, instead in verdict.spoilt
    )
    return {action for counts in made for action, _ in counts.most_common(1)}


def _action(step: Step, reply: Json) -> str | None:
    decision = read_decision(reply)
    return Masker(step.request).decision(decision) if decision else None


def _draft(
    casebook: Casebook, agent: str, like: Step, left_out: Collection[str], spoilt: Collection[str]
) -> Draft | None:
    """From the unguided steps that share this one's model and system prompt. None if they are too few.

    The situations that an earlier draft `spoilt` stay in the panel.
    """
    store, steps = casebook.store, casebook.store.steps
    recent = list(steps.each(steps.newest(RunFilter(agent=agent), limit=RECENT_STEPS)))
    setting, route = setting_of(like)[:2], route_of(like)
    alike = [step for step in recent if setting_of(step)[:2] == setting]
    ours = [step for step in alike if route_of(step) == route and not step.injections]
    # A run of one step is better served by a guideline chosen for that step.
    if all(History(step.request).is_opening for step in ours):
        return None
    cases = list(_cases(casebook, ours, store.runs.get_many(tuple({step.run_id for step in ours}))))
    quotable = [
        case for case in cases if case.action not in left_out and case.history.situation not in spoilt
    ]
    quoted = _examples(quotable, int(_SHARE_OF_TOKENS * casebook.settings.inject.max_tokens))
    said = {case.history.situation for case in quoted}
    panel = _panel([case for case in cases if case.history.situation not in said], spoilt)
    if len(panel) < MIN_PANEL or len({case.depth for case in quoted}) < 2:
        return None
    guideline = Guideline(
        text=_text(quoted),
        situations=[],
        agent=agent,
        form="primer",
        verified=True,
        sources=[{"run": case.run.id, "step": case.step.id, "task": case.run.task} for case in quoted],
    )
    if not _set_reach(casebook, guideline, alike):
        return None
    shakiest = sorted(quoted, key=lambda case: case.share)[:REPLAYED_SOURCES]
    sources, others = ([case.replay(casebook.comparer) for case in each] for each in (shakiest, panel))
    return Draft(guideline, quoted, sources, others)


def _cases(casebook: Casebook, steps: list[Step], runs: dict[str, Run]) -> Iterator[Case]:
    """One for each distinct request at which a run went on to pass."""
    asked: dict[bytes, list[Step]] = defaultdict(list)
    for step in steps:
        if step.response.status == "ok" and len(step.response.replies) == 1 and step.run_id in runs:
            asked[History(step.request).key].append(step)
    for repeats in asked.values():
        passing = [step for step in repeats if runs[step.run_id].passed]
        if not passing or PROTOCOLS[passing[0].request.protocol].why_not_probe(passing[0].request):
            continue
        ordered = [*passing, *(step for step in repeats if not runs[step.run_id].passed)]
        replies = [step.response.replies[0] for step in ordered]
        replies += [sample for step in repeats if step.probe for sample in step.probe.samples]
        groups = [group for group in casebook.comparer.compare(replies).groups if min(group) < len(passing)]
        # Where passing runs disagree, there is no one decision to show or to test for.
        if len(groups) == 1:
            step = passing[min(groups[0])]
            if action := _action(step, step.response.replies[0]):
                share = len(groups[0]) / len(replies)
                yield Case(runs[step.run_id], step, History(step.request), action, share)


def _examples(cases: list[Case], max_tokens: int) -> list[Case]:
    """The shakiest cases of each decision that recurs. Every decision gets one before any gets two."""
    by_action: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in sorted(cases, key=lambda case: (case.share, _shuffled(case))):
        if not case.step.redacted:
            by_action[case.action].setdefault(case.history.situation, case)
    piles = [list(pile.values())[:EXAMPLES_A_DECISION] for pile in by_action.values() if len(pile) > 1]
    chosen: list[Case] = []
    for row in zip_longest(*piles):
        for case in filter(None, row):
            text = _text([*chosen, case])
            short = len(text.encode(errors="replace")) <= wording.MAX_CHARACTERS
            if short and wording.estimated_tokens(wording.block([text])) <= max_tokens:
                chosen.append(case)
    return sorted(chosen, key=lambda case: (case.depth, _shuffled(case)))


def _panel(cases: list[Case], first: Collection[str]) -> list[Case]:
    """The decisions take turns, so that harm to a rare one shows."""
    by_action: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=_shuffled):
        by_action[case.action].append(case)
    in_turn = [case for row in zip_longest(*by_action.values()) for case in row if case]
    return sorted(in_turn, key=lambda case: case.history.situation not in first)[:MAX_PANEL]


def _text(cases: list[Case]) -> str:
    return wording.from_examples(
        (Masker(case.step.request).text(case.history.situation), case.action) for case in cases
    )


def _set_reach(casebook: Casebook, primer: Guideline, steps: list[Step]) -> bool:
    """The openings seen under its system prompt. It needs no counter-example, as it meets no other prompt."""
    import numpy as np

    histories = ((step.id, History(step.request)) for step in steps)
    openings = {each.situation: step_id for step_id, each in histories if each.is_opening and each.situation}
    own = [Situation(text, step_id=step_id) for text, step_id in openings.items()][:MAX_OPENINGS]
    if len(own) < 2:
        return False
    primer.situations = own
    fill_vectors(own, casebook.embedder)
    nearness = vectors_of(own) @ vectors_of(own).T
    np.fill_diagonal(nearness, -1)
    nearest = nearness.max(axis=1)
    primer.floor = max(float(min(nearest.min(), nearest.mean() - _DEVIATIONS * nearest.std())), 0.0)
    return True


def _shuffled(case: Case) -> bytes:
    """An order that favours no decision and no time, and is the same on every pass."""
    return sha256(case.history.key).digest()
