"""Guidelines about a write that follows a look-up. Each holds only where the facts are those of its examples.

Customers who say the same words may be owed different things, so words cannot say where one applies.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from surefoot import jsonio
from surefoot.decisions.actions import MESSAGE, Naming
from surefoot.guidelines.agent_version import version_of, was_tried_under
from surefoot.guidelines.conditions import Conditions, hold, in_words
from surefoot.guidelines.facts import LAST_CALL
from surefoot.guidelines.prompt import MAX_CHARACTERS
from surefoot.learning.counter_examples import MIN_NEIGHBOURS, UNBOUNDED_THRESHOLD
from surefoot.learning.evidence import Flip, source_of
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.leaves import Bounds, Leaf, distinct, short_of_failures
from surefoot.learning.peers import Peer
from surefoot.learning.results import Lesson
from surefoot.learning.trial import HOPELESS_SCREEN, MIN_SHARE, Replay, Trial
from surefoot.learning.writing import Author
from surefoot.providers import Provider
from surefoot.records import OUTDATED, REGRADED, TOO_WIDE, Guideline, Json, Situation, Step
from surefoot.telemetry.monitoring import log

_FORM = "conditional"
MAX_SOURCES = 24
MAX_EXAMPLES = 48
REPLAYED = 6  # of the steps that it must change, and of those that it must leave as they are
_NAMED_RUNS = 3


class Learner(BaseLearner):
    def learn(self, step: Step, provider: Provider | None, earlier: Lesson | None) -> Lesson | None:
        """None where no write is at stake, no look-up came before, or the actions differ only in values."""
        flip = self.recorded.flip_at(step)
        own = Peer.of(flip.run, step, self.recorded.checker.context(step.request))
        if own is None or not self.recorded.is_about_a_write(flip) or own.facts[LAST_CALL] is None:
            return None
        naming = Naming.between([option.decision for option in flip.options])
        actions = sorted({naming.of(option.decision, flip.masker) for option in flip.options})
        if len(actions) < 2 or any('"<' in action for action in actions) or not self._forms():
            return None
        if known := self._known(own):
            return Lesson("known", known, final=True)
        guided = {each.id for each in self._at(own)}
        peers = [each for each in self.recorded.peers(flip) if guided.isdisjoint(each.step.guidelines)]
        # Where users mostly say yes or no, any other reply may be either, and so may the next like it.
        if 2 * len(plain := [each for each in peers if each.history.answer != "other"]) > len(peers):
            if own.history.answer == "other":
                return Lesson("no_answer", final=True)
            peers = plain
        if len({peer.case for peer in peers} - {own.case}) < MIN_NEIGHBOURS:
            return Lesson("too_few", final=True)
        taken = {peer: naming.of(peer.decision, peer.masker) for peer in peers}
        leaves = [Leaf.of(own.facts, taken, action, naming) for action in actions]
        leaf = max(leaves, key=lambda each: (each.support > 0 and each.share > 1 / 2, each.support))
        lesson = self._once(flip, own, leaf, provider) if leaf.support else _without_evidence(leaves)
        return lesson._replace(final=True)

    def recheck(self, guideline: Guideline) -> str | None:
        """Its first source took the action and passed. A run that failed with it narrows the guideline."""
        runs = self.store.runs.get_many([source["run"] for source in guideline.sources[:1]])
        if any(run.passed is False for run in runs.values()):
            return REGRADED
        peers = [each for each in self.recorded.peers_of(guideline.agent) if _is_within(each, guideline)]
        made = [each for each in peers if _takes_its_action(each, guideline)]
        if any(_speaks_against(each, guideline) for each in set(peers).difference(made)):
            return TOO_WIDE
        if (narrower := short_of_failures(guideline.conditions or {}, made)) != guideline.conditions:
            log.warning("surefoot narrowed a guideline, to leave out a run that failed", id=guideline.id)
            guideline.conditions = narrower
        return None

    def _once(self, flip: Flip, own: Peer, leaf: Leaf, provider: Provider | None) -> Lesson:
        """Other steps of the leaf would ask the same, until it has new outcomes."""
        graded = sorted((it.run.id, it.run.passed) for it in (*leaf.made, *leaf.differed) if it.run.outcome)
        asked = [own.history.cue, leaf.action, list(version_of(own.step)), graded]
        question = sha256(jsonio.dumps(asked)).digest()[:16]
        if self.store.failed_attempts.get(question) or question in self.recorded.asked:
            return Lesson("known")
        self.recorded.asked.add(question)
        lesson = self._try(flip, own, leaf, provider)
        if lesson.result in ("rejected", "known"):
            self.store.failed_attempts.add(question, lesson.result)
        return lesson

    def _try(self, flip: Flip, own: Peer, leaf: Leaf, provider: Provider | None) -> Lesson:
        # The conditions are fitted around a run that passed, which one in use may hold already.
        if known := self._known(next(each for each in leaf.made if each.run.passed)):
            return Lesson("known", known)
        trial = Trial(self.prober, provider, flip.step)
        bounds = leaf.bounds(trial)
        if len(distinct(bounds.examples)) < MIN_NEIGHBOURS:
            return Lesson("too_few")
        made = set(leaf.made)
        sources = _sources([each for each in bounds.examples if each in made], bounds.conditions)
        flipped = [each for each in bounds.examples if each not in made] or sources
        aims = [self._cleanly(each, leaf) for each in flipped[:REPLAYED]]
        # Here the whole call counts: the text must not change an amount or a reason.
        held_out = [self.recorded.as_recorded(each.step) for each in sources[:REPLAYED]]
        blank = _blank(flip, leaf, bounds, sources)
        author = Author(self.prober, flip, provider)
        draft, reason = None, "No wording clearly raised the share of the action that passed."
        for text in self._wordings(flip, own, leaf, bounds.stated, author):
            draft = replace(blank, text=text)
            if trial.screen(draft, aims[0]) < HOPELESS_SCREEN:
                continue
            if changed := next((each for each in bounds.unexplained if _changes(trial, draft, each)), None):
                reason = (
                    f"It changed what the agent does in run {changed.run.id}, which no fact sets apart from "
                    "its examples. If the agent was wrong there, grade that run and learn again."
                )
            elif (verdict := trial.across(draft, aims, held_out)).helps and verdict.share >= MIN_SHARE:
                return self.admit(draft, trial, [flip])
        return Lesson("undecided") if draft is None or author.failed else self.reject(draft, trial, reason)

    def _cleanly(self, peer: Peer, leaf: Leaf) -> Replay:
        def is_hit(reply: Json) -> bool:
            return leaf.takes(peer, reply) and not self.recorded.checker.findings(peer.context, reply)

        return Replay(peer.step, lambda replies: list(map(is_hit, replies)))

    def _forms(self) -> list[str]:
        forms = self.settings.learn.forms if "step" in self.settings.learn.placements else ()
        return [form for form in forms if form in ("evidence", "written")]

    def _wordings(
        self, flip: Flip, own: Peer, leaf: Leaf, stated: Conditions, author: Author
    ) -> Iterator[str]:
        when = " and ".join([f"{own.facts[LAST_CALL]} has returned", *in_words(stated, flip.masker)])
        response = "a message, with no call" if leaf.action == MESSAGE else f"to call {leaf.action}"
        option = next(each for each in flip.options if leaf.takes(own, each.reply))
        for form in self._forms():
            rule = f"the correct response is {response}." if form == "evidence" else author.write(option)
            text = f"When {when}, {rule}" if form == "evidence" else f"When {when}, this holds: {rule}"
            if rule and len(text) <= MAX_CHARACTERS:
                yield text

    def _at(self, peer: Peer) -> list[Guideline]:
        here = _FORM, peer.step.agent or peer.run.agent, peer.history.cue
        return [each for each in self.recorded.guidelines if (each.form, each.agent, each.cue) == here]

    def _known(self, peer: Peer) -> Guideline | None:
        """One in use for these facts, or one that a person or its measured harm has retired."""
        for known in self._at(peer):
            in_use = known.status in ("active", "candidate") and was_tried_under(known, version_of(peer.step))
            barred = known.status == "retired" and known.reason not in (REGRADED, *OUTDATED)
            if (in_use or barred) and hold(known.conditions, peer.facts):
                return known
        return None


def _blank(flip: Flip, leaf: Leaf, bounds: Bounds, sources: list[Peer]) -> Guideline:
    situations = {each.history.situation: each.step.id for each in (*sources, *bounds.examples)}
    return Guideline(
        text="",
        situations=[Situation(text, step_id=step) for text, step in situations.items()][:MAX_EXAMPLES],
        agent=flip.run.agent,
        form=_FORM,
        placement="step",
        cue=flip.history.cue,
        floor=UNBOUNDED_THRESHOLD,
        verified=True,
        action=leaf.action,
        sources=[source_of(each.step, each.run) for each in sources],
        conditions=bounds.conditions,
    )


def _is_within(peer: Peer, guideline: Guideline) -> bool:
    return (
        peer.history.cue == guideline.cue
        and was_tried_under(guideline, version_of(peer.step))
        and hold(guideline.conditions, peer.facts)
    )


def _takes_its_action(peer: Peer, guideline: Guideline) -> bool:
    named = re.findall(r"(?:\(|, )([^=(),]+)=", guideline.action or "")
    naming = Naming(frozenset((call.name, name) for call in peer.decision.calls for name in named))
    return naming.of(peer.decision, peer.masker) == guideline.action


def _speaks_against(peer: Peer, guideline: Guideline) -> bool:
    """Whether a step that took another action has passed, which the trial could not know."""
    is_new = bool(peer.run.outcome and peer.run.outcome.reported_at > guideline.created_at)
    # One that was given the text and did otherwise shows no harm of it.
    return is_new and bool(peer.run.passed) and guideline.id not in peer.step.guidelines


def _changes(trial: Trial, guideline: Guideline, peer: Peer) -> bool:
    return trial.disturbs(guideline, peer.step, peer.step.response.replies, strictly=True) is not False


def _without_evidence(leaves: Sequence[Leaf]) -> Lesson:
    """The runs to grade are those that took the commonest action, since a pass is what settles it."""
    if all(any(peer.run.passed for peer in each.made) for each in leaves):
        return Lesson("all_pass")
    usual = max(leaves, key=lambda each: each.share if each.made else 0)
    ungraded = [peer.run.id for peer in usual.made if peer.run.passed is None]
    return Lesson("ungraded", to_grade=tuple(ungraded[:_NAMED_RUNS]))


def _sources(made: list[Peer], conditions: Conditions) -> list[Peer]:
    """One that passed, then those at the ends of each range, where a new policy would show first."""
    ranges = [fact for fact, test in conditions.items() if isinstance(test, dict)]
    ends = [end(made, key=lambda each: each.facts[fact] or 0) for fact in ranges for end in (max, min)]
    return distinct([next(each for each in made if each.run.passed), *ends, *made])[:MAX_SOURCES]
