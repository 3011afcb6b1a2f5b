"""A short report in GitHub's Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from surefoot.reports import tables
from surefoot.reports.model import Report
from surefoot.reports.wording import arm_in_words
from surefoot.text import counted, printable, shorten

# With these limits the whole stays well under the 65,536 characters of a comment.
_ROWS = 10
_TABLE_ROWS = 40
_CELL = 160
_SENTENCE = 800
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#]")
# Mentions, issue numbers and bare addresses are found after escapes are undone. A word joiner, which
# cannot be seen, breaks them.
_LINKED = re.compile(
    r"(?i)(?<=@)(?!(?<=\w@)\d+\b(?!\.\w))|(?<=#)(?=\d)|(?<=GH)(?=-\d)|(?<=:)(?=//)|(?<=www)(?=\.)"
)


def as_markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    passed = all(gate.passed for gate in report.gates)
    yield "### Surefoot" + (f": {'passed' if passed else 'failed'}" if report.gates else "")
    for gate in report.gates:
        yield f"**`{gate.flag}` {'passed' if gate.passed else 'failed'}.** {_text(gate.text)}"
    if report.comparison:
        yield f"Verdict: {_text(report.comparison.summary)}"
    elif len(report.arms) == 1:
        yield _text(arm_in_words(next(iter(report.arms.values())), report.k))
    if len(report.arms) > tables.ARM_COLUMNS:
        every = tables.all_arms_table(report)
        yield _table(every.headers[1:], [row[1:] for row in every.rows], _TABLE_ROWS)
    elif report.arms:
        yield _table(["", *report.arms], tables.arm_rows(report), _TABLE_ROWS)
        if any(arm.success_known for arm in report.arms.values()):
            yield "Brackets hold 95% intervals."
    if fallen := tables.fallen_rows(report):
        yield _table(tables.FALLEN_HEADERS, fallen)
    elif report.tasks:
        rows = [(each.task, each.arm, f"{each.passed} of {each.runs}") for each in report.tasks]
        yield _table(["Tasks to look at", "arm", "passed"], rows)
    if groups := report.divergence.contrasts:
        rows = [
            (each.summary, counted(len(each.tasks), "task"), "strong" if each.tasks[0].strong else "weak")
            for each in groups
        ]
        yield _table(["Where passing and failing runs diverge", "in", "evidence"], rows)
    for note in (*(report.comparison.warnings if report.comparison else ()), *report.notes):
        yield f"{'**Warning:**' if note.warning else 'Note:'} {_text(note.text)}"


def _table(headers: Sequence[str], rows: Sequence[Sequence[str | None]], most: int = _ROWS) -> str:
    def line(cells: Iterable[str | None]) -> str:
        return f"| {' | '.join(_text('–' if cell is None else cell, _CELL) for cell in cells)} |"

    lines = [line(headers), "|---" * len(headers) + "|", *map(line, rows[:most])]
    return "\n".join(lines) + f"\n\nAnd {len(rows) - most:,} more." * (len(rows) > most)


def _text(text: str, width: int = _SENTENCE) -> str:
    """One line that renders as it is written, and notifies nobody."""
    return _MARKUP.sub(r"\\\g<0>", _LINKED.sub("\u2060", printable(shorten(text, width))))
