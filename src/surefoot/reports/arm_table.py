"""The main table: a column for each arm, and only the rows that have something to say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.table import Table

from surefoot.reports.model import ArmReport, Interval, Report
from surefoot.reports.wording import MEASURE_NAMES, number, percent
from surefoot.terminal import table
from surefoot.text import counted

Arms = Sequence[ArmReport]
Rows = Iterator[tuple[str, Sequence[str | None]]]


def arm_table(report: Report) -> Table:
    return table(["", *report.arms], arm_rows(report), numeric=report.arms)


def arm_rows(report: Report) -> list[list[str | None]]:
    arms = list(report.arms.values())
    worded = any(note.code == "prose_endings" for note in report.notes)
    rows = [
        *_counts(arms),
        *_success(arms, report.depth),
        *_evaluation(report),
        *_agreement(arms, worded),
        *_piles(arms),
    ]
    if report.comparison is None or len(arms) > 2:
        rows += _amounts(arms)
    return [[label, *cells] for label, cells in rows if any(cells)]


def _counts(arms: Arms) -> Rows:
    yield "Tasks", [f"{arm.tasks:,}" for arm in arms]
    yield "Runs", [f"{arm.runs:,}" for arm in arms]
    if errors := any(arm.errored for arm in arms):
        yield "  errored", [f"{arm.errored:,} ({percent(arm.error_rate)})" for arm in arms]
    if any(arm.ungraded for arm in arms):
        yield "  ungraded", [f"{arm.ungraded:,}" for arm in arms]
        if any(arm.graded_share for arm in arms):
            yield "Graded share" + ", errors aside" * errors, [percent(arm.graded_share) for arm in arms]
            if errors:
                yield "Graded success, errors aside", [percent(arm.graded_success) for arm in arms]


def _success(arms: Arms, k: int) -> Rows:
    rated, key = [arm if arm.success_known else None for arm in arms], str(k)
    label = f"Mean@{k}: one run passes" if k > 1 else "Success rate (Pass^1)"
    yield label, [_ranged(arm.mean, arm.intervals.mean) if arm else None for arm in rated]
    if k < 2:
        return
    deep = [arm if arm and arm.tasks_at[key] else None for arm in rated]
    yield (
        f"Pass^{k}: all {k} pass",
        [_ranged(arm.pass_hat[key], arm.intervals.pass_hat[key]) if arm else None for arm in deep],
    )
    yield f"Pass@{k}: any of {k} passes", [percent(arm.pass_at[key]) if arm else None for arm in deep]
    gaps = [_gap(arm, key) if arm else None for arm in deep]
    yield (
        f"Gap: Mean@{k} − Pass^{k}",
        [None if gap is None else f"{percent(gap)[:-1]} points" for gap in gaps],
    )
    if any(arm.tasks_at[key] < arm.tasks for arm in arms):
        yield f"  over tasks with {k} runs", [f"{arm.tasks_at[key]:,}" if arm else None for arm in rated]


def _evaluation(report: Report) -> Rows:
    if (found := report.evaluation) is None:
        return
    if (null := found.null_baseline) and null.tasks == max(arm.tasks for arm in report.arms.values()):
        yield "Null baseline: one answer to all", [percent(null.score)] * len(report.arms)
    for label, counts in (
        ("Grader errors", found.grader_errors),
        ("Runs with no model call", found.bypassed),
        ("Runs given a guideline", found.injected or {}),
    ):
        if any(counts.values()):
            yield label, [f"{count:,}" for count in counts.values()]


def _gap(arm: ArmReport, key: str) -> float | None:
    """Short of the report's k, it can be told only where Mean@k and Pass^k are over the same tasks."""
    mean, all_pass = arm.mean, arm.pass_hat[key]
    if (
        arm.gap is None
        and mean is not None
        and all_pass is not None
        and arm.tasks_at[key] == arm.tasks_at["1"]
    ):
        return mean - all_pass
    return arm.gap


def _agreement(arms: Arms, worded: bool) -> Rows:
    yield (
        "Step agreement",
        [
            f"{percent(arm.agreement)} over {counted(arm.probed_steps, 'step')}" if arm.probed_steps else None
            for arm in arms
        ],
    )
    yield (
        "Two runs end alike" + ", word for word" * worded,
        [None if arm.same_answer is None else percent(arm.same_answer) for arm in arms],
    )


def _piles(arms: Arms) -> Rows:
    if not any(
        arm.success_known and arm.triage.always_pass + arm.triage.flaky + arm.triage.always_fail
        for arm in arms
    ):
        return
    yield "Tasks that always pass", [f"{arm.triage.always_pass:,}" for arm in arms]
    yield "Tasks that are flaky", [f"{arm.triage.flaky:,}" for arm in arms]
    yield "Tasks that always fail", [f"{arm.triage.always_fail:,}" for arm in arms]
    if any(arm.failing.same_way + arm.failing.different_ways for arm in arms):
        yield "  the same way", [f"{arm.failing.same_way:,}" for arm in arms]
        yield "  in different ways", [f"{arm.failing.different_ways:,}" for arm in arms]


def _amounts(arms: Arms) -> Rows:
    for name, label in MEASURE_NAMES.items():
        yield label, [number(arm.measures[name].mean) if arm.measures[name].runs else None for arm in arms]
    for name in sorted({name for arm in arms for name in arm.metrics}):
        yield name, [number(arm.metrics[name].mean) if name in arm.metrics else None for arm in arms]


def _ranged(rate: float | None, interval: Interval) -> str:
    return f"{percent(rate)} ({percent(interval.low)[:-1]}–{percent(interval.high)})"
