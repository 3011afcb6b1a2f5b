"""Turns a step that has a finding, or whose decision flips, into a guideline that has passed its trial."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from surefoot.decisions.decision import read_decision
from surefoot.guidelines import prompt as wording
from surefoot.guidelines.duplicates import Likeness
from surefoot.guidelines.matching import fill_vectors, vectors_of
from surefoot.guidelines.setting import setting_of
from surefoot.learning import few_shot as primer
from surefoot.learning.evidence import Flip, Option
from surefoot.learning.neighbours import Neighbour
from surefoot.learning.procedures import Procedures
from surefoot.learning.recorded import Casebook
from surefoot.learning.results import NEEDS_APPROVAL, Lesson, Result
from surefoot.learning.screening import suspicion
from surefoot.learning.trial import Trial, injected
from surefoot.learning.writing import Author
from surefoot.probing.prober import Prober
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.records import Guideline, Placement, Situation, Step
from surefoot.steadying.checks import Checker

# A guideline from a situation this similar, for the same decision, is tried before a new one is made.
_NEAR_COPY = 0.8
_MODEL_WRITTEN = ("written", "advice")


class Learner:
    """One pass over the store as it is now."""

    def __init__(self, casebook: Casebook, prober: Prober) -> None:
        self._casebook = casebook
        self._settings = casebook.settings
        self._guidelines = casebook.store.guidelines
        self._prober = prober
        self._likeness = Likeness(casebook.settings)
        stored = self._guidelines.all()
        self._learned = [guideline for guideline in stored if guideline.decision]
        self._primers = primer.by_setting(stored)
        self._procedures = Procedures(casebook, prober, stored)
        self._checker = Checker(casebook.settings.steady)

    def learn(self, step: Step, provider: Provider) -> Lesson:
        """Raises BudgetError or ModelError, having stored nothing."""
        if PROTOCOLS[step.request.protocol].why_not_probe(step.request):
            return Lesson("unsafe")
        from_finding = (
            self._procedures.learn(step, provider) if "procedure" in self._settings.learn.forms else None
        )
        if from_finding and from_finding.result in ("learned", "held", "merged"):
            return from_finding
        if lesson := self._prime(step, provider):
            return lesson
        flip = self._casebook.flip_at(step)
        if from_finding and (flip.proven is None or len(flip.options) < 2):
            return from_finding
        # Repeated runs of a task ask the same question, and one answer is enough until outcomes change.
        question, dead_ends = flip.question(self._settings.learn.model), self._casebook.store.dead_ends
        if result := dead_ends.get(question):
            return Lesson(cast(Result, result))
        calls_before = self._prober.budget.spent.calls
        lesson = self._learn(flip, provider)
        if lesson.guideline is None and self._prober.budget.spent.calls > calls_before:
            dead_ends.add(question, lesson.result)
        return lesson

    def _prime(self, step: Step, provider: Provider) -> Lesson | None:
        """Try one primer for each model and system prompt. What still flips under it is learned singly."""
        run = self._casebook.store.runs.get(step.run_id)
        allowed = "evidence" in self._settings.learn.forms and "system" in self._settings.learn.placements
        if not allowed or run is None or run.passed is None or step.injections:
            return None
        key = run.agent, *setting_of(step)[:2]
        if key in self._primers:
            known = self._primers[key]
            return Lesson("covered") if known and known.status in ("active", "candidate") else None
        trial = Trial(self._prober, provider, step, {}, self._settings.learn.trial_samples)
        if (tried := primer.tried(self._casebook, run.agent, step, trial)) is None:
            self._primers[key] = None
            return None
        draft, helps = tried
        candidate = draft.guideline
        result: Result = "rejected"
        if helps:
            for case in draft.quoted:
                if (result := self._admit(candidate, self._casebook.flip_at(case.step))) == "held":
                    break
        else:
            candidate.status = "rejected"
            candidate.reason = "It did not clearly help, or it spoilt steps that it does not quote."
        candidate.trial = trial.record()
        self._guidelines.save(candidate)
        self._primers[key] = candidate
        return None if result == "rejected" else Lesson(result, candidate)

    def _learn(self, flip: Flip, provider: Provider) -> Lesson:
        if len(flip.options) < 2 or flip.history.newest is None:
            return Lesson("steady")
        if all(option.only_failed for option in flip.options):
            return Lesson("only_failing")
        if flip.all_pass:
            return Lesson("all_pass")
        if twin := self._tried_here(flip):
            if flip.source not in twin.sources:
                twin.sources.append(flip.source)
                self._guidelines.revise(twin)
            return Lesson("known", twin)
        author = Author(self._settings, self._prober.budget, flip, provider)
        preferred = flip.proven
        if preferred is None and self._only_reads(flip):
            return Lesson("reads")
        if preferred is None and (preferred := self._advised(flip, author, provider)) is None:
            return Lesson("undecided")
        if preferred.only_failed:
            return Lesson("only_failing")
        trial = Trial(self._prober, provider, flip.step, preferred.reply, self._settings.learn.trial_samples)
        return self._try(flip, preferred, author, trial) if trial.has_room() else Lesson("steady")

    def _only_reads(self, flip: Flip) -> bool:
        context = self._checker.context(flip.step.request)
        calls = [option.decision.calls for option in flip.options]
        return all(each and not any(context.is_write(call.name) for call in each) for each in calls)

    def _advised(self, flip: Flip, author: Author, provider: Provider) -> Option | None:
        """What the model mostly decides once it has advice. The trial then starts from fresh samples."""
        if "advice" not in self._settings.learn.forms or not (text := self._text("advice", flip, author)):
            return None
        advice = Guideline(text, [], form="advice", placement=self._placements(flip)[0])
        count = self._settings.learn.trial_samples
        drawn = self._prober.sampler.sample(flip.step, provider, count, "trial", injected(advice, flip.step))
        if drawn.error and not drawn.replies:
            raise drawn.error
        context, comparer = self._checker.context(flip.step.request), self._prober.comparer
        clean = [reply for reply in drawn.replies if not self._checker.findings(context, reply)]
        usual = next((clean[group[0]] for group in comparer.compare(clean).groups), {})
        decision = read_decision(usual)
        known = next((option for option in flip.options if comparer.same(option.reply, usual)), None)
        return known or (Option(usual, decision) if decision else None)

    def _try(self, flip: Flip, preferred: Option, author: Author, trial: Trial) -> Lesson:
        blank = Guideline(
            text="",
            situations=[Situation(flip.history.situation, step_id=flip.step.id)],
            agent=flip.run.agent,
            cue=flip.history.cue,
            verified=preferred.passed > 0,
            decision=preferred.reply,
            action=flip.masker.decision(preferred.decision),
            sources=[flip.source],
        )
        fill_vectors(blank.situations, self._casebook.embedder)
        relatives, retired = self._relatives(blank), self._retired(blank)
        # What a person or the evidence has withdrawn must not come back under another id.
        if _near_copy(blank, retired):
            return Lesson("known")
        if (near_copy := _near_copy(blank, relatives)) and trial.helps(near_copy):
            return self._merge(blank, near_copy, flip, preferred)
        candidate = None
        for candidate in self._wordings(blank, flip, preferred, author):
            if self._duplicate(candidate, retired):
                return Lesson("known")
            if not trial.helps(candidate):
                candidate.reason = "No wording clearly raised the share of the preferred decision."
            elif duplicate := self._duplicate(candidate, relatives):
                return self._merge(candidate, duplicate, flip, preferred)
            elif self._draw_reach(candidate, flip, preferred, trial):
                return self._keep(candidate, trial, self._admit(candidate, flip))
            else:
                candidate.reason = "It changed the nearest steps that had gone well without it."
        if candidate is None:
            return Lesson("undecided")
        candidate.status = "rejected"
        return self._keep(candidate, trial, "rejected")

    def _wordings(
        self, blank: Guideline, flip: Flip, preferred: Option, author: Author
    ) -> Iterator[Guideline]:
        """Candidates in the order to try them. A model is asked to write one only when its turn comes."""
        allowed = ("evidence", "written") if flip.proven else ("advice",)
        for form in (form for form in self._settings.learn.forms if form in allowed):
            text = self._text(form, flip, author, preferred)
            for placement in self._placements(flip) if text else ():
                yield replace(
                    blank, text=text, form=form, placement=placement, situations=blank.situations[:1]
                )

    def _text(self, form: str, flip: Flip, author: Author, preferred: Option | None = None) -> str:
        if preferred and form == "evidence":
            situation, action = (
                flip.masker.text(flip.history.situation),
                flip.masker.decision(preferred.decision),
            )
            return wording.from_evidence(situation, action)
        text = author.write(preferred) if preferred and form == "written" else author.advice
        return flip.masker.text(text or "")[: wording.MAX_CHARACTERS]

    def _placements(self, flip: Flip) -> tuple[Placement, ...]:
        """System text is chosen at the opening, when a later step's situation is not known yet."""
        return self._settings.learn.placements if flip.history.is_opening else ("step",)

    def _draw_reach(self, candidate: Guideline, flip: Flip, preferred: Option, trial: Trial) -> bool:
        def disturbs(near: Neighbour) -> bool | None:
            steps = self._casebook.store.steps.get([near.situation.step_id or ""])
            return trial.disturbs(candidate, steps[0], near.replies) if steps else None

        return self._casebook.bounds(flip, preferred).draw(candidate, disturbs)

    def _admit(self, candidate: Guideline, flip: Flip) -> Result:
        written = candidate.form in _MODEL_WRITTEN
        candidate.reason = suspicion(candidate.text, flip, flip.masker.vocabulary, written=written)
        told_to = candidate.text if written else candidate.action or ""
        if candidate.reason is None and flip.step.redacted and "[redacted" in told_to:
            candidate.reason = "Held for review: it would have the agent repeat a redaction's placeholder."
        if candidate.reason is None and self._settings.learn.require_approval:
            candidate.reason = NEEDS_APPROVAL
        candidate.status = "candidate" if candidate.reason else "active"
        return "held" if candidate.reason else "learned"

    def _keep(self, guideline: Guideline, trial: Trial, result: Result) -> Lesson:
        guideline.trial = trial.record()
        self._guidelines.save(guideline)
        self._learned.append(guideline)
        return Lesson(result, guideline)

    def _merge(self, new: Guideline, into: Guideline, flip: Flip, preferred: Option) -> Lesson:
        """It keeps every source situation, so that it is found from each."""
        into.sources.append(flip.source)
        others = [each for each in into.situations if each.text != new.when]
        into.situations = sorted([*others, new.situations[0]], key=lambda each: not each.applies)
        self._casebook.bounds(flip, preferred).narrow(into)
        self._guidelines.revise(into)
        return Lesson("merged", into)

    def _tried_here(self, flip: Flip) -> Guideline | None:
        """A guideline from this very situation, unless outcomes have since spoken for another decision."""
        here = flip.history.situation
        for known in self._learned:
            if (known.agent, known.cue) == (flip.run.agent, flip.history.cue):
                steps = {source["step"] for source in known.sources}
                tried = here == known.when or any(
                    each.text == here and each.step_id in steps for each in known.situations if each.applies
                )
                if tried and (flip.proven is None or flip.proven is self._casebook.option_of(known, flip)):
                    return known
        return None

    def _relatives(self, new: Guideline) -> list[Guideline]:
        """Active guidelines for the same decision that have as much behind them, and no more."""
        kind = new.agent, new.cue, new.verified, "active"
        return [
            known
            for known in self._learned
            if (known.agent, known.cue, known.verified, known.status) == kind
            and not known.approved
            and self._likeness.same_decision(new, known)
        ]

    def _retired(self, new: Guideline) -> list[Guideline]:
        kind = new.agent, new.cue, "retired"
        alike = (known for known in self._learned if (known.agent, known.cue, known.status) == kind)
        return [known for known in alike if self._likeness.same_decision(new, known)]

    def _duplicate(self, new: Guideline, relatives: list[Guideline]) -> Guideline | None:
        """Evidence shares its template with all other evidence, so there only the very same text counts."""
        for known in relatives:
            if (known.status == "retired" or (known.form, known.placement) == (new.form, new.placement)) and (
                known.text == new.text
                or (new.form in _MODEL_WRITTEN and self._likeness.same_text(known.text, new.text))
            ):
                return known
        return None


def _near_copy(new: Guideline, relatives: list[Guideline]) -> Guideline | None:
    situation = new.situations[0]
    comparable = [known for known in relatives if known.situations[0].embedder == situation.embedder]
    if not comparable:
        return None
    nearness = vectors_of([known.situations[0] for known in comparable]) @ vectors_of([situation])[0]
    return comparable[int(nearness.argmax())] if nearness.max() >= _NEAR_COPY else None
