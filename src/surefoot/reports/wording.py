"""Figures and sentences as every view writes them."""

import math
from datetime import UTC, datetime

from surefoot.records import Guideline
from surefoot.reports.model import ArmReport, Branch, Difference, Interval, Passes, Report, Steadying
from surefoot.text import counted

MEASURES = {
    "cost": "Cost a run, $",
    "seconds": "Seconds a run",
    "steps": "Steps a run",
    "tokens": "Tokens a run",
    "score": "Score",
}


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def dollars(amount: float | None) -> str:
    """In cents, or to two figures where those would hide it."""
    if amount is None:
        return "–"
    if amount >= 0.1 or amount <= 0:
        return f"${amount:,.2f}"
    return f"${amount:.{1 - math.floor(math.log10(amount))}f}".rstrip("0").ljust(5, "0")


def percent(rate: float | None) -> str:
    return "–" if rate is None else f"{_hundredths(rate)}%"


def points(difference: float | None) -> str:
    if difference is None:
        return "–"
    return f"{'+' if difference > 0 else '-' if difference < 0 else ''}{_hundredths(abs(difference))}"


def _hundredths(rate: float) -> str:
    """One decimal, or more where that would round to all or nothing."""
    digits = 1
    while 0 < rate < 1 and round(100 * rate, digits) in (0, 100) and digits < 4:
        digits += 1
    return f"{100 * rate:.{digits}f}".rstrip("0").rstrip(".")


def span(interval: Interval) -> str:
    return "" if interval.low is None else f"{percent(interval.low)[:-1]}–{percent(interval.high)}"


def utc(seconds: float, form: str) -> str | None:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime(form)
    except (ValueError, OverflowError, OSError):  # an imported time that no calendar holds
        return None


def change(found: Difference) -> str:
    return f"{points(found.difference)} points (95% interval {points(found.low)} to {points(found.high)})"


def metric_name(metric: str, k: int, *, at_k: bool) -> str:
    """The mean is called Mean@k only beside a Pass^k."""
    return f"Pass^{k}" if metric == "pass_hat" else f"Mean@{k}" if at_k else "success rate"


def arm_in_words(arm: ArmReport, k: int) -> str:
    if k == 1 or arm.same_hat is None or arm.depth > 1:
        return _success_in_words(arm)
    same = f"{percent(arm.same_hat.estimate)} of the time ({span(arm.same_hat)})"
    return f"{_success_in_words(arm)} {k} runs of a task would make the same decisions about {same}."


def _success_in_words(arm: ArmReport) -> str:
    if not arm.success_known:
        return f"{counted(arm.runs, 'run')} of {counted(arm.tasks, 'task')}, none with an outcome."
    if arm.errored and arm.ungraded:
        return (
            f"{percent(arm.graded_success)} of the graded runs passed. "
            f"{percent(arm.error_rate)} of all runs ended in an error."
        )
    once, k = f"A run passes {percent(arm.mean)} of the time.", str(arm.depth)
    if arm.depth < 2:
        return once
    runs = "Both runs" if arm.depth == 2 else f"All {k} runs"
    every = f"of a task pass {percent(arm.pass_hat[k])} of the time"
    if (some := arm.tasks_at[k]) == arm.tasks_at["1"]:
        return f"{once} {runs} {every}."
    return (
        f"{once} In the {some:,} of {arm.tasks:,} tasks with {k} graded runs, it passes "
        f"{percent(arm.curve[0].pass_hat)} of the time, and {runs.lower()} {every}."
    )


def pass_rate_in_words(counts: Passes) -> str:
    if not counts.graded:
        return "ungraded"
    return f"{percent(counts.pass_rate)} ({counts.passed:,}/{counts.graded:,})"


def findings_in_words(report: Report) -> str:
    flagged, clean = report.with_findings, report.without_findings
    text = f"{counted(flagged.runs, 'run')} of {flagged.runs + clean.runs:,} had a finding."
    if flagged.graded and clean.graded:
        passed, others = map(pass_rate_in_words, (flagged, clean))
        text += f" Of those, {passed} passed, against {others} of the others."
    return text


def repairs_in_words(drawn: Steadying) -> str:
    """Sets the later half of the periods against the earlier."""
    text, half = f"Repaired {drawn.repaired:,} of {counted(drawn.steps, 'step')}", len(drawn.periods) // 2
    if not (half and drawn.repaired):
        return text + "."
    parts = drawn.periods[:half], drawn.periods[half:]
    old, new = (f"{sum(it.repaired for it in part):,} of {sum(it.steps for it in part):,}" for part in parts)
    return f"{text}: {old} before {utc(parts[1][0].start, '%Y-%m-%d %H:%M')} UTC, and {new} since."


def trial_caveat(guideline: Guideline) -> str:
    """Empty where the trial is of the guideline as it stands. A rejected one may never have been edited."""
    if not guideline.trial_is_of_another_text:
        return ""
    return "of an earlier version" if guideline.version > 1 else "of another text or placement"


def branch_in_words(branch: Branch) -> str:
    if 0 < branch.passed < branch.runs:
        return f"{branch.runs:,} runs, {branch.passed:,} passed"
    result = "passed" if branch.passed else "failed"
    return f"{branch.runs:,} runs, all {result}" if branch.runs > 1 else f"1 run, {result}"
