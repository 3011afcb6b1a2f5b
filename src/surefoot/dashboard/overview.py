"""The overview's figures and charts."""

from collections.abc import Callable
from typing import NamedTuple

from surefoot.dashboard.summary import DAY, Summary
from surefoot.records import GUIDED, Json, Spending
from surefoot.reports import Report, tables
from surefoot.reports.model import ArmReport, Comparison, CurvePoint, Difference, Interval
from surefoot.reports.stopped import STOPPED
from surefoot.reports.wording import arm_in_words, dollars, number, percent
from surefoot.text import counted, printable, shorten_among

_UNITS: dict[str, Callable[[float | None], str]] = {
    "cost": dollars,
    "tokens": lambda it: f"{number(it)} tokens",
    "seconds": lambda it: f"{number(it)}\N{NO-BREAK SPACE}s",
}


class Overview:
    """Its attributes are the values for `figures.html`."""

    def __init__(self, summary: Summary) -> None:
        self.report = report = summary.report
        self.compared = compared = report.comparison
        self.days = summary.days
        self.brief = summary.brief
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
        self.steadied = {name: arm.steadying for name, arm in self.arms.items() if arm.steadying}
        self.repaired = sum(arm.steadying.repaired for arm in report.arms.values() if arm.steadying)
        self.repairs = self._repairs(summary.guidelines_added)
        self.spent = {purpose: used for purpose, used in report.spending.items() if used.calls}
        self.probed, self.unguided = summary.probed, summary.unguided
        notes = [note for note in report.notes if note.code not in (*STOPPED, "unchecked")]
        self.unchecked = [note for note in report.notes if note.code == "unchecked"]
        self.warnings = [*(compared.warnings if compared else ()), *(it for it in notes if it.warning)]
        self.notes = [note for note in notes if not note.warning]
        # The candidate is what the agent has become, and among other arms the largest says most.
        leading = pair[::-1] or sorted(report.arms, key=lambda name: -report.arms[name].runs)[:2]
        self.figure = _figure(report.arms[leading[0]], report.k) if leading else None
        self.sentences = [(name, arm_in_words(report.arms[name], report.k)) for name in leading]
        self.problems = _problems(report)
        self.question = "Is Surefoot helping?" if _is_about_us(report) else "Which arm is better?"
        self.cost = None if self.brief else _cost(report)
        self.figures = tables.arm_rows(report.model_copy(update={"arms": self.arms}))
        differences = tables.difference_rows(compared, report.k) if compared else ()
        self.differences = [(cells, _whisker(found)) for cells, found in differences]
        self.slices = list(tables.slice_tables(report))
        if len(report.arms) > tables.ARM_COLUMNS:
            self.slices.append(tables.all_arms_table(report))

    def _curve(self) -> Json:
        lines = []
        for name, arm in self.rated.items():
            label, tone = (
                f"{shorten_among(name, self.report.arms, 14)} " * (len(self.rated) > 1),
                self.tones[name],
            )
            missing = [CurvePoint(k=0, pass_hat=None, pass_at=None)] * (self.depth - arm.depth)
            curve = arm.curve + missing
            lines.append(_line(f"{label}Pass^k", tone, [point.pass_hat for point in curve], list(curve)))
            lines.append(_line(f"{label}Pass@k", tone, [point.pass_at for point in curve]) | {"dotted": True})
        return {"unit": "k", "x": list(range(1, self.depth + 1)), "lines": lines}

    def _trend(self) -> Json:
        lines = []
        for name in self.rated:
            days = [arms.get(name) for arms in self.days.values()]
            means = [day.mean if day else None for day in days]
            bands = [day.intervals.mean if day else Interval() for day in days]
            lines.append(_line(shorten_among(name, self.report.arms, 14), self.tones[name], means, bands))
        return {"unit": "day", "x": [day * DAY for day in self.days], "lines": lines}

    def _repairs(self, guidelines_added: list[float]) -> Json | None:
        periods = [period for drawn in self.steadied.values() for period in drawn.periods]
        starts = sorted({period.start for period in periods})
        if len(starts) < 2:
            return None
        lines, length = [], periods[0].seconds
        for name, drawn in self.steadied.items():
            shares = {period.start: period.repaired / period.steps for period in drawn.periods}
            lines.append(
                _line(
                    shorten_among(name, self.report.arms, 14), self.tones[name], list(map(shares.get, starts))
                )
            )
        marks = {min(at, starts[-1]) for at in guidelines_added if starts[0] <= at < starts[-1] + length}
        unit = "day" if length >= DAY else "time"
        return {"unit": unit, "x": starts, "lines": lines, "marks": sorted(marks), "fitted": True}


class Figure(NamedTuple):
    name: str
    value: float | None
    interval: Interval
    over: str


def _figure(arm: ArmReport, k: int) -> Figure | None:
    """Pass^k, or Same^k where tasks do not repeat."""
    tasks = counted(arm.tasks_at.get(str(arm.depth), 0), "task")
    if arm.depth > 1:
        return Figure(f"Pass^{arm.depth}", arm.curve[-1].pass_hat, arm.curve[-1], tasks)
    if arm.same_hat and k > 1:
        return Figure(f"Same^{k}", arm.same_hat.estimate, arm.same_hat, counted(arm.same_hat.runs, "run"))
    return Figure("success", arm.mean, arm.intervals.mean, tasks) if arm.depth else None


def _problems(report: Report) -> str:
    """Over all arms."""
    counts = {"decision point": len(report.points)}
    if len(report.arms) == 1:
        [arm] = report.arms.values()
        if arm.success_known:
            counts |= {"flaky task": arm.triage.flaky, "always failing task": arm.triage.always_fail}
    else:
        counts["flaky or failing task"] = len({(task.agent, task.task) for task in report.tasks})
    # Tasks that come once are in neither category, however many fail.
    if not any(arm.depth > 1 for arm in report.arms.values()) or not report.tasks:
        counts["failed run"] = sum(arm.runs - arm.ungraded - arm.passed for arm in report.arms.values())
    counts["unanswered run"] = sum(arm.unanswered for arm in report.arms.values())
    found = [counted(count, noun) for noun, count in counts.items() if count]
    if flagged := report.with_findings.runs:
        found.append(f"{'findings' if found else 'Findings'} in {counted(flagged, 'run')}")
    return ", ".join(found) + "." if found else "Nothing found so far."


def _is_about_us(report: Report) -> bool:
    """Arms may also be two models, or two prompts."""
    if (compared := report.comparison) is None:
        return True
    given = (report.evaluation and report.evaluation.injected) or {}
    pair = compared.baseline, compared.candidate
    return any(name == GUIDED or report.arms[name].steadying or given.get(name) for name in pair)


def _cost(report: Report) -> str:
    sentences = [_runs_took(report, report.comparison)] if report.comparison else []
    drawn = sum(it.samples - it.steps for arm in report.arms.values() if (it := arm.steadying))
    sentences += [f"Steadying drew {counted(drawn, 'further sample')}."] * bool(drawn)
    spent = sum((Spending(**dict(each)) for each in report.spending.values()), Spending())
    price = "" if spent.cost is None else f" ({dollars(spent.cost)})"
    sentences += [f"Surefoot’s own calls: {spent.calls:,}{price}."] * bool(spent.calls)
    return " ".join(filter(None, sentences))


def _runs_took(report: Report, compared: Comparison) -> str:
    """Tokens stand in for money where there is no price."""
    known = {name: found for name, found in compared.measures.items() if found.difference is not None}
    units = [name for name in ("cost" if "cost" in known else "tokens", "seconds") if name in known]

    def took(side: str) -> str:
        amounts = " and ".join(_UNITS[name](known[name][side]) for name in units)
        return f"{amounts} in {shorten_among(compared[side], report.arms, 40)}"

    return f"A compared run took {took('candidate')}, against {took('baseline')}." if units else ""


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
        return (
            "Not measured.",
            "That takes runs with and without guidelines, as A/B injection gives.",
        )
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
