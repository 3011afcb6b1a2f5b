"""Guidelines from findings: what a repair would say at a step, said before its first draw.

A check tells a wrong sample from one that may be right, so these need no outcome and no writing model.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256

from surefoot.decisions.masking import Masker
from surefoot.guidelines.agent_version import change_since_trial, version_of, was_tried_under
from surefoot.guidelines.matching import fill_vectors, match_score, vectors_of
from surefoot.learning.counter_examples import MAX_COUNTER_EXAMPLES
from surefoot.learning.evidence import source_of
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.recorded import Recorded
from surefoot.learning.results import Lesson
from surefoot.learning.trial import HOPELESS_SCREEN, MIN_SHARE, Replay, Trial
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of, why_not_replay
from surefoot.protocols.history import History
from surefoot.providers import Provider
from surefoot.records import OUTDATED, Finding, Guideline, Json, Situation, Step
from surefoot.steadying.checks import CHECKS

REPLAYED_SOURCES = 4
REPLAYED_NEIGHBOURS = 4
MAX_EXAMPLES = 64


@dataclass(frozen=True, slots=True)
class Case:
    """A recorded step as it was before any repair, with what a repair would have been for."""

    step: Step
    cue: str
    situation: Situation
    finding: Finding | None
    tools: frozenset[str]  # that its reply calls


class Learner(BaseLearner):
    def __init__(self, recorded: Recorded, prober: Prober) -> None:
        super().__init__(recorded, prober)
        self._recent_cases = cache(self._read_cases)

    def learn(self, step: Step, provider: Provider | None, earlier: Lesson | None) -> Lesson | None:
        """None where no sample of the step has a finding."""
        if "procedure" not in self.settings.learn.forms:
            return None
        case, run = self._case(step), self.store.runs.get(step.run_id)
        if (finding := case.finding) is None or run is None or not case.situation.text:
            return None
        rule = finding.procedure
        if not rule or "[redacted" in rule or Masker(step.request).text(rule) != rule:
            return Lesson("particular")
        trial = Trial(self.prober, provider, case.step)
        if known := self._tried(agent := step.agent or run.agent, case, finding):
            return Lesson("merged" if self._extend(known, case, finding, trial) else "known", known)
        return self._try(agent, case, finding, trial)

    def sources(self, guideline: Guideline) -> list[Replay]:
        steps = self.store.steps.get([source["step"] for source in guideline.sources])
        return [self._heeding(case, case.finding) for case in map(self._case, steps) if case.finding]

    def _try(self, agent: str, case: Case, finding: Finding, trial: Trial) -> Lesson:
        others = self._nearest(agent, case)
        alike = [case, *(each for each in others if each.finding and each.finding.advice == finding.advice)]
        # A user's check may quote the conversation in plain words, but then not two of them alike.
        if len(alike) < 2 and all(finding.check != module.NAME for module in CHECKS):
            return Lesson("particular")
        clean = [each for each in others if each.finding is None]
        # A look-up is for the steps that make it or lack it. Advice on how to call a tool is safe anywhere.
        wanted = [each for each in clean if finding.source is None or finding.source in each.tools]
        examples = [each.situation for each in (*alike, *wanted)][:MAX_EXAMPLES]
        covered = {each.step.id for each in (*alike, *wanted)}
        against = [replace(each.situation, applies=False) for each in others if each.step.id not in covered]
        blank = Guideline(
            text="",
            situations=examples + (against[:MAX_COUNTER_EXAMPLES] if finding.source else []),
            agent=agent,
            form="procedure",
            cue=case.cue,
            verified=True,
            action=finding.source,
            sources=[self._source(each) for each in alike[:MAX_EXAMPLES]],
        )
        sources = [self._heeding(each, finding) for each in alike[:REPLAYED_SOURCES]]
        held_out = [self._undisturbed(each, finding) for each in wanted[:REPLAYED_NEIGHBOURS]]
        best, best_share, candidates = None, 0.0, list(self._candidates(blank, finding))
        for candidate in candidates:
            if trial.screen(candidate, sources[0]) >= HOPELESS_SCREEN:
                verdict = trial.across(candidate, sources, held_out)
                if verdict.helps and verdict.share > best_share:
                    best, best_share = candidate, verdict.share
                if best_share >= MIN_SHARE:
                    break
        if best:
            return self.admit(best, trial)
        reason = "No wording clearly cut the finding and left other steps as they were."
        return self.reject(candidates[-1], trial, reason)

    def _candidates(self, blank: Guideline, finding: Finding) -> Iterator[Guideline]:
        """The general one first. One that says what to do now makes sense only beside its step."""
        placements = self.placements(blank.cue)
        for placement in placements:
            yield replace(blank, text=finding.procedure or finding.advice, placement=placement)
        if finding.source and "step" in placements:
            yield replace(blank, text=finding.advice, placement="step")

    def _tried(self, agent: str, case: Case, finding: Finding) -> Guideline | None:
        """A retired one stays retired, at any step. One that failed a trial gets another, after a change."""
        now = version_of(case.step)
        for known in reversed(self.recorded.guidelines):
            texts = {known.text, *(each["text"] for each in (known.trial or {}).get("attempts", ()))}
            if (known.form, known.agent) == ("procedure", agent) and texts & {
                finding.advice,
                finding.procedure,
            }:
                failed = known.status == "rejected" or known.reason in OUTDATED
                holds = was_tried_under(known, now) if failed else not change_since_trial(known, now)
                if (holds and known.cue == case.cue) or (known.status == "retired" and not failed):
                    return known
        return None

    def _extend(self, known: Guideline, case: Case, finding: Finding, trial: Trial) -> bool:
        """Take in a step that had the finding because it did not match, if the text works there too."""
        failed, question = self.store.failed_attempts, sha256(f"{known.id} {case.step.id}".encode()).digest()
        if known.status != "active" or len(known.examples) >= MAX_EXAMPLES or failed.get(question):
            return False
        fill_vectors([case.situation, *known.situations], self.recorded.embedder)
        [vector] = vectors_of([case.situation])
        if match_score(known, vector, self.settings.inject.min_similarity) is not None:
            return False
        if trial.screen(known, self._heeding(case, finding)) < MIN_SHARE:
            failed.add(question, "known")
            return False
        against = [each for each in known.counter_examples if each.text != case.situation.text]
        known.situations = [*known.examples, case.situation, *against]
        known.sources.append(self._source(case))
        self.store.guidelines.revise(known)
        return True

    def _heeding(self, case: Case, finding: Finding) -> Replay:
        """A hit passes the checks, and does what it was told."""
        checker = self.recorded.checker
        context = checker.context(case.step.request)

        def heeds(reply: Json) -> bool:
            called = [action.call.name for action in context.actions(reply)]
            if finding.source and (finding.source not in called or any(map(context.is_write, called))):
                return False
            return bool(called or not finding.needs_call) and not checker.findings(context, reply)

        return Replay(case.step, lambda replies: list(map(heeds, replies)))

    def _undisturbed(self, case: Case, finding: Finding) -> Replay:
        if finding.source:
            return self._heeding(case, finding)
        return self.recorded.as_recorded(case.step)

    def _nearest(self, agent: str, case: Case) -> list[Case]:
        """Other recent steps of its group that can be replayed with it, one for each situation."""
        alike = self._recent_cases(agent)[self._group(case)]
        # Where runs of one task differ, the one with the finding speaks for it.
        found_last = sorted(alike, key=lambda each: each.finding is not None)
        distinct = {each.situation.text: each for each in found_last if each.situation.text}
        others = [each for text, each in distinct.items() if text != case.situation.text]
        fill_vectors([each.situation for each in (case, *others)], self.recorded.embedder)
        own = vectors_of([case.situation])[0]
        return sorted(others, key=lambda each: -float(vectors_of([each.situation])[0] @ own))

    def _read_cases(self, agent: str) -> dict[Hashable, list[Case]]:
        groups: dict[Hashable, list[Case]] = defaultdict(list)
        for step in self.recorded.recent_steps(agent):
            if step.response.replies and not why_not_replay(step):
                groups[self._group(case := self._case(step))].append(case)
        return groups

    def _group(self, case: Case) -> Hashable:
        tools = self.recorded.checker.context(case.step.request).tools
        return route_of(case.step), case.cue, frozenset(tools)

    def _case(self, step: Step) -> Case:
        """Findings are worked out afresh: stored ones may have come from a file."""
        checker, history, steadied = self.recorded.checker, History(step.request), step.steadied
        context = checker.context(step.request)
        samples = [*step.response.replies, *(step.probe.samples if step.probe else ())]
        if steadied and steadied.advice:  # those were drawn with the repair's text
            samples = [each["reply"] for each in steadied.held if each["reply"] and not each["advice"]]
            repair = steadied.advice, history.newest
            kept = tuple(each for each in step.injections if (each.text, each.after) != repair)
            step = replace(step, injections=kept)
        finding = next((found for each in samples for found in checker.findings(context, each)), None)
        tools = frozenset(
            each.call.name for reply in step.response.replies for each in context.actions(reply)
        )
        return Case(step, history.cue, Situation(history.situation, step_id=step.id), finding, tools)

    def _source(self, case: Case) -> Json:
        return source_of(case.step, self.store.runs.get(case.step.run_id))
