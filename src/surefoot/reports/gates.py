"""Checks for CI. A gate that cannot be evaluated fails."""

from surefoot.errors import InputError
from surefoot.reports.model import Gate, Report
from surefoot.reports.wording import percent, points
from surefoot.text import counted


def check_floor(fail_under: float | None) -> None:
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under takes a rate from 0 to 1, such as 0.8 for 80%, not {fail_under:g}.")


def check_gates(
    report: Report, *, fail_under: float | None = None, fail_if_worse: bool = False
) -> list[Gate]:
    check_floor(fail_under)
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
