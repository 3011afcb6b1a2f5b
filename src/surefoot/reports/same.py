"""Same^k: how often k runs of a task would make the same decisions, from probes of single runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from surefoot.reports.arms import Runs, task_numbers
from surefoot.reports.model import Estimate, Note, Report, SameHat
from surefoot.stats.paths import Path, mean_over_tasks, same_path
from surefoot.store import RunFilter, Store
from surefoot.text import counted


def add_same_hat(report: Report, store: Store, arms: Mapping[str, Runs], only: RunFilter) -> None:
    k, partial, raised = report.k, 0, 0
    for name, runs in arms.items():
        arm = report.arms[name]
        sample = store.summaries.sampled_steps(replace(only, arm=name)) if arm.probed_steps else {}
        chosen = [run for run in runs if run.id in sample]
        counts = ([(step.matching, step.samples) for step in sample[run.id]] for run in chosen)
        paths = [same_path(steps, k) for steps in counts]
        partial += sum(not path.whole for path in paths)
        if same := _estimate(chosen, paths):
            warmer = sum(any(step.raised for step in sample[run.id]) for run in chosen)
            arm.same_hat = SameHat(**dict(same), floor=_floor(chosen, paths), raised=warmer)
            raised += warmer
    if k > 1:
        report.notes += _notes(report, partial, raised)


def _estimate(runs: Runs, paths: list[Path]) -> Estimate | None:
    if not (whole := sum(path.whole for path in paths)):
        return None
    estimate, low, high = mean_over_tasks(paths, task_numbers(runs))
    return Estimate(estimate=estimate, low=low, high=high, runs=whole)


def _floor(runs: Runs, paths: list[Path]) -> Estimate | None:
    """Reruns that take a passing run's path pass too. Others may pass by another."""
    pairs = [(run, path) for run, path in zip(runs, paths, strict=True) if run.passed is not None]
    # Errors beside runs that nobody graded would put it at 0, when it is unknown.
    if len(pairs) < len(runs) and all(run.error is not None for run, _ in pairs):
        return None
    passing = [path if run.passed else path._replace(chance=0.0) for run, path in pairs]
    return _estimate([run for run, _ in pairs], passing)


def _notes(report: Report, partial: int, raised: int) -> Iterator[Note]:
    k = report.k
    if arms := [arm for arm in report.arms.values() if arm.same_hat]:
        text = (
            f"Same^{k} is estimated from probes of single runs. It assumes that reruns would get the same "
            "tool results and user turns, and run at each step's own temperature. An agent can be the "
            "same every time and wrong."
        )
        if any(arm.steadying for arm in arms):
            text += " Probes are not steadied, so it leaves out what steadying adds."
        yield Note(code="same_assumes", text=text)
    if raised:
        text = (
            f"Probes of {counted(raised, 'run')} were drawn above the agent's own temperature, so Same^{k} "
            "is likely too low. To probe at the agent's own, set `probe.temperature` to 0."
        )
        yield Note(code="same_raised", text=text)
    if partial:
        text = (
            f"Same^{k} leaves out {counted(partial, 'sampled run')} in which a step lacks "
            f"{counted(k - 1, 'usable sample')}, and its interval allows for any result there. "
            "`surefoot analyze` probes what is missing, and k can be one more than `probe.samples`."
        )
        yield Note(code="same_partial", text=text)
