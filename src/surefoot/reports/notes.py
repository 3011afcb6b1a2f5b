"""What the figures leave out, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from surefoot.reports.model import ArmReport, Comparison, Note
from surefoot.reports.wording import percent
from surefoot.text import counted


def empty_note(*, filtered: bool) -> Note:
    if filtered:
        return Note(
            code="no_runs", text="No run matches these filters. `surefoot runs list` shows what there is."
        )
    return Note(
        code="no_runs",
        text="No runs are recorded yet. Wrap your agent, read its logs with `surefoot import`, or try "
        "`surefoot demo`.",
    )


def notes(arms: Mapping[str, ArmReport], comparison: Comparison | None, k: int) -> list[Note]:
    found = (*_outcomes(arms), *_repeats(arms, k), *_arms(arms, comparison))
    return [Note(code=code, text=text) for code, text in found]


def _outcomes(arms: Mapping[str, ArmReport]) -> Iterator[tuple[str, str]]:
    ungraded = sum(arm.ungraded for arm in arms.values())
    if ungraded and not any(arm.graded_share for arm in arms.values()):
        yield (
            "no_outcomes",
            "No run has an outcome, so success is unknown. Report outcomes with `run.outcome()` or "
            "`surefoot outcomes`. `surefoot analyze` finds shaky steps without them.",
        )
        return
    if ungraded:
        yield "ungraded", f"The rates leave out {counted(ungraded, 'run')} with no outcome."
    for name, arm in arms.items():
        if arm.errored and arm.ungraded and arm.graded_share:
            yield (
                "partly_graded",
                f"In {name}, every error counts as a failure but only {percent(arm.graded_share)} of the "
                f"other runs are graded, so the rates understate success. Go by the error rate "
                f"({percent(arm.error_rate)}) and the graded success ({percent(arm.graded_success)}).",
            )


def _repeats(arms: Mapping[str, ArmReport], k: int) -> Iterator[tuple[str, str]]:
    if not any(arm.repeated_tasks for arm in arms.values()):
        yield (
            "no_repeats",
            "No task was run twice in one arm, so consistency cannot be measured from outcomes. Repeat tasks "
            "under one name, or resample recorded steps with `surefoot analyze`.",
        )
        return
    if not any(arm.success_known for arm in arms.values()):
        return
    deepest = max(arm.depth for arm in arms.values())
    if deepest < k:
        yield (
            "k_too_large",
            f"No task has {k} graded runs in one arm, so there is no Pass^{k} and the figures stop at "
            f"Pass^{deepest}. Run each task {k} times, or use --k {deepest}.",
        )
    elif short := [
        f"{arm.tasks_left_out:,} of {arm.tasks:,} in {name}"
        for name, arm in arms.items()
        if arm.tasks_left_out
    ]:
        yield (
            "tasks_left_out",
            f"Pass^{k} leaves out tasks with fewer than {counted(k, 'graded run')}: {', '.join(short)}.",
        )


def _arms(arms: Mapping[str, ArmReport], comparison: Comparison | None) -> Iterator[tuple[str, str]]:
    if degraded := sum(arm.degraded for arm in arms.values()):
        yield (
            "degraded_runs",
            f"Injected text could not be read for {counted(degraded, 'run')}. Such runs stay in their arm, "
            "which dilutes any effect. The agent's log has the cause.",
        )
    if len(arms) > 2 and comparison is None:
        yield (
            "many_arms",
            f"There are {len(arms)} arms. Choose two to compare with --baseline and --candidate.",
        )
    elif len(arms) > 2:
        yield (
            "many_arms",
            f"The verdict is about two of the {len(arms)} arms; choose others with --baseline and "
            "--candidate. Each further pair is another chance of a false winner, so confirm the best on "
            "fresh runs.",
        )
