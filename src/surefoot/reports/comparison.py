"""Two arms side by side, and the verdict."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from surefoot.records import CONTROL, GUIDED
from surefoot.reports.arms import MEASURES, Runs, column, own_metrics, task_numbers
from surefoot.reports.cautions import cautions
from surefoot.reports.model import Comparison, Difference, Reason, Verdict
from surefoot.reports.verdict import method, summary
from surefoot.stats.checks import shares_differ
from surefoot.stats.contrast import MIN_TASKS, Contrast, Effect, Outcomes, contrast
from surefoot.stats.estimators import Floats
from surefoot.stats.intervals import amount_bounds
from surefoot.store.summaries import RunSummary


def compare_arms(runs: Runs, baseline: str, candidate: str, k: int) -> Comparison:
    """`runs` are oldest first. Where both arms have randomised runs, only those are compared."""
    both = [run for run in runs if run.arm in (baseline, candidate)]
    drawn = [run for run in both if _drawn(run)]
    live = {run.arm for run in drawn} == {CONTROL, GUIDED}
    used = [run for run in (drawn if live else both) if not run.ambiguous]
    sample = _Sample(used, candidate, live)
    # An arm of nothing but errors and ungraded runs has no known success to compare.
    known = all(graded or not finished for graded, finished in sample.graded_shares())
    found = sample.contrast(k) if known else None
    verdict, reason = _judge(sample, found, k)
    if found:
        paired = found.paired
    else:  # with no outcomes, cost and time can still be compared
        everything = contrast(Outcomes(sample.task, sample.candidate, np.zeros(len(used))), 1)
        paired = everything is not None and everything.paired
    measures = {name: sample.amount(column(used, name), paired) for name in MEASURES}
    comparison = Comparison(
        baseline=baseline,
        candidate=candidate,
        method=method(found),
        paired=paired,
        live=live,
        pass_hat=_difference(found.pass_hat if found else None),
        mean=_difference(found.mean if found else None),
        metric=found.decided_by if found else "mean",
        verdict=verdict,
        reason=reason,
        summary="",
        more_tasks=found.more_tasks()[0] if found and reason in ("within_noise", "too_few_tasks") else None,
        agreement=sample.amount(column(used, "agreement"), paired, limit=1),
        measures=measures,
        metrics={
            name: sample.amount(np.array(values, dtype=float), paired, positions)
            for name, (positions, values) in own_metrics(used).items()
        },
        warnings=[],
    )
    comparison.summary = summary(comparison, found, k, sample.graded_shares())
    comparison.warnings = cautions(comparison, found, both, drawn if live else both)
    return comparison


def _drawn(run: RunSummary) -> bool:
    return run.assignment == "random" and run.share is not None and 0 < run.share < 1


class _Sample:
    """The compared runs, as arrays."""

    def __init__(self, runs: Runs, candidate: str, live: bool) -> None:
        self.task = task_numbers(runs)
        self.candidate = np.array([run.arm == candidate for run in runs], dtype=bool)
        self.errored = np.array([run.error is not None for run in runs], dtype=bool)
        self.passed = column(runs, "passed")
        self.graded = ~np.isnan(self.passed)
        share = column(runs, "share")
        self.chance = None if not live else share if candidate == GUIDED else 1 - share

    def contrast(self, k: int, among: NDArray[np.bool_] | None = None) -> Contrast | None:
        kept = self.graded if among is None else self.graded & among
        chance = None if self.chance is None else self.chance[kept]
        return contrast(Outcomes(self.task[kept], self.candidate[kept], self.passed[kept], chance), k)

    def graded_shares(self) -> list[tuple[int, int]]:
        """In each arm, how many runs have an outcome, and how many could have one."""
        finished = (~self.errored & ~self.candidate, ~self.errored & self.candidate)
        return [(int((arm & self.graded).sum()), int(arm.sum())) for arm in finished]

    def with_errors_thinned(self) -> NDArray[np.bool_]:
        """All runs but some errored ones, so that errors are counted as often as other runs are graded."""
        kept = ~self.errored
        share = self.graded[kept].mean() if kept.any() else 1.0
        for arm in (~self.candidate, self.candidate):
            errors = np.flatnonzero(self.errored & arm)
            kept[errors] = np.diff(np.floor(np.arange(len(errors) + 1) * share + 0.5)) > 0
        return kept

    def amount(
        self, values: Floats, paired: bool, positions: list[int] | None = None, limit: float = np.inf
    ) -> Difference:
        """Compares the tasks' means of a figure, given for all runs or for those at `positions`."""
        where = slice(None) if positions is None else positions
        known = np.isfinite(values)
        tasks, task = np.unique(self.task[where][known], return_inverse=True)
        cell = 2 * task + self.candidate[where][known]
        counts = np.bincount(cell, minlength=2 * len(tasks)).reshape(-1, 2)
        present = counts > 0
        # Probes and prices may be known for few runs, and then seldom for both sides of a pair.
        paired = paired and bool(2 * present.all(axis=1).sum() >= present.sum(axis=0).min() > 0)
        if paired:
            present &= present.all(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            means = np.bincount(cell, values[known], 2 * len(tasks)).reshape(-1, 2) / counts
            before, after = means[present[:, 0], 0], means[present[:, 1], 1]
            old, new = (float(each.mean()) if each.size else None for each in (before, after))
        low = high = None
        if (fewest := min(before.size, after.size)) > 1:
            bounds = amount_bounds(before, after, paired=paired, live=self.chance is not None)
            # A handful of equal differences is no proof that there is no spread.
            if fewest >= MIN_TASKS or not np.isclose(*bounds, rtol=1e-9, atol=1e-15):
                low, high = (float(np.clip(bound, -limit, limit)) for bound in bounds)
        return Difference(
            baseline=old,
            candidate=new,
            difference=None if old is None or new is None else new - old,
            low=low,
            high=high,
            tasks=int(present.any(axis=1).sum()),
        )


def _judge(sample: _Sample, found: Contrast | None, k: int) -> tuple[Verdict, Reason | None]:
    (some, of), (other, other_of) = sample.graded_shares()
    if found is None:
        return "inconclusive", "no_outcomes"
    if shares_differ(some, of, other, other_of):
        return "inconclusive", "graded_shares_differ"
    if found.separate_tasks:
        return "inconclusive", "different_tasks"
    if found.deciding.tasks < found.min_tasks:
        return "inconclusive", "too_few_tasks"
    finding = found.finding
    if finding == "mixed":
        return "inconclusive", "mixed"
    if not (kept := sample.with_errors_thinned()).all():
        thinned = sample.contrast(k, kept)
        fair = thinned.finding if thinned else "unclear"
        if fair != finding and (finding != "unclear" or fair == "worse"):
            return "inconclusive", "errors_overweighted"
    return ("inconclusive", "within_noise") if finding == "unclear" else (finding, None)


def _difference(effect: Effect | None) -> Difference:
    if effect is None:
        return Difference()
    return Difference(**{name: getattr(effect, name) for name in Difference.model_fields})
