"""Turns a step whose decision flips into a guideline that has passed its trial."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from surefoot.config import Settings
from surefoot.embedder import shared_embedder
from surefoot.guidelines import wording
from surefoot.guidelines.evidence import Flip, Option, weigh
from surefoot.guidelines.neighbours import Neighbours
from surefoot.guidelines.reach import fill_vectors
from surefoot.guidelines.trial import Trial
from surefoot.guidelines.writing import Author
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.records import Form, Guideline, Json, Placement, Situation, Step, Trajectory
from surefoot.stability.comparison import Comparer
from surefoot.stability.probing import Prober
from surefoot.store import RunFilter, Store, UnknownRunError

# A task's latest runs are enough to tell a decision that passes from one that fails.
_PEER_RUNS = 50

Result = Literal["learned", "rejected", "known", "steady", "all_pass", "only_failing", "undecided", "unsafe"]
EXPLANATIONS: dict[Result, str] = {
    "learned": "gave a guideline that passed its trial",
    "rejected": "gave a guideline that failed its trial",
    "known": "had a guideline already",
    "steady": "did not flip on fresh samples",
    "all_pass": "pass whichever way they go",
    "only_failing": "have only decisions from failing runs",
    "undecided": "have no outcome, and the writing model did not pick a decision",
    "unsafe": "cannot be replayed safely",
}


@dataclass(frozen=True, slots=True)
class Lesson:
    result: Result
    guideline: Guideline | None = None


def flips(step: Step, comparer: Comparer) -> bool:
    """Whether decisions compete at a probed step. Its own reply counts: it may have been the lucky one."""
    if step.probe is None or not step.probe.groups:
        return False
    usual = step.probe.samples[step.probe.groups[0][0]]
    return len(step.probe.groups) > 1 or len(comparer.compare([*step.response.replies, usual]).groups) > 1


class Learner:
    """One pass over the store as it is now. Its methods raise BudgetError and ModelError."""

    def __init__(self, settings: Settings, store: Store, prober: Prober) -> None:
        self._settings = settings
        self._store = store
        self._prober = prober
        self._comparer = prober.comparer
        self._embedder = shared_embedder(settings.embedder)
        self._learned = [guideline for guideline in store.guidelines.all() if guideline.decision]
        self._neighbours: dict[str, Neighbours] = {}
        self._peers: tuple[RunFilter, list[Trajectory]] | None = None
        self._fruitless: dict[tuple[str, str | None, bytes], Result] = {}

    def unstable_steps(self, only: RunFilter) -> list[str]:
        """Ids of the steps to learn from, shakiest first."""
        steps = self._store.steps
        return [step.id for step in steps.each(steps.probed(only)) if flips(step, self._comparer)]

    def learn(self, step: Step, provider: Provider) -> Lesson:
        if any(source["step"] == step.id for known in self._learned for source in known.sources):
            return Lesson("known")
        if PROTOCOLS[step.request.protocol].why_not_probe(step.request):
            return Lesson("unsafe")
        flip = self._weigh(step)
        # Repeated runs of a task ask the same question, and one answer to it is enough.
        question = flip.run.agent, flip.run.task, flip.history.key
        if question in self._fruitless:
            return Lesson(self._fruitless[question])
        lesson = self._learn(flip, provider)
        if lesson.guideline is None:
            self._fruitless[question] = lesson.result
        return lesson

    def recheck(self) -> list[Guideline]:
        """Bring active guidelines up to date with later runs and outcomes. Returns those withdrawn."""
        changed = []
        for guideline in self._learned:
            if guideline.status == "active":
                before = _standing(guideline)
                for step in self._store.steps.get([source["step"] for source in guideline.sources[:1]]):
                    self._recheck(guideline, self._weigh(step))
                if _standing(guideline) != before:
                    changed.append(guideline)
        self._store.guidelines.revise(*changed)
        return [guideline for guideline in changed if guideline.status != "active"]

    def _learn(self, flip: Flip, provider: Provider) -> Lesson:
        allowed = [option for option in flip.options if not option.only_failed]
        if len(flip.options) < 2 or flip.history.newest is None:
            return Lesson("steady")
        if not allowed:
            return Lesson("only_failing")
        if flip.all_pass:
            return Lesson("all_pass")
        if twin := self._twin(flip):
            twin.sources.append(_source(flip))
            self._store.guidelines.revise(twin)
            return Lesson("known", twin)
        author = Author(self._settings, self._prober.budget, flip, provider)
        preferred = flip.proven or author.choose(flip.options)
        if preferred is None:
            return Lesson("undecided")
        if preferred.only_failed:
            return Lesson("only_failing")
        return self._try(flip, preferred, author, provider)

    def _try(self, flip: Flip, preferred: Option, author: Author, provider: Provider) -> Lesson:
        budget = self._prober.budget
        calls_before = budget.spent.calls
        trial = Trial(self._prober, provider, flip, preferred, self._settings.learn.trial_samples)
        if not trial.has_room():
            return Lesson("steady")
        attempts: list[Json] = []
        for form, text, placement in self._wordings(flip, preferred, author):
            result = trial.run(text, placement)
            attempts.append({"form": form, "text": text, "placement": placement, **asdict(result)})
            if result.helps:
                break
        if not attempts:
            return Lesson("undecided")
        last = attempts[-1]
        guideline = Guideline(
            text=last["text"],
            situations=[Situation(flip.history.situation, step_id=flip.step.id)],
            agent=flip.run.agent,
            status="active" if last["helps"] else "rejected",
            form=last["form"],
            placement=last["placement"],
            cue=flip.history.cue,
            verified=preferred.passed > 0,
            decision=preferred.reply,
            sources=[_source(flip)],
            trial={"attempts": attempts, "calls": budget.spent.calls - calls_before},
            reason=None
            if last["helps"]
            else "No wording clearly raised the share of the preferred decision.",
        )
        self._bound(guideline, flip, preferred)
        self._store.guidelines.save(guideline)
        self._learned.append(guideline)
        return Lesson("learned" if last["helps"] else "rejected", guideline)

    def _wordings(
        self, flip: Flip, preferred: Option, author: Author
    ) -> Iterator[tuple[Form, str, Placement]]:
        """In the order to try them. A model is asked to write one only when its turn comes."""
        # System text is chosen at the opening, when a later step's situation is not known yet.
        placements: tuple[Placement, ...] = (
            self._settings.learn.placements if flip.history.is_opening else ("step",)
        )
        for form in self._settings.learn.forms:
            if form == "evidence":
                text: str | None = wording.from_evidence(
                    flip.history.situation, preferred.decision.describe()
                )
            else:
                text = author.write(preferred)
            if text:
                yield from ((form, text, placement) for placement in placements)

    def _twin(self, flip: Flip) -> Guideline | None:
        """A guideline from this very situation, unless outcomes have since spoken for another decision."""
        for known in self._learned:
            here = (known.agent, known.cue, known.when) == (
                flip.run.agent,
                flip.history.cue,
                flip.history.situation,
            )
            if here and (flip.proven is None or flip.proven is self._option_of(known, flip)):
                return known
        return None

    def _recheck(self, guideline: Guideline, flip: Flip) -> None:
        option = self._option_of(guideline, flip)
        if option is None:
            return
        if option.only_failed:
            guideline.status = "retired"
            guideline.reason = "Its decision has since been seen only in failing runs."
        else:
            guideline.verified |= option.passed > 0
            self._bound(guideline, flip, option)

    def _bound(self, guideline: Guideline, flip: Flip, preferred: Option) -> None:
        """Stop its reach short of the nearest steps that went well with another decision."""
        if guideline.status != "active":
            return
        if guideline.agent not in self._neighbours:
            self._neighbours[guideline.agent] = Neighbours(self._store, self._embedder, guideline.agent)
        examples = [situation for situation in guideline.situations if situation.applies]
        fill_vectors(examples, self._embedder)
        guideline.situations = examples + self._neighbours[guideline.agent].counter_examples(
            guideline.cue,
            examples,
            known=[situation for situation in guideline.situations if not situation.applies],
            agrees=lambda reply: flip.favours(preferred, reply, self._comparer),
        )

    def _option_of(self, guideline: Guideline, flip: Flip) -> Option | None:
        favoured = guideline.decision or {}
        return next((option for option in flip.options if self._comparer.same(option.reply, favoured)), None)

    def _weigh(self, step: Step) -> Flip:
        run = self._store.runs.get(step.run_id)
        if run is None:
            raise UnknownRunError([step.run_id])
        task = RunFilter(agent=run.agent, task=run.task)
        if self._peers is None or self._peers[0] != task:
            latest = (
                [peer.id for peer, _ in self._store.runs.newest(task, limit=_PEER_RUNS)] if run.task else []
            )
            self._peers = task, list(self._store.trajectories(RunFilter(ids=(run.id, *latest))))
        return weigh(run, step, self._peers[1], self._comparer)


def _source(flip: Flip) -> Json:
    return {"run": flip.run.id, "step": flip.step.id, "task": flip.run.task}


def _standing(guideline: Guideline) -> object:
    return guideline.status, guideline.verified, {situation.text for situation in guideline.situations}
