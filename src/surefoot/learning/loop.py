"""The learn loop, which `surefoot learn`, `eval --learn` and background learning all run."""

from collections.abc import Sequence
from importlib import import_module

from surefoot.config import Settings
from surefoot.decisions.calls import native_calls
from surefoot.errors import ModelError
from surefoot.kinds import KINDS
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.recorded import Recorded
from surefoot.learning.results import Lesson
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober
from surefoot.probing.sampling import why_not_replay
from surefoot.protocols.history import History
from surefoot.providers import Provider
from surefoot.records import Guideline, Step
from surefoot.store import Store

# After these, the step is not offered to the remaining kinds.
_SETTLED = ("learned", "held", "merged", "covered")


class Loop:
    """One pass over the store as it is now."""

    def __init__(self, settings: Settings, store: Store, prober: Prober | None = None) -> None:
        self.prober = prober = prober or Prober.for_command(settings, store)
        self.recorded = Recorded(settings, store)
        self.lessons: list[Lesson] = []
        self._learners: dict[str, BaseLearner] = {
            module: import_module(f"surefoot.learning.kinds.{module}").Learner(self.recorded, prober)
            for module in dict.fromkeys(kind.module for kind in KINDS.values())
        }

    def learner_of(self, guideline: Guideline) -> BaseLearner:
        return self._learners[guideline.kind.module]

    def learn(self, step: Step, provider: Provider | None = None) -> Lesson:
        """Offer a step to each kind in turn. Raises BudgetError or ModelError, and stores nothing untried."""
        if why_not_replay(step):
            return Lesson("unsafe")
        if _lacks_its_tools(step):
            return Lesson("no_tools")
        lesson = None
        for learner in self._learners.values():
            lesson = learner.learn(step, provider, lesson) or lesson
            if lesson and (lesson.final or lesson.result in _SETTLED):
                break
        return lesson or Lesson("steady")

    def learn_all(self, step_ids: Sequence[str], outages: Outages | None = None) -> None:
        """Add to `lessons`, with a progress bar. Raises BudgetError and, without `outages`, ModelError."""
        from surefoot.terminal import ProgressBar

        with ProgressBar("Learning", len(step_ids)) as progress:
            for step in self.recorded.store.steps.each(step_ids):
                if not (outages and outages.given_up_on(step)):
                    try:
                        self.lessons.append(self.learn(step))
                        if outages:
                            outages.note(step, None)
                    except ModelError as error:
                        if not outages:
                            raise
                        outages.note(step, error)
                progress.advance()


def _lacks_its_tools(step: Step) -> bool:
    """Any trial would fail, and would stand against the lesson once the tools are known."""
    if step.request.tools or not step.route.imported:
        return False
    acted = any(map(native_calls, step.response.replies)) or History(step.request).cue.startswith("tool:")
    return acted and not any(map(native_calls, step.probe.samples if step.probe else ()))
