"""Runs every task k times in each arm of one experiment, and grades the answers."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from surefoot import terminal
from surefoot.errors import ModelError, StoreError
from surefoot.evaluation.agents import Agents, needs_proxy
from surefoot.evaluation.arms import Arm
from surefoot.evaluation.experiment import Plan, frozen_guidelines
from surefoot.evaluation.grading import Answer, GraderError, Services
from surefoot.evaluation.pool import run_jobs
from surefoot.evaluation.tasks import Task
from surefoot.evaluation.workspace import Workspace
from surefoot.guidelines.retrieval import FIRST_LOAD_SECONDS, Library
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.runs import Conditions, Labels
from surefoot.records import Run, new_id
from surefoot.server import in_background
from surefoot.store.evaluations import Attempt
from surefoot.text import counted

# Once this many tasks have got no reply and none has got one, the cause is not in the tasks.
_UNANSWERED_TASKS = 3
_BACKGROUND_SECONDS = 60.0


class Runner:
    """One sitting of a registered experiment. A run is on disk before it is graded."""

    def __init__(self, pipeline: Pipeline, name: str, plan: Plan) -> None:
        self._pipeline, self._store, self._name, self._plan = pipeline, pipeline.store, name, plan
        self._tasks = {task.id: task for task in plan.tasks}
        self._stopping = threading.Event()
        self._services = Services(pipeline.settings, pipeline.store, self._stopping)
        self._opened: list[str] = []
        self._model_answered = False
        self._unanswered: list[Run] = []

    def run(self) -> None:
        self._discard_partial()
        kept = self._store.evaluations.attempts(self._name)
        ungraded = [each for each in kept if each.ungraded and self._tasks[each.task or ""].grader]
        slots = list(self._slots(Counter((each.task, each.arm) for each in kept)))
        self._announce(len(kept), len(slots), len(ungraded))
        if not slots and not ungraded:
            return
        with ExitStack() as stack:
            stack.callback(self._tidy_up)
            conditions = self._conditions(stack)
            proxied = any(needs_proxy(arm) for _, arm in slots)
            proxy = stack.enter_context(in_background(self._pipeline)).url if proxied else None
            agents = Agents(self._pipeline, proxy, self._plan.timeout, self._stopping)
            progress = stack.enter_context(terminal.ProgressBar("Running", len(slots) + len(ungraded)))

            def jobs() -> Iterator[Callable[[], Run | None]]:
                yield from (partial(self._grade_again, attempt) for attempt in ungraded)
                for task, arm in slots:
                    yield partial(
                        self._attempt, agents, task, arm, self._open(task, arm, conditions[arm.name])
                    )

            def done(run: Run | None) -> None:
                progress.advance()
                if run is not None and not self._model_answered:
                    self._check_model(run)

            run_jobs(jobs(), self._plan.concurrency, self._stopping, done)
            self._pipeline.finish_background(_BACKGROUND_SECONDS)

    def _slots(self, done: Counter[tuple[str | None, str | None]]) -> Iterator[tuple[Task, Arm]]:
        """A task's arms run side by side and take turns to go first, so that drift reaches them alike."""
        arms = list(self._plan.arms)
        for repeat in range(self._plan.k):
            for position, task in enumerate(self._plan.tasks):
                first = (repeat + position) % len(arms)
                turns = arms[first:] + arms[:first]
                yield from ((task, arm) for arm in turns if done[task.id, arm.name] <= repeat)

    def _announce(self, kept: int, left: int, ungraded: int) -> None:
        plan = self._plan
        if kept:
            again = f", {ungraded:,} to grade again" * bool(ungraded)
            terminal.note(
                f"Resuming experiment {self._name}: {counted(kept, 'run')} done, {left:,} left{again}."
            )
        else:
            sizes = f"{counted(len(plan.tasks), 'task')} × {counted(len(plan.arms), 'arm')} × {plan.k}"
            terminal.note(f"Experiment {self._name}: {sizes} = {counted(left, 'run')}.")

    def _conditions(self, stack: ExitStack) -> dict[str, Conditions]:
        settings, arms = self._pipeline.settings, self._plan.arms
        revision, guidelines = frozen_guidelines(self._store, self._name, settings.agent)
        guided = [arm.name for arm in arms if arm.guidelines]
        if guided and not guidelines:
            terminal.note(
                f"No guideline is active, so nothing is injected into {', '.join(guided)}. "
                "--learn learns some first, and --arm control runs one arm alone."
            )
        library = Library(settings, self._store, frozen=guidelines if guided else [])
        stack.callback(library.close)
        # Or loading the embedder would count as the first guided run's time, and its failure as no effect.
        if warming := library.warm():
            warming.result(FIRST_LOAD_SECONDS * 5)
        isolated = len(arms) == 2 and arms[0].agent() == arms[1].agent() and guided == ["guided"]
        return {
            arm.name: Conditions(library, revision, arm.guidelines, arm.model, self._plan.probe, isolated)
            for arm in arms
        }

    def _open(self, task: Task, arm: Arm, conditions: Conditions) -> Run:
        run_id, runs = new_id(), self._pipeline.runs
        self._store.evaluations.begin(self._name, run_id)
        self._opened.append(run_id)
        runs.conditions[run_id] = conditions
        return runs.open(Labels(id=run_id, task=task.id, arm=arm.name, experiment=self._name, tags=task.tags))

    def _attempt(self, agents: Agents, task: Task, arm: Arm, run: Run) -> Run:
        workspace = Workspace(run.id, task)
        workspace.prepare()
        began = time.perf_counter()
        ended = agents.attempt(arm, task.input, run, workspace)
        seconds = time.perf_counter() - began
        self._pipeline.runs.change(
            run, answer=ended.answer, error=ended.error, seconds=seconds, ended_at=time.time()
        )
        metrics = workspace.diff_size()
        if not self._pipeline.flush():
            raise StoreError(f"The store in {self._pipeline.settings.data} cannot be written now.")
        # A run takes its model from its first call.
        self._store.evaluations.answered(
            run.id, ended.answer or "", bypassed=run.model is None, metrics=metrics
        )
        if ended.error is None:
            self._grade(run.id, task, ended.answer or "", metrics)
        else:
            workspace.remove()
        return run

    def _grade_again(self, attempt: Attempt) -> None:
        run = self._store.runs.get(attempt.run_id)
        assert run is not None
        self._grade(run.id, self._tasks[run.task or ""], run.answer or "", attempt.metrics or {})

    def _grade(self, run_id: str, task: Task, text: str, metrics: dict[str, float]) -> None:
        """After a grader error, the run's folder is kept for another try."""
        workspace = Workspace(run_id, task)
        if task.grader is not None:
            answer = Answer(text, task.input, task.expected, workspace.folder, task.repo)
            try:
                outcome = task.grader.grade(answer, self._services)
            except GraderError as error:
                self._store.evaluations.grader_failed(run_id, str(error))
                if workspace.folder is None:
                    workspace.remove()
                return
            self._store.runs.grade({run_id: replace(outcome, metrics=metrics | outcome.metrics)})
        workspace.remove()

    def _check_model(self, run: Run) -> None:
        """Stops an eval whose calls all fail from the start, which would measure only a wrong key or URL."""
        steps = self._store.steps.of_runs([run.id])
        refused = any(name == "refused" for name, _ in self._pipeline.counters.snapshot())
        if any(step.response.status != "error" for step in steps):
            self._model_answered = True
        elif steps or refused:
            self._unanswered.append(run)
            if len({each.task for each in self._unanswered}) >= min(_UNANSWERED_TASKS, len(self._tasks)):
                why = steps[-1].response.error if steps else "Surefoot's proxy refused them"
                raise ModelError(
                    f"Every model call so far has failed, so these runs are not kept. "
                    f"{str(why).rstrip('.')}. "
                    "Check --upstream or the `models` setting, the model's name and the key."
                )

    def _tidy_up(self) -> None:
        self._pipeline.flush()
        if self._stopping.is_set() and self._unanswered and not self._model_answered:
            self._discard([run_id for run_id in self._opened if not self._got_reply(run_id)])
        attempts = self._store.evaluations.attempts(self._name)
        self._discard([attempt.run_id for attempt in attempts if not attempt.answered])
        for run_id in self._opened:
            del self._pipeline.runs.conditions[run_id]

    def _got_reply(self, run_id: str) -> bool:
        return any(step.response.status == "ok" for step in self._store.steps.of_runs([run_id]))

    def _discard_partial(self) -> None:
        """Runs that were cut short, and ungraded ones whose answer or folder is lost, are made again."""

        def is_partial(attempt: Attempt) -> bool:
            task = self._tasks.get(attempt.task or "")
            if not attempt.answered or task is None:
                return True
            folder = Workspace(attempt.run_id, task).folder
            lost = not attempt.verbatim or attempt.pruned_at or (folder and not folder.parent.exists())
            return bool(attempt.ungraded and task.grader and lost)

        attempts = self._store.evaluations.attempts(self._name)
        self._discard([attempt.run_id for attempt in attempts if is_partial(attempt)])

    def _discard(self, run_ids: list[str]) -> None:
        for run_id in run_ids:
            Workspace(run_id, None).remove()
        self._store.evaluations.discard(run_ids)
