"""What the checks found, and what steadying did about it: in the report, and in the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from surefoot.reports.arms import Runs
from surefoot.reports.model import FindingReport, Note, Passes, Report, Steadying
from surefoot.reports.paragraphs import paragraph
from surefoot.reports.wording import percent
from surefoot.store import RunFilter, Store
from surefoot.store.findings import Found
from surefoot.store.summaries import RunSummary
from surefoot.terminal import plain, table
from surefoot.text import counted, shorten

_ROWS_SHOWN = 8


def add_findings(report: Report, store: Store, runs: Runs, only: RunFilter) -> None:
    by_id = {run.id: run for run in runs}
    kinds: dict[tuple[str, str | None], list[Found]] = defaultdict(list)
    for found in store.findings.of(only):
        if found.run in by_id:  # or it was recorded since the runs were read
            kinds[found.check, found.tool].append(found)
    rows = (
        FindingReport(
            check=check,
            tool=tool,
            steps=len({each.step for each in found}),
            **dict(_passes(by_id[run] for run in {each.run for each in found})),
        )
        for (check, tool), found in kinds.items()
    )
    report.findings = sorted(rows, key=lambda row: (-row.runs, -row.steps, row.check, row.tool or ""))
    flagged = {each.run for found in kinds.values() for each in found}
    report.with_findings = _passes(by_id[run] for run in flagged)
    report.without_findings = _passes(run for run in runs if run.steps and run.id not in flagged)
    for arm, drawn in store.findings.steadying(only).items():
        if arm in report.arms:
            report.arms[arm].steadying = Steadying(**drawn._asdict())
    if unchecked := len(store.findings.unchecked(only)):
        text = f"Not checked yet: {counted(unchecked, 'step')}. `surefoot report` checks them."
        report.notes.append(Note(code="unchecked", text=text))


def _passes(runs: Iterable[RunSummary]) -> Passes:
    results = [run.passed for run in runs]
    passed, graded = results.count(True), len(results) - results.count(None)
    return Passes(
        runs=len(results), graded=graded, passed=passed, pass_rate=passed / graded if graded else None
    )


def findings_section(report: Report) -> Iterator[RenderableType]:
    if report.findings:
        yield plain("Findings in the replies that the agent got", "bold")
        rows = [
            (shorten(row.check, 30), shorten(row.tool or "–", 40), row.steps, row.runs, _in_words(row))
            for row in report.findings[:_ROWS_SHOWN]
        ]
        headers = ["check", "tool", "steps", "runs", "of those, passed"]
        yield table(headers, rows, numeric=headers[2:])
        if hidden := report.findings[_ROWS_SHOWN:]:
            yield paragraph(f"And {len(hidden):,} more (--json lists all).", "dim")
        flagged, clean = report.with_findings, report.without_findings
        summary = f"{counted(flagged.runs, 'run')} of {flagged.runs + clean.runs:,} had a finding."
        if flagged.graded and clean.graded:
            summary += f" Of those, {_in_words(flagged)} passed, against {_in_words(clean)} of the others."
        if not any(arm.steadying for arm in report.arms.values()):
            summary += " `steady.checks` repairs such replies, and `surefoot learn` learns from them."
        yield paragraph(summary)
    for name, arm in report.arms.items():
        if drawn := arm.steadying:
            yield paragraph(
                f"Steadying in {name} drew {counted(drawn.samples - drawn.steps, 'extra sample')} over "
                f"{counted(drawn.steps, 'step')}, and changed the reply at {drawn.changed:,}. "
                "The arm's cost and time include them."
            )


def _in_words(counts: Passes) -> str:
    return (
        f"{percent(counts.pass_rate)} ({counts.passed:,}/{counts.graded:,})" if counts.graded else "ungraded"
    )
