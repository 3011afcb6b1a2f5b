"""`surefoot eval` and `surefoot checkup`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    Against,
    AsJson,
    Baseline,
    Candidate,
    Data,
    Encoding,
    FailIfWorse,
    FailUnder,
    JudgeModel,
    Markdown,
    MaxCalls,
    SaveCounts,
    Since,
    Upstream,
    interruptible,
    moment,
    print_json,
)
from surefoot.errors import InputError
from surefoot.records import CONTROL

if TYPE_CHECKING:
    from surefoot.evaluation.arms import Arm
    from surefoot.pipeline.core import Pipeline

Command = Annotated[
    list[str] | None, typer.Argument(help="The agent's command, after --.", metavar="[-- COMMAND...]")
]
Function = Annotated[
    str | None, typer.Option(help="A Python function in place of a command.", metavar="MODULE:NAME")
]
Repeats = Annotated[int, typer.Option("--k", help="Runs of each task in each arm.")]
Name = Annotated[str | None, typer.Option(help="Its name. One that exists is resumed.", metavar="NAME")]
Concurrency = Annotated[int, typer.Option(help="How many at a time.")]
Timeout = Annotated[float, typer.Option(help="Seconds that one run may take.")]

_CLOSE_SECONDS = 5.0


def eval_(
    tasks: Annotated[Path, typer.Argument(help="Task file: JSON Lines, YAML or CSV.", metavar="TASKS")],
    command: Command = None,
    function: Function = None,
    k: Repeats = 5,
    arm: Annotated[
        list[str] | None, typer.Option(help="An arm to run. Repeatable.  [default: control, guided]")
    ] = None,
    arms: Annotated[Path | None, typer.Option(help="YAML file of named variants.", metavar="FILE")] = None,
    grader: Annotated[
        str | None, typer.Option(help="Grader, or a file that holds one, for tasks that name none.")
    ] = None,
    judge_model: JudgeModel = None,
    encoding: Encoding = None,
    split: Annotated[str | None, typer.Option(help="Only tasks of this split.")] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Learn guidelines on one split, then compare on the other.")
    ] = False,
    max_calls: MaxCalls = None,
    probe: Annotated[bool, typer.Option("--probe", help="Also probe steps, at probe.rate.")] = False,
    experiment: Name = None,
    concurrency: Concurrency = 4,
    timeout: Timeout = 600,
    upstream: Upstream = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    fail_under: FailUnder = None,
    fail_if_worse: FailIfWorse = False,
    against: Against = None,
    save_counts: SaveCounts = None,
    markdown: Markdown = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Run an agent k times a task in each arm, grade it and report. Run it again to resume."""
    from surefoot.cli.report import show_report
    from surefoot.evaluation.arms import arms_from_options
    from surefoot.evaluation.evaluate import Options, evaluate
    from surefoot.evaluation.tasks import read_tasks
    from surefoot.reports.gates import Gates
    from surefoot.store import RunFilter

    gates = Gates(fail_under, fail_if_worse, against, save_counts, markdown)
    if command and function:
        raise InputError("Give a command or --function, not both.")
    options = Options(
        k, experiment, concurrency, timeout, split, learn, max_calls, probe, baseline, candidate
    )
    with _session(data, upstream) as pipeline:
        found = read_tasks(tasks, grader, judge_model, encoding)
        chosen = arms_from_options(command or function, arm or [], arms)
        if fail_if_worse and len(chosen) < 2:
            raise InputError("--fail-if-worse needs two arms.")
        with _instrumented(pipeline, chosen):
            report = evaluate(pipeline, found, chosen, options)
        assert report.evaluation is not None
        gates.apply(report, pipeline.store, RunFilter(experiment=report.evaluation.experiment))
    show_report(report, as_json=as_json)


def checkup(
    command: Command = None,
    function: Function = None,
    model: Annotated[str | None, typer.Option(help="Check this model alone, in place of an agent.")] = None,
    duty: Annotated[str | None, typer.Option(help="What every reply must do, in a sentence.")] = None,
    duty_pattern: Annotated[
        str | None, typer.Option(help="What a reply that does it matches.", metavar="REGEX")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="Whose recorded runs to read.  [default: the `agent` setting]")
    ] = None,
    since: Since = None,
    k: Repeats = 3,
    max_tokens: Annotated[int, typer.Option(min=1, help="Longest reply, with --model.")] = 1024,
    experiment: Name = None,
    concurrency: Concurrency = 4,
    timeout: Timeout = 600,
    upstream: Upstream = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Score an agent or a model on thirteen items, from bundled tasks and its recorded runs."""
    from surefoot.config import load_settings
    from surefoot.evaluation.arms import read_arms
    from surefoot.evaluation.checkup import (
        AGENT,
        bare_model,
        checkup_tasks,
        print_checkup,
        read_recorded,
        summarise,
    )
    from surefoot.evaluation.evaluate import Options, evaluate
    from surefoot.store import RunFilter

    if sum(map(bool, (command, function, model))) != 1:
        raise InputError("Name one thing to check: --model NAME, a command after --, or --function.")
    options = Options(k, experiment, concurrency, timeout, extras={"the model": [model, max_tokens]})
    found = checkup_tasks(duty, duty_pattern, as_messages=bool(model))
    if agent == AGENT:
        raise InputError(f"Agent {AGENT!r} holds the checkup's own runs. Give --agent your agent's name.")
    only = RunFilter(agent=load_settings(data=data, agent=agent).agent, since=moment(since))
    with _session(data, upstream, AGENT) as pipeline:
        recorded = read_recorded(pipeline.settings, pipeline.store, only)
        arms = read_arms(bare_model(pipeline, model, max_tokens) if model else command or function, [CONTROL])
        with _instrumented(pipeline, arms if function else []):
            evaluation = evaluate(pipeline, found, arms, options).evaluation
        assert evaluation is not None
        result = summarise(pipeline.store, evaluation.experiment or "", k, *recorded)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print_checkup(result)


@contextmanager
def _session(data: Path | None, upstream: str | None, agent: str | None = None) -> Iterator[Pipeline]:
    from surefoot.config import load_settings
    from surefoot.pipeline.core import Pipeline

    pipeline = Pipeline(load_settings(data=data, upstream=upstream, agent=agent, learn={"auto": False}))
    try:
        # What the user's functions print must not land in the report.
        with interruptible("Run the same command again to resume."), redirect_stdout(sys.stderr):
            yield pipeline
    finally:
        pipeline.close(_CLOSE_SECONDS)


def _instrumented(pipeline: Pipeline, arms: Sequence[Arm]) -> AbstractContextManager[object]:
    """A function's plain LiteLLM calls are recorded too, if its module has imported LiteLLM."""
    if not any(arm.function for arm in arms) or "litellm" not in sys.modules:
        return nullcontext()
    from surefoot.wrapper.instrument import Instrumentation

    return Instrumentation(pipeline)
