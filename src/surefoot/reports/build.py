"""Builds the report from a store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from surefoot.config import Settings, load_settings
from surefoot.divergence.points import DecisionPoint, points_in
from surefoot.errors import InputError
from surefoot.records import CONTROL, GUIDED
from surefoot.reports.arms import Runs, arm_report, grouped, rates, ratio
from surefoot.reports.comparison import compare_arms
from surefoot.reports.divergence import add_divergence
from surefoot.reports.evaluation import add_evaluation
from surefoot.reports.model import FindingReport, Note, Passes, PointReport, Report, Slice
from surefoot.reports.notes import report_notes
from surefoot.reports.repairs import add_steadying
from surefoot.reports.repeats import repeated_tasks
from surefoot.reports.same import add_same_hat
from surefoot.reports.stopped import stopped_notes
from surefoot.reports.triage import add_triage
from surefoot.reports.wording import utc
from surefoot.store import RunFilter, Store
from surefoot.store.summaries import RunSummary
from surefoot.text import counted, shorten, suggestion

MAX_K = 1000
MAX_SLICES = 100

_ALL = RunFilter()
_Pair = tuple[str, str] | None
_SPLITS: dict[str, Callable[[RunSummary], Iterable[str | None]]] = {
    "agent": lambda run: [run.agent],
    "experiment": lambda run: [run.experiment],
    "model": lambda run: [run.model],
    "tag": lambda run: set(run.tags) if run.tags else [None],
    "day": lambda run: [utc(run.started_at, "%Y-%m-%d")],
    "week": lambda run: [utc(run.started_at, "%G-W%V")],
}


def build_report(
    store: Store,
    *,
    k: int = 5,
    only: RunFilter = _ALL,
    baseline: str | None = None,
    candidate: str | None = None,
    by: str | None = None,
    settings: Settings | None = None,
    brief: bool = False,
) -> Report:
    """The figures for the runs that match `only`. Calls no model.

    `by` also splits them by agent, experiment, model, tag, day or week. A `brief` report is quick
    on a large store: it has the rates and the verdict, and nothing that takes reading the runs' steps.
    """
    if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K}, not {k!r}.")
    if by is not None and by not in _SPLITS:
        raise InputError(f"Cannot split a report by {by!r}. {suggestion(str(by), _SPLITS)}")
    runs = store.summaries.of(only, brief=brief)
    arms = _by_arm(runs)
    pair = _choose_pair(list(arms), baseline, candidate) if runs else None
    settings = settings or load_settings()
    report = Report(
        k=k,
        arms={name: arm_report(its_runs, k) for name, its_runs in arms.items()},
        comparison=compare_arms(runs, *pair, k) if pair else None,
        by=by,
        spending=store.ledger.by_purpose(),
    )
    report.notes += report_notes(report, filtered=only != _ALL)
    report.notes += stopped_notes(settings, store, only.agent)
    if not brief:
        repeated = repeated_tasks(store, arms.values(), settings.compare.ignore)
        _add_unanswered(report, runs, store.summaries.unanswered(only))
        add_triage(report, store, repeated)
        add_divergence(report, repeated)
        report.points = point_reports(store, points_in(settings.steady, store, only))
        _add_findings(report, store, runs, only)
        add_steadying(report, store, only)
    add_same_hat(report, store, arms, only)
    add_evaluation(report, store, runs, only)
    _add_unseen(report, runs, store.guidelines.source_tasks(), pair)
    if by is not None:
        _add_slices(report, runs, by, pair)
    return report


def _by_arm(runs: Runs) -> dict[str, list[RunSummary]]:
    """The natural baseline first, and the others in the order they began."""
    arms = grouped(runs, attrgetter("arm"))
    names = sorted(arms, key=lambda name: (name != CONTROL, name != "baseline", name == GUIDED))
    return {name: arms[name] for name in names}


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


def _slice(name: str | None, runs: Runs, k: int, pair: _Pair) -> Slice:
    arms = {arm: rates(its_runs, k) for arm, its_runs in _by_arm(runs).items()}
    comparison = compare_arms(runs, *pair, k) if pair and set(pair) <= set(arms) else None
    return Slice(name=name, arms=arms, comparison=comparison)


def point_reports(store: Store, points: Sequence[DecisionPoint]) -> list[PointReport]:
    active = [each for each in store.guidelines.briefs() if each.status == "active"]
    return [PointReport(**point.as_json(), guidelines=point.guided_by(active)) for point in points]


def _add_unanswered(report: Report, runs: Runs, ids: set[str]) -> None:
    for run in runs:
        if run.id in ids:
            report.arms[run.arm].unanswered += 1
    if count := sum(arm.unanswered for arm in report.arms.values()):
        text = (
            f"Every model call failed in {counted(count, 'run')} with no outcome. The rates leave such runs "
            "out, and so may overstate success. `surefoot runs list` shows them as unanswered."
        )
        report.notes.append(Note(code="unanswered", text=text, warning=True))


def _add_findings(report: Report, store: Store, runs: Runs, only: RunFilter) -> None:
    by_id = {run.id: run for run in runs}
    kinds = defaultdict(list)
    for found in store.findings.of(only):
        if found.run in by_id:  # or it was recorded since the runs were read
            kinds[found.check, found.tool].append(found)
    flagged: set[str] = set()
    for (check, tool), findings in kinds.items():
        steps, run_ids = {each.step for each in findings}, {each.run for each in findings}
        passes = _passes(by_id[run_id] for run_id in run_ids)
        report.findings.append(FindingReport(check=check, tool=tool, steps=len(steps), **dict(passes)))
        flagged |= run_ids
    # Worst first: a run that passed has got over its finding.
    report.findings.sort(
        key=lambda row: (row.passed - row.runs, -row.runs, -row.steps, row.check, row.tool or "")
    )
    report.with_findings = _passes(by_id[run_id] for run_id in flagged)
    report.without_findings = _passes(run for run in runs if run.steps and run.id not in flagged)
    if unchecked := len(store.findings.unchecked(only)):
        text = f"Not checked yet: {counted(unchecked, 'step')}. `surefoot report` checks them."
        report.notes.append(Note(code="unchecked", text=text))


def _passes(runs: Iterable[RunSummary]) -> Passes:
    results = [run.passed for run in runs]
    passed, graded = results.count(True), len(results) - results.count(None)
    return Passes(runs=len(results), graded=graded, passed=passed, pass_rate=ratio(passed, graded))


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
        text = "Each group's verdict is another chance of a false winner. Confirm a lone one on fresh runs."
        report.notes.append(Note(code="many_verdicts", text=text))
