"""Seeded simulation of `--against`. Prints the table in docs/statistics.md.

python benchmarks/gate.py
"""

from collections import Counter

import numpy as np

from surefoot.reports.counts import Counts, TaskCounts
from surefoot.reports.last_build import compare_builds

K = 5
SIZES = (10, 30)


def alike(before, after):
    return lambda draw, tasks: (np.full(tasks, before), np.full(tasks, after))


def spread(draw, tasks):
    rates = draw.beta(0.9, 0.1, tasks)
    return rates, rates


def spread_falls(draw, tasks):
    rates, _ = spread(draw, tasks)
    return rates, rates * 7 / 9


def some_break(draw, tasks):
    return np.full(tasks, 0.9), 0.9 * (draw.random(tasks) < 7 / 9)


def all_turn_flaky(draw, tasks):
    return 1.0 * (np.arange(tasks) % 5 > 0), np.full(tasks, 0.8)


# Each gives the tasks' pass rates in the saved build and in the next.
CASES = {
    "unchanged, every task at 90%": alike(0.9, 0.9),
    "unchanged, every task at 50%": alike(0.5, 0.5),
    "unchanged, 90% with uneven tasks": spread,
    "90% to 70%, every task": alike(0.9, 0.7),
    "90% to 70%, uneven tasks": spread_falls,
    "90% to 70%, as some tasks break": some_break,
    "80% throughout, but every task turns flaky": all_turn_flaky,
}


def verdicts(case, tasks, experiments):
    draw = np.random.default_rng(0)

    def build(rates):
        passes = enumerate(draw.binomial(K, rates).tolist())
        return Counts(
            arm="a", tasks=[TaskCounts(task=name, passed=count, graded=K) for name, count in passes]
        )

    return Counter(compare_builds(*map(build, case(draw, tasks)), K).verdict for _ in range(experiments))


def share_failed(case, tasks, experiments=1000):
    found = verdicts(case, tasks, experiments)
    return (found["worse"] + found["unknown"]) / experiments


if __name__ == "__main__":
    print(f"| builds failed, by tasks | {' | '.join(map(str, SIZES))} |\n" + "|---" * (len(SIZES) + 1) + "|")
    for name, case in CASES.items():
        print(f"| {name} | {' | '.join(f'{share_failed(case, size):.1%}' for size in SIZES)} |", flush=True)
