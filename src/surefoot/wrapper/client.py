"""The `Surefoot` class."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from surefoot.config import load_settings
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.pipeline.outcomes import checked_outcome
from surefoot.pipeline.runs import MAX_TAGS, Labels, fitted
from surefoot.protocols import LITELLM_FUNCTIONS
from surefoot.providers.loops import blocking_this_thread
from surefoot.providers.via_litellm import load_litellm
from surefoot.store import RunFilter
from surefoot.wrapper.calls import Function, recorded
from surefoot.wrapper.instrument import Instrumentation
from surefoot.wrapper.run import RunBlock

if TYPE_CHECKING:
    from surefoot.learning.passes import Probing
    from surefoot.records import Json
    from surefoot.reports import Report

F = TypeVar("F", bound=Callable[..., Any])

# How long background probes and learning may delay `close`, and a process that exits without it.
_CLOSE_SECONDS = 60.0
_EXIT_SECONDS = 5.0
_pipelines: weakref.WeakSet[Pipeline] = weakref.WeakSet()


class Surefoot:
    """Records an agent's model calls, probes a share of them, and injects guidelines.

    Arguments are settings, such as `probe={"rate": 0.1}`, and take precedence over `SUREFOOT_*`
    variables and `surefoot.toml`. Bad settings raise InputError. After that, no failure of
    Surefoot's reaches a model call. Safe to share between threads and asyncio tasks.
    """

    def __init__(self, data: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._pipeline = Pipeline(load_settings(data=data, **settings))
        self._litellm: dict[str, tuple[Function, Function]] = {}
        self._instrumentation: Instrumentation | None = None
        self._pipeline.warm()
        _pipelines.add(self._pipeline)

    def completion(self, *args: Any, **kwargs: Any) -> Any:
        """`litellm.completion`, with the same arguments, results and errors."""
        return self._from_litellm("completion")(*args, **kwargs)

    async def acompletion(self, *args: Any, **kwargs: Any) -> Any:
        """`litellm.acompletion`, with the same arguments, results and errors."""
        return await self._from_litellm("acompletion")(*args, **kwargs)

    def responses(self, *args: Any, **kwargs: Any) -> Any:
        """`litellm.responses`, with the same arguments, results and errors."""
        return self._from_litellm("responses")(*args, **kwargs)

    async def aresponses(self, *args: Any, **kwargs: Any) -> Any:
        """`litellm.aresponses`, with the same arguments, results and errors."""
        return await self._from_litellm("aresponses")(*args, **kwargs)

    def wrap(self, function: F) -> F:
        """Wrap a function shaped like `litellm.completion` or `litellm.responses`, sync or async.

        Probes and steadying call it too, from other threads, so it should do nothing but call a model.
        """
        return cast(F, recorded(self._pipeline, None, function))

    def instrument(self) -> Instrumentation:
        """Record this process's LiteLLM calls until `uninstrument` or `close`, or for a `with` block."""
        self._instrumentation = Instrumentation(self._pipeline)
        return self._instrumentation

    def uninstrument(self) -> None:
        """Undo `instrument`."""
        if self._instrumentation is not None:
            self._instrumentation.undo()

    def run(
        self,
        task: str | int | None = None,
        *,
        id: str | int | None = None,
        arm: str | None = None,
        agent: str | None = None,
        experiment: str | None = None,
        tags: Iterable[str] | Mapping[str, object] = (),
    ) -> RunBlock:
        """One attempt at a task, for `with` or `async with`. An exception that leaves it marks it errored.

        A known `id` continues that run, in the same arm. Naming an `arm` overrides `inject.mode`;
        only `guided` gets guidelines and steadying. Tags given as a mapping become `name=value`.
        """
        if isinstance(tags, Mapping):
            tags = [f"{name}={value}" for name, value in tags.items()]
        # A task and tags often come from the agent's data, so nothing in them may raise.
        given = (tags,) if isinstance(tags, str) else tags or ()
        named = tuple(fitted(text) for tag in given if (text := _text(tag)))
        if len(named) > MAX_TAGS:
            self._pipeline.counters.warn("dropped", "too_many_tags", len(named) - MAX_TAGS)
        name = fitted(_text(task) or "") or None
        return RunBlock(self._pipeline, Labels(_text(id), name, arm, agent, experiment, named[:MAX_TAGS]))

    def outcome(
        self,
        run_id: str | int,
        passed: bool,
        *,
        score: float | None = None,
        note: str | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Say how a run ended, from any process and at any time. The latest outcome stands.

        Returns once it is on disk. Raises InputError for an unknown run, or StoreError.
        """
        under_eval = evaluated.get()  # whose run may be in another store
        home = under_eval.pipeline if under_eval and under_eval.run.id == run_id else self._pipeline
        home.grade(str(run_id), checked_outcome(passed, score, note, metrics))

    def report(
        self,
        k: int = 5,
        *,
        agent: str | None = None,
        experiment: str | None = None,
        baseline: str | None = None,
        candidate: str | None = None,
    ) -> Report:
        """The model behind `surefoot report --json`, with everything recorded so far."""
        from surefoot.reports import build_report

        self._pipeline.flush()
        self._pipeline.checker.catch_up(self._pipeline.store)
        only = RunFilter(agent=agent, experiment=experiment)
        store, settings = self._pipeline.store, self._pipeline.settings
        return build_report(store, k=k, only=only, baseline=baseline, candidate=candidate, settings=settings)

    def analyze(
        self,
        *,
        agent: str | None = None,
        experiment: str | None = None,
        max_calls: int | None = None,
        dry_run: bool = False,
    ) -> Json:
        """`surefoot analyze --json`: probe recorded steps, and return the decision points, worst first."""
        from surefoot.learning import passes

        with self._probing(agent, experiment, max_calls) as probing:
            return passes.analyze(probing, dry_run=dry_run)

    def learn(
        self,
        *,
        agent: str | None = None,
        experiment: str | None = None,
        max_calls: int | None = None,
        dry_run: bool = False,
    ) -> Json:
        """`surefoot learn --json`: probe what is needed, learn guidelines, and try them."""
        from surefoot.learning import passes

        with self._probing(agent, experiment, max_calls) as probing:
            done = passes.learn(probing, dry_run=dry_run)
        self._pipeline.warm()
        return done.as_json()

    def evaluate(
        self,
        tasks: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
        agent: Callable[..., Any] | Sequence[str] | None = None,
        *,
        k: int = 5,
        arms: Iterable[str] | Mapping[str, Any] | None = None,
        grader: Any = None,
        judge_model: str | None = None,
        split: str | None = None,
        learn: bool = False,
        experiment: str | None = None,
        concurrency: int = 4,
        timeout: float = 600,
    ) -> Report:
        """`surefoot eval`: run `agent` k times on each task in each arm, grade it, and return the report.

        `agent` is a function from the input to the answer, sync or async, or a command as a list of words.
        This blocks until all runs have ended; from a coroutine, call it with `asyncio.to_thread`.
        """
        from surefoot.evaluation.arms import read_arms
        from surefoot.evaluation.evaluate import Options, evaluate
        from surefoot.evaluation.tasks import read_tasks

        options = Options(k, experiment, concurrency, timeout, split, learn)
        found = read_tasks(tasks, grader, judge_model)
        return evaluate(self._pipeline, found, read_arms(agent, arms), options)

    def close(self) -> None:
        """Undo `instrument`, wait for background probes and learning, and put everything on disk."""
        self.uninstrument()
        with blocking_this_thread():
            self._pipeline.close(_CLOSE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    @contextmanager
    def _probing(self, agent: str | None, experiment: str | None, max_calls: int | None) -> Iterator[Probing]:
        from surefoot.learning.passes import Probing
        from surefoot.probing.prober import Prober

        self._pipeline.flush()
        prober = Prober.for_command(self._pipeline.settings, store := self._pipeline.store, max_calls)
        probing = Probing(prober, store, RunFilter(agent=agent, experiment=experiment))
        yield probing
        probing.outages.raise_if_any()

    def _from_litellm(self, name: str) -> Function:
        # Looked up each time, so that a patch on LiteLLM, a tracer's or a test's, is honoured.
        function = getattr(load_litellm(), name)
        if name not in self._litellm or self._litellm[name][0] is not function:
            self._litellm[name] = function, recorded(self._pipeline, LITELLM_FUNCTIONS[name], function)
        return self._litellm[name][1]


def _text(name: object) -> str | None:
    return None if name is None else str(name)


@atexit.register
def _finish_probes() -> None:
    for pipeline in list(_pipelines):
        pipeline.finish_background(_EXIT_SECONDS)
