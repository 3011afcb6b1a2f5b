"""The overview's figures and charts."""

from __future__ import annotations

from surefoot.dashboard.summary import DAY, Survey
from surefoot.records import Json
from surefoot.reports import Report
from surefoot.reports.arm_table import arm_rows
from surefoot.reports.model import Difference, Interval, Slice
from surefoot.reports.rows import difference_rows, in_a_sentence, slice_rows
from surefoot.reports.wording import percent
from surefoot.text import counted, printable, shorten

# As many as there are colours and dashes to tell them apart.
ARMS_DRAWN = 4


def overview_of(survey: Survey) -> Json:
    report, compared = survey.report, survey.report.comparison
    pair = (compared.baseline, compared.candidate) if compared else ()
    chosen = sorted(report.arms, key=lambda name: name not in pair)[:ARMS_DRAWN]
    arms = {name: arm for name, arm in report.arms.items() if name in chosen}
    rated = [name for name, arm in arms.items() if arm.success_known and arm.depth]
    tones = {name: tone for tone, name in enumerate(arms, start=len(arms) == 1)}
    depth = max((arms[name].depth for name in rated), default=0)
    slices = []
    if report.unseen and report.learned_from:
        parts = [report.unseen, report.learned_from]
        slices.append(("Unseen tasks and those learned from", slice_rows("Tasks", parts, report)))
    if report.by and report.slices:
        slices.append((f"By {report.by}", slice_rows(report.by.capitalize(), report.slices, report)))
    if len(report.arms) > ARMS_DRAWN:
        whole = Slice(name="", arms=dict(report.arms), comparison=compared)
        slices.append(("All arms", slice_rows("", [whole], report)))
    differences = difference_rows(compared, report.k) if compared else []
    return {
        "report": report,
        "headline": _headline(report),
        "arms": arms,
        "rated": rated,
        "tones": tones,
        "depth": depth,
        "curve": _curve(report, {name: tones[name] for name in rated}, depth),
        "trend": _trend(survey, {name: tones[name] for name in rated}),
        "days": survey.days,
        "differences": [(cells, _whisker(found)) for cells, found in differences],
        "slices": slices,
        "figures": arm_rows(report.model_copy(update={"arms": arms})),
        "cautions": [*(compared.warnings if compared else ()), *(n for n in report.notes if n.warning)],
        "narrower": _is_narrower(report),
        "notes": [note for note in report.notes if not note.warning],
    }


def _headline(report: Report) -> tuple[str, str]:
    """The verdict, and the figures behind it."""
    if compared := report.comparison:
        # An arm's name may hold the separator too.
        names = max(
            compared.summary.find(name) + len(name) for name in (compared.baseline, compared.candidate)
        )
        cut = compared.summary.find(": ", 0 if compared.summary.startswith("No verdict") else names)
        if cut < 0:
            return compared.summary, ""
        rest = compared.summary[cut + 2 :]
        named = rest.startswith((compared.baseline, compared.candidate))
        return compared.summary[:cut] + ".", rest if named else rest[0].upper() + rest[1:]
    if len(report.arms) == 1:
        return in_a_sentence(*report.arms.values()), ""
    return f"{counted(len(report.arms), 'arm')}, and no two of them chosen to compare.", ""


def _is_narrower(report: Report) -> bool:
    """Whether the verdict quotes other rates than its arms show."""
    if (compared := report.comparison) is None or not compared.mean.tasks:
        return False
    quoted = compared[compared.metric]
    arms = (report.arms[name] for name in (compared.baseline, compared.candidate))
    own = [arm.mean if compared.metric == "mean" else arm.pass_hat[str(report.k)] for arm in arms]
    return list(map(percent, own)) != [percent(quoted.baseline), percent(quoted.candidate)]


def _line(name: str, tone: int, values: list[float | None], bands: list[Interval] | None = None) -> Json:
    line: Json = {"name": printable(name), "tone": tone, "values": values}
    if bands is not None:
        line |= {"low": [band.low for band in bands], "high": [band.high for band in bands]}
    return line


def _curve(report: Report, tones: dict[str, int], depth: int) -> Json | None:
    if depth < 2:
        return None
    keys, lines = [str(k) for k in range(1, depth + 1)], []
    for name, tone in tones.items():
        arm, label = report.arms[name], f"{shorten(name, 14)} " * (len(tones) > 1)
        bands = [arm.intervals.pass_hat[key] for key in keys]
        lines.append(_line(f"{label}Pass^k", tone, [arm.pass_hat[key] for key in keys], bands))
        lines.append(_line(f"{label}Pass@k", tone, [arm.pass_at[key] for key in keys]))
    return {"unit": "k", "x": list(map(int, keys)), "lines": lines}


def _trend(survey: Survey, tones: dict[str, int]) -> Json | None:
    if len(survey.days) < 2 or not tones:
        return None
    lines = []
    for name, tone in tones.items():
        days = [
            arms[name] if name in arms and arms[name].success_known else None for arms in survey.days.values()
        ]
        bands = [day.intervals.mean if day else Interval() for day in days]
        lines.append(_line(shorten(name, 14), tone, [day.mean if day else None for day in days], bands))
    return {"unit": "day", "x": [day * DAY for day in survey.days], "lines": lines}


def _whisker(found: Difference) -> tuple[float, ...] | None:
    """An interval's ends and its estimate, from 0 to 100 with zero at 50."""
    if found.low is None or found.high is None or found.difference is None:
        return None
    reach = max(abs(found.low), abs(found.high), abs(found.difference)) or 1
    return tuple(round(50 + 46 * value / reach, 1) for value in (found.low, found.difference, found.high))
