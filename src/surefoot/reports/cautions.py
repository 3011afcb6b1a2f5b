"""What a reader should know before trusting a comparison."""

from __future__ import annotations

from collections.abc import Iterator

from surefoot.records import GUIDED
from surefoot.reports.arms import Runs
from surefoot.reports.model import Comparison, Note
from surefoot.reports.wording import percent
from surefoot.stats.checks import misfits_share
from surefoot.stats.contrast import Contrast
from surefoot.text import counted


def cautions(compared: Comparison, found: Contrast | None, both: Runs, eligible: Runs) -> list[Note]:
    """`both` are all the runs of the two arms; `eligible`, only the randomised ones if it is live."""
    checks = (*_assignment(compared, both, eligible), *_content(compared, found, eligible))
    return [Note(code=code, text=text, warning=True) for code, text in checks]


def _assignment(compared: Comparison, both: Runs, eligible: Runs) -> Iterator[tuple[str, str]]:
    if not compared.live:
        risk = "Anything else that changed between them" if compared.paired else "Easier tasks in one of them"
        yield (
            "not_randomised",
            f"The arms were not randomised by Surefoot. {risk} would show as a difference too. "
            "The interval is good for one look, not for watching until it clears zero.",
        )
        return
    if others := len(both) - len(eligible):
        yield (
            "unrandomised_runs",
            f"The comparison uses only runs whose arm was drawn at random, and leaves out {others:,}. "
            "Choose other runs with --experiment, --since or --until.",
        )
    shares = [run.share or 0.0 for run in eligible]
    guided = sum(run.arm == GUIDED for run in eligible)
    if misfits_share(guided, shares):
        yield (
            "share_mismatch",
            f"The arms' sizes do not fit the share: {percent(guided / len(shares))} of {len(shares):,} runs "
            f"are guided, where {percent(sum(shares) / len(shares))} were expected. Find out whether one "
            "arm's runs are being lost or filtered out before you trust the result.",
        )
    if len(set(shares)) > 1:
        yield (
            "share_changed",
            "The share changed during the experiment, so the arms' rates cover different periods. "
            "Use --since to compare one period.",
        )


def _content(compared: Comparison, found: Contrast | None, runs: Runs) -> Iterator[tuple[str, str]]:
    agreement, mean = compared.agreement, compared.mean
    if (agreement.difference or 0) > 0 > (mean.difference or 0):
        yield (
            "steadier_but_worse",
            f"Step agreement rose ({percent(agreement.baseline)} to {percent(agreement.candidate)}) while "
            f"success fell ({percent(mean.baseline)} to {percent(mean.candidate)}). {compared.candidate} may "
            "be steadily wrong: review what changed.",
        )
    revisions = {run.revision for run in runs if compared.live or run.arm == GUIDED} - {None}
    if len(revisions) > 1:
        yield (
            "guidelines_changed",
            f"The guidelines changed during the experiment: its runs saw {len(revisions)} sets of them. "
            "Use --since to judge the latest set alone.",
        )
    if ambiguous := sum(run.ambiguous for run in runs):
        yield (
            "ambiguous_runs",
            f"The comparison leaves out {counted(ambiguous, 'run')} whose history fitted both arms. "
            "Give runs an id to avoid this.",
        )
    if found and found.paired and (lone := found.tasks - found.shared):
        yield (
            "unshared_tasks",
            f"The comparison leaves out {counted(lone, 'task')} with graded runs in one arm only.",
        )
    experiments = {run.experiment for run in runs}
    # One label for each arm is a way of naming the arms, not a mixture.
    if len(experiments) > 1 and len({(run.arm, run.experiment) for run in runs}) > 2:
        yield (
            "mixed_experiments",
            f"Runs of {len(experiments)} experiments are pooled. Choose one with --experiment, "
            "or split them with --by experiment.",
        )
