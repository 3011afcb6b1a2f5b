"""Sentences and table rows that the terminal and the web pages share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from surefoot.reports.model import ArmReport, Comparison, Difference, Report, Side, Slice
from surefoot.reports.wording import MEASURE_NAMES, metric_name, number, percent, points
from surefoot.text import counted, shorten


def in_a_sentence(arm: ArmReport) -> str:
    if not arm.success_known:
        return f"{counted(arm.runs, 'run')} of {counted(arm.tasks, 'task')}, none with an outcome."
    if arm.errored and arm.ungraded:
        return (
            f"{percent(arm.graded_success)} of the graded runs passed. "
            f"{percent(arm.error_rate)} of all runs ended in an error."
        )
    once, k = f"A run passes {percent(arm.mean)} of the time.", str(arm.depth)
    if arm.depth == 1 or 2 * arm.tasks_at[k] < arm.tasks_at["1"]:
        return once
    runs = "Both runs" if arm.depth == 2 else f"All {k} runs"
    return f"{once} {runs} of a task pass {percent(arm.pass_hat[k])} of the time."


def difference_rows(compared: Comparison, k: int) -> list[tuple[list[str], Difference]]:
    """The cells are a name, the baseline, the candidate, their difference and its interval."""
    rates = {
        f"Pass^{k}": compared.pass_hat,
        _mean_name(compared, k): compared.mean,
        "Step agreement": compared.agreement,
    }
    amounts = [(MEASURE_NAMES[name], found) for name, found in compared.measures.items()] + list(
        compared.metrics.items()
    )
    return [
        (
            [label, percent(found.baseline), percent(found.candidate), *_change(found, points, " points")],
            found,
        )
        for label, found in rates.items()
        if found.tasks
    ] + [
        ([label, number(found.baseline), number(found.candidate), *_change(found, _signed)], found)
        for label, found in amounts
        if found.tasks
    ]


def slice_rows(
    title: str, slices: Sequence[Slice], report: Report
) -> tuple[list[str], list[list[str]], list[str]]:
    """The headers, a row for each arm of each slice, and the headers of the columns that hold figures."""
    k, rows = max(report.depth, 1), []
    for part in slices:
        for position, (name, arm) in enumerate(part.arms.items()):
            verdict = ""
            if (compared := part.comparison) and name == compared.candidate:
                main = compared[compared.metric]
                verdict = compared.verdict
                if compared.reason in (None, "within_noise"):
                    metric = metric_name(compared.metric, report.k, at_k=compared.metric == "pass_hat")
                    verdict += f": {metric} {points(main.difference)} ({_change(main, points)[1]})"
            label = "" if position else "(none)" if part.name is None else shorten(part.name, 40)
            rates = (arm.mean, arm.pass_hat[str(k)]) if arm.success_known else (None, None)
            figures = [f"{arm.tasks:,}", f"{arm.runs:,}", *map(percent, rates)]
            rows.append([label, name, *figures[: 3 + (k > 1)], *[verdict] * bool(report.comparison)])
    headers = ["tasks", "runs", *([f"Mean@{k}", f"Pass^{k}"] if k > 1 else ["success"])]
    return [title, "arm", *headers, *["verdict"] * bool(report.comparison)], rows, headers


def side_record(side: Side) -> str:
    if 0 < side.passed < side.runs:
        return f"{side.runs:,} runs, {side.passed:,} passed"
    return f"{counted(side.runs, 'run')}, {'all ' * (side.runs > 1)}{'passed' if side.passed else 'failed'}"


def _mean_name(compared: Comparison, k: int) -> str:
    name = metric_name("mean", k, at_k=bool(compared.pass_hat.tasks))
    return name[0].upper() + name[1:]


def _change(found: Difference, write: Callable[[float | None], str], unit: str = "") -> tuple[str, str]:
    return (
        "–" if found.difference is None else write(found.difference) + unit,
        "–" if found.low is None else f"{write(found.low)} to {write(found.high)}",
    )


def _signed(value: float | None) -> str:
    return "+" * (value is not None and value > 0) + number(value)
