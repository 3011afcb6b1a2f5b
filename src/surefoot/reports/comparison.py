"""Two arms side by side, and the verdict."""

import numpy as np
from numpy.typing import NDArray

from surefoot.records import CONTROL, GUIDED
from surefoot.reports.arms import Runs, column, own_metrics, task_numbers
from surefoot.reports.model import Comparison, Difference, Reason
from surefoot.reports.notes import comparison_warnings
from surefoot.reports.wording import MEASURES, change, metric_name, percent, points
from surefoot.stats.balance import shares_differ
from surefoot.stats.contrast import MIN_TASKS, Contrast, Outcomes, contrast, tally
from surefoot.stats.estimators import Floats
from surefoot.stats.intervals import amount_bounds
from surefoot.text import counted


def compare_arms(runs: Runs, baseline: str, candidate: str, k: int) -> Comparison:
    """`runs` are oldest first. Where both arms have randomised runs, only those are compared."""
    both = [run for run in runs if run.arm in (baseline, candidate)]
    drawn = [run for run in both if run.assignment == "random" and 0 < (run.share or 0) < 1]
    live = {run.arm for run in drawn} == {CONTROL, GUIDED}
    eligible = drawn if live else both
    used = [run for run in eligible if not run.ambiguous]
    sample = _Sample(used, candidate, live)
    # An arm of nothing but errors and ungraded runs has no known success to compare.
    known = all(graded or not finished for graded, finished in sample.graded_shares)
    found = sample.contrast(k) if known else None
    # With no outcomes, cost and time can still be compared.
    design = found or contrast(Outcomes(sample.task, sample.candidate, np.zeros(len(used))), 1)
    paired = design is not None and design.paired
    compared = Comparison(
        baseline=baseline,
        candidate=candidate,
        method=_method(found),
        paired=paired,
        live=live,
        pass_hat=(found and found.pass_hat) or Difference(),
        mean=found.mean if found else Difference(),
        metric=found.decided_by if found else "mean",
        agreement=sample.amount(column(used, "agreement"), paired, limit=1),
        measures={name: sample.amount(column(used, name), paired) for name in MEASURES},
        metrics={
            name: sample.amount(np.array(values, dtype=float), paired, positions)
            for name, (positions, values) in own_metrics(used).items()
        },
    )
    compared.reason, compared.summary = _judge(compared, sample, found, k)
    if found and compared.reason is None:
        compared.verdict = "better" if found.finding == "better" else "worse"
    elif found and compared.reason in ("within_noise", "too_few_tasks"):
        compared.more_tasks, _ = found.more_tasks()
    compared.warnings = comparison_warnings(compared, found, eligible, len(both) - len(eligible))
    return compared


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
        # In each arm, how many runs have an outcome, and how many could have one.
        finished = (~self.errored & ~self.candidate, ~self.errored & self.candidate)
        self.graded_shares = [(int((arm & self.graded).sum()), int(arm.sum())) for arm in finished]

    def contrast(self, k: int, among: NDArray[np.bool_] | None = None) -> Contrast | None:
        kept = self.graded if among is None else self.graded & among
        chance = None if self.chance is None else self.chance[kept]
        return contrast(Outcomes(self.task[kept], self.candidate[kept], self.passed[kept], chance), k)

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
        _, task = np.unique(self.task[where][known], return_inverse=True)
        counts, totals = tally(Outcomes(task, self.candidate[where][known], values[known]))
        present = counts > 0
        # Probes and prices may be known for few runs, and then seldom in both arms of a task.
        paired = paired and bool(2 * present.all(axis=1).sum() >= present.sum(axis=0).min() > 0)
        if paired:
            present &= present.all(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            means = totals / counts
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


def _method(found: Contrast | None) -> str:
    if found is None:
        return "none: an arm has no run with an outcome"
    if not found.live:
        return f"{'paired by task' if found.paired else 'unpaired'}, fixed-size interval"
    if found.depth is None:
        return "unpaired, always-valid interval on each task's first run"
    first = "run" if found.depth == 1 else f"{found.depth} runs"
    return f"paired by task, always-valid interval on each task's first {first} in each arm"


def _judge(
    compared: Comparison, sample: _Sample, found: Contrast | None, k: int
) -> tuple[Reason | None, str]:
    """Why there is no verdict, or None if there is one, and the result in words."""
    baseline, candidate = compared.baseline, compared.candidate
    if found is None:
        return "no_outcomes", (
            f"No verdict: {baseline} and {candidate} both need runs with outcomes. Report them with "
            "`run.outcome()` or `surefoot outcomes`."
        )
    if shares_differ(*sample.graded_shares[0], *sample.graded_shares[1]):
        old, new = (percent(some / of) for some, of in sample.graded_shares)
        return "graded_shares_differ", (
            f"No verdict: {old} of the runs in {baseline} are graded and {new} of those in {candidate}, so "
            "the graded runs may not be alike. Grade the rest, or a random sample of both arms."
        )
    if found.separate_tasks:
        return "different_tasks", (
            f"No verdict: {baseline} and {candidate} have no task in common, so a difference may lie in the "
            "tasks. Run both arms on the same tasks, under the same names."
        )
    main, finding = compared[compared.metric], found.finding
    figures = (
        f"{metric_name(compared.metric, k, at_k=found.metric == 'pass_hat')} went from "
        f"{percent(main.baseline)} to {percent(main.candidate)}, {change(main)}, "
        f"over {counted(main.tasks, 'task')}"
    )
    more, effect = found.more_tasks()
    advice = f"About {counted(more, 'more task')} would settle a difference of {points(effect)[1:]} points."
    if found.deciding.tasks < found.min_tasks:
        opening = f"Too few tasks to tell {candidate} from {baseline} (a verdict needs {found.min_tasks})"
        return "too_few_tasks", f"{opening}: {figures}. {advice}"
    if finding == "mixed":
        return "mixed", (
            f"Mixed result for {candidate} against {baseline}: Pass^{k} moved {change(compared.pass_hat)}, "
            f"but Mean@{k} moved {change(compared.mean)}. Look at the tasks that got worse."
        )
    if not (kept := sample.with_errors_thinned()).all():
        thinned = sample.contrast(k, kept)
        fair = thinned.finding if thinned else "unclear"
        if fair != finding and (finding != "unclear" or fair == "worse"):
            return "errors_overweighted", (
                f"No verdict: {figures}, but every error counts there while only some other runs are graded, "
                "and the result changes when errors get their true weight. Grade more runs."
            )
    if finding == "unclear":
        if compared.metric == "pass_hat" and not found.mean.low <= 0 <= found.mean.high:
            direction = "higher" if found.mean.low > 0 else "lower"
            advice = f"Mean@{k} does look {direction}: {change(compared.mean)}. {advice}"
        return "within_noise", f"No clear difference between {candidate} and {baseline}: {figures}. {advice}"
    if compared.live or compared.paired:
        return None, f"{candidate} is {finding} than {baseline}: {figures}."
    return None, f"{candidate} did {finding} than {baseline}, though on different tasks: {figures}."
