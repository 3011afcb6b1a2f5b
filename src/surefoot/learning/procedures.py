"""Guidelines from findings: what a repair would say at a step, said before its first draw.

A check tells a wrong sample from one that may be right, so these need no outcome and no writing model.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

from surefoot.guidelines.matching import closeness, fill_vectors, vectors_of
from surefoot.guidelines.setting import setting_of
from surefoot.learning.counter_examples import MAX_COUNTER_EXAMPLES
from surefoot.learning.masking import Masker
from surefoot.learning.neighbours import RECENT_STEPS
from surefoot.learning.recorded import Casebook
from surefoot.learning.results import NEEDS_APPROVAL, Lesson
from surefoot.learning.trial import HOPELESS_SCREEN, MIN_SHARE, Replay, Trial, deciding_as
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import route_of
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.providers import Provider
from surefoot.records import OPENING, Finding, Guideline, Json, Situation, Step
from surefoot.steadying.checks import CHECKS, Checker
from surefoot.store import RunFilter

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


class Procedures:
    """One pass over the store as it is now."""

    def __init__(self, casebook: Casebook, prober: Prober, stored: list[Guideline]) -> None:
        self._casebook = casebook
        self._settings = casebook.settings
        self._prober = prober
        self._checker = Checker(casebook.settings.steady)
        self._known = [guideline for guideline in stored if guideline.form == "procedure"]
        self._recent: dict[str, dict[object, list[Case]]] = {}

    def learn(self, step: Step, provider: Provider) -> Lesson | None:
        """None where no sample of the step has a finding. Raises BudgetError or ModelError."""
        case, run = self._case(step), self._casebook.store.runs.get(step.run_id)
        if (finding := case.finding) is None or run is None or not case.situation.text:
            return None
        rule = finding.procedure
        if not rule or "[redacted" in rule or Masker(step.request).text(rule) != rule:
            return Lesson("particular")
        trial = Trial(self._prober, provider, case.step, {}, self._settings.learn.trial_samples)
        if known := self._tried(run.agent, case, finding):
            return self._extend(known, case, finding, trial)
        return self._try(run.agent, case, finding, trial)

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
        limits = [replace(each.situation, applies=False) for each in others if each.step.id not in covered]
        blank = Guideline(
            text="",
            situations=examples + (limits[:MAX_COUNTER_EXAMPLES] if finding.source else []),
            agent=agent,
            form="procedure",
            cue=case.cue,
            verified=True,
            action=finding.source,
            sources=[self._source(each) for each in alike[:MAX_EXAMPLES]],
        )
        sources = [self._heeding(each, finding) for each in alike[:REPLAYED_SOURCES]]
        panel = [self._undisturbed(each, finding) for each in wanted[:REPLAYED_NEIGHBOURS]]
        best, best_share = replace(blank, text=finding.advice, status="rejected"), 0.0
        for candidate in self._wordings(blank, finding):
            if trial.screen(candidate, sources[0]) >= HOPELESS_SCREEN:
                verdict = trial.across(candidate, sources, panel)
                if verdict.helps and verdict.share > best_share:
                    best, best_share = candidate, verdict.share
                if best_share >= MIN_SHARE:
                    break
        return self._keep(best, trial)

    def _wordings(self, blank: Guideline, finding: Finding) -> Iterator[Guideline]:
        """The general one first. One that says what to do now makes sense only beside its step."""
        placements = self._settings.learn.placements if blank.cue == OPENING else ("step",)
        for placement in placements:
            yield replace(blank, text=finding.procedure or finding.advice, placement=placement)
        if finding.source and "step" in placements:
            yield replace(blank, text=finding.advice, placement="step")

    def _keep(self, guideline: Guideline, trial: Trial) -> Lesson:
        guideline.trial = trial.record()
        lesson = Lesson("learned", guideline)
        if guideline.status == "rejected":
            guideline.reason = "No wording clearly cut the finding and left other steps as they were."
            lesson = Lesson("rejected", guideline)
        elif self._settings.learn.require_approval:
            guideline.reason, lesson = NEEDS_APPROVAL, Lesson("held", guideline)
        else:
            guideline.status = "active"
        self._casebook.store.guidelines.save(guideline)
        self._known.append(guideline)
        return lesson

    def _tried(self, agent: str, case: Case, finding: Finding) -> Guideline | None:
        """A retired one stays retired. A rejected one gets another trial under another model or prompt."""
        setting = setting_of(case.step)
        for known in reversed(self._known):
            trial = known.trial or {}
            texts = {known.text, *(each["text"] for each in trial.get("attempts", ()))}
            if (known.agent, known.cue) == (agent, case.cue) and texts & {finding.advice, finding.procedure}:
                same = trial.get("model") == setting.model, trial.get("prompt") == setting.prompt
                if known.status == "retired" or (all(same) if known.status == "rejected" else same[0]):
                    return known
        return None

    def _extend(self, known: Guideline, case: Case, finding: Finding, trial: Trial) -> Lesson:
        """Take in a step that had the finding for being out of reach, if the text works there too."""
        dead_ends, question = (
            self._casebook.store.dead_ends,
            sha256(f"{known.id} {case.step.id}".encode()).digest(),
        )
        examples = [each for each in known.situations if each.applies]
        if known.status != "active" or len(examples) >= MAX_EXAMPLES or dead_ends.get(question):
            return Lesson("known", known)
        fill_vectors([case.situation, *known.situations], self._casebook.embedder)
        if (
            closeness(known, vectors_of([case.situation])[0], self._settings.inject.min_similarity)
            is not None
        ):
            return Lesson("known", known)
        if trial.screen(known, self._heeding(case, finding)) < MIN_SHARE:
            dead_ends.add(question, "known")
            return Lesson("known", known)
        limits = [each for each in known.situations if not each.applies and each.text != case.situation.text]
        known.situations = [*examples, case.situation, *limits]
        known.sources.append(self._source(case))
        self._casebook.store.guidelines.revise(known)
        return Lesson("merged", known)

    def _heeding(self, case: Case, finding: Finding) -> Replay:
        """A hit passes the checks, and does what it was told."""
        context = self._checker.context(case.step.request)

        def heeds(reply: Json) -> bool:
            called = [action.call.name for action in context.actions(reply)]
            if finding.source and (finding.source not in called or any(map(context.is_write, called))):
                return False
            return bool(called or not finding.needs_call) and not self._checker.findings(context, reply)

        return Replay(case.step, lambda replies: list(map(heeds, replies)))

    def _undisturbed(self, case: Case, finding: Finding) -> Replay:
        if finding.source:
            return self._heeding(case, finding)
        return Replay(case.step, deciding_as(self._casebook.comparer, case.step.response.replies))

    def _nearest(self, agent: str, case: Case) -> list[Case]:
        """Other recent steps of its kind that can be replayed with it, one for each situation."""
        if agent not in self._recent:
            steps, self._recent[agent] = self._casebook.store.steps, defaultdict(list)
            for step in steps.each(steps.newest(RunFilter(agent=agent), limit=RECENT_STEPS)):
                if step.response.replies and not PROTOCOLS[step.request.protocol].why_not_probe(step.request):
                    self._recent[agent][self._kind(found := self._case(step))].append(found)
        # Where runs of one task differ, the one with the finding speaks for it.
        found_last = sorted(self._recent[agent][self._kind(case)], key=lambda each: each.finding is not None)
        distinct = {each.situation.text: each for each in found_last if each.situation.text}
        others = [each for text, each in distinct.items() if text != case.situation.text]
        fill_vectors([each.situation for each in (case, *others)], self._casebook.embedder)
        own = vectors_of([case.situation])[0]
        return sorted(others, key=lambda each: -float(vectors_of([each.situation])[0] @ own))

    def _kind(self, case: Case) -> object:
        tools = self._checker.context(case.step.request).tools
        return route_of(case.step), case.cue, frozenset(tools)

    def _case(self, step: Step) -> Case:
        """Findings are worked out afresh: stored ones may have come from a file."""
        context, history, steadied = self._checker.context(step.request), History(step.request), step.steadied
        samples = [*step.response.replies, *(step.probe.samples if step.probe else ())]
        if steadied and steadied.advice:  # those were drawn with the repair's text
            samples = [each["reply"] for each in steadied.held if each["reply"] and not each["advice"]]
            repair = steadied.advice, history.newest
            step = replace(
                step, injections=tuple(it for it in step.injections if (it.text, it.after) != repair)
            )
        finding = next(
            (found[0] for each in samples if (found := self._checker.findings(context, each))), None
        )
        tools = frozenset(
            action.call.name for reply in step.response.replies for action in context.actions(reply)
        )
        return Case(step, history.cue, Situation(history.situation, step_id=step.id), finding, tools)

    def _source(self, case: Case) -> Json:
        run = self._casebook.store.runs.get(case.step.run_id)
        return {"run": case.step.run_id, "step": case.step.id, "task": run and run.task}
