"""Compares the provider's chances with the server's own grammar-constrained sampling.

python -m benchmarks.effect.check_sampling [SERVER]
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

from benchmarks.effect.agent import TEMPERATURE
from benchmarks.effect.llama import Llama
from benchmarks.effect.tasks import tasks
from benchmarks.effect.worlds import WORLDS

TASKS = 6
SAMPLES = 100


def main(server: str = "http://127.0.0.1:8080/v1") -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Llama("checked", server, Path(folder) / "answers.jsonl", seed=0)
        cases = []
        for task in tasks("learning", ["returns"])[:TASKS]:
            world = WORLDS[task.family](task)
            turn = world.turn()
            assert turn
            messages = [
                {"role": "system", "content": world.instructions},
                {"role": "user", "content": turn.message},
            ]
            choices = list(turn.actions.values())
            cases.append((model.chances(messages, choices, TEMPERATURE), messages, choices))
        # The least certain prompt shows a difference best.
        chances, messages, choices = min(cases, key=lambda case: max(case[0]))
        # The shared words are prefilled, as the provider does.
        begun = choices[0].rpartition(" ")[0]
        endings = [choice.removeprefix(begun) for choice in choices]
        request = {"grammar": f"root ::= {' | '.join(map(json.dumps, endings))}", "temperature": TEMPERATURE}
        request |= {"samplers": ["temperature"]}
        drawn = Counter(model.continuation(messages, begun, seed=seed, **request) for seed in range(SAMPLES))
        for choice, ending, chance in zip(choices, endings, chances, strict=True):
            fit = binomtest(drawn[ending], SAMPLES, chance).pvalue
            print(f"{choice:28} computed {chance:.2f}, sampled {drawn[ending]} of {SAMPLES}, p = {fit:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
