"""From runs to the tables of docs/effect.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.workbench.study import ARMS, Runs
from benchmarks.workbench.tasks import Task
from surefoot.records import Json
from surefoot.stats.estimators import Floats
from surefoot.stats.exact import chance_of_such_a_rise
from surefoot.stats.intervals import Bounds, paired_bounds, rate_bounds

K = 5
SUSPECT_DROP = 3
FRESH_RUNS = 20
_SIGNIFICANCE = 0.05
_BASELINES = ("warm", "cold", "vote")


def a_run(runs: Runs, key: str, chosen: Sequence[Task]) -> Floats:
    """Each task's mean. Where tasks ended at their first failure, only first runs are a fair sample."""
    fair = None if len(set(map(len, runs.values()))) == 1 else 1
    return np.array([np.mean([run[key] for run in runs[task.name][:fair]]) for task in chosen])


def all_pass(runs: Runs, chosen: Sequence[Task]) -> Floats:
    return np.array([float(all(run["passed"] for run in runs[task.name])) for task in chosen])


def best_baseline(results: Mapping[str, Runs], chosen: Sequence[Task]) -> str:
    return max(
        (arm for arm in _BASELINES if arm in results), key=lambda arm: all_pass(results[arm], chosen).mean()
    )


def suspects(before: Runs, after: Runs, chosen: Sequence[Task]) -> list[Task]:
    drops = np.round(K * (a_run(before, "passed", chosen) - a_run(after, "passed", chosen)))
    return [task for task, drop in zip(chosen, drops, strict=True) if drop >= SUSPECT_DROP]


def arms_table(results: Mapping[str, Runs], groups: Mapping[str, Sequence[Task]]) -> str:
    everything, *parts = groups.values()
    rows = [
        [
            ARMS[arm].title,
            _with_bounds(whole := all_pass(runs, everything), rate_bounds(whole), ".2f"),
            *(f"{all_pass(runs, part).mean():.2f}" for part in parts),
            *(f"{a_run(runs, key, everything).mean():.2f}" for key in ("passed", "samples", "repairs")),
        ]
        for arm, runs in results.items()
    ]
    return _table(["arm", "Pass^5", *list(groups)[1:], "Mean@5", "samples a run", "repairs a run"], rows)


def differences_table(
    results: Mapping[str, Runs], pairs: Sequence[tuple[str, str]], groups: Mapping[str, Sequence[Task]]
) -> str:
    everything = next(iter(groups.values()))
    rows = [
        [
            f"{ARMS[after].title} − {ARMS[before].title}",
            *(
                _change(all_pass(results[after], part) - all_pass(results[before], part))
                for part in groups.values()
            ),
            _change(
                a_run(results[after], "passed", everything) - a_run(results[before], "passed", everything)
            ),
        ]
        for after, before in pairs
    ]
    return _table(["difference", "Pass^5", *list(groups)[1:], "Mean@5"], rows)


def drop_in_words(task: Task, before: Runs, after: Runs) -> str:
    """From fresh runs, by Fisher's one-sided test."""
    old, new = (sum(run["passed"] for run in runs[task.name]) for runs in (before, after))
    confirmed = chance_of_such_a_rise(new, FRESH_RUNS, old, FRESH_RUNS) <= _SIGNIFICANCE
    return f"{task.name} ({old} to {new} of {FRESH_RUNS}, {'confirmed' if confirmed else 'not confirmed'})"


def _change(differences: Floats) -> str:
    return _with_bounds(differences, paired_bounds(differences), "+.2f")


def _with_bounds(values: Floats, bounds: Bounds, style: str) -> str:
    shown = f"{values.mean():{style}} ({float(bounds.low):{style}} to {float(bounds.high):{style}})"
    return shown.replace("-", "−")


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def same_in_words(estimated: Json, retraced: Sequence[bool]) -> str:
    low, high = rate_bounds(np.array(retraced, dtype=float))
    return (
        f"Same^{K} from one probed run of each task: {estimated['estimate']:.2f} "
        f"({estimated['low']:.2f} to {estimated['high']:.2f}). From real reruns: {sum(retraced)} of "
        f"{len(retraced)}, {np.mean(retraced):.2f} ({low:.2f} to {high:.2f})."
    )
