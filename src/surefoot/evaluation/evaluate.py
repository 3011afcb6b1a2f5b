"""Runs an eval: every task k times in each arm, graded and reported."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from surefoot import terminal
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import InputError, ModelError, StoreError
from surefoot.evaluation import experiment
from surefoot.evaluation.arms import Arm
from surefoot.evaluation.cycle import learn_from, split_tasks
from surefoot.evaluation.experiment import Plan
from surefoot.evaluation.graders import Answer, GraderError, Services
from surefoot.evaluation.pool import run_jobs
from surefoot.evaluation.tasks import Task, TaskSet, split_name
from surefoot.evaluation.workspace import StartingState, Workspace
from surefoot.guidelines.retrieval import Library
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import Evaluated, evaluated
from surefoot.pipeline.runs import Conditions, Labels
from surefoot.records import CONTROL, GUIDED, Json, Run, new_id
from surefoot.reports import Report, build_report
from surefoot.reports.build import MAX_K
from surefoot.server import in_background
from surefoot.store import RunFilter
from surefoot.store.evaluations import Attempt
from surefoot.text import counted, suggestion, well_formed

MAX_CONCURRENCY = 256

# Once this many tasks have got no reply and none has got one, the cause is not in the tasks.
_UNANSWERED_TASKS = 3
_BACKGROUND_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Options:
    k: int = 5
    experiment: str | None = None
    concurrency: int = 4
    timeout: float = 600.0
    split: str | None = None
    learn: bool = False
    max_calls: int | None = None
    probe: bool = False
    baseline: str | None = None
    candidate: str | None = None
    extras: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value, most in (("k", self.k, MAX_K), ("concurrency", self.concurrency, MAX_CONCURRENCY)):
            if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < math.inf:
            raise InputError(f"The timeout must be a number of seconds above 0, not {self.timeout!r}.")
        if self.learn and self.split:
            raise InputError("--learn uses both splits, so it cannot be combined with --split.")
        Labels(experiment=self.experiment and f"{self.experiment}-learn")


def evaluate(pipeline: Pipeline, found: TaskSet, arms: Sequence[Arm], options: Options) -> Report:
    """Progress goes to stderr. Everything is checked before the first run."""
    store, pair = pipeline.store, _pair(arms, options)
    with_answers = filter(None, (found.file, pipeline.settings.data))
    withheld = frozenset(Path(os.path.realpath(path)) for path in with_answers)
    # Under the names that their runs will be stored with.
    tasks = [replace(task, id=store.redactor.label(task.id) or "", withheld=withheld) for task in found.tasks]
    plan = _plan(pipeline, tasks, arms, options)
    store.database.open()
    for line in found.notes:
        terminal.note(line)
    name = well_formed(options.experiment or experiment.choose_name(store, found.name, plan))
    Labels(experiment=name)
    with experiment.exclusively(pipeline.settings.data, name):
        experiment.register(store, name, plan)
        if plan.learn_from and not store.evaluations.attempts(name):
            # The agent that will be given the guidelines is the one to learn from.
            learner = next(arm for arm in arms if arm.guidelines)
            control = learner.model_copy(update={"name": CONTROL, "guidelines": False})
            first = replace(plan, tasks=plan.learn_from, arms=[control], learn_from=())
            experiment.register(store, f"{name}-learn", first)
            Runner(pipeline, f"{name}-learn", first, options).run()
            learn_from(pipeline, f"{name}-learn", options.max_calls)
        Runner(pipeline, name, plan, options).run()
    only, settings = RunFilter(experiment=name), pipeline.settings
    return build_report(store, k=options.k, only=only, baseline=pair[0], candidate=pair[1], settings=settings)


def _plan(pipeline: Pipeline, tasks: list[Task], arms: Sequence[Arm], options: Options) -> Plan:
    learn: list[Task] = []
    if options.learn:
        if not any(arm.guidelines for arm in arms):
            raise InputError(f"--learn needs an arm that is given guidelines, such as {GUIDED!r}.")
        learn, tasks = split_tasks(tasks)
    elif options.split is not None:
        splits, wanted = {task.split for task in tasks if task.split}, split_name(options.split)
        if wanted not in splits:
            advice = suggestion(wanted, splits) if splits else "Give the tasks a `split`."
            raise InputError(f"No task is in split {options.split!r}. {advice}")
        if others := Counter(task.split or "no split" for task in tasks if task.split != wanted):
            left_out = ", ".join(f"{count:,} in {name}" for name, count in others.most_common(10))
            terminal.note(f"Tasks left out by --split: {left_out}.")
        tasks = [task for task in tasks if task.split == wanted]
    settings = experiment.settings_that_matter(pipeline.settings, options.timeout)
    return Plan(tasks, arms, options.k, settings | options.extras, learn)


def _pair(arms: Sequence[Arm], options: Options) -> tuple[str | None, str | None]:
    """Unless they are named: control or the first arm, against guided or the next."""
    names = [arm.name for arm in arms]
    baseline, candidate = options.baseline, options.candidate
    for name in (baseline, candidate):
        if name is not None and name not in names:
            raise InputError(f"There is no arm {name!r}. {suggestion(name, names)}")
    if (baseline or candidate) and (len(names) == 1 or baseline == candidate):
        raise InputError("The baseline and the candidate must be two different arms.")
    if len(names) == 1:
        return None, None
    free = [name for name in names if name not in (baseline, candidate)]
    baseline = baseline or min(free, key=lambda name: (name != CONTROL, name != "baseline", name == GUIDED))
    return baseline, candidate or min(set(free) - {baseline}, key=lambda n: (n != GUIDED, names.index(n)))


class Runner:
    """Makes the runs that a registered experiment still lacks. A run is on disk before it is graded."""

    def __init__(self, pipeline: Pipeline, name: str, plan: Plan, options: Options) -> None:
        self._pipeline, self._store, self._name, self._plan = pipeline, pipeline.store, name, plan
        self._options = options
        self._tasks = {task.id: task for task in plan.tasks}
        self._stopping = threading.Event()
        self._services = Services(pipeline.settings, pipeline.store, self._stopping)
        self._opened: set[str] = set()
        self._model_answered = False
        self._unanswered: list[Run] = []

    def run(self) -> None:
        self._discard(self._is_partial)
        kept = self._store.evaluations.attempts(self._name)
        ungraded = [each for each in kept if each.ungraded and self._tasks[each.task or ""].grader]
        slots = list(self._slots(Counter((each.task, each.arm) for each in kept)))
        self._announce(len(kept), len(slots), len(ungraded))
        if not slots and not ungraded:
            return
        with ExitStack() as stack:
            stack.callback(self._tidy_up)
            conditions = self._conditions(stack)
            proxied = any(arm.needs_proxy for _, arm in slots)
            proxy = stack.enter_context(in_background(self._pipeline)).url if proxied else None
            progress = stack.enter_context(terminal.ProgressBar("Running", len(slots) + len(ungraded)))

            def jobs() -> Iterator[Callable[[], Run | None]]:
                yield from (partial(self._grade_again, attempt) for attempt in ungraded)
                for task, arm in slots:
                    run = self._open(task, arm, conditions[arm.name])
                    yield partial(self._attempt, task, arm, run, f"{proxy}/r/{run.id}")

            def done(run: Run | None) -> None:
                progress.advance()
                if run is not None and not self._model_answered:
                    self._check_model(run)

            run_jobs(jobs(), self._options.concurrency, self._stopping, done)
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
        revision, guidelines = experiment.frozen_guidelines(self._store, self._name)
        guided = [arm.name for arm in arms if arm.guidelines]
        if guided and not guidelines:
            terminal.note(
                f"No guideline is active, so nothing is injected into {', '.join(guided)}. "
                "--learn learns some first, and --arm control runs one arm alone."
            )
        library = Library(settings, self._store, frozen=guidelines if guided else [])
        stack.callback(library.close)
        # Or loading the embedder would count as the first guided run's time, and its failure as no effect.
        library.warm().result()
        if guided and settings.steady.vote != "off":
            shared_embedder(settings.embedder).embed(["A vote may compare texts."])
        isolated = len(arms) == 2 and arms[0].agent() == arms[1].agent() and guided == ["guided"]
        return {
            arm.name: Conditions(library, revision, arm.guidelines, arm.model, self._options.probe, isolated)
            for arm in arms
        }

    def _open(self, task: Task, arm: Arm, conditions: Conditions) -> Run:
        run_id, runs = new_id(), self._pipeline.runs
        self._store.evaluations.begin(self._name, run_id)
        self._opened.add(run_id)
        runs.conditions[run_id] = conditions
        return runs.open(Labels(id=run_id, task=task.id, arm=arm.name, experiment=self._name, tags=task.tags))

    def _attempt(self, task: Task, arm: Arm, run: Run, url: str) -> Run:
        workspace = Workspace(run.id, task)
        workspace.prepare()
        under_eval, began = Evaluated(self._pipeline, run), time.perf_counter()
        token = evaluated.set(under_eval)
        try:
            answer, error = arm.attempt(task.input, url, workspace, self._options.timeout, self._stopping)
        finally:
            under_eval.abandoned = True
            evaluated.reset(token)
        seconds = time.perf_counter() - began
        self._pipeline.runs.change(run, answer=answer, error=error, seconds=seconds, ended_at=time.time())
        metrics = workspace.diff_size()
        if not self._pipeline.flush():
            raise StoreError(f"The store in {self._pipeline.settings.data} cannot be written now.")
        # A run takes its model from its first call.
        self._store.evaluations.answered(run.id, answer or "", bypassed=run.model is None, metrics=metrics)
        if error is None:
            self._grade(run.id, task, answer or "", metrics)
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
                    f"Every model call so far has failed, so these runs are not kept. {str(why).rstrip('.')}."
                    " Check --upstream or the `models` setting, the model's name and the key."
                )

    def _tidy_up(self) -> None:
        self._pipeline.flush()
        if self._stopping.is_set() and self._unanswered and not self._model_answered:
            self._discard(lambda attempt: attempt.run_id in self._opened and not self._got_reply(attempt))
        self._discard(lambda attempt: not attempt.answered)
        for run_id in self._opened:
            del self._pipeline.runs.conditions[run_id]

    def _got_reply(self, attempt: Attempt) -> bool:
        return any(step.response.status == "ok" for step in self._store.steps.of_runs([attempt.run_id]))

    def _is_partial(self, attempt: Attempt) -> bool:
        """Runs that were cut short, and ungraded ones whose answer or folder is lost, are made again."""
        task = self._tasks.get(attempt.task or "")
        if not attempt.answered or task is None:
            return True
        folder = Workspace(attempt.run_id, task).folder
        lost = not attempt.verbatim or attempt.pruned_at or (folder and not folder.parent.exists())
        return bool(attempt.ungraded and task.grader and lost)

    def _discard(self, unwanted: Callable[[Attempt], bool]) -> None:
        run_ids = [each.run_id for each in self._store.evaluations.attempts(self._name) if unwanted(each)]
        for run_id in run_ids:
            Workspace(run_id, StartingState()).remove()
        self._store.evaluations.discard(run_ids)
