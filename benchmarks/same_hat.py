"""Seeded simulation of Same^5 against true reruns. Prints the table in docs/statistics.md.

python benchmarks/same_hat.py
"""

import random
from statistics import mean

import numpy as np

from surefoot.stats.paths import mean_over_tasks, same_path

K = SAMPLES = 5
SIZES = (5, 20, 60, 200)
DETOUR = (0.7, 0.95)

# A task is each step's chance of its usual decision. Any other leads to a detour, and ends the run.
AGENTS = {
    "one flaky step in some tasks": lambda rng: [1, 1, rng.choice([1, 1, 0.8]), 1],
    "a little noise everywhere": lambda rng: [0.98] * rng.randint(2, 20),
    "steady or a coin toss": lambda rng: [rng.choice([1, 0.5])] * 3,
    "nearly always the same": lambda rng: [0.5 if rng.random() < 0.03 else 1],
    "seldom the same": lambda rng: [rng.uniform(0.4, 1) for _ in range(4)],
}


def run(task, rng):
    """For each step, whether it decided as usual, and the chance of that."""
    steps = []
    for chance in task:
        steps.append((rng.random() < chance, chance))
        if not steps[-1][0]:
            return steps + [(rng.random() < each, each) for each in DETOUR]
    return steps


def truth(agent, tasks):
    """How often K real runs of a task all take one path."""
    rng = random.Random("truth")
    drawn = (agent(rng) for _ in range(tasks))
    return mean(len({tuple(run(task, rng)) for _ in range(K)}) == 1 for task in drawn)


def probed(task, rng, lost):
    """One run, with each step resampled unless its probe is lost."""
    counts = [
        (sum((rng.random() < chance) == usual for _ in range(SAMPLES)), SAMPLES * (rng.random() >= lost))
        for usual, chance in run(task, rng)
    ]
    return same_path(counts, K)


def simulate(agent, true, runs, repeats, *, lost=0.0):
    """The share of intervals that cover the truth, the estimate's bias, and the intervals' mean width."""
    rng, found = random.Random(runs), []
    while len(found) < repeats:
        paths = [probed(agent(rng), rng, lost) for _ in range(runs)]
        if any(path.whole for path in paths):
            found.append(mean_over_tasks(paths, np.arange(runs)))
    estimate, low, high = np.array(found).T
    return ((low <= true) & (true <= high)).mean(), estimate.mean() - true, (high - low).mean()


def main():
    truths = {agent: truth(agent, 100_000) for agent in AGENTS.values()}
    print(f"| sampled runs | {' | '.join(map(str, SIZES))} |\n|{'---|' * (len(SIZES) + 1)}")
    for lost in (0, 0.05):
        cells = np.array([[simulate(*each, n, 1000, lost=lost) for each in truths.items()] for n in SIZES])
        rows = {
            "lowest coverage": cells[..., 0].min(axis=1),
            "largest bias": abs(cells[..., 1]).max(axis=1),
            "widest interval": cells[..., 2].max(axis=1),
        }
        for name, row in rows.items():
            label = f"{name}, {lost:.0%} of probes lost" if lost else name
            print(f"| {label} | {' | '.join(f'{value:.1%}' for value in row)} |", flush=True)


if __name__ == "__main__":
    main()
