"""The report's tables as rows of text, which the terminal and the web pages share."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from surefoot.reports.model import ArmReport, Branch, Comparison, Difference, Estimate, Report, Slice
from surefoot.reports.wording import MEASURES, metric_name, number, percent, points, span
from surefoot.text import counted, shorten_among

# With more arms than this, each gets a row and not a column. The charts have as many colours.
ARM_COLUMNS = 4
FALLEN_HEADERS = ["Tasks that pass less often", "saved", "now"]

_Arms = Sequence[ArmReport]
_Rows = Iterator[tuple[str, Sequence[str | None]]]


class SliceTable(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]
    numeric: list[str]  # the headers of the columns that hold figures


def arm_rows(report: Report) -> list[list[str | None]]:
    """The main table: a label and a cell for each arm, in only the rows that have something to say."""
    arms = list(report.arms.values())
    rows = [*_counts(arms), *_success(arms, report.depth), *_evaluation(report), *_consistency(arms, report)]
    if report.comparison is None or len(arms) > 2:
        rows += _amounts(arms)
    return [[label, *cells] for label, cells in rows if any(cells)]


def _counts(arms: _Arms) -> _Rows:
    yield "Tasks", [f"{arm.tasks:,}" for arm in arms]
    yield "Runs", [f"{arm.runs:,}" for arm in arms]
    if errors := any(arm.errored for arm in arms):
        yield "  errored", [f"{arm.errored:,} ({percent(arm.error_rate)})" for arm in arms]
    if any(arm.ungraded for arm in arms):
        yield "  ungraded", [f"{arm.ungraded:,}" for arm in arms]
        if any(arm.unanswered for arm in arms):
            yield "    every model call failed", [f"{arm.unanswered:,}" for arm in arms]
        if any(arm.graded_share for arm in arms):
            yield "Graded share" + ", errors aside" * errors, [percent(arm.graded_share) for arm in arms]
            if errors:
                yield "Graded success, errors aside", [percent(arm.graded_success) for arm in arms]


def _success(arms: _Arms, depth: int) -> _Rows:
    rated, k = [arm if arm.success_known else None for arm in arms], str(depth)
    label = f"Mean@{k}: one run passes" if depth > 1 else "Success rate (Pass^1)"
    yield label, [f"{percent(arm.mean)} ({span(arm.intervals.mean)})" if arm else None for arm in rated]
    if depth < 2:
        return
    deep = [arm if arm and arm.depth == depth else None for arm in rated]
    # Where some tasks have too few runs, the mean above is not the one to hold Pass^k against.
    if any(arm and arm.tasks_at[k] < arm.tasks for arm in rated):
        counts = [f"{arm.tasks_at[k]:,} of {arm.tasks:,}" if arm else None for arm in rated]
        yield f"Tasks with {k} graded runs", counts
    if any(arm and arm.tasks_at[k] < arm.tasks_at["1"] for arm in deep):
        yield f"  Mean@{k} of those", [percent(arm.curve[0].pass_hat) if arm else None for arm in deep]
    ends = [arm.curve[-1] if arm else None for arm in deep]
    yield (
        f"Pass^{k}: all {k} pass",
        [f"{percent(end.pass_hat)} ({span(end)})" if end else None for end in ends],
    )
    yield f"Pass@{k}: any of {k} passes", [percent(end.pass_at) if end else None for end in ends]
    yield f"Gap: Mean@{k} − Pass^{k}", [_gap(arm) if arm else None for arm in deep]


def _gap(arm: ArmReport) -> str:
    gap = round((arm.curve[0].pass_hat or 0) - (arm.curve[-1].pass_hat or 0), 9)
    return f"{percent(gap)[:-1]} points"


def _evaluation(report: Report) -> _Rows:
    if (found := report.evaluation) is None:
        return
    if (null := found.null_baseline) and null.tasks == max(arm.tasks for arm in report.arms.values()):
        yield "Null baseline: one answer to all", [percent(null.score)] * len(report.arms)
    for label, counts in (
        ("Grader errors", found.grader_errors),
        ("Runs with no model call", found.bypassed),
        ("Runs given a guideline", found.injected or {}),
    ):
        if any(counts.values()):
            yield label, [f"{count:,}" for count in counts.values()]


def _consistency(arms: _Arms, report: Report) -> _Rows:
    probed = [arm if arm.probed_steps else None for arm in arms]
    cells = [
        f"{percent(arm.agreement)} over {counted(arm.probed_steps, 'step')}" if arm else None
        for arm in probed
    ]
    yield "Step agreement", cells
    yield (
        "  steps that differ in wording only",
        [f"{arm.reworded_steps:,}" if arm.reworded_steps else None for arm in arms],
    )
    if (k := report.k) > 1:
        yield f"Same^{k}: {k} runs decide alike", [_estimate(arm.same_hat) for arm in arms]
        yield f"  floor under Pass^{k}", [_estimate(arm.same_hat and arm.same_hat.floor) for arm in arms]
    label = "Two runs end alike" + ", word for word" * any(
        note.code == "prose_endings" for note in report.notes
    )
    yield label, [None if arm.same_answer is None else percent(arm.same_answer) for arm in arms]
    if any(arm.success_known and arm.triage.total for arm in arms):
        yield "Tasks that always pass", [f"{arm.triage.always_pass:,}" for arm in arms]
        yield "Tasks that are flaky", [f"{arm.triage.flaky:,}" for arm in arms]
        yield "Tasks that always fail", [f"{arm.triage.always_fail:,}" for arm in arms]
        if any(arm.failing.same_way + arm.failing.different_ways for arm in arms):
            yield "  the same way", [f"{arm.failing.same_way:,}" for arm in arms]
            yield "  in different ways", [f"{arm.failing.different_ways:,}" for arm in arms]


def _estimate(found: Estimate | None) -> str | None:
    return f"{percent(found.estimate)} ({span(found)}) over {counted(found.runs, 'run')}" if found else None


def _amounts(arms: _Arms) -> _Rows:
    for name, label in MEASURES.items():
        yield label, [number(arm.measures[name].mean) if arm.measures[name].runs else None for arm in arms]
    for name in sorted({name for arm in arms for name in arm.metrics}):
        yield name, [number(arm.metrics[name].mean) if name in arm.metrics else None for arm in arms]


def difference_rows(compared: Comparison, k: int) -> Iterator[tuple[list[str], Difference]]:
    """The cells are a name, the baseline, the candidate, their difference and its interval."""
    repeated, every = compared.pass_hat.tasks, compared.mean.tasks
    hat = f"Pass^{k}" + f", in {repeated:,} of {every:,} tasks" * (repeated < every)
    mean = f"Mean@{k}" if repeated else "Success rate"
    rates = {hat: compared.pass_hat, mean: compared.mean, "Step agreement": compared.agreement}
    for label, found in rates.items():
        if found.tasks:
            change = _change(found, points, " points")
            yield [label, percent(found.baseline), percent(found.candidate), *change], found
    measures = [(MEASURES[name], found) for name, found in compared.measures.items()]
    for name, found in (*measures, *compared.metrics.items()):
        if found.tasks:
            label = f"{name} (mean of tasks)"  # an arm's own figure is the mean of its runs, and differs
            yield [label, number(found.baseline), number(found.candidate), *_change(found, _signed)], found


def _change(found: Difference, write: Callable[[float | None], str], unit: str = "") -> tuple[str, str]:
    interval = "–" if found.low is None else f"{write(found.low)} to {write(found.high)}"
    return "–" if found.difference is None else write(found.difference) + unit, interval


def _signed(value: float | None) -> str:
    return "+" * (value is not None and value > 0) + number(value)


def fallen_rows(report: Report) -> list[tuple[str, str, str]]:
    fallen = report.last_build.fallen if report.last_build else []
    several_agents = len({each.agent for each in fallen}) > 1
    return [
        (
            f"{each.agent}/" * several_agents + each.task,
            f"{each.passed_before:,} of {each.runs_before:,}",
            f"{each.passed_after:,} of {each.runs_after:,}",
        )
        for each in fallen
    ]


def slice_tables(report: Report) -> Iterator[SliceTable]:
    if report.comparison and report.unseen and report.learned_from:
        slices = [report.unseen, report.learned_from]
        yield _slice_table("Unseen tasks and those learned from", "Group", slices, report)
    if report.by and report.slices:
        yield _slice_table(f"By {report.by}", report.by.capitalize(), report.slices, report)


def all_arms_table(report: Report) -> SliceTable:
    whole = Slice(name="", arms=dict(report.arms), comparison=report.comparison)
    return _slice_table("All arms", "", [whole], report)


def _slice_table(title: str, header: str, slices: Sequence[Slice], report: Report) -> SliceTable:
    """A row for each arm of each slice."""
    k, rows, names = max(report.depth, 1), [], [part.name or "" for part in slices]
    partly = any(arm.ungraded for part in slices for arm in part.arms.values())
    for part in slices:
        for position, (name, arm) in enumerate(part.arms.items()):
            verdict = ""
            if (compared := part.comparison) and name == compared.candidate:
                main = compared[compared.metric]
                verdict = compared.verdict
                if compared.reason in (None, "within_noise"):
                    metric = metric_name(compared.metric, report.k, at_k=False)
                    verdict += f": {metric} {points(main.difference)} ({_change(main, points)[1]})"
            label = "" if position else "(none)" if part.name is None else shorten_among(part.name, names, 40)
            rates = (arm.mean, arm.pass_hat[str(k)] if arm.depth >= k else None)
            counts = [arm.tasks, arm.runs, *[arm.runs - arm.ungraded] * partly]
            figures = [*(f"{count:,}" for count in counts), *map(percent, rates[: 1 + (k > 1)])]
            rows.append([label, name, *figures, *[verdict] * bool(report.comparison)])
    numeric = ["tasks", "runs", *["graded"] * partly, *([f"Mean@{k}", f"Pass^{k}"] if k > 1 else ["success"])]
    return SliceTable(title, [header, "arm", *numeric, *["verdict"] * bool(report.comparison)], rows, numeric)


def outer_branches(branches: list[Branch], most: int) -> list[Branch]:
    """Branches run from failing to passing, so the first few and the last hold the difference."""
    return branches[:-1][: most - 1] + branches[-1:]
