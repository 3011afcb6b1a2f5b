"""The overview's figures and charts."""

from surefoot.dashboard.summary import DAY, Summary
from surefoot.records import Json
from surefoot.reports import Report, tables
from surefoot.reports.model import CurvePoint, Difference, Interval
from surefoot.reports.wording import arm_in_words, percent
from surefoot.text import counted, printable, shorten


class Overview:
    """Its attributes are the values for `figures.html`."""

    def __init__(self, summary: Summary) -> None:
        self.report = report = summary.report
        self.compared = compared = report.comparison
        self.days = summary.days
        self.headline = _headline(report)
        self.narrower = _is_narrower(report)
        pair = (compared.baseline, compared.candidate) if compared else ()
        chosen = sorted(report.arms, key=lambda name: name not in pair)[: tables.ARM_COLUMNS]
        self.arms = {name: arm for name, arm in report.arms.items() if name in chosen}
        self.rated = {name: arm for name, arm in self.arms.items() if arm.success_known and arm.depth}
        self.tones = {name: tone for tone, name in enumerate(self.arms, start=len(self.arms) == 1)}
        self.depth = max((arm.depth for arm in self.rated.values()), default=0)
        self.curve = self._curve() if self.depth > 1 else None
        self.trend = self._trend() if self.rated and len(self.days) > 1 else None
        self.figures = tables.arm_rows(report.model_copy(update={"arms": self.arms}))
        differences = tables.difference_rows(compared, report.k) if compared else ()
        self.differences = [(cells, _whisker(found)) for cells, found in differences]
        self.slices = list(tables.slice_tables(report))
        if len(report.arms) > tables.ARM_COLUMNS:
            self.slices.append(tables.all_arms_table(report))

    def _curve(self) -> Json:
        lines = []
        for name, arm in self.rated.items():
            label, tone = f"{shorten(name, 14)} " * (len(self.rated) > 1), self.tones[name]
            missing = [CurvePoint(k=0, pass_hat=None, pass_at=None)] * (self.depth - arm.depth)
            curve = arm.curve + missing
            lines.append(_line(f"{label}Pass^k", tone, [point.pass_hat for point in curve], list(curve)))
            lines.append(_line(f"{label}Pass@k", tone, [point.pass_at for point in curve]))
        return {"unit": "k", "x": list(range(1, self.depth + 1)), "lines": lines}

    def _trend(self) -> Json:
        lines = []
        for name in self.rated:
            days = [arms.get(name) for arms in self.days.values()]
            means = [day.mean if day else None for day in days]
            bands = [day.intervals.mean if day else Interval() for day in days]
            lines.append(_line(shorten(name, 14), self.tones[name], means, bands))
        return {"unit": "day", "x": [day * DAY for day in self.days], "lines": lines}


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
        return arm_in_words(next(iter(report.arms.values())), report.k), ""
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


def _whisker(found: Difference) -> tuple[float, ...] | None:
    """An interval's ends and its estimate, from 0 to 100 with zero at 50."""
    if found.low is None or found.high is None or found.difference is None:
        return None
    extent = max(abs(found.low), abs(found.high), abs(found.difference)) or 1
    return tuple(round(50 + 46 * value / extent, 1) for value in (found.low, found.difference, found.high))
