"""Checks for CI. A gate that cannot be evaluated fails."""

from dataclasses import dataclass, field
from pathlib import Path

from surefoot.errors import InputError
from surefoot.files.writing import check_writable, write_whole
from surefoot.reports.arms import Runs
from surefoot.reports.counts import Counts, read_counts, write_counts
from surefoot.reports.last_build import compare_builds
from surefoot.reports.markdown import as_markdown
from surefoot.reports.model import Gate, Note, Report
from surefoot.reports.wording import percent, points
from surefoot.store import RunFilter, Store
from surefoot.text import counted


@dataclass
class Gates:
    """What CI asks of a report. Make it before any run, so that bad input costs none."""

    fail_under: float | None = None
    fail_if_worse: bool = False
    against: Path | None = None
    save_counts: Path | None = None
    markdown: Path | None = None
    _saved: Counts | None = field(init=False)

    def __post_init__(self) -> None:
        if (floor := self.fail_under) is not None and not 0 <= floor <= 1:
            raise InputError(f"--fail-under takes a rate from 0 to 1, such as 0.8 for 80%, not {floor:g}.")
        for path in filter(None, (self.save_counts, self.markdown)):
            check_writable(path)
        self._saved = read_counts(self.against) if self.against else None

    def apply(self, report: Report, store: Store, only: RunFilter) -> None:
        """Fill in the report's gates, and write the files. `only` is the filter that it was built with."""
        report.gates = check_gates(report, fail_under=self.fail_under, fail_if_worse=self.fail_if_worse)
        if self._saved or self.save_counts:
            runs = store.summaries.of(only)
            counts = Counts.of(runs, _judged_arm(report)) if report.arms else None
            if self._saved:
                report.gates.append(_against(report, self._saved, counts, runs))
            if self.save_counts:
                self._save(self.save_counts, report, counts)
        if self.markdown:
            write_whole(self.markdown, as_markdown(report).encode())

    def _save(self, path: Path, report: Report, counts: Counts | None) -> None:
        replaces = self.against and self.against.resolve() == path.resolve()
        if replaces and not all(gate.passed for gate in report.gates):
            # Or the same build would pass on a second try.
            text = f"A gate failed, so {path} is kept as it was. To accept this build, save with no gate."
            report.notes.append(Note(code="counts_kept", text=text))
        elif counts and any(each.graded for each in counts.tasks) and report.arms[counts.arm].success_known:
            write_counts(path, counts)
        else:
            raise InputError(f"No task has an outcome, so there are no counts to save in {path}.")


def _judged_arm(report: Report) -> str:
    if report.comparison:
        return report.comparison.candidate
    if len(report.arms) > 1:
        raise InputError("Counts are of one arm. Name it with --candidate, and another with --baseline.")
    return next(iter(report.arms))


def _against(report: Report, saved: Counts, counts: Counts | None, runs: Runs) -> Gate:
    if counts is None:
        return Gate(name="against", passed=False, text="Cannot be evaluated: there are no runs.")
    report.last_build = found = compare_builds(saved, counts, report.k)
    if any(run.id == saved.last_run and run.arm == counts.arm for run in runs):
        text = "These runs include the saved ones, which hides a change. Choose with --experiment or --since."
        report.notes.append(Note(code="includes_saved_runs", text=text, warning=True))
    return Gate(name="against", passed=found.verdict not in ("worse", "unknown"), text=found.summary)


def check_gates(
    report: Report, *, fail_under: float | None = None, fail_if_worse: bool = False
) -> list[Gate]:
    gates = []
    if fail_under is not None:
        arms = [report.comparison.candidate] if report.comparison else report.arms
        results = [_meets_floor(report, arm, fail_under) for arm in arms]
        for passed, text in results or [(False, "Cannot be evaluated: there are no runs.")]:
            gates.append(Gate(name="fail_under", passed=passed, text=text))
    if fail_if_worse:
        passed, text = _no_worse(report)
        gates.append(Gate(name="fail_if_worse", passed=passed, text=text))
    return gates


def _meets_floor(report: Report, name: str, floor: float) -> tuple[bool, str]:
    arm, compared, k = report.arms[name], report.comparison, report.k
    if not arm.success_known:
        return False, f"Cannot be evaluated: no run in {name} has an outcome."
    if 2 * arm.tasks_at_k >= arm.tasks_at["1"]:
        label, rate = f"Pass^{k}", arm.pass_hat[str(k)]
    elif compared and not compared.paired:
        label, rate = "The success rate", arm.mean
    else:
        return False, (
            f"Cannot be evaluated: {arm.tasks_at_k:,} of {arm.tasks_at['1']:,} tasks in {name} have {k} "
            "graded runs. Run more, or lower --k (--k 1 gates on the success rate)."
        )
    passed = rate is not None and rate >= floor
    text = f"{label} in {name} is {percent(rate)}, {'not ' if passed else ''}under {percent(floor)}."
    if arm.ungraded:
        text += f" That leaves out {counted(arm.ungraded, 'ungraded run')}."
    return passed, text


def _no_worse(report: Report) -> tuple[bool, str]:
    compared = report.comparison
    if compared is None:
        return False, "Cannot be evaluated: it needs two arms (see --baseline and --candidate)."
    baseline, candidate, main = compared.baseline, compared.candidate, compared[compared.metric]
    unseen = report.unseen.comparison if report.unseen else None
    if unseen and unseen.verdict == "worse":
        return False, f"{candidate} is worse than {baseline} on the tasks that nothing was learned from."
    if compared.reason is None:
        return compared.verdict == "better", f"{candidate} is {compared.verdict} than {baseline}."
    if compared.reason == "mixed":
        return False, f"{candidate} is worse than {baseline} on one of Pass^{report.k} and Mean@{report.k}."
    no_lower = min(main.difference or 0, compared.mean.difference or 0) >= 0
    if compared.reason == "within_noise" or (compared.reason == "too_few_tasks" and no_lower):
        return True, (
            f"{candidate} is not shown to be worse than {baseline}, though a drop of "
            f"{points(main.low).lstrip('-')} points is not ruled out."
        )
    return False, f"Cannot be evaluated. {compared.summary}"
