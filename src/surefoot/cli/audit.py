"""`surefoot audit`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    AsJson,
    Data,
    Encoding,
    JudgeModel,
    Upstream,
    interruptible,
    open_store,
    print_json,
    spent_in_words,
)
from surefoot.errors import InputError
from surefoot.records import Spending
from surefoot.text import counted, shorten

if TYPE_CHECKING:
    from surefoot.evaluation.audit import Audit, Rate, RubricAudit

_ANSWERS_SHOWN = 5


def audit(
    experiment: Annotated[str | None, typer.Option(help="The eval to audit; by default the latest.")] = None,
    repeats: Annotated[int, typer.Option(min=2, max=1000, help="Times that each answer is judged.")] = 15,
    rubric: Annotated[
        list[Path] | None,
        typer.Option(help="A judge to compare with the eval's own. Twice: with each other.", metavar="FILE"),
    ] = None,
    encoding: Encoding = None,
    judge_model: JudgeModel = None,
    max_answers: Annotated[int, typer.Option(min=1, help="Most distinct answers to judge.")] = 50,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Calls at a time.")] = 4,
    upstream: Upstream = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Judge an eval's recorded answers again and again, to see how much of the noise is the judge's."""
    from surefoot.evaluation import audit as auditing

    paths = rubric or []
    if len(paths) > 2 or len(set(paths)) < len(paths):
        raise InputError("Give --rubric once, or twice with different files.")
    if judge_model and not paths:
        raise InputError("--judge-model is for a --rubric. The eval's own judge keeps its model.")
    settings, store = open_store(data, upstream=upstream)
    try:
        with interruptible("An audit changes no run, and is not resumed."):
            found = auditing.audit(
                settings,
                store,
                experiment=experiment,
                rubrics=paths,
                encoding=encoding,
                judge_model=judge_model,
                repeats=repeats,
                max_answers=max_answers,
                concurrency=concurrency,
            )
    finally:
        store.close()
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        _print(found)


def _print(found: Audit) -> None:
    from surefoot.reports.wording import points
    from surefoot.terminal import console, say, table

    say(
        f"{counted(found.answers, 'distinct answer')} from {counted(found.runs, 'run')} of experiment "
        f"{found.experiment}, each judged {found.repeats} times.\n",
        "bold",
    )
    columns = [dict(_figures(rubric)) for rubric in found.rubrics.values()]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(column.get(label) for column in columns)] for label in labels]
    console().print(table(["", *found.rubrics], rows, numeric=found.rubrics))
    say("Brackets hold 95% intervals, for these answers.", "dim")
    for label, rubric in found.rubrics.items():
        if unsteady := [answer for answer in rubric.answers if answer.spread][:_ANSWERS_SHOWN]:
            say(f"\nLeast steady answers ({label})", "bold")
            listed = [
                [
                    shorten(answer.task, 30),
                    shorten(answer.answer, 50),
                    ", ".join(f"{count}× {score}" for score, count in answer.scores.items()),
                    "two modes: mend the rubric" if answer.two_modes else "jitter",
                ]
                for answer in unsteady
            ]
            console().print(table(["task", "answer", "scores", "pattern"], listed))
        if rubric.cached:
            say(f"Warning: a cache gave {rubric.cached:,} of the replies, which hides noise.", "yellow")
    if compared := found.comparison:
        first, second = found.rubrics
        steadier = second if (compared.high or 0) < 0 else first if (compared.low or 0) > 0 else None
        verdict = f"{steadier} is steadier" if steadier else "Neither rubric is shown to be steadier"
        say(
            f"\n{verdict}: under {second}, the chance that two verdicts on one answer differ changes by "
            f"{points(compared.difference)} points ({points(compared.low)} to {points(compared.high)}). "
            f"Their usual verdicts agree on {compared.same_verdict} of {compared.answers} answers. "
            "A steady judge can still be wrong."
        )
    if found.runs_left_out:
        say(f"\n--max-answers left out {counted(found.runs_left_out, 'run')}.")
    say(f"\nSpent {spent_in_words(Spending(**found.spent.model_dump()))}.")


def _figures(rubric: RubricAudit) -> Iterator[tuple[str, str]]:
    from surefoot.reports.wording import percent

    def ranged(found: Rate) -> str:
        bounds = f" ({percent(found.low)[:-1]}–{percent(found.high)})" if found.rate is not None else ""
        return percent(found.rate) + bounds

    yield "First replies that were unusable", ranged(rubric.unusable_replies)
    causes = ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in rubric.causes.items())
    yield "  unusable tries", causes or "0"
    yield "No score after retries", ranged(rubric.failures)
    yield "Verdicts that flipped", ranged(rubric.flips)
    yield "Median spread, of the scale", percent(rubric.median_spread)
    yield "Worst spread", percent(rubric.worst_spread)
    yield "Answers with two modes", str(sum(answer.two_modes for answer in rubric.answers))
    if split := rubric.inconsistency:
        yield "Two runs of a task get different verdicts", percent(split.total)
        yield "  the judge's share of that", percent(split.judge_share)
        yield "Tasks that look flaky", str(split.flaky_tasks)
        yield "  with the judge's noise voted out", str(split.flaky_by_majority)
