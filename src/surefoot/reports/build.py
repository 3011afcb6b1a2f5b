"""Builds the report from a store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from operator import attrgetter

import numpy as np

from surefoot.errors import InputError
from surefoot.records import CONTROL, GUIDED
from surefoot.reports.arms import MEASURES, Runs, amount, column, grouped, own_metrics, rates
from surefoot.reports.comparison import compare_arms
from surefoot.reports.divergence import divergences
from surefoot.reports.evaluation import add_evaluation
from surefoot.reports.findings import add_findings
from surefoot.reports.model import ArmReport, Note, Report, Slice, Spent
from surefoot.reports.notes import empty_note, notes
from surefoot.reports.trajectories import Courses, read_courses
from surefoot.reports.triage import ArmTriage, piled, triage
from surefoot.store import RunFilter, Store
from surefoot.store.summaries import RunSummary
from surefoot.text import shorten, suggestion

MAX_K = 1000
MAX_SLICES = 100

_ALL = RunFilter()
_Pair = tuple[str, str] | None
_SPLITS: dict[str, Callable[[RunSummary], Iterable[str | None]]] = {
    "agent": lambda run: [run.agent],
    "experiment": lambda run: [run.experiment],
    "model": lambda run: [run.model],
    "tag": lambda run: set(run.tags) if run.tags else [None],
    "day": lambda run: [_date(run, "%Y-%m-%d")],
    "week": lambda run: [_date(run, "%G-W%V")],
}


def build_report(
    store: Store,
    *,
    k: int = 5,
    only: RunFilter = _ALL,
    baseline: str | None = None,
    candidate: str | None = None,
    by: str | None = None,
    ignore: Sequence[str] = (),
) -> Report:
    """The figures for the runs that match `only`. Calls no model.

    `by` also splits them by agent, experiment, model, tag, day or week. `ignore` names arguments
    that are no part of a decision, as the setting `compare.ignore` does.
    """
    if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K}, not {k!r}.")
    if by is not None and by not in _SPLITS:
        raise InputError(f"Cannot split a report by {by!r}. {suggestion(str(by), _SPLITS)}")
    runs = store.summaries.of(only)
    arms = _by_arm(runs)
    pair = _choose_pair(list(arms), baseline, candidate) if runs else None
    repeated = piled(arms)
    courses = read_courses(store, repeated, ignore)
    triaged = triage(store, arms, repeated, courses)
    reports = {name: _arm_report(arms[name], k, triaged.arms[name]) for name in arms}
    comparison = compare_arms(runs, *pair, k) if pair else None
    report = Report(
        k=k,
        arms=reports,
        comparison=comparison,
        unseen=None,
        learned_from=None,
        by=by,
        slices=[],
        tasks=triaged.tasks,
        spending={purpose: Spent(**asdict(spent)) for purpose, spent in store.ledger.by_purpose().items()},
        notes=notes(reports, comparison, k) + triaged.notes if runs else [empty_note(filtered=only != _ALL)],
    )
    # Each further section adds itself to the report.
    _add_divergence(report, courses)
    add_findings(report, store, runs, only)
    add_evaluation(report, store, runs, only)
    _add_unseen(report, runs, store.guidelines.source_tasks(), pair)
    if by is not None:
        _add_slices(report, runs, by, pair)
    return report


def _by_arm(runs: Runs) -> dict[str, list[RunSummary]]:
    """The natural baseline first, and the others in the order they began."""
    arms = grouped(runs, attrgetter("arm"))
    return {
        name: arms[name]
        for name in sorted(arms, key=lambda name: (name != CONTROL, name != "baseline", name == GUIDED))
    }


def _choose_pair(arms: Sequence[str], baseline: str | None, candidate: str | None) -> _Pair:
    for name in (baseline, candidate):
        if name is not None and name not in arms:
            raise InputError(f"No run is in arm {shorten(str(name), 80)!r}. {suggestion(str(name), arms)}")
    if baseline is not None and baseline == candidate:
        raise InputError(f"The baseline and the candidate are both {baseline!r}. Name two different arms.")
    named = baseline is not None or candidate is not None
    if baseline is None:
        baseline = _default(arms, CONTROL, candidate) if named or len(arms) != 2 else arms[0]
    if candidate is None:
        candidate = _default(arms, GUIDED, baseline)
    if baseline is not None and candidate is not None and baseline != candidate:
        return baseline, candidate
    if named:
        raise InputError(f"Name both a baseline and a candidate. The arms are: {', '.join(arms)}.")
    return None


def _default(arms: Sequence[str], usual: str, taken: str | None) -> str | None:
    free = [name for name in arms if name != taken]
    return usual if usual in free else free[0] if len(free) == 1 else None


def _arm_report(runs: Runs, k: int, triaged: ArmTriage) -> ArmReport:
    return ArmReport(
        **dict(rates(runs, k)),
        failing=triaged.failing,
        repeated_tasks=triaged.repeated_tasks,
        same_answer=sum(triaged.alike) / len(triaged.alike) if triaged.alike else None,
        measures={name: amount(column(runs, name)) for name in MEASURES},
        metrics={
            name: amount(np.array(values, dtype=float)) for name, (_, values) in own_metrics(runs).items()
        },
    )


def _slice(name: str | None, runs: Runs, k: int, pair: _Pair) -> Slice:
    arms = {arm: rates(its_runs, k) for arm, its_runs in _by_arm(runs).items()}
    comparison = compare_arms(runs, *pair, k) if pair and set(pair) <= set(arms) else None
    return Slice(name=name, arms=arms, comparison=comparison)


def _add_divergence(report: Report, courses: Courses) -> None:
    graded = {(task.agent, task.task, task.arm): task.runs - task.errored for task in report.tasks}
    report.divergence, limits = divergences(courses, graded)
    report.notes += limits


def _add_unseen(report: Report, runs: Runs, sources: set[tuple[str, str]], pair: _Pair) -> None:
    parts = grouped(runs, lambda run: (run.agent, run.task) in sources) if sources else {}
    if True not in parts:
        return
    report.learned_from = _slice("learned from", parts[True], report.k, pair)
    report.unseen = _slice("unseen", parts.get(False, []), report.k, pair)
    if report.comparison and report.learned_from.comparison and pair and GUIDED in pair:
        unseen = report.unseen.comparison
        report.comparison.summary += (
            f" On unseen tasks alone the verdict is: {unseen.verdict}."
            if unseen
            else " No unseen task was run in both arms."
        )
        text = (
            "The comparison includes tasks that the guidelines were learned from, which flatters them. "
            "Only unseen tasks show what to expect on new work."
        )
        report.comparison.warnings.append(Note(code="learned_tasks", text=text, warning=True))


def _add_slices(report: Report, runs: Runs, by: str, pair: _Pair) -> None:
    groups = defaultdict(list)
    for run in runs:
        for name in _SPLITS[by](run):
            groups[name].append(run)
    timed = by in ("day", "week")
    kept = sorted(groups, key=lambda name: (name or "") if timed else len(groups[name]))[-MAX_SLICES:]
    for name in sorted(kept, key=lambda name: (name is None, name)):
        report.slices.append(_slice(name, groups[name], report.k, pair))
    if len(kept) < len(groups):
        text = (
            f"Only the {MAX_SLICES} {'latest' if timed else 'largest'} of {len(groups):,} groups are shown."
        )
        report.notes.append(Note(code="many_slices", text=text))
    if sum(part.comparison is not None for part in report.slices) > 1:
        text = "Each group's verdict is another chance of a false winner. Treat a lone one as a lead to test."
        report.notes.append(Note(code="many_verdicts", text=text))


def _date(run: RunSummary, form: str) -> str | None:
    try:
        return datetime.fromtimestamp(run.started_at, UTC).strftime(form)
    except (ValueError, OverflowError, OSError):  # an imported time that no calendar holds
        return None
