"""How a report's time grows from 10,000 runs to 100,000.

python benchmarks/report_scaling.py [FOLDER]     # a folder keeps the stores for the next time
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from surefoot.records import Outcome, Probe, Request, Response, Run, Step, Usage
from surefoot.reports import build_report
from surefoot.store import RunFilter, Store
from surefoot.store.database import chunks

SIZES = (10_000, 100_000)
STEPS = 3
# How many runs each task has, and how they got their arms.
TRAFFIC = {"eval": (10, "named"), "production": (1, "random")}


def records(size, repeats, assignment):
    """Graded runs with priced steps, a metric, some probes, and a different last reply each."""
    draw = random.Random(0)
    request = Request("chat", "model", messages=[{"role": "user", "content": "Help me."}])
    for number in range(size):
        task, arm = number // repeats, ("control", "guided")[number % 2]
        passed = draw.random() < (0, 0.6, 0.9, 1)[task % 7 % 4]
        outcome = Outcome(passed, metrics={"rating": draw.randint(1, 5)})
        run = Run(f"{number:08}", f"task-{task}", arm, assignment=assignment, share=0.5, outcome=outcome)
        yield run
        for step in range(STEPS):
            text = (
                f"Your booking {number} has been changed as you asked."
                if step == STEPS - 1
                else "One moment."
            )
            response = Response(
                replies=[{"role": "assistant", "content": text}],
                usage=Usage(900, 40),
                cost=draw.random() / 100,
            )
            probe = Probe(agreement=0.8, shape="split") if draw.random() < 0.02 else None
            yield Step(run.id, request, response, id=f"{run.id}-{step}", seconds=draw.random(), probe=probe)


def fastest(action):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(folder, size, traffic):
    store = Store(folder)
    if store.runs.count(RunFilter()) != size:
        for batch in chunks(records(size, *traffic), 4000):
            store.save(batch)
    command = [sys.executable, "-m", "surefoot", "report", "--json", "--data", str(folder)]
    times = (
        fastest(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)),
        fastest(lambda: build_report(store)),
    )
    store.close()
    return times


def main(root):
    print(f"| runs | timed | {SIZES[0]:,} | {SIZES[1]:,} | ratio |\n|---|---|---|---|---|")
    for name, traffic in TRAFFIC.items():
        times = [measure(root / f"{name}-{size}", size, traffic) for size in SIZES]
        for timed, small, large in zip(("the command", "the report alone"), *times, strict=True):
            print(f"| {name} | {timed} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
