"""Seeded simulation of the report's intervals. Prints the tables in docs/statistics.md.

python benchmarks/intervals.py [TABLE...]
"""

import sys

import numpy as np
from scipy.special import gammaln, logsumexp, ndtri, stdtrit, xlogy

from surefoot.stats.contrast import LIVE_PART, Outcomes, contrast, depths
from surefoot.stats.estimators import pass_hat
from surefoot.stats.intervals import ALPHA, amount_bounds, paired_bounds, rate_bounds, unpaired_bounds
from surefoot.stats.sequences import LOG_WEALTH, log_gains, randomised_scores

SEED = 0
K = 5
SIZES = (5, 10, 20, 50, 168, 500)


def _population(*kinds):
    """Kinds of task, each as (weight, pass rate in the baseline, pass rate in the candidate)."""
    weight, before, after = np.array(kinds, dtype=float).T
    return weight / weight.sum(), np.stack([before, after], axis=-1)


# Mean@5 is 0.77 and Pass^5 0.54. The candidate's Pass^5 is 14 points higher.
TYPICAL = _population(
    (43, 1, 1), (12, 0.9, 0.98), (12, 0.75, 0.93), (17, 0.6, 0.8), (10, 0.35, 0.5), (6, 0, 0)
)
POPULATIONS = {
    "typical": TYPICAL,
    "typical, no effect": (TYPICAL[0], TYPICAL[1][:, [0, 0]]),
    "every task a coin toss": _population((1, 0.5, 0.6)),
    "spread evenly": _population(*((1, rate, rate**0.5) for rate in np.linspace(0, 1, 21))),
    "nearly always passes": _population((1, 0.98, 0.995)),
    "nearly always fails": _population((9, 0.02, 0.02), (1, 0.3, 0.8)),
    "all or nothing": _population((6, 1, 1), (1, 0, 1), (3, 0, 0)),
    "one task in 30 breaks": _population((29, 1, 1), (1, 1, 0)),
    "some mended, some broken": _population((5, 0.9, 0.9), (3, 0.1, 1), (2, 1, 0.1)),
    "huge gain": _population((9, 0.1, 0.99), (1, 0.9, 0.9)),
}


def draw_rates(random, population, shape):
    weights, rates = population
    return rates[random.choice(len(weights), size=shape, p=weights)]


def truth(population, power):
    """Each arm's true Pass^power."""
    weights, rates = population
    return weights @ rates**power


def _covers(bounds, value):
    return np.mean((bounds[0] <= value + 1e-12) & (value <= bounds[1] + 1e-12))


def coverage(population, tasks, repeats):
    """The lowest coverage, of Pass^5 and Mean@5, for each kind of fixed-size interval."""
    random = np.random.default_rng([SEED, tasks])
    passes, others = (random.binomial(K, draw_rates(random, population, (repeats, tasks))) for _ in range(2))
    once = (random.random((repeats, tasks, 2)) < draw_rates(random, population, (repeats, tasks))) * 1.0
    once[..., 1] = np.roll(once[..., 1], 1, axis=0)  # so that the arms have different tasks
    found = {"one arm": [], "paired": [], "unpaired": []}
    for power in (1, K):
        by_passes = pass_hat(np.arange(K + 1), np.full(K + 1, K), power)
        before, after = by_passes[passes[..., 0]], by_passes[passes[..., 1]]
        old, new = truth(population, power)
        found["one arm"] += [_covers(rate_bounds(before), old), _covers(rate_bounds(after), new)]
        found["paired"].append(_covers(paired_bounds(after - before), new - old))
    old, new = truth(population, 1)
    for samples in ((once[..., 0], once[..., 1]), (passes[..., 0] / K, others[..., 1] / K)):
        found["unpaired"].append(_covers(unpaired_bounds(*samples), new - old))
    return {kind: min(each) for kind, each in found.items()}


def worst_paired_coverage(tasks, *, alike):
    """Exact, over a grid of the chances that a task's difference is +1, -1 or 0.

    With `alike`, only over chances that arise when all tasks have the same pass rates.
    """
    up, down = np.array([(up, down) for up in range(tasks + 1) for down in range(tasks + 1 - up)]).T
    place, rest = np.arange(tasks), tasks - up - down
    low, high = paired_bounds((place < up[:, None]) * 1.0 - (place >= tasks - down[:, None]))
    ways = gammaln(tasks + 1) - gammaln(up + 1) - gammaln(down + 1) - gammaln(rest + 1)
    found = []
    grid = [(a / 50, b / 50) for a in range(51) for b in range(min(a, 50 - a) + 1)]
    for rise, fall in grid:
        if not alike or rise**0.5 + fall**0.5 <= 1:
            chance = np.exp(ways + xlogy(up, rise) + xlogy(down, fall) + xlogy(rest, max(1 - rise - fall, 0)))
            found.append(chance[(low <= rise - fall + 1e-12) & (rise - fall <= high + 1e-12)].sum())
    return min(found)


def power(population, tasks, repeats):
    """How often each interval shows the gain in Pass^5, on the same tasks."""
    random = np.random.default_rng([SEED, tasks])
    all_pass = random.binomial(K, draw_rates(random, population, (repeats, tasks))) == K
    differences = all_pass[..., 1] * 1.0 - all_pass[..., 0]
    padded = np.concatenate([differences, np.tile([1.0, -1.0], (repeats, 1))], axis=1)
    ratio = padded.mean(axis=1) / (padded.std(axis=1, ddof=1) / np.sqrt(tasks + 2))
    return {
        "Surefoot": np.mean(paired_bounds(differences).low > 0),
        "padded, normal": np.mean(ratio > ndtri(0.975)),
        "padded, Student": np.mean(ratio > stdtrit(tasks + 1, 0.975)),
    }


def _fixed_experiment(random, population, tasks):
    task, candidate = np.arange(tasks).repeat(2 * K), np.tile([False, True], tasks * K)
    passed = random.random(len(task)) < draw_rates(random, population, tasks)[task, candidate * 1]
    return contrast(Outcomes(task, candidate, passed * 1.0), K)


def false_verdicts(tasks, repeats):
    """One look at identical arms, with the whole rule for the verdict."""
    random = np.random.default_rng([SEED, tasks])
    findings = [
        _fixed_experiment(random, POPULATIONS["typical, no effect"], tasks).finding for _ in range(repeats)
    ]
    return np.mean(np.isin(findings, ["better", "worse"]))


def advice_settles(tasks, repeats):
    """The median advice after an inconclusive look, and how often so many more tasks find the gain."""
    random = np.random.default_rng([SEED, tasks])
    looks = [_fixed_experiment(random, TYPICAL, tasks) for _ in range(repeats)]
    more = int(np.median([look.more_tasks()[0] for look in looks if look.finding == "unclear"]))
    return more, power(TYPICAL, tasks + more, repeats)["Surefoot"]


def _excludes_zero(scores, limit, alpha):
    """After each score, whether the confidence sequence lies above zero, and whether below."""
    needed = -np.log(alpha / 2)
    return [
        logsumexp(LOG_WEALTH + log_gains(side * scores, limit, 0.0).cumsum(axis=-2), axis=-1) >= needed
        for side in (1, -1)
    ]


def peeking(population, tasks, repeats, *, paired, share=0.5):
    """With a look after every task: the share of experiments that have said better by each, and either."""
    random = np.random.default_rng([SEED, tasks])
    better, either, batch = np.zeros(tasks), np.zeros(tasks), 50
    for _ in range(repeats // batch):
        rates = draw_rates(random, population, (batch, tasks))
        if paired:
            all_pass = random.binomial(K, rates) == K
            scores = all_pass[..., 1] * 1.0 - all_pass[..., 0]
            above, below = _excludes_zero(scores, 1.0, ALPHA * LIVE_PART / len(depths(K)))
        else:
            candidate = random.random((batch, tasks)) < share
            passed = random.random((batch, tasks)) < np.where(candidate, rates[..., 1], rates[..., 0])
            scores, limit = randomised_scores(candidate, passed * 1.0, np.full(tasks, share))
            above, below = _excludes_zero(scores, limit, ALPHA * LIVE_PART)
        better += np.maximum.accumulate(above, axis=1).sum(axis=0)
        either += np.maximum.accumulate(above | below, axis=1).sum(axis=0)
    return better / repeats, either / repeats


def peeking_at_fixed_interval(tasks, repeats):
    """What the live interval is for: identical arms, and a look every 10 tasks."""
    random = np.random.default_rng([SEED, tasks])
    all_pass = (
        random.binomial(K, draw_rates(random, POPULATIONS["typical, no effect"], (repeats, tasks))) == K
    )
    differences = all_pass[..., 1] * 1.0 - all_pass[..., 0]
    looks = (paired_bounds(differences[:, :seen]) for seen in range(10, tasks + 1, 10))
    return np.any([(low > 0) | (high < 0) for low, high in looks], axis=0).mean()


def growing(population, popularity, runs, repeats, *, looks=40):
    """Live traffic in which tasks keep recurring, judged by the report's own rule at each look.

    Gives the share of experiments that ever name a winner, and in which an interval ever misses.
    """
    random = np.random.default_rng([SEED, runs])
    named = missed = 0
    for _ in range(repeats):
        task = random.choice(len(popularity), size=runs, p=popularity / popularity.sum())
        candidate = random.random(runs) < 0.5
        passed = random.random(runs) < draw_rates(random, population, len(popularity))[task, candidate * 1]
        outcomes = Outcomes(task, candidate, passed * 1.0, np.full(runs, 0.5))
        sizes = np.geomspace(30, runs, looks).astype(int)
        seen = [contrast(Outcomes(*(each[:size] for each in outcomes)), K) for size in sizes]
        named += any(look.finding in ("better", "worse") for look in seen)
        true = {"mean": np.diff(truth(population, 1))[0], "pass_hat": np.diff(truth(population, K))[0]}
        missed += any(not look.deciding.low <= true[look.metric] <= look.deciding.high for look in seen)
    return named / repeats, missed / repeats


def cost_coverage(spread, tasks, repeats, *, paired, live=False):
    """Log-normal costs that vary by task and by run, with a candidate that costs a fifth more."""
    random = np.random.default_rng([SEED, tasks])
    level = random.lognormal(0, spread, (repeats, tasks, 1 if paired else 2))
    noise = random.gamma(4 * (K if paired else 1), size=(repeats, tasks, 2)) / (4 * (K if paired else 1))
    costs, true = level * noise * (1, 1.2), 0.2 * np.exp(spread**2 / 2)
    held = np.ones(repeats, dtype=bool)
    for seen in [*range(5, tasks, 5), tasks] if live else [tasks]:
        low, high = amount_bounds(costs[:, :seen, 0], costs[:, :seen, 1], paired=paired, live=live)
        held &= (low <= true) & (true <= high)
    return held.mean()


def show(title, columns, rows):
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        written = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells)
        print(f"| {name} | {' | '.join(written)} |", flush=True)


def coverage_tables():
    found = {name: [coverage(each, size, 10_000) for size in SIZES] for name, each in POPULATIONS.items()}
    show("paired, by tasks", SIZES, {name: [cell["paired"] for cell in row] for name, row in found.items()})
    lowest = {
        kind: [min(row[at][kind] for row in found.values()) for at in range(len(SIZES))]
        for kind in ("one arm", "paired", "unpaired")
    }
    show("lowest of the ten, by tasks", SIZES, lowest)
    sizes = (5, 10, 20, 50, 100)
    cases = {"tasks alike": True, "any mix of tasks": False}
    exact = {
        name: [worst_paired_coverage(size, alike=alike) for size in sizes] for name, alike in cases.items()
    }
    show("exact worst case, by tasks", sizes, exact)


def power_tables():
    found = [power(TYPICAL, size, 10_000) for size in SIZES]
    rows = {name: [cell[name] for cell in found] for name in found[0]}
    show("gain found, by tasks", SIZES, rows)
    show("by tasks", SIZES, {"false verdicts": [false_verdicts(size, 4000) for size in SIZES]})
    advice = [advice_settles(size, 2000) for size in SIZES[:4]]
    more, settled = zip(*advice, strict=True)
    show("inconclusive at", SIZES[:4], {"median advice": more, "gain found after so many more": settled})


def live_tables():
    none, sizes = POPULATIONS["typical, no effect"], np.array([50, 168, 500, 1000, 2000, 5000])
    coins = _population((1, 0.5, 0.5))
    false = {
        "paired": peeking(none, 5000, 1000, paired=True),
        "unpaired": peeking(none, 5000, 1000, paired=False),
        "unpaired, coin tosses": peeking(coins, 5000, 1000, paired=False),
        "unpaired, share 0.1": peeking(none, 5000, 1000, paired=False, share=0.1),
    }
    show("false winners, by tasks", sizes, {name: either[sizes - 1] for name, (_, either) in false.items()})
    print(f"\nFixed-size interval, every 10 tasks to 500: {peeking_at_fixed_interval(500, 2000):.1%}")
    ten, five = _population((1, 0.7, 0.8)), _population((1, 0.75, 0.8))
    gains = {
        "paired, Pass^5 +14 points": peeking(TYPICAL, 5000, 500, paired=True),
        "unpaired, 70% to 80%": peeking(ten, 5000, 500, paired=False),
        "unpaired, 75% to 80%": peeking(five, 5000, 500, paired=False),
        "unpaired, 70% to 80%, share 0.1": peeking(ten, 5000, 500, paired=False, share=0.1),
    }
    show("gain found, by tasks", sizes, {name: better[sizes - 1] for name, (better, _) in gains.items()})


def growing_table():
    traffic = {
        "50 tasks, 100 runs each": np.ones(50),
        "300 tasks, 17 runs each": np.ones(300),
        "a few popular tasks among many rare ones": 1 / np.arange(1, 5001),
    }
    rows = {}
    for name, popularity in traffic.items():
        false, _ = growing(POPULATIONS["typical, no effect"], popularity, 5000, 300)
        found, missed = growing(TYPICAL, popularity, 5000, 300)
        rows[name] = [false, missed, found]
    show("5,000 runs of", ["false winners", "ever misses the gain's size", "gain found"], rows)


def cost_table():
    rows = {
        f"{'live, ' * live}{'paired' if paired else 'unpaired'}, spread {spread}": [
            cost_coverage(spread, size, 2000, paired=paired, live=live) for size in SIZES
        ]
        for live in (False, True)
        for paired in (True, False)
        for spread in (0.5, 1.5)
    }
    show("cost, by tasks", SIZES, rows)


TABLES = {
    "coverage": coverage_tables,
    "power": power_tables,
    "live": live_tables,
    "growing": growing_table,
    "cost": cost_table,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TABLES):
        sys.exit(f"No table is called {min(unknown)!r}. Choose from: {', '.join(TABLES)}.")
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
