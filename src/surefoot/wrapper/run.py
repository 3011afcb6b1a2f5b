"""The `with sf.run(...)` block."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Mapping
from contextvars import ContextVar
from types import TracebackType
from typing import Self

from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.pipeline.outcomes import usable_outcome
from surefoot.pipeline.runs import Labels
from surefoot.pipeline.tested import Tested
from surefoot.privacy.credentials import describe_error
from surefoot.providers.loops import running_loop
from surefoot.records import Run
from surefoot.text import well_formed

# The agent is waiting. An outcome that takes longer stays queued, and is written when the store allows.
_OUTCOME_SECONDS = 1.0
_ON_A_LOOP_SECONDS = 0.05

_open_blocks: ContextVar[tuple[RunBlock, ...]] = ContextVar("surefoot_runs", default=())


class RunBlock:
    """One attempt at a task. Calls made inside the block, and in tasks that it starts, are its steps."""

    def __init__(self, pipeline: Pipeline, labels: Labels) -> None:
        self._pipeline = pipeline
        # In an eval or a marked test it stands for their run, which they alone end and grade. A run of its
        # own would have no steps, and would count as live traffic.
        if under_eval := evaluated.get():
            given: Run | None = under_eval.run
        else:
            given = Tested.current.run_in(pipeline) if Tested.current else None
        self._is_own = given is None
        self._run = given or pipeline.runs.open(labels)
        self._agent = labels.agent and well_formed(labels.agent)

    @property
    def id(self) -> str:
        return self._run.id

    @property
    def arm(self) -> str:
        return self._run.arm

    def outcome(
        self,
        passed: bool,
        *,
        score: float | None = None,
        note: str | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Say how the run ended. The latest outcome stands. It never raises.

        A score or metric that is no finite number is logged and left out. Unless `passed` is true or
        false, the whole outcome is.
        """
        counters = self._pipeline.counters

        def warn(problem: str) -> None:
            counters.warn("dropped", "unusable_outcome", run=self.id, error=problem)

        with counters.guard("recording"):
            if self._is_own and (outcome := usable_outcome(passed, score, note, metrics, warn)):
                self._pipeline.grade_own(self._run, outcome, wait=_patience())

    def __enter__(self) -> Self:
        _open_blocks.set((*_open_blocks.get(), self))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # Not a token's reset, which fails where a generator is closed from another context.
        blocks = list(_open_blocks.get())
        if self in blocks:
            del blocks[-1 - blocks[::-1].index(self)]
            _open_blocks.set(tuple(blocks))
        if not self._is_own:
            return
        with self._pipeline.counters.guard("recording"):
            crash = {"error": describe_error(error)} if error is not None and _is_failure(error) else {}
            self._pipeline.runs.change(self._run, ended_at=time.time(), **crash)
            # A pool kills its workers without warning, and losing just the crashes would flatter the agent.
            if crash or multiprocessing.parent_process() is not None:
                self._pipeline.writer.secure(_patience())

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def current_run(pipeline: Pipeline) -> Run | None:
    if under_eval := evaluated.get():
        return under_eval.run
    if under_test := Tested.current:
        return under_test.run_in(pipeline)
    return next((block._run for block in reversed(_open_blocks.get()) if block._pipeline is pipeline), None)


def current_agent(pipeline: Pipeline) -> str | None:
    """The name that the innermost run's blocks give, the nearest first."""
    blocks = [block for block in reversed(_open_blocks.get()) if block._pipeline is pipeline]
    return next((block._agent for block in blocks if block._agent and block.id == blocks[0].id), None)


def _patience() -> float:
    """Blocking an event loop holds up every other run on it."""
    return _ON_A_LOOP_SECONDS if running_loop() else _OUTCOME_SECONDS


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (0, None)
    return not isinstance(error, GeneratorExit)
