"""What each kind of guideline implements, and how any of them is stored after its trial."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from surefoot.learning.evidence import Flip, Option
from surefoot.learning.recorded import Recorded
from surefoot.learning.results import Lesson, Result
from surefoot.learning.screening import suspicion
from surefoot.learning.trial import Replay, Trial
from surefoot.probing.prober import Prober
from surefoot.providers import Provider
from surefoot.records import OPENING, Guideline, Placement, Step

_NEEDS_APPROVAL = "It passed its trial, and the settings require approval."


class BaseLearner(ABC):
    """A kind's module has a subclass named `Learner`, which lives for one pass of the loop."""

    def __init__(self, recorded: Recorded, prober: Prober) -> None:
        self.recorded = recorded
        self.prober = prober
        self.settings = recorded.settings
        self.store = recorded.store

    @abstractmethod
    def learn(self, step: Step, provider: Provider | None, earlier: Lesson | None) -> Lesson | None:
        """None where this kind has nothing to say. `earlier` is what the kinds before it came to."""

    def recheck(self, guideline: Guideline) -> str | None:
        """Why to withdraw it, now that its sources have new outcomes. May set `verified`. Calls no model."""
        return None

    def favoured(self, guideline: Guideline) -> list[tuple[Flip, Option]]:
        """The decision that it favours at each source. Only with these can upkeep narrow it."""
        return []

    def sources(self, guideline: Guideline) -> list[Replay]:
        """Its source steps that are still stored, each with what counts as a hit. Upkeep retries it there."""
        steps = self.store.steps.get([source["step"] for source in guideline.sources])
        return list(map(self.recorded.as_recorded, steps))

    def placements(self, cue: str) -> tuple[Placement, ...]:
        """System text is chosen at the opening, when a later step's situation is not known yet."""
        return self.settings.learn.placements if cue == OPENING else ("step",)

    def admit(self, guideline: Guideline, trial: Trial, screened_against: Iterable[Flip] = ()) -> Lesson:
        """Confirm one that passed its trial, and store it: as active, unless a person must read it first."""
        if not trial.confirms(guideline, self.recorded.unconfirmed):
            self.recorded.unconfirmed += 1
            return self.reject(guideline, trial, "It seemed to help, but fresh samples did not confirm that.")
        approval = _NEEDS_APPROVAL if self.settings.learn.require_approval else None
        reasons = (suspicion(guideline, flip) or approval for flip in screened_against)
        guideline.reason = next(filter(None, reasons), approval)
        guideline.status = "candidate" if guideline.reason else "active"
        return self._save(guideline, trial, "held" if guideline.reason else "learned")

    def reject(self, guideline: Guideline, trial: Trial, reason: str) -> Lesson:
        """Store one that failed its trial, so that it is not paid for again."""
        guideline.status, guideline.reason = "rejected", reason
        return self._save(guideline, trial, "rejected")

    def _save(self, guideline: Guideline, trial: Trial, result: Result) -> Lesson:
        guideline.trial = trial.record()
        self.recorded.guidelines.append(guideline)
        self.store.guidelines.save(guideline)
        return Lesson(result, guideline)
