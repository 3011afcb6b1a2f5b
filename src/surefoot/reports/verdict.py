"""A comparison in plain words."""

from __future__ import annotations

from surefoot.reports.model import Comparison
from surefoot.reports.wording import change, metric_name, percent, points
from surefoot.stats.contrast import Contrast
from surefoot.text import counted


def method(found: Contrast | None) -> str:
    if found is None:
        return "none: an arm has no run with an outcome"
    if not found.live:
        return f"{'paired by task' if found.paired else 'unpaired'}, fixed-size interval"
    if found.depth is None:
        return "unpaired, always-valid interval on each task's first run"
    first = "run" if found.depth == 1 else f"{found.depth} runs"
    return f"paired by task, always-valid interval on each task's first {first} in each arm"


def summary(compared: Comparison, found: Contrast | None, k: int, graded: list[tuple[int, int]]) -> str:
    baseline, candidate, reason = compared.baseline, compared.candidate, compared.reason
    if found is None or reason == "no_outcomes":
        return (
            f"No verdict: {baseline} and {candidate} both need runs with outcomes. Report them with "
            "`run.outcome()` or `surefoot outcomes`."
        )
    if reason == "graded_shares_differ":
        old, new = (percent(some / of) for some, of in graded)
        return (
            f"No verdict: {old} of the runs in {baseline} are graded and {new} of those in {candidate}, so "
            "the graded runs may not be alike. Grade the rest, or a random sample of both arms."
        )
    if reason == "different_tasks":
        return (
            f"No verdict: {baseline} and {candidate} have no task in common, so a difference may lie in the "
            "tasks. Run both arms on the same tasks, under the same names."
        )
    main = compared[compared.metric]
    name = metric_name(compared.metric, k, at_k=found.metric == "pass_hat")
    figures = (
        f"{name} went from {percent(main.baseline)} to {percent(main.candidate)}, "
        f"{change(main)}, over {counted(main.tasks, 'task')}"
    )
    if reason is None:
        if compared.live or compared.paired:
            return f"{candidate} is {compared.verdict} than {baseline}: {figures}."
        return f"{candidate} did {compared.verdict} than {baseline}, though on different tasks: {figures}."
    if reason == "mixed":
        return (
            f"Mixed result for {candidate} against {baseline}: Pass^{k} moved {change(compared.pass_hat)}, "
            f"but Mean@{k} moved {change(compared.mean)}. Look at the tasks that got worse."
        )
    if reason == "errors_overweighted":
        return (
            f"No verdict: {figures}, but every error counts there while only some other runs are graded, "
            "and the result changes when errors get their true weight. Grade more runs."
        )
    more, effect = found.more_tasks()
    if reason == "too_few_tasks":
        opening = f"Too few tasks to tell {candidate} from {baseline} (a verdict needs {found.min_tasks})"
    else:
        opening = f"No clear difference between {candidate} and {baseline}"
    aside = ""
    if (
        compared.metric == "pass_hat"
        and reason == "within_noise"
        and not found.mean.low <= 0 <= found.mean.high
    ):
        aside = f" Mean@{k} does look {'higher' if found.mean.low > 0 else 'lower'}: {change(compared.mean)}."
    return (
        f"{opening}: {figures}.{aside} About {counted(more, 'more task')} would settle a difference of "
        f"{points(effect)[1:]} points."
    )
