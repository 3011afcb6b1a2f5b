"""Simulates retiring guidelines on evidence, with a look after every 50 runs.

python benchmarks/retirement.py [REPEATS]
"""

import sys

import numpy as np

from surefoot.stats.harm import Observation, effects

BASE_RATE = 0.7
# Each guideline's true effect on a run that gets it. Each matches three runs in ten, so they overlap.
TRUE_EFFECTS = {"harmful": -0.3, "helpful": 0.1} | {f"idle-{number}": 0.0 for number in range(8)}
MATCH_RATE = 0.3


def simulate(seed: int, runs: int = 2000, look_every: int = 50) -> dict[str, int]:
    """The guidelines that were retired, each with the number of runs that it had matched by then."""
    random = np.random.default_rng(seed)
    matched: dict[str, list[Observation]] = {name: [] for name in TRUE_EFFECTS}
    retired: dict[str, int] = {}
    for number in range(1, runs + 1):
        met = [name for name in TRUE_EFFECTS if random.random() < MATCH_RATE and name not in retired]
        guided = bool(random.random() < 0.5)
        passed = bool(random.random() < BASE_RATE + guided * sum(TRUE_EFFECTS[name] for name in met))
        for name in met:
            matched[name].append(Observation(str(number), guided, passed, 0.5))
        if number % look_every == 0:
            for name, effect in effects(matched, known_harmful=retired).items():
                if effect.verdict == "harms":
                    retired.setdefault(name, len(matched[name]))
    return retired


def main(repeats: int) -> None:
    results = [simulate(seed) for seed in range(repeats)]
    caught = [result["harmful"] for result in results if "harmful" in result]
    idle = sum(name.startswith("idle") for result in results for name in result)
    print(f"harmful one retired: {len(caught)} of {repeats}, at a median of {np.median(caught):.0f} runs")
    print(f"helpful one kept:    {sum('helpful' not in result for result in results)} of {repeats}")
    print(f"idle ones retired:   {idle} of {8 * repeats}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
