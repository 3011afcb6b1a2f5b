"""One arm's figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from surefoot.reports.model import Amount, ArmReport, CurvePoint, Interval, Intervals, Rates, Triage
from surefoot.reports.wording import MEASURES
from surefoot.stats.estimators import Floats, pass_at, pass_hat
from surefoot.stats.intervals import rate_bounds
from surefoot.store.summaries import RunSummary

Key = TypeVar("Key", bound=Hashable)
Runs = Sequence[RunSummary]


def task_of(run: RunSummary) -> Hashable:
    """Tasks of different agents are different tasks, and a run with no task is one of its own."""
    return run.id if run.task is None else (run.agent, run.task)


def grouped(runs: Iterable[RunSummary], key: Callable[[RunSummary], Key]) -> dict[Key, list[RunSummary]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def task_numbers(runs: Runs) -> np.typing.NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(task_of(run), len(numbers)) for run in runs], dtype=np.intp)


def column(runs: Runs, name: str) -> Floats:
    """One field of every run, with NaN where it is unknown."""
    values = list(map(attrgetter(name), runs))
    # NumPy is slow to read None, and many a figure is known for no run.
    return np.full(len(values), np.nan) if values.count(None) == len(values) else np.array(values, float)


def own_metrics(runs: Runs) -> dict[str, tuple[list[int], list[float]]]:
    """For each of the user's metrics, the positions of the runs that have it, and their values."""
    found: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    for position, run in enumerate(runs):
        for name, value in run.metrics.items() if run.metrics else ():
            if isinstance(value, int | float) and math.isfinite(value):
                positions, values = found[name]
                positions.append(position)
                values.append(value)
    return dict(sorted(found.items()))


def arm_report(runs: Runs, k: int) -> ArmReport:
    task = task_numbers(runs)
    return ArmReport(
        **dict(_rates(runs, task, k)),
        repeated_tasks=int((np.bincount(task) > 1).sum()),
        measures={name: _amount(column(runs, name)) for name in MEASURES},
        metrics={name: _amount(np.array(values, float)) for name, (_, values) in own_metrics(runs).items()},
    )


def _amount(values: Floats) -> Amount:
    known = values[np.isfinite(values)]
    if not known.size:
        return Amount()
    with np.errstate(all="ignore"):
        return Amount(mean=known.mean(), total=known.sum(), runs=known.size)


def rates(runs: Runs, k: int) -> Rates:
    return _rates(runs, task_numbers(runs), k)


def _rates(runs: Runs, task: np.typing.NDArray[np.intp], k: int) -> Rates:
    outcome = column(runs, "passed")
    graded, passes = np.bincount(task, ~np.isnan(outcome)), np.bincount(task, outcome == 1)
    errored = sum(run.error is not None for run in runs)
    passed, judged = int(passes.sum()), int(graded.sum()) - errored

    hat: dict[str, float | None] = dict.fromkeys(map(str, range(1, k + 1)))
    at, bands = dict(hat), {key: Interval() for key in hat}
    tasks_at = dict.fromkeys(hat, 0)
    # Errors beside runs that nobody graded would put success at 0, when it is unknown.
    deepest = int(graded.max()) if judged or errored == len(runs) else 0
    curve = []
    for power in range(1, min(k, deepest) + 1):
        key, enough = str(power), graded >= power
        point = _point(passes[enough], graded[enough], power)
        tasks_at[key], hat[key], at[key] = int(enough.sum()), point.pass_hat, point.pass_at
        bands[key] = Interval(low=point.low, high=point.high)
        if 2 * tasks_at[key] >= tasks_at["1"]:
            curve.append(point)
    # Were each point over other tasks, the curve could rise with k.
    if curve and tasks_at[str(len(curve))] < tasks_at["1"]:
        enough = graded >= len(curve)
        curve = [_point(passes[enough], graded[enough], point.k) for point in curve]

    at_k, repeated, top = (graded >= k) & (deepest > 0), graded >= 2, hat[str(k)]
    probed = column(runs, "probed")
    return Rates(
        tasks=len(graded),
        runs=len(runs),
        passed=passed,
        errored=errored,
        ungraded=len(runs) - judged - errored,
        ambiguous=sum(run.ambiguous for run in runs),
        degraded=sum(run.degraded for run in runs),
        error_rate=errored / len(runs),
        graded_share=ratio(judged, len(runs) - errored),
        graded_success=ratio(passed, judged),
        mean=hat["1"],
        tasks_at_k=int(at_k.sum()),
        tasks_left_out=int((~at_k).sum()),
        gap=None if top is None else (passes[at_k] / graded[at_k]).mean() - top,
        pass_hat=hat,
        pass_at=at,
        tasks_at=tasks_at,
        intervals=Intervals(mean=bands["1"], pass_hat=bands),
        curve=curve,
        triage=Triage(
            always_pass=int((repeated & (passes == graded)).sum()),
            flaky=int(((passes > 0) & (passes < graded)).sum()),
            always_fail=int((repeated & (passes == 0)).sum()),
        ),
        agreement=ratio(np.nansum(probed * column(runs, "agreement")), probed.sum()),
        probed_steps=int(probed.sum()),
        reworded_steps=sum(run.reworded for run in runs),
    )


def _point(passes: ArrayLike, graded: ArrayLike, k: int) -> CurvePoint:
    chances = pass_hat(passes, graded, k)
    low, high = rate_bounds(chances)
    any_passes = pass_at(passes, graded, k).mean()
    return CurvePoint(k=k, pass_hat=chances.mean(), pass_at=any_passes, low=float(low), high=float(high))


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
