"""Records each run of a test, with the model calls that it makes."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import pytest

from surefoot.config import Settings
from surefoot.pipeline.core import FLUSH_SECONDS, Pipeline
from surefoot.pipeline.runs import Labels, fitted
from surefoot.pipeline.tested import Tested
from surefoot.privacy.credentials import describe_error
from surefoot.records import Outcome, new_id
from surefoot.wrapper.instrument import Instrumentation

# Of its own, so that tests are never pooled with live traffic.
ARM = "pytest"


class Recording:
    """No failure of the store's reaches a test."""

    def __init__(self, settings: Settings, experiment: str) -> None:
        self._home = Pipeline(settings)
        self._experiment = experiment
        self._began = 0.0

    def instrumented(self) -> AbstractContextManager[object]:
        """Plain LiteLLM calls are recorded too, unless the tests have seen to that."""
        if "litellm" not in sys.modules or Instrumentation.current:
            return nullcontext()
        self._home.warm()  # or the first runs would lack the guidelines that later ones get
        return Instrumentation(self._home)

    @contextmanager
    def run(self, task: str) -> Iterator[None]:
        Tested.current = Tested(
            Labels(new_id(), fitted(task), ARM, self._home.settings.agent, self._experiment)
        )
        self._began = time.time()
        try:
            yield
        finally:
            Tested.current = None

    def grade(self, error: BaseException | None) -> None:
        """End the run. A failed assertion is a failure, and any other exception an error."""
        tested, Tested.current = Tested.current, None
        assert tested is not None
        note = None if error is None else describe_error(error)
        crash = None if isinstance(error, AssertionError | pytest.fail.Exception) else note
        home, ended = self._home, time.time()
        tested.run_in(home)
        for pipeline, run in list(tested.runs.items()):
            with home.counters.guard("recording"):
                pipeline.runs.conditions.pop(run.id)
                pipeline.runs.change(run, started_at=self._began, ended_at=ended, error=crash)
                pipeline.grade_own(run, Outcome(error is None, note=note), wait=FLUSH_SECONDS)
        for pipeline, run in list(tested.runs.items()):
            if pipeline.store.database.name != home.store.database.name:
                with home.counters.guard("recording"):
                    home.store.save(pipeline.store.steps.of_runs([run.id]))

    def close(self) -> None:
        self._home.close(FLUSH_SECONDS)
