"""What a reader should know before trusting the figures, and what to do next."""

from collections.abc import Iterator

from surefoot.records import GUIDED
from surefoot.reports.arms import Runs
from surefoot.reports.model import Comparison, Note, Report
from surefoot.reports.wording import percent
from surefoot.stats.balance import misfits_share
from surefoot.stats.contrast import Contrast
from surefoot.text import counted


def report_notes(report: Report, *, filtered: bool) -> Iterator[Note]:
    """What the figures leave out."""
    if report.arms:
        yield from _outcome_notes(report)
        yield from (Note(code=code, text=text) for code, text in _sample_notes(report).items())
    elif filtered:
        yield Note(
            code="no_runs", text="No run matches these filters. `surefoot runs list` shows what there is."
        )
    else:
        text = "Wrap your agent, read its logs with `surefoot import`, or try `surefoot demo`."
        yield Note(code="no_runs", text=f"No runs are recorded yet. {text}")


def _outcome_notes(report: Report) -> Iterator[Note]:
    ungraded = sum(arm.ungraded for arm in report.arms.values())
    if ungraded and not any(arm.graded_share for arm in report.arms.values()):
        text = (
            "No run has an outcome, so success is unknown. Report outcomes with `run.outcome()` or "
            "`surefoot outcomes`. `surefoot analyze` finds unstable steps without them."
        )
        yield Note(code="no_outcomes", text=text)
    elif ungraded:
        yield Note(code="ungraded", text=f"The rates leave out {counted(ungraded, 'run')} with no outcome.")
    for name, arm in report.arms.items():
        if arm.errored and arm.ungraded and arm.graded_share:
            text = (
                f"In {name}, every error counts as a failure but only {percent(arm.graded_share)} of the "
                f"other runs are graded, so the rates understate success. Go by the error rate "
                f"({percent(arm.error_rate)}) and the graded success ({percent(arm.graded_success)})."
            )
            yield Note(code="partly_graded", text=text)


def _sample_notes(report: Report) -> dict[str, str]:
    arms, k, depth, notes = report.arms, report.k, report.depth, {}
    rated = any(arm.success_known for arm in arms.values())
    short = [
        f"{arm.tasks_left_out:,} of {arm.tasks:,} in {name}"
        for name, arm in arms.items()
        if arm.tasks_left_out
    ]
    if not any(arm.repeated_tasks for arm in arms.values()):
        notes["no_repeats"] = (
            "No task was run twice in one arm, so consistency cannot be measured from outcomes. Repeat tasks "
            "under one name, or go by Same^k, which `surefoot analyze` estimates from single runs."
        )
    elif rated and depth < k:
        most = max(arms.values(), key=lambda arm: arm.tasks_at_k)
        few = f"Only {most.tasks_at_k:,} of {most.tasks:,} tasks" if most.tasks_at_k else "No task"
        notes["k_too_large"] = (
            f"{few} {'have' if most.tasks_at_k > 1 else 'has'} {k} graded runs in one arm, so the figures "
            f"stop at Pass^{depth}, the largest k that half the tasks have runs for. Run each task {k} "
            f"times, or use --k {depth}."
        )
    elif rated and short:
        notes["tasks_left_out"] = (
            f"Pass^{k} leaves out tasks with fewer than {counted(k, 'graded run')}: {', '.join(short)}."
        )
    if degraded := sum(arm.degraded for arm in arms.values()):
        notes["degraded_runs"] = (
            f"Guidelines could not be given to {counted(degraded, 'run')}. Such runs stay in their arm, "
            "which dilutes any effect. The agent's log has the cause."
        )
    if len(arms) > 2 and report.comparison is None:
        notes["many_arms"] = (
            f"There are {len(arms)} arms. Choose two to compare with --baseline and --candidate."
        )
    elif len(arms) > 2:
        notes["many_arms"] = (
            f"The verdict is about two of the {len(arms)} arms; choose others with --baseline and "
            "--candidate. Each further pair is another chance of a false winner, so confirm the best on "
            "fresh runs."
        )
    return notes


def comparison_warnings(
    compared: Comparison, found: Contrast | None, runs: Runs, left_out: int
) -> list[Note]:
    """In a live comparison `runs` are the randomised ones, and `left_out` counts the arms' others."""
    warnings = _assignment_warnings(compared, runs, left_out) | _content_warnings(compared, found, runs)
    return [Note(code=code, text=text, warning=True) for code, text in warnings.items()]


def _assignment_warnings(compared: Comparison, runs: Runs, left_out: int) -> dict[str, str]:
    warnings = {}
    if not compared.live:
        risk = "Anything else that changed between them" if compared.paired else "Easier tasks in one of them"
        warnings["not_randomised"] = (
            f"The arms were not randomised by Surefoot. {risk} would show as a difference too. "
            "The interval is good for one look, not for watching until it clears zero."
        )
        return warnings
    if left_out:
        warnings["unrandomised_runs"] = (
            f"The comparison uses only runs whose arm was drawn at random, and leaves out {left_out:,}. "
            "Choose other runs with --experiment, --since or --until."
        )
    shares = [run.share or 0.0 for run in runs]
    guided = sum(run.arm == GUIDED for run in runs)
    if misfits_share(guided, shares):
        warnings["share_mismatch"] = (
            f"The arms' sizes do not fit the share: {percent(guided / len(shares))} of {len(shares):,} runs "
            f"are guided, where {percent(sum(shares) / len(shares))} were expected. Find out whether one "
            "arm's runs are being lost or filtered out before you trust the result."
        )
    if len(set(shares)) > 1:
        warnings["share_changed"] = (
            "The share changed during the experiment, so the arms' rates cover different periods. "
            "Use --since to compare one period."
        )
    return warnings


def _content_warnings(compared: Comparison, found: Contrast | None, runs: Runs) -> dict[str, str]:
    agreement, mean, warnings = compared.agreement, compared.mean, {}
    if (agreement.difference or 0) > 0 > (mean.difference or 0):
        warnings["steadier_but_worse"] = (
            f"Step agreement rose ({percent(agreement.baseline)} to {percent(agreement.candidate)}) while "
            f"success fell ({percent(mean.baseline)} to {percent(mean.candidate)}). {compared.candidate} may "
            "be steadily wrong: review what changed."
        )
    revisions = {run.revision for run in runs if compared.live or run.arm == GUIDED} - {None}
    if len(revisions) > 1:
        warnings["guidelines_changed"] = (
            f"The guidelines changed during the experiment: its runs saw {len(revisions)} sets of them. "
            "Use --since to judge the latest set alone."
        )
    if ambiguous := sum(run.ambiguous for run in runs):
        warnings["ambiguous_runs"] = (
            f"The comparison leaves out {counted(ambiguous, 'run')} whose history fitted both arms. "
            "Give runs an id to avoid this."
        )
    if found and found.paired and (lone := found.tasks - found.shared):
        warnings["unshared_tasks"] = (
            f"The comparison leaves out {counted(lone, 'task')} with graded runs in one arm only."
        )
    experiments = {run.experiment for run in runs}
    # One label for each arm is a way of naming the arms, not a mixture.
    if len(experiments) > 1 and len({(run.arm, run.experiment) for run in runs}) > 2:
        warnings["mixed_experiments"] = (
            f"Runs of {len(experiments)} experiments are pooled. Choose one with --experiment, "
            "or split them with --by experiment."
        )
    return warnings
