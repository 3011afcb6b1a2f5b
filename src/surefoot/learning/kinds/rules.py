"""Rules for one step whose decision flips, in three forms.

Where outcomes say which decision is right, `evidence` quotes it and `written` has a model put it in words.
Where they do not, `advice` has a model say how to proceed, and names no decision as right.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import cast

from surefoot.decisions.actions import place_of
from surefoot.decisions.decision import read_decision
from surefoot.guidelines.conditions import Conditions
from surefoot.guidelines.duplicates import Likeness
from surefoot.guidelines.facts import ANSWER, LAST_CALL, MENTIONS, Facts, facts_of
from surefoot.guidelines.matching import fill_vectors, match_score, vectors_of
from surefoot.guidelines.prompt import QUOTED_DECISION, QUOTED_SITUATION
from surefoot.learning.counter_examples import Scope, has_neighbours
from surefoot.learning.evidence import Flip, Option
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.peers import case_of
from surefoot.learning.recorded import Recorded
from surefoot.learning.results import Lesson, Result
from surefoot.learning.trial import Replay, Trial, deciding_as, injected
from surefoot.learning.writing import Author
from surefoot.probing.prober import Prober
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.records import PRUNED, Guideline, Situation, Step
from surefoot.text import shorten

# A guideline from a situation this similar, for the same decision, is tried before a new one is made.
_NEAR_COPY = 0.8
_WRITING_ATTEMPTS = 3
# Ungraded steps of one decision point say much the same, and each costs a trial.
_ADVISED_A_POINT = 2


class Learner(BaseLearner):
    def __init__(self, recorded: Recorded, prober: Prober) -> None:
        super().__init__(recorded, prober)
        self._advised_at: Counter[Hashable] = Counter()

    def learn(self, step: Step, provider: Provider | None, earlier: Lesson | None) -> Lesson | None:
        flip = self.recorded.flip_at(step)
        if earlier and (flip.proven is None or len(flip.options) < 2):
            return None  # only outcomes can add to what has been said of this step
        # Repeated runs of a task ask the same question, and one answer is enough until outcomes change.
        question = flip.question(self.settings.learn.model)
        # But the writing model may only have had a bad moment.
        for attempt in range(_WRITING_ATTEMPTS):
            result = self.store.failed_attempts.get(asked := question + b"\0" * attempt)
            if result != "undecided":
                break
        if result:
            return Lesson(cast(Result, result))
        calls_before = self.prober.budget.spent.calls
        lesson = self._learn(flip, provider)
        if lesson.guideline is None and self.prober.budget.spent.calls > calls_before:
            self.store.failed_attempts.add(asked, lesson.result)
        return lesson

    def recheck(self, guideline: Guideline) -> str | None:
        options = [option for _, option in self.favoured(guideline)]
        if any(option.only_failed for option in options):
            return "At one of its sources, its decision has now been seen only in failing runs."
        if options:
            guideline.verified = guideline.approved or any(option.passed for option in options)
        return None

    def favoured(self, guideline: Guideline) -> list[tuple[Flip, Option]]:
        """At one source step of each task, where that is still stored."""
        step_ids = {source["task"]: source["step"] for source in reversed(guideline.sources)}
        flips = map(self.recorded.flip_at, self.store.steps.get(list(step_ids.values())[::-1]))
        return [(flip, option) for flip in flips if (option := self._option_of(guideline, flip))]

    def sources(self, guideline: Guideline) -> list[Replay]:
        at = self.recorded.comparer.at
        favoured = self.favoured(guideline)
        return [Replay(it.step, deciding_as(at(it.step.request), [option.reply])) for it, option in favoured]

    def _learn(self, flip: Flip, provider: Provider | None) -> Lesson:
        if len(flip.options) < 2 or flip.history.newest is None:
            return Lesson("steady")
        if all(option.only_failed for option in flip.options):
            return Lesson("only_failing")
        if flip.all_pass:
            return Lesson("all_pass")
        if known := self._tried_here(flip):
            if flip.source not in known.sources:
                known.sources.append(flip.source)
                self.store.guidelines.revise(known)
            return Lesson("known", known)
        author = Author(self.prober, flip, provider)
        preferred = flip.proven
        if preferred is None and self._only_reads(flip):
            return Lesson("reads")
        if self.recorded.is_about_a_write(flip) and (why := self._why_no_rule_for_write(flip)):
            return Lesson(why)
        if preferred is None and self._has_had_enough_advice(flip):
            return Lesson("known")
        if preferred is None and (preferred := self._advised(flip, author, provider)) is None:
            return Lesson("undecided")
        if preferred.only_failed:
            return Lesson("only_failing")
        trial = Trial(self.prober, provider, flip.step, preferred.reply)
        return self._try(flip, preferred, author, trial) if trial.has_room() else Lesson("steady")

    def _why_no_rule_for_write(self, flip: Flip) -> Result | None:
        if PROTOCOLS[flip.step.request.protocol].hides_history(flip.step.request):
            return "hidden"
        if self._facts(flip)[LAST_CALL]:
            # It would hold only for these very facts.
            others = (each for each in self.recorded.peers(flip) if each.run.id != flip.run.id)
            if case_of(flip.history) not in {each.case for each in others}:
                return "values"
        return None if has_neighbours(self.recorded, flip) else "too_few"

    def _conditions(self, flip: Flip) -> Conditions | None:
        """After a look-up the facts decide a write, and one step cannot show which of them do."""
        if self.recorded.is_about_a_write(flip) and (facts := self._facts(flip))[LAST_CALL]:
            return {fact: [value] for fact, value in facts.items() if MENTIONS not in fact}
        # A yes and a no to one question lie close together.
        return {ANSWER: [flip.history.answer]} if flip.history.answer != "other" else None

    def _facts(self, flip: Flip) -> Facts:
        return facts_of(self.recorded.checker.context(flip.step.request), flip.history, flip.step.started_at)

    def _only_reads(self, flip: Flip) -> bool:
        context = self.recorded.checker.context(flip.step.request)
        calls = [option.decision.calls for option in flip.options]
        return all(each and not any(context.is_write(call.name) for call in each) for each in calls)

    def _has_had_enough_advice(self, flip: Flip) -> bool:
        tools = frozenset(option.decision.tools for option in flip.options)
        self._advised_at[point := (flip.run.agent, place_of(flip.history), tools)] += 1
        return any(tools) and self._advised_at[point] > _ADVISED_A_POINT

    def _advised(self, flip: Flip, author: Author, provider: Provider | None) -> Option | None:
        """What the model mostly decides once it has advice. The trial then starts from fresh samples."""
        if "advice" not in self.settings.learn.forms or not author.advice:
            return None
        advice = Guideline(author.advice, [], form="advice", placement=self.placements(flip.history.cue)[0])
        count = self.settings.learn.trial_samples
        drawn = self.prober.sampler.sample(flip.step, provider, count, "trial", injected(advice, flip.step))
        if drawn.error and not drawn.replies:
            raise drawn.error
        checker, comparer = self.recorded.checker, self.prober.comparer.at(flip.step.request)
        context = checker.context(flip.step.request)
        clean = [reply for reply in drawn.replies if not checker.findings(context, reply)]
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
            conditions=self._conditions(flip),
        )
        fill_vectors(blank.situations, self.recorded.embedder)
        scope = Scope(self.recorded, flip, preferred)
        same = [each for each in self._rules_for(flip) if each.status in ("active", "retired")]
        # Pruning takes a retired one's decision, and leaves where it applied.
        pruned = [each for each in self._at(flip) if each.text == PRUNED and each.status == "retired"]
        same = [each for each in same if self._likeness.same_decision(blank, each)]
        retired = [each for each in same + pruned if each.status == "retired"]
        # It may join those that have as much behind them as it has, and no more.
        joinable = ("active", blank.verified, False)
        active = [each for each in same if (each.status, each.verified, each.approved) == joinable]
        # What a person or the evidence has withdrawn must not come back under another id.
        if _near_copy(blank, retired) or any(self._would_match(each, blank) for each in retired):
            return Lesson("known")
        active = [each for each in active if each.conditions == blank.conditions]
        if (near_copy := _near_copy(blank, active)) and trial.helps(near_copy):
            return self._merge(blank, near_copy, scope)
        failed = None
        for candidate in self._candidates(blank, flip, preferred, author):
            if self._duplicate(candidate, retired):
                return Lesson("known")
            if not trial.helps(candidate):
                failed = candidate, "No wording clearly raised the share of the preferred decision."
            elif not scope.fit(candidate, trial):
                failed = candidate, "It changed the nearest steps that had gone well without it."
            elif duplicate := self._duplicate(candidate, active):
                return self._merge(candidate, duplicate, scope)
            else:
                return self.admit(candidate, trial, [flip])
        if failed is None or author.failed:
            return Lesson("undecided")
        return self.reject(failed[0], trial, failed[1])

    def _would_match(self, known: Guideline, new: Guideline) -> bool:
        fill_vectors(known.situations, self.recorded.embedder)
        [vector] = vectors_of(new.situations[:1])
        return match_score(known, vector, self.settings.inject.min_similarity) is not None

    def _candidates(
        self, blank: Guideline, flip: Flip, preferred: Option, author: Author
    ) -> Iterator[Guideline]:
        """In the order to try them. A model is asked to write one only when its turn comes."""
        writers = {"evidence": lambda: _quoting(flip, preferred), "written": lambda: author.write(preferred)}
        writers = writers if flip.proven else {"advice": lambda: author.advice}
        for form in self.settings.learn.forms:
            if form in writers and (text := writers[form]()):
                for placement in self.placements(blank.cue):
                    situations = blank.situations[:1]
                    yield replace(blank, text=text, form=form, placement=placement, situations=situations)

    def _merge(self, new: Guideline, into: Guideline, scope: Scope) -> Lesson:
        """It keeps every source situation, so that it is found from each."""
        into.sources += new.sources
        into.floor = max(into.floor or 0, new.floor or 0) or None
        others = [each for each in into.situations if each.text != new.when]
        into.situations = sorted([*others, new.situations[0]], key=lambda each: not each.applies)
        scope.narrow(into)
        self.store.guidelines.revise(into)
        return Lesson("merged", into)

    def _at(self, flip: Flip) -> Iterator[Guideline]:
        here = "rules", flip.run.agent, flip.history.cue
        return (it for it in self.recorded.guidelines if (it.kind.module, it.agent, it.cue) == here)

    def _rules_for(self, flip: Flip) -> Iterator[Guideline]:
        return (each for each in self._at(flip) if each.decision)

    def _tried_here(self, flip: Flip) -> Guideline | None:
        """A guideline from this very situation, unless outcomes have since spoken for another decision."""
        for known in self._rules_for(flip):
            steps = {source["step"] for source in known.sources}
            tried = {known.when, *(each.text for each in known.examples if each.step_id in steps)}
            if flip.history.situation in tried and (
                flip.proven is None or flip.proven is self._option_of(known, flip)
            ):
                return known
        return None

    def _option_of(self, guideline: Guideline, flip: Flip) -> Option | None:
        favoured = guideline.decision or {}
        comparer = self.recorded.comparer.at(flip.step.request)
        same = (each for each in flip.options if comparer.same(each.reply, favoured))
        alike = (each for each in flip.options if flip.masker.decision(each.decision) == guideline.action)
        return next(same, None) or next(alike, None)

    def _duplicate(self, new: Guideline, others: list[Guideline]) -> Guideline | None:
        """Evidence shares its template with all other evidence, so there only the very same text counts."""
        for known in others:
            if (known.status == "retired" or (known.form, known.placement) == (new.form, new.placement)) and (
                known.text == new.text
                or (new.kind.model_written and self._likeness.same_text(known.text, new.text))
            ):
                return known
        return None

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.settings)


def _quoting(flip: Flip, preferred: Option) -> str:
    situation = shorten(flip.masker.text(flip.history.situation), QUOTED_SITUATION)
    response = shorten(flip.masker.decision(preferred.decision), QUOTED_DECISION)
    return f'For requests of the same kind as "{situation}", the correct response is "{response}"'


def _near_copy(new: Guideline, others: list[Guideline]) -> Guideline | None:
    situation = new.situations[0]
    comparable = [known for known in others if known.situations[0].embedder == situation.embedder]
    if not comparable:
        return None
    similarity = vectors_of([known.situations[0] for known in comparable]) @ vectors_of([situation])[0]
    return comparable[int(similarity.argmax())] if similarity.max() >= _NEAR_COPY else None
