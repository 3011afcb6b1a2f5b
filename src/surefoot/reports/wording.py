"""Figures as every view writes them."""

from __future__ import annotations

from surefoot.reports.model import Difference

MEASURE_NAMES = {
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


def change(found: Difference) -> str:
    return f"{points(found.difference)} points (95% interval {points(found.low)} to {points(found.high)})"


def metric_name(metric: str, k: int, *, at_k: bool) -> str:
    """The mean is called Mean@k only beside a Pass^k."""
    return f"Pass^{k}" if metric == "pass_hat" else f"Mean@{k}" if at_k else "success rate"
