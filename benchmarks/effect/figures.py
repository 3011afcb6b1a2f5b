"""From runs to the tables of docs/effect.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surefoot.records import Json
from surefoot.stats.estimators import Floats, pass_hat
from surefoot.stats.exact import chance_of_such_a_rise
from surefoot.stats.intervals import Bounds, paired_bounds, rate_bounds

K = 5
SUSPECT_DROP = 3
FRESH_RUNS = 20
_SIGNIFICANCE = 0.05
NAMES = {
    "control": "control",
    "plain": "plain method",
    "surefoot": "Surefoot",
    "no_outcomes": "Surefoot, one run and no outcomes",
}

Runs = Mapping[str, Sequence[Json]]  # by task


@dataclass(frozen=True)
class Scores:
    """One value a task."""

    mean: Floats
    pass_hat: Floats

    @classmethod
    def of(cls, runs: Runs) -> Scores:
        passed = np.array([passes(each) for each in runs.values()], dtype=float)
        made = np.array([len(each) for each in runs.values()], dtype=float)
        return cls(passed / made, pass_hat(passed, made, K))

    @property
    def gap(self) -> Floats:
        return self.mean - self.pass_hat


def passes(runs: Iterable[Json]) -> int:
    return sum(run["passed"] for run in runs)


def suspects(control: Runs, guided: Runs) -> list[str]:
    return [task for task in control if passes(control[task]) - passes(guided[task]) >= SUSPECT_DROP]


def is_confirmed(control: Sequence[Json], guided: Sequence[Json]) -> bool:
    """Whether fresh runs show a drop, by Fisher's one-sided test."""
    return chance_of_such_a_rise(passes(guided), len(guided), passes(control), len(control)) <= _SIGNIFICANCE


def arms_table(results: Mapping[str, Runs]) -> str:
    control, rows = Scores.of(results["control"]), []
    for arm, runs in results.items():
        own = Scores.of(runs)
        changes = [_change(own.pass_hat - control.pass_hat), _change(own.mean - control.mean)]
        rates = map(_rate, (own.pass_hat, own.mean, own.gap))
        rows.append([NAMES[arm], *rates, *(["", ""] if arm == "control" else changes)])
    return _table(["arm", "Pass^5", "Mean@5", "gap", "Pass^5 − control", "Mean@5 − control"], rows)


def families_table(results: Mapping[str, Runs], families: Iterable[str]) -> str:
    def cell(runs: Runs, family: str) -> str:
        own = Scores.of({task: each for task, each in runs.items() if task.startswith(f"{family}-")})
        return f"{own.pass_hat.mean():.2f} ({own.mean.mean():.2f})"

    rows = [[family, *(cell(runs, family) for runs in results.values())] for family in families]
    return _table(["Pass^5 (Mean@5)", *(NAMES[arm] for arm in results)], rows)


def calls_table(results: Mapping[str, Runs], lessons: Mapping[str, Json]) -> str:
    rows = []
    for arm, runs in results.items():
        counts = [lessons[arm][name] for name in ("guidelines", "runs", "probes", "learning")]
        counts.append(sum(run["calls"] for each in runs.values() for run in each))
        rows.append([NAMES[arm], *(f"{count:,}" for count in counts)])
    return _table(["arm", "guidelines", "learning runs", "probes", "writing and trials", "these runs"], rows)


def targets_table(
    results: Mapping[str, Runs], fresh: Mapping[str, Runs], foreign_guided: int, foreign_runs: int
) -> str:
    """`fresh` has the control and Surefoot arms' further runs of the suspect tasks."""
    control, ours = Scores.of(results["control"]), Scores.of(results["surefoot"])
    gain, mean_gain = ours.pass_hat - control.pass_hat, ours.mean - control.mean
    broken = [task for task, runs in fresh["control"].items() if is_confirmed(runs, fresh["surefoot"][task])]
    retried = "".join(
        f"; {task}: {passes(runs)} to {passes(fresh['surefoot'][task])} of {len(runs)}"
        for task, runs in fresh["control"].items()
    )
    targets = [
        (
            "Pass^5 at least 20 points above control, interval above zero",
            _change(gain),
            _at_least(gain.mean(), 0.2) and paired_bounds(gain).low > 0,
        ),
        ("Mean@5 no lower", _change(mean_gain), _at_least(mean_gain.mean(), 0)),
        (
            "Gap at most a third of control's",
            f"{ours.gap.mean():.2f} against {control.gap.mean():.2f}",
            _at_least(control.gap.mean() / 3, ours.gap.mean()),
        ),
    ]
    if "plain" in results:
        lead = ours.pass_hat - Scores.of(results["plain"]).pass_hat
        target = "Pass^5 at least 10 points above the plain method"
        targets.append((target, _change(lead), _at_least(lead.mean(), 0.1)))
    targets += [
        (
            "No task is broken",
            f"{len(broken)} confirmed of {len(fresh['control'])} suspect{retried}",
            not broken,
        ),
        (
            "At most 5% of another family's runs get a guideline",
            f"{foreign_guided} of {foreign_runs}",
            _at_least(0.05, foreign_guided / foreign_runs),
        ),
    ]
    rows = [[target, measured, "met" if met else "**missed**"] for target, measured, met in targets]
    return _table(["target", "measured", "verdict"], rows)


def _at_least(value: float, bar: float) -> bool:
    return bool(round(value - bar, 9) >= 0)


def _rate(values: Floats) -> str:
    return _with_bounds(values.mean(), rate_bounds(values), ".2f")


def _change(differences: Floats) -> str:
    return _with_bounds(differences.mean(), paired_bounds(differences), "+.2f")


def _with_bounds(value: float, bounds: Bounds, style: str) -> str:
    return f"{value:{style}} ({float(bounds.low):{style}} to {float(bounds.high):{style}})".replace("-", "−")


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
